/* Datasets that differ each time they are read, because they shuffle or draw random numbers.
 *
 * A sequence has the same elements however often it is read. So such a dataset carries the recipe
 * that made it, and is made again for each reduce, each iterator and each epoch of a repeat. */
#ifndef SHEAF_IMPORTERS_TENSORFLOW_EPOCHS_H
#define SHEAF_IMPORTERS_TENSORFLOW_EPOCHS_H

#include "importers/tensorflow/importer.h"

typedef struct tf_recipe {
    tf_vertex *node;
    tf_values inputs; /* as they were given, with their stages pending */
    size_t depth;

    /* Set by the op when it is first lowered. */
    sheaf_node *repeats;     /* how often each reading reads the first input, if not once */
    sheaf_node *seeds;       /* of a shuffle whose order stays */
    tf_resource *epochs;     /* of a seeded shuffle: how often it has been read */
    sheaf_node *first_epoch; /* which each reduce and iterator starts from, unless it is NULL */
} tf_recipe;

/* `dataset` for one more reading, within that of a reduce or an iterator. It has no recipe. */
tf_value sheaf_tf_remake(tf_importer *importer, tf_value dataset);

/* `dataset` for a reduce, an iterator, a cache or the graph's caller to read. */
tf_value sheaf_tf_open_dataset(tf_importer *importer, tf_value dataset);

/* The first input of `call` as a sequence, `count` times, and made again each time. */
sheaf_node *sheaf_tf_repeat_epochs(tf_call *call, sheaf_node *count);

#endif
