/* Federated training, from the job files of docs/training.md. This is libsheaf-learning's API. */
#ifndef SHEAF_LEARNING_H
#define SHEAF_LEARNING_H

#include "sheaf/executor.h"
#include "sheaf/library.h"
#include "sheaf/model.h"
#include "sheaf/runtime.h"

typedef struct sheaf_job sheaf_job;

/* Reads and checks a job file ("-" is standard input), but not yet its data or its weights. Each
 * of `overrides` is `a.b=JSON`, and changes the job as if the file had said so. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_job_load(const char *path, size_t count,
                                                     const char *const *overrides, sheaf_job **out);

/* The same, for a job whose programs may use the ops of `library`, which may be NULL. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_job_load_with(const sheaf_library *library,
                                                          const char *path, size_t count,
                                                          const char *const *overrides,
                                                          sheaf_job **out);

/* The same from text, which need not be terminated. Its paths start at the working directory. A job
 * may name any file or URI, so it counts as the host's own code. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_job_from_json(const sheaf_library *library,
                                                          const char *text, size_t size,
                                                          sheaf_job **out);

SHEAF_API size_t sheaf_job_rounds(const sheaf_job *job);

/* A table of the model's layers, with their shapes and counts of parameters. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_job_summary(const sheaf_job *job, char **out);

/* The computation that each round calls. Reads the training data, whose dtypes are in its type.
 * Its sites and URIs are reached through `stack`, which may be NULL if it has none. Blocks. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_job_computation(const sheaf_job *job,
                                                            sheaf_executor *stack,
                                                            const sheaf_context *context,
                                                            sheaf_computation **out);

/* A job in progress. It belongs to one thread at a time. While a round or an evaluation is under
 * way, its functions that can fail give SHEAF_BUSY. Release it before destroying its runtime. */
typedef struct sheaf_training sheaf_training;

/* Reads and checks the job's data and weights, and hands its computations to `stack`. `context`
 * is for this start alone: each round has its own. Blocks. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_training_create(const sheaf_job *job,
                                                            sheaf_executor *stack,
                                                            const sheaf_context *context,
                                                            sheaf_training **out);

/* The same as a future sheaf_training, for an event loop. The work is done on a thread of the
 * runtime's. */
SHEAF_API sheaf_future *sheaf_training_start(const sheaf_job *job, sheaf_executor *stack,
                                             const sheaf_context *context);

/* Starts one more round. Its future sheaf_value is its line of metrics.jsonl, a struct:
 *
 *     <round=int64, seconds=float64, clients=int64, dropped=int64, train=METRICS, test=METRICS>
 *
 * `test` is there if an evaluation was due. METRICS is <examples=int64, loss=float32,
 * accuracy=float32>, without an accuracy for a regression, and without either if there were no
 * examples. Those of docs/metrics.md follow, as float32; `confusion_matrix` is an int64 tensor.
 * If this fails, or `context` is cancelled, the training is as it was before, except
 * that a private job has spent the round. A private job's line is in docs/privacy.md; a round that
 * would pass its target epsilon is refused with SHEAF_OVER_BUDGET. */
SHEAF_API sheaf_future *sheaf_training_start_round(sheaf_training *training,
                                                   const sheaf_context *context);

/* The same, but it blocks until the round has ended. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_training_next(sheaf_training *training,
                                                          const sheaf_context *context,
                                                          sheaf_value **out);

/* The job's rounds that have yet to run, or as many of them as its target epsilon still allows.
 * It is 0 once `best.patience` has run out. */
SHEAF_API size_t sheaf_training_rounds_left(const sheaf_training *training);

/* The children of `composing` that the last round went on without: a struct of causes, named for
 * the children and borrowed until the next round; or NULL. In a private job it is not for
 * publication, since it shows where the cohort was. */
SHEAF_API const sheaf_value *sheaf_training_lost(const sheaf_training *training);

/* For a job with `best`, <round=int64, value=float64, waited=int64, stops=bool>: the round that has
 * tested best, its metric, the evaluations since, and whether they have used up the patience. It is
 * borrowed until the next round, and NULL before the first evaluation. */
SHEAF_API const sheaf_value *sheaf_training_best(const sheaf_training *training);

/* The future METRICS of the present weights on the job's test data. Fails if it has none. They have
 * no noise, so no epsilon covers them. */
SHEAF_API sheaf_future *sheaf_training_start_evaluation(sheaf_training *training,
                                                        const sheaf_context *context);

/* The same, but it blocks. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_training_evaluate(sheaf_training *training,
                                                              const sheaf_context *context,
                                                              sheaf_value **out);

/* The present weights: a struct of tensors, each named `LAYER/TENSOR`. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_training_weights(const sheaf_training *training,
                                                             sheaf_value **out);

/* Writes them as a safetensors file, which is replaced all at once or not at all. Blocks. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_training_save(const sheaf_training *training,
                                                          const char *path);

/* The bytes of that file, which are an object. Clients' personal layers are not among them. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_training_to_safetensors(const sheaf_training *training,
                                                                    char **bytes, size_t *size);

/* The METRICS of the weights in a safetensors file on the job's test data. They have a
 * `warning=str` too if the job holds out other rows than the file's run did. Blocks. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_job_evaluate(const sheaf_job *job,
                                                         sheaf_executor *stack,
                                                         const sheaf_context *context,
                                                         const char *weights_path,
                                                         sheaf_value **out);

/* A model's weights and encoding, kept in a stack. None of its functions blocks, except to read a
 * client's personal layers that an output has moved to disk. Release it before destroying its
 * runtime. */
typedef struct sheaf_predictor sheaf_predictor;

typedef struct sheaf_predictor_options {
    size_t size;        /* sizeof(sheaf_predictor_options) */
    bool probabilities; /* a classifier gives these, and not classes */
    const char *client; /* with client.personal, the name or id of the client whose model it is */
} sheaf_predictor_options;

/* For the present weights, on the training's stack. Later rounds leave it as it is. `options` may
 * be NULL, here and below. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_training_predictor(
    const sheaf_training *training, const sheaf_predictor_options *options, sheaf_predictor **out);

/* For the bytes of a safetensors file. The job's data is not read. They have no personal layers, so
 * a job with client.personal is refused: see sheaf_job_predict. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_job_predictor(const sheaf_job *job,
                                                          sheaf_executor *stack, const void *bytes,
                                                          size_t size,
                                                          const sheaf_predictor_options *options,
                                                          sheaf_predictor **out);

/* A future sheaf_list with a sheaf_value for each row, as sheaf_job_predict gives them; NULL for a
 * row that data.missing drops. `rows` are raw, and are encoded before this returns. They are a
 * struct of named scalars, a sequence of those, a struct of named columns, or a tensor whose first
 * axis counts them. */
SHEAF_API sheaf_future *sheaf_predictor_predict(const sheaf_predictor *predictor,
                                                const sheaf_context *context,
                                                const sheaf_value *rows);

/* Gets each prediction in turn, on the calling thread. It is NULL for a row that data.missing
 * drops. An error ends the predicting. */
typedef sheaf_status (*sheaf_prediction_sink)(void *user_data, const sheaf_value *prediction);

typedef struct sheaf_prediction_options {
    size_t size;         /* sizeof(sheaf_prediction_options) */
    const char *weights; /* the path of a safetensors file */
    const char *input;   /* that of CSV, npy, npz, IDX or JSON rows, which may be gzipped */
    bool probabilities;  /* a classifier gives these, and not classes */
    const char *client;  /* with client.personal, the name or id of the client whose model it is */
    sheaf_prediction_sink sink;
    void *user_data;
    const char *encoding; /* of a table, as iconv names it; NULL for that of data.train */
} sheaf_prediction_options;

/* Predicts for each row of the input, as it is read. A classifier gives the int32 class of each
 * label, and any other model its float32 outputs. If the data's classes have names, a class is its
 * name, and probabilities are a struct with those names. Blocks. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_job_predict(const sheaf_job *job, sheaf_executor *stack,
                                                        const sheaf_context *context,
                                                        const sheaf_prediction_options *options);

/* A process for a model of the caller's own, as a job would train it. `settings` is a JSON object
 * with a job's keys `client` and, if wanted, `server`, `aggregator`, `algorithm`, `evaluation` and
 * `client_metrics`.
 *
 *     initialize: (weights: WEIGHTS@SERVER -> <state=STATE@SERVER, client_state=OWN@SERVER>)
 *     next: (state: STATE@SERVER, round: ROUND@SERVER, clients: {CLIENT}@CLIENTS,
 *            client_states: {OWN}@CLIENTS
 *         -> <state=STATE@SERVER, metrics=<kept=int64, train=METRICS, ...>@SERVER,
 *             client_states={OWN}@CLIENTS, client_metrics={<kept=bool, ...>}@CLIENTS>)
 *
 *     ROUND = <number=int64, seed=int64, population=int64, cohort=int64>, numbered from 1
 *     CLIENT = <id=int64, examples=ROW*>
 *
 * A ROW is the model's batch without the first axis of each tensor, whose size must be `?`. STATE
 * has the field `weights`. The caller keeps each client's OWN, which starts as `client_state`; if
 * that holds nothing, `next` has no `client_states`. It has `client_metrics` on request. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_model_process(const sheaf_model *model,
                                                          const char *settings,
                                                          sheaf_computation **initialize,
                                                          sheaf_computation **next);

/* The evaluation of such a process, in which each client has its own version of the model:
 *
 *     (weights: WEIGHTS@SERVER, round: ROUND@SERVER, tests: {CLIENT}@CLIENTS,
 *      personal: {the field `personal` of OWN}@CLIENTS, clients: {CLIENT}@CLIENTS
 *         -> <metrics=METRICS@SERVER, client_metrics={METRICS}@CLIENTS>)
 *
 * `personal` is there if the settings name such layers, and `clients` if they reconstruct or
 * fine-tune: a client does that on its member of `clients`, or, if its id is not below the round's
 * population, on every second test example. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_model_personal_evaluation(const sheaf_model *model,
                                                                      const char *settings,
                                                                      sheaf_computation **out);

#endif
