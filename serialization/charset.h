/* Text as other programs save it, turned into UTF-8. */
#ifndef SHEAF_SERIALIZATION_CHARSET_H
#define SHEAF_SERIALIZATION_CHARSET_H

#include "base/text.h"
#include "serialization/file.h"

/* The UTF-16 or UTF-32 that text with this start is in, with or without a byte-order mark; or NULL
 * if its characters are made of single bytes. */
const char *sheaf_wide_charset(const char *bytes, size_t size);

/* An object that belongs to one reader. */
typedef struct sheaf_decoder sheaf_decoder;

/* `charset` is any name that iconv knows. */
SHEAF_MUST_USE sheaf_status sheaf_decoder_create(const char *charset, sheaf_decoder **out);

/* Appends the next piece to `text`. A piece may end within a character, unless it is the last. */
SHEAF_MUST_USE sheaf_status sheaf_decoder_feed(sheaf_decoder *decoder, const char *bytes,
                                               size_t size, bool is_last, sheaf_text *text);

/* Appends text that is UTF-8 or else Windows-1252. False if it looks like neither. */
bool sheaf_write_narrow_text(sheaf_text *text, const char *bytes, size_t size);

/* A whole text file as UTF-8. One in a charset that cannot be told is given as it is. */
SHEAF_MUST_USE sheaf_status sheaf_text_decode(const sheaf_bytes *bytes, sheaf_bytes **out);

#endif
