/* Reads the `data` key of a job, checks it and fills in its defaults. It opens no file. */
#ifndef SHEAF_DATASETS_DATA_CONFIG_H
#define SHEAF_DATASETS_DATA_CONFIG_H

#include "datasets/partition.h"

/* An object. It keeps its part of the document alive. */
typedef struct sheaf_data_config {
    sheaf_json place;
    char *file;
    double scale;        /* of x, which the model applies: 1 / divide_by */
    size_t most_clients; /* the count, if a partition fixes it; else SHEAF_MAX_CLIENTS */
    bool has_test;
    bool is_test_public; /* so that a private job may report its metrics */

    sheaf_source train, test;
    double test_fraction; /* if there is a test, but it has no source */
    sheaf_partition partition;
    sheaf_encoding *encoding; /* what the job declares */

    /* NULL, or each site's config, whose keys override the rest. This one then has no sources.
     */
    sheaf_list *sites;
    const char *site; /* the name, in a site's own */
} sheaf_data_config;

static inline bool sheaf_data_config_has_uri(const sheaf_data_config *config) {
    return config->train.references || config->test.references;
}

SHEAF_MUST_USE sheaf_status sheaf_data_config_read(sheaf_json place, sheaf_data_config **out);

#endif
