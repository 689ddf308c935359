/* Builds a client's part of federated averaging, and picks out the weights that it reports. */
#include "learning/algorithms/client_update.h"

#include "learning/arithmetic.h"

static sheaf_node **non_trainable_leaves(sheaf_builder *builder, sheaf_node *holder) {
    return sheaf_build_leaves(builder, sheaf_build_field(builder, holder, "non_trainable"));
}

static const sheaf_type *non_trainable_type(const sheaf_task *task) {
    return task->model->weights_type->fields.types[1];
}

/* Whether each non-trainable leaf is a statistic. To see which ones the forward pass replaces, this
 * inlines it in a function that is then thrown away. */
static bool *find_statistics(const sheaf_task *task, sheaf_subset subset) {
    sheaf_builder *builder = task->builder;
    size_t count = non_trainable_type(task)->leaf_count;
    bool *is_statistic = sheaf_builder_allocate(builder, count, sizeof *is_statistic);
    if (!is_statistic || !count)
        return is_statistic;
    sheaf_node *given = sheaf_build_parameter(
        builder, sheaf_type_parameter(sheaf_computation_type(task->model->training)));
    sheaf_node **before =
        non_trainable_leaves(builder, sheaf_build_field(builder, given, "weights"));
    sheaf_node **after =
        non_trainable_leaves(builder, sheaf_build_inlined(builder, task->nodes.training, given));
    for (size_t i = 0; before && after && i < count; i++)
        is_statistic[i] = before[i] != after[i] &&
                          sheaf_subset_has_leaf(subset, non_trainable_type(task), i) &&
                          sheaf_dtype_in(before[i]->type->tensor.dtype, SHEAF_NUMBERS);
    return sheaf_build_lambda(builder, given) ? is_statistic : NULL;
}

sheaf_node *sheaf_build_statistics(const sheaf_task *task, sheaf_subset subset,
                                   sheaf_node *weights) {
    sheaf_builder *builder = task->builder;
    const bool *is_statistic = find_statistics(task, subset);
    sheaf_node **leaves = non_trainable_leaves(builder, weights);
    if (!is_statistic || !leaves)
        return NULL;
    size_t count = 0;
    for (size_t i = 0; i < non_trainable_type(task)->leaf_count; i++)
        if (is_statistic[i])
            leaves[count++] = sheaf_build_as_floats(builder, leaves[i]);
    return sheaf_build_tuple(builder, count, leaves);
}

sheaf_node *sheaf_build_with_statistics(const sheaf_task *task, sheaf_node *weights,
                                        sheaf_node *statistics) {
    sheaf_builder *builder = task->builder;
    const bool *is_statistic = find_statistics(task, sheaf_shared_tensors(task->config));
    sheaf_node **leaves = non_trainable_leaves(builder, weights);
    if (!is_statistic || !leaves)
        return NULL;
    for (size_t i = 0, used = 0; i < non_trainable_type(task)->leaf_count; i++)
        if (is_statistic[i])
            leaves[i] = sheaf_build_rounded_like(
                builder, sheaf_build_item(builder, statistics, used++), leaves[i]);
    return sheaf_build_packed(builder, non_trainable_type(task), leaves);
}

static sheaf_node *personal_part(const sheaf_task *task, sheaf_node *weights, const char *part) {
    return sheaf_build_subset(task->builder, sheaf_personal_tensors(task->config),
                              sheaf_build_field(task->builder, weights, part));
}

sheaf_node *sheaf_build_personal(const sheaf_task *task, sheaf_node *weights) {
    return SHEAF_RECORD(task->builder, {"trainable", personal_part(task, weights, "trainable")},
                        {"non_trainable", personal_part(task, weights, "non_trainable")});
}

static sheaf_node *build_own(const sheaf_task *task, sheaf_node *weights,
                             sheaf_node *client_state) {
    return SHEAF_RECORD(task->builder, {"personal", sheaf_build_personal(task, weights)},
                        {"algorithm", client_state});
}

sheaf_node *sheaf_build_initial_own(const sheaf_task *task, sheaf_node *weights) {
    const sheaf_variant *variant = task->config->variant;
    return build_own(task, weights,
                     variant->initial_client_state ? variant->initial_client_state(task, weights)
                                                   : sheaf_build_nothing(task->builder));
}

static sheaf_node *personalize(const sheaf_task *task, sheaf_node *weights, sheaf_node *personal,
                               const char *part) {
    sheaf_builder *builder = task->builder;
    sheaf_node *whole = sheaf_build_field(builder, weights, part);
    return sheaf_build_with_field(builder, weights, part,
                                  sheaf_build_replaced(builder,
                                                       sheaf_personal_tensors(task->config), whole,
                                                       sheaf_build_field(builder, personal, part)));
}

sheaf_client_update sheaf_client_update_open(const sheaf_task *task, sheaf_node *weights,
                                             sheaf_node *personal, sheaf_node *round,
                                             sheaf_node *client_data) {
    sheaf_builder *builder = task->builder;
    sheaf_client_update client = {.task = task, .round = round, .weights = weights};
    if (task->config->personal.value)
        client.weights = personalize(task, personalize(task, weights, personal, "trainable"),
                                     personal, "non_trainable");
    client.trained = client.weights;
    client.id = sheaf_build_field(builder, client_data, "id");
    client.examples = sheaf_build_field(builder, client_data, "examples");
    client.seed = sheaf_build_let(
        builder, "own_seed",
        SHEAF_APPLY(builder, "random_split", sheaf_build_field(builder, round, "seed"), client.id));
    client.extra = sheaf_build_nothing(builder);
    return client;
}

sheaf_node *sheaf_build_shared(const sheaf_task *task, sheaf_node *weights) {
    return sheaf_build_subset(task->builder, sheaf_shared_tensors(task->config),
                              sheaf_build_field(task->builder, weights, "trainable"));
}

sheaf_node *sheaf_build_update(const sheaf_client_update *client) {
    const sheaf_task *task = client->task;
    return SHEAF_APPLY(task->builder, "subtract", sheaf_build_shared(task, client->trained),
                       sheaf_build_shared(task, client->weights));
}

/* Personal tensors are in no report, so the aggregator cannot check them. A client whose own are
 * not finite reports no examples instead, which gets it dropped. */
static sheaf_node *reported_totals(const sheaf_client_update *client) {
    sheaf_builder *builder = client->task->builder;
    if (!client->task->config->personal.value)
        return client->totals;
    sheaf_node *finite =
        sheaf_build_all_finite(builder, sheaf_build_personal(client->task, client->trained),
                               sheaf_build_scalar(builder, SHEAF_BOOL, true));
    return SHEAF_FORMULA(builder, "finite, totals: where(finite, totals, 0)", finite,
                         client->totals);
}

static sheaf_node *build_report(const sheaf_client_update *client) {
    const sheaf_task *task = client->task;
    return SHEAF_RECORD(
        task->builder, {"update", client->update ? client->update : sheaf_build_update(client)},
        {"statistics",
         sheaf_build_statistics(task, sheaf_shared_tensors(task->config), client->trained)},
        {"totals", reported_totals(client)}, {"extra", client->extra});
}

sheaf_node *sheaf_define_client_update(const sheaf_task *task, const sheaf_type *server_state_type,
                                       const sheaf_type *own_type) {
    sheaf_builder *builder = task->builder;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"weights", task->model->weights_type},
                                         {"common", server_state_type}, {"round", task->round_type},
                                         {"client", task->client_type}, {"own", own_type});
    sheaf_node *own = sheaf_build_field(builder, given, "own");
    sheaf_client_update client = sheaf_client_update_open(
        task, sheaf_build_field(builder, given, "weights"),
        sheaf_build_field(builder, own, "personal"), sheaf_build_field(builder, given, "round"),
        sheaf_build_field(builder, given, "client"));
    client.server_state = sheaf_build_field(builder, given, "common");
    client.client_state = sheaf_build_field(builder, own, "algorithm");
    task->config->variant->update_client(&client);

    sheaf_node *report = sheaf_build_let(builder, "report", build_report(&client));
    own = build_own(task, client.trained, client.client_state);
    sheaf_node *metrics = sheaf_build_call(builder, task->nodes.summarize_client, client.totals);
    return sheaf_build_function(
        builder, "train_locally",
        SHEAF_RECORD(builder, {"report", report}, {"own", own}, {"metrics", metrics}));
}

sheaf_node *sheaf_build_half(sheaf_builder *builder, sheaf_node *examples, sheaf_half half) {
    sheaf_node *positions =
        SHEAF_APPLY(builder, "sequence_range", sheaf_build_scalar(builder, SHEAF_INT64, 0x1p53));
    sheaf_node *numbered =
        SHEAF_APPLY(builder, "sequence_zip", SHEAF_TUPLE(builder, positions, examples));
    if (!numbered)
        return NULL;

    sheaf_node *pair = sheaf_build_parameter(builder, numbered->type->element);
    sheaf_node *belongs = sheaf_build_lambda(
        builder,
        SHEAF_FORMULA(builder, "pair, half: equal(remainder(pair[0], 2), half)", pair, half));

    pair = sheaf_build_parameter(builder, numbered->type->element);
    sheaf_node *row_of = sheaf_build_lambda(builder, sheaf_build_item(builder, pair, 1));
    return sheaf_build_let(builder, half == SHEAF_QUERY ? "query" : "support",
                           SHEAF_APPLY(builder, "sequence_map", row_of,
                                       SHEAF_APPLY(builder, "sequence_filter", belongs, numbered)));
}
