/* Opens a job's data as training and test clients. This is the entry to datasets/: training,
 * evaluation and the report know the user's files only through it. */
#ifndef SHEAF_DATASETS_FEDERATED_DATASET_H
#define SHEAF_DATASETS_FEDERATED_DATASET_H

#include "datasets/clients.h"
#include "datasets/data_config.h"

/* Enough for products to run at full speed, and few enough to share a small set among lanes. */
#define SHEAF_TEST_SHARD_ROWS 128

/* How rows are partitioned and held out. In a private job, adding a client or a row must not move
 * any other, so positions cannot decide. */
typedef enum sheaf_split {
    SHEAF_SPLIT_BY_POSITION,
    SHEAF_SPLIT_FOR_CLIENTS, /* clients are sorted by name, and rows are held out by value */
    SHEAF_SPLIT_FOR_ROWS,    /* the same, and a partition goes by value too */
} sheaf_split;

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

    /* NULL without test data. These are shards, whose ids mean nothing. With `test_by_client` they
     * are real clients, with their ids in `train`; those not in `train` get ids past its count. */
    sheaf_clients *test;

    sheaf_encoding *encoding;
    size_t dropped; /* rows with an empty cell, in the files that are read whole */
    sheaf_split split;
    bool is_private, needs_names, is_rounded;

    /* Only where workers are involved: the training data's checksum in the upper half, and the test
     * data's in the lower. */
    uint64_t digest;

    /* For the model file, as sheaf_safetensors_write takes it: what was learned from the data. NULL
     * if there is nothing to keep. */
    sheaf_value *metadata;
} sheaf_federated_dataset;

/* Blocks. */
SHEAF_MUST_USE sheaf_status sheaf_federated_dataset_open(const sheaf_data_config *config,
                                                         const sheaf_dataset_options *options,
                                                         sheaf_federated_dataset **out);

/* Whether the training data can supply something that `known` lacks. A model that was trained
 * elsewhere does not need that data, if the job declares everything. */
bool sheaf_may_learn(const sheaf_data_config *config, const sheaf_encoding *known);

/* The three ways to open one. Each fills in the clients and the encoding of `dataset`, and needs
 * `options->encoding`. The first reads files or URIs in this process. The second also lets each
 * worker that has the same files read them for itself. The third only asks the sites. */
SHEAF_MUST_USE sheaf_status sheaf_open_locally(const sheaf_data_config *config,
                                               const sheaf_dataset_options *options,
                                               sheaf_federated_dataset *dataset);
SHEAF_MUST_USE sheaf_status sheaf_open_with_replicas(const sheaf_data_config *config,
                                                     const sheaf_dataset_options *options,
                                                     sheaf_federated_dataset *dataset);
SHEAF_MUST_USE sheaf_status sheaf_open_at_sites(const sheaf_data_config *config,
                                                const sheaf_dataset_options *options,
                                                sheaf_federated_dataset *dataset);

/* The encoding that a site finds in its training data. Open columns stay open, and list only the
 * words that enough rows hold. */
SHEAF_MUST_USE sheaf_status sheaf_survey_locally(const sheaf_data_config *config,
                                                 const sheaf_dataset_options *options,
                                                 sheaf_encoding **out);

/* Under differential privacy, fails if `found` leaves anything to be learned. */
SHEAF_MUST_USE sheaf_status sheaf_check_privacy(const sheaf_data_config *config,
                                                const sheaf_dataset_options *options,
                                                const sheaf_encoding *found);

/* Sets `dataset->digest`. Blocks. */
SHEAF_MUST_USE sheaf_status sheaf_federated_dataset_digest(sheaf_federated_dataset *dataset);

/* The rest is in model_metadata.c. This sets `dataset->metadata`. */
SHEAF_MUST_USE sheaf_status sheaf_make_model_metadata(const sheaf_data_config *config,
                                                      const sheaf_dataset_options *options,
                                                      sheaf_federated_dataset *dataset);

const char *sheaf_split_name(sheaf_split split);
SHEAF_MUST_USE sheaf_status sheaf_split_find(sheaf_string name, sheaf_split *out);

/* The split that is named in a field of a struct, or without that field the one by position. */
SHEAF_MUST_USE sheaf_status sheaf_split_read(const sheaf_value *record, const char *field,
                                             sheaf_split *out);

/* Whether any row may land elsewhere under `split` than it does by position. */
bool sheaf_split_moves_rows(sheaf_split split, const sheaf_data_config *config);

/* Fails if the job chooses training rows by position in a way that `split` cannot make private. */
SHEAF_MUST_USE sheaf_status sheaf_split_check(sheaf_split split, const sheaf_data_config *config);

/* The keys of a model file's metadata, by which a later test finds the same rows held out. */
#define SHEAF_SPLIT_METADATA "sheaf.split"
#define SHEAF_SPLIT_SEED_METADATA "sheaf.split_seed"

/* Leaves `out` alone unless a model file's metadata has a seed. */
SHEAF_MUST_USE sheaf_status sheaf_split_read_seed(const sheaf_value *metadata, uint64_t *out);

#define SHEAF_ROUNDING_METADATA "sheaf.rounding"

/* Whether rounding could change an example. */
bool sheaf_rounding_matters(const sheaf_input_spec *input_spec, const sheaf_encoding *encoding);

const char *sheaf_rounding_name(bool is_rounded);

/* Leaves `is_rounded` alone unless the struct has that field. */
SHEAF_MUST_USE sheaf_status sheaf_rounding_read(const sheaf_value *record, const char *field,
                                                bool *is_rounded);

/* Gives a warning if `config` holds out other rows than a model file's `metadata` tells of, and
 * else NULL. */
SHEAF_MUST_USE sheaf_status sheaf_holdout_warning(const sheaf_data_config *config,
                                                  const sheaf_value *metadata, char **out);

#endif
