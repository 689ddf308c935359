#include "learning/data/encode.h"

#include <string.h>

#include "learning/formats/array.h"

/* For each word of `from`, its number in `to`; left NULL if they are one. */
static sheaf_status translate(const sheaf_lexicon *from, const sheaf_lexicon *to, size_t **out) {
    if (from == to)
        return SHEAF_OK;
    *out = sheaf_allocate(sheaf_lexicon_count(from), sizeof **out);
    if (!*out)
        return sheaf_no_memory();
    for (size_t i = 0; i < sheaf_lexicon_count(from); i++)
        sheaf_lexicon_find(to, sheaf_lexicon_word(from, i), &(*out)[i]);
    return SHEAF_OK;
}

/* Renumbers every `stride`th of `count` numbers, among which a NaN is no word. */
static sheaf_status renumber(const sheaf_lexicon *from, const sheaf_lexicon *to, float *numbers,
                             size_t count, size_t stride) {
    size_t *translated = NULL;
    SHEAF_TRY(translate(from, to, &translated));
    for (size_t i = 0; translated && i < count * stride; i += stride)
        if (!isnan(numbers[i]))
            numbers[i] = (float)translated[(size_t)numbers[i]];
    sheaf_free(translated);
    return SHEAF_OK;
}

sheaf_status sheaf_encode_labels(sheaf_sheet *sheet, const sheaf_encoding *encoding) {
    if (!sheet->y_is_words)
        return SHEAF_OK;
    sheet->y_is_words = false;
    return renumber(sheet->found->classes.known, encoding->classes.known, sheet->y->tensor.elements,
                    sheet->y->tensor.count, 1);
}

static void expand_row(const sheaf_encoding *encoding, const float *cells, float *inputs) {
    for (size_t i = 0; i < encoding->features.count; i++) {
        const sheaf_feature *feature = &encoding->features.items[i];
        if (!feature->categories.known)
            *inputs = cells[i];
        else if (!isnan(cells[i]))
            inputs[(size_t)cells[i]] = 1;
        inputs += sheaf_feature_width(feature);
    }
}

static sheaf_status expand(sheaf_sheet *sheet, const sheaf_encoding *encoding, sheaf_value **out) {
    size_t rows = sheaf_tensor_rows(sheet->x), count = encoding->features.count;
    size_t width = sheaf_encoding_width(encoding);
    float *cells = sheet->x->tensor.elements;
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(renumber(sheet->found->features.items[i].categories.known,
                           encoding->features.items[i].categories.known, cells + i, rows, count));
    SHEAF_TRY(sheaf_value_tensor(SHEAF_FLOAT32, 2, (int64_t[]){(int64_t)rows, (int64_t)width}, NULL,
                                 out));
    for (size_t row = 0; row < rows; row++)
        expand_row(encoding, cells + row * count, (float *)(*out)->tensor.elements + row * width);
    return SHEAF_OK;
}

static sheaf_status copy_as_floats(const sheaf_value *x, sheaf_value **out) {
    SHEAF_TRY(sheaf_tensor_create(SHEAF_FLOAT32, x->tensor.rank, x->tensor.sizes, out));
    float *floats = (*out)->tensor.elements;
    for (size_t i = 0; i < x->tensor.count; i++)
        floats[i] = (float)sheaf_real_at(x->tensor.dtype, x->tensor.elements, i);
    return SHEAF_OK;
}

void sheaf_normalize(const sheaf_encoding *encoding, sheaf_value *x) {
    if (!sheaf_encoding_uses_moments(encoding) || sheaf_encoding_unmeasured_feature(encoding))
        return;
    sheaf_encoding_policy policy = encoding->policy;
    float *input = x->tensor.elements;
    for (size_t row = sheaf_tensor_rows(x); row--;)
        for (size_t i = 0; i < encoding->features.count; i++) {
            const sheaf_feature *feature = &encoding->features.items[i];
            if (!feature->categories.known) {
                double value = isnan(*input) && policy.missing == SHEAF_MISSING_IS_MEAN
                                   ? feature->mean
                                   : *input;
                *input = (float)(policy.standardizes ? (value - feature->mean) / feature->deviation
                                                     : value);
            }
            input += sheaf_feature_width(feature);
        }
}

sheaf_status sheaf_encode_features(sheaf_sheet *sheet, const sheaf_encoding *encoding,
                                   sheaf_value **out) {
    bool has_categories = false;
    for (size_t i = 0; i < encoding->features.count; i++)
        has_categories = has_categories || encoding->features.items[i].categories.known;
    if (has_categories)
        SHEAF_TRY(expand(sheet, encoding, out));
    else if (sheaf_encoding_uses_moments(encoding) && !sheet->x_is_scratch)
        SHEAF_TRY(copy_as_floats(sheet->x, out));
    else
        *out = sheaf_retain(sheet->x);
    sheaf_normalize(encoding, *out);
    return SHEAF_OK;
}
