/* A run into a folder, as a host drives it. tests/jobs/test_resume.py has the rest. */
#include <stdio.h>
#include <unistd.h>

#include "jobs/training/training.h"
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

static void assert_same_file(const char *folder, const char *first, const char *second) {
    SHEAF_SCOPED char *one = path_in(folder, first), *other = path_in(folder, second);
    SHEAF_SCOPED sheaf_bytes *a = NULL, *b = NULL;
    assert_ok(sheaf_file_read(one, &a));
    assert_ok(sheaf_file_read(other, &b));
    assert_int_equal(a->size, b->size);
    assert_memory_equal(a->data, b->data, a->size);
}

static void states_that_leave_memory_give_the_same_bits(void **state) {
    enum {
        ROUNDS = 12,
        STATE_BYTES = 4 * 8 * 20000
    };
    host host = start_host(*state, "evicted");
    sheaf_release(host.job);
    host.job =
        job_with(*state, SHEAF_WORDS("model.layers[0]={\"type\":\"dense\",\"units\":20000}",
                                     "algorithm.name=\"scaffold\"", "cohort.size=2", "best={}",
                                     "client.personal=[\"dense_1\"]", "client.batch_size=9",
                                     "data.partition.clients=11", "evaluate_every=3"));
    sheaf_training *evicting = new_training(&host), *plain = new_training(&host);
    sheaf_output *output;
    evicting->most_in_memory = (uint64_t)3 * STATE_BYTES;
    assert_ok(open_output(&host, evicting, SHEAF_EARLIER_REFUSE, &output));
    for (size_t round = 1; round <= ROUNDS; round++) {
        run_to(output, round);
        assert_ok(sheaf_training_next(plain, NULL, NULL));
        assert_in_range(evicting->client_states->in_memory, 0, 5 * STATE_BYTES);
    }
    assert_true(plain->client_states->in_memory > (uint64_t)8 * STATE_BYTES);
    assert_true(sheaf_value_equal(sheaf_training_best(evicting), sheaf_training_best(plain)));
    sheaf_release(output);

    /* The training can still read what the output wrote. */
    sheaf_training *both[] = {evicting, plain};
    for (size_t i = 0; i < 2; i++) {
        SHEAF_SCOPED char *path = path_in(*state, i ? "b" : "a");
        assert_ok(sheaf_training_next(both[i], NULL, NULL));
        assert_ok(sheaf_training_save(both[i], path));
        sheaf_release(both[i]);
    }
    assert_same_file(*state, "a", "b");
    assert_same_file(*state, "a.personal.safetensors", "b.personal.safetensors");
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
        cmocka_unit_test(states_that_leave_memory_give_the_same_bits),
        cmocka_unit_test(misuse_is_refused),
        cmocka_unit_test(of_two_new_runs_the_later_is_refused),
    };
    return cmocka_run_group_tests(tests, write_job, remove_job);
}
