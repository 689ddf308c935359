/* A small job with its data, in a folder of its own: a cmocka group's setup and teardown. */
#ifndef SHEAF_TESTS_SUPPORT_JOB_FIXTURE_H
#define SHEAF_TESTS_SUPPORT_JOB_FIXTURE_H

#include "jobs/job.h"
#include "tests/support/values.h"

enum {
    EXAMPLES = 23,
    FEATURES = 4
};

/* An example's label is the one of its first three features that is lit. */
static inline int write_job(void **state) {
    char *folder = *state = temporary_folder();
    unsigned char x[12 + EXAMPLES * FEATURES] = {0, 0, 8, 2, 0, 0, 0, EXAMPLES, 0, 0, 0, FEATURES};
    unsigned char y[8 + EXAMPLES] = {0, 0, 8, 1, 0, 0, 0, EXAMPLES};
    for (int i = 0; i < EXAMPLES; i++) {
        y[8 + i] = (unsigned char)(i % 3);
        x[12 + i * FEATURES + i % 3] = 1;
    }
    sheaf_release(put_file(folder, "x", x, sizeof x));
    sheaf_release(put_file(folder, "y", y, sizeof y));
    sheaf_release(put_text(
        folder, "job.json",
        "{\"rounds\": 3,"
        " \"data\": {\"train\": {\"format\": \"idx\", \"x\": \"x\", \"y\": \"y\"},"
        "            \"test\": {\"format\": \"idx\", \"x\": \"x\", \"y\": \"y\"},"
        "            \"partition\": {\"kind\": \"contiguous\", \"clients\": 5}},"
        " \"model\": {\"input\": [4], \"loss\": \"sparse_categorical_crossentropy\","
        "             \"layers\": [{\"type\": \"flatten\"}, {\"type\": \"dense\", \"units\": 3}]},"
        " \"client\": {\"optimizer\": {\"name\": \"sgd\"}, \"batch_size\": 2}}"));
    return 0;
}

static inline int remove_job(void **state) {
    sheaf_release(*state);
    return 0;
}

/* `overrides` ends with NULL, or is NULL. */
static inline sheaf_status load_job(const char *folder, const char *const *overrides,
                                    sheaf_job **out) {
    size_t count = 0;
    while (overrides && overrides[count])
        count++;
    char path[4096];
    snprintf(path, sizeof path, "%s/job.json", folder);
    return sheaf_job_load(path, count, overrides, out);
}

static inline sheaf_job *job_with(const char *folder, const char *const *overrides) {
    sheaf_job *job;
    assert_ok(load_job(folder, overrides, &job));
    return job;
}

#endif
