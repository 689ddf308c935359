/* An HTTP server that runs federated queries over two tenants' SQLite shards. See ../README.md.
 *
 *     POST /queries/NAME   with a bearer token, and the query's argument as JSON
 *     GET  /metrics
 *
 * One thread runs the loop and never waits: queries run on Sheaf's lanes, and SQLite on its I/O
 * threads. */
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../example.h"
#include "metrics.h"
#include "queries.h"

#define USAGE "usage: server [-p PORT] [-c MOST_CALLS] [-t TIMEOUT_MILLISECONDS] FOLDER"
#define QUERY_PREFIX "/queries/"

typedef struct server {
    int port, most_calls, timeout_milliseconds;
    sheaf_runtime *runtime;
    queries queries;
    http_server http;
    uv_signal_t terminate, interrupt;
} server;

static void route(void *user_data, connection *caller, const request *request) {
    const server *self = user_data;
    unsigned method = request->parser.method;
    const tenant *owner = tenant_find(request->authorization);
    if (method == HTTP_GET && !strcmp(request->url, "/metrics"))
        metrics_respond(self->runtime, caller);
    else if (method != HTTP_POST || strncmp(request->url, QUERY_PREFIX, strlen(QUERY_PREFIX)) != 0)
        http_respond_error(caller, HTTP_STATUS_NOT_FOUND, "try POST /queries/NAME or GET /metrics");
    else if (!owner)
        http_respond_error(caller, HTTP_STATUS_UNAUTHORIZED, "a tenant's bearer token is needed");
    else
        queries_call(&self->queries, request->url + strlen(QUERY_PREFIX), owner, caller, request);
}

/* The loop ends when the last answer has gone out. */
static void stop(server *self) {
    uv_close((uv_handle_t *)&self->terminate, NULL);
    uv_close((uv_handle_t *)&self->interrupt, NULL);
    http_stop(&self->http);
    queries_close(&self->queries);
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

static sheaf_status start(server *self, uv_loop_t *loop) {
    stop_on_signal(self, loop, &self->terminate, SIGTERM);
    stop_on_signal(self, loop, &self->interrupt, SIGINT);
    self->http = (http_server){.handler = route, .user_data = self};
    SHEAF_TRY(http_listen(&self->http, loop, &self->port));

    sheaf_runtime_options options = {
        .size = sizeof options, .max_calls = (size_t)self->most_calls, .count_memory = true};
    SHEAF_TRY(sheaf_runtime_create(&options, &self->runtime));
    SHEAF_TRY(tenants_install(self->runtime));
    self->queries.timeout_milliseconds = (uint64_t)self->timeout_milliseconds;
    SHEAF_TRY(queries_open(&self->queries, self->runtime, loop));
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
    for (int option; (option = getopt(count, arguments, ":p:c:t:")) != -1;) {
        bool read =
            (option == 'p' && read_number(optarg, 0, UINT16_MAX, &self->port)) ||
            (option == 'c' && read_number(optarg, 1, INT32_MAX, &self->most_calls)) ||
            (option == 't' && read_number(optarg, 1, INT32_MAX, &self->timeout_milliseconds));
        if (!read)
            return sheaf_fail(SHEAF_INVALID, USAGE);
    }
    if (optind != count - 1)
        return sheaf_fail(SHEAF_INVALID, USAGE);
    /* The default stack's data is beneath the working directory. */
    if (chdir(arguments[optind]))
        return sheaf_fail(SHEAF_INVALID, "%s: %s", arguments[optind], strerror(errno));
    return SHEAF_OK;
}

/* Scans move among the I/O threads. With a heap for each thread, as glibc would have it, every heap
 * creeps up to a peak of its own, and memory under load doubles. */
static void share_one_heap(void) {
#ifdef __GLIBC__
    mallopt(M_ARENA_MAX, 1);
#endif
}

int main(int count, char **arguments) {
    server self = {.port = 0, .most_calls = 64, .timeout_milliseconds = 5000};
    share_one_heap();
    signal(SIGPIPE, SIG_IGN); /* Writing to a caller that has gone is an error like any other. */
    sheaf_status status = configure(&self, count, arguments);
    return exit_status(status ? status : serve(&self));
}
