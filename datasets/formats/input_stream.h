/* Opens a data file and reads its bytes, which are inflated on the way if it is gzipped. */
#ifndef SHEAF_DATASETS_FORMATS_INPUT_STREAM_H
#define SHEAF_DATASETS_FORMATS_INPUT_STREAM_H

#include "serialization/file.h"
#include "sheaf/type.h"

/* Where a file is. With a `root`, a relative path starts there, and no path may leave it. */
typedef struct sheaf_location {
    const char *root, *path;
} sheaf_location;

/* A descriptor of a file, or with `wants_folder` of a folder. */
SHEAF_MUST_USE sheaf_status sheaf_location_open(sheaf_location location, bool wants_folder,
                                                int *out);

/* False if nothing is there. */
bool sheaf_location_is_folder(sheaf_location location);

/* Whether `path` ends in `extension`, in either case, perhaps with ".gz" after it. If so, `stem` is
 * the length of what comes before. */
bool sheaf_path_ends_in(const char *path, const char *extension, size_t *stem);

/* Compressed data may inflate to the first of these, and beyond it by the ratio. Images and tables
 * reach a tenth of that ratio, and a file made to exhaust memory four times it. */
#define SHEAF_FREELY_INFLATED_BYTES (256 << 20)
#define SHEAF_MAX_INFLATION 256

SHEAF_MUST_USE sheaf_status sheaf_check_inflation(uint64_t compressed, uint64_t inflated);

/* An object that belongs to one reader. Its errors leave naming the file to that reader. */
typedef struct sheaf_input sheaf_input;

/* Detects gzip by the content. Without a root, a pipe will do, and "-" is standard input. */
SHEAF_MUST_USE sheaf_status sheaf_input_open(sheaf_location location, sheaf_input **out);

/* Gives fewer than `size` bytes only at the end, by when every checksum has been verified. */
SHEAF_MUST_USE sheaf_status sheaf_input_read(sheaf_input *input, void *bytes, size_t size,
                                             size_t *out);

/* The first few hundred bytes, which are still to be read. Only before any reading. */
SHEAF_MUST_USE sheaf_status sheaf_input_peek(sheaf_input *input, sheaf_string *out);

/* Moves ahead in a regular file, before any reading. It must not be gzipped. */
SHEAF_MUST_USE sheaf_status sheaf_input_seek(sheaf_input *input, size_t offset);
bool sheaf_input_can_seek(const sheaf_input *input);

/* What is left, or if that is more than `most` bytes, one more than that. Memory grows only as
 * bytes arrive, so a header that lies costs nothing. No NUL follows the bytes. */
SHEAF_MUST_USE sheaf_status sheaf_input_rest(sheaf_input *input, size_t most, sheaf_bytes **out);

#endif
