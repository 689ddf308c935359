#include "learning/aggregation/program.h"

#include "learning/aggregation/screening.h"
#include "learning/arithmetic.h"
#include "learning/programs/signature.h"
#include "learning/programs/vocabulary.h"

typedef struct parsed {
    sheaf_user_routine next, conclude;
    sheaf_node *start;
    sheaf_node *weights; /* the server's, of the tensors that updates have */
    const sheaf_type *matrix_type;
} parsed;

static parsed parse(const sheaf_stage_step *step) {
    sheaf_builder *builder = step->builder;
    const sheaf_program *program = step->stage->settings;
    sheaf_node *weights =
        step->weights ? step->weights : sheaf_build_zeros(builder, step->model->weights_type);
    sheaf_vocabulary words =
        sheaf_model_vocabulary(builder, step->model, step->update_type, weights);
    sheaf_result_slot slots[] = {
        {"next", .required = true}, {.name = "start"}, {.name = "conclude"}, {0}};
    sheaf_program_unpack(builder, program, words.definitions, slots);
    return (parsed){
        .next = {builder, program, "a stage", slots[0].node},
        .start = slots[1].node,
        .conclude = {builder, program, "conclude", slots[2].node},
        .weights = sheaf_build_part_like(builder, sheaf_build_field(builder, weights, "trainable"),
                                         step->update_type),
        .matrix_type = sheaf_vocabulary_find(&words, "Matrix"),
    };
}

static sheaf_node *start(sheaf_stage_step *step) {
    parsed stage = parse(step);
    bool only_at_server = !sheaf_user_routine_parameter(&stage.next, "state") &&
                          sheaf_user_routine_parameter(&stage.conclude, "state");
    return sheaf_user_routine_first_state(only_at_server ? &stage.conclude : &stage.next,
                                          stage.start, stage.weights);
}

/* What every function of a stage may take, after its own parameters. */
#define COMMON_OFFERS(step, stage)                                                                 \
    {"weights", (stage).weights}, {"round", (step)->round}, {"seed", (step)->seed},                \
        {"state", (step)->state}, {                                                                \
        0                                                                                          \
    }

static sheaf_node *transform(sheaf_stage_step *step, sheaf_node *update) {
    sheaf_builder *builder = step->builder;
    parsed stage = parse(step);
    const sheaf_named_node offers[] = {{"update", update},
                                       {"examples", step->examples},
                                       {"id", step->id},
                                       COMMON_OFFERS(step, stage)};
    sheaf_result_slot given[] = {{"update", step->update_type, .required = true},
                                 {"keep", .type = sheaf_scalar_type(builder, SHEAF_BOOL)},
                                 {.name = "metrics"},
                                 {0}};
    if (!sheaf_user_routine_unpack(&stage.next, sheaf_user_routine_call(&stage.next, offers),
                                   given) ||
        !sheaf_user_routine_check_metrics(&stage.next, sheaf_node_type(given[2].node)))
        return NULL;
    if (given[1].node)
        step->kept = SHEAF_APPLY(builder, "logical_and", step->kept, given[1].node);
    if (given[2].node)
        step->measures = sheaf_build_cast(builder, given[2].node, SHEAF_FLOAT64);
    step->kept = sheaf_build_all_finite(builder, given[0].node, step->kept);
    return given[0].node;
}

static sheaf_result_slot state_slot(const sheaf_stage_step *step,
                                    const sheaf_user_routine *routine) {
    return (sheaf_result_slot){"state", sheaf_node_type(step->state),
                               .required = sheaf_user_routine_parameter(routine, "state")};
}

static void take_state_and_metrics(sheaf_stage_step *step, const sheaf_user_routine *routine,
                                   const sheaf_result_slot *state,
                                   const sheaf_result_slot *metrics) {
    step->state = state->node ? state->node : step->state;
    if (sheaf_user_routine_check_metrics(routine, sheaf_node_type(metrics->node)))
        step->metrics = metrics->node;
}

static void conclude(sheaf_stage_step *step) {
    sheaf_builder *builder = step->builder;
    parsed stage = parse(step);
    step->metrics = sheaf_build_cast(
        builder, sheaf_build_with_scalar(builder, "divide", step->measures, step->count),
        SHEAF_FLOAT32);
    if (!stage.conclude.node)
        return;
    const sheaf_named_node offers[] = {
        {"metrics", step->metrics}, {"count", step->count}, COMMON_OFFERS(step, stage)};
    sheaf_result_slot given[] = {state_slot(step, &stage.conclude), {.name = "metrics"}, {0}};
    if (sheaf_user_routine_unpack(&stage.conclude, sheaf_user_routine_call(&stage.conclude, offers),
                                  given))
        take_state_and_metrics(step, &stage.conclude, &given[0], &given[1]);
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

static sheaf_node *combine(sheaf_stage_step *step, sheaf_node *clients) {
    sheaf_builder *builder = step->builder;
    parsed stage = parse(step);
    if (sheaf_builder_status(builder))
        return NULL;
    bool flat = stage.matrix_type &&
                sheaf_user_routine_parameter(&stage.next, "updates")->kind == SHEAF_TENSOR;
    sheaf_node *updates = column(builder, clients, "update", flat);
    const sheaf_named_node offers[] = {
        {"updates", flat ? sheaf_build_stacked(builder, updates) : updates},
        {"examples", sheaf_build_stacked(builder, column(builder, clients, "examples", false))},
        {"ids", sheaf_build_stacked(builder, column(builder, clients, "id", false))},
        {"count", step->count},
        COMMON_OFFERS(step, stage)};
    sheaf_result_slot given[] = {{"update", step->update_type, .required = true},
                                 state_slot(step, &stage.next),
                                 {.name = "metrics"},
                                 {0}};
    if (sheaf_user_routine_unpack(&stage.next, sheaf_user_routine_call(&stage.next, offers), given))
        take_state_and_metrics(step, &stage.next, &given[1], &given[2]);
    return given[0].node;
}

static const sheaf_stage_kind *choose(sheaf_stage_step *step) {
    static const sheaf_stage_kind at_clients = {
        .start = start, .transform = transform, .conclude = conclude, .reads_weights = true};
    static const sheaf_stage_kind last = {
        .start = start, .combine = combine, .reads_weights = true};
    parsed stage = parse(step);
    bool is_last = sheaf_user_routine_parameter(&stage.next, "updates");
    if (is_last && stage.conclude.node)
        SHEAF_BLAME(step->builder, stage.next.program,
                    "a stage that takes updates has no conclude: next gives its state and metrics");
    if (sheaf_builder_status(step->builder))
        return NULL;
    return is_last ? &last : &at_clients;
}

sheaf_status sheaf_read_program_stage(sheaf_aggregator_stage *stage) {
    static const sheaf_stage_kind undecided = {
        .start = start, .choose = choose, .reads_weights = true};
    sheaf_program *program;
    SHEAF_TRY(sheaf_program_open(stage->place, &program));
    stage->kind = &undecided;
    stage->settings = program;
    stage->name = program->name;
    return SHEAF_OK;
}
