/* Bytes that count against a memory budget for as long as they exist. */
#ifndef SHEAF_TRANSPORTS_SERVICE_CHARGED_BUFFER_H
#define SHEAF_TRANSPORTS_SERVICE_CHARGED_BUFFER_H

#include "importers/tff/convert.h"
#include "serialization/protobuf/message.h"
#include "values/account.h"

/* An object, which can stand wherever sheaf_bytes do. */
typedef struct sheaf_charged_buffer {
    sheaf_bytes bytes;
    sheaf_account *account;
    void *owner; /* of the bytes */
} sheaf_charged_buffer;

/* `account` may be NULL. The first two charge it before they allocate. */
SHEAF_MUST_USE sheaf_status sheaf_charged_buffer_create(sheaf_account *account, size_t size,
                                                        sheaf_charged_buffer **out);
SHEAF_MUST_USE sheaf_status sheaf_charged_buffer_pack(sheaf_account *account,
                                                      const ProtobufCMessage *message,
                                                      sheaf_charged_buffer **out);

/* Has no bytes to read: it stands for `size` of them that `owner`, an object or NULL, holds. */
SHEAF_MUST_USE sheaf_status sheaf_charged_buffer_declare(sheaf_account *account, size_t size,
                                                         const void *owner,
                                                         sheaf_charged_buffer **out);

/* sheaf_message_read, which fails if unpacking needs more than is left in `account`. */
SHEAF_MUST_USE sheaf_status
sheaf_charged_buffer_unpack(sheaf_account *account, const ProtobufCMessageDescriptor *descriptor,
                            const sheaf_bytes *bytes, void *out);

/* sheaf_value_to_proto, having charged `account`, which may be NULL, for as long as the arena
 * lasts. A value that shares its parts is small, but its message spells each use out. */
SHEAF_MUST_USE sheaf_status sheaf_result_write(sheaf_account *account, sheaf_arena *arena,
                                               const sheaf_value *value, Sheaf__Value **out);

#endif
