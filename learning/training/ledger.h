/* The host's side of privacy: what a round costs, and what may be said about it. */
#ifndef SHEAF_LEARNING_TRAINING_LEDGER_H
#define SHEAF_LEARNING_TRAINING_LEDGER_H

#include "learning/fields.h"
#include "learning/privacy/accountant.h"
#include "learning/rounds/cohort.h"
#include "learning/rounds/recipe.h"

/* All zeros for a job that is not private. */
typedef struct sheaf_ledger {
    const char *unit;        /* "client" or "row" */
    sheaf_gaussian gaussian; /* with its noise multiplier, even for a target */
    double sampling_rate;    /* 0 if no epsilon holds */
    size_t steps;            /* in each round */
    bool hides_cohorts;      /* they are sampled by the system's key, and not by the seed */
    sheaf_renyi_curve curve;
} sheaf_ledger;

/* A target epsilon is for all of `rounds`. */
SHEAF_MUST_USE sheaf_status sheaf_ledger_open(const sheaf_recipe *recipe,
                                              const sheaf_cohort_plan *cohort, size_t rounds,
                                              sheaf_ledger *out);

/* Whether running a round again would release something new. */
static inline bool sheaf_ledger_has_fresh_noise(const sheaf_ledger *ledger) {
    return ledger->unit && !ledger->gaussian.seeded;
}

/* sheaf_cohort_sample, in secret where the epsilon relies on that. */
SHEAF_MUST_USE sheaf_status sheaf_ledger_sample(const sheaf_ledger *ledger,
                                                const sheaf_cohort_plan *cohort, uint64_t seed,
                                                size_t round, sheaf_rows **out);

/* Adds `epsilon` after this many rounds, if one holds, and `privacy`, which says what it means. */
SHEAF_MUST_USE sheaf_status sheaf_ledger_describe(const sheaf_ledger *ledger, size_t releases,
                                                  sheaf_fields *line);

/* The recipe's round, with the ledger's noise. */
SHEAF_MUST_USE sheaf_status sheaf_ledger_compose(const sheaf_ledger *ledger,
                                                 const sheaf_model *model,
                                                 const sheaf_recipe *recipe,
                                                 sheaf_computation **out);

#endif
