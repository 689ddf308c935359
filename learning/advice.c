#include "learning/advice.h"

sheaf_status sheaf_advise(sheaf_status status, const char *remedy) {
    if (sheaf_status_code(status) != SHEAF_INVALID)
        return status;
    sheaf_status advised =
        sheaf_fail(SHEAF_INVALID, "%s; %s", sheaf_status_message(status), remedy);
    sheaf_release(status);
    return advised;
}
