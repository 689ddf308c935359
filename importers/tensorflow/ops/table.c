/* Finds an op's row by name, and has the functions that many rows share. */
#include "importers/tensorflow/ops/ops.h"

static const tf_op *const families[] = {
    sheaf_tf_source_ops,  sheaf_tf_math_ops,     sheaf_tf_reduction_ops, sheaf_tf_shape_ops,
    sheaf_tf_layout_ops,  sheaf_tf_slice_ops,    sheaf_tf_indexing_ops,  sheaf_tf_network_ops,
    sheaf_tf_image_ops,   sheaf_tf_random_ops,   sheaf_tf_resource_ops,  sheaf_tf_control_ops,
    sheaf_tf_dataset_ops, sheaf_tf_iterator_ops, sheaf_tf_list_ops,      sheaf_tf_string_ops,
    sheaf_tf_matrix_ops,
};

const tf_op *sheaf_tf_op_named(const char *name) {
    for (size_t i = 0; i < SHEAF_COUNT(families); i++)
        for (const tf_op *op = families[i]; op->name; op++)
            if (op->name[0] == name[0] && !strcmp(op->name, name))
                return op;
    return NULL;
}

sheaf_node *sheaf_tf_return(sheaf_lowering *call, tf_values outputs) {
    tf_call_of(call)->outputs = outputs;
    return NULL;
}

sheaf_node *sheaf_tf_return_one(sheaf_lowering *call, tf_value output) {
    return sheaf_tf_return(call,
                           sheaf_tf_joined(call->builder, (tf_values){1, &output}, (tf_values){0}));
}

sheaf_node *sheaf_tf_return_fields(sheaf_lowering *call, sheaf_node *tuple) {
    return sheaf_tf_return(call, sheaf_tf_fields(call->builder, tuple));
}

sheaf_node *sheaf_tf_lower_builtin(sheaf_lowering *call) {
    return sheaf_lower_apply(call, tf_call_of(call)->op->text, call->count, call->in);
}

sheaf_node *sheaf_tf_lower_formula(sheaf_lowering *call) {
    sheaf_node *result =
        sheaf_lower_formula(call, tf_call_of(call)->op->text, call->count, call->in);
    return tf_call_of(call)->op->outputs ? sheaf_tf_return_fields(call, result) : result;
}

sheaf_node *sheaf_tf_lower_identity(sheaf_lowering *call) {
    return sheaf_tf_return_one(call, tf_call_of(call)->values[0]);
}
