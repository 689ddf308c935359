/* UTF-8, strictly: no overlong forms, no surrogates, and nothing above U+10FFFF. */
#ifndef SHEAF_SERIALIZATION_UTF8_H
#define SHEAF_SERIALIZATION_UTF8_H

#include "base/text.h"
#include "sheaf/type.h"

/* The bytes in the character that starts `bytes`, or 0 if none does. `size` is at least 1. */
size_t sheaf_utf8_length(const char *bytes, size_t size);

/* How many of the first bytes are whole characters. */
size_t sheaf_utf8_valid_run(const char *bytes, size_t size);

/* Takes a character from the front of text that is not empty. A stray byte stands for itself. */
uint32_t sheaf_utf8_take(sheaf_string *text);

/* How many of the first bytes are characters that stand for themselves in a JSON string. */
size_t sheaf_utf8_plain_run(const char *bytes, size_t size);

/* Appends a character. False if `code_point` is not one. */
bool sheaf_utf8_write(sheaf_text *text, uint32_t code_point);

/* Some input for a message: on one line, valid UTF-8, and cut short if it is long. */
typedef struct sheaf_excerpt {
    char text[80];
} sheaf_excerpt;

sheaf_excerpt sheaf_excerpt_of(const char *bytes, size_t size);

#endif
