/* Reads the examples of one user of a LEAF file. */
#include "datasets/formats/leaf.h"
#include "serialization/utf8.h"

/* "x" or "y": examples that each have as many numbers as the first, or else words. */
typedef struct column {
    sheaf_numbers numbers;
    SHEAF_VECTOR(sheaf_string) words; /* which have only their sizes */
    sheaf_text text;
    size_t rows, each;
} column;

static void clear_column(column *self) {
    sheaf_numbers_clear(&self->numbers);
    sheaf_free(self->words.items);
    sheaf_text_discard(&self->text);
}

static sheaf_status scan_characters(sheaf_scanner *scanner, column *self) {
    self->text.bytes.count = 0;
    SHEAF_TRY(sheaf_scanner_string(scanner, &self->text));
    for (sheaf_string rest = {self->text.bytes.items, self->text.bytes.count}; rest.size;) {
        SHEAF_TRY(sheaf_numbers_reserve(&self->numbers, 1));
        sheaf_numbers_set_real(&self->numbers, self->numbers.count++, sheaf_utf8_take(&rest));
    }
    return SHEAF_OK;
}

static sheaf_status scan_numbers(sheaf_scanner *scanner, size_t depth, column *self) {
    if (sheaf_scanner_peek(scanner) == '"')
        return scan_characters(scanner, self);
    if (!sheaf_scanner_take(scanner, '[')) {
        sheaf_number number;
        SHEAF_TRY(sheaf_scanner_number(scanner, &number));
        return sheaf_numbers_push(&self->numbers, &number);
    }
    if (depth == SHEAF_MAX_RANK)
        return sheaf_fail(SHEAF_INVALID, "arrays nest beyond the limit of %d", SHEAF_MAX_RANK);
    for (size_t index = 0;; index++) {
        bool more;
        SHEAF_TRY(sheaf_scanner_next_item(scanner, index, ']', &more));
        if (!more)
            return SHEAF_OK;
        SHEAF_TRY(scan_numbers(scanner, depth + 1, self));
    }
}

static sheaf_status scan_example(sheaf_scanner *scanner, bool allows_words, column *self) {
    if (allows_words && (self->rows ? self->words.count : sheaf_scanner_peek(scanner) == '"')) {
        size_t before = self->text.bytes.count;
        SHEAF_TRY(sheaf_scanner_string(scanner, &self->text));
        return SHEAF_PUSH(&self->words, ((sheaf_string){.size = self->text.bytes.count - before}));
    }
    if (allows_words && sheaf_scanner_peek(scanner) == '"')
        return sheaf_scanner_expected(scanner, "a number, as the labels before it are");
    SHEAF_TRY(scan_numbers(scanner, 1, self));
    size_t found = self->numbers.count - self->rows * self->each;
    self->each = self->rows ? self->each : found;
    if (found && found == self->each)
        return SHEAF_OK;
    return found ? sheaf_with_safe_message(sheaf_fail(SHEAF_INVALID,
                                                      "it has %zu numbers, but the first has %zu",
                                                      found, self->each),
                                           "the examples differ in length")
                 : SHEAF_FAIL_SAFE(SHEAF_INVALID, "it is empty");
}

static sheaf_status make_tensor(column *self, sheaf_leaf_array *out) {
    if (self->text.exhausted)
        return sheaf_no_memory();
    if (!self->words.count)
        return sheaf_numbers_finish(&self->numbers, self->rows, self->each, &out->values,
                                    &out->remainders);
    sheaf_strings_locate(self->words.items, self->rows, self->text.bytes.items);
    return sheaf_value_tensor(SHEAF_STR, 1, &(int64_t){(int64_t)self->rows}, self->words.items,
                              &out->values);
}

static sheaf_status scan_column(sheaf_scanner *scanner, bool allows_words, sheaf_leaf_array *out) {
    SHEAF_SCOPED_WITH(clear_column) column self = {.numbers = {.precision = out->precision}};
    if (out->values)
        return sheaf_fail(SHEAF_INVALID, "is there twice");
    SHEAF_TRY(sheaf_scanner_expect(scanner, '['));
    for (bool more;; self.rows++) {
        SHEAF_TRY(sheaf_scanner_next_item(scanner, self.rows, ']', &more));
        if (!more)
            return make_tensor(&self, out);
        SHEAF_TRY(
            sheaf_annotate(scan_example(scanner, allows_words, &self), "example %zu", self.rows));
    }
}

static sheaf_status scan_user(sheaf_scanner *scanner, sheaf_leaf_array *x, sheaf_leaf_array *y) {
    SHEAF_SCOPED_WITH(sheaf_text_discard) sheaf_text key = {0};
    for (size_t index = 0;; index++) {
        bool more;
        SHEAF_TRY(sheaf_leaf_next_key(scanner, index, &key, &more));
        if (!more)
            break;
        if (sheaf_leaf_key_is(&key, "x"))
            SHEAF_TRY(sheaf_annotate(scan_column(scanner, false, x), "x"));
        else if (sheaf_leaf_key_is(&key, "y"))
            SHEAF_TRY(sheaf_annotate(scan_column(scanner, true, y), "y"));
        else
            SHEAF_TRY(sheaf_leaf_skip_value(scanner));
    }
    if (x->values && y->values)
        return SHEAF_OK;
    return SHEAF_FAIL_SAFE(SHEAF_INVALID, "there is no \"%s\"", x->values ? "y" : "x");
}

sheaf_status sheaf_leaf_read(const char *root, const sheaf_client_file *user, sheaf_leaf_array *x,
                             sheaf_leaf_array *y) {
    const sheaf_file_range *range = user->range;
    if (range->kept)
        return scan_user(
            &(sheaf_scanner){.text = range->kept->data + range->offset, .size = range->size}, x, y);
    SHEAF_SCOPED sheaf_input *input = NULL;
    SHEAF_SCOPED sheaf_bytes *text = NULL;
    SHEAF_TRY(sheaf_input_open((sheaf_location){root, user->path}, &input));
    SHEAF_TRY(sheaf_input_seek(input, range->offset));
    SHEAF_TRY(sheaf_input_rest(input, range->size - 1, &text));
    return scan_user(&(sheaf_scanner){.text = text->data, .size = text->size}, x, y);
}
