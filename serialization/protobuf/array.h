/* Tensors in messages. */
#ifndef SHEAF_SERIALIZATION_PROTOBUF_ARRAY_H
#define SHEAF_SERIALIZATION_PROTOBUF_ARRAY_H

#include "serialization/protobuf/message.h"
#include "serialization/protobuf/type.pb-c.h"
#include "values/value.h"

SHEAF_MUST_USE sheaf_status sheaf_dtype_from_proto(Sheaf__DataType number, sheaf_dtype *out);
Sheaf__DataType sheaf_dtype_to_proto(sheaf_dtype dtype);

/* The elements of a tensor in a message from sheaf_message_read. A list has the C type that
 * protobuf gives the dtype: int32_t for all that are narrower, and two numbers for a complex one.
 */
typedef struct sheaf_proto_elements {
    bool is_list;     /* and else `count` little-endian bytes */
    bool has_lengths; /* the bytes of strings follow a varint length for each, as in TensorFlow */
    size_t count;
    const void *items;
} sheaf_proto_elements;

/* Retains the message's memory in place of a copy, where the layout allows. */
SHEAF_MUST_USE sheaf_status sheaf_tensor_from_proto(sheaf_dtype dtype, size_t rank,
                                                    const int64_t *sizes,
                                                    sheaf_proto_elements elements,
                                                    sheaf_value **out);

SHEAF_MUST_USE sheaf_status sheaf_array_from_proto(const Sheaf__Array *message, sheaf_value **out);

/* TFF reads only lists in sequences and literals. Elsewhere raw bytes are smaller and quicker. */
typedef enum sheaf_array_form {
    SHEAF_ARRAY_LIST,
    SHEAF_ARRAY_RAW
} sheaf_array_form;

SHEAF_MUST_USE sheaf_status sheaf_array_to_proto(sheaf_arena *arena, const sheaf_value *tensor,
                                                 sheaf_array_form form, Sheaf__Array **out);

#endif
