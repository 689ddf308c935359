#include "executors/context.h"

#include "base/limits.h"
#include "base/options.h"

const sheaf_context *sheaf_context_or_default(const sheaf_context *context) {
    static const struct {
        sheaf_object_header header;
        sheaf_context context;
    } defaults;
    return context ? context : &defaults.context;
}

static void destroy_context(void *object) {
    sheaf_context *context = object;
    sheaf_release(context->origin);
}

static const sheaf_context *origin_of(const sheaf_context *context) {
    return context->origin ? context->origin : context;
}

sheaf_status sheaf_context_create(const sheaf_context_options *options, sheaf_context **out) {
    sheaf_context_options chosen;
    SHEAF_TRY(SHEAF_READ_OPTIONS(options, &chosen));
    if (chosen.has_clients && chosen.clients > SHEAF_MAX_CLIENTS)
        return sheaf_fail(SHEAF_INVALID, "%zu clients are more than the limit of %d",
                          chosen.clients, SHEAF_MAX_CLIENTS);
    sheaf_context *context = sheaf_object_create(sizeof *context, destroy_context);
    if (!context)
        return sheaf_no_memory();
    context->cohort = (sheaf_cohort){.known = chosen.has_clients, .count = chosen.clients};
    *out = context;
    return SHEAF_OK;
}

sheaf_status sheaf_context_derive(const sheaf_context *context, sheaf_cohort cohort,
                                  sheaf_context **out) {
    sheaf_context *derived = sheaf_object_create(sizeof *derived, destroy_context);
    if (!derived)
        return sheaf_no_memory();
    derived->origin = sheaf_retain(origin_of(context));
    derived->cohort = cohort;
    *out = derived;
    return SHEAF_OK;
}

void sheaf_context_cancel(sheaf_context *context) {
    atomic_store(&context->cancelled, true);
}

sheaf_status sheaf_context_check(const sheaf_context *context) {
    if (atomic_load_explicit(&origin_of(context)->cancelled, memory_order_relaxed))
        return sheaf_fail(SHEAF_CANCELLED, "the call was cancelled");
    return SHEAF_OK;
}

sheaf_status sheaf_cohort_expect_known(sheaf_cohort cohort) {
    if (cohort.known)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "the number of clients is unknown: pass an argument that has "
                                     "a member for each client, or give the number (--clients)");
}
