/* Runs every comparison on every instruction set, for scripts/test-neon. */
#include <stdio.h>

#include "tests/kernels/compare/compare.h"

int main(void) {
    for (size_t i = 0; sheaf_isa_at(i); i++) {
        const sheaf_kernels kernels = {.isa = sheaf_isa_at(i)};
        if (!products_agree(&kernels) || !elementwise_agrees(&kernels) ||
            !functions_are_accurate(&kernels) || !reductions_agree(&kernels) ||
            !matrix_functions_agree(&kernels) || !attention_agrees(&kernels) ||
            !convolutions_agree(&kernels) || !grouped_convolutions_agree(&kernels) ||
            !wide_convolutions_agree(&kernels) || !poolings_agree(&kernels) ||
            !pooled_convolutions_agree(&kernels) || !winograd_agrees(&kernels) ||
            !fused_kernels_agree(&kernels) || !double_kernels_agree(&kernels) ||
            !random_kernels_agree(&kernels) || !normalizations_agree(&kernels))
            return 1;
        printf("%s agrees with the scalar kernels\n", sheaf_kernels_isa(&kernels));
    }
    return 0;
}
