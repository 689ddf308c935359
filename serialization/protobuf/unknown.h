/* Fields that our .proto files lack. Protobuf skips them, and reads what is absent as empty or
 * zero. So content that is given in another way than ours would silently be lost. */
#ifndef SHEAF_SERIALIZATION_PROTOBUF_UNKNOWN_H
#define SHEAF_SERIALIZATION_PROTOBUF_UNKNOWN_H

#include <protobuf-c/protobuf-c.h>

#include "sheaf/base.h"

static inline uint64_t sheaf_field_bit(const ProtobufCMessageDescriptor *descriptor,
                                       const ProtobufCFieldDescriptor *field) {
    return (uint64_t)1 << (field - descriptor->fields) % 64;
}

/* Refuses, by its name, a field that an older TensorFlow Federated wrote. */
SHEAF_MUST_USE sheaf_status sheaf_check_retired_field(const ProtobufCMessageDescriptor *descriptor,
                                                      uint64_t number);

/* Refuses an unknown field, unless the message has its content in the known fields that it has
 * `seen`. Then the field only adds to it, and is skipped as usual. */
SHEAF_MUST_USE sheaf_status sheaf_check_unknown_field(const ProtobufCMessageDescriptor *descriptor,
                                                      uint64_t number, uint64_t seen);

#endif
