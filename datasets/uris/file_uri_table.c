/* Reads a table's columns into the fields of the type that a `file:` URI is fetched as. */
#include <string.h>
#include <strings.h>

#include "datasets/formats/tensor_rows.h"
#include "datasets/tables/table_reader.h"
#include "datasets/uris/file_uri.h"

typedef struct destination {
    SHEAF_VECTOR(size_t) columns;
    SHEAF_VECTOR(char) elements; /* strings have only their sizes */
    sheaf_text text;
} destination;

typedef struct reader {
    const sheaf_source *source;
    sheaf_typed_rows *rows;
    sheaf_csv *csv;
    destination *destinations; /* one for each field */
    bool *is_taken;            /* for each column */
    SHEAF_VECTOR(size_t) others, numeric;
    size_t client; /* or SHEAF_NO_COLUMN */
} reader;

static sheaf_status take_column(reader *self, const char *name, size_t *out) {
    SHEAF_TRY(sheaf_csv_require(self->csv, name, out));
    self->is_taken[*out] = true;
    return SHEAF_OK;
}

/* `y` takes the label, and a scalar takes the column of its name. The others are left for later. */
static sheaf_status assign_by_name(reader *self, const sheaf_typed_field *field, destination *to) {
    const sheaf_string_table *labels = self->source->labels;
    bool is_label = labels && field->name && !strcmp(field->name, "y");
    size_t column = SHEAF_NO_COLUMN;
    for (size_t i = 0; i < sheaf_string_table_count(labels); i++) {
        SHEAF_TRY(take_column(self, sheaf_string_table_word(labels, i).bytes, &column));
        if (is_label)
            SHEAF_TRY(SHEAF_PUSH(&to->columns, column));
    }
    if (is_label || !field->name || sheaf_shape_elements(&field->row) != 1)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_csv_find(self->csv, field->name, &column));
    if (column == SHEAF_NO_COLUMN && field->row.rank)
        return SHEAF_OK;
    SHEAF_TRY(take_column(self, field->name, &column));
    return SHEAF_PUSH(&to->columns, column);
}

static sheaf_status list_others(reader *self) {
    const sheaf_string_table *listed = self->source->features;
    for (size_t i = 0, column; i < sheaf_string_table_count(listed); i++) {
        SHEAF_TRY(take_column(self, sheaf_string_table_word(listed, i).bytes, &column));
        SHEAF_TRY(SHEAF_PUSH(&self->others, column));
    }
    for (size_t column = 0; !listed && column < self->csv->names->count; column++)
        if (!self->is_taken[column] && *(const char *)self->csv->names->items[column])
            SHEAF_TRY(SHEAF_PUSH(&self->others, column));
    return SHEAF_OK;
}

/* The fields that are left share the columns that are left, in order and exactly. */
static sheaf_status assign_others(reader *self) {
    size_t wanted = 0;
    SHEAF_TRY(list_others(self));
    for (size_t i = 0; i < self->rows->count; i++) {
        destination *to = &self->destinations[i];
        size_t each = sheaf_shape_elements(&self->rows->fields[i].row);
        if (to->columns.count && to->columns.count != each)
            return SHEAF_FAIL_SAFE(SHEAF_INVALID, "y takes %zu columns, but \"label\" names %zu",
                                   each, to->columns.count);
        if (to->columns.count)
            continue;
        for (size_t j = wanted; j - wanted < each && j < self->others.count; j++)
            SHEAF_TRY(SHEAF_PUSH(&to->columns, self->others.items[j]));
        if (__builtin_add_overflow(wanted, each, &wanted))
            wanted = SIZE_MAX;
    }
    if (!wanted || wanted == self->others.count)
        return SHEAF_OK;
    return SHEAF_FAIL_SAFE(
        SHEAF_INVALID,
        "the type takes %zu columns in order, but %zu are left for that; choose them "
        "with \"features\"",
        wanted, self->others.count);
}

static sheaf_status assign_columns(reader *self) {
    self->is_taken = sheaf_allocate(self->csv->names->count, sizeof *self->is_taken);
    if (!self->is_taken)
        return sheaf_no_memory();
    if (self->source->client)
        SHEAF_TRY(take_column(self, self->source->client, &self->client));
    for (size_t i = 0; i < self->rows->count; i++)
        SHEAF_TRY(assign_by_name(self, &self->rows->fields[i], &self->destinations[i]));
    SHEAF_TRY(assign_others(self));
    for (size_t i = 0; i < self->rows->count; i++)
        for (size_t j = 0;
             self->rows->fields[i].dtype != SHEAF_STR && j < self->destinations[i].columns.count;
             j++)
            SHEAF_TRY(SHEAF_PUSH(&self->numeric, self->destinations[i].columns.items[j]));
    return sheaf_csv_detect_numerals(self->csv, self->numeric.items, self->numeric.count);
}

static sheaf_status read_boolean(sheaf_string cell, char *out) {
    static const char *const words[] = {"false", "true", "0", "1", "no", "yes"};
    for (size_t i = 0; i < SHEAF_COUNT(words); i++)
        if (cell.size == strlen(words[i]) && !strncasecmp(cell.bytes, words[i], cell.size)) {
            *out = (char)(i % 2);
            return SHEAF_OK;
        }
    return SHEAF_FAIL_SAFE(SHEAF_INVALID, "expected true or false");
}

static sheaf_status read_cell(const sheaf_csv *csv, sheaf_string cell, sheaf_dtype dtype,
                              destination *to) {
    SHEAF_TRY(SHEAF_RESERVE(&to->elements, sheaf_dtypes[dtype].size));
    void *element = to->elements.items + to->elements.count;
    to->elements.count += sheaf_dtypes[dtype].size;
    if (dtype == SHEAF_STR) {
        SHEAF_TRY(sheaf_check_word(cell));
        sheaf_text_write(&to->text, cell.bytes, cell.size);
        *(sheaf_string *)element = (sheaf_string){.size = cell.size};
        return to->text.exhausted ? sheaf_no_memory() : SHEAF_OK;
    }
    sheaf_number number;
    if (!cell.size)
        return SHEAF_FAIL_SAFE(SHEAF_INVALID, "the cell is empty");
    if (dtype == SHEAF_BOOL)
        return read_boolean(cell, element);
    if (dtype == SHEAF_FLOAT32 && sheaf_cell_float(cell, csv->numerals, element))
        return SHEAF_OK;
    return sheaf_cell_number(cell, csv->numerals, &number)
               ? sheaf_with_safe_message(sheaf_number_store(number, dtype, element),
                                         "a number does not fit %s", sheaf_dtypes[dtype].name)
               : sheaf_csv_not_a_number(csv, cell, NULL);
}

static sheaf_status read_row(void *user_data, const sheaf_record *record, bool *is_kept) {
    reader *self = user_data;
    *is_kept = true;
    for (size_t i = 0; i < self->rows->count; i++) {
        destination *to = &self->destinations[i];
        for (size_t j = 0; j < to->columns.count; j++) {
            size_t column = to->columns.items[j];
            SHEAF_TRY(sheaf_csv_locate(
                self->csv, record, column,
                read_cell(self->csv, record->cells[column], self->rows->fields[i].dtype, to)));
        }
    }
    if (self->client == SHEAF_NO_COLUMN || record->cells[self->client].size)
        return SHEAF_OK;
    return sheaf_csv_locate(self->csv, record, self->client,
                            SHEAF_FAIL_SAFE(SHEAF_INVALID, "the cell is empty"));
}

static sheaf_status finish_field(size_t rows, destination *from, sheaf_typed_field *field) {
    SHEAF_SCOPED sheaf_value *stored = NULL;
    size_t each = from->columns.count;
    if (field->dtype == SHEAF_STR) {
        sheaf_strings_locate((void *)from->elements.items, rows * each, from->text.bytes.items);
        SHEAF_TRY(sheaf_value_tensor(SHEAF_STR, 2, (int64_t[]){(int64_t)rows, (int64_t)each},
                                     from->elements.items, &stored));
    } else {
        SHEAF_TRY(sheaf_tensor_adopt(field->dtype, rows, each, &from->elements.items, &stored));
    }
    return sheaf_typed_field_shape(field, stored);
}

static void clear_reader(reader *self) {
    for (size_t i = 0; self->destinations && i < self->rows->count; i++) {
        sheaf_free(self->destinations[i].columns.items);
        sheaf_free(self->destinations[i].elements.items);
        sheaf_text_discard(&self->destinations[i].text);
    }
    sheaf_free(self->destinations);
    sheaf_free(self->is_taken);
    sheaf_free(self->others.items);
    sheaf_free(self->numeric.items);
    sheaf_release(self->csv);
}

sheaf_status sheaf_read_typed_table(const sheaf_source *source, const char *root,
                                    const sheaf_client_file *file, sheaf_typed_rows *rows) {
    SHEAF_SCOPED_WITH(clear_reader) reader self = {source, rows, .client = SHEAF_NO_COLUMN};
    SHEAF_SCOPED sheaf_input *input = NULL;
    self.destinations = sheaf_allocate(rows->count, sizeof *self.destinations);
    if (!self.destinations)
        return sheaf_no_memory();
    sheaf_hints hints = {0};
    sheaf_hints_add(&hints, source->client);
    sheaf_hints_add(&hints, sheaf_string_table_at(source->labels, 0));
    for (size_t i = 0; i < rows->count; i++)
        sheaf_hints_add(&hints, rows->fields[i].name);
    SHEAF_TRY(sheaf_input_open((sheaf_location){root, file->path}, &input));
    SHEAF_TRY(sheaf_csv_open(input, &source->dialect, &hints, &self.csv));
    SHEAF_TRY(sheaf_csv_allow_no_header(self.csv, &hints));
    SHEAF_TRY(assign_columns(&self));
    size_t count;
    SHEAF_TRY(sheaf_row_loop_run((sheaf_row_loop){self.csv, self.client, read_row, &self}, SIZE_MAX,
                                 &count, &rows->clients, &rows->owners));
    for (size_t i = 0; i < rows->count; i++)
        SHEAF_TRY(finish_field(count, &self.destinations[i], &rows->fields[i]));
    return SHEAF_OK;
}
