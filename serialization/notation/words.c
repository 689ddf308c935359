/* The notation's identifiers, keywords and operators. */
#include "serialization/notation/words.h"

#include "base/object.h"

static bool is_letter(char byte) {
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || byte == '_';
}

size_t sheaf_word_length(sheaf_string text) {
    size_t length = 0;
    while (length < text.size &&
           (is_letter(text.bytes[length]) ||
            (length && text.bytes[length] >= '0' && text.bytes[length] <= '9')))
        length++;
    return length;
}

const char *sheaf_keyword_at(size_t index) {
    static const char *const keywords[] = {"let", "in", "true", "false"};
    return index < SHEAF_COUNT(keywords) ? keywords[index] : NULL;
}

bool sheaf_is_keyword(sheaf_string word) {
    for (size_t i = 0; sheaf_keyword_at(i); i++)
        if (sheaf_string_is(word, sheaf_keyword_at(i)))
            return true;
    return false;
}

static const sheaf_operator operators[] = {
    {"add", '+', SHEAF_BINDS_AS_SUM},           {"subtract", '-', SHEAF_BINDS_AS_SUM},
    {"multiply", '*', SHEAF_BINDS_AS_PRODUCT},  {"divide", '/', SHEAF_BINDS_AS_PRODUCT},
    {"negative", '-', SHEAF_BINDS_AS_NEGATION},
};

const sheaf_operator *sheaf_operator_signed(int sign, sheaf_precedence precedence) {
    for (size_t i = 0; i < SHEAF_COUNT(operators); i++)
        if (operators[i].sign == sign && operators[i].precedence == precedence)
            return &operators[i];
    return NULL;
}

const sheaf_operator *sheaf_operator_for(const char *function) {
    for (size_t i = 0; i < SHEAF_COUNT(operators); i++)
        if (!strcmp(operators[i].function, function))
            return &operators[i];
    return NULL;
}
