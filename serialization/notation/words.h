/* What the parser and the printer agree on: which words there are, and what operators mean. */
#ifndef SHEAF_SERIALIZATION_NOTATION_WORDS_H
#define SHEAF_SERIALIZATION_NOTATION_WORDS_H

#include "values/type.h"

/* The length of the word that `text` starts with: letters, digits and `_`, but no digit first. */
size_t sheaf_word_length(sheaf_string text);

/* The words that can never be bound. NULL past the last. */
const char *sheaf_keyword_at(size_t index);
bool sheaf_is_keyword(sheaf_string word);

/* `builtin.NAME` is the built-in, whatever else has that name. */
#define SHEAF_BUILTIN_QUALIFIER "builtin"

/* Every name that means something before a program binds it. NULL past the last. */
const char *sheaf_predefined_at(size_t index);

typedef enum sheaf_precedence {
    SHEAF_BINDS_AS_SUM,
    SHEAF_BINDS_AS_PRODUCT,
    SHEAF_BINDS_AS_NEGATION,
    SHEAF_BINDS_AS_CALL,
} sheaf_precedence;

typedef struct sheaf_operator {
    const char *function;
    char sign;
    sheaf_precedence precedence;
} sheaf_operator;

/* Each gives NULL if there is none. */
const sheaf_operator *sheaf_operator_signed(int sign, sheaf_precedence precedence);
const sheaf_operator *sheaf_operator_for(const char *function);

#endif
