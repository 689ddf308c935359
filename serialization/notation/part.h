/* A program as a part of a larger computation: it is read into a builder that is already at work,
 * and may use names that the reader's caller has defined. */
#ifndef SHEAF_SERIALIZATION_NOTATION_PART_H
#define SHEAF_SERIALIZATION_NOTATION_PART_H

#include "computations/builder.h"
#include "serialization/json/document.h"

/* A name for a type or for a node. */
typedef struct sheaf_definition {
    const char *name;
    const sheaf_type *type;
    sheaf_node *node;
} sheaf_definition;

typedef struct sheaf_part_source {
    sheaf_string text;
    const char *file;
    const sheaf_definition *definitions; /* up to a NULL name */

    /* An object, or nothing. `options.KEY` stands for that key's value as if it were written there,
     * so that a number takes the dtype of what it meets. */
    sheaf_json options;
} sheaf_part_source;

/* Gives the program's node in the open function. An option that the program never mentions is an
 * error. After an error the builder is of no more use. */
SHEAF_MUST_USE sheaf_status sheaf_parse_part(sheaf_builder *builder,
                                             const sheaf_part_source *source, sheaf_node **out);

#endif
