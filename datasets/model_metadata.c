/* What model files and checkpoints record about how the data was read, so that a later run reads it
 * the same way: the encoding, the split and its seed, and whether numbers were rounded. */
#include "datasets/federated_dataset.h"

#include <float.h>
#include <string.h>

#include "serialization/json/text.h"
#include "serialization/utf8.h"
#include "values/containers.h"
#include "values/fields.h"

#define HOLDOUT_METADATA "sheaf.holdout"

static const char *const split_names[] = {"position", "clients", "rows"};

const char *sheaf_split_name(sheaf_split split) {
    return split_names[split];
}

sheaf_status sheaf_split_find(sheaf_string name, sheaf_split *out) {
    for (*out = 0; *out < SHEAF_COUNT(split_names); ++*out)
        if (sheaf_string_is(name, split_names[*out]))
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

bool sheaf_rounding_matters(const sheaf_input_spec *input_spec, const sheaf_encoding *encoding) {
    return sheaf_encoding_uses_moments(encoding) || input_spec->dtypes ||
           input_spec->vocabulary > SHEAF_EXACT_IN_FLOAT32 ||
           sheaf_input_spec_classes(input_spec) > SHEAF_EXACT_IN_FLOAT32;
}

const char *sheaf_rounding_name(bool is_rounded) {
    return is_rounded ? "float32" : "none";
}

sheaf_status sheaf_rounding_read(const sheaf_value *record, const char *field, bool *is_rounded) {
    sheaf_string name;
    if (!sheaf_scalar_field(record, field, SHEAF_STR, &name))
        return SHEAF_OK;
    *is_rounded = sheaf_string_is(name, sheaf_rounding_name(true));
    return *is_rounded || sheaf_string_is(name, sheaf_rounding_name(false))
               ? SHEAF_OK
               : sheaf_fail(SHEAF_INVALID, "%s: \"%s\" needs a newer Sheaf", field,
                            sheaf_excerpt_of(name.bytes, name.size).text);
}

/* As JSON has it, whatever the host's locale. */
static void put_real(sheaf_text *text, double number) {
    json_auto_t *real = json_real(number);
    text->exhausted |= !real;
    if (real)
        sheaf_text_json(text, real, JSON_REAL_PRECISION(DBL_DIG));
}

/* All but the seed and the data that decides which rows are held out. */
static void describe_holdout(const sheaf_data_config *config, sheaf_text *text) {
    for (size_t i = 0; config->sites && i < config->sites->count; i++)
        describe_holdout(config->sites->items[i], text);
    const sheaf_partition *partition = &config->partition;
    const char *kind = json_string_value(json_object_get(partition->place.value, "kind"));
    if (config->sites || !config->test_fraction)
        return;
    sheaf_text_printf(text, "%s", text->bytes.count ? "; " : "");
    put_real(text, config->test_fraction);
    sheaf_text_put(text, " of each client");
    if (!kind)
        return;
    sheaf_text_printf(text, " of %zu %s%s", partition->clients,
                      partition->balanced ? "balanced " : "", kind);
    if (!strcmp(kind, "shards"))
        sheaf_text_printf(text, " %zu", partition->shards_per_client);
    if (!strcmp(kind, "dirichlet")) {
        sheaf_text_put(text, " ");
        put_real(text, partition->alpha);
    }
}

static sheaf_status holdout_of(const sheaf_data_config *config, char **out) {
    sheaf_text text = {0};
    describe_holdout(config, &text);
    return sheaf_text_finish(&text, out);
}

sheaf_status sheaf_holdout_warning(const sheaf_data_config *config, const sheaf_value *metadata,
                                   char **out) {
    SHEAF_SCOPED char *now = NULL;
    sheaf_string before;
    sheaf_text text = {0};
    SHEAF_TRY(holdout_of(config, &now));
    *out = NULL;
    if (!*now || !sheaf_scalar_field(metadata, HOLDOUT_METADATA, SHEAF_STR, &before) ||
        sheaf_string_is(before, now))
        return SHEAF_OK;
    sheaf_text_printf(&text,
                      "the test may have rows that the model was trained on: this job holds "
                      "out %s, but its run held out %s",
                      now, sheaf_excerpt_of(before.bytes, before.size).text);
    return sheaf_text_finish(&text, out);
}

static sheaf_status add_metadata(const sheaf_data_config *config,
                                 const sheaf_dataset_options *options,
                                 const sheaf_federated_dataset *dataset,
                                 const sheaf_value *encoding, sheaf_fields *fields) {
    if (encoding)
        SHEAF_TRY(sheaf_fields_add_all(fields, encoding));
    if (dataset->is_rounded ||
        (encoding && sheaf_rounding_matters(&options->input_spec, dataset->encoding)))
        SHEAF_TRY(sheaf_fields_add_text(fields, SHEAF_ROUNDING_METADATA,
                                        sheaf_rounding_name(dataset->is_rounded)));
    if (sheaf_split_moves_rows(dataset->split, config))
        SHEAF_TRY(sheaf_fields_add_text(fields, SHEAF_SPLIT_METADATA, split_names[dataset->split]));
    SHEAF_SCOPED char *holdout = NULL;
    SHEAF_TRY(holdout_of(config, &holdout));
    if (*holdout)
        SHEAF_TRY(sheaf_fields_add_text(fields, HOLDOUT_METADATA, holdout));
    bool tells_clients_apart = options->test_by_client && options->needs_names;
    if (options->hides_seed || !seed_decides_test(config, tells_clients_apart))
        return SHEAF_OK;
    return sheaf_fields_add_text(fields, SHEAF_SPLIT_SEED_METADATA,
                                 sheaf_decimal_of_whole(false, options->seed).text);
}

sheaf_status sheaf_make_model_metadata(const sheaf_data_config *config,
                                       const sheaf_dataset_options *options,
                                       sheaf_federated_dataset *dataset) {
    SHEAF_SCOPED sheaf_value *encoding = NULL;
    SHEAF_TRY(sheaf_encoding_save(dataset->encoding, &encoding));
    sheaf_fields fields = {0};
    SHEAF_TRY(sheaf_fields_finish(
        &fields, add_metadata(config, options, dataset, encoding, &fields), &dataset->metadata));
    if (!dataset->metadata->fields.count)
        sheaf_release(SHEAF_TAKE(dataset->metadata));
    return SHEAF_OK;
}
