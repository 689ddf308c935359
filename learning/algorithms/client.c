#include "learning/algorithms/client.h"

#include "learning/algorithms/statistics.h"
#include "learning/arithmetic.h"

static sheaf_node *personal_part(const sheaf_task *task, sheaf_node *weights, const char *part) {
    return sheaf_build_subset(task->builder, sheaf_personal_tensors(task->config),
                              sheaf_build_field(task->builder, weights, part));
}

sheaf_node *sheaf_build_personal(const sheaf_task *task, sheaf_node *weights) {
    return SHEAF_RECORD(task->builder, {"trainable", personal_part(task, weights, "trainable")},
                        {"non_trainable", personal_part(task, weights, "non_trainable")});
}

static sheaf_node *build_own(const sheaf_task *task, sheaf_node *weights, sheaf_node *memory) {
    return SHEAF_RECORD(task->builder, {"personal", sheaf_build_personal(task, weights)},
                        {"algorithm", memory});
}

sheaf_node *sheaf_build_newcomer(const sheaf_task *task, sheaf_node *weights) {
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
                                             sheaf_node *client) {
    sheaf_builder *builder = task->builder;
    sheaf_client_update work = {.task = task, .round = round, .weights = weights};
    if (task->config->personal.value)
        work.weights = personalize(task, personalize(task, weights, personal, "trainable"),
                                   personal, "non_trainable");
    work.trained = work.weights;
    work.id = sheaf_build_field(builder, client, "id");
    work.examples = sheaf_build_field(builder, client, "examples");
    work.seed = sheaf_build_let(
        builder, "own_seed",
        SHEAF_APPLY(builder, "random_split", sheaf_build_field(builder, round, "seed"), work.id));
    work.extra = sheaf_build_nothing(builder);
    return work;
}

sheaf_node *sheaf_build_shared(const sheaf_task *task, sheaf_node *weights) {
    return sheaf_build_subset(task->builder, sheaf_shared_tensors(task->config),
                              sheaf_build_field(task->builder, weights, "trainable"));
}

sheaf_node *sheaf_build_update(const sheaf_client_update *work) {
    const sheaf_task *task = work->task;
    return SHEAF_APPLY(task->builder, "subtract", sheaf_build_shared(task, work->trained),
                       sheaf_build_shared(task, work->weights));
}

/* No report shows personal tensors, so a client that has spoilt its own reports no examples. */
static sheaf_node *reported_totals(const sheaf_client_update *work) {
    sheaf_builder *builder = work->task->builder;
    if (!work->task->config->personal.value)
        return work->totals;
    sheaf_node *is_sound =
        sheaf_build_all_finite(builder, sheaf_build_personal(work->task, work->trained),
                               sheaf_build_scalar(builder, SHEAF_BOOL, true));
    return SHEAF_APPLY(builder, "where", is_sound, work->totals, sheaf_build_integer(builder, 0));
}

static sheaf_node *build_report(const sheaf_client_update *work) {
    const sheaf_task *task = work->task;
    return SHEAF_RECORD(task->builder,
                        {"update", work->update ? work->update : sheaf_build_update(work)},
                        {"statistics", sheaf_build_statistics(task, work->trained)},
                        {"totals", reported_totals(work)}, {"extra", work->extra});
}

sheaf_node *sheaf_define_client_work(const sheaf_task *task, const sheaf_type *common_type,
                                     const sheaf_type *own_type) {
    sheaf_builder *builder = task->builder;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"weights", task->model->weights_type},
                                         {"common", common_type}, {"round", task->round_type},
                                         {"client", task->client_type}, {"own", own_type});
    sheaf_node *own = sheaf_build_field(builder, given, "own");
    sheaf_client_update work = sheaf_client_update_open(
        task, sheaf_build_field(builder, given, "weights"),
        sheaf_build_field(builder, own, "personal"), sheaf_build_field(builder, given, "round"),
        sheaf_build_field(builder, given, "client"));
    work.common = sheaf_build_field(builder, given, "common");
    work.memory = sheaf_build_field(builder, own, "algorithm");
    task->config->variant->work(&work);

    sheaf_node *report = sheaf_build_let(builder, "report", build_report(&work));
    own = build_own(task, work.trained, work.memory);
    sheaf_node *metrics = sheaf_build_call(builder, task->nodes.summarize, work.totals);
    return sheaf_build_function(
        builder, "train_locally",
        SHEAF_RECORD(builder, {"report", report}, {"own", own}, {"metrics", metrics}));
}

sheaf_node *sheaf_build_settled_states(sheaf_builder *builder, sheaf_node *kept, sheaf_node *after,
                                       sheaf_node *before) {
    if (!before)
        return NULL;
    const sheaf_type *type = sheaf_type_member(before->type);
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"kept", sheaf_scalar_type(builder, SHEAF_BOOL)},
                                         {"after", type}, {"before", type});
    sheaf_node *own = SHEAF_APPLY(builder, "where", sheaf_build_field(builder, given, "kept"),
                                  sheaf_build_field(builder, given, "after"),
                                  sheaf_build_field(builder, given, "before"));
    return SHEAF_MAP(builder, sheaf_build_function(builder, "settle", own), kept, after, before);
}

sheaf_node *sheaf_build_marked_metrics(sheaf_builder *builder, sheaf_node *kept,
                                       sheaf_node *metrics) {
    if (!metrics)
        return NULL;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"kept", sheaf_scalar_type(builder, SHEAF_BOOL)},
                                         {"metrics", sheaf_type_member(metrics->type)});
    sheaf_node *marked = sheaf_build_joined(
        builder, SHEAF_RECORD(builder, {"kept", sheaf_build_field(builder, given, "kept")}),
        sheaf_build_field(builder, given, "metrics"));
    return SHEAF_MAP(builder, sheaf_build_function(builder, "mark", marked), kept, metrics);
}
