/* Serves a stack over gRPC, and runs a program there through a `remote` executor. The two ends
 * share a process here; each function is what one of two machines would do. */
#include <stdio.h>

#include <sheaf/remote.h>

#include "example.h"

static sheaf_status start_worker(sheaf_runtime *runtime, sheaf_server **out) {
    sheaf_executor *stack;
    SHEAF_TRY(sheaf_stack_create(runtime, NULL, &stack));
    sheaf_server_options options = {.size = sizeof options, .address = "localhost:0"};
    sheaf_status status = sheaf_server_start(stack, &options, out);
    sheaf_release(stack);
    return status;
}

static sheaf_status call_worker(sheaf_runtime *runtime, const char *address) {
    char text[400];
    snprintf(text, sizeof text, "{\"stack\": [{\"executor\": \"remote\", \"address\": \"%s\"}]}",
             address);
    sheaf_stack_config *config = NULL;
    sheaf_executor *stack = NULL;
    sheaf_computation *program = NULL;
    SHEAF_TRY(sheaf_runtime_add_remote(runtime));
    sheaf_status status = sheaf_stack_config_from_json(text, &config);
    if (!status)
        status = sheaf_stack_create(runtime, config, &stack);
    if (!status)
        status = sheaf_computation_from_text("(x: {int32}@CLIENTS -> federated_sum(x))", &program);
    if (!status)
        status = print_result(stack, program, "[1, 2, 3]");
    sheaf_release(program);
    sheaf_release(stack);
    sheaf_release(config);
    return status;
}

static sheaf_status example(sheaf_runtime *runtime, char **arguments) {
    (void)arguments;
    sheaf_server *server;
    SHEAF_TRY(start_worker(runtime, &server));
    sheaf_status status = call_worker(runtime, sheaf_server_address(server));
    if (!status)
        status = sheaf_future_wait(sheaf_server_drain(server), NULL);
    sheaf_release(server);
    return status;
}

int main(void) {
    return run_example(example, NULL);
}
