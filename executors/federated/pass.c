/* What both kinds of dispatch do in a pass. */
#include "executors/federated/coordinator.h"

sheaf_future *sheaf_pass_invoke(const sheaf_pass_call *call, sheaf_executor *stack,
                                const sheaf_context *context, const sheaf_value *function,
                                size_t count, sheaf_value *const *parts) {
    sheaf_value *pair[2] = {call->shared}, *argument;
    SHEAF_TRY_ASYNC(sheaf_value_struct_with(count, NULL, parts, &pair[1]));
    sheaf_status status = sheaf_value_struct_with(2, NULL, pair, &argument);
    sheaf_release(pair[1]);
    SHEAF_TRY_ASYNC(status);
    sheaf_future *content = sheaf_invoke(stack, context, function, argument);
    sheaf_release(argument);
    return content;
}

static sheaf_future *pair_up(void *kept, void *partials) {
    sheaf_value *outputs = NULL;
    sheaf_status status =
        sheaf_value_struct_with(2, NULL, (sheaf_value *[]){partials, kept}, &outputs);
    return sheaf_future_of(status, outputs);
}

sheaf_future *sheaf_pass_finish(const sheaf_pass_call *call, const sheaf_value *partials,
                                const sheaf_value *kept) {
    sheaf_future *total = partials ? sheaf_future_ready(partials)
                                   : sheaf_pass_invoke(call, call->executor->below, call->context,
                                                       call->pass->empty, 0, NULL);
    return sheaf_future_then(total, NULL, pair_up, kept);
}
