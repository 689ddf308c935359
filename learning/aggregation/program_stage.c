/* A stage that is a user's program. It is the last stage if its function takes `updates`, and
 * otherwise runs at each client. */
#include "learning/aggregation/stage.h"
#include "learning/arithmetic.h"
#include "learning/programs/prelude.h"
#include "learning/programs/program.h"

typedef struct parsed {
    sheaf_user_function next, conclude;
    sheaf_node *start;
    sheaf_node *weights; /* the server's, of the tensors that updates have */
    const sheaf_type *matrix_type;
} parsed;

static parsed parse(const sheaf_stage_call *call) {
    sheaf_builder *builder = call->builder;
    const sheaf_program *program = call->stage->options;
    sheaf_node *weights =
        call->weights ? call->weights : sheaf_build_zeros(builder, call->model->weights_type);
    sheaf_prelude prelude = sheaf_model_prelude(builder, call->model, call->update_type, weights);
    sheaf_result_slot slots[] = {
        {"next", .required = true}, {.name = "start"}, {.name = "conclude"}, {0}};
    sheaf_program_unpack(builder, program, prelude.definitions, slots);
    return (parsed){
        .next = {builder, program, "a stage", slots[0].node},
        .start = slots[1].node,
        .conclude = {builder, program, "conclude", slots[2].node},
        .weights = sheaf_build_part_like(builder, sheaf_build_field(builder, weights, "trainable"),
                                         call->update_type),
        .matrix_type = sheaf_prelude_find_type(&prelude, "Matrix"),
    };
}

static sheaf_node *start(sheaf_stage_call *call) {
    parsed stage = parse(call);
    bool only_at_server = !sheaf_user_function_parameter(&stage.next, "state") &&
                          sheaf_user_function_parameter(&stage.conclude, "state");
    return sheaf_user_function_initial_state(only_at_server ? &stage.conclude : &stage.next,
                                             stage.start, stage.weights);
}

/* What every function of a stage may take, after its own parameters. */
#define COMMON_PARAMETERS(call, stage)                                                             \
    {"weights", (stage).weights}, {"round", (call)->round}, {"seed", (call)->seed},                \
        {"state", (call)->state}, {                                                                \
        0                                                                                          \
    }

static sheaf_node *transform(sheaf_stage_call *call, sheaf_node *update) {
    sheaf_builder *builder = call->builder;
    parsed stage = parse(call);
    const sheaf_named_node available[] = {{"update", update},
                                          {"examples", call->examples},
                                          {"id", call->id},
                                          COMMON_PARAMETERS(call, stage)};
    sheaf_result_slot given[] = {{"update", call->update_type, .required = true},
                                 {"keep", .type = sheaf_scalar_type(builder, SHEAF_BOOL)},
                                 {.name = "metrics"},
                                 {0}};
    if (!sheaf_user_function_unpack(&stage.next, sheaf_user_function_call(&stage.next, available),
                                    given) ||
        !sheaf_user_function_check_metrics(&stage.next, sheaf_node_type(given[2].node)))
        return NULL;
    if (given[1].node)
        call->kept = SHEAF_APPLY(builder, "logical_and", call->kept, given[1].node);
    if (given[2].node)
        call->measures = sheaf_build_cast(builder, given[2].node, SHEAF_FLOAT64);
    call->kept = sheaf_build_all_finite(builder, given[0].node, call->kept);
    return given[0].node;
}

static sheaf_result_slot state_slot(const sheaf_stage_call *call,
                                    const sheaf_user_function *function) {
    return (sheaf_result_slot){"state", sheaf_node_type(call->state),
                               .required = sheaf_user_function_parameter(function, "state")};
}

static void take_state_and_metrics(sheaf_stage_call *call, const sheaf_user_function *function,
                                   const sheaf_result_slot *state,
                                   const sheaf_result_slot *metrics) {
    call->state = state->node ? state->node : call->state;
    if (sheaf_user_function_check_metrics(function, sheaf_node_type(metrics->node)))
        call->metrics = metrics->node;
}

static void conclude(sheaf_stage_call *call) {
    sheaf_builder *builder = call->builder;
    parsed stage = parse(call);
    call->metrics = sheaf_build_cast(
        builder, sheaf_build_with_scalar(builder, "divide", call->measures, call->count),
        SHEAF_FLOAT32);
    if (!stage.conclude.node)
        return;
    const sheaf_named_node available[] = {
        {"metrics", call->metrics}, {"count", call->count}, COMMON_PARAMETERS(call, stage)};
    sheaf_result_slot given[] = {state_slot(call, &stage.conclude), {.name = "metrics"}, {0}};
    if (sheaf_user_function_unpack(&stage.conclude,
                                   sheaf_user_function_call(&stage.conclude, available), given))
        take_state_and_metrics(call, &stage.conclude, &given[0], &given[1]);
}

/* A sequence of each client's field `name`, perhaps as a vector. */
static sheaf_node *column(sheaf_builder *builder, sheaf_node *clients, const char *name,
                          bool flat) {
    sheaf_node *client = sheaf_build_parameter(builder, clients->type->element);
    sheaf_node *field = sheaf_build_field(builder, client, name);
    sheaf_node *pick =
        sheaf_build_lambda(builder, flat ? SHEAF_APPLY(builder, "to_vector", field) : field);
    return SHEAF_APPLY(builder, "sequence_map", pick, clients);
}

static sheaf_node *combine(sheaf_stage_call *call, sheaf_node *clients) {
    sheaf_builder *builder = call->builder;
    parsed stage = parse(call);
    if (sheaf_builder_status(builder))
        return NULL;
    bool flat = stage.matrix_type &&
                sheaf_user_function_parameter(&stage.next, "updates")->kind == SHEAF_TENSOR;
    sheaf_node *updates = column(builder, clients, "update", flat);
    const sheaf_named_node available[] = {
        {"updates", flat ? sheaf_build_stacked(builder, updates) : updates},
        {"examples", sheaf_build_stacked(builder, column(builder, clients, "examples", false))},
        {"ids", sheaf_build_stacked(builder, column(builder, clients, "id", false))},
        {"count", call->count},
        COMMON_PARAMETERS(call, stage)};
    sheaf_result_slot given[] = {{"update", call->update_type, .required = true},
                                 state_slot(call, &stage.next),
                                 {.name = "metrics"},
                                 {0}};
    if (sheaf_user_function_unpack(&stage.next, sheaf_user_function_call(&stage.next, available),
                                   given))
        take_state_and_metrics(call, &stage.next, &given[1], &given[2]);
    return given[0].node;
}

static const sheaf_stage_kind *choose(sheaf_stage_call *call) {
    static const sheaf_stage_kind at_clients = {
        .start = start, .transform = transform, .conclude = conclude, .reads_weights = true};
    static const sheaf_stage_kind last = {
        .start = start, .combine = combine, .reads_weights = true};
    parsed stage = parse(call);
    bool is_last = sheaf_user_function_parameter(&stage.next, "updates");
    if (is_last && stage.conclude.node)
        SHEAF_PROGRAM_FAIL(
            call->builder, stage.next.program,
            "a stage that takes updates has no conclude: next gives its state and metrics");
    if (sheaf_builder_status(call->builder))
        return NULL;
    return is_last ? &last : &at_clients;
}

sheaf_status sheaf_read_program_stage(sheaf_aggregator_stage *stage) {
    static const sheaf_stage_kind undecided = {
        .start = start, .choose = choose, .reads_weights = true};
    sheaf_program *program;
    SHEAF_TRY(sheaf_program_open(stage->place, &program));
    stage->kind = &undecided;
    stage->options = program;
    stage->name = program->name;
    return SHEAF_OK;
}
