/* Making a fetch group, putting a context in one, and abandoning it. */
#include "executors/data/fetch_group.h"

static void destroy_group(void *object) {
    sheaf_fetch_group *group = object;
    sheaf_release(group->limiter);
    sheaf_release(group->cursors);
    sheaf_release(group->cancellation);
}

sheaf_status sheaf_fetch_group_create(size_t concurrency, sheaf_fetch_group **out) {
    SHEAF_SCOPED sheaf_fetch_group *group = sheaf_object_create(sizeof *group, destroy_group);
    if (!group)
        return sheaf_no_memory();
    SHEAF_TRY(sheaf_limiter_of_places(concurrency, &group->limiter));
    SHEAF_TRY(sheaf_cancellation_create(&group->cancellation));
    *out = SHEAF_TAKE(group);
    return SHEAF_OK;
}

static sheaf_status abandoned(void) {
    static const sheaf_constant_error error = {
        .error = {.code = SHEAF_CANCELLED, .message = "the data is no longer needed"}};
    return (sheaf_status)&error.error;
}

void sheaf_fetch_group_abandon(sheaf_fetch_group *group) {
    atomic_store(&group->is_abandoned, true);
    sheaf_cancellation_fire(group->cancellation, abandoned());
}

sheaf_status sheaf_context_in_group(const sheaf_context *context, const sheaf_fetch_group *group,
                                    sheaf_context **out) {
    SHEAF_TRY(sheaf_context_derive(context, context->cohort, out));
    sheaf_release((*out)->fetch_group);
    (*out)->fetch_group = sheaf_retain(group);
    return SHEAF_OK;
}

sheaf_status sheaf_fetch_check(const sheaf_context *context) {
    SHEAF_TRY(sheaf_context_check(context));
    const sheaf_fetch_group *group = context->fetch_group;
    return group && atomic_load(&group->is_abandoned) ? abandoned() : SHEAF_OK;
}

sheaf_future *sheaf_fetch_guard(const sheaf_context *context, sheaf_runtime *runtime,
                                sheaf_future *future) {
    if (context->fetch_group)
        future = sheaf_cancellation_guard(context->fetch_group->cancellation, future);
    return sheaf_context_guard(context, runtime, future);
}
