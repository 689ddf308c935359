/* Structs, lists and federated values, made of other values. */
#ifndef SHEAF_EXECUTORS_ITEMS_H
#define SHEAF_EXECUTORS_ITEMS_H

#include "values/items.h"

/* A container of the same kind, of what `map` makes of each item. It takes its names or its
 * element type from `type`, or from `container` if that is NULL. */
typedef sheaf_status (*sheaf_item_map)(void *state, size_t index, sheaf_value *item,
                                       sheaf_value **out);
SHEAF_MUST_USE sheaf_status sheaf_map_items(const sheaf_value *container, const sheaf_type *type,
                                            sheaf_item_map map, void *state, sheaf_value **out);

/* An unnamed struct of `fields`. NULL stands for a list that there was no memory for. */
SHEAF_MUST_USE sheaf_status sheaf_struct_of(const sheaf_list *fields, sheaf_value **out);

/* A federated value over all of `members`, which are not checked against `member`. */
SHEAF_MUST_USE sheaf_status sheaf_place(const sheaf_type *member, sheaf_placement placement,
                                        const sheaf_list *members, sheaf_value **out);

/* The same with `count` members that are all `value`. */
SHEAF_MUST_USE sheaf_status sheaf_place_copies(const sheaf_type *member, sheaf_placement placement,
                                               const sheaf_value *value, size_t count,
                                               sheaf_value **out);

static inline sheaf_type *sheaf_member_type(const sheaf_value *federated) {
    return federated->federated.members->sequence.element;
}

#endif
