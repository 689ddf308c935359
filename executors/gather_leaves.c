/* Flatten, gather, pack: how every executor processes the leaves of a struct concurrently. */
#include "executors/executor.h"

#include "values/containers.h"

/* An object, since it lasts until every leaf's future has settled. */
typedef struct walk {
    sheaf_value *value;
    unsigned wanted;
    size_t next; /* leaf */
} walk;

static bool is_wanted(const sheaf_value *value, unsigned wanted) {
    if (value->kind == SHEAF_STRUCT)
        return false;
    if (value->kind == SHEAF_SEQUENCE && !sheaf_sequence_is_list(value))
        return wanted & (SHEAF_HOLDS_LAZY | SHEAF_HOLDS(SHEAF_SEQUENCE));
    return wanted & SHEAF_HOLDS(value->kind);
}

static size_t count_leaves(const sheaf_value *value, unsigned wanted) {
    if (!(value->holds & wanted))
        return 0;
    if (is_wanted(value, wanted))
        return 1;
    sheaf_items items = sheaf_items_of(value);
    size_t count = 0;
    for (size_t i = 0; i < items.count; i++)
        count += count_leaves(items.values[i], wanted);
    return count;
}

static sheaf_status start_leaves(walk *self, sheaf_value *value, sheaf_request *request,
                                 sheaf_leaf_step step, sheaf_list *leaves) {
    if (!(value->holds & self->wanted))
        return SHEAF_OK;
    if (is_wanted(value, self->wanted)) {
        sheaf_leaf_outcome outcome = {0};
        SHEAF_TRY(step(request, value, &outcome));
        leaves->items[self->next++] = outcome.later ? (void *)outcome.later : outcome.ready;
        return SHEAF_OK;
    }
    sheaf_items items = sheaf_items_of(value);
    for (size_t i = 0; i < items.count; i++)
        SHEAF_TRY(start_leaves(self, items.values[i], request, step, leaves));
    return SHEAF_OK;
}

typedef struct packing {
    unsigned wanted;
    void *const *leaves;
} packing;

static sheaf_status pack(void *state, size_t index, sheaf_value *value, sheaf_value **out) {
    (void)index;
    packing *self = state;
    if (!(value->holds & self->wanted))
        *out = sheaf_retain(value);
    else if (is_wanted(value, self->wanted))
        *out = sheaf_retain(*self->leaves++);
    else
        return sheaf_map_items(value, NULL, pack, self, out);
    return SHEAF_OK;
}

static sheaf_future *pack_leaves(void *state, void *result) {
    const walk *self = state;
    const sheaf_list *leaves = result;
    sheaf_value *packed;
    SHEAF_TRY_ASYNC(pack(&(packing){self->wanted, leaves->items}, 0, self->value, &packed));
    return sheaf_future_of(SHEAF_OK, packed);
}

static void destroy_walk(void *object) {
    walk *self = object;
    sheaf_release(self->value);
}

sheaf_future *sheaf_gather_leaves(sheaf_request *request, const sheaf_value *value, unsigned wanted,
                                  sheaf_leaf_step step) {
    if (!(value->holds & wanted))
        return sheaf_future_ready(value);
    SHEAF_SCOPED walk *self = sheaf_object_create(sizeof *self, destroy_walk);
    if (!self)
        return sheaf_future_failed(sheaf_no_memory());
    *self = (walk){.value = sheaf_retain(value), .wanted = wanted};
    sheaf_list *leaves = sheaf_list_create(count_leaves(value, wanted));
    sheaf_status status =
        leaves ? start_leaves(self, self->value, request, step, leaves) : sheaf_no_memory();
    return status ? sheaf_future_of(status, leaves)
                  : sheaf_future_then(sheaf_future_gather_list(leaves), NULL, pack_leaves, self);
}

sheaf_future *sheaf_embed_leaves(sheaf_request *request, sheaf_leaf_step step) {
    sheaf_executor *executor = request->executor;
    sheaf_future *own =
        sheaf_gather_leaves(request, request->value, executor->methods.embeds, step);
    return sheaf_embed_when_ready(executor->below, request->context, own);
}
