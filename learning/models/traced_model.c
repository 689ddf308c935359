/* Turns a model that is written with variables into a function of its weights, by tracing it. */
#include "computations/tracing/slice.h"
#include "learning/models/model.h"

typedef struct conversion {
    sheaf_forward forward;
    void *state;
    bool training;
    sheaf_tracer *tracers[2]; /* for inference, and for training, whose variables are the weights */
} conversion;

/* The body to trace: (batch, seed -> the result of a pass that has no weights). */
static sheaf_status trace_pass(void *state, sheaf_tracer *tracer, sheaf_node *argument,
                               sheaf_node **out) {
    const conversion *self = state;
    sheaf_builder *builder = tracer->builder;
    sheaf_pass start = {.builder = builder, .tracer = tracer, .training = self->training};
    start.batch = sheaf_build_item(builder, argument, 0);
    start.seed = sheaf_build_item(builder, argument, 1);
    start.trainable = sheaf_build_nothing(builder);
    start.non_trainable = start.local = start.trainable;
    *out = sheaf_build_pass(&start, self->forward, self->state);
    return SHEAF_OK;
}

static sheaf_status check_variables(const sheaf_tracer *tracer, const sheaf_tracer *training) {
    for (size_t i = 0; i < tracer->variables.count; i++) {
        const sheaf_variable *variable = tracer->variables.items[i];
        const sheaf_variable *weight = sheaf_variable_named(training, variable->name);
        if (!weight)
            return sheaf_fail(SHEAF_INVALID,
                              "variable \"%s\" exists in inference, but not in training",
                              variable->name);
        SHEAF_TRY(sheaf_variable_matches(weight, variable->kind, sheaf_variable_type(variable)));
        if (variable->kind == SHEAF_TRAINABLE && variable->current != variable->start)
            return sheaf_fail(SHEAF_INVALID, "a pass cannot assign to \"%s\", which is trainable",
                              variable->name);
    }
    return SHEAF_OK;
}

static sheaf_status trace_both(conversion *self, const sheaf_type *batch) {
    SHEAF_SCOPED sheaf_type *seed = NULL;
    SHEAF_SCOPED sheaf_type *parameter = NULL;
    SHEAF_TRY(sheaf_type_tensor(SHEAF_INT64, 0, NULL, &seed));
    SHEAF_TRY(sheaf_type_struct(2, NULL, (sheaf_type *[]){(sheaf_type *)batch, seed}, &parameter));
    for (size_t i = SHEAF_COUNT(self->tracers); i-- > 0;) {
        self->training = i;
        SHEAF_TRY(sheaf_tracer_run(parameter, trace_pass, self, &self->tracers[i]));
        SHEAF_TRY(check_variables(self->tracers[i], self->tracers[true]));
    }
    return SHEAF_OK;
}

/* The values of the variables of one kind, under their names. */
static sheaf_node *select_kind(sheaf_builder *builder, const sheaf_tracer *tracer,
                               sheaf_node *values, sheaf_trainability kind) {
    size_t count = 0, room = tracer->variables.count;
    const char **names = sheaf_builder_allocate(builder, room, sizeof *names);
    sheaf_node **fields = sheaf_builder_allocate(builder, room, sizeof *fields);
    for (size_t i = 0; names && fields && i < room; i++) {
        if (tracer->variables.items[i]->kind != kind)
            continue;
        names[count] = tracer->variables.items[i]->name;
        fields[count++] = sheaf_build_item(builder, values, i);
    }
    return sheaf_build_struct(builder, count, names, fields);
}

/* The expression of the initial WEIGHTS. `state` is the tracer's initializer. */
static sheaf_node *define_weights(sheaf_slice *slice, void *state) {
    sheaf_builder *builder = slice->builder;
    const sheaf_tracer *tracer = slice->tracer;
    sheaf_node *values = sheaf_build_call(builder, sheaf_build_computation(builder, state), NULL);
    return SHEAF_RECORD(
        builder, {"trainable", select_kind(builder, tracer, values, SHEAF_TRAINABLE)},
        {"non_trainable", select_kind(builder, tracer, values, SHEAF_NON_TRAINABLE)},
        {"local", select_kind(builder, tracer, values, SHEAF_LOCAL)});
}

static sheaf_status compute_weights(sheaf_executor *stack, const sheaf_tracer *tracer,
                                    sheaf_value **out) {
    SHEAF_SCOPED sheaf_computation *initializer = NULL;
    SHEAF_SCOPED sheaf_computation *weights = NULL;
    SHEAF_TRY(sheaf_tracer_initializer(tracer, &initializer));
    SHEAF_TRY(sheaf_slice_compose(tracer, define_weights, initializer, &weights));
    return sheaf_annotate(sheaf_future_wait(sheaf_executor_run(stack, NULL, weights, NULL), out),
                          "the initial weights");
}

static void feed_pass(sheaf_slice *slice, const sheaf_pass *start) {
    sheaf_builder *builder = slice->builder;
    const sheaf_tracer *tracer = slice->tracer;
    sheaf_node *const parts[] = {[SHEAF_TRAINABLE] = start->trainable,
                                 [SHEAF_NON_TRAINABLE] = start->non_trainable,
                                 [SHEAF_LOCAL] = start->local};
    sheaf_slice_feed(slice, tracer->argument, SHEAF_TUPLE(builder, start->batch, start->seed));
    for (size_t i = 0; i < tracer->variables.count; i++) {
        const sheaf_variable *variable = tracer->variables.items[i];
        sheaf_node *weight = sheaf_build_field(builder, parts[variable->kind], variable->name);
        sheaf_slice_feed(slice, variable->start,
                         sheaf_build_widened(builder, weight, sheaf_variable_type(variable)));
    }
}

/* `part` of the weights, as the trace leaves it. */
static sheaf_node *updated(sheaf_slice *slice, sheaf_node *part) {
    sheaf_builder *builder = slice->builder;
    const sheaf_type *type = part->type;
    sheaf_node **fields = sheaf_builder_allocate(builder, type->fields.count, sizeof *fields);
    for (size_t i = 0; fields && i < type->fields.count; i++) {
        const sheaf_variable *variable =
            sheaf_variable_named(slice->tracer, sheaf_names_at(type->fields.names, i));
        fields[i] = variable ? sheaf_slice_copy(slice, variable->current)
                             : sheaf_build_item(builder, part, i);
    }
    sheaf_node *weights =
        sheaf_build_struct_with(builder, type->fields.count, type->fields.names, fields);
    return sheaf_build_widened(builder, weights, type);
}

static sheaf_node *copy_pass(void *state, const sheaf_pass *start) {
    const conversion *self = state;
    sheaf_builder *builder = start->builder;
    sheaf_slice slice = {.tracer = self->tracers[start->training], .builder = builder};
    feed_pass(&slice, start);
    sheaf_node *traced = sheaf_slice_copy(&slice, slice.tracer->result);
    sheaf_node *non_trainable = updated(&slice, start->non_trainable);
    sheaf_node *local = updated(&slice, start->local);
    sheaf_slice_clear(&slice);
    return SHEAF_FORMULA(
        builder,
        "p, non_trainable, local: <loss=p.loss, predictions=p.predictions,"
        "  examples=p.examples, non_trainable=non_trainable, local=local, totals=p.totals>",
        traced, non_trainable, local);
}

static void clear_conversion(conversion *self) {
    sheaf_release(self->tracers[true]);
    sheaf_release(self->tracers[false]);
}

sheaf_status sheaf_model_trace(sheaf_executor *stack, const sheaf_type *batch,
                               sheaf_forward forward, void *user_data, sheaf_model **out) {
    SHEAF_SCOPED_WITH(clear_conversion) conversion self = {.forward = forward, .state = user_data};
    SHEAF_SCOPED sheaf_value *weights = NULL;
    SHEAF_TRY(trace_both(&self, batch));
    SHEAF_TRY(compute_weights(stack, self.tracers[true], &weights));
    return sheaf_model_assemble(weights, batch, copy_pass, &self, out);
}
