/* Models as functions of their weights. This is part of libsheaf-learning.
 *
 * WEIGHTS is <trainable, non_trainable, local>, each a struct of tensors, nested or not. Gradients
 * move the trainable ones. A forward pass may replace the others: new non-trainable weights reach
 * the server, while local ones go from batch to batch at a client, and start afresh in each round.
 *
 * METRICS is <examples=int64, loss=float32>, followed by those that the model declares. */
#ifndef SHEAF_MODEL_H
#define SHEAF_MODEL_H

#include "sheaf/executor.h"
#include "sheaf/tracing.h"

typedef struct sheaf_model sheaf_model;

/* A forward pass over one batch, while it is being built. Only Sheaf makes one. */
typedef struct sheaf_pass {
    sheaf_builder *builder;
    sheaf_tracer *tracer; /* NULL, except under sheaf_model_trace */
    bool training;        /* or else inference */
    sheaf_node *batch;
    sheaf_node *seed; /* an int64 that differs from step to step, for dropout */

    /* The weights. To change either of the last two, put a node of the same type in its place. */
    sheaf_node *trainable, *non_trainable, *local;

    /* What the model fills in. */
    sheaf_node *loss;        /* a float scalar: the mean over the batch */
    sheaf_node *predictions; /* from the batch's field `x` alone, if it has one */
    sheaf_node *examples;    /* an integer scalar; NULL for the rows of the batch's first tensor */
} sheaf_pass;

/* These declare a metric, and give its `value` on this batch. Over batches and clients it adds up,
 * or it is averaged by a scalar `weight`, for which NULL means the examples. A mean is float32. */
SHEAF_API void sheaf_pass_sum(sheaf_pass *pass, const char *name, sheaf_node *value);
SHEAF_API void sheaf_pass_mean(sheaf_pass *pass, const char *name, sheaf_node *value,
                               sheaf_node *weight);

/* Is called before the model is returned, for training and then for inference, and declares the
 * same metrics both times. It need not report an error that the builder holds back. */
typedef sheaf_status (*sheaf_forward)(void *user_data, sheaf_pass *pass);

/* `weights` are the initial WEIGHTS, of which an empty part may be left out. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_model_create(const sheaf_value *weights,
                                                         const sheaf_type *batch,
                                                         sheaf_forward forward, void *user_data,
                                                         sheaf_model **out);

/* The same for a pass that keeps its weights in variables of its `tracer`. Each becomes the weight
 * of its name and trainability, and assigning to one updates it. Training must name them all.
 * Blocks while `stack` computes their initial values. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_model_trace(sheaf_executor *stack,
                                                        const sheaf_type *batch,
                                                        sheaf_forward forward, void *user_data,
                                                        sheaf_model **out);

/* The initial WEIGHTS. */
SHEAF_API sheaf_value *sheaf_model_weights(const sheaf_model *model);

/* (weights: WEIGHTS, x -> predictions), for inference. `x` is that field of a batch, or without
 * one the whole batch. */
SHEAF_API sheaf_computation *sheaf_model_prediction(const sheaf_model *model);

/* (weights: WEIGHTS, batch, seed: int64
 *     -> <loss, predictions, examples=int64, non_trainable, local, totals>)
 *
 * `totals` is the metrics in a form that adds up, leaf by leaf, over batches and clients. */
SHEAF_API sheaf_computation *sheaf_model_forward(const sheaf_model *model, bool training);

/* (totals -> METRICS). A mean of no weight is NaN. */
SHEAF_API sheaf_computation *sheaf_model_metrics(const sheaf_model *model);

/* (weights: WEIGHTS@SERVER, batches: {batch*}@CLIENTS -> METRICS@SERVER), for inference. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_model_evaluation(const sheaf_model *model,
                                                             sheaf_computation **out);

#endif
