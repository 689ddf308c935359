#include "learning/data/spec.h"

#include <float.h>

#include "base/limits.h"

static void destroy_spec(void *object) {
    sheaf_data_spec *spec = object;
    sheaf_source_clear(&spec->train);
    sheaf_source_clear(&spec->test);
    json_decref(spec->place.value);
}

static sheaf_status read_scale(sheaf_json place, double *out) {
    double divisor = 1;
    SHEAF_TRY(sheaf_json_real(place, SHEAF_POSITIVE, &divisor));
    *out = 1 / divisor;
    if (*out < FLT_MIN || *out > FLT_MAX)
        return sheaf_json_expected(place, "a number that float32 can divide by");
    return SHEAF_OK;
}

static sheaf_status read_keys(sheaf_json place, sheaf_data_spec *spec) {
    SHEAF_TRY(sheaf_json_object(place, SHEAF_WORDS("train", "test", "divide_by", "partition")));
    SHEAF_TRY(sheaf_source_read(sheaf_json_required(place, "train"), &spec->train));
    SHEAF_TRY(sheaf_source_read(sheaf_json_nullable(place, "test"), &spec->test));
    SHEAF_TRY(read_scale(sheaf_json_optional(place, "divide_by"), &spec->scale));
    SHEAF_TRY(sheaf_partition_read(sheaf_json_nullable(place, "partition"), &spec->partition));
    spec->most_clients = spec->partition.kind ? spec->partition.clients : SHEAF_MAX_CLIENTS;
    spec->has_test = spec->test.format;
    return SHEAF_OK;
}

sheaf_status sheaf_data_spec_read(sheaf_json place, sheaf_data_spec **out) {
    sheaf_data_spec *spec = sheaf_object_create(sizeof *spec, destroy_spec);
    if (!spec)
        return sheaf_no_memory();
    spec->place = place;
    json_incref(place.value);
    sheaf_status status = read_keys(place, spec);
    if (status)
        sheaf_release(spec);
    else
        *out = spec;
    return status;
}
