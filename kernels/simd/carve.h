/* Divides a kernel's scratch. The same code measures it, by carving from none. */
#ifndef SHEAF_KERNELS_SIMD_CARVE_H
#define SHEAF_KERNELS_SIMD_CARVE_H

#include "kernels/kernels.h"
#include "kernels/simd/vector.h"

typedef struct carver {
    char *scratch; /* may be NULL */
    size_t used;
} carver;

INLINE size_t round_up(size_t count, size_t unit) {
    return divide_up(count, unit) * unit;
}

INLINE void *carve(carver *from, size_t count, size_t size) {
    void *piece = from->scratch ? from->scratch + from->used : NULL;
    from->used += round_up(count * size, SHEAF_SCRATCH_ALIGNMENT);
    return piece;
}

#endif
