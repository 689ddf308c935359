#include "datasets/formats/value_table.h"

#include <math.h>

#include "datasets/formats/cell.h"
#include "datasets/formats/tensor_rows.h"
#include "values/sequence.h"

#define TABLE_FORMS "a struct of named columns, or a sequence of structs of named scalars"

static void destroy_table(void *object) {
    sheaf_value_table *self = object;
    sheaf_release(self->value);
    sheaf_release(self->type);
    sheaf_free(self->cells);
    sheaf_free(self->spellings);
}

static sheaf_status check_column(const sheaf_value_table *self, size_t column) {
    const sheaf_type *type = self->type->fields.types[column];
    const char *name = sheaf_names_at(self->type->fields.names, column);
    bool is_sequence = self->value->kind == SHEAF_SEQUENCE;
    if (!name)
        return sheaf_fail(SHEAF_INVALID, "column %zu has no name", column + 1);
    SHEAF_TRY(sheaf_annotate(sheaf_check_word(sheaf_string_of(name)), "column %zu", column + 1));
    if (type->kind != SHEAF_TENSOR || type->tensor.rank > !is_sequence ||
        sheaf_dtype_in(type->tensor.dtype, SHEAF_COMPLEXES))
        return sheaf_fail(SHEAF_INVALID,
                          "column \"%s\": expected a real number or a text for each row, found %s",
                          name, sheaf_label(type).text);
    if (is_sequence)
        return SHEAF_OK;
    size_t rows = sheaf_value_item(self->value, column)->tensor.count;
    if (rows == self->rows)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "column \"%s\" has %zu rows, but the first column has %zu",
                      name, rows, self->rows);
}

sheaf_status sheaf_value_table_open(const sheaf_value *value, sheaf_value_table **out) {
    SHEAF_SCOPED sheaf_value_table *self = sheaf_object_create(sizeof *self, destroy_table);
    SHEAF_SCOPED sheaf_type *whole = NULL;
    if (!self)
        return sheaf_no_memory();
    if (value->holds & SHEAF_HOLDS(SHEAF_DATA))
        return sheaf_fail(SHEAF_INVALID, "the rows refer to data; compute them first");
    SHEAF_TRY(sheaf_value_type(value, &whole));
    bool is_list = sheaf_sequence_is_list(value);
    self->value = sheaf_retain(value);
    self->type = sheaf_retain(is_list ? whole->element : whole);
    if (self->type->kind != SHEAF_STRUCT || !self->type->fields.count)
        return sheaf_fail(SHEAF_INVALID, "expected " TABLE_FORMS ", found %s",
                          sheaf_label(whole).text);
    const sheaf_value *first = sheaf_value_item(value, 0);
    self->columns = self->type->fields.count;
    self->rows = is_list                       ? sheaf_value_count(value)
                 : first->kind == SHEAF_TENSOR ? first->tensor.count
                                               : 0;
    for (size_t i = 0; i < self->columns; i++)
        SHEAF_TRY(check_column(self, i));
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

sheaf_string sheaf_value_table_cell(sheaf_value_table *self, size_t row, size_t column) {
    bool is_sequence = self->value->kind == SHEAF_SEQUENCE;
    const sheaf_value *tensor =
        sheaf_value_item(is_sequence ? sheaf_value_item(self->value, row) : self->value, column);
    size_t index = is_sequence ? 0 : row;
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
