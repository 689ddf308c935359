/* An executor of the host's own, which a stack file names: `quota` allows only so many calls.
 *
 *     custom_executor examples/embedding/custom_executor.json */
#include <stdio.h>

#include <jansson.h>

#include "example.h"

typedef struct quota {
    int allowed, used;
} quota;

static sheaf_status create_quota(void *user_data, const char *entry, void **state) {
    (void)user_data;
    json_error_t error;
    const char *name;
    int allowed;
    json_t *options = json_loads(entry, 0, &error);
    bool read = options && !json_unpack_ex(options, &error, JSON_STRICT, "{s:s, s:i}", "executor",
                                           &name, "calls", &allowed);
    json_decref(options);
    if (!read)
        return sheaf_fail(SHEAF_INVALID, "quota: %s", error.text);

    quota *self = sheaf_object_create(sizeof *self, NULL);
    if (!self)
        return sheaf_fail(SHEAF_NO_MEMORY, "out of memory");
    self->allowed = allowed;
    *state = self;
    return SHEAF_OK;
}

/* An executor is an actor, so the count needs no lock, whichever threads make the calls. */
static sheaf_future *call_within_quota(void *state, const sheaf_request *request) {
    quota *self = state;
    if (self->used >= self->allowed)
        return sheaf_future_of(
            sheaf_fail(SHEAF_FAILED, "the quota of %d calls is spent", self->allowed), NULL);
    self->used++;
    return sheaf_request_forward(request, sheaf_request_value(request),
                                 sheaf_request_argument(request));
}

/* Embedding and computing are no concern of this executor, so they pass straight through. */
static const sheaf_executor_definition quota_executor = {
    .size = sizeof quota_executor,
    .name = "quota",
    .create = create_quota,
    .call = call_within_quota,
};

static sheaf_status call_three_times(sheaf_executor *stack) {
    sheaf_computation *program;
    SHEAF_TRY(sheaf_computation_from_text("(x: {int32}@CLIENTS -> federated_sum(x))", &program));
    for (int i = 0; i < 3; i++) {
        sheaf_status refusal = print_result(stack, program, "[1, 2, 3]");
        if (refusal)
            printf("refused: %s\n", sheaf_status_message(refusal));
        sheaf_release(refusal);
    }
    sheaf_release(program);
    return SHEAF_OK;
}

static sheaf_status example(sheaf_runtime *runtime, char **arguments) {
    sheaf_stack_config *config;
    sheaf_executor *stack = NULL;
    SHEAF_TRY(sheaf_runtime_add_executor(runtime, &quota_executor));
    SHEAF_TRY(sheaf_stack_config_load(arguments[0], &config));
    sheaf_status status = sheaf_stack_create(runtime, config, &stack);
    if (!status)
        status = call_three_times(stack);
    sheaf_release(stack);
    sheaf_release(config);
    return status;
}

int main(int count, char **arguments) {
    if (count != 2)
        return exit_status(sheaf_fail(SHEAF_INVALID, "usage: custom_executor STACK.json"));
    return run_example(example, arguments + 1);
}
