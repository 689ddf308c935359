/* A worker's limits, the contexts that enforce them, and which errors it discloses to callers. */
#include "transports/service/worker.h"

#include <string.h>

#include "actors/resources.h"
#include "base/options.h"
#include "executors/runtime/runtime.h"
#include "serialization/open_beneath_root.h"

enum {
    DEFAULT_MESSAGE_BYTES = 1 << 30,
    DEFAULT_CONNECTIONS = 512,
    DEFAULT_VALUES = 1 << 16,
    DEFAULT_CLIENTS = 1 << 20,
    DEFAULT_LOOP_STEPS = 100000000,
    DEFAULT_CALL_MILLISECONDS = 3600 * 1000,
    DEFAULT_KEEPALIVE_MILLISECONDS = 60 * 1000
};

static uint64_t either(uint64_t given, uint64_t otherwise) {
    return given ? given : otherwise;
}

static sheaf_status read_options(const sheaf_server_options *given, sheaf_server_options *out) {
    SHEAF_TRY(SHEAF_READ_OPTIONS(given, out));
    if (!given) {
        out->max_values = out->max_clients = SIZE_MAX;
        return SHEAF_OK;
    }
    if (out->max_message_bytes > SHEAF_MAX_MESSAGE_BYTES)
        return sheaf_fail(SHEAF_INVALID, "protobuf allows no message of %zu bytes: the most is %d",
                          out->max_message_bytes, SHEAF_MAX_MESSAGE_BYTES);
    out->address = out->tls_certificate = out->tls_key = out->tls_authority = NULL;
    out->max_message_bytes = either(out->max_message_bytes, DEFAULT_MESSAGE_BYTES);
    out->memory_budget = either(out->memory_budget, sheaf_usable_memory("") / 2);
    out->max_connections = either(out->max_connections, DEFAULT_CONNECTIONS);
    out->max_values = either(out->max_values, DEFAULT_VALUES);
    out->max_clients = either(out->max_clients, DEFAULT_CLIENTS);
    out->max_loop_steps = either(out->max_loop_steps, DEFAULT_LOOP_STEPS);
    out->max_call_milliseconds = either(out->max_call_milliseconds, DEFAULT_CALL_MILLISECONDS);
    out->keepalive_milliseconds =
        either(out->keepalive_milliseconds, DEFAULT_KEEPALIVE_MILLISECONDS);
    return SHEAF_OK;
}

static void destroy_worker(void *object) {
    sheaf_worker *worker = object;
    sheaf_release(worker->stack);
    sheaf_release(worker->options.library);
    sheaf_release(worker->account);
    sheaf_release(worker->root);
}

static sheaf_status set_up(sheaf_worker *worker, const sheaf_server_options *given) {
    sheaf_server_options chosen;
    SHEAF_TRY(read_options(given, &chosen));
    const char *root = chosen.root;
    chosen.root = NULL;
    worker->options = chosen;
    sheaf_retain(chosen.library);
    worker->trusts_callers = !given;
    if (chosen.memory_budget)
        SHEAF_TRY(sheaf_account_create(chosen.memory_budget, worker->stack->runtime->account,
                                       &worker->account));
    if (root)
        return sheaf_annotate(sheaf_find_root(root, &worker->root), "the root to serve");
    if (given && !(worker->root = sheaf_text_copy(SHEAF_NO_ROOT, strlen(SHEAF_NO_ROOT))))
        return sheaf_no_memory();
    return SHEAF_OK;
}

sheaf_status sheaf_worker_create(sheaf_executor *stack, const sheaf_server_options *options,
                                 sheaf_worker **out) {
    SHEAF_SCOPED sheaf_worker *worker = sheaf_object_create(sizeof *worker, destroy_worker);
    if (!worker)
        return sheaf_no_memory();
    worker->stack = sheaf_retain(stack);
    SHEAF_TRY(set_up(worker, options));
    *out = SHEAF_TAKE(worker);
    return SHEAF_OK;
}

sheaf_status sheaf_worker_create_trusting(sheaf_executor *stack, const sheaf_library *library,
                                          sheaf_worker **out) {
    SHEAF_TRY(sheaf_worker_create(stack, NULL, out));
    (*out)->options.library = sheaf_retain(library);
    return SHEAF_OK;
}

/* All of a worker's contexts draw on its one account. */
static sheaf_status create_context(const sheaf_worker *worker, sheaf_context_options options,
                                   sheaf_context **out) {
    options.size = sizeof options;
    options.memory_budget = worker->options.memory_budget;
    SHEAF_TRY(sheaf_context_create(&options, out));
    (*out)->call_options->step_limit = worker->options.max_loop_steps;
    (*out)->call_options->served_root = sheaf_retain(worker->root);
    atomic_store(&(*out)->call_options->account, sheaf_retain(worker->account));
    return SHEAF_OK;
}

sheaf_status sheaf_worker_untimed_context(const sheaf_worker *worker, sheaf_context **out) {
    return create_context(worker, (sheaf_context_options){0}, out);
}

sheaf_status sheaf_worker_expect_clients(const sheaf_worker *worker, size_t count) {
    if (count <= worker->options.max_clients)
        return SHEAF_OK;
    return SHEAF_FAIL_SAFE(SHEAF_INVALID,
                           "%zu clients are more than the worker's limit of %zu; raise its "
                           "--max-clients, or share them among more workers",
                           count, worker->options.max_clients);
}

sheaf_status sheaf_worker_context(const sheaf_worker *worker, sheaf_context_options options,
                                  sheaf_context **out) {
    SHEAF_TRY(sheaf_worker_expect_clients(worker, options.has_clients ? options.clients : 0));
    uint64_t most = worker->options.max_call_milliseconds;
    if (most && (!options.timeout_milliseconds || options.timeout_milliseconds > most))
        options.timeout_milliseconds = most;
    return create_context(worker, options, out);
}

/* Takes `error`. One that is about a limit goes on to say where that is set. */
static sheaf_status name_option(const sheaf_worker *worker, sheaf_status error) {
    uint64_t most = worker->options.max_call_milliseconds;
    sheaf_status named;
    if (error->code == SHEAF_DEADLINE_EXCEEDED && most)
        named = sheaf_fail(error->code,
                           "%s (the worker's limit for a call is %g s: see its --max-call-seconds)",
                           error->message, (double)most / 1000);
    else if (error->code == SHEAF_OVER_BUDGET && worker->account)
        named = sheaf_fail(error->code, "%s (the worker's limits are options of `sheaf serve`)",
                           error->message);
    else
        return error;
    sheaf_status told = sheaf_error_create(
        named->code, named->message,
        error->safe && !strcmp(error->safe, error->message) ? named->message : error->safe);
    sheaf_release(named);
    sheaf_release(error);
    return told;
}

/* Under approval a caller is not meant to learn even the random keys that a program draws. */
static sheaf_status withhold(const sheaf_worker *worker, bool has_data, sheaf_status error) {
    if (worker->trusts_callers || !(has_data || worker->options.approve))
        return name_option(worker, sheaf_retain(error));
    const char *safe = sheaf_safe_message(error);
    if (strcmp(safe, error->message) != 0)
        sheaf_log(worker->stack->runtime, SHEAF_LOG_WARNING, "withheld from a caller: %s",
                  error->message);
    return name_option(worker, sheaf_error_create(error->code, safe, safe));
}

sheaf_status sheaf_worker_disclose(const sheaf_worker *worker, bool has_data, sheaf_status error) {
    return sheaf_redact(&worker->stack->runtime->redactions, SHEAF_WHOLE_VALUES,
                        withhold(worker, has_data, error));
}
