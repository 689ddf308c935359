/* The inside of a job: its file's settings, checked and with their defaults. */
#ifndef SHEAF_LEARNING_JOB_H
#define SHEAF_LEARNING_JOB_H

#include "base/random.h"
#include "learning/data/partition.h"
#include "learning/rounds/cohort.h"
#include "learning/rounds/recipe.h"
#include "sheaf/learning.h"

struct sheaf_job {
    json_t *document; /* the places in the parts below borrow these two */
    char *file;
    int64_t seed;
    size_t rounds, evaluate_every;
    struct {
        sheaf_source train, test;
        double scale; /* of x */
        sheaf_partition partition;
    } data;
    sheaf_network model;
    sheaf_cohort cohort;
    sheaf_recipe recipe;
};

SHEAF_MUST_USE sheaf_status sheaf_job_expect_test(const sheaf_job *job);

/* Each use of chance has its own stream, so that changing one part of a job disturbs no other. */
typedef enum sheaf_chance {
    SHEAF_CHANCE_OF_WEIGHTS,
    SHEAF_CHANCE_OF_PARTITION,
    SHEAF_CHANCE_OF_COHORTS,
    SHEAF_CHANCE_OF_ROUNDS,
} sheaf_chance;

static inline uint64_t sheaf_job_seed(const sheaf_job *job, sheaf_chance use) {
    return sheaf_random((uint64_t)job->seed, use);
}

#endif
