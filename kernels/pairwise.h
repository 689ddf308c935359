/* The order of every reduction: short runs are folded, and their results are joined in a binary
 * tree, so that the error of a float sum grows with the logarithm of its length. */
#ifndef SHEAF_KERNELS_PAIRWISE_H
#define SHEAF_KERNELS_PAIRWISE_H

#include <stddef.h>

/* Folds `rows` rows of `width` elements, which start `stride` elements apart, into one row. */
typedef void (*sheaf_fold)(size_t rows, size_t width, size_t stride, void *out, const void *in);

typedef struct sheaf_reducer {
    sheaf_fold fold;
    size_t element_size;
    size_t chains; /* the partial results that `fold` keeps when the stride is one */
} sheaf_reducer;

void sheaf_reduce_pairwise(const sheaf_reducer *reducer, size_t outer, size_t reduced, size_t inner,
                           void *out, const void *in);

#endif
