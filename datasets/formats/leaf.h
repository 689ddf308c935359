/* Reads the LEAF benchmark: {"users": [...], "user_data": {USER: {"x": [...], "y": [...]}}}. */
#ifndef SHEAF_DATASETS_FORMATS_LEAF_H
#define SHEAF_DATASETS_FORMATS_LEAF_H

#include "datasets/formats/client_file_index.h"
#include "datasets/formats/number_buffer.h"
#include "serialization/json/scanner.h"

/* Finds where each user's examples are in a file, or in the files of a folder. The users of a file
 * come in the order of its "users", if it has that. */
SHEAF_MUST_USE sheaf_status sheaf_leaf_list(sheaf_location location, sheaf_client_index **out);

/* The "x" or the "y" of a user. The caller sets the precision. */
typedef struct sheaf_leaf_array {
    sheaf_precision precision;
    sheaf_value *values, *remainders;
} sheaf_leaf_array;

/* One user's examples. `x` is a matrix, where a string gives the code points of its characters; `y`
 * is the same, or str[?]. The caller releases their parts, even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_leaf_read(const char *root, const sheaf_client_file *user,
                                            sheaf_leaf_array *x, sheaf_leaf_array *y);

/* What those two share. This steps through an object, as sheaf_scanner_next_item does, but takes
 * the opening brace too, and each key with its colon. */
SHEAF_MUST_USE sheaf_status sheaf_leaf_next_key(sheaf_scanner *scanner, size_t index,
                                                sheaf_text *key, bool *more);
bool sheaf_leaf_key_is(const sheaf_text *key, const char *name);

/* Checks only that brackets are closed. */
SHEAF_MUST_USE sheaf_status sheaf_leaf_skip_value(sheaf_scanner *scanner);

#endif
