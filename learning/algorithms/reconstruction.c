/* Federated reconstruction, after Singhal et al. (2021). A client first fits the local layers, from
 * their initial values, and then trains the others with those held still. It keeps nothing. */
#include "learning/algorithms/halves.h"
#include "learning/algorithms/local_training.h"
#include "learning/algorithms/variants.h"

typedef struct options {
    sheaf_practice practice;
    bool split;
} options;

sheaf_status sheaf_read_fedrecon(sheaf_json place, sheaf_recipe *recipe) {
    options *own = recipe->options = sheaf_object_create(sizeof *own, NULL);
    if (!own)
        return sheaf_no_memory();
    size_t count;
    *own = (options){.practice = recipe->client, .split = true};
    recipe->rebuilt = sheaf_json_required(place, "local");
    SHEAF_TRY(sheaf_json_array(recipe->rebuilt, 1, SIZE_MAX, &count));
    SHEAF_TRY(sheaf_practice_read(place, &own->practice));
    return sheaf_json_boolean(sheaf_json_optional(place, "split"), &own->split);
}

static sheaf_node *reconstruct(const sheaf_visit *visit) {
    sheaf_builder *builder = visit->task->builder;
    const sheaf_recipe *recipe = visit->task->recipe;
    sheaf_descent descent = sheaf_descent_of(visit);
    descent.practice = &((const options *)recipe->options)->practice;
    descent.moving = (sheaf_subset){.lists = {recipe->rebuilt.value}};
    descent.seed = sheaf_build_stream(builder, visit->seed, -2);
    return sheaf_build_let(builder, "rebuilt",
                           sheaf_build_field(builder, sheaf_build_descent(&descent), "weights"));
}

static void reconstruct_and_descend(sheaf_visit *visit) {
    sheaf_builder *builder = visit->task->builder;
    const sheaf_recipe *recipe = visit->task->recipe;
    sheaf_visit first = *visit;
    sheaf_descent descent = sheaf_descent_of(visit);
    if (((const options *)recipe->options)->split) {
        first.examples = sheaf_build_half(builder, visit->examples, SHEAF_SUPPORT);
        descent.examples = sheaf_build_half(builder, visit->examples, SHEAF_QUERY);
    }
    descent.weights = reconstruct(&first);
    descent.moving = (sheaf_subset){.lists = {recipe->rebuilt.value}, .inverted = true};
    sheaf_visit_descend(visit, &descent);
}

const sheaf_variant sheaf_fedrecon = {.work = reconstruct_and_descend, .adapt = reconstruct};
