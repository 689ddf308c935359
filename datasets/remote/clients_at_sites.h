/* Clients whose examples stay at their sites. This process has only each site's description of
 * them: see describe_clients.c. */
#ifndef SHEAF_DATASETS_REMOTE_CLIENTS_AT_SITES_H
#define SHEAF_DATASETS_REMOTE_CLIENTS_AT_SITES_H

#include "datasets/federated_dataset.h"

/* What one site was asked, and has answered. */
typedef struct sheaf_site_answer {
    const sheaf_data_config *config;
    bool is_child; /* of a composing executor. If not, it reads beneath the stack's one data root */
    char *request;
    json_t *description;
} sheaf_site_answer;

/* An object. */
typedef struct sheaf_site_answers {
    sheaf_data_config *config;
    void *cache_room; /* for the data sets of sites that are in this process */
    size_t count;
    sheaf_site_answer items[];
} sheaf_site_answers;

/* A data reference to `part` of the site's request, which is fetched at that site. */
SHEAF_MUST_USE sheaf_status sheaf_refer_to_site(const sheaf_site_answer *site, const char *part,
                                                const sheaf_type *type, sheaf_value **out);

/* The clients of the part "train" or "test" of every site, one site after another. */
SHEAF_MUST_USE sheaf_status sheaf_clients_at_sites(const sheaf_site_answers *answers,
                                                   const char *part, const sheaf_encoding *encoding,
                                                   const sheaf_input_spec *input_spec,
                                                   sheaf_clients **out);

#endif
