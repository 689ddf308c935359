/* An HTTP server that runs federated queries and trains models for two tenants: see ../README.md.
 * One thread runs the loop and never waits. The work runs on Sheaf's threads. */
#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../example.h"
#include "server.h"

#define USAGE "usage: server [-p PORT] [-c MOST_CALLS] [-t TIMEOUT_MILLISECONDS] [-r ROUNDS] FOLDER"
#define QUERIES "/queries/"
#define PATHS "try POST /queries/by_city, /queries/in_city or /predict, or GET /metrics"
#define METRIC(name, type) "# TYPE sheaf_" name " " type "\nsheaf_" name " %" PRIu64 "\n"

static enum http_status http_status_of(sheaf_status error) {
    switch (sheaf_status_code(error)) {
    case SHEAF_INVALID:
        return HTTP_STATUS_BAD_REQUEST;
    case SHEAF_OVER_BUDGET:
        return HTTP_STATUS_UNPROCESSABLE_ENTITY;
    case SHEAF_DEADLINE_EXCEEDED:
        return HTTP_STATUS_GATEWAY_TIMEOUT;
    case SHEAF_FAILED:
        return HTTP_STATUS_INTERNAL_SERVER_ERROR;
    default:
        return HTTP_STATUS_SERVICE_UNAVAILABLE;
    }
}

/* Ends every call, whether or not it got to start. */
static void finish(void *caller, sheaf_status status, void *result) {
    char *json = NULL;
    sheaf_status error = status ? sheaf_retain(status) : sheaf_value_to_json(result, NULL, &json);
    if (error)
        http_respond_error(caller, http_status_of(error), sheaf_status_message(error));
    else
        http_respond(caller, HTTP_STATUS_OK, "application/json", json);
    sheaf_release(error);
    sheaf_release(json);
}

static sheaf_status call(const tenant *owner, connection *caller, const request *request) {
    sheaf_context *context;
    sheaf_future *answer = NULL;
    SHEAF_TRY(tenant_context(owner, true, &context));
    http_cancel_on_hang_up(caller, context);
    if (!strcmp(request->url, "/predict"))
        answer = model_predict(owner, context, request);
    else if (!strncmp(request->url, QUERIES, strlen(QUERIES)))
        answer = query_start(owner->server, request->url + strlen(QUERIES), context, request);
    sheaf_release(context);
    if (!answer)
        http_respond_error(caller, HTTP_STATUS_NOT_FOUND, PATHS);
    return answer ? sheaf_inbox_watch(owner->server->inbox, answer, finish, caller) : SHEAF_OK;
}

static void respond_with_metrics(const server *self, connection *caller) {
    sheaf_counters now = {.size = sizeof now};
    sheaf_runtime_counters(self->runtime, &now);
    char text[1024];
    snprintf(text, sizeof text,
             METRIC("calls_in_progress", "gauge") METRIC("calls_finished_total", "counter")
                 METRIC("calls_failed_total", "counter") METRIC("calls_refused_total", "counter")
                     METRIC("queue_depth", "gauge") METRIC("live_bytes", "gauge"),
             now.calls_in_progress, now.calls_finished, now.calls_failed, now.calls_refused,
             now.queue_depth, now.live_bytes);
    http_respond(caller, HTTP_STATUS_OK, "text/plain; version=0.0.4", text);
}

static void route(void *user_data, connection *caller, const request *request) {
    const tenant *owner = tenant_find(user_data, request->authorization);
    sheaf_status refusal = SHEAF_OK;
    if (request->parser.method == HTTP_GET && !strcmp(request->url, "/metrics"))
        respond_with_metrics(user_data, caller);
    else if (request->parser.method != HTTP_POST)
        http_respond_error(caller, HTTP_STATUS_NOT_FOUND, PATHS);
    else if (!owner)
        http_respond_error(caller, HTTP_STATUS_UNAUTHORIZED, "a tenant's bearer token is needed");
    else if ((refusal = call(owner, caller, request)))
        finish(caller, refusal, NULL);
    sheaf_release(refusal);
}

/* The loop ends when the last answer has gone out. */
static void stop(server *self) {
    uv_close((uv_handle_t *)&self->terminate, NULL);
    uv_close((uv_handle_t *)&self->interrupt, NULL);
    http_stop(&self->http);
    if (self->inbox)
        sheaf_inbox_close(self->inbox);
}

static void on_signal(uv_signal_t *signal, int number) {
    (void)number;
    stop(signal->data);
}

static void stop_on_signal(server *self, uv_loop_t *loop, uv_signal_t *signal, int number) {
    uv_signal_init(loop, signal);
    signal->data = self;
    uv_signal_start(signal, on_signal, number);
}

/* The stack file is the operator's own, so it is trusted to name plug-ins. */
static sheaf_status create_stack(server *self) {
    sheaf_stack_config *config;
    SHEAF_TRY(sheaf_stack_config_load("stack.json", &config));
    sheaf_status status = sheaf_runtime_load_plugins(self->runtime, config, NULL);
    if (!status)
        status = sheaf_stack_create(self->runtime, config, &self->stack);
    sheaf_release(config);
    return status;
}

static sheaf_status start(server *self, uv_loop_t *loop) {
    stop_on_signal(self, loop, &self->terminate, SIGTERM);
    stop_on_signal(self, loop, &self->interrupt, SIGINT);
    self->http = (http_server){.handler = route, .user_data = self};
    SHEAF_TRY(http_listen(&self->http, loop, &self->port));

    sheaf_runtime_options options = {
        .size = sizeof options, .max_calls = (size_t)self->most_calls, .count_memory = true};
    SHEAF_TRY(tenants_create(self));
    SHEAF_TRY(sheaf_runtime_create(&options, &self->runtime));
    SHEAF_TRY(create_stack(self));
    SHEAF_TRY(queries_compile(self));
    SHEAF_TRY(sheaf_type_from_text("<units=int64, discount=float64>", &self->sale));
    for (size_t i = 0; i < TENANT_COUNT; i++)
        SHEAF_TRY(model_create(self->tenants[i]));
    SHEAF_TRY(sheaf_inbox_attach(loop, &self->inbox));
    for (size_t i = 0; i < TENANT_COUNT; i++)
        model_train(self->tenants[i], SHEAF_OK, NULL);
    printf("listening on 127.0.0.1:%d\n", self->port);
    fflush(stdout);
    return SHEAF_OK;
}

static sheaf_status serve(server *self) {
    uv_loop_t loop;
    int error = uv_loop_init(&loop);
    if (error)
        return sheaf_fail(SHEAF_FAILED, "cannot make a loop: %s", uv_strerror(error));
    sheaf_status status = start(self, &loop);
    if (status)
        stop(self);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    for (size_t i = 0; i < TENANT_COUNT && self->tenants[i]; i++) {
        sheaf_release(self->tenants[i]->newest);
        sheaf_release(self->tenants[i]->training);
        sheaf_release(self->tenants[i]->background);
        sheaf_release(self->tenants[i]);
    }
    for (size_t i = 0; i < QUERY_COUNT; i++)
        sheaf_release(self->queries[i]);
    sheaf_release(self->sale);
    sheaf_release(self->stack);
    sheaf_runtime_destroy(self->runtime);
    return status;
}

static bool read_number(const char *text, long least, long most, int *out) {
    char *end;
    long number = strtol(text, &end, 10);
    *out = (int)number;
    return end != text && !*end && number >= least && number <= most;
}

static sheaf_status configure(server *self, int count, char **arguments) {
    for (int option; (option = getopt(count, arguments, ":p:c:t:r:")) != -1;) {
        bool read =
            (option == 'p' && read_number(optarg, 0, UINT16_MAX, &self->port)) ||
            (option == 'c' && read_number(optarg, 1, INT32_MAX, &self->most_calls)) ||
            (option == 'r' && read_number(optarg, 0, INT32_MAX, &self->rounds)) ||
            (option == 't' && read_number(optarg, 1, INT32_MAX, &self->timeout_milliseconds));
        if (!read)
            return sheaf_fail(SHEAF_INVALID, USAGE);
    }
    if (optind != count - 1)
        return sheaf_fail(SHEAF_INVALID, USAGE);
    if (chdir(arguments[optind]))
        return sheaf_fail(SHEAF_INVALID, "%s: %s", arguments[optind], strerror(errno));
    return SHEAF_OK;
}

int main(int count, char **arguments) {
    server self = {.most_calls = 64, .timeout_milliseconds = 5000, .rounds = 1000};
#ifdef __GLIBC__
    mallopt(M_ARENA_MAX, 1); /* Scans move among threads, and a heap for each doubles the memory. */
#endif
    signal(SIGPIPE, SIG_IGN); /* Writing to a caller that has gone is an error like any other. */
    sheaf_status status = configure(&self, count, arguments);
    return exit_status(status ? status : serve(&self));
}
