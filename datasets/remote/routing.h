/* The way to the processes that hold the files of a job's `data.sites`: the children of a composing
 * executor that have their names. */
#ifndef SHEAF_DATASETS_REMOTE_ROUTING_H
#define SHEAF_DATASETS_REMOTE_ROUTING_H

#include "sheaf/executor.h"

/* An object. */
typedef struct sheaf_sites sheaf_sites;

/* On a stack that has no children, every site reads beneath the one data root.
 * `context`, which may be NULL, ends the asking. */
SHEAF_MUST_USE sheaf_status sheaf_sites_of(sheaf_executor *stack, const sheaf_context *context,
                                           sheaf_sites **out);

/* A data reference that is fetched at the site of this name. */
SHEAF_MUST_USE sheaf_status sheaf_sites_refer(const sheaf_sites *sites, const char *site,
                                              const char *uri, const sheaf_type *type,
                                              sheaf_value **out);

/* The future `str` at `uri`, fetched there. */
sheaf_future *sheaf_sites_ask(const sheaf_sites *sites, const char *site, const char *uri);

#endif
