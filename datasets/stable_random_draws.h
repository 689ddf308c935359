/* Random draws that depend on a row's values or a client's name, and not on its position, so that
 * adding another changes none. Checkpoints and model files rely on them, so they must not change.
 */
#ifndef SHEAF_DATASETS_STABLE_RANDOM_DRAWS_H
#define SHEAF_DATASETS_STABLE_RANDOM_DRAWS_H

#include "datasets/formats/string_table.h"
#include "values/sequence.h"

/* By its name, or without `names` by its index. */
uint64_t sheaf_hash_client(const sheaf_string_table *names, size_t index);

/* A uniform draw for each row of a table of named columns, in an array for the caller to free.
 * Equal rows get one draw after another, so one more copy adds one draw and changes none. */
SHEAF_MUST_USE sheaf_status sheaf_hash_rows(const sheaf_table *table, uint64_t seed,
                                            uint64_t **out);

#endif
