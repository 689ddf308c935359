#include "cli/timeout.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_SECONDS = 1000000000
};

const sheaf_option sheaf_timeout_option = {
    .name = "--timeout", .value = "SECONDS", .help = "stop and fail after this long"};

sheaf_status sheaf_timeout_read(const sheaf_arguments *arguments, uint64_t *milliseconds) {
    const char *text = sheaf_argument(arguments, &sheaf_timeout_option);
    if (!text)
        return SHEAF_OK;
    char *end;
    double seconds = strtod(text, &end);
    if (*end || text[strspn(text, "0123456789.")] || seconds <= 0 || seconds > MOST_SECONDS)
        return sheaf_fail(SHEAF_INVALID,
                          "--timeout: expected seconds above 0 and up to %d, such as 90 or 0.5, "
                          "found %s",
                          MOST_SECONDS, text);
    *milliseconds = (uint64_t)ceil(1000 * seconds);
    return SHEAF_OK;
}
