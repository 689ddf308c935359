#include "datasets/prediction_inputs.h"

#include <string.h>

#include "datasets/array_examples.h"
#include "datasets/formats/idx.h"
#include "datasets/formats/json_rows.h"
#include "datasets/formats/numpy.h"
#include "datasets/formats/tensor_rows.h"
#include "datasets/model_examples.h"
#include "datasets/tables/table_reader.h"
#include "serialization/json/scanner.h"
#include "serialization/tensors/npy.h"

enum {
    NUMBERS_AT_A_TIME = 1 << 20
};

/* It has one of the three. */
struct sheaf_inputs {
    const char *path;
    sheaf_reading reading;
    sheaf_value *array;
    sheaf_json_rows *json;
    sheaf_table_reader *table;
};

static void clear_inputs(void *object) {
    sheaf_inputs *inputs = object;
    sheaf_release(inputs->array);
    sheaf_release(inputs->json);
    sheaf_release(inputs->table);
}

static sheaf_status read_npz(const char *path, sheaf_value **out) {
    if (!strcmp(path, "-"))
        return sheaf_fail(SHEAF_INVALID, "an npz file must be a regular file");
    SHEAF_SCOPED sheaf_npz *npz = NULL;
    SHEAF_TRY(sheaf_npz_open((sheaf_location){.path = path}, &npz));
    return sheaf_npz_read(npz, "x", out);
}

static bool starts_with(sheaf_string head, char mark) {
    sheaf_scanner scanner = sheaf_scanner_start(head.bytes, head.size);
    return sheaf_scanner_peek(&scanner) == mark;
}

/* It starts with a bracket, or has nothing but bare numbers. */
static bool is_json(sheaf_string head) {
    sheaf_scanner scanner = sheaf_scanner_start(head.bytes, head.size);
    if (starts_with(head, '['))
        return true;
    for (size_t i = 0; i < scanner.size; i++)
        if (!scanner.text[i] || !strchr("0123456789.eE+- \r\n", scanner.text[i]))
            return false;
    return (sheaf_scanner_peek(&scanner) | 0x20) != 'e';
}

static sheaf_status recognize(sheaf_inputs *inputs) {
    SHEAF_SCOPED sheaf_input *input = NULL;
    sheaf_string head;
    SHEAF_TRY(sheaf_input_open((sheaf_location){.path = inputs->path}, &input));
    SHEAF_TRY(sheaf_input_peek(input, &head));
    if (head.size > 1 && !head.bytes[0] && !head.bytes[1])
        return sheaf_idx_read(input, &inputs->array);
    if (head.size > 3 && !memcmp(head.bytes, "PK\3\4", 4))
        return read_npz(inputs->path, &inputs->array);
    if (sheaf_npy_recognize(head.bytes, head.size))
        return sheaf_npy_input_read(input, &inputs->array);
    if (starts_with(head, '{'))
        return sheaf_fail(SHEAF_INVALID,
                          "a row of JSON is an array of numbers; for named columns, use CSV");
    if (is_json(head))
        return sheaf_json_rows_open(input, sheaf_shape_elements(&inputs->reading.input_spec->input),
                                    sheaf_feature_precision(&inputs->reading), &inputs->json);
    return sheaf_table_reader_open(&inputs->reading, input, SHEAF_READ_INPUTS, &inputs->table);
}

sheaf_status sheaf_inputs_open(const char *path, const sheaf_reading *reading, sheaf_inputs **out) {
    SHEAF_SCOPED sheaf_inputs *inputs = sheaf_object_create(sizeof *inputs, clear_inputs);
    if (!inputs)
        return sheaf_no_memory();
    *inputs = (sheaf_inputs){.path = path, .reading = *reading};
    SHEAF_TRY(sheaf_annotate(recognize(inputs), "%s", sheaf_file_label(path)));
    *out = SHEAF_TAKE(inputs);
    return SHEAF_OK;
}

/* Leaves `raw` without `x` at the end. */
static sheaf_status read_raw_examples(sheaf_inputs *inputs, size_t most, sheaf_raw_examples *raw) {
    if (inputs->table) {
        SHEAF_TRY(sheaf_table_reader_read(inputs->table, most, raw));
    } else if (inputs->json) {
        SHEAF_TRY(sheaf_json_rows_next(inputs->json, &raw->x, &raw->x_remainders));
        raw->x_is_text = true;
    } else {
        sheaf_values_move(&raw->x, &inputs->array, 1);
    }
    if (raw->x && raw->x->tensor.rank && !sheaf_tensor_rows(raw->x))
        sheaf_values_clear(&raw->x, 1);
    if (!raw->x || raw->found)
        return SHEAF_OK;
    sheaf_value *dropped = NULL;
    sheaf_status status =
        sheaf_mark_missing(inputs->reading.known_encoding->policy.missing, raw, &dropped);
    if (!status)
        status = sheaf_raw_examples_of_arrays(&inputs->reading, raw);
    raw->y = dropped;
    return status;
}

static sheaf_status encode(const sheaf_inputs *inputs, sheaf_raw_examples *raw, sheaf_value **out) {
    SHEAF_TRY(sheaf_encoding_expect_declared(
        raw->found, "the model file does not say how the data is encoded"));
    return sheaf_raw_examples_inputs(raw, raw->found, inputs->reading.input_spec, out);
}

static sheaf_status read_rows(sheaf_inputs *inputs, size_t most, sheaf_value **x,
                              sheaf_value **dropped) {
    SHEAF_SCOPED_WITH(sheaf_raw_examples_clear) sheaf_raw_examples raw = {0};
    *x = NULL;
    sheaf_status status = read_raw_examples(inputs, most, &raw);
    if (!status && raw.x)
        status = encode(inputs, &raw, x);
    *dropped = *x ? sheaf_retain(raw.y) : NULL;
    return status;
}

sheaf_status sheaf_inputs_next(sheaf_inputs *inputs, sheaf_value **x, sheaf_value **dropped) {
    size_t most = 1 + NUMBERS_AT_A_TIME / sheaf_shape_elements(&inputs->reading.input_spec->input);
    return sheaf_annotate(read_rows(inputs, most, x, dropped), "%s",
                          sheaf_file_label(inputs->path));
}

sheaf_status sheaf_inputs_of_value(const sheaf_value *rows, const sheaf_reading *reading,
                                   sheaf_value **x, sheaf_value **dropped) {
    SHEAF_SCOPED_WITH(clear_inputs) sheaf_inputs inputs = {.reading = *reading};
    if (rows->kind == SHEAF_TENSOR)
        inputs.array = sheaf_retain(rows);
    else
        SHEAF_TRY(sheaf_table_reader_of_value(reading, rows, SHEAF_READ_INPUTS, &inputs.table));
    return read_rows(&inputs, SIZE_MAX, x, dropped);
}
