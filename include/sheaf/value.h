/* Values: tensors, structs, sequences, functions, federated values and references to data. */
#ifndef SHEAF_VALUE_H
#define SHEAF_VALUE_H

#include "sheaf/type.h"

typedef struct sheaf_value sheaf_value;

SHEAF_API sheaf_kind sheaf_value_kind(const sheaf_value *value);

/* The narrowest type of `value`. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_value_type(const sheaf_value *value, sheaf_type **out);

/* Copies `elements`, which are in row-major order; NULL gives zeros. The elements of a `str`
 * tensor are sheaf_strings, and a `bool` is one byte that holds 0 or 1. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_value_tensor(sheaf_dtype dtype, size_t rank,
                                                         const int64_t *sizes, const void *elements,
                                                         sheaf_value **out);

/* The same without the copy, so `elements` must be aligned to their size, or to 8 bytes if that is
 * less. `owner` is an object that keeps `elements` alive and unchanged, and is retained as long as
 * they are used; or NULL, if the host sees to that. Sheaf never writes there.
 */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_value_wrap(sheaf_dtype dtype, size_t rank,
                                                       const int64_t *sizes, const void *elements,
                                                       const void *owner, sheaf_value **out);

/* These take a tensor. */
SHEAF_API sheaf_dtype sheaf_value_dtype(const sheaf_value *tensor);
SHEAF_API size_t sheaf_value_rank(const sheaf_value *tensor);
SHEAF_API const int64_t *sheaf_value_sizes(const sheaf_value *tensor);
SHEAF_API const void *sheaf_value_elements(const sheaf_value *tensor);

/* `names` may be NULL, and so may any one of them. The others must differ. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_value_struct(size_t count, const char *const *names,
                                                         sheaf_value *const *fields,
                                                         sheaf_value **out);

/* A sequence held in memory. Each of `elements` must fit the type `element`. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_value_sequence(const sheaf_type *element, size_t count,
                                                           sheaf_value *const *elements,
                                                           sheaf_value **out);

/* Takes one member for each client with SHEAF_AT_CLIENTS, and else exactly one. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_value_federated(const sheaf_type *member,
                                                            sheaf_placement placement, size_t count,
                                                            sheaf_value *const *members,
                                                            sheaf_value **out);

/* Stands for the value at `uri`, which the data executor fetches where it is needed. `type` holds
 * neither placements nor functions. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_value_data(const char *uri, const sheaf_type *type,
                                                       sheaf_value **out);

/* The items of a value: a struct's fields, a federated value's members, or the elements of a
 * sequence from sheaf_value_sequence or from a computed result. Other values have none, and an
 * index past the end gives NULL. */
SHEAF_API size_t sheaf_value_count(const sheaf_value *value);
SHEAF_API sheaf_value *sheaf_value_item(const sheaf_value *value, size_t index);

/* A struct's field by name, and a field's name by index; NULL if there is none. */
SHEAF_API sheaf_value *sheaf_value_field(const sheaf_value *value, const char *name);
SHEAF_API const char *sheaf_value_name(const sheaf_value *value, size_t index);

/* A leaf is whatever is not a struct. Flattening gives the leaves of `value`, depth first, as the
 * fields of one unnamed struct. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_value_flatten(const sheaf_value *value,
                                                          sheaf_value **out);

/* The reverse: arranges `leaves` in the shape of `type`, with its names. Fails, and says how many
 * were wanted, unless there is one for each leaf of the type. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_value_pack(const sheaf_type *type, size_t count,
                                                       sheaf_value *const *leaves,
                                                       sheaf_value **out);

/* Replaces each leaf with what `map` makes of it, and keeps the shape and the names. An error
 * names the path to its leaf. */
typedef sheaf_status (*sheaf_leaf_map)(void *user_data, sheaf_value *leaf, sheaf_value **out);
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_value_map_leaves(const sheaf_value *value,
                                                             sheaf_leaf_map map, void *user_data,
                                                             sheaf_value **out);

#endif
