/* Reads an options struct from a caller that was compiled against any version. */
#include "base/options.h"

#include <string.h>

/* No version will come near it, so a larger size was never set. */
enum {
    MOST_BYTES = 4096
};

sheaf_status sheaf_read_options(const void *given, size_t size, void *out) {
    memset(out, 0, size);
    if (!given)
        return SHEAF_OK;
    size_t given_size = *(const size_t *)given;
    if (!given_size || given_size % sizeof given_size || given_size > MOST_BYTES)
        return sheaf_fail(SHEAF_INVALID, "set the options' `size` field to their sizeof");
    for (size_t i = size; i < given_size; i++)
        if (((const char *)given)[i])
            return sheaf_fail(SHEAF_INVALID, "the options need a Sheaf newer than " SHEAF_VERSION);
    memcpy(out, given, given_size < size ? given_size : size);
    return SHEAF_OK;
}
