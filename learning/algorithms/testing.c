#include "learning/algorithms/testing.h"

#include "learning/algorithms/client.h"
#include "learning/algorithms/halves.h"
#include "learning/algorithms/local_training.h"

enum {
    BATCH_ROWS = 128 /* enough for products to run at full speed */
};

typedef struct test {
    sheaf_task trained, tested;
    const sheaf_type *personal_type;
    bool by_client;
} test;

bool sheaf_test_adapts(const sheaf_recipe *recipe) {
    return recipe->variant->adapt || recipe->evaluation.fine_tunes;
}

static sheaf_node *measure(const sheaf_task *task, sheaf_node *weights, sheaf_node *examples) {
    sheaf_node *batches = SHEAF_APPLY(task->builder, "sequence_batch", examples,
                                      sheaf_build_integer(task->builder, BATCH_ROWS));
    return sheaf_build_model_totals(&task->nodes, weights, batches);
}

static sheaf_node *fine_tune(const sheaf_visit *visit) {
    const sheaf_recipe *recipe = visit->task->recipe;
    sheaf_descent descent = sheaf_descent_of(visit);
    descent.practice = &recipe->evaluation.fine_tuning;
    if (recipe->evaluation.tuned.value)
        descent.moving = (sheaf_subset){.lists = {recipe->evaluation.tuned.value}};
    return sheaf_build_field(visit->task->builder, sheaf_build_descent(&descent), "weights");
}

/* <totals, baseline>: on `query`, once the client has adapted to the visit's examples. The baseline
 * is before fine-tuning, and is there only if there is any. */
static sheaf_node *adapt_and_measure(const test *test, sheaf_visit visit, sheaf_node *query) {
    sheaf_builder *builder = visit.task->builder;
    const sheaf_recipe *recipe = visit.task->recipe;
    if (recipe->variant->adapt)
        visit.weights = recipe->variant->adapt(&visit);
    sheaf_node *totals = measure(&test->tested, visit.weights, query);
    if (!recipe->evaluation.fine_tunes)
        return SHEAF_RECORD(builder, {"totals", totals});
    return SHEAF_RECORD(builder, {"totals", measure(&test->tested, fine_tune(&visit), query)},
                        {"baseline", totals});
}

/* A client that training does not know adapts to half of its test examples instead. */
static sheaf_node *adapt_either_way(const test *test, sheaf_visit visit, sheaf_node *client) {
    sheaf_builder *builder = visit.task->builder;
    sheaf_node *examples = visit.examples;
    sheaf_node *is_known = SHEAF_APPLY(builder, "less", visit.id,
                                       sheaf_build_field(builder, visit.round, "population"));
    sheaf_build_parameter(builder, NULL);
    visit.examples = sheaf_build_half(builder, examples, SHEAF_SUPPORT);
    sheaf_node *stranger = sheaf_build_lambda(
        builder, adapt_and_measure(test, visit, sheaf_build_half(builder, examples, SHEAF_QUERY)));

    sheaf_build_parameter(builder, NULL);
    visit.task = &test->trained;
    visit.examples = sheaf_build_field(builder, client, "examples");
    sheaf_node *known = sheaf_build_lambda(builder, adapt_and_measure(test, visit, examples));
    return SHEAF_APPLY(builder, "cond", is_known, known, stranger);
}

/* (weights, round, test, personal[, client] -> <totals[, baseline]>) */
static sheaf_node *define_test_locally(const test *test) {
    const sheaf_task *task = &test->tested;
    sheaf_builder *builder = task->builder;
    bool adapts = sheaf_test_adapts(task->recipe);
    sheaf_node *given = SHEAF_PARAMETERS(
        builder, {"weights", task->model->weights_type}, {"round", task->round_type},
        {"test", task->client_type}, {"personal", test->personal_type},
        {sheaf_name_if(adapts, "client"), test->trained.client_type});
    sheaf_visit visit = sheaf_visit_open(task, sheaf_build_field(builder, given, "weights"),
                                         sheaf_build_field(builder, given, "personal"),
                                         sheaf_build_field(builder, given, "round"),
                                         sheaf_build_field(builder, given, "test"));
    return sheaf_build_function(
        builder, "test_locally",
        adapts ? adapt_either_way(test, visit, sheaf_build_field(builder, given, "client"))
               : adapt_and_measure(test, visit, visit.examples));
}

/* (<totals[, baseline]> -> METRICS) */
static sheaf_node *define_conclude(const sheaf_task *task, const sheaf_type *type) {
    sheaf_builder *builder = task->builder;
    sheaf_node *given = sheaf_build_parameter(builder, type);
    sheaf_node *metrics = sheaf_build_call(builder, task->nodes.summarize,
                                           sheaf_build_field(builder, given, "totals"));
    if (task->recipe->evaluation.fine_tunes) {
        sheaf_node *baseline = sheaf_build_call(builder, task->nodes.summarize,
                                                sheaf_build_field(builder, given, "baseline"));
        metrics =
            sheaf_build_joined(builder, metrics, SHEAF_RECORD(builder, {"baseline", baseline}));
    }
    return sheaf_build_function(builder, "conclude", metrics);
}

static sheaf_node *define_test(const test *test) {
    const sheaf_task *task = &test->tested;
    sheaf_builder *builder = task->builder;
    bool adapts = sheaf_test_adapts(task->recipe), personal = task->recipe->personal.value;
    sheaf_node *test_locally = define_test_locally(test);
    sheaf_node *conclude = define_conclude(task, sheaf_result_type(test_locally));
    sheaf_node *given = SHEAF_PARAMETERS(
        builder, {"weights", sheaf_at_server(builder, task->model->weights_type)},
        {"round", sheaf_at_server(builder, task->round_type)},
        {"tests", sheaf_at_clients(builder, task->client_type)},
        {sheaf_name_if(personal, "personal"), sheaf_at_clients(builder, test->personal_type)},
        {sheaf_name_if(adapts, "clients"), sheaf_at_clients(builder, test->trained.client_type)});
    sheaf_node *arguments[] = {
        sheaf_build_broadcast(builder, given, "weights"),
        sheaf_build_broadcast(builder, given, "round"), sheaf_build_field(builder, given, "tests"),
        personal ? sheaf_build_field(builder, given, "personal")
                 : sheaf_build_empty_at_clients(builder, test->personal_type),
        adapts ? sheaf_build_field(builder, given, "clients") : NULL};
    sheaf_node *each =
        sheaf_build_map_with(builder, test_locally, SHEAF_COUNT(arguments) - !adapts, arguments);
    sheaf_node *metrics = SHEAF_MAP(builder, conclude, SHEAF_APPLY(builder, "federated_sum", each));
    return sheaf_build_lambda(builder,
                              SHEAF_RECORD(builder, {"metrics", metrics},
                                           {sheaf_name_if(test->by_client, "client_metrics"),
                                            SHEAF_MAP(builder, conclude, each)}));
}

static const sheaf_type *type_of_personal(const sheaf_task *task) {
    sheaf_node *weights = sheaf_build_parameter(task->builder, task->model->weights_type);
    return sheaf_result_type(
        sheaf_build_lambda(task->builder, sheaf_build_personal(task, weights)));
}

sheaf_status sheaf_compose_test(const sheaf_model *trained, const sheaf_model *tested,
                                const sheaf_recipe *recipe, bool by_client,
                                sheaf_computation **out) {
    sheaf_builder *builder;
    SHEAF_TRY(sheaf_task_check(tested, recipe));
    SHEAF_TRY(sheaf_builder_create(&builder));
    test test = {.tested = sheaf_task_open(builder, tested, recipe), .by_client = by_client};
    test.trained = trained == tested ? test.tested : sheaf_task_open(builder, trained, recipe);
    test.personal_type = type_of_personal(&test.tested);
    sheaf_status status =
        sheaf_builder_finish(builder, test.personal_type ? define_test(&test) : NULL, out);
    sheaf_release(builder);
    return status;
}
