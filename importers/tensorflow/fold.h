/* What is known of small tensors before the program runs.
 *
 * A graph computes its shapes and axes, whereas Sheaf's ops want literals and `like`s. So ops on
 * literals are run at once, and a size is followed back to the axis that it was read from. */
#ifndef SHEAF_IMPORTERS_TENSORFLOW_FOLD_H
#define SHEAF_IMPORTERS_TENSORFLOW_FOLD_H

#include "importers/tensorflow/importer.h"

/* One element of a tensor of integers. */
typedef struct tf_integer {
    bool is_known;
    int64_t number;
    sheaf_node *tensor; /* if it is not known, but is the size of this along `axis` */
    size_t axis;
} tf_integer;

tf_integer sheaf_tf_integer_at(sheaf_node *integers, size_t index);

/* `node`, or a literal or an operand that is equal to it. */
sheaf_node *sheaf_tf_fold(tf_importer *importer, sheaf_node *node);

/* The count of elements in a tensor, or SHEAF_ANY_SIZE. */
int64_t sheaf_tf_count(const sheaf_node *tensor);

static inline bool is_op(const sheaf_node *node, const char *name) {
    return node && node->form == SHEAF_FORM_OP && node->detail.op == sheaf_op_named(name);
}

static inline bool is_literal(const sheaf_node *node) {
    return node && node->form == SHEAF_FORM_LITERAL;
}

#endif
