/* C functions as tensor ops.
 *
 * A library holds a host's ops. A program that is read or built with it calls them by name, and
 * keeps the library alive; from there on they need no registering, and run on any stack in this
 * process. An op hides a built-in of the same name from that program, so a later release cannot
 * change its meaning. Operators, other built-ins and `builtin.NAME(...)` still mean Sheaf's own. */
#ifndef SHEAF_LIBRARY_H
#define SHEAF_LIBRARY_H

#include "sheaf/computation.h"

typedef struct sheaf_library sheaf_library;

/* A tensor as an op sees it, until the op's function returns. The elements are in row-major order.
 */
typedef struct sheaf_operand {
    sheaf_dtype dtype;
    size_t rank;
    int64_t sizes[SHEAF_MAX_RANK];
    void *elements;
} sheaf_operand;

/* What a gradient rule is asked: given the gradient of `result`, build that of operand `index`.
 * Only Sheaf makes one. */
typedef struct sheaf_op_backward {
    sheaf_builder *builder;
    const sheaf_library *library; /* the op's own */
    sheaf_node *const *operands;
    sheaf_node *result, *gradient;
    size_t index;
} sheaf_op_backward;

/* An op takes tensors and gives one. Its functions run on any thread, on several at once. They must
 * be pure, since a call may be shared, dropped or made ahead of time, and they should not block. */
typedef struct sheaf_op_definition {
    size_t size;          /* sizeof(sheaf_op_definition) */
    const char *name;     /* up to 32 letters, digits and `_`, no digit first; it is copied */
    void *user_data;      /* passed to each function */
    size_t operand_count; /* at least 1 */

    /* The type rule: refuses operands with SHEAF_INVALID, or sets the dtype, rank and sizes of
     * `result`, which start as those of operand 0. NULL accepts all and leaves them so. It runs
     * when a program is checked, where a size may be SHEAF_ANY_SIZE, and again before the kernel
     * meets new sizes, where all are known. The second answer must fit the first. It must not
     * read elements. */
    sheaf_status (*infer)(void *user_data, const sheaf_operand *operands, sheaf_operand *result);

    /* Writes all of result->elements, which overlap no operand, and changes no operand. The bytes
     * of a `str` result must be an operand's, or last as long as the library. */
    sheaf_status (*kernel)(void *user_data, const sheaf_operand *operands,
                           const sheaf_operand *result);

    /* Optional: without it, `grad` refuses to pass through the op. Asked about float operands only,
     * it answers in the operand's type, or with NULL if no gradient flows there. */
    sheaf_node *(*gradient)(void *user_data, const sheaf_op_backward *step);

    /* Optional: called with `user_data` when the library is freed, but not if creating it fails. */
    void (*release)(void *user_data);
} sheaf_op_definition;

/* Refuses a name that is given twice, or that is a word of the notation such as `let` or `const`.
 */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_library_create(size_t count,
                                                           const sheaf_op_definition *ops,
                                                           sheaf_library **out);

/* Each is its namesake without `_with`, but also knows the ops of `library`, which may be NULL. */
SHEAF_API sheaf_node *sheaf_build_apply_with(sheaf_builder *builder, const sheaf_library *library,
                                             const char *name, size_t count,
                                             sheaf_node *const *operands);
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_computation_from_text_with(const sheaf_library *library,
                                                                       const char *text,
                                                                       sheaf_computation **out);
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_computation_from_json_with(const sheaf_library *library,
                                                                       const char *json,
                                                                       sheaf_computation **out);
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_computation_load_with(const sheaf_library *library,
                                                                  const char *path,
                                                                  sheaf_computation **out);

#endif
