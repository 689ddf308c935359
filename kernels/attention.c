/* Chooses the kernel of an attention, and shares its heads among a parallel pool. */
#include "kernels/attention.h"

#include "kernels/isa.h"

/* An exponential and a mask cost about as much as this many multiply-adds. */
#define SOFTMAX_WORK 32

static const sheaf_attention_kernel *kernel_for(const sheaf_kernels *kernels,
                                                const sheaf_attention *attention) {
    const sheaf_attention_kernel *fast = kernels->isa->attention;
    return attention->dtype == SHEAF_FLOAT32 && attention->depth && fast ? fast
                                                                         : &sheaf_scalar_attention;
}

static bool is_empty(const sheaf_attention *attention) {
    return !attention->batch || !attention->heads || !attention->queries || !attention->keys ||
           !attention->value_depth;
}

size_t sheaf_attention_scratch(const sheaf_kernels *kernels, const sheaf_attention *attention) {
    return is_empty(attention) ? 0 : kernel_for(kernels, attention)->scratch_size(attention);
}

static void clear(const sheaf_attention *attention, void *tensor, size_t positions, size_t width) {
    if (tensor)
        sheaf_paced_clear(tensor, attention->batch * positions * attention->heads * width *
                                      sheaf_dtypes[attention->dtype].size);
}

void sheaf_attend(const sheaf_kernels *kernels, const sheaf_attention *attention, void *scratch,
                  sheaf_parallel_pool *pool) {
    clear(attention, attention->gradients[SHEAF_KEYS], attention->keys, attention->depth);
    clear(attention, attention->gradients[SHEAF_VALUES], attention->keys, attention->value_depth);
    if (is_empty(attention)) {
        clear(attention, attention->out, attention->queries, attention->value_depth);
        clear(attention, attention->gradients[SHEAF_QUERIES], attention->queries, attention->depth);
        return;
    }
    const sheaf_attention_kernel *kernel = kernel_for(kernels, attention);
    size_t pieces = attention->batch * attention->heads;
    size_t work = (attention->depth + attention->value_depth + SOFTMAX_WORK) * attention->queries *
                  attention->keys * (attention->gradient ? 2 : 1);
    sheaf_parallel_for heads = {kernel->run,
                                attention,
                                pieces,
                                kernel->scratch_size(attention),
                                pieces * work / SHEAF_MULTIPLY_ADDS_PER_COST,
                                .slowness = kernel == &sheaf_scalar_attention ? 63 : 3,
                                .pacing = SHEAF_PACED};
    sheaf_parallel_for_run(pool, &heads, scratch);
}
