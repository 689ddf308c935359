#include "jobs/training/privacy_budget.h"

#include "learning/algorithms/algorithm.h"
#include "learning/algorithms/averaging.h"
#include "learning/algorithms/settings.h"

/* Turns are no secret, so they amplify nothing; but a client is charged only for its own. Nor
 * does a cohort of fixed size, if clients keep a state: theirs then tell of earlier cohorts. */
static void protect_clients(const sheaf_recipe *recipe, const sheaf_cohort_plan *cohort,
                            sheaf_ledger *ledger) {
    ledger->unit = "client";
    ledger->protects_clients = true;
    if (sheaf_cohort_is_round_robin(cohort)) {
        ledger->turn = cohort->size;
        ledger->clients = cohort->clients;
    } else if (sheaf_cohort_is_poisson(cohort) ||
               !(recipe->personal.value || recipe->variant->start_memory)) {
        ledger->sampling = (sheaf_subsampling){(double)cohort->size / (double)cohort->clients,
                                               .is_fixed_size = !sheaf_cohort_is_poisson(cohort)};
    }
}

/* A row is charged for every round, as if its client were always sampled: the server knows when it
 * was, so that sampling hides nothing. */
static void protect_rows(const sheaf_private_sgd *sgd, sheaf_ledger *ledger) {
    ledger->unit = "row";
    ledger->sampling.rate = sgd->sampling_rate;
    ledger->steps = sgd->steps;
}

/* The most of these rounds that any one unit takes part in. */
static size_t turns_in(const sheaf_ledger *ledger, size_t rounds) {
    return (size_t)(((__uint128_t)rounds * ledger->turn + ledger->clients - 1) / ledger->clients);
}

sheaf_status sheaf_ledger_open(const sheaf_recipe *recipe, const sheaf_cohort_plan *cohort,
                               size_t rounds, sheaf_ledger *out) {
    const sheaf_gaussian *mechanism = sheaf_recipe_privacy(recipe);
    *out = (sheaf_ledger){0};
    if (!mechanism)
        return SHEAF_OK;
    *out = (sheaf_ledger){
        .gaussian = *mechanism, .sampling.rate = 1, .steps = 1, .turn = 1, .clients = 1};
    if (recipe->private_sgd.steps)
        protect_rows(&recipe->private_sgd, out);
    else
        protect_clients(recipe, cohort, out);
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

double sheaf_ledger_epsilon(const sheaf_ledger *ledger, sheaf_spending spent) {
    size_t charged = turns_in(ledger, spent.rounds) + spent.releases - spent.rounds;
    sheaf_renyi_curve total = {0};
    sheaf_renyi_curve_add(&total, &ledger->step,
                          (double)(charged - spent.unsampled) * (double)ledger->steps);
    sheaf_renyi_curve_add(&total, &ledger->unsampled_step, (double)spent.unsampled);
    return sheaf_renyi_epsilon(&total, ledger->gaussian.delta);
}

bool sheaf_ledger_allows(const sheaf_ledger *ledger, sheaf_spending spent) {
    double target = ledger->gaussian.target;
    return target == 0 || sheaf_ledger_epsilon(ledger, spent) <= target;
}

static sheaf_status add_terms(const sheaf_ledger *ledger, sheaf_fields *terms) {
    const sheaf_gaussian *gaussian = &ledger->gaussian;
    SHEAF_TRY(sheaf_fields_add_text(terms, "unit", ledger->unit));
    SHEAF_TRY(sheaf_fields_add_scalar(terms, "delta", SHEAF_FLOAT64, &gaussian->delta));
    SHEAF_TRY(sheaf_fields_add_scalar(terms, "noise_multiplier", SHEAF_FLOAT64,
                                      &gaussian->noise_multiplier));
    return ledger->warning ? sheaf_fields_add_text(terms, "warning", ledger->warning) : SHEAF_OK;
}

sheaf_status sheaf_ledger_describe(const sheaf_ledger *ledger, sheaf_spending spent,
                                   sheaf_fields *line) {
    double epsilon = sheaf_ledger_epsilon(ledger, spent);
    SHEAF_TRY(sheaf_fields_add_scalar(line, "epsilon", SHEAF_FLOAT64, &epsilon));
    sheaf_fields terms = {0};
    sheaf_value *privacy = NULL;
    SHEAF_TRY(sheaf_fields_finish(&terms, add_terms(ledger, &terms), &privacy));
    return sheaf_fields_take(line, "privacy", privacy);
}

/* A job is immutable, so the noise for a target goes into a second reading of its recipe. */
sheaf_status sheaf_ledger_compose(const sheaf_ledger *ledger, const sheaf_model *model,
                                  const sheaf_recipe *recipe, sheaf_computation **out) {
    if (ledger->gaussian.target == 0)
        return sheaf_task_compose(model, recipe, recipe->algorithm->next, out);
    sheaf_recipe own = {0};
    sheaf_status status = sheaf_recipe_read(recipe->place, &own);
    if (!status) {
        sheaf_gaussian *of_clients = sheaf_aggregator_mechanism(&own.aggregator);
        *(of_clients ? of_clients : &own.private_sgd.gaussian) = ledger->gaussian;
        status = sheaf_task_compose(model, &own, own.algorithm->next, out);
    }
    sheaf_recipe_clear(&own);
    return status;
}
