#include "datasets/error_places.h"

/* Takes both, and gives the message of the first with the safe message of the second. */
static sheaf_status join(sheaf_status whole, sheaf_status safe) {
    sheaf_status joined =
        whole == sheaf_no_memory() || safe == sheaf_no_memory()
            ? sheaf_no_memory()
            : sheaf_error_create(whole->code, whole->message, safe ? safe->safe : NULL);
    sheaf_release(whole);
    sheaf_release(safe);
    return joined;
}

sheaf_status sheaf_annotate_apart(sheaf_status status, const char *place, const char *safe_place) {
    if (!status)
        return SHEAF_OK;
    sheaf_status safe = sheaf_annotate_safe(sheaf_retain(status), "%s", safe_place);
    return join(sheaf_annotate(status, "%s", place), safe);
}

sheaf_status sheaf_annotate_key(sheaf_json place, sheaf_status status) {
    if (*place.path)
        status = sheaf_annotate_safe(status, "%s", place.path);
    return place.file ? sheaf_annotate(status, "%s", place.file) : status;
}
