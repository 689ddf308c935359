/* Detects which columns of a table hold numbers, and which decimal mark they use. */
#include <string.h>

#include "datasets/formats/csv.h"
#include "serialization/utf8.h"

enum {
    ENOUGH_VOTES = 64
};

static const sheaf_numerals with_point = {'.', ','}, with_comma = {',', '.'};

static sheaf_string sampled_cell(const sheaf_csv *csv, size_t row, size_t column) {
    if (csv->values)
        return sheaf_value_table_cell(csv->values, row, column);
    sheaf_record record = sheaf_records_at(csv->sample.records, row);
    return sheaf_record_cell(&record, column);
}

bool sheaf_csv_holds_text(const sheaf_csv *csv, size_t column) {
    size_t texts = 0, numbers = 0;
    size_t count = csv->values ? csv->values->rows : sheaf_records_count(csv->sample.records);
    for (size_t i = csv->next; i < count && texts + numbers < ENOUGH_VOTES; i++) {
        sheaf_string cell = sampled_cell(csv, i, column);
        if (sheaf_cell_looks_numeric(cell))
            numbers++;
        else
            texts += !sheaf_cell_is_missing(cell);
    }
    return texts > numbers;
}

typedef struct votes {
    size_t points, commas;
    sheaf_record ambiguous; /* the first row with a number such as 1,234, which reads both ways */
    size_t ambiguous_column;
} votes;

/* `unusual` is the mark that would be a surprise as the decimal one. */
static void vote(votes *votes, const sheaf_record *record, size_t column, char unusual) {
    sheaf_string cell = sheaf_record_cell(record, column);
    if (!memchr(cell.bytes, '.', cell.size) && !memchr(cell.bytes, ',', cell.size))
        return;
    sheaf_number number;
    bool point = sheaf_cell_number(cell, with_point, &number);
    bool comma = sheaf_cell_number(cell, with_comma, &number);
    votes->points += point && !comma;
    votes->commas += comma && !point;
    if (point && comma && !votes->ambiguous.count && memchr(cell.bytes, unusual, cell.size)) {
        votes->ambiguous = *record;
        votes->ambiguous_column = column;
    }
}

/* A program that pads decimals, as in 1.200, would not write 980 in the same column. So if both
 * occur, the mark may group thousands. */
static void find_ambiguous_zeros(const sheaf_csv *csv, size_t column, char usual, votes *votes) {
    sheaf_record padded = {0};
    bool has_whole = false;
    for (size_t i = csv->next; i < sheaf_records_count(csv->sample.records); i++) {
        sheaf_record record = sheaf_records_at(csv->sample.records, i);
        sheaf_string cell = sheaf_record_cell(&record, column);
        sheaf_number number;
        if (!cell.size || !sheaf_cell_number(cell, (sheaf_numerals){usual, 0}, &number))
            continue;
        if (!memchr(cell.bytes, usual, cell.size))
            has_whole = has_whole || number.real != 0;
        else if (!padded.count && cell.bytes[cell.size - 1] == '0')
            padded = record;
    }
    if (has_whole && padded.count) {
        votes->ambiguous = padded;
        votes->ambiguous_column = column;
    }
}

sheaf_status sheaf_csv_detect_numerals(sheaf_csv *csv, const size_t *columns, size_t count) {
    sheaf_numerals usual = csv->sample.delimiter == ';' ? with_comma : with_point;
    votes votes = {.points = csv->dialect.decimal == '.', .commas = csv->dialect.decimal == ','};
    size_t rows = csv->dialect.decimal || csv->dialect.is_private
                      ? 0
                      : sheaf_records_count(csv->sample.records);
    for (size_t i = csv->next; i < rows && votes.points + votes.commas < ENOUGH_VOTES; i++) {
        sheaf_record record = sheaf_records_at(csv->sample.records, i);
        for (size_t j = 0; j < count; j++)
            vote(&votes, &record, columns[j], usual.grouping);
    }
    csv->numerals = votes.commas > votes.points ? with_comma : with_point;
    /* With both in use, a number such as 1,234 could be either. */
    if (votes.points && votes.commas)
        csv->numerals.grouping = 0;
    if (votes.points || votes.commas)
        return SHEAF_OK;
    csv->numerals = (sheaf_numerals){.decimal = usual.decimal};
    /* Where commas separate the cells, points do not group thousands. */
    for (size_t j = 0; j < count && csv->sample.delimiter != ',' && !votes.ambiguous.count; j++)
        find_ambiguous_zeros(csv, columns[j], usual.decimal, &votes);
    if (!votes.ambiguous.count)
        return SHEAF_OK;
    sheaf_string cell = votes.ambiguous.cells[votes.ambiguous_column];
    sheaf_status status = sheaf_csv_locate(
        csv, &votes.ambiguous, votes.ambiguous_column,
        sheaf_with_safe_message(
            sheaf_fail(
                SHEAF_INVALID,
                "\"%s\" is ambiguous, for its mark may be a decimal one or group thousands; set "
                "\"decimal\" to \".\" or \",\"",
                sheaf_excerpt_of(cell.bytes, cell.size).text),
            "a number is ambiguous, for its mark may be a decimal one or group thousands; set "
            "\"decimal\" to \".\" or \",\""));
    return sheaf_advise(status, csv->dialect.decimal_advice);
}

sheaf_status sheaf_csv_not_a_number(const sheaf_csv *csv, sheaf_string cell, const char *advice) {
    sheaf_excerpt text = sheaf_excerpt_of(cell.bytes, cell.size);
    sheaf_number number;
    if (sheaf_cell_number(cell, csv->numerals, &number))
        return sheaf_with_safe_message(
            sheaf_fail(SHEAF_INVALID, "%s is too large for float32", text.text),
            "a number is too large for float32");
    if (sheaf_cell_number(cell, with_point, &number) ||
        sheaf_cell_number(cell, with_comma, &number))
        return sheaf_advise(
            sheaf_with_safe_message(
                sheaf_fail(SHEAF_INVALID,
                           "\"%s\" is not a number with the decimal mark \"%c\"; use one mark "
                           "throughout, and name it as \"decimal\"",
                           text.text, csv->numerals.decimal),
                "a number has another decimal mark; use one mark throughout, and name it as "
                "\"decimal\""),
            csv->dialect.decimal_advice);
    return sheaf_with_safe_message(sheaf_fail(SHEAF_INVALID, "\"%s\" is not a number%s%s",
                                              text.text, advice ? "; " : "", advice ? advice : ""),
                                   "a cell is not a number%s%s", advice ? "; " : "",
                                   advice ? advice : "");
}
