#include "datasets/spec.h"

#include <float.h>
#include <string.h>

#include "base/limits.h"

#define SITE_KEYS "train", "test", "partition"

static void destroy_spec(void *object) {
    sheaf_data_spec *spec = object;
    sheaf_source_clear(&spec->train);
    sheaf_source_clear(&spec->test);
    sheaf_release(spec->encoding);
    sheaf_release(spec->sites);
    sheaf_release(spec->file);
    json_decref(spec->place.value);
}

static sheaf_status read_scale(sheaf_json place, sheaf_data_spec *spec) {
    double divisor = 1;
    SHEAF_TRY(sheaf_json_real(place, SHEAF_POSITIVE, &divisor));
    spec->scale = 1 / divisor;
    if (spec->scale < FLT_MIN || spec->scale > FLT_MAX)
        return sheaf_json_expected(place, "a number that float32 can divide by");
    if (divisor != 1 && spec->encoding->policy.standardizes)
        return sheaf_json_fail(place, "not allowed beside data.standardize, which sets the scale");
    return SHEAF_OK;
}

static sheaf_status read_test(sheaf_json place, sheaf_data_spec *spec) {
    spec->has_test = place.value;
    if (json_is_number(place.value))
        return sheaf_json_expected(place, "a source, or an object such as {\"fraction\": 0.2}");
    if (!json_object_get(place.value, "fraction"))
        return sheaf_source_read(place, &spec->test);
    SHEAF_TRY(sheaf_json_object(place, SHEAF_WORDS("fraction")));
    return sheaf_json_real(sheaf_json_required(place, "fraction"),
                           (sheaf_interval){0, 1, true, true}, &spec->test_fraction);
}

/* A site's object has its own keys only, but reads as if it had the others of `data` too. */
static sheaf_status read_site(const sheaf_data_spec *spec, sheaf_json place,
                              sheaf_data_spec **out) {
    SHEAF_TRY(sheaf_json_object(place, SHEAF_WORDS(SITE_KEYS)));
    json_t *whole = json_copy(spec->place.value);
    bool is_made = whole && json_object_size(whole) == json_object_size(spec->place.value) &&
                   !json_object_del(whole, "sites") && !json_object_update(whole, place.value);
    place.value = whole;
    sheaf_status status = is_made ? sheaf_data_spec_read(place, out) : sheaf_no_memory();
    json_decref(whole);
    return status;
}

static sheaf_status read_sites(sheaf_json place, sheaf_data_spec *spec) {
    SHEAF_TRY(sheaf_json_object(place, NULL));
    if (!json_object_size(place.value))
        return sheaf_json_fail(place, "expected at least one site");
    spec->sites = sheaf_list_create(json_object_size(place.value));
    if (!spec->sites)
        return sheaf_no_memory();
    void *entry = json_object_iter(place.value);
    for (size_t i = 0; entry; entry = json_object_iter_next(place.value, entry)) {
        const char *name = json_object_iter_key(entry);
        sheaf_data_spec *site = NULL;
        SHEAF_TRY(read_site(spec, sheaf_json_required(place, name), &site));
        spec->sites->items[i++] = site;
        site->site = name;
        spec->has_test |= site->has_test;
    }
    return SHEAF_OK;
}

static sheaf_status read_keys(sheaf_data_spec *spec) {
    sheaf_json place = spec->place, sites = sheaf_json_nullable(place, "sites");
    SHEAF_TRY(sheaf_json_object(
        place, SHEAF_WORDS(SITE_KEYS, "public_test", "divide_by", SHEAF_ENCODING_KEYS, "sites")));
    SHEAF_TRY(sheaf_encoding_read(place, &spec->encoding));
    SHEAF_TRY(read_scale(sheaf_json_optional(place, "divide_by"), spec));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(place, "public_test"), &spec->is_test_public));
    spec->most_clients = SHEAF_MAX_CLIENTS;
    if (sites.value)
        return read_sites(sites, spec);
    SHEAF_TRY(sheaf_source_read(sheaf_json_required(place, "train"), &spec->train));
    SHEAF_TRY(read_test(sheaf_json_nullable(place, "test"), spec));
    SHEAF_TRY(sheaf_partition_read(sheaf_json_nullable(place, "partition"), &spec->partition));
    spec->most_clients = spec->partition.kind ? spec->partition.clients : SHEAF_MAX_CLIENTS;
    return SHEAF_OK;
}

sheaf_status sheaf_data_spec_read(sheaf_json place, sheaf_data_spec **out) {
    sheaf_data_spec *spec = sheaf_object_create(sizeof *spec, destroy_spec);
    if (!spec)
        return sheaf_no_memory();
    spec->place = place;
    json_incref(place.value);
    spec->place.file = spec->file =
        place.file ? sheaf_text_copy(place.file, strlen(place.file)) : NULL;
    sheaf_status status = place.file && !spec->file ? sheaf_no_memory() : read_keys(spec);
    if (status)
        sheaf_release(spec);
    else
        *out = spec;
    return status;
}
