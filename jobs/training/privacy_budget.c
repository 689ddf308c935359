#include "jobs/training/privacy_budget.h"

#include "learning/algorithms/algorithm.h"
#include "learning/algorithms/averaging.h"
#include "learning/algorithms/train_config.h"

/* Turns are no secret, so they amplify nothing; but a client is charged only for its own. Nor
 * does a cohort of fixed size, if clients keep a state: theirs then tell of earlier cohorts. */
static void protect_clients(const sheaf_train_config *config, const sheaf_cohort_plan *cohort,
                            sheaf_privacy_budget *budget) {
    budget->unit = "client";
    budget->protects_clients = true;
    if (sheaf_cohort_is_round_robin(cohort)) {
        budget->turn = cohort->size;
        budget->clients = cohort->clients;
    } else if (sheaf_cohort_is_poisson(cohort) ||
               !(config->personal.value || config->variant->initial_client_state)) {
        budget->sampling = (sheaf_subsampling){(double)cohort->size / (double)cohort->clients,
                                               .is_fixed_size = !sheaf_cohort_is_poisson(cohort)};
    }
}

/* A row is charged for every round, as if its client were always sampled: the server knows when it
 * was, so that sampling hides nothing. */
static void protect_rows(const sheaf_private_sgd *sgd, sheaf_privacy_budget *budget) {
    budget->unit = "row";
    budget->sampling.rate = sgd->sampling_rate;
    budget->steps = sgd->steps;
}

/* The most of these rounds that any one unit takes part in. */
static size_t turns_in(const sheaf_privacy_budget *budget, size_t rounds) {
    return (size_t)(((__uint128_t)rounds * budget->turn + budget->clients - 1) / budget->clients);
}

sheaf_status sheaf_privacy_budget_open(const sheaf_train_config *config,
                                       const sheaf_cohort_plan *cohort, size_t rounds,
                                       sheaf_privacy_budget *out) {
    const sheaf_gaussian *mechanism = sheaf_train_config_privacy(config);
    *out = (sheaf_privacy_budget){0};
    if (!mechanism)
        return SHEAF_OK;
    *out = (sheaf_privacy_budget){
        .gaussian = *mechanism, .sampling.rate = 1, .steps = 1, .turn = 1, .clients = 1};
    if (config->private_sgd.steps)
        protect_rows(&config->private_sgd, out);
    else
        protect_clients(config, cohort, out);
    sheaf_gaussian *gaussian = &out->gaussian;
    if (gaussian->seeded)
        out->warning = "the noise is seeded, so it hides nothing from whoever has the seed";
    if (gaussian->target > 0)
        SHEAF_TRY(sheaf_json_annotate(
            sheaf_json_required(gaussian->place, "epsilon"),
            sheaf_renyi_noise(out->sampling, gaussian->target, turns_in(out, rounds) * out->steps,
                              gaussian->delta, &gaussian->noise_multiplier)));
    sheaf_renyi_curve_fill(&out->step, out->sampling, gaussian->noise_multiplier);
    sheaf_renyi_curve_fill(&out->unsampled_step, (sheaf_subsampling){.rate = 1},
                           gaussian->noise_multiplier);
    return SHEAF_OK;
}

double sheaf_privacy_budget_epsilon(const sheaf_privacy_budget *budget, sheaf_spending spent) {
    size_t charged = turns_in(budget, spent.rounds) + spent.releases - spent.rounds;
    sheaf_renyi_curve total = {0};
    sheaf_renyi_curve_add(&total, &budget->step,
                          (double)(charged - spent.unsampled) * (double)budget->steps);
    sheaf_renyi_curve_add(&total, &budget->unsampled_step, (double)spent.unsampled);
    return sheaf_renyi_epsilon(&total, budget->gaussian.delta);
}

double sheaf_privacy_budget_claim(const sheaf_privacy_budget *budget, sheaf_spending spent) {
    double so_far = sheaf_privacy_budget_epsilon(budget, spent), target = budget->gaussian.target;
    if (spent.rounds >= budget->least_claimed)
        return so_far;
    spent.releases += budget->least_claimed - spent.rounds;
    spent.rounds = budget->least_claimed;
    double whole = sheaf_privacy_budget_epsilon(budget, spent);
    return target > 0 ? fmax(so_far, fmin(whole, target)) : whole; /* no round passes a target */
}

bool sheaf_privacy_budget_allows(const sheaf_privacy_budget *budget, sheaf_spending spent) {
    double target = budget->gaussian.target;
    return target == 0 || sheaf_privacy_budget_epsilon(budget, spent) <= target;
}

static sheaf_status add_terms(const sheaf_privacy_budget *budget, sheaf_fields *terms) {
    const sheaf_gaussian *gaussian = &budget->gaussian;
    SHEAF_TRY(sheaf_fields_add_text(terms, "unit", budget->unit));
    SHEAF_TRY(sheaf_fields_add_scalar(terms, "delta", SHEAF_FLOAT64, &gaussian->delta));
    SHEAF_TRY(sheaf_fields_add_scalar(terms, "noise_multiplier", SHEAF_FLOAT64,
                                      &gaussian->noise_multiplier));
    return budget->warning ? sheaf_fields_add_text(terms, "warning", budget->warning) : SHEAF_OK;
}

sheaf_status sheaf_privacy_budget_describe(const sheaf_privacy_budget *budget, sheaf_spending spent,
                                           sheaf_fields *line) {
    double epsilon = sheaf_privacy_budget_claim(budget, spent);
    SHEAF_TRY(sheaf_fields_add_scalar(line, "epsilon", SHEAF_FLOAT64, &epsilon));
    sheaf_fields terms = {0};
    sheaf_value *privacy = NULL;
    SHEAF_TRY(sheaf_fields_finish(&terms, add_terms(budget, &terms), &privacy));
    return sheaf_fields_take(line, "privacy", privacy);
}

/* A job is immutable, so the noise for a target goes into a second reading of its config. */
sheaf_status sheaf_privacy_budget_compose(const sheaf_privacy_budget *budget,
                                          const sheaf_model *model,
                                          const sheaf_train_config *config,
                                          sheaf_computation **out) {
    if (budget->gaussian.target == 0)
        return sheaf_task_compose(model, config, config->algorithm->next, out);
    sheaf_train_config own = {0};
    sheaf_status status = sheaf_train_config_read(config->place, &own);
    if (!status) {
        sheaf_gaussian *of_clients = sheaf_aggregator_mechanism(&own.aggregator);
        *(of_clients ? of_clients : &own.private_sgd.gaussian) = budget->gaussian;
        status = sheaf_task_compose(model, &own, own.algorithm->next, out);
    }
    sheaf_train_config_clear(&own);
    return status;
}
