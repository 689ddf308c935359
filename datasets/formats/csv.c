#include "datasets/formats/csv.h"

#include <stdio.h>
#include <string.h>

#include "datasets/formats/string_table.h"
#include "serialization/utf8.h"

enum {
    PIECE_BYTES = 1 << 16,
    SAMPLE_LINES = 32,
    MOST_SAMPLE_BYTES = 1 << 24
};

#define NOT_THE_HEADER                                                                             \
    "If that is not the header, mend the file, or set its source's \"skip\", \"delimiter\" or "    \
    "\"header\""

static void destroy_csv(void *object) {
    sheaf_csv *csv = object;
    sheaf_release(csv->names);
    sheaf_release(csv->values);
    sheaf_release(csv->input);
    sheaf_release(csv->decoder);
    sheaf_release(csv->sample.records);
    sheaf_release(csv->undecodable);
    sheaf_text_discard(&csv->stored);
    sheaf_text_discard(&csv->piece);
    sheaf_index_clear(&csv->columns);
}

/* Takes `status`. A charset is never guessed, because a wrong one decodes without an error. */
static sheaf_status ask_for_charset(const sheaf_csv *csv, sheaf_status status) {
    char advice[sizeof csv->dialect.charset_option + 128];
    const char *action =
        !csv->dialect.charset ? "save it as UTF-8, or name its encoding, such as \"windows-1252\", "
                                "\"windows-1250\" or \"utf-16le\", with"
        : csv->dialect.is_input ? "name its encoding, such as \"utf-8\", with"
                                : "correct the encoding, or for UTF-8 remove it, at";
    snprintf(advice, sizeof advice, "%s %s", action, csv->dialect.charset_option);
    return sheaf_advise(sheaf_mark_safe(status),
                        csv->has_mark ? "its byte-order mark says that it is" : advice);
}

/* Adds more of the file to `piece`. */
static sheaf_status read_more(sheaf_csv *csv) {
    size_t size;
    SHEAF_TRY(SHEAF_RESERVE(&csv->piece.bytes, PIECE_BYTES));
    SHEAF_TRY(SHEAF_RESERVE(&csv->stored.bytes, PIECE_BYTES));
    SHEAF_TRY(sheaf_input_read(csv->input, csv->stored.bytes.items, PIECE_BYTES, &size));
    csv->has_ended = size < PIECE_BYTES;
    sheaf_status status = sheaf_decoder_feed(csv->decoder, csv->stored.bytes.items, size,
                                             csv->has_ended, &csv->piece);
    if (sheaf_status_code(status) != SHEAF_INVALID)
        return status;
    csv->has_ended = false;
    csv->undecodable = ask_for_charset(csv, status);
    return SHEAF_OK;
}

/* The parser has been fed all that could be decoded, so its position is that of the error. */
static sheaf_status check_decoded(const sheaf_csv *csv) {
    sheaf_record unfinished = sheaf_records_unfinished(csv->sample.records);
    return sheaf_csv_locate(csv, &unfinished, unfinished.count, sheaf_retain(csv->undecodable));
}

static bool starts_with(sheaf_string text, const char *start) {
    return text.size >= strlen(start) && !memcmp(text.bytes, start, strlen(start));
}

static sheaf_status choose_charset(sheaf_csv *csv) {
    sheaf_string head;
    SHEAF_TRY(sheaf_input_peek(csv->input, &head));
    if (starts_with(head, "PK\3\4") || starts_with(head, "\xd0\xcf\x11\xe0"))
        return SHEAF_FAIL_SAFE(SHEAF_INVALID,
                               "this is a workbook or an archive; save its table as CSV");
    const char *charset = sheaf_marked_charset(head.bytes, head.size);
    csv->has_mark = charset;
    charset = charset ? charset : csv->dialect.charset;
    if (!charset && sheaf_is_wide_text(head.bytes, head.size))
        return ask_for_charset(csv, sheaf_fail(SHEAF_INVALID, "the text is not UTF-8"));
    return sheaf_mark_safe(sheaf_decoder_create(charset ? charset : "UTF-8", &csv->decoder));
}

static sheaf_status take_sample(sheaf_csv *csv, const sheaf_hints *hints) {
    size_t lines = 0, seen = 0, wanted = 2 * (SAMPLE_LINES + csv->dialect.first_row);
    while (!csv->has_ended && !csv->undecodable && lines < wanted && seen < MOST_SAMPLE_BYTES) {
        SHEAF_TRY(read_more(csv));
        for (const char *bytes = csv->piece.bytes.items; seen < csv->piece.bytes.count; seen++)
            lines += bytes[seen] == '\n' || bytes[seen] == '\r';
    }
    sheaf_string text = {csv->piece.bytes.items, seen};
    if (starts_with(text, "\ufeff"))
        text = (sheaf_string){text.bytes + strlen("\ufeff"), text.size - strlen("\ufeff")};
    SHEAF_TRY(sheaf_sniff(text, csv->has_ended, &csv->dialect, hints, &csv->sample));
    if (csv->sample.header < sheaf_records_count(csv->sample.records))
        return SHEAF_OK;
    SHEAF_TRY(check_decoded(csv));
    SHEAF_TRY(sheaf_records_error(csv->sample.records));
    if (!csv->has_ended)
        return SHEAF_FAIL_SAFE(SHEAF_INVALID, "there is no header within the limit of 16 MiB");
    return SHEAF_FAIL_SAFE(SHEAF_INVALID, csv->dialect.first_row > 1 ? "\"skip\" leaves no rows"
                                                                     : "the file is empty");
}

static sheaf_record header_of(const sheaf_csv *csv) {
    return sheaf_records_at(csv->sample.records, csv->sample.header);
}

typedef struct search {
    sheaf_string name;
    bool exactly;
    const void *except;
} search;

static bool has_name(const void *item, const void *key) {
    const search *search = key;
    sheaf_string name = sheaf_string_of(*(char *const *)item);
    if (item == search->except || !sheaf_same_name(name, search->name))
        return false;
    return !search->exactly ||
           (name.size == search->name.size && !memcmp(name.bytes, search->name.bytes, name.size));
}

/* Two columns of one name are enough to refuse it, and more would slow the index down. */
static bool is_there_twice(const sheaf_csv *csv, sheaf_string name, uint64_t hash) {
    search search = {name, .exactly = true};
    search.except = sheaf_index_find(&csv->columns, hash, has_name, &search);
    return search.except && sheaf_index_find(&csv->columns, hash, has_name, &search);
}

static sheaf_status add_column(sheaf_csv *csv, size_t column, sheaf_string name) {
    csv->names->items[column] = sheaf_text_copy(name.bytes, name.size);
    if (!csv->names->items[column])
        return sheaf_no_memory();
    uint64_t hash = sheaf_name_hash(name);
    if (!name.size || is_there_twice(csv, name, hash))
        return SHEAF_OK;
    return sheaf_index_add(&csv->columns, hash, &csv->names->items[column]);
}

static sheaf_status name_column(sheaf_csv *csv, size_t column) {
    sheaf_record header = header_of(csv);
    sheaf_decimal position = sheaf_decimal_of_whole(false, column + 1);
    sheaf_string name = csv->dialect.has_no_header ? (sheaf_string){position.text, position.length}
                                                   : header.cells[column];
    SHEAF_TRY(
        sheaf_annotate(sheaf_check_word(name), "row %zu, column %zu", header.number, column + 1));
    return add_column(csv, column, name);
}

/* Separators at the end of the header make no columns. */
static sheaf_status read_header(sheaf_csv *csv) {
    sheaf_record header = header_of(csv);
    size_t count = header.count;
    while (count > 1 && !header.cells[count - 1].size)
        count--;
    sheaf_release(csv->names);
    sheaf_index_clear(&csv->columns);
    csv->names = sheaf_list_create(count);
    if (!csv->names)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(name_column(csv, i));
    csv->next = csv->sample.header + !csv->dialect.has_no_header;
    return SHEAF_OK;
}

sheaf_status sheaf_csv_open(sheaf_input *input, const sheaf_dialect *dialect,
                            const sheaf_hints *hints, sheaf_csv **out) {
    SHEAF_SCOPED sheaf_csv *csv = sheaf_object_create(sizeof *csv, destroy_csv);
    if (!csv)
        return sheaf_no_memory();
    csv->dialect = *dialect;
    csv->input = sheaf_retain(input);
    SHEAF_TRY(choose_charset(csv));
    SHEAF_TRY(take_sample(csv, hints));
    SHEAF_TRY(read_header(csv));
    csv->has_sure_names =
        csv->dialect.has_no_header || sheaf_header_is_sure(&csv->sample, &csv->dialect, hints);
    /* A sample that is cut short would mislead, unless the table ends within it. */
    size_t sampled = sheaf_records_count(csv->sample.records) - csv->next;
    if (!csv->dialect.rows || csv->dialect.rows > sampled)
        SHEAF_TRY(check_decoded(csv));
    *out = SHEAF_TAKE(csv);
    return SHEAF_OK;
}

sheaf_status sheaf_csv_of_value(const sheaf_value *value, sheaf_csv **out) {
    SHEAF_SCOPED sheaf_csv *csv = sheaf_object_create(sizeof *csv, destroy_csv);
    if (!csv)
        return sheaf_no_memory();
    SHEAF_TRY(sheaf_value_table_open(value, &csv->values));
    csv->has_sure_names = true;
    csv->numerals.decimal = '.';
    csv->names = sheaf_list_create(csv->values->columns);
    if (!csv->names)
        return sheaf_no_memory();
    for (size_t i = 0; i < csv->names->count; i++) {
        const char *name = sheaf_value_table_name(csv->values, i);
        SHEAF_TRY(add_column(csv, i, sheaf_cell_trim(sheaf_string_of(name))));
    }
    *out = SHEAF_TAKE(csv);
    return SHEAF_OK;
}

sheaf_status sheaf_csv_allow_no_header(sheaf_csv *csv, const sheaf_hints *hints) {
    if (csv->dialect.has_no_header || !sheaf_header_is_data(&csv->sample, &csv->dialect, hints))
        return SHEAF_OK;
    /* Nothing then marks the rows above as a title. */
    csv->sample.header = csv->dialect.first_row ? csv->sample.header : 0;
    csv->dialect.has_no_header = true;
    return read_header(csv);
}

sheaf_status sheaf_csv_find(const sheaf_csv *csv, const char *name, size_t *out) {
    search search = {sheaf_cell_trim(sheaf_string_of(name)), .exactly = true};
    uint64_t hash = sheaf_name_hash(search.name);
    void *const *found = sheaf_index_find(&csv->columns, hash, has_name, &search);
    search.exactly = found;
    if (!found)
        found = sheaf_index_find(&csv->columns, hash, has_name, &search);
    *out = found ? (size_t)(found - csv->names->items) : SHEAF_NO_COLUMN;
    search.except = found;
    if (!found || !sheaf_index_find(&csv->columns, hash, has_name, &search))
        return SHEAF_OK;
    if (csv->values)
        return sheaf_fail(SHEAF_INVALID, "two columns are called \"%s\"; rename one",
                          sheaf_excerpt_of(name, strlen(name)).text);
    return sheaf_with_safe_message(
        sheaf_fail(SHEAF_INVALID, "row %zu: two columns are called \"%s\"; rename one",
                   header_of(csv).number, sheaf_excerpt_of(name, strlen(name)).text),
        "two columns have one name; rename one, or if the file has no header, set \"header\"");
}

static sheaf_status refuse_column(const sheaf_csv *csv, const char *name) {
    SHEAF_SCOPED sheaf_string_table *names = NULL;
    SHEAF_TRY(sheaf_string_table_create(&names));
    for (size_t i = 0, number; i < csv->names->count; i++)
        SHEAF_TRY(sheaf_string_table_add(names, sheaf_string_of(csv->names->items[i]), &number));
    if (csv->values)
        return sheaf_fail(SHEAF_INVALID, "there is no column \"%s\": the columns are %s",
                          sheaf_excerpt_of(name, strlen(name)).text,
                          sheaf_string_table_list(names).text);
    return sheaf_fail(SHEAF_INVALID, "there is no column \"%s\": row %zu has %s. " NOT_THE_HEADER,
                      sheaf_excerpt_of(name, strlen(name)).text, header_of(csv).number,
                      sheaf_string_table_list(names).text);
}

sheaf_status sheaf_csv_require(const sheaf_csv *csv, const char *name, size_t *out) {
    SHEAF_TRY(sheaf_csv_find(csv, name, out));
    if (*out != SHEAF_NO_COLUMN)
        return SHEAF_OK;
    /* The name is the job's, or one that this header has. */
    return sheaf_with_safe_message(
        refuse_column(csv, name),
        "there is no column \"%s\" in the first row of the table. " NOT_THE_HEADER,
        sheaf_excerpt_of(name, strlen(name)).text);
}

/* A row of another width than the header's may have its cells in the wrong columns. */
static sheaf_status check_width(const sheaf_csv *csv, const sheaf_record *record) {
    size_t count = record->count, wanted = csv->names->count;
    while (count > wanted && !record->cells[count - 1].size)
        count--;
    if (count == wanted)
        return SHEAF_OK;
    const char *advice = count > wanted
                             ? "a cell that holds the delimiter needs quotes"
                             : "is the file cut off? If the table ends above, set \"rows\"";
    const char *first = csv->dialect.has_no_header ? "first" : "header";
    sheaf_status status =
        sheaf_fail(SHEAF_INVALID, "row %zu has %zu cell%s, but the %s has %zu; %s", record->number,
                   count, count == 1 ? "" : "s", first, wanted, advice);
    return sheaf_with_safe_message(status, "a row has %s cells than the %s; %s",
                                   count > wanted ? "more" : "fewer", first, advice);
}

static bool says_total(sheaf_string cell) {
    static const char *const words[] = {"total", "totals", "grand total", "sum",
                                        "summe", "gesamt", "totale",      "totaal"};
    cell.size -= cell.size && cell.bytes[cell.size - 1] == ':';
    for (size_t i = 0; i < SHEAF_COUNT(words); i++)
        if (sheaf_same_name(cell, sheaf_string_of(words[i])))
            return true;
    return false;
}

/* The sums that a spreadsheet has below its table would pass for one more example. */
static sheaf_status check_last_row(const sheaf_csv *csv, const sheaf_record *last) {
    for (size_t column = 0; column < last->count; column++) {
        bool is_unique = says_total(last->cells[column]);
        for (size_t i = 0; is_unique && i + 1 < csv->next; i++) {
            sheaf_record earlier = sheaf_records_at(csv->sample.records, i);
            is_unique = !says_total(sheaf_record_cell(&earlier, column));
        }
        if (is_unique)
            return sheaf_with_safe_message(
                sheaf_fail(SHEAF_INVALID,
                           "row %zu looks like the table's total; delete it, or set \"rows\" to "
                           "%zu to stop above it, or to %zu to read it",
                           last->number, csv->rows - 1, csv->rows),
                "the last row looks like a sum of the others; delete it, or set \"rows\"");
    }
    return SHEAF_OK;
}

sheaf_status sheaf_csv_next(sheaf_csv *csv, sheaf_record *out) {
    sheaf_records *records = csv->sample.records;
    *out = (sheaf_record){0};
    if (csv->values) {
        if (csv->rows < csv->values->rows)
            *out = sheaf_value_table_record(csv->values, csv->rows++);
        return SHEAF_OK;
    }
    if (csv->dialect.rows && csv->rows == csv->dialect.rows)
        return SHEAF_OK;
    while (csv->next == sheaf_records_count(records)) {
        SHEAF_TRY(sheaf_records_error(records));
        SHEAF_TRY(check_decoded(csv));
        if (csv->has_ended)
            return SHEAF_OK;
        csv->piece.bytes.count = 0;
        SHEAF_TRY(read_more(csv));
        sheaf_records_feed(records, (sheaf_string){csv->piece.bytes.items, csv->piece.bytes.count},
                           csv->has_ended);
        csv->next = 0;
    }
    *out = sheaf_records_at(records, csv->next++);
    csv->rows++;
    if (csv->has_ended && csv->next == sheaf_records_count(records) && csv->rows > 1 &&
        !csv->dialect.rows)
        SHEAF_TRY(check_last_row(csv, out));
    return check_width(csv, out);
}
