/* The host's side of privacy: what a round costs, and what may be said about it. */
#ifndef SHEAF_JOBS_TRAINING_PRIVACY_BUDGET_H
#define SHEAF_JOBS_TRAINING_PRIVACY_BUDGET_H

#include "learning/algorithms/cohort.h"
#include "learning/algorithms/train_config.h"
#include "learning/privacy/accountant.h"
#include "values/fields.h"

/* All zeros for a job that is not private. */
typedef struct sheaf_privacy_budget {
    const char *unit;        /* "client" or "row" */
    sheaf_gaussian gaussian; /* with its noise multiplier, even for a target */
    sheaf_subsampling sampling;
    size_t steps;          /* in each round */
    size_t turn, clients;  /* a unit takes part in `turn` of every `clients` rounds */
    size_t least_claimed;  /* rounds; all of them, if the job may stop early */
    bool protects_clients; /* so who is in a cohort must not show */
    const char *warning;   /* for each line; or NULL */
    sheaf_renyi_curve step, unsampled_step;
} sheaf_privacy_budget;

/* What a run has spent. */
typedef struct sheaf_spending {
    size_t rounds;    /* that were finished */
    size_t releases;  /* those, and any that were abandoned or run again */
    size_t unsampled; /* those of the releases whose cohorts were no secret */
} sheaf_spending;

/* A target epsilon is for all of `rounds`. */
SHEAF_MUST_USE sheaf_status sheaf_privacy_budget_open(const sheaf_train_config *config,
                                                      const sheaf_cohort_plan *cohort,
                                                      size_t rounds, sheaf_privacy_budget *out);

/* Whether running a round again would release something new. */
static inline bool sheaf_privacy_budget_has_fresh_noise(const sheaf_privacy_budget *budget) {
    return budget->unit && !budget->gaussian.seeded;
}

double sheaf_privacy_budget_epsilon(const sheaf_privacy_budget *budget, sheaf_spending spent);

/* The epsilon to report. When a run stops early depends on what it has released, so that is the
 * epsilon of the longest that it could have been. */
double sheaf_privacy_budget_claim(const sheaf_privacy_budget *budget, sheaf_spending spent);

/* Whether what was spent is within the target, or there is none. */
bool sheaf_privacy_budget_allows(const sheaf_privacy_budget *budget, sheaf_spending spent);

/* Adds `epsilon`, and `privacy`, which says what it means. */
SHEAF_MUST_USE sheaf_status sheaf_privacy_budget_describe(const sheaf_privacy_budget *budget,
                                                          sheaf_spending spent, sheaf_fields *line);

/* The config's round, with the privacy budget's noise. */
SHEAF_MUST_USE sheaf_status sheaf_privacy_budget_compose(const sheaf_privacy_budget *budget,
                                                         const sheaf_model *model,
                                                         const sheaf_train_config *config,
                                                         sheaf_computation **out);

#endif
