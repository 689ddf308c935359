/* The one source of memory. It has its own file so that tests can wrap it at link time. */
#include <stdlib.h>

#include "base/object.h"

void *sheaf_reallocate(void *block, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX)
        return NULL;
    bytes = bytes ? bytes : 1;
    return block ? realloc(block, bytes) : malloc(bytes);
}

void sheaf_free(void *block) {
    free(block);
}
