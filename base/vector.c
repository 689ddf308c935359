/* Growing a vector's array. */
#include "base/vector.h"

#include <string.h>

bool sheaf_vector_grow(void *items, size_t *capacity, size_t wanted, size_t size) {
    size_t doubled = *capacity < 4 ? 8 : 2 * *capacity;
    size_t grown = wanted > doubled ? wanted : doubled;
    void *block;
    memcpy(&block, items, sizeof block);
    block = sheaf_reallocate(block, grown, size);
    if (!block)
        return false;
    memcpy(items, &block, sizeof block);
    *capacity = grown;
    return true;
}
