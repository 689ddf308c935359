/* A batch's outputs beside its labels, as a loss or a metric sees them, built in or a program. */
#ifndef SHEAF_LEARNING_MODELS_LABELLED_BATCH_H
#define SHEAF_LEARNING_MODELS_LABELLED_BATCH_H

#include "datasets/input_spec.h"
#include "learning/programs/prelude.h"
#include "learning/programs/program.h"

typedef struct sheaf_labelled_batch {
    sheaf_builder *builder;
    sheaf_pass *pass;
    sheaf_node *x, *output;
    sheaf_node *y;      /* int32 if the labels are sparse, and else float32; 0 where ignored */
    sheaf_node *mask;   /* false where a label is ignored; NULL if none can be */
    bool is_unlabelled; /* then each output stands for a label */
} sheaf_labelled_batch;

/* For a pass that has its predictions. A row whose labels are all ignored is left out of the pass's
 * examples. */
sheaf_labelled_batch sheaf_labelled_batch_of(sheaf_pass *pass, sheaf_node *x, bool sparse,
                                             sheaf_ignored_label ignored);

/* Also ignores the steps at which `mask` is false, if each step has labels of its own. It is
 * bool[?, steps], or NULL. */
void sheaf_ignore_padding(sheaf_labelled_batch *batch, sheaf_node *mask);

/* The terms of a mean over the labels that are not ignored. */
typedef struct sheaf_label_sum {
    sheaf_node *total, *count;
} sheaf_label_sum;

/* `each` has a number for each label, or lacks some last axes: it may have one for each row. A
 * scalar is taken for a mean over the labels. */
sheaf_label_sum sheaf_sum_over_labels(const sheaf_labelled_batch *batch, sheaf_node *each);

/* Declares a metric that is such a mean. */
void sheaf_declare_label_mean(const sheaf_labelled_batch *batch, const char *name,
                              sheaf_node *each);

/* For a program's prelude: a struct of the types Output, Labels, Mask, Input and Weights. */
sheaf_type *sheaf_batch_types(const sheaf_labelled_batch *batch);

/* Calls a function of any of output, y, mask, x, weights, seed and training. */
sheaf_node *sheaf_call_on_batch(const sheaf_user_function *function,
                                const sheaf_labelled_batch *batch);

/* `each`, if the function has given it in a shape that sheaf_sum_over_labels takes, and no ignored
 * label can have counted in it. An error calls it `what`. */
sheaf_node *sheaf_expect_by_label(const sheaf_user_function *function,
                                  const sheaf_labelled_batch *batch, const char *what,
                                  sheaf_node *each);

/* Fails the builder if labels are ignored, and the function cannot tell which. */
bool sheaf_expect_mask(const sheaf_user_function *function, const sheaf_labelled_batch *batch,
                       const char *what);

#endif
