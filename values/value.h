/* The inside of a value. */
#ifndef SHEAF_VALUES_VALUE_H
#define SHEAF_VALUES_VALUE_H

#include "sheaf/value.h"
#include "values/type.h"

struct sheaf_value {
    sheaf_kind kind;
    unsigned short holds; /* SHEAF_HOLDS bits, and the three below */
    unsigned short depth;
    union {
        struct {
            sheaf_dtype dtype;
            unsigned rank;
            size_t count; /* of elements */
            int64_t *sizes;
            void *elements;
            void *owner; /* an object that keeps the elements, or their strings, alive; or NULL */
        } tensor;
        struct {
            size_t count;
            sheaf_names *names;
            sheaf_value **values;
            size_t leaf_count, parts; /* through structs within structs */
        } fields;
        struct {
            sheaf_type *element;
            const struct sheaf_sequence_class *methods; /* see values/sequence.h */
            void *state;                                /* an object */
        } sequence;
        struct {
            sheaf_type *type;
            const struct sheaf_function_class *methods; /* compared, to tell whose it is */
            void *state;                                /* an object */
        } function;
        struct {
            sheaf_placement placement;
            sheaf_value *members; /* a list: see sheaf_sequence_list */
        } federated;
        struct {
            sheaf_type *type;
            const char *uri;
            bool is_own; /* Sheaf made it, for what it published itself, so any context may follow
                            it */
        } data;
    };
};

/* Set on a sequence that is not a list, and on whatever holds one. */
#define SHEAF_HOLDS_LAZY (1U << 8)

/* Set on a data reference that came from JSON which the host parsed, and on whatever holds one. */
#define SHEAF_HOLDS_PARSED (1U << 9)

/* Set on a data reference to anything but `memory:` and `entropy:`, and on whatever holds one. */
#define SHEAF_HOLDS_EXTERNAL (1U << 10)

/* Takes `value` and the `status` of the work on it: gives the value, or else releases it. */
static inline sheaf_status sheaf_value_finish(sheaf_value *value, sheaf_status status,
                                              sheaf_value **out) {
    if (status)
        sheaf_release(value);
    else
        *out = value;
    return status;
}

#define SHEAF_HOLDS_ANYTHING (2 * SHEAF_HOLDS_LAZY - 1)

/* A tensor whose elements the caller must fill before anyone else sees it. Large ones start on a
 * cache line. Fails on a negative size, and beyond SHEAF_MAX_RANK or SHEAF_MAX_TENSOR_BYTES. */
SHEAF_MUST_USE sheaf_status sheaf_tensor_create(sheaf_dtype dtype, size_t rank,
                                                const int64_t *sizes, sheaf_value **out);

/* A tensor over `elements`, which the object `owner` keeps alive. It is never written to. */
SHEAF_MUST_USE sheaf_status sheaf_tensor_view(sheaf_dtype dtype, size_t rank, const int64_t *sizes,
                                              const void *elements, const void *owner,
                                              sheaf_value **out);

/* A constant that equals `tensor`, if that is a scalar zero of a common dtype; or else NULL. Most
 * totals start there, and a constant is retained and released without an atomic instruction. */
sheaf_value *sheaf_constant_zero(const sheaf_value *tensor);

/* Completes a `str` tensor from sheaf_tensor_create, by copying the bytes that its elements point
 * to. Does nothing to other dtypes. */
SHEAF_MUST_USE sheaf_status sheaf_tensor_own_strings(sheaf_value *tensor);

/* Points `strings`, which have only their sizes, at `bytes`, where they lie end to end. */
void sheaf_strings_locate(sheaf_string *strings, size_t count, const char *bytes);

/* The count of elements in a shape, with the checks of sheaf_tensor_create. */
SHEAF_MUST_USE sheaf_status sheaf_shape_count(sheaf_dtype dtype, size_t rank, const int64_t *sizes,
                                              size_t *out);

static inline size_t sheaf_tensor_bytes(const sheaf_value *tensor) {
    return tensor->tensor.count * sheaf_dtypes[tensor->tensor.dtype].size;
}

/* Whether the holder of this reference may overwrite the tensor's elements. */
static inline bool sheaf_tensor_is_reusable(const sheaf_value *tensor) {
    return !tensor->tensor.owner && sheaf_object_is_unique(tensor);
}

/* sheaf_value_struct with names that exist already. */
SHEAF_MUST_USE sheaf_status sheaf_value_struct_with(size_t count, const sheaf_names *names,
                                                    sheaf_value *const *fields, sheaf_value **out);

/* A struct in two steps, for those who make its fields one by one. Beginning gives one whose fields
 * are NULL, and the caller stores a reference in each. Finishing takes it together with the
 * `status` of that work, and gives either the struct or an error. */
SHEAF_MUST_USE sheaf_status sheaf_struct_begin(size_t count, const sheaf_names *names,
                                               sheaf_value **out);
SHEAF_MUST_USE sheaf_status sheaf_struct_finish(sheaf_value *begun, sheaf_status status,
                                                sheaf_value **out);

/* A federated value over `members`, a list that has the right length. */
SHEAF_MUST_USE sheaf_status sheaf_federated_of(sheaf_placement placement,
                                               const sheaf_value *members, sheaf_value **out);

/* Functions are opaque here. Their creator recognizes them by their class. */
typedef struct sheaf_function_class {
    const char *name;
} sheaf_function_class;

SHEAF_MUST_USE sheaf_status sheaf_function_create(const sheaf_type *type,
                                                  const sheaf_function_class *methods,
                                                  const void *state, sheaf_value **out);

/* The state of `value` if it is a function of this class, and else NULL. */
static inline void *sheaf_function_state(const sheaf_value *value,
                                         const sheaf_function_class *methods) {
    bool matches = value->kind == SHEAF_FUNCTION && value->function.methods == methods;
    return matches ? value->function.state : NULL;
}

/* Zeros, empty strings and empty sequences; a `?` becomes 0. Fails on other kinds. */
SHEAF_MUST_USE sheaf_status sheaf_value_zeros(const sheaf_type *type, sheaf_value **out);

/* SHEAF_OK if `value` fits `type`, and else an error with the path, the expected type and the one
 * found. Allocates nothing on success, and takes constant time on sequences and federated values,
 * whose items were checked when they were made. */
SHEAF_MUST_USE sheaf_status sheaf_value_check(const sheaf_value *value, const sheaf_type *type);

/* The same kind, shape, names and bits. Functions and lazy sequences equal only themselves. */
bool sheaf_value_equal(const sheaf_value *a, const sheaf_value *b);

/* The bytes of tensor content in a value. Data references and lazy sequences count for nothing. */
uint64_t sheaf_value_bytes(const sheaf_value *value);

/* Flattening without allocation. A data reference is one leaf, even if it stands for a struct. */
size_t sheaf_value_leaf_count(const sheaf_value *value);
void sheaf_value_leaves(const sheaf_value *value, sheaf_value **leaves); /* borrowed */

/* The same, with a new reference to each. */
static inline void sheaf_value_share_leaves(const sheaf_value *value, sheaf_value **leaves) {
    sheaf_value_leaves(value, leaves);
    for (size_t i = sheaf_value_leaf_count(value); i--;)
        sheaf_retain(leaves[i]);
}

/* Moves references to where there are none, and leaves NULL behind. */
static inline void sheaf_values_move(sheaf_value **to, sheaf_value **from, size_t count) {
    for (size_t i = 0; i < count; i++) {
        to[i] = from[i];
        from[i] = NULL;
    }
}

/* Releases each of `values`, and sets it to NULL. */
void sheaf_values_clear(sheaf_value **values, size_t count);

#endif
