/* Uniform real numbers from the counter-based generator. */
#ifndef SHEAF_DATASETS_DRAWS_H
#define SHEAF_DATASETS_DRAWS_H

#include "base/random.h"

/* In [0, 1). */
static inline double sheaf_fraction_of_draw(uint64_t draw) {
    return (double)(draw >> 11) * 0x1p-53;
}

static inline double sheaf_draw_fraction(uint64_t seed, uint64_t counter) {
    return sheaf_fraction_of_draw(sheaf_random(seed, counter));
}

/* In (0, 1], so that it has a logarithm. */
static inline double sheaf_draw_positive(uint64_t seed, uint64_t counter) {
    return sheaf_draw_fraction(seed, counter) + 0x1p-53;
}

#endif
