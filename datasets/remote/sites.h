/* A corpus whose files stay at their sites. This process sees only what they say of them. */
#ifndef SHEAF_DATASETS_REMOTE_DATASET_AT_SITES_H
#define SHEAF_DATASETS_REMOTE_DATASET_AT_SITES_H

#include "datasets/federated_dataset.h"
#include "datasets/remote/routing.h"

/* Fills in the populations and the encoding of `dataset`. */
SHEAF_MUST_USE sheaf_status sheaf_open_at_sites(const sheaf_data_config *config,
                                                const sheaf_dataset_options *options,
                                                const sheaf_encoding *known,
                                                sheaf_federated_dataset *dataset);

/* What a site says of its own corpus, as a `str`. `digest` is the corpus's. Blocks. */
SHEAF_MUST_USE sheaf_status sheaf_federated_dataset_describe(const sheaf_federated_dataset *dataset,
                                                             uint64_t digest, sheaf_value **out);

/* What one site was asked, and has answered. */
typedef struct sheaf_site_answer {
    const sheaf_data_config *config;
    char *request;
    json_t *description;
} sheaf_site_answer;

/* An object. */
typedef struct sheaf_site_answers {
    sheaf_data_config *config;
    sheaf_sites *sites;
    void *room; /* for the data sets of sites that are in this process */
    size_t count;
    sheaf_site_answer items[];
} sheaf_site_answers;

/* The members of the part "train" or "test" of every site, one site after another. */
SHEAF_MUST_USE sheaf_status sheaf_clients_of_sites(const sheaf_site_answers *answers,
                                                   const char *part, const sheaf_encoding *encoding,
                                                   const sheaf_input_spec *input_spec,
                                                   sheaf_clients **out);

#endif
