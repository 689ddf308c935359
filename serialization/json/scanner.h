/* A cursor over text, and JSON's tokens. The notation embeds JSON, so both are read with it.
 *
 * An error from here holds only the cause, and leaves `offset` at the fault. Whoever started the
 * scanner adds the place, with sheaf_scanner_locate or from sheaf_scanner_position. */
#ifndef SHEAF_SERIALIZATION_JSON_SCANNER_H
#define SHEAF_SERIALIZATION_JSON_SCANNER_H

#include "base/text.h"
#include "values/dtype.h"

#define SHEAF_END_OF_TEXT (-1)

/* The text is borrowed, and need not be terminated. Saving `offset` is all it takes to go back. */
typedef struct sheaf_scanner {
    const char *text;
    size_t size, offset;
    bool comments; /* whether `#` to the end of the line counts as space */
} sheaf_scanner;

/* A byte-order mark is left out of the scanner's text. */
sheaf_scanner sheaf_scanner_start(const char *text, size_t size);

typedef struct sheaf_position {
    size_t line, column;    /* from 1; a column is a character, however many bytes it has */
    sheaf_string line_text; /* without its LF or CRLF */
} sheaf_position;

/* Takes time in proportion to `offset`. */
sheaf_position sheaf_scanner_position(const sheaf_scanner *scanner, size_t offset);

/* sheaf_annotate with "FILE:LINE:COLUMN" of `offset`, or without a `file`, "line L, column C". */
SHEAF_MUST_USE sheaf_status sheaf_scanner_locate(const sheaf_scanner *scanner, const char *file,
                                                 sheaf_status status);

/* Each of the rest skips space first. This gives the next byte, or SHEAF_END_OF_TEXT. */
int sheaf_scanner_peek(sheaf_scanner *scanner);

/* These move past what they are given, if it comes next. No letter, digit or `_` follows a word. */
bool sheaf_scanner_take(sheaf_scanner *scanner, char byte);
bool sheaf_scanner_take_word(sheaf_scanner *scanner, const char *word);

/* "expected WANTED, found ..." with whatever comes next. */
SHEAF_MUST_USE sheaf_status sheaf_scanner_expected(sheaf_scanner *scanner, const char *wanted);

/* Takes `byte`, or else fails as above. */
SHEAF_MUST_USE sheaf_status sheaf_scanner_expect(sheaf_scanner *scanner, char byte);

/* Appends the content of a JSON string to `content`. It is valid UTF-8, and may hold NULs. */
SHEAF_MUST_USE sheaf_status sheaf_scanner_string(sheaf_scanner *scanner, sheaf_text *content);

/* A JSON number, with its minus sign if it has one. Fails on one too large for a float64. */
SHEAF_MUST_USE sheaf_status sheaf_scanner_number(sheaf_scanner *scanner, sheaf_number *out);

/* Steps through a JSON array or object, whose opening bracket has been taken. Sets `more` if item
 * `index` follows, having taken the comma before it. Otherwise takes `closing`. */
SHEAF_MUST_USE sheaf_status sheaf_scanner_next_item(sheaf_scanner *scanner, size_t index,
                                                    char closing, bool *more);

#endif
