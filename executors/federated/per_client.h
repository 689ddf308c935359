/* Per-client content is either a federated value, or shards: members that the children of a
 * composing executor have made and still hold. */
#ifndef SHEAF_EXECUTORS_FEDERATED_PER_CLIENT_H
#define SHEAF_EXECUTORS_FEDERATED_PER_CLIENT_H

#include "executors/runtime/context.h"

typedef struct sheaf_shards {
    size_t clients;
    struct sheaf_client_assignment *assignment; /* an object that only `composing` looks into */
    sheaf_list *contents; /* one for each child; NULL where it has no clients, or was lost */
    sheaf_value *copy;    /* the same members as a federated value, if they have come back too */
} sheaf_shards;

SHEAF_MUST_USE sheaf_status sheaf_shards_create(const sheaf_type *type, sheaf_shards shards,
                                                sheaf_value **out);
const sheaf_shards *sheaf_shards_of(const sheaf_value *content); /* NULL for anything else */

/* Learns the number of clients from the per-client leaves of `content`, which may be NULL. Fails if
 * they disagree with each other, or with what `cohort` knows. */
SHEAF_MUST_USE sheaf_status sheaf_count_clients(const sheaf_value *content, sheaf_cohort *cohort);

/* The members of the clients that have not been lost, as a sequence. */
SHEAF_MUST_USE sheaf_status sheaf_collect_members(const sheaf_context *context,
                                                  const sheaf_value *federated, sheaf_value **out);

/* The reverse, from a list. Lost clients get zeros. */
SHEAF_MUST_USE sheaf_status sheaf_scatter_members(const sheaf_context *context,
                                                  const sheaf_value *sequence, sheaf_value **out);

#endif
