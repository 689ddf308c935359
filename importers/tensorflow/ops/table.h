/* A TensorFlow op is one row of a table. */
#ifndef SHEAF_IMPORTERS_TENSORFLOW_OPS_TABLE_H
#define SHEAF_IMPORTERS_TENSORFLOW_OPS_TABLE_H

#include "sheaf/computation.h"

struct sheaf_lowering;

/* An op's part in the branches and loops of TensorFlow 1: see dataflow.c. */
typedef enum tf_flow {
    TF_COMPUTES,
    TF_PASSES, /* it gives a constant or its input, so it may run on either side of a Switch */
    TF_SWITCH,
    TF_MERGE,
    TF_ENTER,
    TF_EXIT,
    TF_NEXT_ITERATION,
    TF_LOOP_TEST,
} tf_flow;

typedef struct tf_op {
    const char *name;

    /* A letter for each input, and `*` if the last may come any number of times:
     *   t  a tensor                                 v  a variable
     *   n  one of numbers: a narrow float is        h  a table
     *      computed as float32                      c  an iterator
     *   i  one of integers                          o  an optional or a list
     *   l  one whose rank may be dynamic            d  a dataset, as one sequence
     *   m  like n, or an optional or a list         s  a dataset, whose stages may be pending
     *   a  anything */
    const char *inputs;

    /* Returns the one output; or NULL, after passing any other outputs to sheaf_tf_return. */
    sheaf_node *(*lower)(struct sheaf_lowering *call);

    /* For rows that share a function: the name of a built-in, or a formula. */
    const char *text;

    /* The attributes that it supports, as "NAME" or as "NAME=CHOICE|CHOICE". Any other is refused,
     * except for dtypes and the hints in support.c. */
    const char *attributes;

    const char *outputs; /* their names, if there are several */
    int variant;         /* which it is, among rows that share a function */
    tf_flow flow;
} tf_op;

const tf_op *sheaf_tf_op_named(const char *name); /* NULL if there is none */

/* The row of a node whose op is a function of the library. */
extern const tf_op sheaf_tf_direct_call;

#endif
