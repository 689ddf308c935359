/* What a struct, a list or a federated value holds, which always lies side by side. */
#ifndef SHEAF_VALUES_ITEMS_H
#define SHEAF_VALUES_ITEMS_H

#include "values/sequence.h"

/* Borrowed. Other kinds of value have none. */
static inline sheaf_items sheaf_items_of(const sheaf_value *container) {
    if (container->kind == SHEAF_STRUCT)
        return (sheaf_items){container->fields.values, container->fields.count};
    if (container->kind == SHEAF_FEDERATED)
        return sheaf_list_items(container->federated.members);
    return sheaf_sequence_is_list(container) ? sheaf_list_items(container) : (sheaf_items){0};
}

#endif
