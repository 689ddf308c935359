/* Brings the members of a per-client value from the children of a composing executor. */
#include "executors/composing/fanout.h"
#include "executors/federated/members.h"
#include "executors/items.h"

/* An object. */
typedef struct blocking_fetch {
    sheaf_fanout *fanout;
    sheaf_type *member;
} blocking_fetch;

static void destroy_blocking_fetch(void *object) {
    blocking_fetch *self = object;
    sheaf_release(self->fanout);
    sheaf_release(self->member);
}

static sheaf_future *join(void *state, void *parts) {
    const blocking_fetch *self = state;
    sheaf_value *joined;
    SHEAF_TRY_ASYNC(sheaf_join_members(self->fanout->assigned, self->member, parts, &joined));
    return sheaf_future_of(SHEAF_OK, joined);
}

static sheaf_future *fetch_part(const sheaf_fanout *fanout, size_t index,
                                const sheaf_value *content) {
    const sheaf_child *child = &fanout->children[index];
    const sheaf_shards *shards = sheaf_shards_of(content);
    if (!sheaf_child_takes_part(child) || (shards && !shards->contents->items[index]))
        return NULL;
    sheaf_value *part;
    SHEAF_TRY_ASYNC(sheaf_fanout_cut(fanout, index, content, &part));
    sheaf_future *embedded = sheaf_embed(child->stack, child->context, part);
    sheaf_release(part);
    return sheaf_compute_when_ready(child->stack, child->context, embedded);
}

static sheaf_future *fetch(sheaf_fanout *fanout, size_t quorum, const sheaf_value *content) {
    blocking_fetch *self = sheaf_object_create(sizeof *self, destroy_blocking_fetch);
    if (!self)
        return sheaf_future_failed(sheaf_no_memory());
    *self = (blocking_fetch){sheaf_retain(fanout),
                             sheaf_retain(sheaf_shards_of(content)
                                              ? sheaf_unplaced(content->function.type)
                                              : sheaf_member_type(content))};
    sheaf_list *parts = sheaf_list_create(fanout->config->count);
    for (size_t i = 0; parts && i < parts->count; i++)
        parts->items[i] = fetch_part(fanout, i, content);
    sheaf_future *joined =
        sheaf_future_then(sheaf_fanout_gather(fanout, quorum, parts), NULL, join, self);
    sheaf_release(self);
    return joined;
}

/* Outside a call. What an earlier one left with a child is part of that call's result, so losing
 * it now is an error whatever the quorum. */
static sheaf_future *fetch_alone(sheaf_executor *executor, const sheaf_context *context,
                                 const sheaf_value *content) {
    sheaf_cohort cohort = {.first = context->cohort.first};
    SHEAF_TRY_ASYNC(sheaf_count_clients(content, &cohort));
    sheaf_context *own;
    SHEAF_TRY_ASYNC(sheaf_context_begin(context, cohort, &own));
    sheaf_fanout *fanout = NULL;
    sheaf_status status =
        sheaf_fanout_create(executor, own, 1, (sheaf_value *const *)&content, &fanout);
    sheaf_release(own);
    SHEAF_TRY_ASYNC(status);
    const sheaf_children_config *config = fanout->config;
    sheaf_future *members =
        fetch(fanout, sheaf_shards_of(content) ? config->count : fanout->quorum, content);
    sheaf_release(fanout);
    return members;
}

sheaf_future *sheaf_fetch_from_children(sheaf_executor *executor, const sheaf_context *context,
                                        sheaf_fanout *fanout, const sheaf_value *content) {
    const sheaf_shards *shards = sheaf_shards_of(content);
    if (shards && shards->copy)
        return sheaf_future_ready(shards->copy);
    if (!shards && !(content->holds & (SHEAF_HOLDS(SHEAF_DATA) | SHEAF_HOLDS_LAZY)))
        return sheaf_future_ready(content);
    return fanout ? fetch(fanout, fanout->quorum, content)
                  : fetch_alone(executor, context, content);
}
