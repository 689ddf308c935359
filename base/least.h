/* The lesser of two sizes. It has no prefix, since it is read inside arithmetic. */
#ifndef SHEAF_BASE_LEAST_H
#define SHEAF_BASE_LEAST_H

#include <stddef.h>

static inline __attribute__((always_inline)) size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

#endif
