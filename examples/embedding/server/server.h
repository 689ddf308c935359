/* What the server's parts share. Only the loop's thread uses any of it. */
#ifndef SERVER_H
#define SERVER_H

#include <sheaf/learning.h>

#include "http.h"

#define TENANT_COUNT 2
#define QUERY_COUNT 2

/* An object: the `state` of all its contexts, so its calls share one part of the I/O threads. */
typedef struct tenant {
    const char *name; /* and the one scheme that it may read */
    const char *token_variable;
    size_t memory_budget; /* for each call */
    unsigned share;

    struct server *server;
    sheaf_context *background;
    sheaf_training *training;
    sheaf_predictor *newest;
} tenant;

typedef struct server {
    int port, most_calls, timeout_milliseconds, rounds;
    sheaf_runtime *runtime;
    sheaf_executor *stack;
    sheaf_inbox *inbox;
    tenant *tenants[TENANT_COUNT];
    sheaf_handle *queries[QUERY_COUNT]; /* compiled once, for every tenant's calls */
    sheaf_type *sale;                   /* of a row to predict for */
    http_server http;
    uv_signal_t terminate, interrupt;
} server;

sheaf_status tenants_create(server *self);

/* The tenant whose bearer token is in an Authorization header, or NULL. */
tenant *tenant_find(const server *self, const char *authorization);

/* For one request, or else for the tenant's training, which has no deadline and a small share. */
sheaf_status tenant_context(const tenant *owner, bool is_request, sheaf_context **out);

sheaf_status queries_compile(server *self);

/* Each gives the future answer to a request's body; NULL if there is no query of that name. */
sheaf_future *query_start(const server *self, const char *name, const sheaf_context *context,
                          const request *request);
sheaf_future *model_predict(const tenant *owner, const sheaf_context *context,
                            const request *request);

/* The first blocks while it reads the tenant's data. The second starts a round, and ends each. */
sheaf_status model_create(tenant *owner);
void model_train(void *user_data, sheaf_status outcome, void *metrics);

#endif
