/* Reading users' files: exact numbers, damage and exhaustion. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "datasets/remote/data_request.h"
#include "datasets/uris/file_uri.h"
#include "sheaf/data.h"
#include "sheaf/notation.h"
#include "tests/support/job_fixture.h"

#define TABLE                                                                                      \
    "Title\r\nsite;x;kind;y\r\nKöln;1,5;a;no\r\n\"O;slo\";;b;yes\r\n\r\nKöln;-2e3;a;yes\r\n"
#define LEAF                                                                                       \
    "{\"users\": [\"a\", \"b\"], \"user_data\": {\"b\": {\"x\": [\"abc\"], \"y\": [\"no\"]},"      \
    " \"a\": {\"x\": [[1, [2], 3]], \"y\": [\"yes\"]}}}"
#define SOURCE(path, more)                                                                         \
    "{\"format\": \"csv\", \"path\": \"" path "\", \"label\": \"y\", " more "}"
#define DATA(source) "data={\"missing\": \"zero\", \"train\": " source ", \"test\": " source "}"

static const char *const data_keys[] = {
    DATA(SOURCE("table.csv", "\"client\": \"site\"")),
    DATA(SOURCE("clients", "\"features\": [\"x\", \"kind\"]")),
    DATA("{\"format\": \"leaf\", \"path\": \"leaf.json\"}"),
};

static void assert_reads_as_strtof(const char *text) {
    float found, expected = strtof(text, NULL);
    bool is_number = sheaf_cell_float(sheaf_string_of(text), (sheaf_numerals){'.', 0}, &found);
    if (is_number != (bool)isfinite(expected) ||
        (is_number && (found != expected || signbit(found) != signbit(expected))))
        fail_at(__FILE__, __LINE__, "%s is misread", text);
}

/* Those beside the middle of two floats are the hard ones. */
static void a_number_is_the_nearest_float(void **state) {
    (void)state;
    for (uint64_t i = 0; i < 100000; i++) {
        uint64_t bits = sheaf_random(1, i);
        float near = ldexpf((float)(int32_t)bits, (int)(bits >> 32 & 0xff) - 170);
        double middle = ((double)near + nextafterf(near, 0)) / 2;
        char text[128];
        snprintf(text, sizeof text, i % 2 ? "%.*e" : "%.*f", (int)(bits >> 40 & 0xff) % 26, middle);
        assert_reads_as_strtof(text);
    }
    const char *edges[] = {"-0",
                           "007",
                           ".5",
                           "5.",
                           "+1E+2",
                           "16777217",
                           "1e-46",
                           "3.4028236e38",
                           "18446744073709551617",
                           "0.000000000000000000000000",
                           "1e99999"};
    for (size_t i = 0; i < SHEAF_COUNT(edges); i++)
        assert_reads_as_strtof(edges[i]);
}

/* The same for float64, whose hard ones have more digits than it holds. */
static void a_number_is_the_nearest_double(void **state) {
    (void)state;
    sheaf_numbers numbers = {.precision = SHEAF_DOUBLE};
    assert_ok(sheaf_numbers_reserve(&numbers, 1));
    for (uint64_t i = 0; i < 100000; i++) {
        uint64_t bits = sheaf_random(2, i);
        double near = ldexp((double)(int64_t)bits, (int)(bits & 0x7f) - 110);
        long double middle = ((long double)near + nextafter(near, 0)) / 2;
        char text[128];
        snprintf(text, sizeof text, "%.*Le", i % 2 ? 18 : (int)(bits >> 8 & 0xff) % 21, middle);
        if (!sheaf_cell_store_double(sheaf_string_of(text), (sheaf_numerals){'.', 0}, &numbers,
                                     0) ||
            *(double *)numbers.nearest != strtod(text, NULL))
            fail_at(__FILE__, __LINE__, "%s is misread", text);
    }
    sheaf_numbers_clear(&numbers);
}

static void nothing_else_is_a_number(void **state) {
    (void)state;
    const char *others[] = {"",      "-",    ".",     "e5",       "1e",     "1e+",
                            "1.2.3", "1,23", "0,123", "1234,567", "1,234,", "1 2",
                            "--1",   "0x10", "inf",   "1-",       "1.234,5"};
    for (size_t i = 0; i < SHEAF_COUNT(others); i++)
        if (sheaf_cell_float(sheaf_string_of(others[i]), (sheaf_numerals){'.', ','}, &(float){0}))
            fail_at(__FILE__, __LINE__, "%s passes for a number", others[i]);
}

static int write_files(void **state) {
    char clients[PATH_MAX];
    write_job(state);
    snprintf(clients, sizeof clients, "%s/clients", (char *)*state);
    sheaf_release(put_text(*state, "table.csv", TABLE));
    sheaf_release(put_text(*state, "leaf.json", LEAF));
    mkdir(clients, 0700);
    sheaf_release(put_text(clients, "a.csv", TABLE));
    sheaf_release(put_text(clients, "b.csv", TABLE));
    return 0;
}

typedef struct subject {
    char root[PATH_MAX];
    sheaf_job *job;
} subject;

static subject subject_with(const char *folder, const char *data) {
    subject made = {.job = job_with(folder, SHEAF_WORDS("model.input=[3]", data))};
    assert_non_null(realpath(folder, made.root));
    return made;
}

/* As a worker does, which covers all that opening local files does. */
static sheaf_status attempt_request(void *state) {
    const subject *subject = state;
    sheaf_dataset_options options = sheaf_job_dataset_options(subject->job);
    options.test_by_client = true;
    char *uri;
    sheaf_federated_dataset *dataset = NULL;
    sheaf_value *survey = NULL, *description = NULL;
    SHEAF_TRY(
        sheaf_data_request_write(subject->job->data, &options, subject->job->data->encoding, &uri));
    sheaf_string request = sheaf_string_of(strchr(uri, ':') + 1);
    sheaf_status status = sheaf_data_request_survey(request, subject->root, &survey);
    if (!status)
        status = sheaf_data_request_open(request, subject->root, &dataset);
    if (!status)
        status = sheaf_describe_clients(dataset, &description);
    assert_that(status || dataset->test->count > 0);
    sheaf_release(description);
    sheaf_release(dataset);
    sheaf_release(survey);
    sheaf_release(uri);
    return status;
}

static sheaf_status fetch_file(const char *root, const char *path, const char *type_text) {
    sheaf_type *type;
    sheaf_cache *cache = NULL;
    sheaf_value *value = NULL;
    SHEAF_TRY(sheaf_type_from_text(type_text, &type));
    sheaf_status status = sheaf_cache_create(&cache);
    if (!status)
        status = sheaf_read_data_file(&(sheaf_fetch){NULL, path, root, type}, cache, &value);
    if (!status)
        status = sheaf_value_check(value, type);
    sheaf_release(value);
    sheaf_release(cache);
    sheaf_release(type);
    return status;
}

static sheaf_status attempt_uris(void *state) {
    const subject *subject = state;
    SHEAF_TRY(fetch_file(subject->root, "table.csv?client=site#O;slo", "<kind=str[?]>"));
    return fetch_file(subject->root, "leaf.json#a", "<x=int32[3],y=str>*");
}

static sheaf_status attempt_drafts(void *state) {
    const subject *subject = state;
    for (const char *const *name = SHEAF_WORDS("table.csv", "leaf.json"); *name; name++) {
        char path[2 * PATH_MAX], *job;
        snprintf(path, sizeof path, "%s/%s", subject->root, *name);
        SHEAF_TRY(sheaf_job_draft(&(sheaf_draft_options){sizeof(sheaf_draft_options), .data = path},
                                  &job));
        sheaf_release(job);
    }
    return SHEAF_OK;
}

static void reading_survives_exhaustion(void **state) {
    for (size_t i = 0; i < SHEAF_COUNT(data_keys); i++) {
        subject subject = subject_with(*state, data_keys[i]);
        assert_survives_exhaustion(attempt_request, &subject);
        if (!i) {
            assert_survives_exhaustion(attempt_uris, &subject);
            assert_survives_exhaustion(attempt_drafts, &subject);
        }
        sheaf_release(subject.job);
    }
}

/* The categories go to 64-bit integers beside a float, so the reading is exact. */
static void exact_reading_survives_exhaustion(void **state) {
    sheaf_release(put_text(
        *state, "mixed.sheaf",
        "(weights: <w=float32[1]>, x: <f=float32[?,1], k=int64[?,2]> -> x.f * weights.w)"));
    for (size_t i = 0; i < SHEAF_COUNT(data_keys); i++) {
        subject subject = {
            .job =
                job_with(*state, SHEAF_WORDS(data_keys[i], "data.standardize=true",
                                             "model={\"input\": [3], \"program\": \"mixed.sheaf\", "
                                             "\"loss\": \"binary_crossentropy\"}"))};
        assert_non_null(realpath(*state, subject.root));
        assert_survives_exhaustion(attempt_request, &subject);
        sheaf_release(subject.job);
    }
}

static void put_damaged(const char *folder, const char *name, const char *text, uint64_t seed) {
    static const char bytes[] = "\"\r\n;,.\\[]{}:e-0 \xff\xc3";
    char damaged[256];
    size_t size = (size_t)snprintf(damaged, sizeof damaged, "%s", text);
    for (uint64_t i = 0; i < 1 + seed % 3; i++)
        damaged[sheaf_random_below(seed, 2 * i, size)] =
            bytes[sheaf_random_below(seed, 2 * i + 1, sizeof bytes)];
    sheaf_release(
        put_file(folder, name, damaged, seed % 4 ? size : sheaf_random_below(seed, 9, size)));
}

static void damage_is_bad_input(void **state) {
    subject table = subject_with(*state, data_keys[0]), leaf = subject_with(*state, data_keys[2]);
    size_t refused = 0, tried = 0;
    for (uint64_t seed = 0; seed < 400; seed++) {
        bool is_table = seed % 5 < 3;
        put_damaged(*state, "table.csv", TABLE, seed);
        put_damaged(*state, "leaf.json", LEAF, seed);
        sheaf_status outcomes[] = {attempt_request(is_table ? &table : &leaf), attempt_uris(&table),
                                   attempt_drafts(&table)};
        for (size_t i = 0; i < SHEAF_COUNT(outcomes); i++, tried++) {
            assert_that(!outcomes[i] || sheaf_status_code(outcomes[i]) == SHEAF_INVALID);
            refused += outcomes[i] != NULL;
            sheaf_release(outcomes[i]);
        }
    }
    assert_that(refused > 0 && refused < tried);
    sheaf_release(table.job);
    sheaf_release(leaf.job);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_number_is_the_nearest_float),
        cmocka_unit_test(a_number_is_the_nearest_double),
        cmocka_unit_test(nothing_else_is_a_number),
        cmocka_unit_test(reading_survives_exhaustion),
        cmocka_unit_test(exact_reading_survives_exhaustion),
        cmocka_unit_test(damage_is_bad_input),
    };
    return cmocka_run_group_tests(tests, write_files, remove_job);
}
