/* The bytes of a data file, inflated on the way if it is gzipped. */
#ifndef SHEAF_LEARNING_DATA_STREAM_H
#define SHEAF_LEARNING_DATA_STREAM_H

#include "serialization/file.h"

/* An object that belongs to one reader. Its errors leave naming the file to that reader. */
typedef struct sheaf_stream sheaf_stream;

/* Goes by the content and not the name. A pipe will do, and "-" is standard input. */
SHEAF_MUST_USE sheaf_status sheaf_stream_open(const char *path, sheaf_stream **out);

/* Gives fewer than `size` bytes only at the end, by when every checksum has been verified. */
SHEAF_MUST_USE sheaf_status sheaf_stream_read(sheaf_stream *stream, void *bytes, size_t size,
                                              size_t *out);

/* The byte that will be read next, or EOF. */
SHEAF_MUST_USE sheaf_status sheaf_stream_peek(sheaf_stream *stream, int *out);

/* What is left, or if that is more than `most` bytes, one more than that. Memory grows only as
 * bytes arrive, so a header that lies costs nothing. No NUL follows the bytes. */
SHEAF_MUST_USE sheaf_status sheaf_stream_rest(sheaf_stream *stream, size_t most, sheaf_bytes **out);

#endif
