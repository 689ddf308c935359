/* A model and its training configuration in one builder. Rounds and evaluation are built
 * from it. */
#ifndef SHEAF_LEARNING_ALGORITHMS_TASK_H
#define SHEAF_LEARNING_ALGORITHMS_TASK_H

#include "learning/algorithms/train_config.h"
#include "learning/models/model.h"

typedef struct sheaf_task {
    sheaf_builder *builder;
    const sheaf_train_config *config;
    const sheaf_model *model;
    sheaf_model_nodes nodes;
    const sheaf_type *client_type, *round_type; /* see building.h */
} sheaf_task;

/* Fails unless the configuration suits the model. */
SHEAF_MUST_USE sheaf_status sheaf_task_check(const sheaf_model *model,
                                             const sheaf_train_config *config);

/* Like the builder's own functions, this leaves its errors with the builder. */
sheaf_task sheaf_task_open(sheaf_builder *builder, const sheaf_model *model,
                           const sheaf_train_config *config);

typedef sheaf_node *(*sheaf_task_program)(const sheaf_task *task);

/* The computation that `program` builds. */
SHEAF_MUST_USE sheaf_status sheaf_task_compose(const sheaf_model *model,
                                               const sheaf_train_config *config,
                                               sheaf_task_program program, sheaf_computation **out);

#endif
