/* The importer walks a graph once, as TensorFlow would run it, but on nodes of the builder in place
 * of tensors. Calls are inlined, and a variable is the node that was last assigned to it.
 *
 * Errors are held back by the builder, so whatever takes a node here also accepts NULL. */
#ifndef SHEAF_IMPORTERS_TENSORFLOW_IMPORTER_H
#define SHEAF_IMPORTERS_TENSORFLOW_IMPORTER_H

#include "compiler/machine.h"
#include "computations/scope.h"
#include "importers/tensorflow/graph.h"
#include "importers/tensorflow/ops/table.h"

typedef struct tf_values {
    size_t count;
    struct tf_value *items; /* the builder's */
} tf_values;

/* The letters are those of a row's inputs. */
typedef enum tf_resource_kind {
    TF_VARIABLE = 'v',
    TF_TABLE = 'h',    /* <keys, values> */
    TF_ITERATOR = 'c', /* the elements that are left */
    TF_CHECKS = '!',   /* a bool that fails if an assertion has; there is one */
} tf_resource_kind;

typedef struct tf_resource {
    tf_resource_kind kind;
    const char *name;  /* NULL if it is not shared */
    bool is_reference; /* a variable of TensorFlow 1, which its users read for themselves */
    const sheaf_type *declared; /* of a variable, if its rank is known */
    sheaf_node *value;          /* NULL until it is initialized */
    tf_values seen;             /* of an iterator: that of its dataset */
} tf_resource;

/* What flows along an edge. One that is all NULL has no type yet, as an empty optional has not. */
typedef struct tf_value {
    /* A tensor; a dataset, as a sequence of tuples; an optional, as <bool, a tuple>; or a list. */
    sheaf_node *node;
    tf_resource *resource;

    /* Of a dataset: what has yet to be done to its elements. See pipeline.h. */
    size_t stage_count;
    const struct tf_stage *stages;
    tf_values
        seen; /* the variables that its drained stages read, each with its value: see seen.h */

    /* Of the axes from BroadcastGradientArgs: the shape that a sum over them leaves of a tensor
     * that has the broadcast shape, and the rank of that. */
    sheaf_node *shrinks_to;
    size_t broadcast_rank;

    /* Its true rank shows only while it runs, so it has extra axes of size 1, or is the shape of
     * such a tensor. A reshape to a proper shape ends that, and few other ops may see it. */
    bool is_loose;
} tf_value;

typedef struct tf_importer {
    sheaf_builder *builder;
    tf_graph *graph;
    SHEAF_VECTOR(tf_resource *) resources; /* those that the open function can see */
    tf_resource checks;
    size_t depth;
    sheaf_engine *engine; /* for folding, once that is needed */
} tf_importer;

/* One node on its way through its row. */
struct tf_call {
    tf_importer *importer;
    sheaf_builder *builder;
    const tf_op *op;
    const Sheaf__NodeDef *def;
    size_t count;
    tf_value *values; /* the inputs, checked against the row's letters */
    sheaf_node **in;  /* their nodes */
    tf_values outputs;
};

/* An importer stays where it is until it is cleared. */
void sheaf_tf_importer_begin(tf_importer *importer, sheaf_builder *builder, tf_graph *graph);
void sheaf_tf_importer_clear(tf_importer *importer);

/* Runs `nodes` of `body` on `arguments`, and gives the values at `count` of its edges. Whatever
 * gives values gives none after an error. */
tf_values sheaf_tf_run(tf_importer *importer, const tf_body *body, tf_schedule nodes,
                       tf_values arguments, size_t count, const tf_edge *results);

/* Calls a function of the library, or fails if it is NULL. */
tf_values sheaf_tf_call(tf_importer *importer, const tf_body *function, tf_values arguments);

/* `value` as one node that can leave the graph or the open function. */
sheaf_node *sheaf_tf_node_of(tf_importer *importer, tf_value value);

/* `node`, with tensors that fail if one of the assertions so far does. */
sheaf_node *sheaf_tf_checked(tf_importer *importer, sheaf_node *node);

/* The present value of a resource, which must be initialized. */
sheaf_node *sheaf_tf_read(tf_importer *importer, const tf_resource *resource);

/* Lists of values. */
tf_values sheaf_tf_values(sheaf_builder *builder, size_t count); /* all NULL */
tf_values sheaf_tf_joined(sheaf_builder *builder, tf_values first, tf_values second);
tf_values sheaf_tf_fields(sheaf_builder *builder, sheaf_node *tuple);
sheaf_node *sheaf_tf_tuple(tf_importer *importer, tf_values values);

/* Those from `first` on, but at most `count`. */
static inline tf_values some_of(tf_values values, size_t first, size_t count) {
    if (first >= values.count)
        return (tf_values){0};
    return (tf_values){count < values.count - first ? count : values.count - first,
                       values.items + first};
}

/* A list is <int64, a tensor>, or while nothing tells the type of its elements <int64, <>>. */
static inline bool is_list(const sheaf_type *type) {
    return sheaf_type_count(type) == 2 &&
           sheaf_type_accepts_tensor(type->fields.types[0], SHEAF_INT64, 0, NULL);
}

static inline bool is_untyped_list(const sheaf_type *type) {
    return is_list(type) && !type->fields.types[1]->leaf_count;
}

/* Fails the builder with what is not supported, and yields NULL. */
#define TF_UNSUPPORTED(builder, ...) sheaf_builder_fail(builder, sheaf_unsupported(__VA_ARGS__))

#endif
