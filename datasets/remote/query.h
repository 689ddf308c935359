/* The parts of `PATH?OPTION=VALUE&...#CLIENT`. */
#ifndef SHEAF_DATASETS_REMOTE_QUERY_H
#define SHEAF_DATASETS_REMOTE_QUERY_H

#include "datasets/source_formats.h"

typedef struct sheaf_query {
    json_t *document; /* the path and the options, as a job would write them */
    sheaf_source source;
    size_t batch; /* 0 unless it is given */
    char *client; /* or NULL */
} sheaf_query;

/* The format that the URI's path suggests, or NULL. */
const char *sheaf_query_format(const char *uri);

/* The caller clears `out` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_query_read(const char *uri, sheaf_query *out);
void sheaf_query_clear(sheaf_query *query);

#endif
