#include "datasets/formats/csv_dialect.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "datasets/formats/cell.h"

enum {
    ROWS_LOOKED_AT = 64
};

static sheaf_status read_mark(sheaf_json place, const char *allowed, const char *wanted,
                              char *out) {
    const char *text = NULL;
    SHEAF_TRY(sheaf_json_string(place, &text));
    if (!text)
        return SHEAF_OK;
    if (strlen(text) != 1 || !strchr(allowed, *text))
        return sheaf_json_expected(place, wanted);
    *out = *text;
    return SHEAF_OK;
}

sheaf_status sheaf_dialect_read(sheaf_json place, sheaf_dialect *out) {
    int64_t skip = -1, rows = 0;
    bool has_header = true;
    SHEAF_TRY(read_mark(sheaf_json_optional(place, "delimiter"), ",;\t|: ^~",
                        "a tab, a space or one of , ; | : ^ ~", &out->delimiter));
    SHEAF_TRY(
        read_mark(sheaf_json_optional(place, "decimal"), ".,", "\".\" or \",\"", &out->decimal));
    SHEAF_TRY(sheaf_json_string(sheaf_json_optional(place, "encoding"), &out->charset));
    SHEAF_TRY(sheaf_json_integer(sheaf_json_optional(place, "skip"), 0, INT32_MAX, &skip));
    SHEAF_TRY(sheaf_json_integer(sheaf_json_optional(place, "rows"), 1, INT64_MAX, &rows));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(place, "header"), &has_header));
    snprintf(out->charset_option, sizeof out->charset_option, "%s.encoding", place.path);
    out->first_row = (size_t)(skip + 1);
    out->rows = (size_t)rows;
    out->has_no_header = !has_header;
    return SHEAF_OK;
}

bool sheaf_dialect_differs_from_1_0(const sheaf_dialect *dialect) {
    return dialect->charset && !strstr(dialect->charset, "1252") &&
           strncasecmp(dialect->charset, "utf", strlen("utf")) != 0;
}

void sheaf_dialect_set_charset_option(sheaf_dialect *dialect, const char *option) {
    snprintf(dialect->charset_option, sizeof dialect->charset_option, "%s", option);
}

void sheaf_hints_add(sheaf_hints *hints, const char *name) {
    if (name && hints->count < SHEAF_COUNT(hints->names))
        hints->names[hints->count++] = name;
}

static size_t count_filled(sheaf_record record) {
    size_t filled = 0;
    for (size_t i = 0; i < record.count; i++)
        filled += record.cells[i].size > 0;
    return filled;
}

static size_t hints_found(const sheaf_hints *hints, sheaf_record record) {
    size_t found = 0;
    for (size_t i = 0; i < hints->count; i++) {
        sheaf_string name = sheaf_cell_trim(sheaf_string_of(hints->names[i]));
        size_t column = 0;
        while (column < record.count && !sheaf_same_name(record.cells[column], name))
            column++;
        found += column < record.count;
    }
    return found;
}

/* The first record that fills as many cells as most of them do, which a title does not. A header
 * may leave the first column, of row numbers, without a name. */
static size_t first_full_record(const sheaf_records *records, size_t count) {
    size_t filled[ROWS_LOOKED_AT], usual = 0, most_alike = 0;
    for (size_t i = 0; i < count; i++)
        filled[i] = count_filled(sheaf_records_at(records, i));
    for (size_t i = 0; i < count; i++) {
        size_t alike = 0;
        for (size_t j = 0; j < count; j++)
            alike += filled[j] == filled[i];
        if (alike > most_alike || (alike == most_alike && filled[i] > usual)) {
            most_alike = alike;
            usual = filled[i];
        }
    }
    size_t first = 0;
    while (first < count && filled[first] + !sheaf_records_at(records, first).cells[0].size < usual)
        first++;
    return first;
}

static size_t find_header(const sheaf_records *records, const sheaf_dialect *dialect,
                          const sheaf_hints *hints) {
    size_t count = sheaf_records_count(records), header = 0;
    if (dialect->first_row || dialect->has_no_header || !count) {
        while (header < count && sheaf_records_at(records, header).number < dialect->first_row)
            header++;
        return header;
    }
    count = count < ROWS_LOOKED_AT ? count : ROWS_LOOKED_AT;
    header = first_full_record(records, count);
    size_t best = hints_found(hints, sheaf_records_at(records, header));
    for (size_t i = 0; i < count && best < hints->count; i++) {
        size_t found = hints_found(hints, sheaf_records_at(records, i));
        if (found > best) {
            header = i;
            best = found;
        }
    }
    return header;
}

/* Higher for a header with more of the names, and then for more rows that are as wide as it is. */
static size_t rate(const sheaf_sniffed *sample, const sheaf_hints *hints) {
    size_t count = sheaf_records_count(sample->records), alike = 0;
    if (sample->header >= count)
        return 0;
    sheaf_record header = sheaf_records_at(sample->records, sample->header);
    for (size_t i = sample->header; header.count > 1 && i < count && i < ROWS_LOOKED_AT; i++)
        alike += sheaf_records_at(sample->records, i).count == header.count;
    return 1 + alike + (ROWS_LOOKED_AT + 1) * hints_found(hints, header);
}

sheaf_status sheaf_sniff(sheaf_string text, bool is_all, const sheaf_dialect *dialect,
                         const sheaf_hints *hints, sheaf_sniffed *out) {
    /* A tie goes to the earlier, since a comma may also be a decimal mark. */
    const char *candidates = dialect->delimiter ? (char[]){dialect->delimiter, 0} : "\t;|,";
    size_t best = 0;
    for (; *candidates; candidates++) {
        if (candidates[1] && !memchr(text.bytes, *candidates, text.size))
            continue;
        sheaf_sniffed sample = {.delimiter = *candidates};
        SHEAF_TRY(sheaf_records_create(sample.delimiter, &sample.records));
        sheaf_records_feed(sample.records, text, is_all);
        SHEAF_SCOPED sheaf_status error = sheaf_records_error(sample.records);
        if (sheaf_status_code(error) == SHEAF_NO_MEMORY) {
            sheaf_release(sample.records);
            return sheaf_no_memory();
        }
        sample.header = find_header(sample.records, dialect, hints);
        size_t rating = rate(&sample, hints);
        bool wins = !out->records || rating > best;
        sheaf_release(wins ? out->records : sample.records);
        *out = wins ? sample : *out;
        best = wins ? rating : best;
    }
    return SHEAF_OK;
}

static sheaf_record header_of(const sheaf_sniffed *sample) {
    return sheaf_records_at(sample->records, sample->header);
}

static bool recurs_below_header(const sheaf_sniffed *sample, size_t column) {
    sheaf_string cell = header_of(sample).cells[column];
    for (size_t i = sample->header + 1; i < sheaf_records_count(sample->records); i++) {
        sheaf_record record = sheaf_records_at(sample->records, i);
        if (sheaf_same_name(cell, sheaf_record_cell(&record, column)))
            return true;
    }
    return false;
}

/* Years and the like may name columns beside other names. Fractions do not, nor does a word that is
 * among its column's values. */
static bool header_looks_like_data(const sheaf_sniffed *sample) {
    sheaf_record record = header_of(sample);
    size_t filled = 0, numbers = 0, word = 0;
    bool has_fraction = false;
    for (size_t i = 0; i < record.count; i++) {
        sheaf_string cell = record.cells[i];
        bool is_number = sheaf_cell_number(cell, (sheaf_numerals){'.', 0}, &(sheaf_number){0}) ||
                         sheaf_cell_number(cell, (sheaf_numerals){',', 0}, &(sheaf_number){0});
        filled += cell.size > 0;
        numbers += is_number;
        word = cell.size && !is_number ? i : word;
        has_fraction |=
            is_number && (memchr(cell.bytes, '.', cell.size) || memchr(cell.bytes, ',', cell.size));
    }
    return numbers == filled ||
           (2 * numbers >= filled && (has_fraction || recurs_below_header(sample, word)));
}

/* Where columns are called 0, 1 and 2, a row of data may happen to spell their names. */
static bool header_follows_data(const sheaf_sniffed *sample) {
    if (!sample->header)
        return false;
    sheaf_record above = sheaf_records_at(sample->records, sample->header - 1);
    for (size_t i = 0; i < header_of(sample).count; i++)
        if (!sheaf_cell_looks_numeric(sheaf_record_cell(&above, i)))
            return false;
    return true;
}

bool sheaf_header_is_data(const sheaf_sniffed *sample, const sheaf_dialect *dialect,
                          const sheaf_hints *hints) {
    bool has_names = hints->count && hints_found(hints, header_of(sample)) == hints->count;
    return header_looks_like_data(sample) &&
           (!has_names || (!dialect->first_row && header_follows_data(sample)));
}

static bool is_repeated_soon(const sheaf_sniffed *sample) {
    sheaf_record header = header_of(sample);
    size_t count = sheaf_records_count(sample->records);
    for (size_t i = sample->header + 1; i < count && i <= sample->header + ROWS_LOOKED_AT; i++) {
        sheaf_record record = sheaf_records_at(sample->records, i);
        for (size_t j = 0; j < header.count && j < record.count; j++) {
            sheaf_string name = header.cells[j], cell = record.cells[j];
            if (name.size && name.size == cell.size && *name.bytes == *cell.bytes &&
                !memcmp(name.bytes, cell.bytes, name.size))
                return true;
        }
    }
    return false;
}

bool sheaf_header_is_sure(const sheaf_sniffed *sample, const sheaf_dialect *dialect,
                          const sheaf_hints *hints) {
    sheaf_record header = header_of(sample);
    sheaf_hints words = {0};
    for (size_t i = 0; i < hints->count; i++)
        if (!sheaf_cell_looks_numeric(sheaf_string_of(hints->names[i])))
            sheaf_hints_add(&words, hints->names[i]);
    bool has_number = false;
    for (size_t i = 0; i < header.count; i++)
        has_number = has_number || sheaf_cell_looks_numeric(header.cells[i]);
    if (is_repeated_soon(sample) || (hints->count ? !hints_found(&words, header) : has_number))
        return false;
    return !has_number ||
           !(header_looks_like_data(sample) ||
             sample->header != find_header(sample->records, dialect, &(sheaf_hints){0}));
}
