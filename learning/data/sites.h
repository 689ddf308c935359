/* The way to the processes that hold the files of a job's `data.sites`. */
#ifndef SHEAF_LEARNING_DATA_SITES_H
#define SHEAF_LEARNING_DATA_SITES_H

#include "sheaf/value.h"

/* An object. An implementation puts this first in a larger struct. */
typedef struct sheaf_sites sheaf_sites;
struct sheaf_sites {
    /* A data reference that is fetched at the site of this name. */
    sheaf_status (*refer)(const sheaf_sites *sites, const char *site, const char *uri,
                          const sheaf_type *type, sheaf_value **out);

    /* The `str` at `uri`, fetched there. Blocks. */
    sheaf_status (*ask)(const sheaf_sites *sites, const char *site, const char *uri,
                        sheaf_value **out);
};

#endif
