/* Variables, the optimizers that update them, and tables. */
#include "importers/tensorflow/ops/ops.h"

/* The shared name that asks for a new resource each time. */
#define ANONYMOUS "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

/* "CONTAINER/NAME" or "NAME"; or NULL, if it has none. */
static const char *shared_name(sheaf_lowering *call, bool shares_node_name) {
    sheaf_string container = sheaf_tf_string(call, "container");
    sheaf_string own = sheaf_tf_string(call, "shared_name");
    /* A node of the graph itself runs twice, to initialize and to compute, and is one resource. */
    if (!own.size && (shares_node_name || !tf_call_of(call)->importer->depth))
        own = text_of(call->node_name);
    if (sheaf_string_is(own, ANONYMOUS))
        own = text_of(tf_call_of(call)->importer->depth ? NULL : call->node_name);
    char *name = sheaf_builder_allocate(call->builder, container.size + own.size + 2, 1);
    if (!name || !own.size)
        return NULL;
    char *end = mempcpy(name, container.bytes, container.size);
    if (container.size)
        *end++ = '/';
    memcpy(end, own.bytes, own.size);
    return name;
}

tf_resource *sheaf_tf_resource(sheaf_lowering *call, tf_resource_kind kind, bool shares_node_name) {
    tf_importer *importer = tf_call_of(call)->importer;
    const char *name = shared_name(call, shares_node_name);
    sheaf_builder_spend(call->builder, importer->resources.count / 64);
    for (size_t i = 0; name && i < importer->resources.count; i++) {
        tf_resource *known = importer->resources.items[i];
        if (known->kind == kind && known->name && !strcmp(known->name, name))
            return known;
    }
    return sheaf_tf_new_resource(importer, kind, name);
}

enum generation {
    RESOURCE,
    REFERENCE /* TensorFlow 1's */
};

static sheaf_node *lower_variable(sheaf_lowering *call) {
    tf_resource *variable = sheaf_tf_resource(call, TF_VARIABLE, true);
    if (!variable)
        return NULL;
    variable->is_reference = variant_of(call) == REFERENCE;
    sheaf_type *type = NULL;
    if (sheaf_tf_declared_shape(tf_call_of(call)->def))
        variable->declared = sheaf_keep_type(
            call->builder, sheaf_tf_declared_type(tf_call_of(call)->def, &type), &type);
    return sheaf_tf_return_one(call, (tf_value){.resource = variable});
}

static sheaf_node *read_input(sheaf_lowering *call, size_t index) {
    return sheaf_tf_read(tf_call_of(call)->importer, tf_call_of(call)->values[index].resource);
}

static sheaf_node *lower_read(sheaf_lowering *call) {
    return read_input(call, 0);
}

static sheaf_node *lower_variable_shape(sheaf_lowering *call) {
    return cast(call, APPLY(call, "shape", read_input(call, 0)),
                sheaf_tf_dtype(call, "out_type", SHEAF_INT32));
}

static sheaf_node *lower_is_initialized(sheaf_lowering *call) {
    return sheaf_build_scalar(call->builder, SHEAF_BOOL,
                              tf_call_of(call)->values[0].resource->value != NULL);
}

/* An op on a variable of TensorFlow 1 gives that variable. */
static sheaf_node *assign(sheaf_lowering *call, sheaf_node *value) {
    tf_resource *variable = tf_call_of(call)->values[0].resource;
    variable->value = value;
    return variable->is_reference ? sheaf_tf_lower_identity(call) : NULL;
}

static sheaf_node *lower_assign(sheaf_lowering *call) {
    const tf_resource *variable = tf_call_of(call)->values[0].resource;
    sheaf_node *value = call->in[1];
    if (variable->declared && variable->declared->tensor.dtype != dtype_of(value))
        return SHEAF_REFUSE(call->builder, "cannot assign %s to a variable of type %s",
                            sheaf_label(value->type).text, sheaf_label(variable->declared).text);
    if (variable->value && sheaf_tf_flag(call, "validate_shape", variable->is_reference) &&
        (sheaf_static_count(value) < 0 || !sheaf_type_equal(value->type, variable->value->type)))
        value = APPLY(call, "same_shape", value, variable->value);
    return assign(call, value);
}

/* The formula sees the values of the variables, which are the first inputs, and gives new ones. */
static sheaf_node *update(sheaf_lowering *call, const char *formula) {
    size_t count = strspn(tf_call_of(call)->op->inputs, "v");
    for (size_t i = 0; i < count; i++)
        call->in[i] = read_input(call, i);
    sheaf_dtype dtype = dtype_of(call->in[0]);
    for (size_t i = 0; i < call->count; i++)
        if (is_in(call->in[i], SHEAF_HALVES))
            call->in[i] = cast(call, call->in[i], SHEAF_FLOAT32);
    sheaf_node *next = sheaf_lower_formula(call, formula, call->count, call->in);
    if (count == 1)
        return assign(call, cast(call, next, dtype));
    for (size_t i = 0; i < count; i++)
        tf_call_of(call)->values[i].resource->value =
            cast(call, sheaf_build_item(call->builder, next, i), dtype);
    return NULL;
}

/* A second formula may follow a `|`, for Nesterov's momentum. */
static sheaf_node *lower_update(sheaf_lowering *call) {
    sheaf_string other = text_of(tf_call_of(call)->op->text), formula = take_word(&other, '|');
    if (sheaf_tf_flag(call, "use_nesterov", false) && other.size)
        formula = other;
    char *text = sheaf_builder_allocate(call->builder, formula.size + 1, 1);
    return text ? update(call, memcpy(text, formula.bytes, formula.size)) : NULL;
}

static sheaf_node *lower_gather(sheaf_lowering *call) {
    int64_t batch_rank = sheaf_tf_integer(call, "batch_dims", 0);
    if (batch_rank < 0)
        batch_rank += (int64_t)rank_of(call->in[1]);
    return sheaf_lower_gather(call, read_input(call, 0), call->in[1], batch_rank, batch_rank);
}

static sheaf_node *lower_overwrite(sheaf_lowering *call) {
    return assign(call, sheaf_lower_overwrite(call, read_input(call, 0), call->in[1], call->in[2]));
}

static sheaf_node *lower_table(sheaf_lowering *call) {
    bool shares_node_name = sheaf_tf_flag(call, "use_node_name_sharing", false);
    return sheaf_tf_return_one(
        call, (tf_value){.resource = sheaf_tf_resource(call, TF_TABLE, shares_node_name)});
}

static sheaf_node *lower_fill_table(sheaf_lowering *call) {
    return assign(call, SHEAF_TUPLE(call->builder, call->in[1], call->in[2]));
}

static sheaf_node *lower_look_up(sheaf_lowering *call) {
    return FORMULA(call, "table, keys, fallback: lookup(table[0], table[1], keys, fallback)",
                   read_input(call, 0), call->in[1], call->in[2]);
}

static sheaf_node *lower_table_size(sheaf_lowering *call) {
    return FORMULA(call, "table: cast(size(table[0]), int64)", read_input(call, 0));
}

#define UPDATE(name, inputs, formula)                                                              \
    { name, inputs, lower_update, formula, .attributes = "update_slots=true" }
#define WITH_NESTEROV(name, inputs, start, plain, nesterov)                                        \
    { name, inputs, lower_update, start plain "|" start nesterov, .attributes = "use_nesterov" }

#define ADD "v, x: v + same_shape(x, v)"
#define SUBTRACT "v, x: v - same_shape(x, v)"
#define DESCEND "w, rate, g: w - rate * same_shape(g, w)"
#define SHARING "container shared_name"

const tf_op sheaf_tf_resource_ops[] = {
    {"VarHandleOp", "", lower_variable, .attributes = SHARING " shape", .variant = RESOURCE},
    {"VariableV2", "", lower_variable, .attributes = SHARING " shape", .variant = REFERENCE},
    {"ReadVariableOp", "v", .lower = lower_read},
    {"VariableShape", "v", .lower = lower_variable_shape},
    {"VarIsInitializedOp", "v", .lower = lower_is_initialized},
    {"Assign", "vt", lower_assign, .attributes = "validate_shape"},
    {"AssignVariableOp", "vt", lower_assign, .attributes = "validate_shape"},
    UPDATE("AssignAdd", "vt", ADD),
    UPDATE("AssignAddVariableOp", "vt", ADD),
    UPDATE("AssignSub", "vt", SUBTRACT),
    UPDATE("AssignSubVariableOp", "vt", SUBTRACT),
    {"ResourceGather", "vi", lower_gather, .attributes = "batch_dims"},
    UPDATE("ResourceScatterAdd", "vit",
           "v, i, x: scatter_add(v, i, broadcast_like(x, gather(v, i)))"),
    UPDATE("ResourceScatterSub", "vit",
           "v, i, x: scatter_add(v, i, broadcast_like(-x, gather(v, i)))"),
    {"ResourceScatterUpdate", "vit", .lower = lower_overwrite},

    UPDATE("ApplyGradientDescent", "vtt", DESCEND),
    UPDATE("ResourceApplyGradientDescent", "vtt", DESCEND),
    WITH_NESTEROV("ResourceApplyMomentum", "vvttt",
                  "w, m, rate, g, momentum: let m = m * momentum + g in ", "<w - rate * m, m>",
                  "<w - (rate * g + rate * momentum * m), m>"),
    WITH_NESTEROV("ResourceApplyKerasMomentum", "vvttt",
                  "w, m, rate, g, momentum: let m = m * momentum - rate * g in ", "<w + m, m>",
                  "<w + (m * momentum - rate * g), m>"),
    WITH_NESTEROV(
        "ResourceSparseApplyKerasMomentum", "vvttit",
        "w, m, rate, g, i, momentum: let old = gather(m, i), new = old * momentum - rate * g, "
        "m = scatter_add(scatter_add(m, i, -old), i, new) in ",
        "<scatter_add(w, i, new), m>", "<scatter_add(w, i, new * momentum - rate * g), m>"),
    WITH_NESTEROV(
        "ResourceApplyAdam", "vvvttttttt",
        "w, m, v, power1, power2, rate, beta1, beta2, epsilon, g: "
        "let rate = rate * sqrt(1 - power2) / (1 - power1), m = m + (g - m) * (1 - beta1), "
        "v = v + (square(g) - v) * (1 - beta2) in ",
        "<w - m * rate / (sqrt(v) + epsilon), m, v>",
        "<w - (g * (1 - beta1) + beta1 * m) * rate / (sqrt(v) + epsilon), m, v>"),
    UPDATE("ResourceApplyAdaMax", "vvvtttttt",
           "w, m, v, power1, rate, beta1, beta2, epsilon, g: "
           "let m = m + (g - m) * (1 - beta1), v = maximum(beta2 * v, abs(g)) "
           "in <w - rate / (1 - power1) * (m / (v + epsilon)), m, v>"),
    UPDATE(
        "ResourceApplyAdagradV2", "vvttt",
        "w, v, rate, epsilon, g: let v = v + square(g) in <w - rate * g / (sqrt(v) + epsilon), v>"),
    UPDATE("ResourceApplyAdadelta", "vvvtttt",
           "w, v, u, rate, rho, epsilon, g: let v = v * rho + square(g) * (1 - rho), "
           "step = sqrt(u + epsilon) / sqrt(v + epsilon) * g "
           "in <w - rate * step, v, u * rho + square(step) * (1 - rho)>"),
    UPDATE("ResourceApplyRMSProp", "vvvttttt",
           "w, v, m, rate, rho, momentum, epsilon, g: let v = v + (square(g) - v) * (1 - rho), "
           "m = m * momentum + rate * g / sqrt(v + epsilon) in <w - m, v, m>"),

    {"HashTableV2", "", lower_table, .attributes = SHARING " use_node_name_sharing"},
    {"InitializeTableV2", "htt", .lower = lower_fill_table},
    {"LookupTableFindV2", "htt", .lower = lower_look_up},
    {"LookupTableImportV2", "htt", .lower = lower_fill_table},
    {"LookupTableSizeV2", "h", .lower = lower_table_size},
    {0},
};
