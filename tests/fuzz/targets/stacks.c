#include <pthread.h>
#include <stdlib.h>

#include "sheaf/remote.h"
#include "sheaf/stack.h"
#include "tests/fuzz/targets/fuzz.h"
#include "transports/grpc/connector.h"

static sheaf_runtime *runtime;
static pthread_mutex_t reply_lock = PTHREAD_MUTEX_INITIALIZER;
static sheaf_bytes *reply;

void fuzz_set_reply(sheaf_string content) {
    pthread_mutex_lock(&reply_lock);
    sheaf_release(reply);
    reply = fuzz_copy(content);
    pthread_mutex_unlock(&reply_lock);
}

static sheaf_future *ask(sheaf_link *link, const sheaf_bytes *request,
                         const sheaf_context *context) {
    (void)link, (void)request, (void)context;
    pthread_mutex_lock(&reply_lock);
    sheaf_bytes *answer = sheaf_retain(reply);
    pthread_mutex_unlock(&reply_lock);
    return sheaf_future_of(SHEAF_OK, answer);
}

/* Every connection would start in sheaf_connector_create, which this replaces. */
/* NOLINTNEXTLINE(*-reserved-identifier): the linker's --wrap chooses the name. */
sheaf_status __wrap_sheaf_connector_create(sheaf_runtime *owner,
                                           const sheaf_connector_options *options,
                                           sheaf_link **out) {
    (void)owner, (void)options;
    *out = sheaf_object_create(sizeof **out, NULL);
    FUZZ_EXPECT(*out);
    **out = (sheaf_link){"the fuzzer", .ask = ask};
    return SHEAF_OK;
}

static void stop_runtime(void) {
    sheaf_runtime_destroy(runtime);
}

static void start_runtime(void) {
    sheaf_runtime_options options = {.size = sizeof options, .threads = 2};
    fuzz_must(sheaf_runtime_create(&options, &runtime));
    fuzz_must(sheaf_runtime_add_remote(runtime));
    fuzz_set_reply((sheaf_string){"", 0});
    atexit(stop_runtime);
}

sheaf_status fuzz_stack_create(const char *text, sheaf_executor **out) {
    if (!runtime)
        start_runtime();
    sheaf_stack_config *config;
    SHEAF_TRY(sheaf_stack_config_from_json(text, &config));
    sheaf_status status = sheaf_stack_create(runtime, config, out);
    sheaf_release(config);
    return status;
}
