/* Adds to a syntax error the source line with a caret, and hints for syntax from other languages.
 */
#include "serialization/notation/parser.h"
#include "serialization/notation/words.h"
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
    sheaf_string rest = {line.bytes + offset, line.size - offset};
    uint32_t code = sheaf_utf8_take(&rest);
    size_t size = line.size - offset - rest.size;
    bool printable = size > 1 ? code >= 0xa0 : code == '\t' || (code >= ' ' && code < 0x7f);
    return (character){code, size, printable};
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

sheaf_status sheaf_annotate_with_caret(const sheaf_scanner *scanner, const char *file,
                                       sheaf_status status) {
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

#define ON_FUNCTIONS "a function has parentheses and typed parameters: (x: float32 -> x + 1)"
#define ON_COMPARING "compare with less(a, b), greater(a, b) or equal(a, b)"
#define ON_LOGIC "use logical_and, logical_or or logical_not"
#define ON_LOOPS "loop with iterate, while_loop or sequence_reduce"

typedef struct hint {
    const char *text, *advice;
} hint;

static const hint signs[] = {
    {"<=", ON_COMPARING},
    {">=", ON_COMPARING},
    {"==", ON_COMPARING},
    {"!=", "use not_equal(a, b)"},
    {"&", ON_LOGIC},
    {"|", ON_LOGIC},
    {"!", ON_LOGIC},
    {"^", "use power(a, b)"},
    {"%", "use remainder(a, b)"},
    {"@", "use matmul(a, b)"},
    {"'", "strings are in double quotes"},
    {0},
};

/* These start a byte before the fault: with an operator, or with a space that no bracket has. */
static const hint longer_signs[] = {
    {" < ", ON_COMPARING},
    {" > ", ON_COMPARING},
    {"**", "use power(a, b)"},
    {"//", "use floor_divide(a, b); a comment starts with #"},
    {0},
};

static const hint signs_after_names[] = {
    {"->", ON_FUNCTIONS},
    {":", ON_FUNCTIONS},
    {"= ", "bind a name with let: let x = 1 in x + x"},
    {0},
};

static const hint names[] = {
    {"if", "choose with cond(test, ( -> a), ( -> b)) or where(test, a, b)"},
    {"for", ON_LOOPS},
    {"while", ON_LOOPS},
    {"lambda", ON_FUNCTIONS},
    {"def", ON_FUNCTIONS},
    {"True", "did you mean true?"},
    {"False", "did you mean false?"},
    {0},
};

static const hint types[] = {
    {"float", "did you mean float32?"},
    {"double", "did you mean float64?"},
    {"int", "did you mean int32?"},
    {"long", "did you mean int64?"},
    {0},
};

static const char *advice_at(const hint *hints, const sheaf_scanner *scanner, size_t offset) {
    for (; hints->text; hints++)
        if (strlen(hints->text) <= scanner->size - offset &&
            !memcmp(scanner->text + offset, hints->text, strlen(hints->text)))
            break;
    return hints->advice;
}

static const char *advice_for(const hint *hints, sheaf_string word) {
    while (hints->text && !sheaf_string_is(word, hints->text))
        hints++;
    return hints->advice;
}

const char *sheaf_advice_on_sign(sheaf_scanner scanner) {
    const char *longer =
        scanner.offset ? advice_at(longer_signs, &scanner, scanner.offset - 1) : NULL;
    return longer ? longer : advice_at(signs, &scanner, scanner.offset);
}

const char *sheaf_advice_on_name(sheaf_scanner scanner, sheaf_string name) {
    const char *advice = advice_for(names, name);
    sheaf_scanner_peek(&scanner);
    return advice ? advice : advice_at(signs_after_names, &scanner, scanner.offset);
}

const char *sheaf_advice_on_type(sheaf_string name) {
    return advice_for(types, name);
}
