/* The clients whose failure was tolerated. Any thread. */
#ifndef SHEAF_EXECUTORS_LOSSES_H
#define SHEAF_EXECUTORS_LOSSES_H

#include "base/status.h"

typedef struct sheaf_losses sheaf_losses;

sheaf_losses *sheaf_losses_create(void); /* NULL if there is no memory */

/* Records a client and retains its error, unless there are `limit` already: then fails with it. */
SHEAF_MUST_USE sheaf_status sheaf_losses_add(sheaf_losses *losses, size_t client,
                                             sheaf_status error, size_t limit);

/* These accept NULL, which has none. */
size_t sheaf_losses_among(sheaf_losses *losses, size_t first, size_t count);
bool sheaf_losses_at(sheaf_losses *losses, size_t index, size_t *client, sheaf_status *error);

#endif
