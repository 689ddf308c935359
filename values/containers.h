/* Helpers that read and make structs, lists and federated values. */
#ifndef SHEAF_VALUES_CONTAINERS_H
#define SHEAF_VALUES_CONTAINERS_H

#include "values/sequence.h"

/* Copies the scalar field `name` of a struct. False, and leaves `out` alone, unless it has one of
 * this dtype. */
bool sheaf_scalar_field(const sheaf_value *record, const char *name, sheaf_dtype dtype, void *out);

/* `members`, which are known to fit `type`, placed at CLIENTS. */
SHEAF_MUST_USE sheaf_status sheaf_place_at_clients(const sheaf_type *type,
                                                   const sheaf_list *members, sheaf_value **out);

/* `value`, which fits `type`, with the names that its structs have there. */
SHEAF_MUST_USE sheaf_status sheaf_value_named_as(const sheaf_value *value, const sheaf_type *type,
                                                 sheaf_value **out);

/* A container of the same kind, of what `map` makes of each item. It takes its names or its
 * element type from `type`, or from `container` if that is NULL. */
typedef sheaf_status (*sheaf_item_map)(void *state, size_t index, sheaf_value *item,
                                       sheaf_value **out);
SHEAF_MUST_USE sheaf_status sheaf_map_items(const sheaf_value *container, const sheaf_type *type,
                                            sheaf_item_map map, void *state, sheaf_value **out);

/* An unnamed struct of `fields`. NULL stands for a list that there was no memory for. */
SHEAF_MUST_USE sheaf_status sheaf_struct_of(const sheaf_list *fields, sheaf_value **out);

/* A federated value with `count` members that are all `value`. */
SHEAF_MUST_USE sheaf_status sheaf_place_copies(const sheaf_type *member, sheaf_placement placement,
                                               const sheaf_value *value, size_t count,
                                               sheaf_value **out);

static inline sheaf_type *sheaf_member_type(const sheaf_value *federated) {
    return federated->federated.members->sequence.element;
}

/* The unnamed struct <first, second>, or <first> if `second` is NULL. */
SHEAF_MUST_USE sheaf_status sheaf_pair_of(const sheaf_value *first, const sheaf_value *second,
                                          sheaf_value **out);

#endif
