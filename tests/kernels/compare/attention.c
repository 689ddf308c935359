/* Attention and its gradient, with each kind of mask. */
#include "kernels/attention.h"

#include <math.h>

#include "tests/kernels/compare/compare.h"

enum {
    GRADIENT_SLOT = SHEAF_ATTENTION_INPUTS,
    MASK_SLOT,
    SCRATCH_SLOT,
    RESULT_SLOTS
};

/* Some leave the last keys out, or all that a query could see. */
static void draw_mask(sheaf_attention *all) {
    size_t pieces = draw(2) ? all->batch * all->heads : 1;
    size_t queries = draw(3) ? all->queries : 1, keys = draw(5) ? all->keys : 1;
    size_t count = pieces * queries * keys, seen = draw(2) ? keys : draw(keys + 1);
    bool is_additive = draw(2), is_sparse = draw(2);
    void *elements = fenced(MASK_SLOT, count * (is_additive ? sizeof(float) : 1));
    for (size_t i = 0; i < count; i++) {
        bool counts = i % keys < seen && (!is_sparse || draw(3));
        if (is_additive)
            ((float *)elements)[i] = counts ? (float)draw(4) : -INFINITY;
        else
            ((bool *)elements)[i] = counts;
    }
    all->mask = (sheaf_attention_mask){elements,
                                       is_additive,
                                       1,
                                       {all->batch * all->heads},
                                       {pieces > 1 ? queries * keys : 0},
                                       queries > 1 ? keys : 0,
                                       keys > 1};
}

/* The result, or the gradients end to end. */
static float *attend_into(size_t slot, const sheaf_kernels *kernels, sheaf_attention all,
                          const size_t counts[], size_t count) {
    float *results = fenced_floats(slot, count, AWKWARD), *next = results;
    for (size_t i = 0; all.gradient && i < SHEAF_ATTENTION_INPUTS; next += counts[i++])
        all.gradients[i] = next;
    all.out = all.gradient ? NULL : results;
    size_t size = sheaf_attention_scratch(kernels, &all);
    sheaf_attend(kernels, &all, fenced(SCRATCH_SLOT, size + -size % SHEAF_SCRATCH_ALIGNMENT), NULL);
    return results;
}

static bool one_agrees(const sheaf_kernels *kernels, sheaf_attention all, bool differentiates) {
    size_t pieces = all.batch * all.heads, count = pieces * all.queries * all.value_depth;
    size_t counts[] = {pieces * all.queries * all.depth, pieces * all.keys * all.depth,
                       pieces * all.keys * all.value_depth};
    for (size_t i = 0; i < SHEAF_ATTENTION_INPUTS; i++)
        all.inputs[i] = fenced_floats(i, counts[i], FRACTIONS);
    if (differentiates) {
        all.gradient = fenced_floats(GRADIENT_SLOT, count, FRACTIONS);
        count = counts[0] + counts[1] + counts[2];
    }
    const float *found = attend_into(RESULT_SLOTS, kernels, all, counts, count);
    const float *wanted = attend_into(RESULT_SLOTS + 1, &scalar_kernels, all, counts, count);
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(found[i] - wanted[i]) <= 2e-4F * (1 + fabsf(wanted[i]))))
            return differs(kernels, "attention of %zu by %zu by %zu: element %zu is %g, not %g",
                           all.queries, all.keys, all.depth, i, found[i], wanted[i]);
    return true;
}

bool attention_agrees(const sheaf_kernels *kernels) {
    static const double fills[] = {-INFINITY, -INFINITY, -1e9, -2};
    for (size_t trial = 0; trial < 160; trial++) {
        sheaf_attention all = {SHEAF_FLOAT32, .batch = 1 + draw(2)};
        all.heads = 1 + draw(2);
        all.queries = 1 + draw(trial % 2 ? 70 : 9);
        all.keys = 1 + draw(trial % 8 ? 40 : 260);
        all.depth = 1 + draw(trial % 16 == 2 ? 130 : 20);
        all.value_depth = 1 + draw(trial % 16 == 4 ? 130 : 20);
        all.is_causal = draw(2);
        all.scale = 0.05 / sqrt((double)all.depth);
        all.fill = fills[draw(SHEAF_COUNT(fills))];
        if (draw(4))
            draw_mask(&all);
        if (!one_agrees(kernels, all, draw(2)))
            return false;
    }
    return true;
}
