/* The `data` key of a job, checked and with its defaults. Reading it opens no file. */
#ifndef SHEAF_LEARNING_DATA_SPEC_H
#define SHEAF_LEARNING_DATA_SPEC_H

#include "learning/data/partition.h"

/* An object. It keeps its part of the document alive, and borrows the file's name. */
typedef struct sheaf_data_spec {
    sheaf_json place;
    double scale;        /* of x, which the model applies: 1 / divide_by */
    size_t most_clients; /* the count, if a partition fixes it; else SHEAF_MAX_CLIENTS */
    bool has_test;

    sheaf_source train, test;
    sheaf_partition partition;
} sheaf_data_spec;

SHEAF_MUST_USE sheaf_status sheaf_data_spec_read(sheaf_json place, sheaf_data_spec **out);

#endif
