#include "learning/training/ledger.h"

#include "learning/algorithms/algorithm.h"
#include "learning/algorithms/settings.h"

#define NEEDS_POISSON "cohorts of a fixed size have no epsilon; set cohort.sampling to \"poisson\""

/* To take every client is Poisson sampling too, at a rate of 1. */
static void protect_clients(const sheaf_gaussian *gaussian, const sheaf_cohort_plan *cohort,
                            sheaf_ledger *out) {
    bool is_poisson = sheaf_cohort_is_poisson(cohort);
    *out = (sheaf_ledger){"client", *gaussian, .steps = 1,
                          .hides_cohorts = is_poisson && !gaussian->seeded};
    if (is_poisson || cohort->size == cohort->clients)
        out->sampling_rate = (double)cohort->size / (double)cohort->clients;
}

static sheaf_status find_noise(sheaf_ledger *ledger, size_t rounds) {
    sheaf_gaussian *gaussian = &ledger->gaussian;
    sheaf_json place = sheaf_json_required(gaussian->place, "epsilon");
    if (ledger->sampling_rate == 0)
        return sheaf_json_fail(place, NEEDS_POISSON);
    return sheaf_json_annotate(place,
                               sheaf_privacy_noise(ledger->sampling_rate, gaussian->target,
                                                   (uint64_t)rounds * ledger->steps,
                                                   gaussian->delta, &gaussian->noise_multiplier));
}

/* A row is charged for every round, as if its client were always sampled: the server knows when it
 * was, so that sampling hides nothing. */
sheaf_status sheaf_ledger_open(const sheaf_recipe *recipe, const sheaf_cohort_plan *cohort,
                               size_t rounds, sheaf_ledger *out) {
    const sheaf_gaussian *of_clients = sheaf_aggregator_mechanism(&recipe->aggregator);
    const sheaf_private_sgd *sgd = &recipe->private_sgd;
    *out = (sheaf_ledger){0};
    if (of_clients)
        protect_clients(of_clients, cohort, out);
    else if (sgd->steps)
        *out = (sheaf_ledger){"row", sgd->gaussian, sgd->sampling_rate, .steps = sgd->steps};
    if (out->gaussian.target > 0)
        SHEAF_TRY(find_noise(out, rounds));
    if (out->sampling_rate > 0)
        sheaf_renyi_curve_fill(&out->curve, out->sampling_rate, out->gaussian.noise_multiplier);
    return SHEAF_OK;
}

sheaf_status sheaf_ledger_sample(const sheaf_ledger *ledger, const sheaf_cohort_plan *cohort,
                                 uint64_t seed, size_t round, sheaf_rows **out) {
    if (!ledger->hides_cohorts)
        return sheaf_cohort_sample(cohort, seed, round, out);
    sheaf_rows *chosen = sheaf_rows_create(cohort->clients);
    if (!chosen)
        return sheaf_no_memory();
    sheaf_status status = sheaf_privacy_sample(ledger->sampling_rate, cohort->clients,
                                               chosen->numbers, &chosen->count);
    if (status)
        sheaf_release(chosen);
    else
        *out = chosen;
    return status;
}

static sheaf_status add_terms(const sheaf_ledger *ledger, sheaf_fields *terms) {
    const sheaf_gaussian *gaussian = &ledger->gaussian;
    SHEAF_TRY(sheaf_fields_add_text(terms, "unit", ledger->unit));
    SHEAF_TRY(sheaf_fields_add_scalar(terms, "delta", SHEAF_FLOAT64, &gaussian->delta));
    SHEAF_TRY(sheaf_fields_add_scalar(terms, "noise_multiplier", SHEAF_FLOAT64,
                                      &gaussian->noise_multiplier));
    if (ledger->sampling_rate == 0)
        return sheaf_fields_add_text(terms, "warning", NEEDS_POISSON);
    if (gaussian->seeded)
        return sheaf_fields_add_text(
            terms, "warning", "the noise is seeded, so it hides nothing from whoever has the seed");
    return SHEAF_OK;
}

sheaf_status sheaf_ledger_describe(const sheaf_ledger *ledger, size_t releases,
                                   sheaf_fields *line) {
    if (ledger->sampling_rate > 0) {
        double epsilon = sheaf_renyi_epsilon(
            &ledger->curve, (double)releases * (double)ledger->steps, ledger->gaussian.delta);
        SHEAF_TRY(sheaf_fields_add_scalar(line, "epsilon", SHEAF_FLOAT64, &epsilon));
    }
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
