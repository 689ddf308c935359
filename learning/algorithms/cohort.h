/* Choosing each round's clients. A way of sampling is a row of the table in cohort.c. */
#ifndef SHEAF_LEARNING_ALGORITHMS_COHORT_H
#define SHEAF_LEARNING_ALGORITHMS_COHORT_H

#include "base/secret.h"
#include "serialization/json/job_keys.h"
#include "values/sequence.h"

typedef struct sheaf_cohort_plan {
    const struct sheaf_sampling *sampling;
    sheaf_json place;     /* to read again, if only the data tells how many clients there are */
    size_t size, clients; /* under Poisson sampling, the size is what is expected */
    double dropout;
} sheaf_cohort_plan;

SHEAF_MUST_USE sheaf_status sheaf_cohort_read(sheaf_json place, size_t clients,
                                              sheaf_cohort_plan *out);

/* The source of a cohort's random numbers: `secret` if there is one, and else the seed. */
typedef struct sheaf_cohort_rng {
    uint64_t seed;
    sheaf_secret_stream *secret;
} sheaf_cohort_rng;

/* The clients of `round`, which counts from 0. They do not depend on earlier rounds. */
SHEAF_MUST_USE sheaf_status sheaf_cohort_sample(const sheaf_cohort_plan *cohort,
                                                sheaf_cohort_rng rng, size_t round,
                                                sheaf_rows **out);

/* Removes those of `chosen` that drop out of this round. */
void sheaf_cohort_apply_dropout(const sheaf_cohort_plan *cohort, sheaf_cohort_rng rng, size_t round,
                                sheaf_rows *chosen);

/* Whether each client is sampled on its own, with the probability size / clients. */
bool sheaf_cohort_is_poisson(const sheaf_cohort_plan *cohort);

/* Whether the clients take turns, so that anyone can tell who is in a round. */
bool sheaf_cohort_is_round_robin(const sheaf_cohort_plan *cohort);

#endif
