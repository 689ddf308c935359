/* Calls, conditionals and loops over the functions of the library, and conditionals over an axis
 * that is computed. */
#include "importers/tensorflow/control_flow.h"
#include "importers/tensorflow/ops/ops.h"

static sheaf_node *call_function(sheaf_lowering *call, const tf_body *function) {
    return sheaf_tf_return(
        call, sheaf_tf_call(tf_call_of(call)->importer, function, inputs_from(call, 0)));
}

static sheaf_node *lower_call(sheaf_lowering *call) {
    return call_function(call, sheaf_tf_function(call, "f"));
}

static sheaf_node *lower_direct_call(sheaf_lowering *call) {
    return call_function(call, sheaf_tf_function_named(tf_call_of(call)->importer->graph,
                                                       tf_call_of(call)->def->op));
}

/* A scalar is true unless it is zero or empty, and any other tensor if it has elements. */
static sheaf_node *truth_of(sheaf_lowering *call, sheaf_node *tensor) {
    if (tensor && tensor->type->kind != SHEAF_TENSOR)
        return SHEAF_REFUSE(call->builder, "expected a tensor as the condition");
    if (rank_of(tensor))
        tensor = APPLY(call, "size", tensor);
    if (dtype_of(tensor) == SHEAF_BOOL)
        return tensor;
    return APPLY(call, "not_equal", tensor, scalar_like(call, 0, tensor));
}

static tf_values take_branch(tf_importer *importer, const void *state, bool taken) {
    sheaf_lowering *call = (sheaf_lowering *)state;
    return sheaf_tf_call(importer, sheaf_tf_function(call, taken ? "then_branch" : "else_branch"),
                         inputs_from(call, 1));
}

static sheaf_node *lower_if(sheaf_lowering *call) {
    return sheaf_tf_return(call, sheaf_tf_branch(tf_call_of(call)->importer,
                                                 truth_of(call, call->in[0]), take_branch, call));
}

/* The cases that the index may still select. One that is out of range takes the last. */
typedef struct cases {
    sheaf_lowering *call;
    sheaf_node *index;
    size_t first, end;
} cases;

static tf_values choose_case(tf_importer *importer, cases remaining);

static tf_values take_half(tf_importer *importer, const void *state, bool taken) {
    cases half = *(const cases *)state;
    *(taken ? &half.end : &half.first) = (half.first + half.end) / 2;
    return choose_case(importer, half);
}

static tf_values choose_case(tf_importer *importer, cases remaining) {
    sheaf_lowering *call = remaining.call;
    if (remaining.end - remaining.first > 1) {
        sheaf_node *middle = number(call, (int64_t)(remaining.first + remaining.end) / 2);
        return sheaf_tf_branch(importer, APPLY(call, "less", remaining.index, middle), take_half,
                               &remaining);
    }
    const char *name = sheaf_tf_list(call, "branches")->func[remaining.first]->name;
    return sheaf_tf_call(importer, sheaf_tf_function_named(importer->graph, name),
                         inputs_from(call, 1));
}

static sheaf_node *lower_case(sheaf_lowering *call) {
    size_t count = sheaf_tf_list(call, "branches")->n_func;
    if (!count)
        return SHEAF_REFUSE(call->builder, "there are no branches");
    cases all = {call, cast(call, call->in[0], SHEAF_UINT32), 0, count};
    return sheaf_tf_return(call, choose_case(tf_call_of(call)->importer, all));
}

/* The loop's condition on `values`, followed by those values. The test may have effects too, so it
 * runs once before the loop, and then at the end of each step. */
static tf_values with_condition(sheaf_lowering *call, tf_values values) {
    tf_values given =
        sheaf_tf_call(tf_call_of(call)->importer, sheaf_tf_function(call, "cond"), values);
    if (given.count != 1) {
        SHEAF_REFUSE(call->builder, "the condition must give one value");
        return (tf_values){0};
    }
    tf_value condition = {
        .node = truth_of(call, sheaf_tf_node_of(tf_call_of(call)->importer, given.items[0]))};
    return sheaf_tf_joined(call->builder, (tf_values){1, &condition}, values);
}

static tf_values take_step(tf_importer *importer, const void *state, tf_values values,
                           sheaf_node *unused) {
    (void)unused;
    sheaf_lowering *call = (sheaf_lowering *)state;
    return with_condition(call, sheaf_tf_call(importer, sheaf_tf_function(call, "body"),
                                              some_of(values, 1, SIZE_MAX)));
}

/* What a body captures comes back as it went in. It is left out of the state, so that a constant
 * stays a constant. */
static bool passes_on(const tf_body *body, size_t index) {
    const tf_vertex *source = index < body->result_count ? body->results[index].source : NULL;
    while (source && source->input_count && source->op == sheaf_tf_op_named("Identity"))
        source = source->edges[0].source;
    return index < body->argument_count && source == &body->vertices[index];
}

static sheaf_node *lower_while(sheaf_lowering *call) {
    const tf_body *body = sheaf_tf_function(call, "body");
    tf_values initial = with_condition(call, inputs_from(call, 0));
    bool *is_fixed = sheaf_builder_allocate(call->builder, initial.count, sizeof *is_fixed);
    if (!is_fixed)
        return NULL;
    for (size_t i = 1; i < initial.count; i++)
        is_fixed[i] = passes_on(body, i - 1);
    tf_values last =
        sheaf_tf_while(tf_call_of(call)->importer, &(tf_loop){initial, is_fixed, take_step, call});
    return sheaf_tf_return(call, some_of(last, 1, SIZE_MAX));
}

/* The axes that a computed axis may still be: those from `first` on. */
typedef struct axes {
    sheaf_lowering *call;
    size_t input, first, rank;
    sheaf_node *chosen;
} axes;

static tf_values choose_axis(tf_importer *importer, axes remaining);

static tf_values take_axis(tf_importer *importer, const void *state, bool taken) {
    axes remaining = *(const axes *)state;
    if (!taken) {
        remaining.first++;
        return choose_axis(importer, remaining);
    }
    sheaf_lowering *call = remaining.call;
    call->in[remaining.input] =
        sheaf_build_materialized(call->builder, int64(call, (int64_t)remaining.first));
    return sheaf_tf_fields(call->builder,
                           SHEAF_TUPLE(call->builder, tf_call_of(call)->op->lower(call)));
}

static tf_values choose_axis(tf_importer *importer, axes remaining) {
    sheaf_node *is_first = APPLY(remaining.call, "equal", remaining.chosen,
                                 number(remaining.call, (int64_t)remaining.first));
    if (remaining.first + 1 == remaining.rank)
        return take_axis(importer, &remaining, true);
    return sheaf_tf_branch(importer, is_first, take_axis, &remaining);
}

bool sheaf_tf_try_each_axis(sheaf_lowering *call, size_t index, size_t rank) {
    sheaf_node *given = call->in[index];
    if (sheaf_static_count(given) != 1 || sheaf_static_integer_at(given, 0).is_known || !rank)
        return false;
    sheaf_node *axis =
        APPLY(call, "gather", sheaf_lower_computed_axes(call, given, rank), number(call, 0));
    sheaf_tf_return(call,
                    choose_axis(tf_call_of(call)->importer, (axes){call, index, 0, rank, axis}));
    return true;
}

/* Both outputs are the input. What uses one is under its condition. */
static sheaf_node *lower_switch(sheaf_lowering *call) {
    tf_values data = some_of(inputs_from(call, 0), 0, 1);
    return sheaf_tf_return(call, sheaf_tf_joined(call->builder, data, data));
}

const tf_op sheaf_tf_direct_call = {"a call", "a*", .lower = lower_direct_call};

const tf_op sheaf_tf_control_ops[] = {
    {"Case", "ia*", lower_case, .attributes = "branches"},
    {"Enter", "a", sheaf_tf_lower_identity, .attributes = "frame_name is_constant",
     .flow = TF_ENTER},
    {"Exit", "a", .flow = TF_EXIT},
    {"If", "ta*", lower_if, .attributes = "then_branch else_branch"},
    {"LoopCond", "t", sheaf_tf_lower_identity, .flow = TF_LOOP_TEST},
    {"Merge", "aa*", .outputs = "output value_index", .flow = TF_MERGE},
    {"NextIteration", "a", sheaf_tf_lower_identity, .flow = TF_NEXT_ITERATION},
    {"PartitionedCall", "a*", lower_call, .attributes = "f"},
    {"StatefulPartitionedCall", "a*", lower_call, .attributes = "f"},
    {"StatelessCase", "ia*", lower_case, .attributes = "branches"},
    {"StatelessIf", "ta*", lower_if, .attributes = "then_branch else_branch"},
    {"StatelessWhile", "a*", lower_while, .attributes = "cond body"},
    {"Switch", "aa", lower_switch, .outputs = "output_false output_true", .flow = TF_SWITCH},
    {"While", "a*", lower_while, .attributes = "cond body"},
    {0},
};
