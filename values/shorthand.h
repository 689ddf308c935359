/* Shorthand for reading and making values. */
#ifndef SHEAF_VALUES_SHORTHAND_H
#define SHEAF_VALUES_SHORTHAND_H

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

#endif
