/* Exact sums of integers. Each is split into 22-bit limbs, lowest first, of which only the top one
 * is signed. Limbs are held in int64, so 2^40 integers add up limb by limb without a carry. */
#ifndef SHEAF_COMPUTATIONS_OPS_LIMBS_H
#define SHEAF_COMPUTATIONS_OPS_LIMBS_H

#include "values/dtype.h"

#define SHEAF_LIMB_BITS 22
#define SHEAF_MAX_LIMBS 3

/* For each element of an integer dtype. */
static inline size_t sheaf_limb_count(sheaf_dtype dtype) {
    return (sheaf_dtypes[dtype].size * 8 + SHEAF_LIMB_BITS - 1) / SHEAF_LIMB_BITS;
}

/* `limbs` is [count, sheaf_limb_count(dtype)]. The second fails if a total overflows the dtype. */
void sheaf_to_limbs(sheaf_dtype dtype, size_t count, int64_t *limbs, const void *elements);
SHEAF_MUST_USE sheaf_status sheaf_from_limbs(sheaf_dtype dtype, size_t count, void *elements,
                                             const int64_t *limbs);

#endif
