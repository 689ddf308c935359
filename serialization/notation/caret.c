#include "serialization/notation/caret.h"

#include "serialization/utf8.h"

/* The characters of a line that are shown, and the most of them that stand before the caret. */
enum {
    WINDOW = 110,
    MOST_BEFORE = 90
};

typedef struct character {
    uint32_t code;
    size_t size;
    bool printable;
} character;

/* A byte that starts no character counts as one. */
static character decode(sheaf_string line, size_t offset) {
    const char *bytes = line.bytes + offset;
    size_t size = sheaf_utf8_length(bytes, line.size - offset);
    uint32_t code = (unsigned char)bytes[0];
    if (size <= 1)
        return (character){code, 1, code == '\t' || (code >= ' ' && code < 0x7f)};
    code &= 0x7fU >> size;
    for (size_t i = 1; i < size; i++)
        code = code << 6 | (bytes[i] & 0x3fU);
    return (character){code, size, code >= 0xa0};
}

/* The cells of a terminal that a character takes: combining marks none, ideographs and emoji two.
 */
static int cells_of(character character) {
    static const struct {
        uint32_t first, last;
        int cells;
    } ranges[] = {
        {0x300, 0x36f, 0},   {0x1100, 0x115f, 2},   {0x200b, 0x200f, 0},   {0x2e80, 0xa4cf, 2},
        {0xac00, 0xd7a3, 2}, {0xf900, 0xfaff, 2},   {0xfe00, 0xfe0f, 0},   {0xff00, 0xff60, 2},
        {0xffe0, 0xffe6, 2}, {0x1f300, 0x1faff, 2}, {0x20000, 0x3fffd, 2},
    };
    for (size_t i = 0; i < SHEAF_COUNT(ranges); i++)
        if (character.code >= ranges[i].first && character.code <= ranges[i].last)
            return ranges[i].cells;
    return 1;
}

static void write_line(sheaf_text *text, sheaf_string line, size_t first) {
    size_t offset = 0;
    sheaf_text_put(text, first > 1 ? "\n  ..." : "\n  ");
    for (size_t column = 1; offset < line.size && column < first + WINDOW; column++) {
        character character = decode(line, offset);
        if (column >= first && character.printable)
            sheaf_text_write(text, line.bytes + offset, character.size);
        else if (column >= first)
            sheaf_text_put(text, "?");
        offset += character.size;
    }
    sheaf_text_put(text, offset < line.size ? "..." : "");
}

static void write_caret(sheaf_text *text, sheaf_string line, size_t first, size_t target) {
    sheaf_text_put(text, first > 1 ? "\n     " : "\n  ");
    for (size_t offset = 0, column = 1; offset < line.size && column < target; column++) {
        character character = decode(line, offset);
        if (column >= first && character.code == '\t')
            sheaf_text_put(text, "\t");
        else if (column >= first)
            sheaf_text_printf(text, "%*s", cells_of(character), "");
        offset += character.size;
    }
    sheaf_text_put(text, "^");
}

sheaf_status sheaf_caret(const sheaf_scanner *scanner, const char *file, sheaf_status status) {
    status = sheaf_scanner_locate(scanner, file, status);
    if (!status || status->code == SHEAF_NO_MEMORY)
        return status;
    sheaf_position position = sheaf_scanner_position(scanner, scanner->offset);
    size_t first = position.column > MOST_BEFORE ? position.column - MOST_BEFORE : 1;
    sheaf_text text = {0};
    sheaf_text_put(&text, status->message);
    sheaf_release(status);
    write_line(&text, position.line_text, first);
    write_caret(&text, position.line_text, first, position.column);
    return sheaf_text_fail(&text, SHEAF_INVALID);
}
