/* The named queries, and the life of one call: from a request's body to its response. */
#ifndef QUERIES_H
#define QUERIES_H

#include "http.h"
#include "tenants.h"

#define QUERY_COUNT 2

typedef struct queries {
    sheaf_executor *stack;
    sheaf_inbox *inbox;
    sheaf_handle *functions[QUERY_COUNT]; /* compiled once, for every tenant's calls */
    uint64_t timeout_milliseconds;
} queries;

/* Given its timeout. Call queries_close afterwards, even if this fails. */
sheaf_status queries_open(queries *self, sheaf_runtime *runtime, uv_loop_t *loop);

/* Answers the calls that are still running. */
void queries_close(queries *self);

/* Starts query `name` with the request's body as its argument, and later answers `caller`. */
void queries_call(const queries *self, const char *name, const tenant *owner, connection *caller,
                  const request *request);

#endif
