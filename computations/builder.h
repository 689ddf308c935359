/* Nodes, and the builder functions for code that transforms computations. */
#ifndef SHEAF_COMPUTATIONS_BUILDER_H
#define SHEAF_COMPUTATIONS_BUILDER_H

#include "computations/computation.h"

/* An instruction under construction. Building the same thing twice in one function gives the same
 * node, unless it may read a new key: `entropy:` itself, or whatever runs a function that reads it
 * or that is not known yet. A selection from a STRUCT node is that field's node. A literal, and a
 * lambda that captures nothing, is made again in each function that uses it; other outer nodes are
 * captured. */
struct sheaf_node {
    sheaf_form form;
    sheaf_type *type;
    sheaf_detail detail;
    size_t operand_count;
    sheaf_node **operands; /* all of the same function as this node */
    const char *name;
    size_t position;   /* among the nodes of its function: see sheaf_builder_nodes */
    sheaf_node *outer; /* for a CAPTURE, the node that it stands for */

    /* The rest is the builder's own. */
    struct sheaf_scope *scope; /* NULL for a bare number, which belongs to no function yet */
    const sheaf_number *bare;
    sheaf_node *resolved; /* of a function: the same with its calls inlined, once that is made */
    uint64_t digest;
    uint64_t nearby_keys;   /* which patterns could fit it: see patterns/recognize.c */
    bool touches_placement; /* it is federated, or a function that captures or makes what is */
    bool may_read_keys;     /* as it runs, or as a function that it gives does */
};

/* The node itself, or what it stands for if it is a CAPTURE, through any number of functions. */
static inline sheaf_node *sheaf_node_origin(sheaf_node *node) {
    while (node->outer)
        node = node->outer;
    return node;
}

/* The builder's first error, borrowed. */
sheaf_status sheaf_builder_status(const sheaf_builder *builder);

/* Takes `status`, and keeps it unless there is an earlier error. Returns NULL. */
sheaf_node *sheaf_builder_fail(sheaf_builder *builder, sheaf_status status);

/* Zeroed memory that lasts as long as the builder. Without any, fails it and returns NULL. */
void *sheaf_builder_allocate(sheaf_builder *builder, size_t count, size_t size);

/* Retains `object` for as long as the builder lasts. Without memory, fails it and returns false. */
bool sheaf_builder_hold(sheaf_builder *builder, const void *object);

/* The nodes of the innermost open function, oldest first. Building more moves the array. */
sheaf_node *const *sheaf_builder_nodes(const sheaf_builder *builder, size_t *count);

/* Gives a node a name for printing, unless it has one. Returns the node. */
sheaf_node *sheaf_build_named(sheaf_builder *builder, sheaf_node *node, const char *name,
                              size_t length);

/* A bare number. Until it is used, it looks like a literal of its default dtype. */
sheaf_node *sheaf_build_number(sheaf_builder *builder, sheaf_number number);

/* `node` as an instruction of the open function: a bare number gets its default dtype, and a node
 * of an outer function is captured. */
sheaf_node *sheaf_build_materialized(sheaf_builder *builder, sheaf_node *node);

/* A scalar literal of this dtype. */
sheaf_node *sheaf_build_scalar(sheaf_builder *builder, sheaf_dtype dtype, double number);

/* A vector literal for a shape or for indexes: int32 if that holds them all, and else int64. */
sheaf_node *sheaf_build_sizes(sheaf_builder *builder, size_t count, const int64_t *sizes);

/* sheaf_build_struct with names that exist already. */
sheaf_node *sheaf_build_struct_with(sheaf_builder *builder, size_t count, const sheaf_names *names,
                                    sheaf_node *const *fields);

/* The names that sheaf_build_apply knows. */
bool sheaf_is_builtin(const char *name);
const char *sheaf_builtin_at(size_t index); /* NULL past the last */

/* `node` with exactly the type `type`, which must accept its own. A struct is taken apart and put
 * together again, so WIDENING only ever applies to leaves. */
sheaf_node *sheaf_build_widened(sheaf_builder *builder, sheaf_node *node, const sheaf_type *type);

/* `node` with exactly the type `type`. Beyond what sheaf_build_widened does, fields match by
 * position whatever their names, and a `?` fits a size, which is then checked while running. */
sheaf_node *sheaf_build_conformed(sheaf_builder *builder, sheaf_node *node, const sheaf_type *type);

/* The type of `a`, with a `?` for each size in which `b` differs. Fails if the two differ in more
 * than sizes and names. */
SHEAF_MUST_USE sheaf_status sheaf_type_join(const sheaf_type *a, const sheaf_type *b,
                                            sheaf_type **out);

/* Flatten and pack for nodes. The array is the builder's, and has node->type->leaf_count items.
 * Packing takes the shape and the names from `shape`, and the leaves' types from `leaves`. */
sheaf_node **sheaf_build_leaves(sheaf_builder *builder, sheaf_node *node);
sheaf_node *sheaf_build_packed(sheaf_builder *builder, const sheaf_type *shape,
                               sheaf_node *const *leaves);

/* `instruction` again, on other operands, through its type rule. Not for PARAMETER or CAPTURE. */
sheaf_node *sheaf_build_copy(sheaf_builder *builder, const sheaf_instruction *instruction,
                             sheaf_node *const *operands);

/* What calling `function` gives, as its body's nodes in the open function: calls are inlined and
 * `grad` is expanded to any depth, also within the functions that intrinsics are given. Only the
 * call of a function that is unknown until the program runs stays a CALL; a function that
 * comes out of a CALL node counts as unknown. */
sheaf_node *sheaf_build_inlined(sheaf_builder *builder, sheaf_node *function, sheaf_node *argument);

/* What inlining makes of one call, `grad` or `iterate`. Any other node stays as it is. */
sheaf_node *sheaf_build_expanded(sheaf_builder *builder, sheaf_node *node);

/* Whether sheaf_resolve would leave it as it is. */
bool sheaf_is_resolved(const sheaf_computation *body);

/* The same computation with everything inlined, and with the ops that it spells out in place of
 * their formulas. It must capture nothing. */
SHEAF_MUST_USE sheaf_status sheaf_resolve(const sheaf_computation *computation,
                                          sheaf_computation **out);

/* The gradient of `result`, a float scalar, with respect to `parameter`, in its type. Both belong
 * to the open function, whose calls have been inlined. */
sheaf_node *sheaf_build_gradient(sheaf_builder *builder, sheaf_node *result, sheaf_node *parameter);

#endif
