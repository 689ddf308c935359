#include "datasets/formats/value_table.h"

#include <math.h>

#include "datasets/formats/cell.h"
#include "datasets/formats/tensor_rows.h"
#include "values/sequence.h"

static void destroy_table(void *object) {
    sheaf_value_table *self = object;
    sheaf_release(self->batches);
    sheaf_free(self->cells);
    sheaf_free(self->spellings);
}

static sheaf_status check_column(const sheaf_value_table *self, size_t column) {
    const sheaf_type *type = self->batches->sequence.element->fields.types[column];
    const char *name = sheaf_value_table_name(self, column);
    if (!name)
        return sheaf_fail(SHEAF_INVALID, "column %zu has no name", column + 1);
    SHEAF_TRY(sheaf_annotate(sheaf_check_word(sheaf_string_of(name)), "column %zu", column + 1));
    if (type->kind == SHEAF_TENSOR && type->tensor.rank <= 1 &&
        !sheaf_dtype_in(type->tensor.dtype, SHEAF_COMPLEXES))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "column \"%s\": expected a real number or a text for each row, found %s",
                      name, sheaf_label(type).text);
}

static size_t rows_of(const sheaf_value *batch) {
    return batch->fields.values[0]->tensor.count;
}

static sheaf_status count_rows(sheaf_value_table *self, const sheaf_value *batch) {
    for (size_t i = 1; i < self->columns; i++) {
        size_t rows = batch->fields.values[i]->tensor.count;
        if (rows != rows_of(batch))
            return sheaf_fail(SHEAF_INVALID,
                              "column \"%s\" has %zu rows, but the first column has %zu",
                              sheaf_value_table_name(self, i), rows, rows_of(batch));
    }
    self->rows += rows_of(batch);
    return SHEAF_OK;
}

static sheaf_status list_batches(const sheaf_value *value, sheaf_value **out) {
    SHEAF_SCOPED sheaf_type *whole = NULL;
    if (value->holds & SHEAF_HOLDS(SHEAF_DATA))
        return sheaf_fail(SHEAF_INVALID, "the rows refer to data; compute them first");
    SHEAF_TRY(sheaf_value_type(value, &whole));
    bool is_list = sheaf_sequence_is_list(value);
    const sheaf_type *batch = is_list ? whole->element : whole;
    if (batch->kind != SHEAF_STRUCT || !batch->fields.count)
        return sheaf_fail(SHEAF_INVALID,
                          "expected a struct of named columns, or a sequence of such structs, "
                          "found %s",
                          sheaf_label(whole).text);
    if (!is_list)
        return sheaf_value_sequence(batch, 1, (sheaf_value *const *)&value, out);
    *out = sheaf_retain(value);
    return SHEAF_OK;
}

sheaf_status sheaf_value_table_open(const sheaf_value *value, sheaf_value_table **out) {
    SHEAF_SCOPED sheaf_value_table *self = sheaf_object_create(sizeof *self, destroy_table);
    if (!self)
        return sheaf_no_memory();
    SHEAF_TRY(list_batches(value, &self->batches));
    self->columns = self->batches->sequence.element->fields.count;
    for (size_t i = 0; i < self->columns; i++)
        SHEAF_TRY(check_column(self, i));
    sheaf_items batches = sheaf_list_items(self->batches);
    for (size_t i = 0; i < batches.count; i++)
        SHEAF_TRY(count_rows(self, batches.values[i]));
    self->cells = sheaf_allocate(self->columns, sizeof *self->cells);
    self->spellings = sheaf_allocate(self->columns, sizeof *self->spellings);
    if (!self->cells || !self->spellings)
        return sheaf_no_memory();
    *out = SHEAF_TAKE(self);
    return SHEAF_OK;
}

/* A whole number has no point, so that it names the same category in any dtype. */
static sheaf_decimal spell(const sheaf_value *tensor, size_t index) {
    sheaf_dtype dtype = tensor->tensor.dtype;
    if (dtype == SHEAF_BOOL)
        return sheaf_decimal_of_whole(false, ((const uint8_t *)tensor->tensor.elements)[index]);
    sheaf_number number = sheaf_number_at(tensor, NULL, index);
    if (isnan(number.real))
        return (sheaf_decimal){0};
    if (sheaf_dtype_in(dtype, SHEAF_INTEGERS) ||
        (fabs(number.real) < 0x1p63 && number.real == floor(number.real)))
        return sheaf_number_word(number);
    return sheaf_decimal_of_real(dtype, number.real);
}

/* Rows are read in order, or nearly. */
static const sheaf_value *seek(sheaf_value_table *self, size_t row) {
    sheaf_value *const *batches = sheaf_list_items(self->batches).values;
    while (row < self->first_row)
        self->first_row -= rows_of(batches[--self->batch]);
    while (row - self->first_row >= rows_of(batches[self->batch]))
        self->first_row += rows_of(batches[self->batch++]);
    return batches[self->batch];
}

sheaf_string sheaf_value_table_cell(sheaf_value_table *self, size_t row, size_t column) {
    const sheaf_value *tensor = seek(self, row)->fields.values[column];
    size_t index = row - self->first_row;
    if (tensor->tensor.dtype == SHEAF_STR) {
        sheaf_string text = ((const sheaf_string *)tensor->tensor.elements)[index];
        return text.size ? sheaf_cell_trim(text) : sheaf_string_of("");
    }
    sheaf_decimal *spelling = &self->spellings[column];
    *spelling = spell(tensor, index);
    return (sheaf_string){spelling->text, spelling->length};
}

sheaf_record sheaf_value_table_record(sheaf_value_table *self, size_t row) {
    for (size_t i = 0; i < self->columns; i++)
        self->cells[i] = sheaf_value_table_cell(self, row, i);
    return (sheaf_record){row + 1, self->columns, self->cells};
}
