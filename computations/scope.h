/* The inside of the builder, shared by the files that implement it. */
#ifndef SHEAF_COMPUTATIONS_SCOPE_H
#define SHEAF_COMPUTATIONS_SCOPE_H

#include "base/arena.h"
#include "base/index.h"
#include "computations/builder.h"
#include "computations/intrinsic.h"
#include "computations/op.h"
#include "computations/patterns/recognize.h"

/* A function under construction. The outermost scope is the program itself, and never closes. */
typedef struct sheaf_scope {
    sheaf_builder *builder; /* NULL once it is closed */
    struct sheaf_scope *outer;
    size_t depth;
    sheaf_node *parameter;
    SHEAF_VECTOR(sheaf_node *) nodes;
    sheaf_index unique;     /* the same nodes, by content */
    bool touches_placement; /* one of its nodes does, needed or not */
    bool under_grad;        /* the resolver is tracing it in order to differentiate it */
    sheaf_node *key;        /* from which keys.c derives those that it reads */
} sheaf_scope;

struct sheaf_builder {
    sheaf_arena arena;
    sheaf_status status;
    sheaf_scope *scope; /* the innermost */
    size_t work;
    size_t inlining; /* calls that the resolver is inside of */
    sheaf_index comparisons;
    bool is_resolving; /* a whole program, in order to run it */
    sheaf_recognizer recognizer;
};

/* Takes `status`, and says whether the builder is still free of errors. */
bool sheaf_builder_check(sheaf_builder *builder, sheaf_status status);

/* Fails the builder with SHEAF_INVALID, and yields NULL. */
#define SHEAF_REFUSE(builder, ...)                                                                 \
    sheaf_builder_fail(builder, sheaf_fail(SHEAF_INVALID, __VA_ARGS__))

/* Counts small steps towards SHEAF_MAX_NODES, so that work which makes no new nodes is bounded too.
 * Says whether the builder is still free of errors. */
bool sheaf_builder_spend(sheaf_builder *builder, size_t steps);

/* The same for a walk over the parts of a type, each of which is far less than a step. */
static inline bool sheaf_builder_spend_on_parts(sheaf_builder *builder, size_t parts) {
    return sheaf_builder_spend(builder, parts / 16);
}

/* How well a `source` type fits a `target`, from worst to best. It means nothing if the builder
 * fails.
 */
typedef enum sheaf_fit {
    SHEAF_OTHER_TYPE,
    SHEAF_NARROWER_TYPE,
    SHEAF_SAME_TYPE
} sheaf_fit;

sheaf_fit sheaf_builder_fit(sheaf_builder *builder, const sheaf_type *target,
                            const sheaf_type *source);

/* Whether the builder is free of errors and may use these nodes. If it may not, fails it. */
bool sheaf_builder_validate(sheaf_builder *builder, size_t count, sheaf_node *const *nodes);

/* Each of `nodes`, materialized, in an array of the builder's; or NULL. */
sheaf_node **sheaf_builder_gather(sheaf_builder *builder, size_t count, sheaf_node *const *nodes);

/* The open function's node that is like `draft`, of which the form, type, detail and gathered
 * operands are read. Applies no type rule, and retains what it keeps. */
sheaf_node *sheaf_builder_add(sheaf_builder *builder, sheaf_node draft);

/* The same, but it takes the reference to the draft's type. */
sheaf_node *sheaf_builder_add_typed(sheaf_builder *builder, sheaf_node draft);

/* The nodes of the open function that `result` needs, as a computation in the canonical order. For
 * a lambda, `captured` receives the outer nodes that become its operands. */
SHEAF_MUST_USE sheaf_status sheaf_emit(sheaf_builder *builder, sheaf_node *result,
                                       sheaf_node ***captured, sheaf_computation **out);

/* A LAMBDA of a body that exists already. Each of `captures` is widened to what the body expects.
 */
sheaf_node *sheaf_build_closure(sheaf_builder *builder, const sheaf_computation *body, size_t count,
                                sheaf_node *const *captures);

/* SHEAF_OK if `function` is one, and takes `argument`, which may be NULL. */
SHEAF_MUST_USE sheaf_status sheaf_check_call(const sheaf_type *function,
                                             const sheaf_type *argument);

/* A scalar literal, if `dtype` can hold the number. */
sheaf_node *sheaf_build_number_as(sheaf_builder *builder, sheaf_number number, sheaf_dtype dtype);

/* An op on tensors, and an elementwise op or a cast on tensors, structs and bare numbers. */
sheaf_node *sheaf_build_op(sheaf_builder *builder, const sheaf_op *op, size_t count,
                           sheaf_node *const *operands);
sheaf_node *sheaf_build_leafwise(sheaf_builder *builder, const sheaf_op *op, size_t count,
                                 sheaf_node *const *operands);

/* Syntactic sugar: names that stand for other built-ins. NULL past the last. */
const sheaf_composite *sheaf_sugar_at(size_t index);

/* The sheaf_capability bits of one node, leaving aside those of its operands. */
unsigned sheaf_node_needs(const sheaf_node *node);

/* Makes the node for one instruction, as sheaf_build_copy does, and may overwrite `operands`. */
typedef sheaf_node *(*sheaf_rebuild)(sheaf_builder *builder, const sheaf_instruction *instruction,
                                     sheaf_node **operands);

/* The result of `body`, given nodes of exactly the types of its parameter and its captures. Every
 * node keeps the type that it was checked with, even where more has become known. The nodes borrow
 * their names from `body`, so the builder must be holding it. */
sheaf_node *sheaf_replay(sheaf_builder *builder, const sheaf_computation *body,
                         sheaf_node *argument, sheaf_node *const *captures, sheaf_rebuild rebuild);

/* The same for an expression, which the builder need not be holding. */
sheaf_node *sheaf_replay_expression(sheaf_builder *builder, const sheaf_computation *expression,
                                    sheaf_rebuild rebuild);

bool sheaf_is_new_key(sheaf_form form, sheaf_detail detail);

/* The intrinsic on these operands, whose functions have been resolved. A branch or a step may run
 * more than once: for a gradient, or as a sequence is read again. So one that reads new keys
 * derives them instead from a key that is read outside, and from the number of the step. */
sheaf_node *sheaf_build_with_derived_keys(sheaf_builder *builder,
                                          const sheaf_instruction *instruction,
                                          sheaf_node **operands);

#endif
