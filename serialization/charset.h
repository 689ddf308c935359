/* Text as other programs save it, turned into UTF-8. */
#ifndef SHEAF_SERIALIZATION_CHARSET_H
#define SHEAF_SERIALIZATION_CHARSET_H

#include "base/text.h"
#include "serialization/file.h"

/* The charset whose byte-order mark text starts with, or NULL. */
const char *sheaf_marked_charset(const char *bytes, size_t size);

/* Whether it starts as UTF-16 or UTF-32 does without a mark. Their NULs would pass for UTF-8. */
bool sheaf_is_wide_text(const char *bytes, size_t size);

/* An object that belongs to one reader. */
typedef struct sheaf_decoder sheaf_decoder;

/* `charset` is any name that iconv knows. */
SHEAF_MUST_USE sheaf_status sheaf_decoder_create(const char *charset, sheaf_decoder **out);

/* Appends the next piece to `text`. A piece may end within a character, unless it is the last.
 * Bytes that are no character are SHEAF_INVALID, and `text` then ends just before them. */
SHEAF_MUST_USE sheaf_status sheaf_decoder_feed(sheaf_decoder *decoder, const char *bytes,
                                               size_t size, bool is_last, sheaf_text *text);

/* A whole file as UTF-8, which it must be unless it has a byte-order mark. An error has the line
 * and the column, after `label` if that is not NULL. */
SHEAF_MUST_USE sheaf_status sheaf_text_decode(const sheaf_bytes *bytes, const char *label,
                                              sheaf_bytes **out);

#endif
