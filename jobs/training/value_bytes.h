/* The bytes of a value whose type is known: see docs/checkpoints.md. */
#ifndef SHEAF_JOBS_TRAINING_VALUE_BYTES_H
#define SHEAF_JOBS_TRAINING_VALUE_BYTES_H

#include "values/value.h"

/* Counts and checksums what it is given, and writes it to a file. After a failure it only counts.
 */
typedef struct sheaf_encoder {
    int descriptor; /* or -1, for the checksum alone */
    int failure;    /* an errno value */
    bool only_counts;
    uint32_t checksum;
    uint64_t size;
    size_t buffered;
    char buffer[1 << 15];
} sheaf_encoder;

void sheaf_encode_bytes(sheaf_encoder *encoder, const void *bytes, size_t size);
void sheaf_encode_string(sheaf_encoder *encoder, sheaf_string string);

/* Fails, and names the file, unless `value` is made of tensors, structs and lists. */
SHEAF_MUST_USE sheaf_status sheaf_expect_storable(const sheaf_value *value, const char *path);

/* `value` is such a one, and fits `type`. */
void sheaf_encode_value(sheaf_encoder *encoder, const sheaf_value *value, const sheaf_type *type);
uint64_t sheaf_encoded_size(const sheaf_value *value, const sheaf_type *type);

/* Writes what is buffered, and gives the encoder's `failure`. */
SHEAF_MUST_USE int sheaf_encoder_flush(sheaf_encoder *encoder);

/* These take from the front of `unread`. A string points into it, and a value is a copy. */
SHEAF_MUST_USE sheaf_status sheaf_decode_string(sheaf_string *unread, sheaf_string *out);
SHEAF_MUST_USE sheaf_status sheaf_decode_value(sheaf_string *unread, const sheaf_type *type,
                                               sheaf_value **out);

/* The same for a value that takes all of `bytes`. */
SHEAF_MUST_USE sheaf_status sheaf_decode_whole(sheaf_string bytes, const sheaf_type *type,
                                               sheaf_value **out);

/* CRC-32, as in gzip. It starts from 0. */
uint32_t sheaf_checksum(uint32_t so_far, const void *bytes, size_t size);

#endif
