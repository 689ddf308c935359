/* A host that is both C and C++. Prints a program's result; with LEARNING, trains a job first, and
 * with REMOTE, reads the program as TFF's message. */
#include <stdio.h>

#include <sheaf/learning.h>
#include <sheaf/sheaf.h>
#include <sheaf/tff.h>

static sheaf_status print_result(sheaf_future *future) {
    sheaf_value *result;
    char *json = NULL;
    SHEAF_TRY(sheaf_future_wait(future, &result));
    sheaf_status status = sheaf_value_to_json(result, NULL, &json);
    if (!status)
        puts(json);
    sheaf_release(json);
    sheaf_release(result);
    return status;
}

#ifdef LEARNING
static sheaf_status train(sheaf_executor *stack) {
    sheaf_job *job;
    sheaf_training *training = NULL;
    SHEAF_TRY(sheaf_job_load("job.json", 0, NULL, &job));
    sheaf_status status = sheaf_training_create(job, stack, NULL, &training);
    for (size_t round = 0; !status && round < sheaf_job_rounds(job); round++) {
        sheaf_value *metrics = NULL;
        status = sheaf_training_next(training, NULL, &metrics);
        sheaf_release(metrics);
    }
    if (!status)
        status = sheaf_training_save(training, "host.safetensors");
    sheaf_release(training);
    sheaf_release(job);
    return status;
}
#endif

static sheaf_status run(sheaf_executor *stack) {
#ifdef LEARNING
    SHEAF_TRY(train(stack));
#else
#endif
    sheaf_computation *program;
#ifdef REMOTE
    static const char literal[] = "\x72\x09\x0a\x07\x08\x03\x32\x03\x0a\x01\x2a";
    SHEAF_TRY(sheaf_computation_from_tff(literal, sizeof literal - 1, &program));
#else
    SHEAF_TRY(sheaf_computation_from_text("sum([1, 2, 3]) * 7", &program));
#endif
    sheaf_status status = print_result(sheaf_executor_run(stack, NULL, program, NULL));
    sheaf_release(program);
    return status;
}

int main(void) {
    sheaf_runtime *runtime = NULL;
    sheaf_executor *stack = NULL;
    sheaf_status status = sheaf_runtime_create(NULL, &runtime);
    if (!status)
        status = sheaf_stack_create(runtime, NULL, &stack);
    if (!status)
        status = run(stack);
    if (status)
        fprintf(stderr, "%s\n", sheaf_status_message(status));
    sheaf_release(stack);
    if (runtime)
        sheaf_runtime_destroy(runtime);
    return status != SHEAF_OK;
}
