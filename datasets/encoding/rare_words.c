/* Counts the rows that hold each category and class, so that a site can keep the rare ones to
 * itself. */
#include "datasets/encoding/encode.h"

#include "datasets/formats/tensor_rows.h"

/* Each row of `numbers` has `each` words of `own` from column `first` on. A NaN is none. */
typedef struct word_columns {
    const sheaf_string_table *own;
    const sheaf_value *numbers;
    size_t first, each;
} word_columns;

static sheaf_status count_rows(word_columns from, const sheaf_string_table *all,
                               sheaf_column_counts *counts) {
    while (counts->count < sheaf_string_table_count(all))
        SHEAF_TRY(SHEAF_PUSH(counts, 0));
    size_t words = sheaf_string_table_count(from.own), width = sheaf_tensor_row_size(from.numbers);
    struct {
        size_t rows, last; /* from 1 */
    } *seen = sheaf_allocate(words, sizeof *seen);
    if (!seen)
        return sheaf_no_memory();
    for (size_t row = 0, rows = sheaf_tensor_rows(from.numbers); row < rows; row++)
        for (size_t i = 0; i < from.each; i++) {
            double word = sheaf_real_at(from.numbers->tensor.dtype, from.numbers->tensor.elements,
                                        row * width + from.first + i);
            if (isnan(word) || seen[(size_t)word].last == row + 1)
                continue;
            seen[(size_t)word].rows++;
            seen[(size_t)word].last = row + 1;
        }
    for (size_t i = 0, number; i < words; i++)
        if (sheaf_string_table_find(all, sheaf_string_table_word(from.own, i), &number))
            counts->items[number] += seen[i].rows;
    sheaf_free(seen);
    return SHEAF_OK;
}

sheaf_status sheaf_count_words(sheaf_word_counts *counts, const sheaf_encoding *encoding,
                               const sheaf_raw_examples *raw) {
    size_t features = encoding->features.count;
    while (counts->count <= features)
        SHEAF_TRY(SHEAF_PUSH(counts, (sheaf_column_counts){0}));
    for (size_t i = 0; i < features; i++) {
        const sheaf_words *all = &encoding->features.items[i].categories;
        word_columns from = {raw->found->features.items[i].categories.known, raw->x, i, 1};
        if (all->is_open)
            SHEAF_TRY(count_rows(from, all->known, &counts->items[i]));
    }
    if (!encoding->classes.is_open || !raw->y_is_words)
        return SHEAF_OK;
    word_columns from = {raw->found->classes.known, raw->y, 0, sheaf_tensor_row_size(raw->y)};
    return count_rows(from, encoding->classes.known, &counts->items[features]);
}

/* The rest are sorted, since the order in which they were seen would reveal the first rows. */
static sheaf_status keep_common(const sheaf_column_counts *counts, size_t least_rows,
                                sheaf_words *words) {
    SHEAF_SCOPED sheaf_string_table *common = NULL;
    sheaf_string_table *sorted;
    if (!words->is_open)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_string_table_create(&common));
    for (size_t i = 0, number; i < counts->count; i++)
        if (counts->items[i] >= least_rows)
            SHEAF_TRY(
                sheaf_string_table_add(common, sheaf_string_table_word(words->known, i), &number));
    SHEAF_TRY(sheaf_string_table_sorted(common, &sorted));
    sheaf_release(words->known);
    words->known = sorted;
    return SHEAF_OK;
}

/* A column whose words are mostly rare names people or things, even where one has many rows. */
static bool is_identifier(const sheaf_column_counts *counts, size_t least_rows) {
    size_t rare = 0, common = 0;
    for (size_t i = 0; i < counts->count; i++)
        *(counts->items[i] < least_rows ? &rare : &common) += counts->items[i];
    return rare > common;
}

sheaf_status sheaf_drop_rare_words(const sheaf_word_counts *counts, sheaf_encoding *encoding) {
    size_t features = encoding->features.count, least_rows = SHEAF_LEAST_ROWS_REPORTED;
    for (size_t i = 0; i < features; i++) {
        size_t least = is_identifier(&counts->items[i], least_rows) ? SIZE_MAX : least_rows;
        SHEAF_TRY(keep_common(&counts->items[i], least, &encoding->features.items[i].categories));
    }
    return keep_common(&counts->items[features], least_rows, &encoding->classes);
}

void sheaf_word_counts_clear(sheaf_word_counts *counts) {
    for (size_t i = 0; i < counts->count; i++)
        sheaf_free(counts->items[i].items);
    sheaf_free(counts->items);
    *counts = (sheaf_word_counts){0};
}
