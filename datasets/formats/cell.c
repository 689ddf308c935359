#include "datasets/formats/cell.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/index.h"
#include "datasets/error_places.h"
#include "serialization/utf8.h"

static bool is_blank(char byte) {
    return byte == ' ' || !byte || (byte >= '\t' && byte <= '\r');
}

/* No-break, narrow, zero-width and ideographic spaces, and a byte-order mark. */
static const char *const wide_blanks[] = {"\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x8b",
                                          "\xe3\x80\x80", "\xef\xbb\xbf"};

/* The bytes of the blank at one end of a cell that is not empty; 0 if there is none. */
static size_t blank_at(sheaf_string cell, bool at_end) {
    const char *edge = cell.bytes + (at_end ? cell.size - 1 : 0);
    if ((uint8_t)*edge < 0x80)
        return is_blank(*edge);
    for (size_t i = 0; i < SHEAF_COUNT(wide_blanks); i++) {
        size_t size = strlen(wide_blanks[i]);
        if (size <= cell.size && !memcmp(at_end ? edge + 1 - size : edge, wide_blanks[i], size))
            return size;
    }
    return 0;
}

sheaf_string sheaf_cell_trim(sheaf_string cell) {
    for (size_t size; cell.size && (size = blank_at(cell, false));)
        cell = (sheaf_string){cell.bytes + size, cell.size - size};
    for (size_t size; cell.size && (size = blank_at(cell, true));)
        cell.size -= size;
    return cell;
}

bool sheaf_cell_is_missing(sheaf_string cell) {
    static const char *const words[] = {"",    "na",   "n/a",  "#n/a", "<na>",
                                        "nan", "null", "none", "?"};
    for (size_t i = 0; i < SHEAF_COUNT(words); i++)
        if (cell.size == strlen(words[i]) && !strncasecmp(cell.bytes, words[i], cell.size))
            return true;
    return false;
}

bool sheaf_cell_looks_numeric(sheaf_string cell) {
    bool has_digit = false;
    while (cell.size) {
        uint32_t character = sheaf_utf8_take(&cell), lower = character | 0x20;
        bool is_symbol = character >= 0x2000 && character < 0x2300; /* dashes, currencies, minus */
        bool is_letter = (lower >= 'a' && lower <= 'z') || (character >= 0xc0 && !is_symbol);
        if (is_letter && !(lower == 'e' && has_digit && cell.size))
            return false;
        has_digit = has_digit || (character >= '0' && character <= '9');
    }
    return has_digit;
}

sheaf_status sheaf_check_word(sheaf_string word) {
    size_t plain = 0;
    while (plain < word.size && (uint8_t)(word.bytes[plain] - 1) < 0x7f)
        plain++;
    if (plain == word.size)
        return SHEAF_OK;
    if (memchr(word.bytes, 0, word.size))
        return SHEAF_FAIL_SAFE(SHEAF_INVALID, "there is a NUL in the text");
    if (sheaf_utf8_valid_run(word.bytes, word.size) < word.size)
        return SHEAF_FAIL_SAFE(SHEAF_INVALID, "the text is not UTF-8; save it as UTF-8");
    return SHEAF_OK;
}

sheaf_status sheaf_locate_cell(sheaf_status status, size_t row, size_t column, const char *name,
                               bool is_sure) {
    char by_number[32], by_name[sizeof(sheaf_excerpt) + 16];
    snprintf(by_number, sizeof by_number, "column %zu", column + 1);
    snprintf(by_name, sizeof by_name, "column \"%s\"",
             sheaf_excerpt_of(name, name ? strlen(name) : 0).text);
    const char *own = name && *name ? by_name : by_number;
    char place[sizeof by_name + 32];
    snprintf(place, sizeof place, "row %zu, %s", row, own);
    return sheaf_annotate_apart(status, place, is_sure ? own : by_number);
}

/* For the Latin, Greek and Cyrillic alphabets, without a locale. */
static uint32_t lower_case(uint32_t character) {
    static const struct {
        uint32_t first, last, stride, distance;
    } capitals[] = {{'A', 'Z', 1, 32},    {0xc0, 0xd6, 1, 32},   {0xd8, 0xde, 1, 32},
                    {0x100, 0x136, 2, 1}, {0x139, 0x147, 2, 1},  {0x14a, 0x176, 2, 1},
                    {0x179, 0x17d, 2, 1}, {0x391, 0x3ab, 1, 32}, {0x400, 0x40f, 1, 80},
                    {0x410, 0x42f, 1, 32}};
    for (size_t i = 0; i < SHEAF_COUNT(capitals) && character >= capitals[i].first; i++)
        if (character <= capitals[i].last &&
            !((character - capitals[i].first) % capitals[i].stride))
            return character + capitals[i].distance;
    return character;
}

/* A heading that is wrapped in its cell is the same name on one line. */
static uint32_t take_folded(sheaf_string *name) {
    if (!is_blank(*name->bytes))
        return lower_case(sheaf_utf8_take(name));
    while (name->size && is_blank(*name->bytes))
        *name = (sheaf_string){name->bytes + 1, name->size - 1};
    return ' ';
}

bool sheaf_same_name(sheaf_string a, sheaf_string b) {
    while (a.size && b.size)
        if (take_folded(&a) != take_folded(&b))
            return false;
    return !a.size && !b.size;
}

uint64_t sheaf_name_hash(sheaf_string name) {
    uint64_t hash = 0;
    while (name.size)
        hash = sheaf_hash_word(hash, take_folded(&name));
    return hash;
}
