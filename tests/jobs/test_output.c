/* A run into a folder, as a host drives it. tests/jobs/test_resume.py has the rest. */
#include <stdio.h>
#include <unistd.h>

#include "sheaf/output.h"
#include "sheaf/stack.h"
#include "tests/support/job_fixture.h"

typedef struct host {
    sheaf_runtime *runtime;
    sheaf_executor *stack;
    sheaf_job *job;
    char *folder;
} host;

static host start_host(const char *folder, const char *name) {
    host host = {.job = job_with(folder, NULL), .folder = path_in(folder, name)};
    assert_ok(sheaf_runtime_create(
        &(sheaf_runtime_options){.size = sizeof(sheaf_runtime_options), .threads = 1},
        &host.runtime));
    assert_ok(sheaf_stack_create(host.runtime, NULL, &host.stack));
    return host;
}

static void stop_host(host *host) {
    sheaf_release(host->stack);
    sheaf_runtime_destroy(host->runtime);
    sheaf_release(host->job);
    sheaf_release(host->folder);
}

static sheaf_training *new_training(const host *host) {
    sheaf_training *training;
    assert_ok(sheaf_training_create(host->job, host->stack, NULL, &training));
    return training;
}

static sheaf_status open_output(const host *host, sheaf_training *training,
                                sheaf_earlier_run earlier, sheaf_output **out) {
    sheaf_output_options options = {sizeof options, host->folder, earlier};
    return sheaf_output_open(training, &options, out);
}

static void run_to(sheaf_output *output, size_t rounds) {
    while (sheaf_output_rounds(output) < rounds) {
        sheaf_value *line;
        assert_ok(sheaf_output_next(output, NULL, &line));
        sheaf_release(line);
    }
}

static void a_host_may_finish_go_on_and_resume(void **state) {
    host host = start_host(*state, "deep/resumed");
    sheaf_training *trainings[2] = {new_training(&host), new_training(&host)};
    sheaf_value *weights[2];
    sheaf_output *output;
    assert_ok(open_output(&host, trainings[0], SHEAF_EARLIER_REFUSE, &output));
    assert_ok(sheaf_output_finish(output, NULL));
    assert_int_equal(access(host.folder, F_OK), -1);
    run_to(output, 2);
    assert_ok(sheaf_output_finish(output, NULL));
    run_to(output, 3);
    assert_error(open_output(&host, trainings[1], SHEAF_EARLIER_RESUME, &output), SHEAF_INVALID,
                 "another run");
    sheaf_release(output);

    assert_ok(open_output(&host, trainings[1], SHEAF_EARLIER_RESUME, &output));
    assert_in_range(sheaf_output_rounds(output), 2, 3);
    run_to(output, 3);
    sheaf_release(output);
    for (size_t i = 0; i < 2; i++) {
        assert_ok(sheaf_training_weights(trainings[i], &weights[i]));
        sheaf_release(trainings[i]);
    }
    assert_true(sheaf_value_equal(weights[0], weights[1]));
    sheaf_values_clear(weights, 2);
    stop_host(&host);
}

static void misuse_is_refused(void **state) {
    host host = start_host(*state, "misused");
    sheaf_training *training = new_training(&host);
    sheaf_output *output;
    sheaf_value *line;
    assert_error(sheaf_output_open(training, NULL, &output), SHEAF_INVALID, "needs a folder");
    assert_error(open_output(&host, training, (sheaf_earlier_run)9, &output), SHEAF_INVALID, "9");
    assert_ok(open_output(&host, training, SHEAF_EARLIER_REFUSE, &output));
    assert_ok(sheaf_training_next(training, NULL, &line));
    sheaf_release(line);
    assert_error(sheaf_output_next(output, NULL, &line), SHEAF_FAILED, "lacks round 1");
    assert_error(sheaf_output_finish(output, NULL), SHEAF_FAILED, "lacks round 1");
    sheaf_release(output);
    assert_error(open_output(&host, training, SHEAF_EARLIER_REFUSE, &output), SHEAF_INVALID,
                 "before its training's round 1");
    sheaf_release(training);
    stop_host(&host);
}

static void of_two_new_runs_the_later_is_refused(void **state) {
    host host = start_host(*state, "contested");
    sheaf_output *outputs[2];
    sheaf_value *line;
    for (size_t i = 0; i < 2; i++) {
        sheaf_training *training = new_training(&host);
        assert_ok(open_output(&host, training, SHEAF_EARLIER_REFUSE, &outputs[i]));
        sheaf_release(training);
    }
    run_to(outputs[0], 1);
    sheaf_release(outputs[0]);
    assert_error(sheaf_output_next(outputs[1], NULL, &line), SHEAF_INVALID, "another run");
    sheaf_release(outputs[1]);
    stop_host(&host);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_may_finish_go_on_and_resume),
        cmocka_unit_test(misuse_is_refused),
        cmocka_unit_test(of_two_new_runs_the_later_is_refused),
    };
    return cmocka_run_group_tests(tests, write_job, remove_job);
}
