/* Normalization and its gradient, with the work that is fused into them. */
#include "kernels/normalization.h"

#include <math.h>

#include "tests/kernels/compare/compare.h"

enum {
    X_SLOT,
    GRADIENT_SLOT,
    GAMMA_SLOT,
    BETA_SLOT,
    OTHER_SLOT,
    SCRATCH_SLOT,
    FOUND_SLOT,
    WANTED_SLOT,
    WORK_SLOT,
    SUMS_SLOT
};

static void run(const sheaf_kernels *kernels, const sheaf_normalization *all) {
    size_t size = sheaf_normalization_scratch(kernels, all);
    sheaf_normalize(kernels, all, fenced(SCRATCH_SLOT, size + -size % SHEAF_SCRATCH_ALIGNMENT),
                    NULL);
}

static float *run_plain(const sheaf_normalization *all, size_t count, const float *gradient) {
    sheaf_normalization plain = {
        all->dtype, all->rank,        all->sizes,
        all->axes,  all->is_centered, all->epsilon,
        all->x,     gradient,         .out = fenced(WANTED_SLOT, count * sizeof(float))};
    run(&scalar_kernels, &plain);
    return plain.out;
}

static bool is_near(double found, double wanted, double scale) {
    return fabs(found - wanted) <= 3e-5 * (scale + fabs(wanted));
}

static bool sums_agree(const sheaf_normalization *all, size_t count, const float *y,
                       const float *gated) {
    for (size_t channel = 0; all->sums && channel < all->channels; channel++) {
        double gamma = 0, beta = 0, scale = 8 * sqrt((double)count / (double)all->channels);
        for (size_t i = channel; i < count; i += all->channels) {
            gamma += gated[i] * y[i];
            beta += gated[i];
        }
        if (!is_near(all->sums[channel], gamma, scale) ||
            !is_near(all->sums[all->channels + channel], beta, scale))
            return false;
    }
    return true;
}

static bool results_agree(const sheaf_normalization *all, size_t count) {
    float *wanted = run_plain(all, count, NULL), *gated = fenced(WORK_SLOT, count * sizeof(float));
    const float *gradient = all->gradient, *found = all->out;
    for (size_t i = 0; gradient && i < count; i++)
        gated[i] = !all->gate || all->gate[i] > 0 ? gradient[i] : 0;
    if (!sums_agree(all, count, wanted, gated))
        return false;
    for (size_t i = 0; all->gamma && i < count; i++)
        (gradient ? gated : wanted)[i] *= all->gamma[i % all->channels];
    wanted = gradient ? run_plain(all, count, gated) : wanted;
    for (size_t i = 0; i < count; i++) {
        float y = wanted[i] + (all->beta ? all->beta[i % all->channels] : 0);
        y += all->addend ? all->addend[i] : 0;
        if (!is_near(found[i], all->relu && y < 0 ? 0 : y, 8))
            return false;
    }
    return true;
}

static float *perhaps(size_t slot, size_t count) {
    return count && draw(3) ? fenced_floats(slot, count, FRACTIONS) : NULL;
}

static bool one_agrees(const sheaf_kernels *kernels, sheaf_normalization all, size_t count) {
    float *x = fenced_floats(X_SLOT, count, FRACTIONS), mean = draw(3) ? 0 : 30000;
    for (size_t i = 0; i < count; i++)
        x[i] += mean;
    all.x = x;
    all.out = fenced_floats(FOUND_SLOT, count, AWKWARD);
    all.gradient = perhaps(GRADIENT_SLOT, count);
    bool fuses = sheaf_normalization_fuses(kernels, &all);
    all.channels *= fuses;
    all.gamma = perhaps(GAMMA_SLOT, all.channels);
    if (all.gradient) {
        all.gate = perhaps(OTHER_SLOT, count * fuses);
        all.sums = perhaps(SUMS_SLOT, 2 * all.channels);
    } else {
        all.beta = perhaps(BETA_SLOT, all.channels);
        all.addend = perhaps(OTHER_SLOT, count * fuses);
        all.relu = fuses && draw(2);
    }
    run(kernels, &all);
    return results_agree(&all, count);
}

bool normalizations_agree(const sheaf_kernels *kernels) {
    for (size_t trial = 0; trial < 600; trial++) {
        int64_t sizes[4];
        size_t count = 1, long_axis = draw(4);
        for (size_t axis = 0; axis < 4; axis++) {
            sizes[axis] = 1 + (int64_t)draw(axis != long_axis ? 4 : trial % 20 ? 70 : 6000);
            count *= (size_t)sizes[axis];
        }
        sheaf_normalization all = {SHEAF_FLOAT32, 4, sizes, (unsigned)draw(16), .epsilon = 0.5};
        all.is_centered = draw(4);
        all.channels = draw(4) ? (size_t)(sizes[3] * (draw(2) ? sizes[2] : 1)) : 0;
        if (!one_agrees(kernels, all, count))
            return differs(kernels, "normalization %zu, over the axes %#x", trial, all.axes);
    }
    return true;
}
