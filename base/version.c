/* The version of the library that is running. */
#include "sheaf/base.h"

const char *sheaf_version(void) {
    return SHEAF_VERSION;
}
