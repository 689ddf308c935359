#include "transports/service/value_store.h"

static void destroy_holding(void *object) {
    sheaf_kept *self = object;
    sheaf_release(self->item);
    sheaf_release(self->receipt);
    sheaf_release(self->context);
    sheaf_release(self->leaves);
    sheaf_release(self->lineages);
}

void sheaf_forget(sheaf_caller *caller, uint64_t number) {
    const sheaf_kept *found = sheaf_id_map_find(&caller->value_store, number);
    if (found)
        sheaf_context_cancel(found->context);
    caller->held -= sheaf_id_map_remove(&caller->value_store, number);
}

sheaf_status sheaf_hold(sheaf_caller *caller, uint64_t number, sheaf_kept parts) {
    sheaf_forget(caller, number);
    SHEAF_TRY(sheaf_caller_expect_room(caller));
    sheaf_kept *self = sheaf_object_create(sizeof *self, destroy_holding);
    if (!self)
        return sheaf_no_memory();
    *self = (sheaf_kept){sheaf_retain(parts.item),     sheaf_retain(parts.receipt),
                         sheaf_retain(parts.context),  sheaf_retain(parts.leaves),
                         sheaf_retain(parts.lineages), parts.has_data};
    sheaf_status status = sheaf_id_map_put(&caller->value_store, number, self);
    caller->held += !status;
    sheaf_release(self);
    return status;
}

sheaf_status sheaf_lacks_item(void) {
    static const sheaf_constant_error lack = {
        .error = {.code = SHEAF_UNAVAILABLE,
                  .message = "the worker no longer holds a value that the call needs, as "
                             "after a restart; make that value again"}};
    return (sheaf_status)&lack.error;
}
