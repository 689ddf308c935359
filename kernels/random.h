/* Random numbers, a vector at a time. Every instruction set gives the same bits. */
#ifndef SHEAF_KERNELS_RANDOM_H
#define SHEAF_KERNELS_RANDOM_H

#include "base/secret.h"
#include "kernels/kernels.h"

#define SHEAF_MOST_NORMALS 128

typedef struct sheaf_random_isa {
    /* The draws of `seed` from `first` on, as floats in [0, 1) that have their top 24 bits. */
    void (*uniforms)(uint64_t seed, size_t first, size_t count, float *out);

    /* Turns the stream's next few blocks into standard normal numbers, and gives their count, which
     * may be zero. The stream must have no draws left over. */
    size_t (*secret_normals)(sheaf_secret_stream *stream, double out[SHEAF_MOST_NORMALS]);
} sheaf_random_isa;

const sheaf_random_isa *sheaf_random_kernels(const sheaf_kernels *kernels);

#endif
