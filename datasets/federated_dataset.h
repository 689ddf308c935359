/* A job's data, opened: all that training, evaluation and the report know of the user's files. */
#ifndef SHEAF_DATASETS_FEDERATED_DATASET_H
#define SHEAF_DATASETS_FEDERATED_DATASET_H

#include "datasets/population.h"
#include "datasets/spec.h"
#include "sheaf/executor.h"

/* Enough for products to run at full speed, and few enough to share a small set among lanes. */
#define SHEAF_TEST_SHARD_ROWS 128

/* How rows are dealt to clients and held out. In a private job, no unit's presence may move
 * another, as it would if positions decided. */
typedef enum sheaf_split {
    SHEAF_SPLIT_BY_POSITION,
    SHEAF_SPLIT_FOR_CLIENTS, /* clients are in the order of their names; rows are held out by value
                              */
    SHEAF_SPLIT_FOR_ROWS,    /* and a partition goes by value too */
} sheaf_split;

const char *sheaf_split_name(sheaf_split split);
SHEAF_MUST_USE sheaf_status sheaf_split_find(sheaf_string name, sheaf_split *out);

/* The split that is named in a field of a struct, or without that field the one by position. */
SHEAF_MUST_USE sheaf_status sheaf_split_read(const sheaf_value *record, const char *field,
                                             sheaf_split *out);

/* Whether any row may land elsewhere under `split` than it does by position. */
bool sheaf_split_moves_rows(sheaf_split split, const sheaf_data_spec *spec);

/* Fails if the job chooses training rows by position in a way that `split` cannot mend. */
SHEAF_MUST_USE sheaf_status sheaf_split_check(sheaf_split split, const sheaf_data_spec *spec);

/* The keys of a model file's metadata, by which a later test finds the same rows held out. */
#define SHEAF_SPLIT_METADATA "sheaf.split"
#define SHEAF_SPLIT_SEED_METADATA "sheaf.split_seed"

/* Leaves `out` alone unless a model file's metadata has a seed. */
SHEAF_MUST_USE sheaf_status sheaf_split_read_seed(const sheaf_value *metadata, uint64_t *out);

typedef struct sheaf_dataset_options {
    sheaf_input_spec input_spec;
    uint64_t seed;   /* of the partition, and of a test split */
    bool hides_seed; /* from the model file, since it would give away seeded noise */
    sheaf_split split;

    /* Standardizing is a computation on `stack`. Without one, only the types are of use. */
    sheaf_runtime *runtime; /* by default, the stack's */
    sheaf_executor *stack;
    const sheaf_context *context;

    /* Under differential privacy, classes, categories and moments must be declared in the job. */
    bool is_private;

    /* What is known of the encoding before any data is read. NULL for what the spec declares. */
    const sheaf_encoding *encoding;

    bool only_test; /* the training data is read only if the test data depends on it */
    bool only_train;
    bool test_by_client; /* by name, or else by the partition that training has */

    /* For carrying out an order: see order.h. */
    const char *root;
    bool is_site;
    bool needs_names; /* of a site's clients, which otherwise stay there */
} sheaf_dataset_options;

/* An object. Release it before its runtime is destroyed. */
typedef struct sheaf_federated_dataset {
    sheaf_population *train; /* may be NULL with `only_test` */

    /* NULL without test data. Its members are shards, whose ids mean nothing. With `test_by_client`
     * they are clients with their ids in `train`; those that it lacks get ids past its count. */
    sheaf_population *test;

    sheaf_encoding *encoding;
    size_t dropped; /* rows with an empty cell, in the files that are read whole */
    sheaf_split split;
    bool is_private, needs_names, is_rounded;

    /* For the model file, as sheaf_safetensors_write takes it: what was learned from the data. NULL
     * if there is nothing to keep. */
    sheaf_value *metadata;
} sheaf_federated_dataset;

/* Blocks. */
SHEAF_MUST_USE sheaf_status sheaf_federated_dataset_open(const sheaf_data_spec *spec,
                                                         const sheaf_dataset_options *options,
                                                         sheaf_federated_dataset **out);

/* Under differential privacy, fails if `found` leaves anything to be learned. */
SHEAF_MUST_USE sheaf_status sheaf_check_privacy(const sheaf_data_spec *spec,
                                                const sheaf_dataset_options *options,
                                                const sheaf_encoding *found);

#endif
