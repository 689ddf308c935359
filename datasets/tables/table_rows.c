/* Parses a table's cells into numbers, straight into the memory that its tensors will have. */
#include "datasets/array_examples.h"
#include "datasets/formats/tensor_rows.h"
#include "datasets/tables/table_reader.h"
#include "serialization/utf8.h"

typedef SHEAF_VECTOR(int32_t) owner_list;

static void clear_owners(owner_list *owners) {
    sheaf_free(owners->items);
}

static sheaf_status add_owner(sheaf_string name, sheaf_string_table *clients, owner_list *owners) {
    size_t number;
    SHEAF_TRY(sheaf_check_word(name));
    SHEAF_TRY(sheaf_words_add(clients, name, &number));
    return SHEAF_PUSH(owners, (int32_t)number);
}

/* A row's client is added last, so that a client whose every row is dropped does not exist. The
 * loop is inlined below, which saves a call for each row. */
__attribute__((always_inline)) inline sheaf_status sheaf_row_loop_run(sheaf_row_loop loop,
                                                                      size_t most, size_t *rows,
                                                                      sheaf_string_table **clients,
                                                                      sheaf_value **owners) {
    SHEAF_SCOPED_WITH(clear_owners) owner_list list = {0};
    size_t column = loop.client_column;
    if (column != SHEAF_NO_COLUMN)
        SHEAF_TRY(sheaf_string_table_create(clients));
    for (*rows = 0; *rows < most;) {
        sheaf_record record;
        bool is_kept = false;
        SHEAF_TRY(sheaf_csv_next(loop.csv, &record));
        if (!record.count)
            break;
        SHEAF_TRY(loop.read_row(loop.user_data, &record, &is_kept));
        if (is_kept && column != SHEAF_NO_COLUMN)
            SHEAF_TRY(sheaf_csv_locate(loop.csv, &record, column,
                                       add_owner(record.cells[column], *clients, &list)));
        *rows += is_kept;
    }
    return column == SHEAF_NO_COLUMN
               ? SHEAF_OK
               : sheaf_tensor_adopt(SHEAF_INT32, *rows, 0, &list.items, owners);
}

/* The raw examples that are being read. */
typedef struct collector {
    sheaf_table_reader *table;
    bool drops_record;
    sheaf_numbers x, y;
    SHEAF_VECTOR(int64_t) row_numbers;
    sheaf_raw_examples *raw;
} collector;

/* Nothing can stand in for a label or a client. */
static sheaf_status read_missing(collector *self, sheaf_string cell, bool is_feature) {
    sheaf_missing policy = self->table->found->policy.missing;
    self->drops_record |= !is_feature || policy == SHEAF_MISSING_DROPS_ROW;
    if (policy != SHEAF_MISSING_IS_ERROR)
        return SHEAF_OK;
    const char *choices = is_feature ? "\"drop\", \"mean\" or \"zero\"" : "\"drop\"";
    if (!cell.size)
        return SHEAF_FAIL_SAFE(SHEAF_INVALID,
                               "the cell is empty; fill it, or set data.missing to %s", choices);
    return sheaf_with_safe_message(
        sheaf_fail(SHEAF_INVALID,
                   "\"%s\" is a missing value; fill it in, or set data.missing to %s",
                   sheaf_excerpt_of(cell.bytes, cell.size).text, choices),
        "a value is missing; fill it in, or set data.missing to %s", choices);
}

static sheaf_status read_word(const collector *self, sheaf_string cell, const sheaf_words *words,
                              size_t *out) {
    SHEAF_TRY(sheaf_check_word(cell));
    return sheaf_words_number(words, cell, self->table->csv->numerals, out);
}

static bool is_ascii(sheaf_string word) {
    for (size_t i = 0; i < word.size; i++)
        if (word.bytes[i] & 0x80)
            return false;
    return true;
}

/* Takes the `status` of an unknown word, which may have been decoded with the wrong charset. A
 * site's advice depends only on the known words, so that it reveals nothing about the cell. */
static sheaf_status suspect_charset(const collector *self, sheaf_string cell,
                                    const sheaf_words *words, sheaf_status status) {
    const sheaf_dialect *dialect = &self->table->csv->dialect;
    if (dialect->is_input)
        return is_ascii(cell)
                   ? status
                   : sheaf_advise(status, "if the word looks garbled, name the input's encoding "
                                          "with --encoding NAME, such as \"utf-8\"");
    for (size_t i = 0;
         sheaf_dialect_differs_from_1_0(dialect) && i < sheaf_string_table_count(words->known); i++)
        if (!is_ascii(sheaf_string_table_word(words->known, i)))
            return sheaf_advise(status, SHEAF_CHARSET_OF_1_0);
    return status;
}

static sheaf_status read_category(collector *self, sheaf_string cell, const sheaf_words *categories,
                                  size_t index) {
    size_t number = SIZE_MAX;
    if (cell.size)
        SHEAF_TRY(read_word(self, cell, categories, &number));
    sheaf_numbers_set_real(&self->x, index, number == SIZE_MAX ? NAN : (double)number);
    if (!cell.size)
        return read_missing(self, cell, true);
    if (number != SIZE_MAX || self->table->found->policy.allows_unknown)
        return SHEAF_OK;
    sheaf_status status = sheaf_with_safe_message(
        sheaf_fail(SHEAF_INVALID,
                   "\"%s\" is none of the column's categories, which are %s; set data.unknown to "
                   "\"ignore\" to read it as no category",
                   sheaf_excerpt_of(cell.bytes, cell.size).text,
                   sheaf_string_table_list(categories->known).text),
        "a word is none of the categories. " SHEAF_UNLISTED_WORD
        "data.categorical, leave the column out of \"features\", or set \"unknown\": \"ignore\" in "
        "data. It lists none of a column in which most rows hold rarer words");
    return suspect_charset(self, cell, categories, status);
}

static inline bool read_number(const sheaf_csv *csv, sheaf_string cell, sheaf_numbers *numbers,
                               size_t index) {
    if (numbers->precision == SHEAF_SINGLE)
        return sheaf_cell_float(cell, csv->numerals, (float *)numbers->nearest + index);
    return sheaf_cell_store_double(cell, csv->numerals, numbers, index);
}

static sheaf_status read_numeric(collector *self, sheaf_string cell, size_t index) {
    const sheaf_csv *csv = self->table->csv;
    if (read_number(csv, cell, &self->x, index))
        return SHEAF_OK;
    if (!sheaf_cell_is_missing(cell))
        return sheaf_csv_not_a_number(
            csv, cell,
            "if the column holds categories, list it in data.categorical, and if it is of no use, "
            "leave it out of \"features\"");
    bool is_zero = self->table->found->policy.missing == SHEAF_MISSING_IS_ZERO;
    sheaf_numbers_set_real(&self->x, index, is_zero ? 0 : NAN);
    return read_missing(self, cell, true);
}

static sheaf_status read_features(collector *self, const sheaf_record *record) {
    size_t first = self->x.count;
    const sheaf_table_reader *table = self->table;
    for (size_t i = 0; i < table->features.count; i++) {
        size_t column = table->features.items[i];
        const sheaf_words *categories = &table->found->features.items[i].categories;
        sheaf_string cell = record->cells[column];
        sheaf_status status = categories->known ? read_category(self, cell, categories, first + i)
                                                : read_numeric(self, cell, first + i);
        if (status)
            return sheaf_csv_locate(table->csv, record, column, status);
    }
    return SHEAF_OK;
}

static sheaf_status check_label(const sheaf_input_spec *input_spec, sheaf_string cell,
                                double label) {
    sheaf_status status = sheaf_input_spec_check_label(input_spec, label);
    if (!status)
        return SHEAF_OK;
    status = sheaf_annotate(sheaf_mark_safe(status), "label %s",
                            sheaf_excerpt_of(cell.bytes, cell.size).text);
    return sheaf_advise(status, "list other labels in data.classes");
}

static sheaf_status read_label(collector *self, sheaf_string cell, size_t index) {
    const sheaf_table_reader *table = self->table;
    const sheaf_input_spec *input_spec = table->reading.input_spec;
    size_t number = SIZE_MAX;
    if (table->found->classes.known && cell.size)
        SHEAF_TRY(read_word(self, cell, &table->found->classes, &number));
    sheaf_numbers_set_real(&self->y, index, (double)number);
    if (number != SIZE_MAX)
        return SHEAF_OK;
    if (sheaf_cell_is_missing(cell))
        return read_missing(self, cell, false);
    if (table->found->classes.known)
        return suspect_charset(self, cell, &table->found->classes,
                               sheaf_unknown_class(table->found, cell));
    sheaf_dtype dtype = self->y.precision == SHEAF_SINGLE ? SHEAF_FLOAT32 : SHEAF_FLOAT64;
    if (read_number(table->csv, cell, &self->y, index))
        return check_label(input_spec, cell, sheaf_real_at(dtype, self->y.nearest, index));
    return sheaf_csv_not_a_number(table->csv, cell,
                                  sheaf_input_spec_classes(input_spec)
                                      ? "if the labels are names, list them in data.classes"
                                      : "a label that is text needs a classifier's loss");
}

static sheaf_status read_cells(collector *self, const sheaf_record *record) {
    const sheaf_table_reader *table = self->table;
    for (size_t i = 0; i < table->unnamed.count; i++)
        if (record->cells[table->unnamed.items[i]].size)
            return sheaf_csv_locate(
                table->csv, record, table->unnamed.items[i],
                SHEAF_FAIL_SAFE(
                    SHEAF_INVALID,
                    "the column has no name; give it one, or list the others as \"features\""));
    SHEAF_TRY(read_features(self, record));
    for (size_t i = 0; i < table->labels.count; i++) {
        size_t column = table->labels.items[i];
        SHEAF_TRY(sheaf_csv_locate(table->csv, record, column,
                                   read_label(self, record->cells[column], self->y.count + i)));
    }
    if (table->client == SHEAF_NO_COLUMN || record->cells[table->client].size)
        return SHEAF_OK;
    return sheaf_csv_locate(table->csv, record, table->client,
                            read_missing(self, record->cells[table->client], false));
}

/* A dropped input is still encoded, so its numbers must come to 0, which any dtype holds. */
static void blank_numbers(collector *self) {
    const sheaf_encoding *found = self->table->found;
    for (size_t i = 0; i < self->table->features.count; i++)
        if (!found->features.items[i].categories.known)
            sheaf_numbers_set_real(&self->x, self->x.count + i,
                                   found->policy.standardizes ? found->features.items[i].mean : 0);
}

static sheaf_status read_row(void *user_data, const sheaf_record *record, bool *is_kept) {
    collector *self = user_data;
    const sheaf_table_reader *table = self->table;
    const sheaf_input_spec *input_spec = table->reading.input_spec;
    SHEAF_TRY(sheaf_numbers_reserve(&self->x, table->features.count));
    SHEAF_TRY(sheaf_numbers_reserve(&self->y, table->labels.count + 1));
    self->drops_record = false;
    SHEAF_TRY(read_cells(self, record));
    *is_kept = table->use == SHEAF_READ_INPUTS || !self->drops_record;
    if (table->use == SHEAF_READ_INPUTS) {
        sheaf_numbers_set_real(&self->y, self->y.count++, self->drops_record);
        if (self->drops_record)
            blank_numbers(self);
    } else if (self->drops_record) {
        self->raw->dropped++;
        return SHEAF_OK;
    }
    if (input_spec->dtypes || input_spec->vocabulary)
        SHEAF_TRY(SHEAF_PUSH(&self->row_numbers, (int64_t)record->number));
    self->x.count += table->features.count;
    self->y.count += table->labels.count;
    return SHEAF_OK;
}

static void clear_collector(collector *self) {
    sheaf_numbers_clear(&self->x);
    sheaf_numbers_clear(&self->y);
    sheaf_free(self->row_numbers.items);
}

sheaf_status sheaf_table_reader_read(sheaf_table_reader *table, size_t most,
                                     sheaf_raw_examples *out) {
    const sheaf_reading *reading = &table->reading;
    SHEAF_SCOPED_WITH(clear_collector)
    collector self = {
        .table = table, .x = {.precision = sheaf_feature_precision(reading)}, .raw = out};
    if (table->labels.count && !table->found->classes.known)
        self.y.precision = sheaf_label_precision(reading);
    out->found = sheaf_retain(table->found);
    size_t rows;
    SHEAF_TRY(sheaf_row_loop_run((sheaf_row_loop){table->csv, table->client, read_row, &self}, most,
                                 &rows, &out->clients, &out->owners));
    out->has_unsure_names =
        !table->csv->has_sure_names && !reading->source->features &&
        !(reading->known_encoding->is_whole && reading->known_encoding->features.count);
    out->x_is_text = true;
    out->y_is_words = table->labels.count && table->found->classes.known;
    SHEAF_TRY(
        sheaf_numbers_finish(&self.x, rows, table->features.count, &out->x, &out->x_remainders));
    if (table->labels.count || table->use == SHEAF_READ_INPUTS)
        SHEAF_TRY(
            sheaf_numbers_finish(&self.y, rows, table->labels.count, &out->y, &out->y_remainders));
    if (!self.row_numbers.count)
        return SHEAF_OK;
    return sheaf_tensor_adopt(SHEAF_INT64, rows, 0, &self.row_numbers.items, &out->row_numbers);
}
