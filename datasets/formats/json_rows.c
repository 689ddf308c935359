#include "datasets/formats/json_rows.h"

#include <string.h>

#include "serialization/json/scanner.h"

enum {
    PIECE_BYTES = 1 << 20
};

typedef struct sheaf_json_rows {
    sheaf_input *input;
    size_t each;
    SHEAF_VECTOR(char) text; /* what has been read, and not yet parsed */
    size_t lines_before;
    size_t looked_at, depth; /* how far brackets have been counted, and how many are open there */
    bool has_ended;

    sheaf_scanner scanner;
    sheaf_numbers numbers;
} reader;

static void destroy_reader(void *object) {
    reader *self = object;
    sheaf_release(self->input);
    sheaf_free(self->text.items);
    sheaf_numbers_clear(&self->numbers);
}

sheaf_status sheaf_json_rows_open(sheaf_input *input, size_t each, sheaf_precision precision,
                                  sheaf_json_rows **out) {
    *out = sheaf_object_create(sizeof **out, destroy_reader);
    if (!*out)
        return sheaf_no_memory();
    **out =
        (reader){.input = sheaf_retain(input), .each = each, .numbers = {.precision = precision}};
    return SHEAF_OK;
}

/* The first item of an array that is not one row. */
typedef struct bad_row {
    bool found;
    size_t offset, count;
} bad_row;

/* Adds the numbers of one value. */
static sheaf_status read_nested(reader *reader, size_t depth, bad_row *out) {
    sheaf_scanner *scanner = &reader->scanner;
    if (sheaf_scanner_peek(scanner) != '[') {
        sheaf_number number;
        SHEAF_TRY(sheaf_scanner_number(scanner, &number));
        return sheaf_numbers_push(&reader->numbers, &number);
    }
    if (depth == SHEAF_MAX_RANK)
        return sheaf_fail(SHEAF_INVALID, "arrays nest beyond the limit of %d", SHEAF_MAX_RANK);
    scanner->offset++;
    for (size_t index = 0;; index++) {
        bool more;
        SHEAF_TRY(sheaf_scanner_next_item(scanner, index, ']', &more));
        if (!more)
            return SHEAF_OK;
        bool is_array = sheaf_scanner_peek(scanner) == '[';
        size_t offset = scanner->offset, before = reader->numbers.count;
        SHEAF_TRY(read_nested(reader, depth + 1, &(bad_row){0}));
        size_t count = reader->numbers.count - before;
        if (count != reader->each && !out->found)
            *out = (bad_row){true, offset, is_array ? count : SIZE_MAX};
    }
}

static sheaf_status read_values(reader *reader) {
    sheaf_scanner *scanner = &reader->scanner;
    while (sheaf_scanner_peek(scanner) != SHEAF_END_OF_TEXT) {
        size_t offset = scanner->offset, before = reader->numbers.count;
        bool is_array = sheaf_scanner_peek(scanner) == '[';
        bad_row bad_row = {.count = SIZE_MAX};
        SHEAF_TRY(read_nested(reader, 0, &bad_row));
        size_t count = reader->numbers.count - before;
        if (count == reader->each || (is_array && !bad_row.found))
            continue;
        bool blames_item = bad_row.count != SIZE_MAX;
        scanner->offset = blames_item ? bad_row.offset : offset;
        return sheaf_fail(SHEAF_INVALID, "the row has %zu numbers, but model.input has %zu",
                          blames_item ? bad_row.count : count, reader->each);
    }
    return SHEAF_OK;
}

/* Reads on until some lines are whole, and gives their length. */
static sheaf_status read_lines(reader *self, size_t *out) {
    for (*out = 0; !*out && !self->has_ended;) {
        size_t size;
        SHEAF_TRY(SHEAF_RESERVE(&self->text, PIECE_BYTES));
        SHEAF_TRY(
            sheaf_input_read(self->input, self->text.items + self->text.count, PIECE_BYTES, &size));
        self->text.count += size;
        self->has_ended = size < PIECE_BYTES;
        while (self->looked_at < self->text.count) {
            char byte = self->text.items[self->looked_at++];
            self->depth += byte == '[';
            self->depth -= byte == ']' && self->depth;
            *out = byte == '\n' && !self->depth ? self->looked_at : *out;
        }
    }
    *out = self->has_ended ? self->text.count : *out;
    return SHEAF_OK;
}

static sheaf_status parse_lines(reader *self, size_t size) {
    self->scanner = sheaf_scanner_start(self->text.items, size);
    sheaf_status status = read_values(self);
    sheaf_position at = sheaf_scanner_position(&self->scanner, self->scanner.offset);
    SHEAF_TRY(
        sheaf_annotate(status, "line %zu, column %zu", self->lines_before + at.line, at.column));
    self->lines_before += at.line - 1;
    self->text.count -= size;
    self->looked_at -= size;
    memmove(self->text.items, self->text.items + size, self->text.count);
    return SHEAF_OK;
}

sheaf_status sheaf_json_rows_next(sheaf_json_rows *rows, sheaf_value **out,
                                  sheaf_value **remainders) {
    *out = NULL;
    while (!rows->numbers.count) {
        size_t size;
        SHEAF_TRY(read_lines(rows, &size));
        if (!size)
            return SHEAF_OK;
        SHEAF_TRY(parse_lines(rows, size));
    }
    return sheaf_numbers_finish(&rows->numbers, rows->numbers.count / rows->each, rows->each, out,
                                remainders);
}
