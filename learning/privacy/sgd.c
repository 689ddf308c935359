#include "learning/privacy/sgd.h"

#include <math.h>

sheaf_status sheaf_private_sgd_read(sheaf_json place, size_t epochs, sheaf_private_sgd *out) {
    if (!place.value)
        return SHEAF_OK;
    sheaf_json clip = sheaf_json_required(place, "clip");
    sheaf_json rate = sheaf_json_required(place, "sampling_rate");
    SHEAF_TRY(sheaf_json_object(place, SHEAF_WORDS(SHEAF_GAUSSIAN_KEYS, "sampling_rate")));
    SHEAF_TRY(sheaf_gaussian_read(place, &out->gaussian));
    SHEAF_TRY(sheaf_json_bound(clip, &out->clip));
    if (!rate.value)
        return sheaf_json_fail(place,
                               "\"sampling_rate\" is missing: the chance that a step takes a "
                               "row, about batch_size over the rows of a typical client");
    SHEAF_TRY(sheaf_json_real(rate, (sheaf_interval){0, 1, true, false}, &out->sampling_rate));
    double steps = round((double)epochs / out->sampling_rate);
    if (steps > INT32_MAX)
        return sheaf_json_fail(rate, "a round would take %g steps, and the most is %d; raise this",
                               steps, INT32_MAX);
    out->steps = (size_t)steps;
    return SHEAF_OK;
}
