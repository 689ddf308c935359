/* Constants, placeholders, and the ops that pass a value on. */
#include "importers/tensorflow/ops/ops.h"

static sheaf_node *build_tensor(sheaf_lowering *call, sheaf_dtype dtype, size_t rank,
                                const int64_t *sizes, sheaf_proto_elements elements) {
    SHEAF_SCOPED sheaf_value *tensor = NULL;
    if (!sheaf_builder_check(call->builder,
                             sheaf_tensor_from_proto(dtype, rank, sizes, elements, &tensor)))
        return NULL;
    return sheaf_build_literal(call->builder, tensor);
}

/* A list that is too short repeats its last element, or is zeros if it is empty. Ops do the
 * repeating, so that a small message cannot take much memory before the program runs. */
sheaf_node *sheaf_tf_build_constant(sheaf_lowering *call, const tf_constant *constant) {
    sheaf_builder *builder = call->builder;
    sheaf_dtype dtype = constant->dtype;
    size_t rank = constant->rank, count = constant->count;
    const int64_t *sizes = constant->sizes;
    sheaf_proto_elements elements = constant->elements;
    int64_t given = (int64_t)constant->given;
    if (constant->given >= count)
        return build_tensor(call, dtype, rank, sizes, elements);
    sheaf_node *shape = sheaf_build_sizes(builder, rank, sizes);
    if (given <= 1)
        return APPLY(call, "broadcast_to",
                     given ? build_tensor(call, dtype, 0, NULL, elements)
                           : sheaf_build_scalar(builder, dtype, 0),
                     shape);
    sheaf_node *places = APPLY(call, "minimum", APPLY(call, "arange", int64(call, (int64_t)count)),
                               number(call, given - 1));
    return APPLY(call, "reshape",
                 APPLY(call, "gather", build_tensor(call, dtype, 1, &given, elements), places),
                 shape);
}

static sheaf_node *lower_constant(sheaf_lowering *call) {
    const Sheaf__TensorProto *tensor = sheaf_tf_tensor(call, "value");
    /* A serialized dataset names its generator or its cache, which no op here reads. */
    if (tensor && tensor->dtype == SHEAF__DATA_TYPE__DT_RESOURCE)
        return sheaf_tf_return_one(call, (tf_value){0});
    tf_constant constant;
    if (!tensor || !sheaf_builder_check(call->builder, sheaf_tf_constant_read(tensor, &constant)))
        return NULL;
    return sheaf_tf_build_constant(call, &constant);
}

static sheaf_node *lower_placeholder(sheaf_lowering *call) {
    return SHEAF_REFUSE(call->builder, "it is needed, but nothing is fed to it");
}

static sheaf_node *lower_all_inputs(sheaf_lowering *call) {
    return sheaf_tf_return(call, inputs_from(call, 0));
}

static sheaf_node *lower_nothing(sheaf_lowering *call) {
    (void)call;
    return NULL;
}

static sheaf_node *lower_ensure_shape(sheaf_lowering *call) {
    const Sheaf__TensorShapeProto *shape = sheaf_tf_declared_shape(tf_call_of(call)->def);
    int64_t sizes[SHEAF_MAX_RANK];
    size_t rank = 0;
    if (!shape || !sheaf_builder_check(call->builder, sheaf_tf_shape_read(shape, sizes, &rank)))
        return call->in[0];
    return APPLY(call, "ensure_shape", call->in[0], sheaf_build_sizes(call->builder, rank, sizes));
}

static sheaf_node *lower_check_numerics(sheaf_lowering *call) {
    return sheaf_lower_require(call, call->in[0], APPLY(call, "isfinite", call->in[0]),
                               "a tensor has NaN or infinite values");
}

/* Its message is the constant strings among its data. */
static sheaf_node *lower_assert(sheaf_lowering *call) {
    sheaf_text text = {0};
    sheaf_text_put(&text, "an assertion failed");
    for (size_t i = 1; i < call->count; i++) {
        const sheaf_node *datum = call->in[i];
        if (!is_literal(datum) || !sheaf_type_accepts_tensor(datum->type, SHEAF_STR, 0, NULL))
            continue;
        const sheaf_string *string = datum->detail.value->tensor.elements;
        sheaf_text_put(&text, string->size ? " | " : "");
        sheaf_text_write(&text, string->bytes, string->size);
    }
    SHEAF_SCOPED char *message = NULL;
    tf_resource *checks = &tf_call_of(call)->importer->checks;
    if (sheaf_builder_check(call->builder, sheaf_text_finish(&text, &message)))
        checks->value = sheaf_lower_require(call, checks->value, call->in[0], message);
    return NULL;
}

const tf_op sheaf_tf_source_ops[] = {
    {"Assert", "ta*", .lower = lower_assert},
    {"CheckNumerics", "n", lower_check_numerics, .attributes = "message"},
    {"Const", "", lower_constant, .attributes = "value", .flow = TF_PASSES},
    {"EnsureShape", "t", lower_ensure_shape, .attributes = "shape"},
    {"Identity", "a", sheaf_tf_lower_identity, .flow = TF_PASSES},
    {"IdentityN", "a*", .lower = lower_all_inputs},
    {"NoOp", "", lower_nothing, .flow = TF_PASSES},
    {"Placeholder", "", lower_placeholder, .attributes = "shape"},
    {"PlaceholderWithDefault", "a", sheaf_tf_lower_identity, .attributes = "shape"},
    {"PreventGradient", "a", sheaf_tf_lower_identity, .attributes = "message"},
    {"Snapshot", "a", .lower = sheaf_tf_lower_identity},
    {"StopGradient", "a", .lower = sheaf_tf_lower_identity},
    {"_Retval", "a", sheaf_tf_lower_identity, .attributes = "index"},
    {0},
};
