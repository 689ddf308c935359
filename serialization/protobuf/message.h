/* Protobuf messages to and from bytes. */
#ifndef SHEAF_SERIALIZATION_PROTOBUF_MESSAGE_H
#define SHEAF_SERIALIZATION_PROTOBUF_MESSAGE_H

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/limits.h"
#include "serialization/file.h"

#define SHEAF_MAX_MESSAGE_BYTES INT32_MAX
#define SHEAF_MAX_MESSAGE_DEPTH SHEAF_MAX_DEPTH

/* Fields at any depth, where a packed list counts as one. An empty message takes two bytes on the
 * wire and fifty times that in memory, so the size alone does not bound the memory. */
#define SHEAF_MAX_MESSAGE_FIELDS (1 << 24)

/* Checks the bytes against the limits before it allocates anything, refuses a field that it does
 * not know if that may hold the content , and then unpacks them. `out` points to a
 * pointer of the descriptor's type. The message is an object, and so are its `bytes` fields and its
 * lists, which tensors retain in place of a copy. It must fit in what is left of this thread's
 * account, if there is one, but is not charged to it. */
SHEAF_MUST_USE sheaf_status sheaf_message_read(const ProtobufCMessageDescriptor *descriptor,
                                               const void *bytes, size_t size, void *out);

/* Packs a message behind `margin` bytes that are left for the caller, such as a frame's header.
 * Refuses one above SHEAF_MAX_MESSAGE_BYTES before it allocates. */
SHEAF_MUST_USE sheaf_status sheaf_message_write(const ProtobufCMessage *message, size_t margin,
                                                sheaf_bytes **out);

/* Moves `at` past a varint. Returns false if there is no whole one. */
bool sheaf_take_varint(const uint8_t **at, const uint8_t *end, uint64_t *out);

/* An empty message of the descriptor's type, or NULL if there is no memory. */
void *sheaf_message_create(sheaf_arena *arena, const ProtobufCMessageDescriptor *descriptor);

/* These yield a status. The first makes `place` an empty message, whose type is given by its name
 * in lower case. The second gives the repeated `field` of `message` room for `count` items. */
#define SHEAF_NEW_MESSAGE(arena, place, name)                                                      \
    (((place) = sheaf_message_create(arena, &sheaf__##name##__descriptor)) ? SHEAF_OK              \
                                                                           : sheaf_no_memory())
#define SHEAF_NEW_LIST(arena, message, field, count)                                               \
    ((message)->n_##field = (count),                                                               \
     ((message)->field = sheaf_arena_allocate(arena, count, sizeof *(message)->field))             \
         ? SHEAF_OK                                                                                \
         : sheaf_no_memory())

#endif
