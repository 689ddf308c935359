/* Turns a classifier's predictions back into the user's own labels. */
#include "datasets/encoding/encoding.h"

#include "values/fields.h"
#include "values/value.h"

static sheaf_status decode_class(const sheaf_encoding *encoding, size_t index, sheaf_value **out) {
    sheaf_string word = sheaf_string_table_word(encoding->classes.known, index);
    sheaf_number number;
    if (!encoding->classes_are_numbers ||
        !sheaf_cell_number(word, (sheaf_numerals){'.', 0}, &number))
        return sheaf_value_tensor(SHEAF_STR, 0, NULL, &word, out);
    if (!number.exact || number.magnitude > INT64_MAX)
        return sheaf_value_tensor(SHEAF_FLOAT64, 0, NULL, &number.real, out);
    int64_t whole = number.negative ? -(int64_t)number.magnitude : (int64_t)number.magnitude;
    return sheaf_value_tensor(SHEAF_INT64, 0, NULL, &whole, out);
}

/* A lone probability is that of the second class of two. */
static sheaf_status add_probabilities(const sheaf_string_table *classes,
                                      const sheaf_value *prediction, sheaf_fields *fields) {
    const float *given = prediction->tensor.elements, pair[] = {1 - *given, *given};
    for (size_t i = 0; i < sheaf_string_table_count(classes); i++)
        SHEAF_TRY(sheaf_fields_add_scalar(fields, sheaf_string_table_word(classes, i).bytes,
                                          SHEAF_FLOAT32,
                                          prediction->tensor.count == 1 ? &pair[i] : &given[i]));
    return SHEAF_OK;
}

sheaf_status sheaf_decode_prediction(const sheaf_encoding *encoding, const sheaf_value *prediction,
                                     sheaf_value **out) {
    const sheaf_string_table *classes = encoding->classes.known;
    size_t count = sheaf_string_table_count(classes), outputs = prediction->tensor.count, unnamed;
    bool is_class = prediction->tensor.dtype == SHEAF_INT32;
    size_t index = is_class && !prediction->tensor.rank
                       ? (size_t) * (const int32_t *)prediction->tensor.elements
                       : SIZE_MAX;
    if (index < count)
        return decode_class(encoding, index, out);
    if (is_class || count < 2 || count != (outputs == 1 ? 2 : outputs) ||
        sheaf_string_table_find(classes, sheaf_string_of(""), &unnamed)) {
        *out = sheaf_retain(prediction);
        return SHEAF_OK;
    }
    sheaf_fields fields = {0};
    return sheaf_fields_finish(&fields, add_probabilities(classes, prediction, &fields), out);
}
