/* Writes a call's context into a request, and its errors and lost clients into the reply; and reads
 * both. */
#include "transports/service/protocol.h"

#include <string.h>

enum {
    NANOSECONDS_PER_MILLISECOND = 1000000
};

static uint64_t milliseconds_left(uint64_t deadline) {
    if (!deadline)
        return 0;
    uint64_t now = uv_hrtime();
    return (deadline > now ? deadline - now : 0) / NANOSECONDS_PER_MILLISECOND + 1;
}

static bool is_among(sheaf_cohort cohort, uint64_t client) {
    return !cohort.known || (client >= cohort.first && client - cohort.first < cohort.count);
}

static sheaf_status write_lost(sheaf_arena *arena, const sheaf_context *context,
                               Sheaf__Terms *terms) {
    sheaf_cohort cohort = context->cohort;
    size_t count = sheaf_client_failures_among(context->failures, cohort.first, cohort.count),
           client;
    sheaf_status error;
    SHEAF_TRY(SHEAF_NEW_LIST(arena, terms, lost_clients, count));
    for (size_t i = 0, next = 0;
         next < count && sheaf_client_failures_at(context->failures, i, &client, &error); i++)
        if (is_among(cohort, client) && (!next || client > terms->lost_clients[next - 1]))
            terms->lost_clients[next++] = client;
    return SHEAF_OK;
}

sheaf_status sheaf_wire_context_write(sheaf_arena *arena, const sheaf_context *context,
                                      Sheaf__Terms **out) {
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, *out, terms));
    Sheaf__Terms *terms = *out;
    terms->has_clients = context->cohort.known;
    terms->clients = context->cohort.count;
    terms->first_client = context->cohort.first;
    terms->is_block = context->cohort.is_block;
    terms->timeout_milliseconds = milliseconds_left(sheaf_context_deadline(context));
    terms->sends_once = context->privacy.sends_once;
    terms->hides_cohort = context->privacy.hides_cohort;
    if (sheaf_context_served_root(context))
        terms->served_root = context->call_options->served_root;
    if (context->cohort.is_block) /* the executor that made the block handles its failures */
        return SHEAF_OK;
    terms->tolerated_failures = sheaf_context_tolerated(context);
    return write_lost(arena, context, terms);
}

static sheaf_status read_lost(const Sheaf__Terms *terms, const sheaf_context *context) {
    static const sheaf_constant_error earlier = {
        .error = {.code = SHEAF_FAILED, .message = "the client was lost in an earlier pass"}};
    for (size_t i = 0; i < terms->n_lost_clients; i++) {
        uint64_t client = terms->lost_clients[i];
        if (!terms->has_clients || !is_among(context->cohort, client) ||
            (i && client <= terms->lost_clients[i - 1]))
            return sheaf_fail(SHEAF_INVALID, "the lost clients are not the call's, in order");
        SHEAF_TRY(sheaf_client_failures_abandon(context->failures, client, 1, NULL,
                                                (sheaf_status)&earlier.error));
    }
    return SHEAF_OK;
}

static sheaf_status read_root(const sheaf_worker *worker, const Sheaf__Terms *terms,
                              sheaf_call_options *own) {
    if (!worker->trusts_callers || !*terms->served_root)
        return SHEAF_OK;
    own->served_root = sheaf_text_copy(terms->served_root, strlen(terms->served_root));
    return own->served_root ? SHEAF_OK : sheaf_no_memory();
}

sheaf_status sheaf_wire_context_read(const sheaf_worker *worker, const Sheaf__Terms *terms,
                                     sheaf_context **out) {
    if (!terms || terms->first_client > SHEAF_MAX_CLIENTS ||
        (terms->clients && !terms->has_clients))
        return sheaf_fail(SHEAF_INVALID, "a call's terms are missing or malformed");
    sheaf_context_options options = {.has_clients = terms->has_clients,
                                     .clients = terms->clients,
                                     .timeout_milliseconds = terms->timeout_milliseconds,
                                     .tolerated_failures = terms->tolerated_failures};
    sheaf_cohort cohort = {.known = terms->has_clients,
                           .count = terms->clients,
                           .first = terms->first_client,
                           .is_block = terms->is_block};
    SHEAF_SCOPED sheaf_context *whole = NULL, *share = NULL;
    SHEAF_TRY(sheaf_worker_context(worker, options, &whole));
    whole->privacy =
        (sheaf_call_privacy){.sends_once = terms->sends_once, .hides_cohort = terms->hides_cohort};
    SHEAF_TRY((terms->n_lost_clients ? sheaf_context_begin : sheaf_context_derive)(whole, cohort,
                                                                                   &share));
    SHEAF_TRY(read_root(worker, terms, share->call_options));
    SHEAF_TRY(read_lost(terms, share));
    *out = SHEAF_TAKE(share);
    return SHEAF_OK;
}

Sheaf__Failure sheaf_failure_of(sheaf_status error) {
    Sheaf__Failure failure = SHEAF__FAILURE__INIT;
    failure.code = error->code;
    failure.message = (char *)error->message;
    failure.safe_message = (char *)(error->safe ? error->safe : "");
    return failure;
}

sheaf_status sheaf_failure_read(const Sheaf__Failure *failure) {
    bool is_known = failure->code > SHEAF_SUCCESS && failure->code <= SHEAF_UNAVAILABLE;
    return sheaf_error_create(is_known ? (sheaf_code)failure->code : SHEAF_FAILED, failure->message,
                              *failure->safe_message ? failure->safe_message : NULL);
}

static sheaf_status write_failure(sheaf_arena *arena, const sheaf_worker *worker, bool has_data,
                                  sheaf_status error, Sheaf__Failure **out) {
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, *out, failure));
    sheaf_status told = sheaf_worker_disclose(worker, has_data, error);
    **out = sheaf_failure_of(told);
    return sheaf_arena_hold(arena, told);
}

sheaf_status sheaf_client_failures_write(sheaf_arena *arena, const sheaf_worker *worker,
                                         bool has_data, const sheaf_context *context,
                                         Sheaf__Reply *reply) {
    size_t clients = sheaf_client_failures_among(context->record, 0, SIZE_MAX), children = 0,
           client;
    const char *child;
    sheaf_status error;
    SHEAF_TRY(SHEAF_NEW_LIST(arena, reply, lost_clients, clients));
    for (size_t i = 0; i < clients && sheaf_context_failure(context, i, &client, &error); i++) {
        SHEAF_TRY(write_failure(arena, worker, has_data, error, &reply->lost_clients[i]));
        reply->lost_clients[i]->client = client;
    }
    while (sheaf_context_lost(context, children, &child, &error))
        children++;
    SHEAF_TRY(SHEAF_NEW_LIST(arena, reply, lost_children, children));
    for (size_t i = 0; i < children && sheaf_context_lost(context, i, &child, &error); i++) {
        SHEAF_TRY(write_failure(arena, worker, has_data, error, &reply->lost_children[i]));
        reply->lost_children[i]->child = (char *)child;
    }
    return SHEAF_OK;
}

static sheaf_client_failures *client_failures_of(const sheaf_context *context) {
    return context->failures ? context->failures : context->record;
}

static sheaf_status read_lost_client(const sheaf_context *context, const char *worker,
                                     const Sheaf__Failure *failure) {
    if (!is_among(context->cohort, failure->client))
        return sheaf_fail(SHEAF_FAILED, "%s: it reports a client that is not its own", worker);
    if (sheaf_client_failures_among(context->failures, failure->client, 1))
        return SHEAF_OK;
    SHEAF_SCOPED sheaf_status error =
        sheaf_annotate_safe(sheaf_failure_read(failure), "%s", worker);
    if (error->code == SHEAF_UNAVAILABLE || error->code == SHEAF_DEADLINE_EXCEEDED)
        return sheaf_client_failures_abandon(client_failures_of(context), failure->client, 1, NULL,
                                             error);
    return sheaf_context_tolerate(context, failure->client, error);
}

static sheaf_status read_lost_child(const sheaf_context *context, const char *worker,
                                    const Sheaf__Failure *failure) {
    SHEAF_SCOPED char *name = sheaf_text_copy(failure->child, strlen(failure->child));
    if (!name)
        return sheaf_no_memory();
    SHEAF_SCOPED sheaf_status error =
        sheaf_annotate_safe(sheaf_failure_read(failure), "%s", worker);
    return sheaf_client_failures_abandon(client_failures_of(context), 0, 0, name, error);
}

sheaf_status sheaf_client_failures_read(const sheaf_context *context, const char *worker,
                                        const Sheaf__Reply *reply) {
    for (size_t i = 0; i < reply->n_lost_clients; i++)
        SHEAF_TRY(read_lost_client(context, worker, reply->lost_clients[i]));
    for (size_t i = 0; i < reply->n_lost_children; i++)
        SHEAF_TRY(read_lost_child(context, worker, reply->lost_children[i]));
    return SHEAF_OK;
}
