/* The way to a place inside a value or a document, such as `model.layers[2].units`. */
#ifndef SHEAF_VALUES_PATH_H
#define SHEAF_VALUES_PATH_H

#include "base/text.h"

/* One step, which lives on the stack of whoever takes it. The root is NULL. */
typedef struct sheaf_path {
    const struct sheaf_path *parent;
    const char *name; /* NULL for a step by index */
    size_t index;
} sheaf_path;

/* sheaf_annotate with the path as the place. The root adds nothing. A name may be a key from
 * a file, so the safe message stays as it is. */
SHEAF_MUST_USE sheaf_status sheaf_annotate_path(sheaf_status status, const sheaf_path *path);

#endif
