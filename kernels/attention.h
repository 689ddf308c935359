/* Scaled dot-product attention and its gradient, in scratch that is linear in the number of keys.
 */
#ifndef SHEAF_KERNELS_ATTENTION_H
#define SHEAF_KERNELS_ATTENTION_H

#include "kernels/kernels.h"

/* Each tensor is [batch, positions, heads, width]. */
enum {
    SHEAF_QUERIES,
    SHEAF_KEYS,
    SHEAF_VALUES,
    SHEAF_ATTENTION_INPUTS
};

#define SHEAF_MOST_MASK_AXES 14

/* A tensor that is broadcast to [batch..., heads, queries, keys]. Strides are in elements. */
typedef struct sheaf_attention_mask {
    const void *elements; /* or NULL */
    bool is_additive; /* it has the dtype of the scores; otherwise it is true where they count */
    size_t rank;      /* of the axes before the last two */
    size_t sizes[SHEAF_MOST_MASK_AXES], strides[SHEAF_MOST_MASK_AXES];
    size_t query_stride, key_stride;
} sheaf_attention_mask;

typedef struct sheaf_attention {
    sheaf_dtype dtype;
    size_t batch, heads, queries, keys, depth, value_depth;
    sheaf_attention_mask mask;
    bool is_causal;
    double scale;
    double fill;  /* the score of a pair that is masked */
    double empty; /* each weight of a query whose scores are all minus infinity */
    const void *inputs[SHEAF_ATTENTION_INPUTS];

    /* Either this is the result, */
    void *out;
    /* or these are, given the gradient of `out`. */
    const void *gradient;
    void *gradients[SHEAF_ATTENTION_INPUTS];
} sheaf_attention;

/* For one instruction set and dtype. A piece is one head of one member of the batch, and `run` adds
 * to the gradients of the keys and values. No size is zero but `depth`. */
typedef struct sheaf_attention_kernel {
    void (*run)(const void *attention, size_t first, size_t end, void *scratch);
    size_t (*scratch_size)(const sheaf_attention *attention);
} sheaf_attention_kernel;

extern const sheaf_attention_kernel sheaf_scalar_attention;

/* Reads only the dtype and the sizes. */
size_t sheaf_attention_scratch(const sheaf_kernels *kernels, const sheaf_attention *attention);

void sheaf_attend(const sheaf_kernels *kernels, const sheaf_attention *attention, void *scratch,
                  sheaf_parallel_pool *pool);

/* The element at which a position of a piece starts, in a tensor of these sizes. */
static inline size_t sheaf_head_offset(const sheaf_attention *attention, size_t piece,
                                       size_t position, size_t positions, size_t width) {
    size_t heads = attention->heads;
    return ((piece / heads * positions + position) * heads + piece % heads) * width;
}

/* The element at which a query's row of the mask starts. */
static inline size_t sheaf_mask_offset(const sheaf_attention_mask *mask, size_t piece,
                                       size_t query) {
    size_t offset = query * mask->query_stride;
    for (size_t axis = mask->rank; axis-- > 0; piece /= mask->sizes[axis])
        offset += piece % mask->sizes[axis] * mask->strides[axis];
    return offset;
}

#endif
