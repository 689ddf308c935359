/* Conditionals and loops around code that assigns to resources. What is assigned becomes a further
 * result of a branch, and a further part of a loop's state. */
#ifndef SHEAF_IMPORTERS_TENSORFLOW_CONTROL_FLOW_H
#define SHEAF_IMPORTERS_TENSORFLOW_CONTROL_FLOW_H

#include "importers/tensorflow/importer.h"

typedef tf_values (*tf_arm)(tf_importer *importer, const void *state, bool taken);

/* What `arm` gives where `predicate`, a bool, is true or false. A literal needs only one of them.
 */
tf_values sheaf_tf_branch(tf_importer *importer, sheaf_node *predicate, tf_arm arm,
                          const void *state);

typedef struct tf_loop {
    tf_values initial;
    const bool *is_fixed; /* which of those the step passes on as they are; or NULL */

    /* Gives the next values, and in a scan then those of an element. `item` is NULL in a while.
     * It may be traced several times, until the types of the state are found. */
    tf_values (*step)(tf_importer *importer, const void *state, tf_values values, sheaf_node *item);
    const void *state;
} tf_loop;

/* These give the last values. A while goes on as long as the first of them is true. */
tf_values sheaf_tf_reduce(tf_importer *importer, const tf_loop *loop, sheaf_node *sequence);
tf_values sheaf_tf_while(tf_importer *importer, const tf_loop *loop);

/* These give lazy sequences of tuples, so their steps may not assign. A map is a scan without
 * values. `intrinsic` may also be one that takes a predicate. */
sheaf_node *sheaf_tf_scan(tf_importer *importer, const tf_loop *loop, sheaf_node *sequence);
sheaf_node *sheaf_tf_map(tf_importer *importer, const char *intrinsic, const tf_loop *loop,
                         sheaf_node *sequence);

/* The values of the resources that the open function can see. */
tf_values sheaf_tf_snapshot(tf_importer *importer);

/* Puts them back, and forgets the resources that were made since. */
void sheaf_tf_restore(tf_importer *importer, tf_values snapshot);

/* The type that accepts both `a`, which may be NULL, and `b`. It lasts as long as the builder. */
const sheaf_type *sheaf_tf_common_type(sheaf_builder *builder, const sheaf_type *a,
                                       const sheaf_type *b);

/* `node` with that type; or zeros, if it is NULL. */
sheaf_node *sheaf_tf_fitted(sheaf_builder *builder, sheaf_node *node, const sheaf_type *type);

#endif
