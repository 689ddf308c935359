/* A job's model and loss as functions, from which algorithms and evaluation are put together.
 *
 * Metrics travel as totals, <examples=int64, loss=float64> with `hits=int64` for a classifier,
 * which add up over batches and over clients. */
#ifndef SHEAF_LEARNING_TASK_H
#define SHEAF_LEARNING_TASK_H

#include "learning/building.h"
#include "learning/job.h"

typedef struct sheaf_task {
    sheaf_builder *builder;
    const sheaf_job *job;
    const sheaf_dataset *dataset;
    const sheaf_type *weights_type;
    sheaf_node *loss;      /* (weights, batch -> float32) */
    sheaf_node *measure;   /* (weights, batch -> totals) */
    sheaf_node *summarize; /* (totals -> <examples, loss, accuracy>) */
} sheaf_task;

typedef sheaf_node *(*sheaf_task_program)(const sheaf_task *task);

/* The computation that `program` builds for weights like these, and examples like the data set's.
 */
SHEAF_MUST_USE sheaf_status sheaf_task_compose(const sheaf_job *job, const sheaf_dataset *dataset,
                                               const sheaf_value *weights,
                                               sheaf_task_program program, sheaf_computation **out);

sheaf_node *sheaf_build_no_totals(const sheaf_task *task);

/* `totals`, with those of one more batch. */
sheaf_node *sheaf_build_tally(const sheaf_task *task, sheaf_node *totals, sheaf_node *weights,
                              sheaf_node *batch);

#endif
