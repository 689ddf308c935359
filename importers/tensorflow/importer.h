/* The importer walks a graph once, as TensorFlow would run it, but on nodes of the builder in place
 * of tensors. Calls are inlined, and a variable is the node that was last assigned to it.
 *
 * Errors are held back by the builder, so whatever takes a node here also accepts NULL. */
#ifndef SHEAF_IMPORTERS_TENSORFLOW_IMPORTER_H
#define SHEAF_IMPORTERS_TENSORFLOW_IMPORTER_H

#include "importers/common/lowering.h"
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
    TF_EPOCHS = '#',   /* how often a shuffle has been read */
    TF_CHECKS = '!',   /* a bool that fails if an assertion has; there is one */
} tf_resource_kind;

typedef struct tf_resource {
    tf_resource_kind kind;
    const char *name;           /* NULL if it is not shared */
    bool is_reference;          /* a variable of TensorFlow 1, which each op that uses it reads */
    const sheaf_type *declared; /* of a variable, if its rank is known */
    sheaf_node *value;          /* NULL until it is initialized */
    tf_values reads;            /* of an iterator: those of its dataset */
} tf_resource;

/* What flows along an edge. One that is all NULL has no type yet, like an empty optional. */
typedef struct tf_value {
    /* A tensor; a dataset, as a sequence of tuples; an optional, as <bool, a tuple>; or a list. */
    sheaf_node *node;
    tf_resource *resource;

    /* Of a dataset: its pending stages, and the variables that its flushed stages read, each with
     * its value. See pipeline.h. */
    size_t stage_count;
    const struct tf_stage *stages;
    tf_values reads;
    struct tf_recipe *recipe; /* of a dataset that differs each time it is read: see epochs.h */

    /* Of a comparison whose operands may not broadcast: the scalar that it gives if they do not. */
    sheaf_node *as_scalar;

    /* Of the axes from BroadcastGradientArgs: the shape after summing over them, and the rank of
     * the broadcast shape. */
    sheaf_node *shrinks_to;
    size_t broadcast_rank;

    /* Its true rank is known only at run time, so it has extra axes of size 1; or it is the shape
     * of such a tensor. A reshape clears this, and few other ops accept such a value. */
    bool has_dynamic_rank;
} tf_value;

typedef struct tf_importer {
    sheaf_builder *builder;
    tf_graph *graph;
    SHEAF_VECTOR(tf_resource *) resources; /* those that the open function can see */
    tf_resource checks;
    size_t depth;
    sheaf_engine *engine; /* for folding, once that is needed */

    size_t draws; /* counts the random ops that have been lowered */
    /* The function in which a seeded op gives what its first run in a session does, or NULL. */
    const struct sheaf_scope *first_run;
    bool seeds_by_name; /* there, one without seeds is seeded by its node's name */
} tf_importer;

/* One node while it is lowered. An op's function is given `lowering`, and finds the rest from it.
 */
typedef struct tf_call {
    sheaf_lowering lowering;
    tf_importer *importer;
    const tf_op *op;
    const Sheaf__NodeDef *def;
    tf_value *values; /* the inputs, checked against the row's letters; `in` has their nodes */
    tf_values outputs;
    tf_vertex *node;

    /* Of an op on datasets, which sets it to NULL if its result must never be made again. */
    struct tf_recipe *recipe;
    bool is_remade;
    size_t draws_before;
} tf_call;

/* A body that is being run. */
typedef struct tf_activation {
    tf_importer *importer;
    const tf_body *body;
    tf_values *outputs; /* of each vertex */
} tf_activation;

static inline tf_call *tf_call_of(sheaf_lowering *lowering) {
    return (tf_call *)lowering;
}

/* An importer must not be moved until it is cleared. */
void sheaf_tf_importer_begin(tf_importer *importer, sheaf_builder *builder, tf_graph *graph);
void sheaf_tf_importer_clear(tf_importer *importer);

/* Runs `nodes` of `body` on `arguments`, and gives the values at `count` of its edges. After an
 * error, this and the other functions that return values return none. */
tf_values sheaf_tf_run(tf_importer *importer, const tf_body *body, tf_schedule nodes,
                       tf_values arguments, size_t count, const tf_edge *results);

/* The parts of that. The last is for nodes among which there is a Switch or its like. */
tf_values sheaf_tf_values_at(const tf_activation *self, size_t count, const tf_edge *edges);
void sheaf_tf_run_node(const tf_activation *self, tf_vertex *node);
void sheaf_tf_run_dataflow(const tf_activation *run, tf_schedule nodes, size_t count,
                           const tf_edge *results);

/* The outputs of one node, which may change `inputs`. `again` is NULL unless it is being remade. */
tf_values sheaf_tf_lower_node(tf_importer *importer, tf_vertex *node, tf_values inputs,
                              struct tf_recipe *again);

/* Calls a function of the library, or fails if it is NULL. */
tf_values sheaf_tf_call(tf_importer *importer, const tf_body *function, tf_values arguments);

/* `value` as one node that can leave the graph or the open function. */
sheaf_node *sheaf_tf_node_of(tf_importer *importer, tf_value value);

/* `node`, with tensors that fail if one of the assertions so far does. */
sheaf_node *sheaf_tf_checked(tf_importer *importer, sheaf_node *node);

tf_resource *sheaf_tf_new_resource(tf_importer *importer, tf_resource_kind kind, const char *name);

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

/* A list is <int64, a tensor>, or <int64, <>> while the type of its elements is unknown. */
static inline bool is_list(const sheaf_type *type) {
    return sheaf_type_count(type) == 2 &&
           sheaf_type_accepts_tensor(type->fields.types[0], SHEAF_INT64, 0, NULL);
}

static inline bool is_untyped_list(const sheaf_type *type) {
    return is_list(type) && !type->fields.types[1]->leaf_count;
}

#endif
