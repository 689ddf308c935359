/* Counter-based random numbers: draw i of a seed is a pure function of the two, so no state is
 * shared and no order of work can change a result. Not for secrets. */
#ifndef SHEAF_BASE_RANDOM_H
#define SHEAF_BASE_RANDOM_H

#include <stddef.h>
#include <stdint.h>

/* The finalizer of SplitMix64: a bijection in which every bit reaches every other. It changes a
 * variable, which may be a vector. */
#define SHEAF_SCRAMBLE(x)                                                                          \
    ((x) = ((x) ^ (x) >> 30) * 0xbf58476d1ce4e5b9U, (x) = ((x) ^ (x) >> 27) * 0x94d049bb133111ebU, \
     (x) ^= (x) >> 31)

static inline uint64_t sheaf_scramble(uint64_t x) {
    SHEAF_SCRAMBLE(x);
    return x;
}

#define SHEAF_RANDOM_STEP 0x9e3779b97f4a7c15U

/* A draw before it is scrambled. That of the next is one step further. */
static inline uint64_t sheaf_random_state(uint64_t seed, uint64_t counter) {
    return sheaf_scramble(seed) + (counter + 1) * SHEAF_RANDOM_STEP;
}

/* Draw `counter` of `seed`. A draw also serves as the seed of an independent stream. */
static inline uint64_t sheaf_random(uint64_t seed, uint64_t counter) {
    return sheaf_scramble(sheaf_random_state(seed, counter));
}

/* A draw as a number in [0, bound), with a bias of at most bound / 2^64. */
static inline uint64_t sheaf_scale_draw(uint64_t draw, uint64_t bound) {
    return (uint64_t)(((__uint128_t)draw * bound) >> 64);
}

static inline uint64_t sheaf_random_below(uint64_t seed, uint64_t counter, uint64_t bound) {
    return sheaf_scale_draw(sheaf_random(seed, counter), bound);
}

/* Moves a uniform sample of `chosen` items, in uniform order, to the front of `items`. */
static inline void sheaf_shuffle(uint64_t seed, size_t *items, size_t count, size_t chosen) {
    for (size_t i = 0; i < chosen; i++) {
        size_t j = i + sheaf_random_below(seed, i, count - i);
        size_t item = items[j];
        items[j] = items[i];
        items[i] = item;
    }
}

/* A draw as a real number in [0, 1). */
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
