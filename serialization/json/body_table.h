/* The distinct bodies of a computation's lambdas, at any depth, each numbered after those that it
 * holds. */
#ifndef SHEAF_SERIALIZATION_JSON_BODY_TABLE_H
#define SHEAF_SERIALIZATION_JSON_BODY_TABLE_H

#include "base/arena.h"
#include "base/index.h"
#include "computations/computation.h"

typedef struct sheaf_body_entry {
    const sheaf_computation *body;
    size_t number;
    size_t uses;      /* by the lambdas of the computation and of the other entries */
    const char *name; /* of the first such lambda that has one; or NULL */
} sheaf_body_entry;

/* Starts as {0}, and borrows its bodies. */
typedef struct sheaf_body_table {
    SHEAF_VECTOR(sheaf_body_entry *) entries;
    sheaf_index by_content;
    sheaf_arena arena;
} sheaf_body_table;

SHEAF_MUST_USE sheaf_status sheaf_body_table_fill(sheaf_body_table *table,
                                                  const sheaf_computation *computation);

/* The entry of the body that equals `body`, or NULL. */
sheaf_body_entry *sheaf_body_table_find(const sheaf_body_table *table,
                                        const sheaf_computation *body);

void sheaf_body_table_clear(sheaf_body_table *table);

/* Lets a writer treat every computation as an expression: a function becomes the one that is just
 * `lambda`. `out` is not a counted object, and borrows from both. Refuses the body of a closure. */
SHEAF_MUST_USE sheaf_status sheaf_as_expression(const sheaf_computation *computation,
                                                sheaf_instruction *lambda, sheaf_computation *out);

#endif
