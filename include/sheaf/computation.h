/* Computations, and the builder that makes them.
 *
 * A computation is typed, immutable and pure. It is a function, or an expression that has a value.
 */
#ifndef SHEAF_COMPUTATION_H
#define SHEAF_COMPUTATION_H

#include "sheaf/value.h"

typedef struct sheaf_computation sheaf_computation;

SHEAF_API sheaf_type *sheaf_computation_type(const sheaf_computation *computation);

/* Whether two computations do the same steps in the same way, whatever they call their parts. */
SHEAF_API bool sheaf_computation_equal(const sheaf_computation *a, const sheaf_computation *b);

/* The computation as a function value. One of a type T that is no function becomes `( -> T)`. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_value_function(const sheaf_computation *computation,
                                                           sheaf_value **out);

/* The intrinsic `name` as a function of `parameter`, which is a struct if it has several operands.
 */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_computation_intrinsic(const char *name,
                                                                  const sheaf_type *parameter,
                                                                  sheaf_computation **out);

/* A builder belongs to one thread at a time, and owns its nodes.
 *
 * So that expressions can nest, it holds back its first error: from then on every sheaf_build
 * function returns NULL and accepts NULL, and sheaf_builder_finish returns that error. */
typedef struct sheaf_builder sheaf_builder;
typedef struct sheaf_node sheaf_node;

SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_builder_create(sheaf_builder **out);

/* The computation whose value is `result`. What `result` does not need is left out. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_builder_finish(sheaf_builder *builder,
                                                           sheaf_node *result,
                                                           sheaf_computation **out);

/* NULL for a NULL node. */
SHEAF_API sheaf_type *sheaf_node_type(const sheaf_node *node);

/* Opens a function and returns its parameter, or NULL if `type` is NULL. Until it is closed, new
 * nodes belong to it, and may use those of the functions around it. */
SHEAF_API sheaf_node *sheaf_build_parameter(sheaf_builder *builder, const sheaf_type *type);

/* Closes the innermost function and returns it. Its own nodes may not be used again. */
SHEAF_API sheaf_node *sheaf_build_lambda(sheaf_builder *builder, sheaf_node *result);

/* `argument` is NULL for a function that takes nothing. */
SHEAF_API sheaf_node *sheaf_build_call(sheaf_builder *builder, sheaf_node *function,
                                       sheaf_node *argument);

SHEAF_API sheaf_node *sheaf_build_struct(sheaf_builder *builder, size_t count,
                                         const char *const *names, sheaf_node *const *fields);

/* A field of a struct, or of each member of a federated struct. */
SHEAF_API sheaf_node *sheaf_build_item(sheaf_builder *builder, sheaf_node *source, size_t index);
SHEAF_API sheaf_node *sheaf_build_field(sheaf_builder *builder, sheaf_node *source,
                                        const char *name);

/* A constant. A value from sheaf_value_data is read each time that its node is reached. */
SHEAF_API sheaf_node *sheaf_build_literal(sheaf_builder *builder, const sheaf_value *value);
SHEAF_API sheaf_node *sheaf_build_zeros(sheaf_builder *builder, const sheaf_type *type);

/* Bare numbers. They take the dtype of the other operand of an elementwise function, and are
 * otherwise int32 and float32. */
SHEAF_API sheaf_node *sheaf_build_integer(sheaf_builder *builder, int64_t number);
SHEAF_API sheaf_node *sheaf_build_real(sheaf_builder *builder, double number);

SHEAF_API sheaf_node *sheaf_build_cast(sheaf_builder *builder, sheaf_node *operand,
                                       sheaf_dtype dtype);

/* Applies a built-in by its name in docs/functions.md: a tensor op or an intrinsic. */
SHEAF_API sheaf_node *sheaf_build_apply(sheaf_builder *builder, const char *name, size_t count,
                                        sheaf_node *const *operands);

/* Another computation, as a part of this one. */
SHEAF_API sheaf_node *sheaf_build_computation(sheaf_builder *builder,
                                              const sheaf_computation *computation);

#ifndef __cplusplus
/* Expands to a count and an array of nodes. */
#define SHEAF_NODES(...)                                                                           \
    sizeof((sheaf_node *[]){__VA_ARGS__}) / sizeof(sheaf_node *), ((sheaf_node *[]){__VA_ARGS__})

/* SHEAF_APPLY(builder, "matmul", x, w) */
#define SHEAF_APPLY(builder, name, ...) sheaf_build_apply(builder, name, SHEAF_NODES(__VA_ARGS__))
#endif

#endif
