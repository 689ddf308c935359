/* Where examples come from. A format is a row of the table in source.c. */
#ifndef SHEAF_LEARNING_DATA_SOURCE_H
#define SHEAF_LEARNING_DATA_SOURCE_H

#include "learning/catalog.h"
#include "sheaf/value.h"

typedef struct sheaf_source {
    const struct sheaf_format *format; /* NULL if the job has no such source */
    sheaf_json place;
    char *x_path, *y_path; /* one file may hold both */
} sheaf_source;

/* Tensors as they were stored, which nothing has checked yet. */
typedef struct sheaf_examples {
    sheaf_value *x, *y;
    sheaf_value *client; /* NULL if the source does not say whose each example is */
} sheaf_examples;

/* The caller clears `out` even if these fail. */
SHEAF_MUST_USE sheaf_status sheaf_source_read(sheaf_json place, sheaf_source *out);
SHEAF_MUST_USE sheaf_status sheaf_source_load(const sheaf_source *source, sheaf_examples *out);

void sheaf_source_clear(sheaf_source *source);
void sheaf_examples_clear(sheaf_examples *examples);

#endif
