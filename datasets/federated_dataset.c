#include "datasets/federated_dataset.h"

#include <string.h>

#include "datasets/remote/sites.h"
#include "executors/data/replicas.h"
#include "executors/executor.h"
#include "serialization/utf8.h"
#include "values/containers.h"
#include "values/fields.h"

static const char *const split_names[] = {"position", "clients", "rows"};

const char *sheaf_split_name(sheaf_split split) {
    return split_names[split];
}

sheaf_status sheaf_split_find(sheaf_string name, sheaf_split *out) {
    for (*out = 0; *out < SHEAF_COUNT(split_names); ++*out)
        if (strlen(split_names[*out]) == name.size &&
            !memcmp(split_names[*out], name.bytes, name.size))
            return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "the split \"%s\" needs a newer Sheaf",
                      sheaf_excerpt_of(name.bytes, name.size).text);
}

sheaf_status sheaf_split_read(const sheaf_value *record, const char *field, sheaf_split *out) {
    sheaf_string name = sheaf_string_of(split_names[SHEAF_SPLIT_BY_POSITION]);
    sheaf_scalar_field(record, field, SHEAF_STR, &name);
    return sheaf_split_find(name, out);
}

sheaf_status sheaf_split_read_seed(const sheaf_value *metadata, uint64_t *out) {
    sheaf_string text;
    sheaf_number number;
    if (!sheaf_scalar_field(metadata, SHEAF_SPLIT_SEED_METADATA, SHEAF_STR, &text))
        return SHEAF_OK;
    if (!sheaf_cell_number(text, (sheaf_numerals){'.', 0}, &number))
        return sheaf_fail(SHEAF_INVALID, SHEAF_SPLIT_SEED_METADATA ": \"%s\" is not a number",
                          sheaf_excerpt_of(text.bytes, text.size).text);
    return sheaf_annotate(sheaf_number_store(number, SHEAF_UINT64, out), SHEAF_SPLIT_SEED_METADATA);
}

/* Whether the seed decides which rows are tested, or whose they are. */
static bool seed_decides_test(const sheaf_data_config *config, bool by_client) {
    for (size_t i = 0; config->sites && i < config->sites->count; i++)
        if (seed_decides_test(config->sites->items[i], by_client))
            return true;
    return config->test_fraction > 0 || (by_client && config->partition.clients > 1);
}

bool sheaf_split_moves_rows(sheaf_split split, const sheaf_data_config *config) {
    for (size_t i = 0; config->sites && i < config->sites->count; i++)
        if (sheaf_split_moves_rows(split, config->sites->items[i]))
            return true;
    return (split != SHEAF_SPLIT_BY_POSITION && config->test_fraction > 0) ||
           (split == SHEAF_SPLIT_FOR_ROWS && config->partition.clients > 1);
}

sheaf_status sheaf_split_check(sheaf_split split, const sheaf_data_config *config) {
    if (split == SHEAF_SPLIT_BY_POSITION)
        return SHEAF_OK;
    for (size_t i = 0; config->sites && i < config->sites->count; i++)
        SHEAF_TRY(sheaf_split_check(split, config->sites->items[i]));
    if (!config->train.dialect.rows)
        return SHEAF_OK;
    return sheaf_json_fail(sheaf_json_required(config->train.place, "rows"),
                           "not allowed in a private job, where one row must not decide whether "
                           "another is read; take the unwanted rows out of the file");
}

static sheaf_status add_metadata(sheaf_federated_dataset *dataset, const char *key,
                                 const char *text) {
    sheaf_fields fields = {0};
    sheaf_value *before = dataset->metadata;
    dataset->metadata = NULL;
    sheaf_status status = before ? sheaf_fields_add_all(&fields, before) : SHEAF_OK;
    if (!status)
        status = sheaf_fields_add_text(&fields, key, text);
    status = sheaf_fields_finish(&fields, status, &dataset->metadata);
    sheaf_release(before);
    return status;
}

static void destroy_federated_dataset(void *object) {
    sheaf_federated_dataset *dataset = object;
    sheaf_clients_close(&dataset->train);
    sheaf_clients_close(&dataset->test);
    sheaf_release(dataset->encoding);
    sheaf_release(dataset->metadata);
}

sheaf_status sheaf_check_privacy(const sheaf_data_config *config,
                                 const sheaf_dataset_options *options,
                                 const sheaf_encoding *found) {
    if (!options->is_private)
        return SHEAF_OK;
    return sheaf_json_annotate(
        config->place,
        sheaf_encoding_expect_declared(
            found, "under differential privacy nothing else may be learned from the data"));
}

static sheaf_status open_dataset(const sheaf_data_config *config, sheaf_dataset_options *options,
                                 sheaf_federated_dataset *dataset) {
    const sheaf_encoding *known = options->encoding ? options->encoding : config->encoding;
    if (config->sites)
        SHEAF_TRY(sheaf_open_at_sites(config, options, known, dataset));
    else if (sheaf_stack_has_remote(options->stack))
        SHEAF_TRY(sheaf_open_with_copies(config, options, known, dataset));
    else
        SHEAF_TRY(sheaf_open_locally(config, options, known, dataset));
    SHEAF_TRY(sheaf_encoding_save(dataset->encoding, &dataset->metadata));
    dataset->is_rounded = options->input_spec.is_rounded;
    if (dataset->is_rounded ||
        (dataset->metadata && sheaf_rounding_matters(&options->input_spec, dataset->encoding)))
        SHEAF_TRY(add_metadata(dataset, SHEAF_ROUNDING_METADATA,
                               sheaf_rounding_name(dataset->is_rounded)));
    if (sheaf_split_moves_rows(dataset->split, config))
        SHEAF_TRY(add_metadata(dataset, SHEAF_SPLIT_METADATA, split_names[dataset->split]));
    bool tells_clients_apart = options->test_by_client && options->needs_names;
    if (options->hides_seed || !seed_decides_test(config, tells_clients_apart))
        return SHEAF_OK;
    return add_metadata(dataset, SHEAF_SPLIT_SEED_METADATA,
                        sheaf_decimal_of_whole(false, options->seed).text);
}

sheaf_status sheaf_federated_dataset_open(const sheaf_data_config *config,
                                          const sheaf_dataset_options *options,
                                          sheaf_federated_dataset **out) {
    sheaf_federated_dataset *dataset =
        sheaf_object_create(sizeof *dataset, destroy_federated_dataset);
    if (!dataset)
        return sheaf_no_memory();
    dataset->split = options->split;
    dataset->is_private = options->is_private;
    dataset->needs_names = options->needs_names;
    sheaf_dataset_options own = *options;
    sheaf_status status = open_dataset(config, &own, dataset);
    if (status)
        sheaf_release(dataset);
    else
        *out = dataset;
    return status;
}
