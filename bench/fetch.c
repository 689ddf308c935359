/* Prints how long a federated sum takes when each client's shard comes after 20 ms, as a multiple
 * of the time for one shard. Each figure is the best of a few runs. Fails if one misses its target.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "sheaf/sheaf.h"

enum {
    LATENCY = 20, /* milliseconds */
    RUNS = 5
};

static void must(sheaf_status status) {
    if (!status)
        return;
    fprintf(stderr, "fetch: %s\n", sheaf_status_message(status));
    exit(1);
}

static sheaf_future *give_shard(void *unused, sheaf_status expired) {
    (void)unused, (void)expired;
    sheaf_value *shard;
    must(sheaf_value_tensor(SHEAF_INT32, 0, NULL, &(int32_t){1}, &shard));
    return sheaf_future_of(SHEAF_OK, shard);
}

/* A deadline on a promise that is never settled is a timer. */
static sheaf_future *fetch_later(void *runtime, const sheaf_fetch *fetch) {
    (void)fetch;
    sheaf_promise *never;
    must(sheaf_promise_create(&never));
    sheaf_future *timer = sheaf_future_deadline(runtime, sheaf_promise_future(never), LATENCY);
    sheaf_future *shard = sheaf_future_catch(timer, give_shard, never);
    sheaf_release(never);
    return shard;
}

static sheaf_future *fetch_blocking(void *unused, const sheaf_fetch *fetch) {
    (void)fetch;
    uv_sleep(LATENCY);
    return give_shard(unused, SHEAF_OK);
}

/* An object: the source of a stream of one element, or a cursor over it. */
typedef struct one_row {
    sheaf_runtime *runtime;
    bool was_read;
} one_row;

static sheaf_status copy_row(void *source, const sheaf_context *context, void **cursor) {
    (void)context;
    if (!(*cursor = sheaf_object_create(sizeof(one_row), NULL)))
        exit(1);
    *(one_row *)*cursor = *(const one_row *)source;
    return SHEAF_OK;
}

static sheaf_future *read_later(void *cursor) {
    one_row *self = cursor;
    if (self->was_read)
        return sheaf_future_of(SHEAF_OK, NULL);
    self->was_read = true;
    return fetch_later(self->runtime, NULL);
}

static sheaf_future *fetch_stream(void *runtime, const sheaf_fetch *fetch) {
    void *source;
    sheaf_value *rows;
    must(copy_row(&(one_row){.runtime = runtime}, NULL, &source));
    sheaf_stream_definition stream = {sizeof stream, source, copy_row, .read = read_later};
    must(sheaf_fetch_stream(fetch, &stream, &rows));
    sheaf_release(source);
    return sheaf_future_of(SHEAF_OK, rows);
}

static sheaf_value *shards_for(const sheaf_computation *program, const char *scheme, size_t count) {
    char *json = NULL;
    size_t size;
    FILE *text = open_memstream(&json, &size);
    if (!text)
        exit(1);
    for (size_t i = 0; i < count; i++)
        fprintf(text, "%c{\"$data\": \"%s:%zu\"}", i ? ',' : '[', scheme, i);
    fputc(']', text);
    fclose(text);
    sheaf_value *shards;
    must(sheaf_value_from_json(json, size, sheaf_type_parameter(sheaf_computation_type(program)),
                               &shards));
    free(json);
    return shards;
}

static double milliseconds_for(sheaf_runtime *runtime, const char *scheme, size_t count,
                               int concurrency) {
    char config[200];
    snprintf(config, sizeof config,
             "{\"stack\": [\"resolving\", \"federating\", \"resolving\", \"sequence\", "
             "{\"executor\": \"data\", \"concurrency\": %d}, \"eager\"]}",
             concurrency);
    sheaf_executor *stack;
    sheaf_computation *program;
    sheaf_stack_config *parsed;
    must(sheaf_stack_config_from_json(config, &parsed));
    must(sheaf_stack_create(runtime, parsed, &stack));
    sheaf_release(parsed);
    must(sheaf_computation_from_text(
        strcmp(scheme, "streamed") ? "(x: {int32}@CLIENTS -> federated_sum(x))"
                                   : "(x: {int32*}@CLIENTS -> federated_sum(federated_map((s: "
                                     "int32* -> sequence_sum(s)), x)))",
        &program));
    sheaf_value *shards = shards_for(program, scheme, count);
    double best = INFINITY;
    for (int i = 0; i < RUNS; i++) {
        uint64_t began = uv_hrtime();
        must(sheaf_future_wait(sheaf_executor_run(stack, NULL, program, shards), NULL));
        best = fmin(best, (double)(uv_hrtime() - began) / 1e6);
    }
    sheaf_release(shards);
    sheaf_release(program);
    sheaf_release(stack);
    return best;
}

int main(void) {
    static const struct {
        const char *scheme;
        size_t shards;
        int concurrency, target;
    } cases[] = {{"async", 100, 64, 3},
                 {"blocking", 100, 64, 3},
                 {"streamed", 100, 64, 3},
                 {"async", 10000, 1000, 20},
                 {"streamed", 10000, 1000, 20}};
    sheaf_runtime *runtime;
    must(sheaf_runtime_create(NULL, &runtime));
    const sheaf_backend_definition backends[] = {
        {sizeof backends[0], "async", runtime, false, fetch_later},
        {sizeof backends[0], "blocking", NULL, true, fetch_blocking},
        {sizeof backends[0], "streamed", runtime, false, fetch_stream}};
    for (size_t i = 0; i < sizeof backends / sizeof *backends; i++)
        must(sheaf_runtime_add_backend(runtime, &backends[i]));
    bool missed = false;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        double one = milliseconds_for(runtime, cases[i].scheme, 1, cases[i].concurrency);
        double all =
            milliseconds_for(runtime, cases[i].scheme, cases[i].shards, cases[i].concurrency);
        printf("%zu %s shards, concurrency %d: %.1f ms, %.1f times one shard (target: under %d)\n",
               cases[i].shards, cases[i].scheme, cases[i].concurrency, all, all / one,
               cases[i].target);
        missed = missed || all / one >= cases[i].target;
    }
    sheaf_runtime_destroy(runtime);
    return missed;
}
