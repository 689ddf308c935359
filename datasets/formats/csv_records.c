#include "datasets/formats/csv_records.h"

#include <csv.h>
#include <string.h>

#include "base/vector.h"
#include "datasets/formats/cell.h"

enum {
    MOST_CELL_BYTES = 1 << 24,
    MOST_COLUMNS = 1 << 22,
    OPTIONS = CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL
};

typedef struct row {
    size_t number, first, count;
} row;

struct sheaf_records {
    struct csv_parser parser;
    SHEAF_VECTOR(char) text;          /* the cells, end to end */
    SHEAF_VECTOR(sheaf_string) cells; /* which have only their sizes while the text may move */
    SHEAF_VECTOR(row) rows;
    size_t ended_rows;
    size_t ended_cells, ended_bytes; /* what follows them is the row in progress */
    size_t widest;                   /* of the rows that are not blank */
    bool after_return;
    sheaf_status error;
};

static void destroy_records(void *object) {
    sheaf_records *self = object;
    csv_free(&self->parser);
    sheaf_free(self->text.items);
    sheaf_free(self->cells.items);
    sheaf_free(self->rows.items);
    sheaf_release(self->error);
}

static void *reallocate_for_libcsv(void *block, size_t size) {
    return sheaf_reallocate(block, size, 1);
}

sheaf_status sheaf_records_create(char delimiter, sheaf_records **out) {
    sheaf_records *self = sheaf_object_create(sizeof *self, destroy_records);
    if (!self)
        return sheaf_no_memory();
    csv_init(&self->parser, OPTIONS);
    csv_set_delim(&self->parser, (unsigned char)delimiter);
    csv_set_realloc_func(&self->parser, reallocate_for_libcsv);
    csv_set_free_func(&self->parser, sheaf_free);
    csv_set_blk_size(&self->parser, 4096);
    *out = self;
    return SHEAF_OK;
}

static void fail(sheaf_records *self, sheaf_status error) {
    if (self->error)
        sheaf_release(error);
    else
        self->error = error;
}

static void refuse(sheaf_records *self, const char *cause) {
    sheaf_record at = sheaf_records_unfinished(self);
    fail(self, sheaf_locate_cell(SHEAF_FAIL_SAFE(SHEAF_INVALID, "%s", cause), at.number, at.count,
                                 NULL, false));
}

static bool is_visible_ascii(char byte) {
    return (uint8_t)(byte - '!') <= '~' - '!';
}

static void end_cell(void *bytes, size_t size, void *state) {
    sheaf_records *self = state;
    sheaf_string cell = {bytes, size};
    if (self->error)
        return;
    if (self->cells.count - self->ended_cells == MOST_COLUMNS) {
        refuse(self, "the row has more than the limit of 4194304 cells");
        return;
    }
    if (size && !(is_visible_ascii(cell.bytes[0]) && is_visible_ascii(cell.bytes[size - 1])))
        cell = sheaf_cell_trim(cell);
    if (!SHEAF_HAS_ROOM(&self->text, cell.size + 1) || !SHEAF_HAS_ROOM(&self->cells, 1)) {
        fail(self, sheaf_no_memory());
        return;
    }
    if (cell.size)
        memcpy(self->text.items + self->text.count, cell.bytes, cell.size);
    self->text.count += cell.size;
    self->cells.items[self->cells.count++].size = cell.size;
}

static void end_row(int terminator, void *state) {
    sheaf_records *self = state;
    size_t count = self->cells.count - self->ended_cells;
    self->ended_rows += count || terminator != '\n' || !self->after_return;
    self->after_return = terminator == '\r';
    bool has_text = self->text.count > self->ended_bytes;
    self->widest = has_text && count > self->widest ? count : self->widest;
    /* A table of one column writes an empty cell as "", to tell it from a blank line. */
    if (self->error || !(has_text || (count == 1 && self->widest == 1)))
        self->cells.count = self->ended_cells;
    else
        fail(self, SHEAF_PUSH(&self->rows, ((row){self->ended_rows, self->ended_cells, count})));
    self->ended_cells = self->cells.count;
    self->ended_bytes = self->text.count;
}

static void forget_ended_rows(sheaf_records *self) {
    self->rows.count = 0;
    if (!self->ended_cells)
        return;
    self->text.count -= self->ended_bytes;
    self->cells.count -= self->ended_cells;
    memmove(self->text.items, self->text.items + self->ended_bytes, self->text.count);
    memmove(self->cells.items, self->cells.items + self->ended_cells,
            self->cells.count * sizeof *self->cells.items);
    self->ended_cells = self->ended_bytes = 0;
}

/* Strictness is what finds a quote that was never closed. It also refuses the harmless one in a
 * cell that did not start with any, such as 5'10", so that byte is read without it. */
static void parse(sheaf_records *self, const char *bytes, size_t size) {
    struct csv_parser *parser = &self->parser;
    for (size_t done = 0; done < size && !self->error;) {
        done += csv_parse(parser, bytes + done, size - done, end_cell, end_row, self);
        if (done == size)
            break;
        if (csv_error(parser) != CSV_EPARSE) {
            fail(self, sheaf_no_memory());
        } else if (parser->quoted) {
            refuse(self, "text follows the closing quote; a quote inside a cell is written twice");
        } else {
            csv_set_opts(parser, OPTIONS & ~CSV_STRICT);
            done += csv_parse(parser, bytes + done, 1, end_cell, end_row, self);
            csv_set_opts(parser, OPTIONS);
        }
    }
}

void sheaf_records_feed(sheaf_records *records, sheaf_string piece, bool is_last) {
    forget_ended_rows(records);
    parse(records, piece.bytes, piece.size);
    if (records->parser.entry_pos > MOST_CELL_BYTES)
        refuse(records, "the cell is longer than the limit of 16 MiB; is a quote left open?");
    if (is_last && !records->error && csv_fini(&records->parser, end_cell, end_row, records))
        refuse(records, "the quote that starts this cell is never closed");
    const char *next = records->text.items;
    for (size_t i = 0; i < records->ended_cells; i++) {
        records->cells.items[i].bytes = next;
        next += records->cells.items[i].size;
    }
}

size_t sheaf_records_count(const sheaf_records *records) {
    return records->rows.count;
}

sheaf_record sheaf_records_at(const sheaf_records *records, size_t index) {
    row found = records->rows.items[index];
    return (sheaf_record){found.number, found.count, records->cells.items + found.first};
}

sheaf_record sheaf_records_unfinished(const sheaf_records *records) {
    return (sheaf_record){records->ended_rows + 1, records->cells.count - records->ended_cells,
                          NULL};
}

sheaf_status sheaf_records_error(const sheaf_records *records) {
    return sheaf_retain(records->error);
}
