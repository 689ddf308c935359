/* The host's side of privacy: what a round costs, and what may be said about it. */
#ifndef SHEAF_JOBS_TRAINING_PRIVACY_BUDGET_H
#define SHEAF_JOBS_TRAINING_PRIVACY_BUDGET_H

#include "learning/algorithms/cohort.h"
#include "learning/algorithms/train_config.h"
#include "learning/privacy/accountant.h"
#include "values/fields.h"

/* All zeros for a job that is not private. */
typedef struct sheaf_ledger {
    const char *unit;        /* "client" or "row" */
    sheaf_gaussian gaussian; /* with its noise multiplier, even for a target */
    sheaf_subsampling sampling;
    size_t steps;          /* in each round */
    size_t turn, clients;  /* a unit takes part in `turn` of every `clients` rounds */
    bool protects_clients; /* so who is in a cohort must not show */
    const char *warning;   /* for each line; or NULL */
    sheaf_renyi_curve step, unsampled_step;
} sheaf_ledger;

/* What a run has spent. */
typedef struct sheaf_spending {
    size_t rounds;    /* that were finished */
    size_t releases;  /* those, and any that were abandoned or run again */
    size_t unsampled; /* those of the releases whose cohorts were no secret */
} sheaf_spending;

/* A target epsilon is for all of `rounds`. */
SHEAF_MUST_USE sheaf_status sheaf_ledger_open(const sheaf_recipe *recipe,
                                              const sheaf_cohort_plan *cohort, size_t rounds,
                                              sheaf_ledger *out);

/* Whether running a round again would release something new. */
static inline bool sheaf_ledger_has_fresh_noise(const sheaf_ledger *ledger) {
    return ledger->unit && !ledger->gaussian.seeded;
}

double sheaf_ledger_epsilon(const sheaf_ledger *ledger, sheaf_spending spent);

/* Whether that is within the target, or there is none. */
bool sheaf_ledger_allows(const sheaf_ledger *ledger, sheaf_spending spent);

/* Adds `epsilon`, and `privacy`, which says what it means. */
SHEAF_MUST_USE sheaf_status sheaf_ledger_describe(const sheaf_ledger *ledger, sheaf_spending spent,
                                                  sheaf_fields *line);

/* The recipe's round, with the ledger's noise. */
SHEAF_MUST_USE sheaf_status sheaf_ledger_compose(const sheaf_ledger *ledger,
                                                 const sheaf_model *model,
                                                 const sheaf_recipe *recipe,
                                                 sheaf_computation **out);

#endif
