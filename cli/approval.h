/* The programs and uses of data that a worker's operator has approved, and the record of those
 * that callers send. */
#ifndef SHEAF_CLI_APPROVAL_H
#define SHEAF_CLI_APPROVAL_H

#include <stdatomic.h>

#include "sheaf/base.h"

typedef struct sheaf_approval {
    const char *list;   /* a file with a hash at the start of each line; NULL approves all */
    const char *folder; /* gets HASH.sheaf or HASH.use.json for each; or NULL */
    atomic_size_t recorded_bytes;
} sheaf_approval;

/* Checks the list, and makes the folder. */
SHEAF_MUST_USE sheaf_status sheaf_approval_prepare(const sheaf_approval *approval);

/* The `approve` of a server's options. It reads the list each time, so a change needs no restart.
 */
SHEAF_MUST_USE sheaf_status sheaf_approval_decide(void *approval, const char *hash,
                                                  const char *text);

#endif
