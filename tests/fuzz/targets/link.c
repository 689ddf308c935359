/* Both ends of transports/service/worker.proto. An input is a message whose fields are, in any
 * order, requests to one worker and replies to a `remote` executor. */
#include "transports/service/link.h"
#include "serialization/protobuf/message.h"
#include "sheaf/notation.h"
#include "sheaf/remote.h"
#include "tests/fuzz/targets/fields.h"
#include "tests/fuzz/targets/fuzz.h"
#include "transports/service/worker.pb-c.h"

enum {
    REQUEST = 1, /* any other field is a reply */
    CLIENTS = 2
};

/* It runs what it is sent, within tight limits, and has no `data` to read files with. */
static sheaf_worker *worker(void) {
    static sheaf_worker *made;
    if (made)
        return made;
    sheaf_server_options options = {.size = sizeof options,
                                    .memory_budget = 1 << 22,
                                    .max_clients = 64,
                                    .max_loop_steps = 1000,
                                    .max_call_milliseconds = 2000};
    sheaf_executor *stack;
    fuzz_must(fuzz_stack_create(
        "{\"stack\": [\"resolving\", \"federating\", \"resolving\", \"sequence\", \"eager\"]}",
        &stack));
    fuzz_must(sheaf_worker_create(stack, &options, &made));
    sheaf_release(stack);
    return made;
}

/* Work may fail with any code, as long as it says why. */
static void note_failure(const char *message) {
    fuzz_accepts(sheaf_fail(SHEAF_INVALID, "%s", message));
}

/* Takes `future`. */
static bool succeeds(sheaf_future *future, void *out) {
    sheaf_status status = sheaf_future_wait(future, out);
    if (status)
        note_failure(sheaf_status_message(status));
    sheaf_release(status);
    return status == SHEAF_OK;
}

static bool answer(sheaf_caller *caller, sheaf_string content) {
    sheaf_bytes *request = fuzz_copy(content), *bytes = NULL;
    Sheaf__Reply *reply = NULL;
    if (succeeds(sheaf_caller_answer(caller, request), &bytes))
        fuzz_must(sheaf_message_read(&sheaf__reply__descriptor, bytes->data, bytes->size, &reply));
    if (reply && reply->failure)
        note_failure(reply->failure->message);
    bool accepted = reply && !reply->failure;
    sheaf_release(reply);
    sheaf_release(bytes);
    sheaf_release(request);
    return accepted;
}

static bool believe(sheaf_string reply) {
    static sheaf_computation *program;
    if (!program)
        fuzz_must(sheaf_computation_from_text(
            "<a=federated_sum(federated_value_at_clients([1, 2])), b=\"s\">", &program));
    sheaf_context_options options = {
        .size = sizeof options, .has_clients = true, .clients = CLIENTS, .tolerated_failures = 1};
    sheaf_executor *stack;
    sheaf_context *context;
    sheaf_value *result = NULL;
    fuzz_must(fuzz_stack_create(FUZZ_REMOTE_STACK, &stack));
    fuzz_must(sheaf_context_create(&options, &context));
    fuzz_set_reply(reply);
    if (succeeds(sheaf_executor_run(stack, context, program, NULL), &result))
        fuzz_must(sheaf_value_check(result, sheaf_computation_type(program)));
    sheaf_release(result);
    sheaf_release(context);
    sheaf_release(stack);
    return result != NULL;
}

bool fuzz_link(sheaf_string input) {
    sheaf_caller *caller;
    fuzz_must(sheaf_caller_create(worker(), &caller));
    bool accepted = true;
    for (fuzz_field field; fuzz_take_field(&input, &field);)
        accepted &=
            field.key >> 3 == REQUEST ? answer(caller, field.content) : believe(field.content);
    sheaf_caller_disconnect(caller);
    sheaf_release(caller);
    return accepted;
}
