#include "learning/job.h"

#include <float.h>
#include <string.h>

#include "base/limits.h"
#include "learning/override.h"
#include "serialization/file.h"

static void destroy_job(void *object) {
    sheaf_job *job = object;
    sheaf_source_clear(&job->data.train);
    sheaf_source_clear(&job->data.test);
    sheaf_network_clear(&job->model);
    sheaf_recipe_clear(&job->recipe);
    sheaf_release(job->file);
    json_decref(job->document);
}

static sheaf_status read_scale(sheaf_json place, double *out) {
    double divisor = 1;
    SHEAF_TRY(sheaf_json_real(place, SHEAF_POSITIVE, &divisor));
    *out = 1 / divisor;
    if (*out < FLT_MIN || *out > FLT_MAX)
        return sheaf_json_expected(place, "a number that float32 can divide by");
    return SHEAF_OK;
}

static sheaf_status read_data(sheaf_json place, sheaf_job *job) {
    SHEAF_TRY(sheaf_json_object(place, SHEAF_WORDS("train", "test", "divide_by", "partition")));
    SHEAF_TRY(sheaf_source_read(sheaf_json_required(place, "train"), &job->data.train));
    SHEAF_TRY(sheaf_source_read(sheaf_json_nullable(place, "test"), &job->data.test));
    SHEAF_TRY(read_scale(sheaf_json_optional(place, "divide_by"), &job->data.scale));
    return sheaf_partition_read(sheaf_json_nullable(place, "partition"), &job->data.partition);
}

static sheaf_status read_job(sheaf_json root, sheaf_job *job) {
    job->evaluate_every = 1;
    SHEAF_TRY(sheaf_json_object(root, SHEAF_WORDS("seed", "rounds", "data", "model", "cohort",
                                                  SHEAF_RECIPE_KEYS, "evaluate_every")));
    SHEAF_TRY(
        sheaf_json_integer(sheaf_json_optional(root, "seed"), INT64_MIN, INT64_MAX, &job->seed));
    SHEAF_TRY(sheaf_json_count(sheaf_json_required(root, "rounds"), 0, &job->rounds));
    SHEAF_TRY(read_data(sheaf_json_required(root, "data"), job));
    SHEAF_TRY(sheaf_network_read(sheaf_json_required(root, "model"), job->data.scale, &job->model));
    size_t clients = job->data.partition.kind ? job->data.partition.clients : SHEAF_MAX_CLIENTS;
    SHEAF_TRY(sheaf_cohort_read(sheaf_json_optional(root, "cohort"), clients, &job->cohort));
    SHEAF_TRY(sheaf_recipe_read(root, &job->recipe));
    return sheaf_json_count(sheaf_json_optional(root, "evaluate_every"), 0, &job->evaluate_every);
}

static sheaf_status load(sheaf_job *job, const char *path, size_t count,
                         const char *const *overrides) {
    const char *label = sheaf_file_label(path);
    job->file = sheaf_text_copy(label, strlen(label));
    if (!job->file)
        return sheaf_no_memory();
    SHEAF_TRY(sheaf_json_load(path, &job->document));
    sheaf_json root = sheaf_json_root(job->document, job->file);
    SHEAF_TRY(sheaf_json_object(root, NULL));
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(sheaf_json_annotate(root, sheaf_override(job->document, overrides[i])));
    return read_job(root, job);
}

sheaf_status sheaf_job_load(const char *path, size_t count, const char *const *overrides,
                            sheaf_job **out) {
    sheaf_job *job = sheaf_object_create(sizeof *job, destroy_job);
    if (!job)
        return sheaf_no_memory();
    sheaf_status status = load(job, path, count, overrides);
    if (status)
        sheaf_release(job);
    else
        *out = job;
    return status;
}

size_t sheaf_job_rounds(const sheaf_job *job) {
    return job->rounds;
}

sheaf_status sheaf_job_expect_test(const sheaf_job *job) {
    if (job->data.test.format)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "%s: the job has no data.test", job->file);
}
