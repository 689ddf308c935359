#include "datasets/clients.h"

#include "datasets/formats/array.h"

static sheaf_status without_rows(void *unused, sheaf_type *column, sheaf_type **out) {
    (void)unused;
    if (column->kind != SHEAF_TENSOR || !column->tensor.rank ||
        column->tensor.sizes[0] != SHEAF_ANY_SIZE)
        return sheaf_fail(SHEAF_INVALID, "a batch must hold tensors whose first size is ?, not %s",
                          sheaf_label(column).text);
    return sheaf_type_tensor(column->tensor.dtype, column->tensor.rank - 1,
                             column->tensor.sizes + 1, out);
}

sheaf_status sheaf_client_type(const sheaf_type *batch, sheaf_type **out) {
    sheaf_type *row, *id = NULL, *examples = NULL;
    SHEAF_TRY(sheaf_type_map_leaves(batch, without_rows, NULL, &row));
    sheaf_status status = sheaf_type_tensor(SHEAF_INT64, 0, NULL, &id);
    if (!status)
        status = sheaf_type_sequence(row, &examples);
    if (!status)
        status = sheaf_type_struct(2, (const char *[]){"id", "examples"},
                                   (sheaf_type *[]){id, examples}, out);
    sheaf_release(row);
    sheaf_release(id);
    sheaf_release(examples);
    return status;
}

sheaf_status sheaf_clients_init(sheaf_clients *clients, const sheaf_type *batch_type,
                                const sheaf_encoding *encoding,
                                const sheaf_input_spec *input_spec) {
    clients->batch_type = sheaf_retain(batch_type);
    clients->encoding = sheaf_retain(encoding);
    clients->classes = input_spec->labels ? sheaf_input_spec_classes(input_spec)
                                          : sheaf_string_table_count(encoding->classes.known);
    return sheaf_client_type(batch_type, &clients->client_type);
}

void sheaf_clients_clear(sheaf_clients *clients) {
    sheaf_release(clients->names);
    sheaf_release(clients->ids);
    sheaf_release(clients->batch_type);
    sheaf_release(clients->client_type);
    sheaf_release(clients->encoding);
}

/* A label between 0 and 1 counts for the class that it is nearer to. */
static void count_labels(const sheaf_table *table, size_t classes, size_t *counts) {
    const sheaf_value *y = sheaf_value_field(table->columns, "y");
    size_t each = sheaf_tensor_row_size(y);
    for (size_t i = table->first; i < table->first + table->count; i++)
        for (size_t j = 0, row = table->order ? table->order->numbers[i] : i; j < each; j++) {
            double label =
                ceil(sheaf_real_at(y->tensor.dtype, y->tensor.elements, row * each + j) - 0.5);
            if (label >= 0 && label < (double)classes)
                counts[(size_t)label]++;
        }
}

sheaf_status sheaf_clients_measure_rows(const sheaf_clients *clients, size_t index,
                                        size_t *examples, size_t *labels) {
    sheaf_table table = {0};
    sheaf_status status = clients->methods->take(clients, index, &table);
    *examples = table.count;
    if (!status && labels)
        count_labels(&table, clients->classes, labels);
    sheaf_release(table.columns);
    sheaf_release(table.order);
    return status;
}

sheaf_status sheaf_clients_value(const sheaf_clients *clients, size_t index, int64_t id,
                                 sheaf_value **out) {
    const sheaf_type *type = clients->client_type;
    sheaf_table table = {0};
    sheaf_value *fields[2] = {0};
    sheaf_status status = clients->methods->take(clients, index, &table);
    if (!status)
        status = sheaf_value_tensor(SHEAF_INT64, 0, NULL, &id, &fields[0]);
    if (!status)
        status = sheaf_sequence_table(type->fields.types[1]->element, &table, &fields[1]);
    if (!status)
        status = sheaf_value_struct_with(2, type->fields.names, fields, out);
    sheaf_values_clear(fields, 2);
    sheaf_release(table.columns);
    sheaf_release(table.order);
    return status;
}
