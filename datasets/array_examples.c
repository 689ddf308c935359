#include "datasets/array_examples.h"

#include <stdlib.h>
#include <string.h>

#include "datasets/encoding/encode.h"
#include "datasets/formats/tensor_rows.h"
#include "serialization/utf8.h"

/* An element as a word. That of a number is spelled in `room`. */
static sheaf_status word_at(const sheaf_value *tensor, const sheaf_value *remainders, size_t index,
                            sheaf_decimal *room, sheaf_string *out) {
    if (tensor->tensor.dtype == SHEAF_STR) {
        *out = ((const sheaf_string *)tensor->tensor.elements)[index];
        return sheaf_check_word(*out);
    }
    sheaf_number number = sheaf_number_at(tensor, remainders, index);
    if (isnan(number.real))
        return SHEAF_FAIL_SAFE(SHEAF_INVALID, "NaN: not a number");
    *room = sheaf_number_word(number);
    *out = sheaf_string_of(room->text);
    return SHEAF_OK;
}

static sheaf_status number_owner(const sheaf_value *stored, size_t row, sheaf_string_table *names,
                                 int32_t *out) {
    sheaf_decimal room;
    sheaf_string name = {0};
    size_t number;
    if (stored->tensor.dtype != SHEAF_STR && isnan(sheaf_number_at(stored, NULL, row).real))
        return SHEAF_FAIL_SAFE(SHEAF_INVALID, "client NaN: not a number");
    SHEAF_TRY(word_at(stored, NULL, row, &room, &name));
    SHEAF_TRY(sheaf_string_table_add(names, name, &number));
    *out = (int32_t)number;
    return SHEAF_OK;
}

sheaf_status sheaf_number_owners(const sheaf_value *stored, size_t rows, sheaf_string_table **names,
                                 sheaf_value **out) {
    if (sheaf_tensor_rows(stored) != rows || stored->tensor.count != rows ||
        sheaf_dtype_in(stored->tensor.dtype, SHEAF_COMPLEXES))
        return sheaf_with_safe_message(
            sheaf_fail(SHEAF_INVALID,
                       "client: expected a number or a text for each of the %zu examples, found %s",
                       rows, sheaf_label_of_tensor(stored).text),
            "client: expected a number or a text for each example");
    SHEAF_SCOPED sheaf_value *owners = NULL;
    SHEAF_TRY(sheaf_string_table_create(names));
    SHEAF_TRY(sheaf_tensor_create(SHEAF_INT32, 1, stored->tensor.sizes, &owners));
    int32_t *numbers = owners->tensor.elements;
    for (size_t row = 0; row < rows; row++)
        SHEAF_TRY(sheaf_annotate(number_owner(stored, row, *names, &numbers[row]), "row %zu", row));
    *out = SHEAF_TAKE(owners);
    return SHEAF_OK;
}

sheaf_status sheaf_unknown_class(const sheaf_encoding *encoding, sheaf_string label) {
    return sheaf_with_safe_message(
        sheaf_fail(SHEAF_INVALID,
                   "\"%s\" is none of the classes, which are %s; data.classes declares them",
                   sheaf_excerpt_of(label.bytes, label.size).text,
                   sheaf_string_table_list(encoding->classes.known).text),
        "a label is none of the classes. " SHEAF_UNLISTED_WORD "data.classes");
}

static sheaf_status number_label(const sheaf_raw_examples *raw, size_t index, float *out) {
    sheaf_decimal room;
    sheaf_string word = {0};
    size_t number;
    SHEAF_TRY(word_at(raw->y, raw->y_remainders, index, &room, &word));
    SHEAF_TRY(sheaf_words_number(&raw->found->classes, word, (sheaf_numerals){'.', 0}, &number));
    *out = (float)number;
    return number == SIZE_MAX ? sheaf_unknown_class(raw->found, word) : SHEAF_OK;
}

/* Labels that are numbers stay the indexes they are, unless the classes are numbers too. */
static sheaf_status number_labels(sheaf_raw_examples *raw) {
    sheaf_encoding *found = raw->found;
    const sheaf_value *stored = raw->y;
    SHEAF_SCOPED sheaf_value *numbered = NULL;
    bool is_text = stored->tensor.dtype == SHEAF_STR;
    if (is_text && !found->classes.known && !found->is_whole) {
        SHEAF_TRY(sheaf_string_table_create(&found->classes.known));
        found->classes.is_open = true;
    }
    if (!found->classes.known || !(is_text || found->classes_are_numbers) || !stored->tensor.rank ||
        sheaf_dtype_in(stored->tensor.dtype, SHEAF_COMPLEXES))
        return SHEAF_OK;
    SHEAF_TRY(
        sheaf_tensor_create(SHEAF_FLOAT32, stored->tensor.rank, stored->tensor.sizes, &numbered));
    float *numbers = numbered->tensor.elements;
    for (size_t i = 0; i < stored->tensor.count; i++)
        SHEAF_TRY(sheaf_annotate(number_label(raw, i, &numbers[i]), "y: row %zu",
                                 sheaf_tensor_row_of(stored, i)));
    sheaf_release(stored);
    sheaf_values_clear(&raw->y_remainders, 1);
    raw->y = SHEAF_TAKE(numbered);
    raw->y_is_words = true;
    return SHEAF_OK;
}

/* Makes room for the moments of every feature, and puts those that the job declares in it. */
static sheaf_status name_features(const sheaf_encoding *known, size_t count,
                                  sheaf_encoding *found) {
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(sheaf_encoding_add(found, sheaf_decimal_of_whole(false, i + 1).text));
    for (size_t i = 0; i < known->features.count; i++) {
        sheaf_feature declared = known->features.items[i];
        size_t index = strtoull(declared.name, NULL, 10) - 1;
        if (index >= count || strcmp(declared.name, found->features.items[index].name) != 0)
            return SHEAF_FAIL_SAFE(
                SHEAF_INVALID,
                "data.moments has \"%s\", but an array's features are \"1\" to \"%zu\"",
                sheaf_excerpt_of(declared.name, strlen(declared.name)).text, count);
        declared.name = found->features.items[index].name;
        found->features.items[index] = declared;
    }
    return SHEAF_OK;
}

static sheaf_status find_features(const sheaf_encoding *known, sheaf_raw_examples *raw) {
    size_t count = sheaf_tensor_row_size(raw->x), wanted = known->features.count;
    for (size_t i = 0; i < wanted; i++)
        if (known->features.items[i].categories.known)
            return SHEAF_FAIL_SAFE(
                SHEAF_INVALID,
                "the model has categorical columns, which only a CSV or TSV file can "
                "give; use one, with their names in its header, or a value with named columns");
    if (known->is_whole && wanted && count && count != wanted)
        return sheaf_with_safe_message(
            sheaf_fail(SHEAF_INVALID,
                       "%s has %zu numbers an example, but the model has %zu features",
                       sheaf_label_of_tensor(raw->x).text, count, wanted),
            "x does not have the model's %zu features", wanted);
    SHEAF_TRY(sheaf_encoding_fork(known, &raw->found));
    if (known->is_whole)
        return SHEAF_OK;
    sheaf_encoding_clear_features(raw->found);
    return count && sheaf_encoding_uses_moments(known) ? name_features(known, count, raw->found)
                                                       : SHEAF_OK;
}

sheaf_status sheaf_raw_examples_of_arrays(const sheaf_reading *reading, sheaf_raw_examples *raw) {
    SHEAF_TRY(find_features(reading->known_encoding, raw));
    if (!reading->input_spec->keeps_gaps)
        SHEAF_TRY(sheaf_apply_missing(reading->known_encoding->policy.missing, raw));
    sheaf_exempt_integers(raw->found, reading->input_spec);
    if (raw->y)
        SHEAF_TRY(number_labels(raw));
    raw->found->is_whole = true;
    SHEAF_SCOPED sheaf_value *stored = SHEAF_TAKE(raw->owners);
    if (!stored)
        return SHEAF_OK;
    return sheaf_number_owners(stored, sheaf_tensor_rows(raw->x), &raw->clients, &raw->owners);
}
