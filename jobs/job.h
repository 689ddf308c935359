/* The inside of a job: its file's settings, checked and with their defaults. */
#ifndef SHEAF_JOBS_JOB_H
#define SHEAF_JOBS_JOB_H

#include "base/random.h"
#include "datasets/federated_dataset.h"
#include "jobs/best_config.h"
#include "learning/algorithms/cohort.h"
#include "learning/algorithms/train_config.h"
#include "learning/models/network.h"
#include "sheaf/learning.h"

struct sheaf_job {
    json_t *document; /* the places in the parts below borrow these three */
    char *file;
    sheaf_library *library;
    int64_t seed;
    size_t rounds, evaluate_every;
    sheaf_data_config *data;
    sheaf_network model;
    sheaf_cohort_plan cohort;
    sheaf_best_config best;
    sheaf_train_config config;
};

/* Adds to a job's document every default that reading it applies, for data of this many clients. */
SHEAF_MUST_USE sheaf_status sheaf_job_spell_out(json_t *document, const char *file, size_t clients);

/* Fails unless it has test data whose metrics may be asked for. */
SHEAF_MUST_USE sheaf_status sheaf_job_expect_test(const sheaf_job *job);

/* For a job that has `best`: fails unless its rounds are tested, on data that may decide. */
SHEAF_MUST_USE sheaf_status sheaf_job_check_best(const sheaf_job *job);

/* Whether it is private, and has test data that it does not declare public. */
bool sheaf_job_hides_test(const sheaf_job *job);

/* Refuses a model that cannot learn. A run that has begun goes on, and its weights can be used. */
SHEAF_MUST_USE sheaf_status sheaf_job_expect_learnable(const sheaf_job *job,
                                                       const sheaf_model *model /* or NULL */);

/* How to open its data for training. The caller adds a runtime and a stack. */
sheaf_dataset_options sheaf_job_dataset_options(const sheaf_job *job);

/* What a model asks of its examples. */
sheaf_input_spec sheaf_input_spec_of(const sheaf_network *model);

/* The encoding in the metadata of the model file at `path`, or else the one that the job declares.
 * `input_spec` gets that file's rounding. */
SHEAF_MUST_USE sheaf_status sheaf_job_known_encoding(const sheaf_job *job, const char *path,
                                                     const sheaf_value *metadata,
                                                     sheaf_input_spec *input_spec,
                                                     sheaf_encoding **out);

/* Blocks. Unless `options` have an encoding, it uses the one saved in model.weights, if any. */
SHEAF_MUST_USE sheaf_status sheaf_job_open_dataset(const sheaf_job *job,
                                                   const sheaf_dataset_options *options,
                                                   sheaf_federated_dataset **out);

/* The ROUND of this number, which counts from 1. Its seed is drawn from `secret`, unless that is
 * NULL. */
SHEAF_MUST_USE sheaf_status sheaf_job_round(const sheaf_job *job, size_t number,
                                            const sheaf_cohort_plan *cohort,
                                            sheaf_secret_stream *secret, sheaf_value **out);

/* Each use of the seed has its own stream, so that changing one part of a job disturbs no other. */
typedef enum sheaf_seed_use {
    SHEAF_SEED_OF_WEIGHTS,
    SHEAF_SEED_OF_PARTITION,
    SHEAF_SEED_OF_COHORTS,
    SHEAF_SEED_OF_ROUNDS,
    SHEAF_SEED_OF_DROPOUT,
} sheaf_seed_use;

static inline uint64_t sheaf_job_seed(const sheaf_job *job, sheaf_seed_use use) {
    return sheaf_random((uint64_t)job->seed, use);
}

/* Applies `a.b=JSON`. An array's item is `a[2]` or `a.2`, and must exist; objects that are missing
 * on the way are made. */
SHEAF_MUST_USE sheaf_status sheaf_override(json_t *document, const char *assignment);

#endif
