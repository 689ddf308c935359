/* Scans space, punctuation and strings, and finds line and column. Numbers are in scanner_number.c.
 */
#include "serialization/json/scanner.h"

#include <string.h>

#include "serialization/utf8.h"

sheaf_scanner sheaf_scanner_start(const char *text, size_t size) {
    static const char mark[] = "\xef\xbb\xbf";
    size_t skipped = size >= strlen(mark) && !memcmp(text, mark, strlen(mark)) ? strlen(mark) : 0;
    return (sheaf_scanner){.text = size ? text + skipped : "", .size = size - skipped};
}

static size_t end_of_line(const sheaf_scanner *scanner, size_t offset) {
    const char *end = memchr(scanner->text + offset, '\n', scanner->size - offset);
    return end ? (size_t)(end - scanner->text) : scanner->size;
}

sheaf_position sheaf_scanner_position(const sheaf_scanner *scanner, size_t offset) {
    sheaf_position position = {.line = 1, .column = 1};
    size_t start = 0;
    for (size_t i = 0; i < offset && i < scanner->size; i++) {
        position.column += (scanner->text[i] & 0xc0) != 0x80;
        if (scanner->text[i] == '\n') {
            position.line++;
            position.column = 1;
            start = i + 1;
        }
    }
    size_t end = end_of_line(scanner, start);
    end -= end > start && scanner->text[end - 1] == '\r';
    position.line_text = (sheaf_string){scanner->text + start, end - start};
    return position;
}

sheaf_status sheaf_scanner_locate(const sheaf_scanner *scanner, const char *file,
                                  sheaf_status status) {
    if (!status)
        return SHEAF_OK;
    sheaf_position at = sheaf_scanner_position(scanner, scanner->offset);
    return file ? sheaf_annotate(status, "%s:%zu:%zu", file, at.line, at.column)
                : sheaf_annotate(status, "line %zu, column %zu", at.line, at.column);
}

/* A lone CR ends a comment too, or it would swallow the rest of a file with such line ends. */
static void skip_comment(sheaf_scanner *scanner) {
    while (scanner->offset < scanner->size && scanner->text[scanner->offset] != '\n' &&
           scanner->text[scanner->offset] != '\r')
        scanner->offset++;
}

int sheaf_scanner_peek(sheaf_scanner *scanner) {
    while (scanner->offset < scanner->size) {
        uint8_t byte = (uint8_t)scanner->text[scanner->offset];
        if (byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t')
            scanner->offset++;
        else if (byte == '#' && scanner->comments)
            skip_comment(scanner);
        else
            return byte;
    }
    return SHEAF_END_OF_TEXT;
}

bool sheaf_scanner_take(sheaf_scanner *scanner, char byte) {
    bool found = sheaf_scanner_peek(scanner) == (uint8_t)byte;
    scanner->offset += found;
    return found;
}

static bool is_in_word(char byte) {
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
           (byte >= '0' && byte <= '9') || byte == '_';
}

bool sheaf_scanner_take_word(sheaf_scanner *scanner, const char *word) {
    sheaf_scanner_peek(scanner);
    const char *next = scanner->text + scanner->offset;
    size_t length = strlen(word), left = scanner->size - scanner->offset;
    bool found = length <= left && !memcmp(next, word, length) &&
                 (length == left || !is_in_word(next[length]));
    scanner->offset += found ? length : 0;
    return found;
}

/* How much of `next` a message shows: a string, a word or a number, or else one character. */
static size_t token_length(const char *next, size_t left) {
    if (*next == '"' || *next == '\'') {
        const char *closing = memchr(next + 1, *next, left - 1);
        return closing ? (size_t)(closing - next) + 1 : left;
    }
    size_t length = *next == '-';
    bool numeric = length < left && next[length] >= '0' && next[length] <= '9';
    while (length < left && (is_in_word(next[length]) || (numeric && next[length] == '.')))
        length++;
    return length ? length : sheaf_utf8_length(next, left);
}

sheaf_status sheaf_scanner_expected(sheaf_scanner *scanner, const char *wanted) {
    int byte = sheaf_scanner_peek(scanner);
    if (byte == SHEAF_END_OF_TEXT)
        return sheaf_fail(SHEAF_INVALID, "expected %s, found the end of the text", wanted);
    const char *next = scanner->text + scanner->offset,
               *quote = byte == '"' || byte == '\'' ? "" : "'";
    size_t length = token_length(next, scanner->size - scanner->offset);
    if (!length || byte < ' ' || byte == 0x7f)
        return sheaf_fail(SHEAF_INVALID, "expected %s, found the byte 0x%02x", wanted, byte);
    return sheaf_fail(SHEAF_INVALID, "expected %s, found %s%s%s", wanted, quote,
                      sheaf_excerpt_of(next, length).text, quote);
}

sheaf_status sheaf_scanner_expect(sheaf_scanner *scanner, char byte) {
    if (sheaf_scanner_take(scanner, byte))
        return SHEAF_OK;
    return sheaf_scanner_expected(scanner, (char[]){'\'', byte, '\'', '\0'});
}

sheaf_status sheaf_scanner_next_item(sheaf_scanner *scanner, size_t index, char closing,
                                     bool *more) {
    *more = index ? sheaf_scanner_take(scanner, ',') : sheaf_scanner_peek(scanner) != closing;
    if (*more || sheaf_scanner_take(scanner, closing))
        return SHEAF_OK;
    char wanted[] = "',' or '?'";
    *strchr(wanted, '?') = closing;
    return sheaf_scanner_expected(scanner, wanted);
}

enum {
    UNIT_LENGTH = sizeof "\\u0000" - 1
};

/* The UTF-16 unit that is written at `offset` as \uXXXX, or -1 if there is none. */
static int32_t unit_at(const sheaf_scanner *scanner, size_t offset) {
    static const char digits[] = "0123456789abcdef0123456789ABCDEF";
    const char *next = scanner->text + offset;
    if (scanner->size - offset < UNIT_LENGTH || next[0] != '\\' || next[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (size_t i = 2; i < UNIT_LENGTH; i++) {
        const char *digit = memchr(digits, next[i], sizeof digits - 1);
        if (!digit)
            return -1;
        unit = unit * 16 + (int32_t)(digit - digits) % 16;
    }
    return unit;
}

static sheaf_status scan_code_point(sheaf_scanner *scanner, sheaf_text *content) {
    int32_t first = unit_at(scanner, scanner->offset);
    if (first < 0)
        return sheaf_fail(SHEAF_INVALID, "expected four hexadecimal digits after \\u");
    int32_t second = unit_at(scanner, scanner->offset + UNIT_LENGTH);
    bool paired = (first & ~0x3ff) == 0xd800 && (second & ~0x3ff) == 0xdc00;
    int32_t code_point = paired ? 0x10000 + ((first & 0x3ff) << 10 | (second & 0x3ff)) : first;
    if (!sheaf_utf8_write(content, (uint32_t)code_point))
        return sheaf_fail(SHEAF_INVALID, "\\u%04x is half of a surrogate pair", (unsigned)first);
    scanner->offset += paired ? 2 * UNIT_LENGTH : UNIT_LENGTH;
    return SHEAF_OK;
}

/* At a backslash that something follows. */
static sheaf_status scan_escape(sheaf_scanner *scanner, sheaf_text *content) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = scanner->text + scanner->offset + 1;
    if (*letter == 'u')
        return scan_code_point(scanner, content);
    const char *known = memchr(letters, *letter, sizeof letters - 1);
    if (!known)
        return sheaf_fail(SHEAF_INVALID, "unknown escape \\%s", sheaf_excerpt_of(letter, 1).text);
    sheaf_text_write(content, meanings + (known - letters), 1);
    scanner->offset += 2;
    return SHEAF_OK;
}

sheaf_status sheaf_scanner_string(sheaf_scanner *scanner, sheaf_text *content) {
    if (!sheaf_scanner_take(scanner, '"'))
        return sheaf_scanner_expected(scanner, "a string");
    size_t opening = scanner->offset - 1;
    for (;;) {
        const char *next = scanner->text + scanner->offset;
        size_t left = scanner->size - scanner->offset, plain = sheaf_utf8_plain_run(next, left);
        sheaf_text_write(content, next, plain);
        scanner->offset += plain;
        uint8_t stop = plain < left ? (uint8_t)next[plain] : '\n';
        if (stop == '"') {
            scanner->offset++;
            return content->exhausted ? sheaf_no_memory() : SHEAF_OK;
        }
        if (stop == '\n' || stop == '\r' || (stop == '\\' && plain + 1 == left)) {
            scanner->offset = opening;
            return sheaf_fail(SHEAF_INVALID, "this string is not closed on its line");
        }
        if (stop != '\\')
            return sheaf_fail(SHEAF_INVALID, "the byte 0x%02x in a string %s", stop,
                              stop < ' ' ? "must be escaped" : "is not UTF-8");
        SHEAF_TRY(scan_escape(scanner, content));
    }
}
