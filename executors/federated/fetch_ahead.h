/* Fetches the data of a pass's blocks before the lanes get to them. Any thread. */
#ifndef SHEAF_EXECUTORS_FEDERATED_FETCH_AHEAD_H
#define SHEAF_EXECUTORS_FEDERATED_FETCH_AHEAD_H

#include "executors/data/fetch_group.h"

typedef struct sheaf_fetch_ahead sheaf_fetch_ahead;

typedef struct sheaf_fetch_plan {
    size_t blocks, block_size, concurrency;
    sheaf_account *account; /* the call's, if it has a budget; or NULL */

    /* Has `stack` embed a block's members, as part of `group`. Only sheaf_fetch_ahead_take calls
     * it. The future's result may be NULL. */
    sheaf_future *(*fetch)(void *user_data, sheaf_executor *stack, size_t block,
                           const sheaf_fetch_group *group);
    void *user_data;
} sheaf_fetch_plan;

SHEAF_MUST_USE sheaf_status sheaf_fetch_ahead_create(sheaf_fetch_plan plan,
                                                     sheaf_fetch_ahead **out);

/* The future members of `block`. Also starts on the blocks after it, as far as there is room. */
sheaf_future *sheaf_fetch_ahead_take(sheaf_fetch_ahead *self, sheaf_executor *stack, size_t block);

/* For work that went over the budget: drops what was fetched ahead, and fetches ahead no more.
 * Gives a future that settles once that memory is free, or NULL if it never took any. */
sheaf_future *sheaf_fetch_ahead_give_way(sheaf_fetch_ahead *self);

/* Abandons the blocks that were not taken. It takes the place of sheaf_release, and accepts NULL.
 */
void sheaf_fetch_ahead_destroy(sheaf_fetch_ahead *self);

#endif
