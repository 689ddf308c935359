/* How a model is trained: the parts of a job that depend on neither its model nor its data. */
#ifndef SHEAF_LEARNING_ROUNDS_RECIPE_H
#define SHEAF_LEARNING_ROUNDS_RECIPE_H

#include "learning/aggregation/aggregator.h"
#include "learning/rounds/optimizer.h"

typedef struct sheaf_recipe {
    const struct sheaf_algorithm *algorithm;
    struct {
        sheaf_optimizer optimizer;
        size_t batch_size, epochs;
        bool shuffle;
    } client;
    sheaf_optimizer server_optimizer;
    sheaf_aggregator aggregator;
} sheaf_recipe;

#define SHEAF_RECIPE_KEYS "algorithm", "client", "server", "aggregator"

/* Reads those keys of an object. The caller clears `out` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_recipe_read(sheaf_json object, sheaf_recipe *out);
void sheaf_recipe_clear(sheaf_recipe *recipe);

#endif
