/* Builds the vector kernels of kernels.h, and defines the table ISA that holds them. */
#ifndef SHEAF_KERNELS_SIMD_TABLE_H
#define SHEAF_KERNELS_SIMD_TABLE_H

#include "kernels/isa.h"
#include "kernels/simd/attention.h"
#include "kernels/simd/elementwise.h"
#include "kernels/simd/fused.h"
#include "kernels/simd/normalization.h"
#include "kernels/simd/packed.h"
#include "kernels/simd/product.h"
#include "kernels/simd/random.h"
#include "kernels/simd/reduce.h"
#include "kernels/simd/softmax.h"
#include "kernels/simd/transpose.h"
#include "kernels/simd/words.h"

#define MAP_ENTRY(OPERATION, ...) [SHEAF_##OPERATION] = map_##OPERATION,

extern const struct sheaf_image_isa ISA_IMAGES;

const sheaf_isa ISA = {
    .name = ISA_NAME,
    .lanes = LANES,
    .choose_product = choose_product,
    .multiply_packed = multiply_packed,
    .elementwise = {[SHEAF_WHERE] = map_WHERE, VECTOR_OPERATIONS(MAP_ENTRY)},
    .words = {[SHEAF_WHERE] = map_WHERE, WORD_OPERATIONS(WORD_ENTRY)},
    .cast_bytes = map_CAST_BYTES,
    .reductions =
        {
            [SHEAF_REDUCE_SUM] = reduce_sum,
            [SHEAF_REDUCE_MAX] = reduce_max,
            [SHEAF_REDUCE_MIN] = reduce_min,
            [SHEAF_REDUCE_ARGMAX] = reduce_argmax,
            [SHEAF_REDUCE_ARGMIN] = reduce_argmin,
        },
    .fused_maps = {FUSED_MAPS(MAP_ENTRY)},
    .matrix_functions =
        {
            [SHEAF_SOFTMAX] = softmax,
            [SHEAF_LOG_SOFTMAX] = log_softmax,
            [SHEAF_TRANSPOSE] = transpose,
        },
    .find_normalizer = find_normalizer,
    .scale_softmax = scale_softmax,
    .subtract_shares = subtract_shares,
    .attention = &attention_kernel,
    .doubles = &double_kernels,
    .random = &random_kernels,
    .normalization = &normalization_kernel,
    .images = &ISA_IMAGES,
};

#endif
