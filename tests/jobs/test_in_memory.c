/* Learning and predicting without files, compared with the same from files. */
#include <pthread.h>

#include "sheaf/sheaf.h"
#include "tests/support/job_fixture.h"

#define COLUMNS "\"label\": \"risk\", \"client\": \"clinic\""
#define FROM_FILE "{\"format\": \"csv\", \"path\": \"%s/visits.csv\", " COLUMNS "}"
#define ROW "<age=float32, smokes=str>"

static sheaf_runtime *runtime;
static sheaf_executor *stack;

static int start(void **state) {
    sheaf_runtime_options options = {.size = sizeof options, .threads = 2};
    assert_ok(sheaf_runtime_create(&options, &runtime));
    assert_ok(sheaf_stack_create(runtime, NULL, &stack));
    write_job(state);
    sheaf_release(put_text(*state, "visits.csv",
                           "clinic,age,smokes,risk\na,20.1,no,low\nb,70,yes,high\na,,no,low\n"
                           "b,25,no,low\na,64.3,yes,high\nb,81,no,high\n"));
    return 0;
}

static int stop(void **state) {
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
    return remove_job(state);
}

static sheaf_value *parse(const char *type_text, const char *json) {
    sheaf_type *type;
    assert_ok(sheaf_type_from_text(type_text, &type));
    return value_of(type, json);
}

/* `source` may have a %s, for `folder`. */
static sheaf_status read_job(const char *source, const char *folder, const char *missing,
                             sheaf_job **out) {
    char train[1024], text[2048];
    snprintf(train, sizeof train, source, folder);
    int size = snprintf(
        text, sizeof text,
        "{\"rounds\": 20, \"data\": {\"train\": %s, \"standardize\": true, \"missing\": \"%s\"},"
        " \"model\": {\"input\": [3], \"loss\": \"sparse_categorical_crossentropy\","
        "             \"layers\": [{\"type\": \"dense\", \"units\": 2}]},"
        " \"client\": {\"optimizer\": {\"name\": \"sgd\", \"learning_rate\": 1}, \"batch_size\": "
        "2}}",
        train, missing);
    return sheaf_job_from_json(NULL, text, (size_t)size, out);
}

static sheaf_job *job_of(const char *source, const char *folder, const char *missing) {
    sheaf_job *job;
    assert_ok(read_job(source, folder, missing, &job));
    return job;
}

static sheaf_training *train(const sheaf_job *job) {
    sheaf_training *training;
    assert_ok(sheaf_training_create(job, stack, NULL, &training));
    while (sheaf_training_rounds_left(training))
        assert_ok(sheaf_future_wait(sheaf_training_start_round(training, NULL), NULL));
    return training;
}

static sheaf_predictor *predictor_of(const char *folder, const char *missing) {
    SHEAF_SCOPED sheaf_job *job = job_of(FROM_FILE, folder, missing);
    SHEAF_SCOPED sheaf_training *training = train(job);
    sheaf_predictor *predictor;
    assert_ok(sheaf_training_predictor(training, NULL, &predictor));
    return predictor;
}

static sheaf_status predict(const sheaf_predictor *predictor, const char *type, const char *json,
                            sheaf_list **out) {
    SHEAF_SCOPED sheaf_value *rows = parse(type, json);
    return sheaf_future_wait(sheaf_predictor_predict(predictor, NULL, rows), out);
}

static void rows_come_in_any_form(void **state) {
    SHEAF_SCOPED sheaf_predictor *predictor = predictor_of(*state, "drop");
    SHEAF_SCOPED sheaf_list *one = NULL, *listed = NULL, *columns = NULL, *none = NULL;
    assert_ok(predict(predictor, "<smokes=str, id=int32, age=uint8>", "[\"yes\", 1, 75]", &one));
    assert_int_equal(sheaf_list_count(one), 1);
    assert_json(sheaf_list_item(one, 0), "\"high\"");
    assert_ok(predict(predictor, ROW "*", "[[20, \"no\"], [30, \"\"], [75, \"yes\"]]", &listed));
    assert_ok(predict(predictor, "<age=str[3], smokes=str[3]>",
                      "[[\"20\", \"\", \"75.5\"], [\"no\", \"no\", \"yes\"]]", &columns));
    for (int i = 0; i < 2; i++) {
        const sheaf_list *list = i ? listed : columns;
        assert_int_equal(sheaf_list_count(list), 3);
        assert_json(sheaf_list_item(list, 0), "\"low\"");
        assert_null(sheaf_list_item(list, 1));
        assert_json(sheaf_list_item(list, 2), "\"high\"");
    }
    assert_ok(predict(predictor, ROW "*", "[]", &none));
    assert_int_equal(sheaf_list_count(none), 0);
}

static void bad_rows_are_named(void **state) {
    static const char *const cases[][3] = {
        {ROW "*", "[[1, \"no\"], [2, \"pipe\"]]", "row 2"},
        {"<age=str, smokes=str>", "[\"old\", \"no\"]", "\"old\" is not a number"},
        {"<age=float32>", "[1]", "no column \"smokes\""},
        {"<float32, str>", "[1, \"no\"]", "column 1 has no name"},
        {"<age=float32[2], smokes=str[1]>", "[[1, 2], [\"no\"]]", "\"smokes\" has 1 rows"},
        {"<age=float32[1,1], smokes=str>", "[[[1]], \"no\"]", "column \"age\": expected"},
        {"<age=<a=int32>, smokes=str>", "[[1], \"no\"]", "column \"age\": expected"},
        {"float32*", "[1]", "expected a struct of named columns"},
        {"float32[1,2]", "[[1, 2]]", "categorical"},
    };
    SHEAF_SCOPED sheaf_predictor *predictor = predictor_of(*state, "mean");
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++)
        assert_error(predict(predictor, cases[i][0], cases[i][1], NULL), SHEAF_INVALID,
                     cases[i][2]);
}

static sheaf_status keep(void *kept, const sheaf_value *prediction) {
    *(sheaf_value **)kept = sheaf_retain(prediction);
    return SHEAF_OK;
}

static void bytes_predict_as_the_file_does(void **state) {
    SHEAF_SCOPED sheaf_job *job = job_of(FROM_FILE, *state, "mean");
    SHEAF_SCOPED sheaf_training *training = train(job);
    SHEAF_SCOPED char *bytes = NULL, *weights = NULL,
                      *input = put_text(*state, "new.csv", "age,smokes\n44.7,no\n");
    SHEAF_SCOPED sheaf_predictor *predictor = NULL;
    SHEAF_SCOPED sheaf_value *expected = NULL;
    SHEAF_SCOPED sheaf_list *found = NULL;
    size_t size;
    assert_ok(sheaf_training_to_safetensors(training, &bytes, &size));
    weights = put_file(*state, "model.safetensors", bytes, size);
    sheaf_prediction_options from_file = {sizeof from_file,      weights, input, true, .sink = keep,
                                          .user_data = &expected};
    assert_ok(sheaf_job_predict(job, stack, NULL, &from_file));
    sheaf_predictor_options options = {sizeof options, .probabilities = true};
    assert_error(sheaf_job_predictor(job, stack, bytes, size - 1, &options, &predictor),
                 SHEAF_INVALID, "the weights");
    assert_ok(sheaf_job_predictor(job, stack, bytes, size, &options, &predictor));
    assert_ok(predict(predictor, ROW, "[44.7, \"no\"]", &found));
    assert_non_null(sheaf_value_field(expected, "high"));
    assert_true(sheaf_value_equal(sheaf_list_item(found, 0), expected));
}

/* More rows than one group has, each of which lights the feature of its class. */
static void *predict_many(void *predictor) {
    enum {
        ROWS = 33000
    };
    SHEAF_SCOPED sheaf_value *rows = NULL;
    SHEAF_SCOPED sheaf_list *classes = NULL;
    assert_ok(sheaf_value_tensor(SHEAF_UINT8, 2, (int64_t[]){ROWS, FEATURES}, NULL, &rows));
    for (size_t i = 0; i < ROWS; i++)
        ((uint8_t *)rows->tensor.elements)[i * FEATURES + i % 3] = 1;
    assert_ok(sheaf_future_wait(sheaf_predictor_predict(predictor, NULL, rows), &classes));
    assert_that(sheaf_list_count(classes) == ROWS);
    for (size_t i = 0; i < ROWS; i++)
        assert_that(*(const int32_t *)sheaf_value_elements(sheaf_list_item(classes, i)) ==
                    (int32_t)(i % 3));
    return NULL;
}

static void threads_share_a_predictor(void **state) {
    SHEAF_SCOPED sheaf_job *job =
        job_with(*state, SHEAF_WORDS("client.optimizer.learning_rate=1", "client.epochs=9"));
    SHEAF_SCOPED sheaf_training *training = train(job);
    SHEAF_SCOPED sheaf_predictor *predictor = NULL;
    SHEAF_SCOPED sheaf_list *classes = NULL;
    pthread_t other;
    assert_ok(sheaf_training_predictor(training, NULL, &predictor));
    assert_int_equal(pthread_create(&other, NULL, predict_many, predictor), 0);
    assert_ok(predict(predictor, "float64[1,4]", "[[0, 0, 1, 0]]", &classes));
    assert_json(sheaf_list_item(classes, 0), "2");
    predict_many(predictor);
    pthread_join(other, NULL);
}

typedef struct request {
    sheaf_training *training;
    sheaf_value *row;
} request;

static sheaf_status attempt_prediction(void *state) {
    const request *self = state;
    SHEAF_SCOPED sheaf_predictor *predictor = NULL;
    SHEAF_TRY(sheaf_training_predictor(self->training, NULL, &predictor));
    return sheaf_future_wait(sheaf_predictor_predict(predictor, NULL, self->row), NULL);
}

static void predicts_after_exhaustion(void **state) {
    SHEAF_SCOPED sheaf_job *job = job_of(FROM_FILE, *state, "mean");
    SHEAF_SCOPED sheaf_training *training = train(job);
    SHEAF_SCOPED sheaf_value *row = parse(ROW, "[44.7, \"no\"]");
    assert_survives_exhaustion(attempt_prediction, &(request){training, row});
}

#define VISITS "<clinic=str, age=float32, smokes=str, risk=str>*"
#define FROM_URI(uri, type)                                                                        \
    "{\"format\": \"uri\", \"uri\": \"" uri "\", \"type\": \"" type "\", " COLUMNS "}"

static sheaf_value *visits(void) {
    return parse(VISITS, "[[\"a\", 20.1, \"no\", \"low\"], [\"b\", 70, \"yes\", \"high\"],"
                         " [\"a\", \"NaN\", \"no\", \"low\"], [\"b\", 25, \"no\", \"low\"],"
                         " [\"a\", 64.3, \"yes\", \"high\"], [\"b\", 81, \"no\", \"high\"]]");
}

/* Takes both jobs. */
static void assert_same_model(sheaf_job *a, sheaf_job *b) {
    SHEAF_SCOPED sheaf_training *first = train(a), *second = train(b);
    SHEAF_SCOPED char *expected = NULL, *found = NULL;
    size_t sizes[2];
    assert_ok(sheaf_training_to_safetensors(first, &expected, &sizes[0]));
    assert_ok(sheaf_training_to_safetensors(second, &found, &sizes[1]));
    assert_int_equal(sizes[0], sizes[1]);
    assert_memory_equal(expected, found, sizes[0]);
    sheaf_release(a);
    sheaf_release(b);
}

static atomic_size_t fetches;

static sheaf_future *fetch_visits(void *user_data, const sheaf_fetch *fetch) {
    (void)user_data;
    fetches++;
    if (strcmp(fetch->path, "visits") != 0)
        return sheaf_future_of(sheaf_fail(SHEAF_UNAVAILABLE, "the database is down"), NULL);
    return sheaf_future_of(SHEAF_OK, visits());
}

static void tables_train_as_their_file_does(void **state) {
    SHEAF_SCOPED sheaf_value *rows = visits();
    assert_ok(sheaf_runtime_publish(runtime, "visits", rows));
    assert_same_model(job_of(FROM_FILE, *state, "mean"),
                      job_of(FROM_URI("memory:visits", VISITS), "", "mean"));
    sheaf_backend_definition backend = {
        .size = sizeof backend, .scheme = "clinic", .fetch = fetch_visits};
    assert_ok(sheaf_runtime_add_backend(runtime, &backend));
    assert_same_model(job_of(FROM_FILE, *state, "drop"),
                      job_of(FROM_URI("clinic:visits", VISITS), "", "drop"));

    sheaf_training *training;
    SHEAF_SCOPED sheaf_job *down = job_of(FROM_URI("clinic:other", VISITS), "", "drop");
    assert_error(sheaf_training_create(down, stack, NULL, &training), SHEAF_UNAVAILABLE, "is down");
}

static void arrays_train_as_their_files_do(void **state) {
    uint8_t x[EXAMPLES][FEATURES] = {0}, y[EXAMPLES];
    for (int i = 0; i < EXAMPLES; i++)
        x[i][y[i] = (uint8_t)(i % 3)] = 1;
    sheaf_value *parts[2];
    assert_ok(sheaf_value_tensor(SHEAF_UINT8, 2, (int64_t[]){EXAMPLES, FEATURES}, x, &parts[0]));
    assert_ok(sheaf_value_tensor(SHEAF_UINT8, 1, (int64_t[]){EXAMPLES}, y, &parts[1]));
    SHEAF_SCOPED sheaf_value *arrays = struct_of(2, "x", parts[0], "y", parts[1]);
    assert_ok(sheaf_runtime_publish(runtime, "arrays", arrays));
    assert_same_model(
        job_with(*state, NULL),
        job_with(*state, SHEAF_WORDS("data.train={\"format\": \"uri\", \"uri\": \"memory:arrays\", "
                                     "\"type\": \"<x=uint8[?,4], y=uint8[?]>\"}")));
}

static void a_private_evaluation_needs_no_second_io_thread(void **state) {
    (void)state;
    static const char text[] = "{\"rounds\": 1, \"data\": {\"train\": " FROM_URI(
        "clinic:visits",
        VISITS) ","
                "  \"test\": " FROM_URI(
                    "clinic:visits",
                    VISITS) ", \"missing\": \"drop\","
                            "  \"classes\": [\"low\", \"high\"], \"categorical\": {\"smokes\": "
                            "[\"no\", \"yes\"]}},"
                            " \"model\": {\"input\": [3], \"loss\": "
                            "\"sparse_categorical_crossentropy\","
                            "  \"layers\": [{\"type\": \"dense\", \"units\": 2}]},"
                            " \"aggregator\": [{\"name\": \"dp\", \"clip\": 1, "
                            "\"noise_multiplier\": 1, \"delta\": 1e-5}],"
                            " \"client\": {\"optimizer\": {\"name\": \"sgd\"}, \"batch_size\": 2}}";
    sheaf_runtime_options options = {.size = sizeof options, .threads = 1, .io_threads = 1};
    sheaf_backend_definition backend = {
        .size = sizeof backend, .scheme = "clinic", .blocks = true, .fetch = fetch_visits};
    SHEAF_SCOPED sheaf_job *job = NULL;
    SHEAF_SCOPED sheaf_value *line = NULL, *metrics = NULL;
    sheaf_runtime *own;
    sheaf_executor *own_stack;
    sheaf_training *training;
    assert_ok(sheaf_job_from_json(NULL, text, strlen(text), &job));
    assert_ok(sheaf_runtime_create(&options, &own));
    assert_ok(sheaf_runtime_add_backend(own, &backend));
    assert_ok(sheaf_stack_create(own, NULL, &own_stack));
    fetches = 0;
    assert_ok(sheaf_future_wait(sheaf_training_start(job, own_stack, NULL), &training));
    assert_int_equal(fetches, 1);
    assert_ok(sheaf_training_next(training, NULL, &line));
    assert_null(sheaf_value_field(line, "test"));
    assert_ok(sheaf_training_evaluate(training, NULL, &metrics));
    assert_json(sheaf_value_field(metrics, "examples"), "5");
    assert_int_equal(fetches, 2);
    sheaf_release(training);

    /* More starts than there are threads, which the runtime's end cuts short. */
    sheaf_future *starts[40];
    for (size_t i = 0; i < SHEAF_COUNT(starts); i++) {
        starts[i] = sheaf_training_start(job, own_stack, NULL);
    }
    for (size_t i = 0; i < 20; i++)
        assert_ok(sheaf_future_wait(starts[i], NULL));
    sheaf_release(own_stack);
    sheaf_runtime_destroy(own);
    for (size_t i = 20; i < SHEAF_COUNT(starts); i++)
        sheaf_release(sheaf_future_wait(starts[i], NULL));
}

static void a_start_that_fails_says_why(void **state) {
    SHEAF_SCOPED sheaf_job *job = job_of(FROM_URI("memory:absent", VISITS), *state, "mean");
    assert_error(sheaf_future_wait(sheaf_training_start(job, stack, NULL), NULL), SHEAF_INVALID,
                 "absent");
}

static sheaf_status keep_prediction(void *kept, const sheaf_value *prediction) {
    *(sheaf_value **)kept = sheaf_retain(prediction);
    return SHEAF_OK;
}

static void a_client_has_a_predictor_of_its_own(void **state) {
    SHEAF_SCOPED sheaf_job *job = job_with(*state, SHEAF_WORDS("client.personal=[\"*/bias\"]"));
    SHEAF_SCOPED sheaf_training *training = train(job);
    SHEAF_SCOPED char *path = path_in(*state, "own"),
                      *input = put_text(*state, "row", "[0,1,0,0]\n");
    sheaf_value *answers[2];
    assert_ok(sheaf_training_save(training, path));
    for (size_t i = 0; i < 2; i++) {
        sheaf_predictor_options options = {sizeof options, true, i ? "4" : "0"};
        sheaf_prediction_options from_files = {
            sizeof from_files,       path, input, true, options.client, .sink = keep_prediction,
            .user_data = &answers[i]};
        SHEAF_SCOPED sheaf_predictor *predictor = NULL;
        SHEAF_SCOPED sheaf_list *found = NULL;
        assert_ok(sheaf_job_predict(job, stack, NULL, &from_files));
        assert_ok(sheaf_training_predictor(training, &options, &predictor));
        assert_ok(predict(predictor, "float32[1,4]", "[[0, 1, 0, 0]]", &found));
        assert_true(sheaf_value_equal(sheaf_list_item(found, 0), answers[i]));
    }
    assert_false(sheaf_value_equal(answers[0], answers[1]));
    sheaf_values_clear(answers, 2);
    sheaf_predictor *none;
    sheaf_predictor_options unknown = {sizeof unknown, .client = "5"};
    assert_error(sheaf_training_predictor(training, &unknown, &none), SHEAF_INVALID, "no client");
    assert_error(sheaf_training_predictor(training, NULL, &none), SHEAF_INVALID, "name the client");
}

static void bad_uri_sources_are_named(void **state) {
    static const char *const cases[][2] = {
        {FROM_URI("nowhere:visits", VISITS), "data.train.uri"},
        {FROM_URI("memory:absent", VISITS), "absent"},
        {FROM_URI("memory:rows", "<age=float32>*"), "data.train.uri"},
        {"{\"format\": \"uri\", \"uri\": \"memory:rows\", \"type\": \"" VISITS "\"}", "\"label\""},
    };
    SHEAF_SCOPED sheaf_value *rows = visits();
    sheaf_training *training;
    sheaf_job *unread;
    assert_ok(sheaf_runtime_publish(runtime, "rows", rows));
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++) {
        SHEAF_SCOPED sheaf_job *job = job_of(cases[i][0], "", "mean");
        assert_error(sheaf_training_create(job, stack, NULL, &training), SHEAF_INVALID,
                     cases[i][1]);
    }
    assert_error(read_job(FROM_URI("memory:rows", "<age"), "", "mean", &unread), SHEAF_INVALID,
                 "data.train.type");
    assert_error(load_job(*state,
                          SHEAF_WORDS("data.sites={\"a\": {\"train\": " FROM_URI("memory:rows",
                                                                                 VISITS) "}}"),
                          &unread),
                 SHEAF_INVALID, "a site reads only its own files");

    SHEAF_SCOPED sheaf_job *job = job_of(FROM_URI("memory:rows", VISITS), "", "mean");
    sheaf_dataset_options at_worker = sheaf_job_dataset_options(job);
    sheaf_federated_dataset *dataset;
    at_worker.location = SHEAF_AT_REPLICA;
    at_worker.stack = stack;
    assert_error(sheaf_job_open_dataset(job, &at_worker, &dataset), SHEAF_INVALID,
                 "only the process that runs the job");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_come_in_any_form),
        cmocka_unit_test(bad_rows_are_named),
        cmocka_unit_test(bytes_predict_as_the_file_does),
        cmocka_unit_test(threads_share_a_predictor),
        cmocka_unit_test(a_client_has_a_predictor_of_its_own),
        cmocka_unit_test(a_start_that_fails_says_why),
        cmocka_unit_test(predicts_after_exhaustion),
        cmocka_unit_test(tables_train_as_their_file_does),
        cmocka_unit_test(arrays_train_as_their_files_do),
        cmocka_unit_test(a_private_evaluation_needs_no_second_io_thread),
        cmocka_unit_test(bad_uri_sources_are_named),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
