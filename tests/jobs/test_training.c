/* A training, on a real runtime. */
#include "executors/executor.h"
#include "jobs/training/snapshot.h"
#include "jobs/training/training.h"
#include "sheaf/stack.h"
#include "tests/support/job_fixture.h"

#define FAST "client.optimizer.learning_rate=1"

static sheaf_runtime *runtime;
static sheaf_executor *stack;

static int start_runtime(void **state) {
    sheaf_runtime_options options = {.size = sizeof options, .threads = 2};
    assert_ok(sheaf_runtime_create(&options, &runtime));
    assert_ok(sheaf_stack_create(runtime, NULL, &stack));
    return write_job(state);
}

static int stop_runtime(void **state) {
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
    return remove_job(state);
}

static sheaf_training *training_with(const char *folder, const char *const *overrides) {
    sheaf_job *job = job_with(folder, overrides);
    sheaf_training *training;
    assert_ok(sheaf_training_create(job, stack, NULL, &training));
    sheaf_release(job);
    return training;
}

static sheaf_value *next(sheaf_training *training) {
    sheaf_value *line;
    assert_ok(sheaf_training_next(training, NULL, &line));
    return line;
}

static void assert_same_weights(const sheaf_training *a, const sheaf_training *b) {
    sheaf_value *weights[2];
    assert_ok(sheaf_training_weights(a, &weights[0]));
    assert_ok(sheaf_training_weights(b, &weights[1]));
    assert_true(sheaf_value_equal(weights[0], weights[1]));
    sheaf_values_clear(weights, 2);
}

static void learns_and_evaluates(void **state) {
    sheaf_training *training = training_with(*state, SHEAF_WORDS(FAST, "client.epochs=9"));
    sheaf_value *line = next(training), *metrics;
    assert_json(sheaf_value_field(sheaf_value_field(line, "train"), "examples"), "207");
    assert_ok(sheaf_training_evaluate(training, NULL, &metrics));
    assert_json(sheaf_value_field(metrics, "accuracy"), "1.0");
    assert_true(sheaf_value_equal(metrics, sheaf_value_field(line, "test")));
    sheaf_release(metrics);
    sheaf_release(line);
    sheaf_release(training);
}

static void cannot_evaluate_without_test_data(void **state) {
    sheaf_training *training = training_with(*state, SHEAF_WORDS("data.test=null"));
    sheaf_value *line = next(training), *metrics;
    assert_null(sheaf_value_field(line, "test"));
    assert_error(sheaf_training_evaluate(training, NULL, &metrics), SHEAF_INVALID, "data.test");
    sheaf_release(line);
    sheaf_release(training);
}

static void trainings_share_a_runtime(void **state) {
    sheaf_training *alone = training_with(*state, NULL);
    sheaf_release(next(alone));
    sheaf_release(next(alone));
    sheaf_training *crowded = training_with(*state, NULL);
    sheaf_training *other = training_with(*state, SHEAF_WORDS("data.partition.clients=9"));
    sheaf_release(next(crowded));
    sheaf_release(next(other));
    sheaf_release(other);
    sheaf_release(next(crowded));
    assert_same_weights(alone, crowded);
    sheaf_release(alone);
    sheaf_release(crowded);
}

static void a_cancelled_round_can_be_run_again(void **state) {
    sheaf_training *broken = training_with(*state, NULL), *unbroken = training_with(*state, NULL);
    sheaf_context *context;
    sheaf_value *line;
    assert_ok(sheaf_context_create(&(sheaf_context_options){.size = sizeof(sheaf_context_options)},
                                   &context));
    sheaf_context_cancel(context);
    assert_error(sheaf_training_next(broken, context, &line), SHEAF_CANCELLED, "round 1");
    sheaf_release(next(broken));
    sheaf_release(next(unbroken));
    assert_same_weights(broken, unbroken);
    sheaf_release(context);
    sheaf_release(broken);
    sheaf_release(unbroken);
}

static void saved_weights_start_another_training(void **state) {
    sheaf_training *first = training_with(*state, NULL);
    char *path = path_in(*state, "saved");
    sheaf_release(next(first));
    assert_ok(sheaf_training_save(first, path));
    sheaf_training *second = training_with(*state, SHEAF_WORDS("model.weights=\"saved\""));
    assert_same_weights(first, second);
    sheaf_release(path);
    sheaf_release(first);
    sheaf_release(second);
}

static void a_job_is_read_from_text(void **state) {
    (void)state;
    static const char text[] =
        "{\"rounds\": 7, \"data\": {\"train\": {\"format\": \"npz\", \"path\": \"a.npz\"}},"
        " \"model\": {\"input\": [4], \"loss\": \"mean_squared_error\","
        "             \"layers\": [{\"type\": \"dense\", \"units\": 1}]},"
        " \"client\": {\"optimizer\": {\"name\": \"sgd\"}, \"batch_size\": 2}}!";
    sheaf_job *job;
    assert_error(sheaf_job_from_json(NULL, text, strlen(text), &job), SHEAF_INVALID, "job:1:");
    assert_error(sheaf_job_from_json(NULL, "{}", 2, &job), SHEAF_INVALID, "job: rounds");
    assert_error(sheaf_job_from_json(NULL, "", 0, &job), SHEAF_INVALID, "job");
    assert_ok(sheaf_job_from_json(NULL, text, strlen(text) - 1, &job));
    assert_int_equal(sheaf_job_rounds(job), 7);
    assert_string_equal(job->data->train.x_path, "a.npz");
    sheaf_release(job);
}

static sheaf_future *continue_training(void *training, void *line) {
    (void)line;
    if (!sheaf_training_rounds_left(training))
        return sheaf_training_start_evaluation(training, NULL);
    return sheaf_future_then(sheaf_training_start_round(training, NULL), NULL, continue_training,
                             training);
}

static void rounds_chain_as_futures(void **state) {
    sheaf_training *chained = training_with(*state, NULL), *waited = training_with(*state, NULL);
    SHEAF_SCOPED sheaf_value *found = NULL, *expected = NULL;
    sheaf_future *metrics = continue_training(chained, NULL);
    while (sheaf_training_rounds_left(waited))
        sheaf_release(next(waited));
    assert_ok(sheaf_training_evaluate(waited, NULL, &expected));
    assert_ok(sheaf_future_wait(metrics, &found));
    assert_true(sheaf_value_equal(found, expected));
    assert_same_weights(chained, waited);
    sheaf_release(chained);
    sheaf_release(waited);
}

/* A round's steps run on this lane, so it cannot end meanwhile. */
static sheaf_future *use_during_a_round(void *training, void *unused) {
    (void)unused;
    sheaf_value *value;
    sheaf_status waited = sheaf_training_next(training, NULL, &value);
    sheaf_future *round = sheaf_training_start_round(training, NULL);
    sheaf_status refused[] = {
        sheaf_future_wait(sheaf_training_start_round(training, NULL), NULL),
        sheaf_future_wait(sheaf_training_start_evaluation(training, NULL), NULL),
        sheaf_training_weights(training, &value)};
    assert_error(waited, SHEAF_INVALID, "a lane may not wait");
    for (size_t i = 0; i < SHEAF_COUNT(refused); i++)
        assert_error(refused[i], SHEAF_BUSY, "in a round");
    return round;
}

static void a_round_has_the_training_to_itself(void **state) {
    SHEAF_SCOPED sheaf_training *training = training_with(*state, NULL);
    assert_ok(sheaf_future_wait(sheaf_actor_run(stack->actor, use_during_a_round, training), NULL));
    assert_int_equal(sheaf_training_rounds_left(training), 2);
}

static void a_round_settles_when_its_runtime_ends(void **state) {
    sheaf_runtime *own;
    sheaf_executor *own_stack;
    sheaf_training *training;
    SHEAF_SCOPED sheaf_job *job = job_with(*state, SHEAF_WORDS("client.epochs=1000000"));
    assert_ok(sheaf_runtime_create(NULL, &own));
    assert_ok(sheaf_stack_create(own, NULL, &own_stack));
    assert_ok(sheaf_training_create(job, own_stack, NULL, &training));
    sheaf_future *round = sheaf_training_start_round(training, NULL);
    sheaf_release(training);
    sheaf_release(own_stack);
    sheaf_runtime_destroy(own);
    assert_error(sheaf_future_wait(round, NULL), SHEAF_CANCELLED, "round 1");
}

static sheaf_status attempt_creation(void *job) {
    sheaf_training *training = NULL;
    sheaf_status status = sheaf_training_create(job, stack, NULL, &training);
    sheaf_release(training);
    return status;
}

static sheaf_status attempt_round(void *training) {
    sheaf_value *line = NULL, *weights = NULL;
    sheaf_status status = sheaf_training_next(training, NULL, &line);
    if (!status)
        status = sheaf_training_weights(training, &weights);
    sheaf_release(weights);
    sheaf_release(line);
    return status;
}

static void survives_exhaustion(void **state) {
    sheaf_job *job = job_with(*state, SHEAF_WORDS("data.test=null", "data.partition.kind=\"iid\""));
    assert_survives_exhaustion(attempt_creation, job);
    sheaf_release(job);
    sheaf_training *training = training_with(*state, SHEAF_WORDS("cohort.size=1"));
    assert_survives_exhaustion(attempt_round, training);
    sheaf_release(training);
}

static void a_round_that_fails_leaves_the_clients_as_they_were(void **state) {
    const char *const *overrides = SHEAF_WORDS(
        "algorithm.name=\"scaffold\"", "client.personal=[\"dense_1/bias\"]", "client_metrics=true",
        "best={}", "data.partition.clients=2", "client.batch_size=99");
    sheaf_training *tried = training_with(*state, overrides);
    sheaf_training *spared = training_with(*state, overrides);
    assert_survives_exhaustion(attempt_round, tried);
    while (spared->finished < tried->finished)
        sheaf_release(next(spared));
    sheaf_value *snapshots[2];
    for (size_t i = 0; i < 2; i++) {
        SHEAF_SCOPED sheaf_snapshot *snapshot = NULL;
        assert_ok(sheaf_training_snapshot(i ? spared : tried, &snapshot));
        assert_ok(sheaf_snapshot_to_value(snapshot, NULL, &snapshots[i]));
    }
    assert_true(sheaf_value_equal(snapshots[0], snapshots[1]));
    sheaf_values_clear(snapshots, 2);
    sheaf_release(spared);
    sheaf_release(tried);
}

static sheaf_status add_class(void *total, const sheaf_value *prediction) {
    int *digits = total;
    *digits = *digits * 10 + *(const int32_t *)sheaf_value_elements(prediction);
    return SHEAF_OK;
}

typedef struct request {
    sheaf_job *job;
    sheaf_prediction_options options;
} request;

static sheaf_status attempt_prediction(void *state) {
    request *request = state;
    int digits = 0;
    request->options.user_data = &digits;
    SHEAF_TRY(sheaf_job_predict(request->job, stack, NULL, &request->options));
    assert_int_equal(digits, 201);
    return SHEAF_OK;
}

static void predicts_even_after_exhaustion(void **state) {
    sheaf_training *training = training_with(*state, SHEAF_WORDS(FAST, "client.epochs=9"));
    char *weights = path_in(*state, "trained");
    char *input = put_text(*state, "rows", "[[0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0]]");
    sheaf_release(next(training));
    assert_ok(sheaf_training_save(training, weights));
    request request = {job_with(*state, NULL),
                       {.size = sizeof request.options, .weights = weights, .input = input}};
    assert_error(attempt_prediction(&request), SHEAF_INVALID, "sink");
    request.options.sink = add_class;
    assert_survives_exhaustion(attempt_prediction, &request);
    sheaf_release(request.job);
    sheaf_release(input);
    sheaf_release(weights);
    sheaf_release(training);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(learns_and_evaluates),
        cmocka_unit_test(cannot_evaluate_without_test_data),
        cmocka_unit_test(trainings_share_a_runtime),
        cmocka_unit_test(a_cancelled_round_can_be_run_again),
        cmocka_unit_test(saved_weights_start_another_training),
        cmocka_unit_test(a_job_is_read_from_text),
        cmocka_unit_test(rounds_chain_as_futures),
        cmocka_unit_test(a_round_has_the_training_to_itself),
        cmocka_unit_test(a_round_settles_when_its_runtime_ends),
        cmocka_unit_test(survives_exhaustion),
        cmocka_unit_test(a_round_that_fails_leaves_the_clients_as_they_were),
        cmocka_unit_test(predicts_even_after_exhaustion),
    };
    return cmocka_run_group_tests(tests, start_runtime, stop_runtime);
}
