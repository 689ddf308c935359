#include "tests/support/job_fixture.h"

typedef struct mistake {
    const char *override, *message;
} mistake;

static void assert_mistakes(const char *folder, const mistake *mistakes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        sheaf_job *job;
        assert_error(load_job(folder, SHEAF_WORDS(mistakes[i].override), &job), SHEAF_INVALID,
                     mistakes[i].message);
    }
}

static void fills_in_defaults(void **state) {
    sheaf_job *job = job_with(*state, NULL);
    assert_int_equal(sheaf_job_rounds(job), 3);
    assert_that(job->seed == 0 && job->evaluate_every == 1 && job->cohort.size == 5);
    assert_that(job->config.client.epochs == 1 && job->config.client.shuffle);
    assert_near(job->data->scale, 1, 0);
    assert_near(job->config.client.optimizer.rate.initial, 0.01, 0);
    assert_near(job->config.server_optimizer.rate.initial, 1, 0);
    sheaf_release(job);
}

static void applies_overrides_in_order(void **state) {
    sheaf_job *job = job_with(
        *state,
        SHEAF_WORDS("rounds=7", "rounds=1e3", "cohort.size=2", "data.test=null",
                    "model.layers[0]={\"type\": \"dense\", \"units\": 1, \"name\": \"a=b\"}",
                    "model.layers.0.units=6", "server.optimizer.name=\"sgd\""));
    assert_that(job->rounds == 1000 && job->cohort.size == 2 && !job->data->test.format);
    assert_string_equal(job->model.layers[0].name, "a=b");
    assert_int_equal(job->model.layers[1].input.sizes[0], 6);
    assert_near(job->config.server_optimizer.rate.initial, 0.01, 0);
    sheaf_release(job);
}

static void refuses_bad_overrides(void **state) {
    static const mistake mistakes[] = {
        {"rounds", "expected PATH=JSON"},
        {"rounds=", "setting rounds="},
        {"=1", "expected a path"},
        {"client..epochs=1", "expected a path"},
        {"model.layers[0=1", "expected a path"},
        {"model.layers[0]x=1", "expected a path"},
        {"model.loss=mse", "write '\"mse\"'"},
        {"client.shuffle=True", "write true"},
        {"model.input=[1,", "the value:1:"},
        {"model.layers[2].units=1", "model.layers[2]: expected an index below 2"},
        {"model.layers.units=1", "model.layers.units: expected an index"},
        {"rounds.first=1", "rounds is not an object"},
        {"client[0]=1", "client is not an array"},
    };
    assert_mistakes(*state, mistakes, SHEAF_COUNT(mistakes));
}

static void names_the_place_of_a_mistake(void **state) {
    static const mistake mistakes[] = {
        {"round=1", "\"rounds\""},
        {"rounds=-1", "job.json: rounds: "},
        {"rounds=1.5", "job.json: rounds: "},
        {"data.divide_by=0", "data.divide_by: "},
        {"data.divide_by=1e-60", "data.divide_by: "},
        {"data.train.x=\"\"", "data.train.x: "},
        {"data.partition={\"kimd\": \"iid\"}", "\"kind\""},
        {"data.partition={\"clients\": 2}", "kind"},
        {"data.partition.clients=0", "data.partition.clients: "},
        {"cohort.size=6", "cohort.size: a cohort of 6 is larger than the 5 clients"},
        {"cohort.sampling=\"round-robin\"", "\"round_robin\""},
        {"client.batch_size=0", "client.batch_size: "},
        {"client.shuffle=1", "client.shuffle: "},
        {"client.optimizer.learning_rate=-1", "client.optimizer.learning_rate: "},
        {"client.optimizer.learning_rate=1e300", "client.optimizer.learning_rate: "},
        {"client.optimizer.momentum=2", "client.optimizer.momentum: "},
        {"algorithm={\"progam\": \"f.sheaf\"}", "did you mean \"program\""},
        {"aggregator=[{\"progam\": \"f.sheaf\"}]", "did you mean \"program\""},
        {"server=3", "server: expected an object"},
        {"aggregator=[{\"name\": \"mean\"}]", "aggregator[0].name: "},
        {"model.input=[]", "model.input: "},
        {"model.input=[100000, 100000]", "model.input: the input"},
        {"model.layers[1].units=2000000000", "model.layers[1]: the kernel"},
        {"model.layers[1].activation=\"rleu\"", "\"relu\""},
        {"model.layers[1].name=\"flatten_0\"", "model.layers[1]: layer 0 has the name"},
        {"model.layers[1].name=\"a/b\"", "model.layers[1].name: "},
        {"model.layers[0].units=2", "model.layers[0]"},
        {"model.layers[1]={\"type\": \"softmax\"}", "no layer has weights"},
        {"model.layers[0]={\"type\": \"reshape\", \"target_shape\": [3, -1]}", "does not fit"},
        {"model.layers[0]={\"type\": \"reshape\", \"target_shape\": [-1, -1]}", "at most one -1"},
    };
    assert_mistakes(*state, mistakes, SHEAF_COUNT(mistakes));
}

static sheaf_status attempt_computation(void *folder) {
    sheaf_job *job;
    sheaf_computation *round = NULL;
    SHEAF_TRY(load_job(folder, SHEAF_WORDS("client.optimizer.momentum=0.5"), &job));
    sheaf_status status = sheaf_job_computation(job, NULL, NULL, &round);
    sheaf_release(round);
    sheaf_release(job);
    return status;
}

static void survives_exhaustion(void **state) {
    assert_survives_exhaustion(attempt_computation, *state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fills_in_defaults),     cmocka_unit_test(applies_overrides_in_order),
        cmocka_unit_test(refuses_bad_overrides), cmocka_unit_test(names_the_place_of_a_mistake),
        cmocka_unit_test(survives_exhaustion),
    };
    return cmocka_run_group_tests(tests, write_job, remove_job);
}
