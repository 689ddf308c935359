/* Contexts: a call's options, cohort, cancellation, deadline and memory budget. */
#include "executors/runtime/context.h"

#include <string.h>

#include "base/limits.h"
#include "base/options.h"
#include "executors/runtime/runtime.h"

enum {
    NANOSECONDS_PER_MILLISECOND = 1000000
};

const sheaf_context *sheaf_context_or_default(const sheaf_context *context) {
    static const struct {
        sheaf_object_header header;
        sheaf_context context;
    } defaults;
    return context ? context : &defaults.context;
}

static void destroy_call_options(void *object) {
    sheaf_call_options *call_options = object;
    sheaf_release(call_options->state);
    sheaf_release(call_options->schemes);
    sheaf_release(call_options->served_root);
    sheaf_release(call_options->cancellation);
    sheaf_release(call_options->account);
}

static void destroy_context(void *object) {
    sheaf_context *context = object;
    sheaf_release(context->call_options);
    sheaf_release(context->failures);
    sheaf_release(context->record);
    sheaf_release(context->fetch_group);
    sheaf_release(context->privacy.log);
    sheaf_release(context->privacy.keys);
}

/* A timeout too large to represent means no deadline. */
static uint64_t deadline_after(uint64_t milliseconds) {
    if (!milliseconds || milliseconds > INT64_MAX / NANOSECONDS_PER_MILLISECOND)
        return 0;
    return uv_hrtime() + milliseconds * NANOSECONDS_PER_MILLISECOND;
}

static sheaf_status set_schemes(sheaf_call_options *call_options, size_t count,
                                const char *const *schemes) {
    if (!schemes)
        return count ? sheaf_fail(SHEAF_INVALID, "`scheme_count` is set, so set `schemes` too")
                     : SHEAF_OK;
    if (!(call_options->schemes = sheaf_list_create(count)))
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++) {
        if (!schemes[i] || strchr(schemes[i], ':'))
            return sheaf_fail(SHEAF_INVALID,
                              "schemes[%zu]: expected a scheme without its colon, such as \"file\"",
                              i);
        if (!(call_options->schemes->items[i] = sheaf_text_copy(schemes[i], strlen(schemes[i]))))
            return sheaf_no_memory();
    }
    return SHEAF_OK;
}

static sheaf_status set_call_options(sheaf_context *context, const sheaf_context_options *options) {
    sheaf_call_options *call_options = context->call_options =
        sheaf_object_create(sizeof *call_options, destroy_call_options);
    if (!call_options || !(context->record = sheaf_client_failures_create(NULL, SIZE_MAX)))
        return sheaf_no_memory();
    call_options->state = sheaf_retain(options->state);
    call_options->deadline = deadline_after(options->timeout_milliseconds);
    call_options->budget = options->memory_budget;
    call_options->tolerated = options->tolerated_failures;
    call_options->share = options->share ? options->share : SHEAF_DEFAULT_SHARE;
    SHEAF_TRY(set_schemes(call_options, options->scheme_count, options->schemes));
    return sheaf_cancellation_create(&call_options->cancellation);
}

sheaf_status sheaf_context_create(const sheaf_context_options *options, sheaf_context **out) {
    sheaf_context_options chosen;
    SHEAF_TRY(SHEAF_READ_OPTIONS(options, &chosen));
    if (chosen.has_clients && chosen.clients > SHEAF_MAX_CLIENTS)
        return sheaf_fail(SHEAF_INVALID, "%zu clients are more than the limit of %d",
                          chosen.clients, SHEAF_MAX_CLIENTS);
    SHEAF_SCOPED sheaf_context *context = sheaf_object_create(sizeof *context, destroy_context);
    if (!context)
        return sheaf_no_memory();
    if (chosen.has_clients)
        context->cohort = (sheaf_cohort){.known = true, .count = chosen.clients};
    SHEAF_TRY(set_call_options(context, &chosen));
    *out = SHEAF_TAKE(context);
    return SHEAF_OK;
}

static sheaf_status derive(const sheaf_context *context, sheaf_cohort cohort, bool tracks_failures,
                           sheaf_context **out) {
    SHEAF_SCOPED sheaf_context *derived = sheaf_object_create(sizeof *derived, destroy_context);
    if (!derived)
        return sheaf_no_memory();
    *derived = *context;
    derived->cohort = cohort;
    sheaf_retain(derived->call_options);
    sheaf_retain(derived->failures);
    sheaf_retain(derived->record);
    sheaf_retain(derived->fetch_group);
    sheaf_retain(derived->privacy.log);
    sheaf_retain(derived->privacy.keys);
    if (tracks_failures && !derived->failures)
        derived->failures =
            sheaf_client_failures_create(context->record, sheaf_context_tolerated(context));
    if (tracks_failures && !derived->failures)
        return sheaf_no_memory();
    *out = SHEAF_TAKE(derived);
    return SHEAF_OK;
}

sheaf_status sheaf_context_derive(const sheaf_context *context, sheaf_cohort cohort,
                                  sheaf_context **out) {
    return derive(context, cohort, sheaf_context_tolerated(context), out);
}

sheaf_status sheaf_context_begin(const sheaf_context *context, sheaf_cohort cohort,
                                 sheaf_context **out) {
    return derive(context, cohort, true, out);
}

sheaf_status sheaf_context_attempt(const sheaf_context *context, uint64_t milliseconds,
                                   sheaf_context **out) {
    SHEAF_TRY(derive(context, context->cohort, false, out));
    uint64_t deadline = deadline_after(milliseconds);
    if (deadline && (!context->deadline || deadline < context->deadline))
        (*out)->deadline = deadline;
    (*out)->awaits_result = true;
    return SHEAF_OK;
}

sheaf_status sheaf_context_branch(const sheaf_context *context, sheaf_context **out) {
    sheaf_context model = *sheaf_context_or_default(context);
    SHEAF_SCOPED sheaf_client_failures *record = sheaf_client_failures_create(NULL, SIZE_MAX);
    model.record = record;
    return record ? derive(&model, model.cohort, false, out) : sheaf_no_memory();
}

static sheaf_status cancelled(void) {
    static const sheaf_constant_error error = {
        .error = {.code = SHEAF_CANCELLED, .message = "the call was cancelled"}};
    return (sheaf_status)&error.error;
}

void sheaf_context_cancel(sheaf_context *context) {
    if (!context || !context->call_options) /* the defaults belong to no one call */
        return;
    atomic_store(&context->call_options->cancelled, true);
    sheaf_cancellation_fire(context->call_options->cancellation, cancelled());
}

void *sheaf_context_state(const sheaf_context *context) {
    return context && context->call_options ? context->call_options->state : NULL;
}

const void *sheaf_context_tenant(const sheaf_context *context) {
    const sheaf_call_options *options = context->call_options;
    if (!options)
        return sheaf_context_or_default(NULL);
    return options->caller ? options->caller : options->state ? options->state : options;
}

sheaf_status sheaf_context_check(const sheaf_context *context) {
    const sheaf_call_options *call_options = context ? context->call_options : NULL;
    if (call_options && atomic_load_explicit(&call_options->cancelled, memory_order_relaxed))
        return cancelled();
    uint64_t deadline = context ? sheaf_context_deadline(context) : 0;
    if (deadline && uv_hrtime() >= deadline)
        return SHEAF_FAIL_SAFE(SHEAF_DEADLINE_EXCEEDED, "the call's deadline has passed");
    return SHEAF_OK;
}

bool sheaf_context_lists_scheme(const sheaf_context *context, sheaf_string scheme) {
    const sheaf_list *allowed = context->call_options ? context->call_options->schemes : NULL;
    for (size_t i = 0; allowed && i < allowed->count; i++)
        if (!strcmp(allowed->items[i], "*") || sheaf_string_is(scheme, allowed->items[i]))
            return true;
    return false;
}

sheaf_status sheaf_context_expect_scheme(const sheaf_context *context, sheaf_string scheme) {
    const sheaf_list *allowed = context->call_options ? context->call_options->schemes : NULL;
    if (!allowed || sheaf_context_lists_scheme(context, scheme))
        return SHEAF_OK;
    if (!allowed->count)
        return sheaf_fail(SHEAF_INVALID, "this call may fetch no data: pass the value itself");
    sheaf_text text = {0};
    for (size_t i = 0; i < allowed->count; i++)
        sheaf_text_printf(&text,
                          "%s %s:", i ? " or" : "this call may fetch only URIs that start with",
                          (const char *)allowed->items[i]);
    return sheaf_text_fail(&text, SHEAF_INVALID);
}

sheaf_future *sheaf_context_guard(const sheaf_context *context, sheaf_runtime *runtime,
                                  sheaf_future *future) {
    const sheaf_call_options *call_options = context->call_options;
    if (sheaf_future_is_settled(future))
        return future;
    future = sheaf_cancellation_guard(runtime->shutdown, future);
    if (call_options)
        future = sheaf_cancellation_guard(call_options->cancellation, future);
    uint64_t deadline = sheaf_context_deadline(context);
    if (!deadline)
        return future;
    uint64_t now = uv_hrtime(), left = deadline > now ? deadline - now : 0;
    return sheaf_event_lane_deadline(runtime->clock, future,
                                     left / NANOSECONDS_PER_MILLISECOND + 1);
}

sheaf_status sheaf_context_account(const sheaf_context *context, const sheaf_runtime *runtime,
                                   sheaf_account **out) {
    sheaf_call_options *call_options = context->call_options;
    *out = call_options && call_options->budget ? atomic_load(&call_options->account)
                                                : runtime->account;
    if (*out || !call_options || !call_options->budget)
        return SHEAF_OK;
    sheaf_account *fresh;
    SHEAF_TRY(sheaf_account_create(call_options->budget, runtime->account, &fresh));
    if (atomic_compare_exchange_strong(&call_options->account, out, fresh))
        *out = fresh;
    else
        sheaf_release(fresh);
    return SHEAF_OK;
}

sheaf_status sheaf_context_tolerate(const sheaf_context *context, size_t client,
                                    sheaf_status error) {
    sheaf_code code = sheaf_status_code(error);
    if (!context->failures || !sheaf_context_tolerated(context) ||
        (code != SHEAF_INVALID && code != SHEAF_FAILED))
        return sheaf_retain(error);
    return sheaf_client_failures_add(context->failures, client, error);
}

bool sheaf_context_failure(const sheaf_context *context, size_t index, size_t *client,
                           sheaf_status *error) {
    return context && sheaf_client_failures_at(context->record, index, client, error);
}

bool sheaf_context_lost(const sheaf_context *context, size_t index, const char **child,
                        sheaf_status *error) {
    return context && sheaf_client_failures_child(context->record, index, child, error);
}

sheaf_status sheaf_cohort_expect_known(sheaf_cohort cohort) {
    if (cohort.known)
        return SHEAF_OK;
    return SHEAF_FAIL_SAFE(SHEAF_INVALID,
                           "the number of clients is unknown: pass an argument that has "
                           "a member for each client, or give the number (--clients)");
}
