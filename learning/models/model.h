/* A model as functions of its weights, whether it came from layers, a program or C. Algorithms and
 * evaluation are built on this form: see sheaf/model.h. */
#ifndef SHEAF_LEARNING_MODELS_MODEL_H
#define SHEAF_LEARNING_MODELS_MODEL_H

#include "learning/building.h"
#include "sheaf/model.h"

/* Totals are <examples=int64, loss=float64>, with the loss times the examples, and then a field
 * for each declared metric: a sum as int64 or float64, or a mean as <total, weight> in float64. */
struct sheaf_model {
    sheaf_value *weights;
    sheaf_type *weights_type, *batch_type;
    const sheaf_type *totals_type; /* borrowed from `metrics` */
    sheaf_computation *training, *inference, *predict, *metrics;
    sheaf_computation *client_metrics; /* fewer of them, for each client; or NULL for the same */
    struct sheaf_gan *gan;             /* or NULL: see gan_model.h */
    bool lacks_gradient;               /* its loss is a program that is known to have none */
};

/* sheaf_model_create, with a callback that builds the whole result of a forward pass. */
typedef sheaf_node *(*sheaf_pass_maker)(void *state, const sheaf_pass *start);
SHEAF_MUST_USE sheaf_status sheaf_model_assemble(const sheaf_value *weights,
                                                 const sheaf_type *batch, sheaf_pass_maker make,
                                                 void *state, sheaf_model **out);

/* Has `forward` fill in a copy of `start`, checks what it gave, and builds the result that
 * sheaf_model_forward describes. */
sheaf_node *sheaf_build_pass(const sheaf_pass *start, sheaf_forward forward, void *state);

/* For a loss that is not a mean over the examples. Its totals are then <total, weight>, so that the
 * metric does not depend on how rows are batched. It is 0 if there is no weight. */
void sheaf_pass_weigh_loss(sheaf_pass *pass, sheaf_node *total, sheaf_node *weight);

/* The function (totals -> METRICS). */
sheaf_node *sheaf_define_metrics(sheaf_builder *builder, const sheaf_type *totals_type);

/* Opens a function of (weights, batch, seed), and returns its parameter. */
sheaf_node *sheaf_open_forward(sheaf_builder *builder, const sheaf_model *model);

/* A model's functions, as named nodes of one builder. Those that go unused cost nothing, and once
 * calls are inlined `training` shares one forward pass with `loss` and its gradient. */
typedef struct sheaf_model_nodes {
    sheaf_builder *builder;
    const sheaf_model *model;
    sheaf_node *training, *inference; /* sheaf_model_forward */
    sheaf_node *loss;                 /* (weights, batch, seed -> the loss in training) */
    sheaf_node *summarize;            /* sheaf_model_metrics */
    sheaf_node *summarize_client;
} sheaf_model_nodes;

sheaf_model_nodes sheaf_define_model(sheaf_builder *builder, const sheaf_model *model);

/* The gradient of the loss with respect to `weights.trainable`. */
sheaf_node *sheaf_build_model_gradient(const sheaf_model_nodes *nodes, sheaf_node *weights,
                                       sheaf_node *batch, sheaf_node *seed);

/* WEIGHTS made of `trainable` and of the fields `non_trainable` and `local` of `rest`, which is
 * other WEIGHTS or the result of a forward pass. */
sheaf_node *sheaf_build_weights(sheaf_builder *builder, sheaf_node *trainable, sheaf_node *rest);

/* The totals of inference over a sequence of batches. */
sheaf_node *sheaf_build_model_totals(const sheaf_model_nodes *nodes, sheaf_node *weights,
                                     sheaf_node *batches);

#endif
