/* Opens a table, and decides which of its columns are the features, the labels and the client. */
#include <string.h>

#include "datasets/encoding/encode.h"
#include "datasets/tables/table_reader.h"
#include "serialization/utf8.h"

static void destroy_table_reader(void *object) {
    sheaf_table_reader *self = object;
    sheaf_release(self->csv);
    sheaf_release(self->found);
    sheaf_free(self->features.items);
    sheaf_free(self->labels.items);
    sheaf_free(self->unnamed.items);
}

/* The features of an array have numbers for names, which mean nothing in a table. */
static bool goes_by_names(const sheaf_reading *reading) {
    const sheaf_encoding *known = reading->known_encoding;
    return known->features.count && (sheaf_source_is_table(reading->source) ||
                                     strcmp(known->features.items[0].name, "1") != 0);
}

static sheaf_hints hints_of(const sheaf_reading *reading, sheaf_table_use use) {
    const sheaf_source *source = reading->source;
    sheaf_hints hints = {0};
    if (use == SHEAF_READ_EXAMPLES) {
        sheaf_hints_add(&hints, sheaf_string_table_at(source->labels, 0));
        sheaf_hints_add(&hints, source->client);
    }
    for (size_t i = 0; goes_by_names(reading) && i < reading->known_encoding->features.count; i++)
        sheaf_hints_add(&hints, reading->known_encoding->features.items[i].name);
    for (size_t i = 0; !reading->known_encoding->is_whole && i < SHEAF_COUNT(hints.names); i++)
        sheaf_hints_add(&hints, sheaf_string_table_at(source->features, i));
    return hints;
}

/* Inputs may have the label and the client, or not. */
static sheaf_status find_role(const sheaf_table_reader *self, const char *name, size_t *out) {
    *out = SHEAF_NO_COLUMN;
    if (!name)
        return SHEAF_OK;
    return (self->use == SHEAF_READ_EXAMPLES ? sheaf_csv_require : sheaf_csv_find)(self->csv, name,
                                                                                   out);
}

static sheaf_status find_labels(sheaf_table_reader *self) {
    const sheaf_source *source = self->reading.source;
    for (size_t i = 0, column; sheaf_string_table_at(source->labels, i); i++) {
        SHEAF_TRY(find_role(self, sheaf_string_table_at(source->labels, i), &column));
        SHEAF_TRY(SHEAF_PUSH(&self->labels, column));
    }
    return find_role(self, source->client, &self->client);
}

static bool is_label(const sheaf_table_reader *self, size_t column) {
    for (size_t i = 0; i < self->labels.count; i++)
        if (self->labels.items[i] == column)
            return true;
    return false;
}

static bool has_role(const sheaf_table_reader *self, size_t column) {
    return is_label(self, column) || column == self->client;
}

static sheaf_status add_feature(sheaf_table_reader *self, const char *name) {
    size_t column;
    SHEAF_TRY(sheaf_csv_require(self->csv, name, &column));
    if (self->use == SHEAF_READ_EXAMPLES && is_label(self, column))
        return SHEAF_FAIL_SAFE(
            SHEAF_INVALID,
            "the column \"%s\" is both the label and a feature, so the model would "
            "be told the answer; take it out of \"features\"",
            sheaf_excerpt_of(name, strlen(name)).text);
    return SHEAF_PUSH(&self->features, column);
}

/* The ones that the source lists, or else every other column. */
static sheaf_status choose_as_source(sheaf_table_reader *self) {
    const sheaf_string_table *listed = self->reading.source->features;
    const sheaf_list *names = self->csv->names;
    for (size_t i = 0; sheaf_string_table_at(listed, i); i++)
        SHEAF_TRY(add_feature(self, sheaf_string_table_at(listed, i)));
    for (size_t column = 0; !listed && column < names->count; column++) {
        const char *name = names->items[column];
        if (!has_role(self, column))
            SHEAF_TRY(*name ? add_feature(self, name) : SHEAF_PUSH(&self->unnamed, column));
    }
    return self->features.count
               ? SHEAF_OK
               : SHEAF_FAIL_SAFE(SHEAF_INVALID, "no column is left to be a feature");
}

/* A source that lists its features must mean the same ones. */
static sheaf_status check_listed(const sheaf_table_reader *self, const size_t *feature_of) {
    const sheaf_string_table *listed = self->reading.source->features;
    bool agrees = !listed || sheaf_string_table_count(listed) == self->features.count;
    for (size_t i = 0, column; agrees && sheaf_string_table_at(listed, i); i++) {
        SHEAF_TRY(sheaf_csv_require(self->csv, sheaf_string_table_at(listed, i), &column));
        agrees = feature_of[column];
    }
    if (agrees)
        return SHEAF_OK;
    return SHEAF_FAIL_SAFE(
        SHEAF_INVALID,
        "\"features\" differs from the %zu that the model is trained on; leave it "
        "out, and the model's are used",
        self->features.count);
}

static sheaf_status choose_as_model(sheaf_table_reader *self) {
    const sheaf_encoding *known = self->reading.known_encoding;
    for (size_t i = 0; i < known->features.count; i++)
        SHEAF_TRY(add_feature(self, known->features.items[i].name));
    return SHEAF_OK;
}

/* Whether each of the model's features is a column here, and not the label or the client. */
static sheaf_status has_model_features(const sheaf_table_reader *self, bool *out) {
    const sheaf_encoding *known = self->reading.known_encoding;
    *out = true;
    for (size_t i = 0, column; *out && i < known->features.count; i++) {
        SHEAF_TRY(sheaf_csv_find(self->csv, known->features.items[i].name, &column));
        *out = column != SHEAF_NO_COLUMN && !has_role(self, column);
    }
    return SHEAF_OK;
}

/* An input with nothing but the features has them in the model's order. In any other file they have
 * the numbers that they had in training, or else are the columns that the source means. */
static sheaf_status choose_without_header(sheaf_table_reader *self) {
    size_t wanted = self->reading.known_encoding->features.count;
    if (self->use == SHEAF_READ_INPUTS && self->csv->names->count == wanted) {
        for (size_t column = 0; column < wanted; column++)
            SHEAF_TRY(SHEAF_PUSH(&self->features, column));
        return SHEAF_OK;
    }
    bool has_them;
    SHEAF_TRY(has_model_features(self, &has_them));
    if (has_them)
        return choose_as_model(self);
    if (self->reading.source->dialect.has_no_header)
        SHEAF_TRY(choose_as_source(self));
    if (self->features.count == wanted)
        return SHEAF_OK;
    return SHEAF_FAIL_SAFE(
        SHEAF_INVALID,
        "the model takes %zu features, but there is no header to find them among "
        "the %zu columns; add one",
        wanted, self->csv->names->count);
}

static sheaf_status open_words(sheaf_words *words) {
    words->is_open = true;
    return sheaf_string_table_create(&words->known);
}

static sheaf_status name_features(sheaf_table_reader *self) {
    for (size_t i = 0; i < self->features.count; i++)
        SHEAF_TRY(
            sheaf_encoding_add(self->found, self->csv->names->items[self->features.items[i]]));
    return SHEAF_OK;
}

/* Gives each feature what the job declares of it. `declared` loses its words. */
static sheaf_status describe_features(sheaf_table_reader *self, const size_t *feature_of,
                                      sheaf_encoding *declared) {
    SHEAF_TRY(name_features(self));
    for (size_t i = 0, column; i < declared->features.count; i++) {
        sheaf_feature *rule = &declared->features.items[i];
        SHEAF_TRY(sheaf_csv_require(self->csv, rule->name, &column));
        sheaf_feature *feature =
            feature_of[column] ? &self->found->features.items[feature_of[column] - 1] : NULL;
        if (!feature || feature->has_moments || feature->categories.known)
            return SHEAF_FAIL_SAFE(SHEAF_INVALID, "the job describes the column \"%s\"%s",
                                   sheaf_excerpt_of(rule->name, strlen(rule->name)).text,
                                   feature ? " twice" : ", which is not a feature");
        *feature = (sheaf_feature){feature->name, rule->categories, rule->has_moments, rule->mean,
                                   rule->deviation};
        rule->categories.known = NULL;
    }
    return SHEAF_OK;
}

static sheaf_status find_text_columns(sheaf_table_reader *self) {
    sheaf_encoding *found = self->found;
    for (size_t i = 0; i < self->features.count; i++) {
        sheaf_feature *feature = &found->features.items[i];
        if (!feature->categories.known && !feature->has_moments &&
            sheaf_csv_holds_text(self->csv, self->features.items[i]))
            SHEAF_TRY(open_words(&feature->categories));
    }
    const sheaf_label_rule *labels = self->reading.input_spec->labels;
    bool may_be_text = self->use == SHEAF_READ_EXAMPLES && self->labels.count == 1 &&
                       !found->classes.known && (!labels || labels->has_classes);
    if (may_be_text && sheaf_csv_holds_text(self->csv, self->labels.items[0]))
        return open_words(&found->classes);
    return SHEAF_OK;
}

static sheaf_status complete_encoding(sheaf_table_reader *self, const size_t *feature_of) {
    const sheaf_encoding *known = self->reading.known_encoding;
    if (known->is_whole)
        return self->csv->dialect.has_no_header ? SHEAF_OK : check_listed(self, feature_of);
    SHEAF_SCOPED sheaf_encoding *declared = NULL;
    SHEAF_TRY(sheaf_encoding_fork(known, &declared));
    sheaf_encoding_clear_features(self->found);
    self->found->is_whole = true;
    SHEAF_TRY(describe_features(self, feature_of, declared));
    return find_text_columns(self);
}

static sheaf_status find_features(sheaf_table_reader *self) {
    const sheaf_encoding *known = self->reading.known_encoding;
    SHEAF_TRY(sheaf_encoding_fork(known, &self->found));
    if (!known->is_whole || !goes_by_names(&self->reading))
        SHEAF_TRY(choose_as_source(self));
    else
        SHEAF_TRY(self->csv->dialect.has_no_header ? choose_without_header(self)
                                                   : choose_as_model(self));
    size_t wanted = known->features.count;
    if (known->is_whole && wanted && wanted != self->features.count)
        return SHEAF_FAIL_SAFE(SHEAF_INVALID,
                               "there are %zu columns, but the model has %zu features",
                               self->features.count, wanted);
    if (known->is_whole && !wanted)
        SHEAF_TRY(name_features(self));
    /* For each column, its feature counted from 1; or 0. */
    SHEAF_SCOPED_MEMORY size_t *feature_of =
        sheaf_allocate(self->csv->names->count, sizeof *feature_of);
    if (!feature_of)
        return sheaf_no_memory();
    for (size_t i = 0; i < self->features.count; i++)
        feature_of[self->features.items[i]] = i + 1;
    return complete_encoding(self, feature_of);
}

static sheaf_status detect_numerals(sheaf_table_reader *self) {
    SHEAF_SCOPED_MEMORY size_t *columns =
        sheaf_allocate(self->features.count + self->labels.count, sizeof *columns);
    size_t count = 0;
    if (!columns)
        return sheaf_no_memory();
    for (size_t i = 0; i < self->features.count; i++)
        if (!self->found->features.items[i].categories.known)
            columns[count++] = self->features.items[i];
    for (size_t i = 0; !self->found->classes.known && i < self->labels.count; i++)
        columns[count++] = self->labels.items[i];
    return sheaf_csv_detect_numerals(self->csv, columns, count);
}

static sheaf_status create(const sheaf_reading *reading, sheaf_table_use use,
                           sheaf_table_reader **out) {
    *out = sheaf_object_create(sizeof **out, destroy_table_reader);
    if (!*out)
        return sheaf_no_memory();
    **out = (sheaf_table_reader){.reading = *reading, .use = use};
    return SHEAF_OK;
}

static sheaf_status find_roles(sheaf_table_reader *self) {
    SHEAF_TRY(find_labels(self));
    SHEAF_TRY(find_features(self));
    sheaf_exempt_integers(self->found, self->reading.input_spec);
    if (self->use == SHEAF_READ_INPUTS) {
        self->labels.count = 0;
        self->client = SHEAF_NO_COLUMN;
    }
    return SHEAF_OK;
}

sheaf_status sheaf_table_reader_of_value(const sheaf_reading *reading, const sheaf_value *value,
                                         sheaf_table_use use, sheaf_table_reader **out) {
    SHEAF_SCOPED sheaf_table_reader *self = NULL;
    SHEAF_TRY(create(reading, use, &self));
    SHEAF_TRY(sheaf_csv_of_value(value, &self->csv));
    SHEAF_TRY(find_roles(self));
    *out = SHEAF_TAKE(self);
    return SHEAF_OK;
}

sheaf_status sheaf_table_reader_open(const sheaf_reading *reading, sheaf_input *input,
                                     sheaf_table_use use, sheaf_table_reader **out) {
    SHEAF_SCOPED sheaf_table_reader *self = NULL;
    SHEAF_TRY(create(reading, use, &self));
    sheaf_hints hints = hints_of(reading, use);
    sheaf_dialect dialect = reading->source->dialect;
    /* The rows to predict for are in another file, which another program may have saved. */
    if (use == SHEAF_READ_INPUTS) {
        dialect.delimiter = (char)(dialect.delimiter == '\t' ? 0 : dialect.delimiter);
        dialect.first_row = dialect.rows = 0;
        dialect.is_input = true;
        sheaf_dialect_set_charset_option(&dialect, "--encoding NAME");
    }
    dialect.is_private = reading->input_spec->is_private;
    SHEAF_TRY(sheaf_csv_open(input, &dialect, &hints, &self->csv));
    if (use == SHEAF_READ_INPUTS)
        SHEAF_TRY(sheaf_csv_allow_no_header(self->csv, &hints));
    SHEAF_TRY(find_roles(self));
    SHEAF_TRY(detect_numerals(self));
    *out = SHEAF_TAKE(self);
    return SHEAF_OK;
}
