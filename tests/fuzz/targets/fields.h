/* The fields of a protobuf message, without its schema. */
#ifndef SHEAF_TESTS_FUZZ_FIELDS_H
#define SHEAF_TESTS_FUZZ_FIELDS_H

#include "sheaf/type.h"

/* The low three bits of a key. Its field's number is above them. */
enum {
    FUZZ_VARINT = 0,
    FUZZ_FIXED_64 = 1,
    FUZZ_DELIMITED = 2,
    FUZZ_FIXED_32 = 5
};

typedef struct fuzz_field {
    uint64_t key;
    sheaf_string whole, content;
} fuzz_field;

/* Takes from the front. False at the end, or at what is no field. */
bool fuzz_take_field(sheaf_string *unread, fuzz_field *out);

#endif
