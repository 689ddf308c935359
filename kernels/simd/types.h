/* The vector types, for a width of LANES floats.
 *
 * A header in kernels/isa/ defines LANES and REGISTERS, includes this, and defines the primitives
 * that are declared below. From them, table.h and image_table.h build the kernels. */
#ifndef SHEAF_KERNELS_SIMD_TYPES_H
#define SHEAF_KERNELS_SIMD_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Constant arguments act as template parameters: loops over them unroll, and arrays of vectors
 * become registers. */
#define INLINE static inline __attribute__((always_inline, unused))
#define UNROLLED _Pragma("GCC unroll 32")

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES))); /* a comparison gives 0 or -1 */
typedef uint32_t words __attribute__((vector_size(4 * LANES)));
typedef float quad __attribute__((vector_size(16)));

/* a * b + c, rounded once where the hardware can. */
INLINE floats multiply_add(floats a, floats b, floats c);
INLINE floats square_root(floats x);

/* These touch only the first `count` floats, from 1 to LANES. The other lanes load as zero. */
INLINE floats load_part(const float *from, size_t count);
INLINE void store_part(float *to, floats x, size_t count);

/* Four floats, in every quad of a vector. */
INLINE floats repeat_quad(const float *from);

/* In each lane, the one of four floats that `which` numbers. */
INLINE floats pick_of_quad(const float *from, ints which);

/* LANES bytes, each to or from a lane. Stored lanes hold 0 or 1. */
INLINE ints load_bytes(const uint8_t *from);
INLINE void store_bytes(uint8_t *to, ints x);

#endif
