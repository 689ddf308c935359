/* The distinct types that a writer meets, each numbered after its parts. Types share their parts,
 * so writing each once keeps the output in proportion to the program. */
#ifndef SHEAF_SERIALIZATION_JSON_TYPE_TABLE_H
#define SHEAF_SERIALIZATION_JSON_TYPE_TABLE_H

#include "base/arena.h"
#include "base/index.h"
#include "values/type.h"

typedef struct sheaf_type_entry {
    const sheaf_type *type;
    size_t number;
    size_t uses; /* each time it was added, and once for each place in another entry */
    size_t part_count;
    struct sheaf_type_entry **parts; /* fields, element, member, or parameter and result */
} sheaf_type_entry;

/* Starts as {0}, and borrows its types. */
typedef struct sheaf_type_table {
    SHEAF_VECTOR(sheaf_type_entry *) entries;
    sheaf_index by_address, by_content;
    sheaf_arena arena;
} sheaf_type_table;

SHEAF_MUST_USE sheaf_status sheaf_type_table_add(sheaf_type_table *table, const sheaf_type *type,
                                                 sheaf_type_entry **out);

/* The entry of a type that was added, itself or as a part; or NULL. */
sheaf_type_entry *sheaf_type_table_find(const sheaf_type_table *table, const sheaf_type *type);

void sheaf_type_table_clear(sheaf_type_table *table);

#endif
