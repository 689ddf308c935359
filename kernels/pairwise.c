/* Pairwise reduction: folds short runs, and joins their results in a binary tree. */
#include "kernels/pairwise.h"

#include <stdalign.h>

#include "kernels/pace.h"

#define CHAIN_LENGTH 64
#define STRIP_BYTES 1024

/* Recurses once for each bit of `rows`. */
static void reduce_strip(const sheaf_reducer *reducer, size_t rows, size_t width, size_t stride,
                         void *out, const char *in) {
    size_t run = CHAIN_LENGTH * (stride == 1 ? reducer->chains : 1);
    if (rows <= run) {
        reducer->fold(rows, width, stride, out, in);
        return;
    }
    alignas(max_align_t) char halves[2 * STRIP_BYTES];
    size_t size = reducer->element_size, first = (rows / run + 1) / 2 * run;
    reduce_strip(reducer, first, width, stride, halves, in);
    reduce_strip(reducer, rows - first, width, stride, halves + width * size,
                 in + first * stride * size);
    reducer->fold(2, width, width, out, halves);
    if (rows * width >= SHEAF_PACE_WORK)
        sheaf_spend(SHEAF_PACE_WORK);
}

void sheaf_reduce_pairwise(const sheaf_reducer *reducer, size_t outer, size_t reduced, size_t inner,
                           void *out, const void *in) {
    size_t size = reducer->element_size, strip = STRIP_BYTES / size;
    SHEAF_EACH_PACED (i, inner ? outer : 0, reduced * inner)
        for (size_t j = 0; j < inner; sheaf_pace(0, j ? SHEAF_PACE_WORK / 8 : 0), j += strip)
            reduce_strip(reducer, reduced, inner - j < strip ? inner - j : strip, inner,
                         (char *)out + (i * inner + j) * size,
                         (const char *)in + (reduced ? i * reduced * inner + j : 0) * size);
}
