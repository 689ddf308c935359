#include "datasets/formats/tensor_rows.h"

#include <string.h>

static void free_block(void *owner) {
    sheaf_free(*(void **)owner);
}

sheaf_status sheaf_tensor_adopt(sheaf_dtype dtype, size_t rows, size_t columns, void *elements,
                                sheaf_value **out) {
    void *block, **owner = sheaf_object_create(sizeof *owner, free_block);
    memcpy(&block, elements, sizeof block);
    memset(elements, 0, sizeof block);
    if (!owner) {
        sheaf_free(block);
        return sheaf_no_memory();
    }
    *owner = block;
    int64_t sizes[] = {(int64_t)rows, (int64_t)columns};
    sheaf_status status =
        sheaf_tensor_view(dtype, columns ? 2 : 1, sizes, block ? block : owner, owner, out);
    sheaf_release(owner);
    return status;
}
