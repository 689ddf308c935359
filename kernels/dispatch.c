/* Finds what this CPU can run, and the best kernel for each operation. */
#include "base/object.h"
#include "kernels/deep_product.h"
#include "kernels/doubles.h"
#include "kernels/isa.h"
#include "kernels/random.h"
#include "kernels/scalar/scalar.h"

const sheaf_isa *sheaf_isa_at(size_t index) {
    const sheaf_isa *runnable[3];
    size_t count = 0;
#if defined(__x86_64__)
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        runnable[count++] = &sheaf_avx512;
    if (has_avx2)
        runnable[count++] = &sheaf_avx2;
#elif defined(__aarch64__)
    runnable[count++] = &sheaf_neon;
#endif
    runnable[count++] = &sheaf_portable;
    return index < count ? runnable[index] : NULL;
}

const char *sheaf_runnable_isa(size_t index) {
    const sheaf_isa *isa = sheaf_isa_at(index);
    return isa ? isa->name : NULL;
}

const char *sheaf_kernels_isa(const sheaf_kernels *kernels) {
    return kernels->isa->name;
}

sheaf_product sheaf_product_choose(const sheaf_kernels *kernels, sheaf_product_shape shape) {
    sheaf_product product = {sheaf_scalar_products[shape.dtype], 0, shape, kernels};
    if (!shape.rows || !shape.columns || !shape.depth || sheaf_take_deep_product(&product))
        return product;
    if (kernels->library && kernels->library->take(&product))
        return product;
    if (shape.dtype == SHEAF_FLOAT32 && kernels->isa->choose_product)
        kernels->isa->choose_product(&product);
    return product;
}

sheaf_elementwise_kernel sheaf_elementwise_find(const sheaf_kernels *kernels,
                                                sheaf_elementwise operation, sheaf_dtype dtype) {
    const sheaf_double_isa *doubles = kernels->isa->doubles;
    if (dtype == SHEAF_FLOAT64 && doubles && doubles->elementwise[operation])
        return doubles->elementwise[operation];
    bool is_word =
        dtype == SHEAF_UINT32 || (dtype == SHEAF_INT32 && operation != SHEAF_RIGHT_SHIFT);
    if (is_word && kernels->isa->words[operation])
        return kernels->isa->words[operation];
    sheaf_elementwise_kernel fast = kernels->isa->elementwise[operation];
    return dtype == SHEAF_FLOAT32 && fast ? fast : sheaf_scalar_elementwise[operation][dtype];
}

sheaf_elementwise_kernel sheaf_cast_find(const sheaf_kernels *kernels, sheaf_dtype from,
                                         sheaf_dtype to) {
    const sheaf_double_isa *doubles = kernels->isa->doubles;
    if (doubles && from == SHEAF_FLOAT32 && to == SHEAF_FLOAT64)
        return doubles->widen;
    if (doubles && from == SHEAF_FLOAT64 && to == SHEAF_FLOAT32)
        return doubles->narrow;
    sheaf_elementwise_kernel fast = kernels->isa->cast_bytes;
    bool from_bytes = from == SHEAF_UINT8 || from == SHEAF_BOOL;
    return from_bytes && to == SHEAF_FLOAT32 && fast ? fast : sheaf_scalar_casts[from][to];
}

sheaf_widened_product sheaf_widened_product_find(const sheaf_kernels *kernels) {
    return kernels->isa->doubles ? kernels->isa->doubles->widened_product : NULL;
}

sheaf_projection sheaf_projection_find(void) {
    return sheaf_isa_at(0)->doubles->project;
}

const sheaf_random_isa *sheaf_random_kernels(const sheaf_kernels *kernels) {
    return kernels->isa->random;
}

sheaf_reduction_kernel sheaf_reduction_find(const sheaf_kernels *kernels, sheaf_reduction reduction,
                                            sheaf_dtype dtype) {
    sheaf_reduction_kernel fast = kernels->isa->reductions[reduction];
    return dtype == SHEAF_FLOAT32 && fast ? fast : sheaf_scalar_reductions[reduction][dtype];
}

sheaf_matrix_kernel sheaf_matrix_find(const sheaf_kernels *kernels, sheaf_matrix_function function,
                                      sheaf_dtype dtype) {
    sheaf_matrix_kernel fast = kernels->isa->matrix_functions[function];
    return dtype == SHEAF_FLOAT32 && fast ? fast : sheaf_scalar_matrix_functions[function][dtype];
}

sheaf_elementwise_kernel sheaf_fused_map_find(const sheaf_kernels *kernels, sheaf_fused_map map,
                                              sheaf_dtype dtype) {
    return dtype == SHEAF_FLOAT32 ? kernels->isa->fused_maps[map] : NULL;
}
