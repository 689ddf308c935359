/* The table of ops, as one list over its families. */
#include "importers/tensorflow/ops/ops.h"

static const tf_op *const families[] = {
    sheaf_tf_source_ops,  sheaf_tf_math_ops,     sheaf_tf_reduction_ops, sheaf_tf_shape_ops,
    sheaf_tf_layout_ops,  sheaf_tf_slice_ops,    sheaf_tf_indexing_ops,  sheaf_tf_network_ops,
    sheaf_tf_image_ops,   sheaf_tf_random_ops,   sheaf_tf_resource_ops,  sheaf_tf_control_ops,
    sheaf_tf_dataset_ops, sheaf_tf_iterator_ops, sheaf_tf_list_ops,
};

const tf_op *sheaf_tf_op_named(const char *name) {
    for (size_t i = 0; i < SHEAF_COUNT(families); i++)
        for (const tf_op *op = families[i]; op->name; op++)
            if (op->name[0] == name[0] && !strcmp(op->name, name))
                return op;
    return NULL;
}
