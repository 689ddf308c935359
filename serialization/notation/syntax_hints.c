#include "serialization/notation/syntax_hints.h"

#include "serialization/notation/words.h"

#define ON_FUNCTIONS "a function has parentheses and typed parameters: (x: float32 -> x + 1)"
#define ON_COMPARING "compare with less(a, b), greater(a, b) or equal(a, b)"
#define ON_LOGIC "use logical_and, logical_or or logical_not"
#define ON_LOOPS "loop with iterate, while_loop or sequence_reduce"

typedef struct habit {
    const char *text, *advice;
} habit;

static const habit signs[] = {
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
static const habit longer_signs[] = {
    {" < ", ON_COMPARING},
    {" > ", ON_COMPARING},
    {"**", "use power(a, b)"},
    {"//", "use floor_divide(a, b); a comment starts with #"},
    {0},
};

static const habit signs_after_names[] = {
    {"->", ON_FUNCTIONS},
    {":", ON_FUNCTIONS},
    {"= ", "bind a name with let: let x = 1 in x + x"},
    {0},
};

static const habit names[] = {
    {"if", "choose with cond(test, ( -> a), ( -> b)) or where(test, a, b)"},
    {"for", ON_LOOPS},
    {"while", ON_LOOPS},
    {"lambda", ON_FUNCTIONS},
    {"def", ON_FUNCTIONS},
    {"True", "did you mean true?"},
    {"False", "did you mean false?"},
    {0},
};

static const habit types[] = {
    {"float", "did you mean float32?"},
    {"double", "did you mean float64?"},
    {"int", "did you mean int32?"},
    {"long", "did you mean int64?"},
    {0},
};

static const char *advice_at(const habit *hints, const sheaf_scanner *scanner, size_t offset) {
    for (; hints->text; hints++)
        if (strlen(hints->text) <= scanner->size - offset &&
            !memcmp(scanner->text + offset, hints->text, strlen(hints->text)))
            break;
    return hints->advice;
}

static const char *advice_for(const habit *hints, sheaf_string word) {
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
