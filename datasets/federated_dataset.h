/* A job's data, opened: all that training, evaluation and the report know of the user's files. */
#ifndef SHEAF_DATASETS_FEDERATED_DATASET_H
#define SHEAF_DATASETS_FEDERATED_DATASET_H

#include "datasets/clients.h"
#include "datasets/data_config.h"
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
bool sheaf_split_moves_rows(sheaf_split split, const sheaf_data_config *config);

/* Fails if the job chooses training rows by position in a way that `split` cannot mend. */
SHEAF_MUST_USE sheaf_status sheaf_split_check(sheaf_split split, const sheaf_data_config *config);

/* The keys of a model file's metadata, by which a later test finds the same rows held out. */
#define SHEAF_SPLIT_METADATA "sheaf.split"
#define SHEAF_SPLIT_SEED_METADATA "sheaf.split_seed"

/* Leaves `out` alone unless a model file's metadata has a seed. */
SHEAF_MUST_USE sheaf_status sheaf_split_read_seed(const sheaf_value *metadata, uint64_t *out);

/* Which parts of the data the caller wants. */
typedef enum sheaf_dataset_purpose {
    SHEAF_TRAIN_AND_TEST,
    SHEAF_ONLY_TRAIN,
    SHEAF_ONLY_TEST, /* the training data is still read if the test data depends on it */
} sheaf_dataset_purpose;

/* Which process is opening the data. */
typedef enum sheaf_dataset_location {
    SHEAF_AT_COORDINATOR, /* the one that runs the job */
    SHEAF_AT_REPLICA,     /* a worker that has a copy of the coordinator's files */
    SHEAF_AT_SITE,        /* a worker whose files nobody else has */
} sheaf_dataset_location;

typedef struct sheaf_dataset_options {
    sheaf_dataset_purpose purpose;
    sheaf_dataset_location location;
    const char *root; /* a worker's folder of data; NULL at the coordinator */

    /* The clients are published on the stack's runtime, and standardizing is a computation on it.
     * Without a stack, only the types are of use. */
    sheaf_executor *stack;
    const sheaf_context *context;

    sheaf_input_spec input_spec;

    /* What is known of the encoding before any data is read. NULL for what the job declares. */
    const sheaf_encoding *encoding;

    /* The rest are settings of the job. */
    uint64_t seed;   /* of the partition, and of a test split */
    bool hides_seed; /* from the model file, since it would give away seeded noise */
    sheaf_split split;
    bool is_private;     /* so classes, categories and moments must be declared, not learned */
    bool test_by_client; /* by name, or else by the partition that training has */
    bool needs_names;    /* of a site's clients, which otherwise stay there */
} sheaf_dataset_options;

/* An object. Release it before its runtime is destroyed. */
typedef struct sheaf_federated_dataset {
    sheaf_clients *train; /* may be NULL with SHEAF_ONLY_TEST */

    /* NULL without test data. Its members are shards, whose ids mean nothing. With `test_by_client`
     * they are clients with their ids in `train`; those that it lacks get ids past its count. */
    sheaf_clients *test;

    sheaf_encoding *encoding;
    size_t dropped; /* rows with an empty cell, in the files that are read whole */
    sheaf_split split;
    bool is_private, needs_names, is_rounded;

    /* For the model file, as sheaf_safetensors_write takes it: what was learned from the data. NULL
     * if there is nothing to keep. */
    sheaf_value *metadata;
} sheaf_federated_dataset;

/* Blocks. */
SHEAF_MUST_USE sheaf_status sheaf_federated_dataset_open(const sheaf_data_config *config,
                                                         const sheaf_dataset_options *options,
                                                         sheaf_federated_dataset **out);

/* Under differential privacy, fails if `found` leaves anything to be learned. */
SHEAF_MUST_USE sheaf_status sheaf_check_privacy(const sheaf_data_config *config,
                                                const sheaf_dataset_options *options,
                                                const sheaf_encoding *found);

#define SHEAF_ROUNDING_METADATA "sheaf.rounding"

/* Whether rounding could change an example. */
bool sheaf_rounding_matters(const sheaf_input_spec *input_spec, const sheaf_encoding *encoding);

const char *sheaf_rounding_name(bool is_rounded);

/* Leaves `is_rounded` alone unless the struct has that field. */
SHEAF_MUST_USE sheaf_status sheaf_rounding_read(const sheaf_value *record, const char *field,
                                                bool *is_rounded);

/* Fills in the populations, the encoding and the counts of `dataset`. */
SHEAF_MUST_USE sheaf_status sheaf_open_locally(const sheaf_data_config *config,
                                               const sheaf_dataset_options *options,
                                               const sheaf_encoding *known,
                                               sheaf_federated_dataset *dataset);

/* What the training data shows of the encoding, for a site to send: open columns stay open, and
 * have only the words that enough rows hold. */
SHEAF_MUST_USE sheaf_status sheaf_survey_locally(const sheaf_data_config *config,
                                                 const sheaf_dataset_options *options,
                                                 const sheaf_encoding *known, sheaf_encoding **out);

/* Whether something that `known` lacks can be learned from the training data. A model that
 * was not trained here can do without that data, if the job declares all. */
bool sheaf_may_learn(const sheaf_data_config *config, const sheaf_encoding *known);

/* sheaf_open_locally, and lets each worker that has the same files read them for itself. */
SHEAF_MUST_USE sheaf_status sheaf_open_with_copies(const sheaf_data_config *config,
                                                   const sheaf_dataset_options *options,
                                                   const sheaf_encoding *known,
                                                   sheaf_federated_dataset *dataset);

/* What a copy must match: the training data's digest in the upper half, and the test data's. */
SHEAF_MUST_USE sheaf_status sheaf_federated_dataset_digest(const sheaf_federated_dataset *dataset,
                                                           uint64_t *out);

#endif
