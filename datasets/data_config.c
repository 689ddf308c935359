#include "datasets/data_config.h"

#include <float.h>
#include <string.h>

#include "base/limits.h"

static void destroy_config(void *object) {
    sheaf_data_config *config = object;
    sheaf_source_clear(&config->train);
    sheaf_source_clear(&config->test);
    sheaf_release(config->encoding);
    sheaf_release(config->sites);
    sheaf_release(config->file);
    json_decref(config->place.value);
}

static sheaf_status read_scale(sheaf_json place, sheaf_data_config *config) {
    double divisor = 1;
    SHEAF_TRY(sheaf_json_real(place, SHEAF_POSITIVE, &divisor));
    config->scale = 1 / divisor;
    if (config->scale < FLT_MIN || config->scale > FLT_MAX)
        return sheaf_json_expected(place, "a number that float32 can divide by");
    if (divisor != 1 && config->encoding->policy.standardizes)
        return sheaf_json_fail(place, "not allowed beside data.standardize, which sets the scale");
    return SHEAF_OK;
}

static sheaf_status read_test(sheaf_json place, sheaf_data_config *config) {
    config->has_test = place.value;
    if (json_is_number(place.value))
        return sheaf_json_expected(place, "a source, or an object such as {\"fraction\": 0.2}");
    if (!json_object_get(place.value, "fraction"))
        return sheaf_source_read(place, &config->test);
    SHEAF_TRY(sheaf_json_job_object(place, "holdout"));
    return sheaf_json_real(sheaf_json_required(place, "fraction"),
                           (sheaf_interval){0, 1, true, true}, &config->test_fraction);
}

/* A site's object has its own keys only, but reads as if it had the others of `data` too. */
static sheaf_status read_site(const sheaf_data_config *config, sheaf_json place,
                              sheaf_data_config **out) {
    SHEAF_TRY(sheaf_json_job_object(place, "site"));
    json_auto_t *whole = json_copy(config->place.value);
    bool is_made = whole && json_object_size(whole) == json_object_size(config->place.value) &&
                   !json_object_del(whole, "sites") && !json_object_update(whole, place.value);
    place.value = whole;
    return is_made ? sheaf_data_config_read(place, out) : sheaf_no_memory();
}

static sheaf_status read_sites(sheaf_json place, sheaf_data_config *config) {
    SHEAF_TRY(sheaf_json_object(place, NULL));
    if (!json_object_size(place.value))
        return sheaf_json_fail(place, "expected at least one site");
    config->sites = sheaf_list_create(json_object_size(place.value));
    if (!config->sites)
        return sheaf_no_memory();
    void *entry = json_object_iter(place.value);
    for (size_t i = 0; entry; entry = json_object_iter_next(place.value, entry)) {
        const char *name = json_object_iter_key(entry);
        sheaf_data_config *site = NULL;
        SHEAF_TRY(read_site(config, sheaf_json_required(place, name), &site));
        config->sites->items[i++] = site;
        if (sheaf_data_config_has_uri(site))
            return sheaf_json_fail(
                site->place,
                "a site reads only its own files, so its sources cannot have the format \"uri\"");
        site->site = name;
        config->has_test |= site->has_test;
    }
    return SHEAF_OK;
}

static sheaf_status read_keys(sheaf_data_config *config) {
    sheaf_json place = config->place, sites = sheaf_json_nullable(place, "sites");
    SHEAF_TRY(sheaf_json_job_object(place, "data"));
    SHEAF_TRY(sheaf_encoding_read(place, &config->encoding));
    SHEAF_TRY(read_scale(sheaf_json_optional(place, "divide_by"), config));
    SHEAF_TRY(
        sheaf_json_boolean(sheaf_json_optional(place, "public_test"), &config->is_test_public));
    config->most_clients = SHEAF_MAX_CLIENTS;
    if (sites.value)
        return read_sites(sites, config);
    SHEAF_TRY(sheaf_source_read(sheaf_json_required(place, "train"), &config->train));
    SHEAF_TRY(read_test(sheaf_json_nullable(place, "test"), config));
    SHEAF_TRY(sheaf_partition_read(sheaf_json_nullable(place, "partition"), &config->partition));
    config->most_clients = config->partition.kind ? config->partition.clients : SHEAF_MAX_CLIENTS;
    return SHEAF_OK;
}

sheaf_status sheaf_data_config_read(sheaf_json place, sheaf_data_config **out) {
    SHEAF_SCOPED sheaf_data_config *config = sheaf_object_create(sizeof *config, destroy_config);
    if (!config)
        return sheaf_no_memory();
    config->place = place;
    json_incref(place.value);
    config->place.file = config->file =
        place.file ? sheaf_text_copy(place.file, strlen(place.file)) : NULL;
    SHEAF_TRY(place.file && !config->file ? sheaf_no_memory() : read_keys(config));
    *out = SHEAF_TAKE(config);
    return SHEAF_OK;
}
