/* Validates, unpacks and packs protobuf messages. */
#include "serialization/protobuf/message.h"

#include <inttypes.h>
#include <string.h>

#include "serialization/unsupported.h"
#include "values/account.h"

/* Protobuf skips fields that our .proto files lack, and reads absent ones as empty or zero. Content
 * that a writer put in an unknown field would be lost silently, so such messages are refused. */

static inline uint64_t field_bit(const ProtobufCMessageDescriptor *descriptor,
                                 const ProtobufCFieldDescriptor *field) {
    return (uint64_t)1 << (field - descriptor->fields) % 64;
}

#define PACKAGE "sheaf."

static const char *name_of(const ProtobufCMessageDescriptor *descriptor) {
    bool is_ours = !strncmp(descriptor->name, PACKAGE, strlen(PACKAGE));
    return descriptor->name + (is_ours ? strlen(PACKAGE) : 0);
}

/* Refuses, by its name, a field that an older TensorFlow Federated wrote. */
static sheaf_status check_retired_field(const ProtobufCMessageDescriptor *descriptor,
                                        uint64_t number) {
    static const struct {
        const char *message;
        unsigned number;
        const char *field, *meaning;
    } retired[] = {
        {"Value.Sequence", 1, "zipped_saved_model", "a dataset as a saved model"},
        {"Selection", 2, "name", "a selection by name"},
        {"CreateSelectionRequest", 2, "name", "a selection by name"},
    };
    for (size_t i = 0; i < SHEAF_COUNT(retired); i++)
        if (retired[i].number == number && !strcmp(retired[i].message, name_of(descriptor)))
            return sheaf_unsupported("%s (%s.%s, field %u); write it with TensorFlow Federated "
                                     "0.48 or later",
                                     retired[i].meaning, retired[i].message, retired[i].field,
                                     retired[i].number);
    return SHEAF_OK;
}

/* TensorFlow and ONNX add metadata to their messages, such as versions and devices. The worker
 * protocol's messages have a revision number for additions that may not be skipped. */
static bool allows_unknown_fields(const ProtobufCMessageDescriptor *descriptor) {
    if (!strncmp(name_of(descriptor), "Hlo", strlen("Hlo"))) /* XLA does likewise */
        return true;
    static const char *const open[] = {"Unread",      "GraphDef", "NodeDef", "FunctionDefLibrary",
                                       "FunctionDef", "OpDef",    "Request", "Reply",
                                       "Terms",       "Failure"};
    for (size_t i = 0; i < SHEAF_COUNT(open); i++)
        if (!strcmp(open[i], name_of(descriptor)))
            return true;
    return !strncmp(name_of(descriptor), "Onnx", strlen("Onnx"));
}

/* The fields of which one must be there: those of a oneof, or else those whose absence would be
 * read as no elements or as the index 0, or else any. */
static uint64_t content_fields(const ProtobufCMessageDescriptor *descriptor) {
    uint64_t variants = 0, optional = 0;
    for (unsigned i = 0; i < descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &descriptor->fields[i];
        if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
            variants |= field_bit(descriptor, field);
        if (field->label == PROTOBUF_C_LABEL_REPEATED || field->type == PROTOBUF_C_TYPE_INT32 ||
            field->type == PROTOBUF_C_TYPE_BYTES)
            optional |= field_bit(descriptor, field);
    }
    return variants ? variants : optional ? optional : UINT64_MAX;
}

/* Refuses an unknown field, unless the message has its content in the known fields that it has
 * `seen`. Then the field only adds to it, and is skipped as usual. */
static sheaf_status check_unknown_field(const ProtobufCMessageDescriptor *descriptor,
                                        uint64_t number, uint64_t seen) {
    if (allows_unknown_fields(descriptor) || seen & content_fields(descriptor))
        return SHEAF_OK;
    return sheaf_unsupported("field %" PRIu64 " of the message %s", number, name_of(descriptor));
}

/* protobuf-c recurses and allocates as its input tells it to, so the input is validated first. */
typedef struct span {
    const uint8_t *at, *end;
} span;

bool sheaf_take_varint(const uint8_t **at, const uint8_t *end, uint64_t *out) {
    *out = 0;
    for (unsigned shift = 0; shift < 70 && *at < end; shift += 7) {
        uint8_t byte = *(*at)++;
        *out |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static bool take_varint(span *from, uint64_t *out) {
    return sheaf_take_varint(&from->at, from->end, out);
}

/* Steps over one field. `payload` is what follows the length, if it has one. */
static bool take_field(span *from, uint64_t *number, span *payload) {
    uint64_t key, size = 0;
    if (!take_varint(from, &key) || key > UINT32_MAX || key >> 3 == 0)
        return false;
    *number = key >> 3;
    *payload = (span){from->at, from->at};
    unsigned wire_type = key & 7;
    if (wire_type == PROTOBUF_C_WIRE_TYPE_VARINT)
        return take_varint(from, &size);
    if (wire_type == PROTOBUF_C_WIRE_TYPE_32BIT || wire_type == PROTOBUF_C_WIRE_TYPE_64BIT)
        size = wire_type == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8;
    else if (wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED || !take_varint(from, &size))
        return false;
    if (size > (uint64_t)(from->end - from->at))
        return false;
    if (wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        *payload = (span){from->at, from->at + size};
    from->at += size;
    return true;
}

static sheaf_status malformed(const ProtobufCMessageDescriptor *descriptor) {
    return sheaf_fail(SHEAF_INVALID, "the bytes of a %s message are cut short or malformed",
                      descriptor->short_name);
}

/* Merging a message that is given twice takes protobuf-c quadratic time, and no writer does it. */
static sheaf_status check_single(const ProtobufCMessageDescriptor *descriptor,
                                 const ProtobufCFieldDescriptor *field, uint64_t seen) {
    if (field->label != PROTOBUF_C_LABEL_REPEATED && seen & field_bit(descriptor, field))
        return sheaf_fail(SHEAF_INVALID, "a %s message has the field %s twice",
                          descriptor->short_name, field->name);
    return SHEAF_OK;
}

static sheaf_status validate(const ProtobufCMessageDescriptor *descriptor, span bytes, size_t depth,
                             size_t *fields) {
    if (depth > SHEAF_MAX_MESSAGE_DEPTH)
        return sheaf_fail(SHEAF_INVALID, "messages nest deeper than the limit of %d levels",
                          SHEAF_MAX_MESSAGE_DEPTH);
    uint64_t seen = 0, unknown = 0;
    while (bytes.at < bytes.end) {
        uint64_t number;
        span payload;
        if (!take_field(&bytes, &number, &payload))
            return malformed(descriptor);
        if (++*fields > SHEAF_MAX_MESSAGE_FIELDS)
            return sheaf_fail(SHEAF_INVALID, "a message has more than the limit of %d fields",
                              SHEAF_MAX_MESSAGE_FIELDS);
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(descriptor, (unsigned)number);
        if (field && field->type == PROTOBUF_C_TYPE_MESSAGE) {
            SHEAF_TRY(check_single(descriptor, field, seen));
            SHEAF_TRY(validate(field->descriptor, payload, depth + 1, fields));
        } else if (field && field->type == PROTOBUF_C_TYPE_STRING &&
                   memchr(payload.at, 0, (size_t)(payload.end - payload.at))) {
            return sheaf_fail(SHEAF_INVALID, "the %s of a %s message holds a NUL", field->name,
                              descriptor->short_name);
        }
        if (field) {
            seen |= field_bit(descriptor, field);
        } else {
            SHEAF_TRY(check_retired_field(descriptor, number));
            unknown = number;
        }
    }
    return unknown ? check_unknown_field(descriptor, unknown, seen) : SHEAF_OK;
}

typedef struct allocation {
    size_t bytes;
    sheaf_status error;
} allocation;

static void *allocate_part(void *state, size_t size) {
    allocation *spent = state;
    size_t bytes = sizeof(sheaf_object_header) + size;
    if (spent->error || (spent->error = sheaf_account_charge(sheaf_entered_account, 0, bytes)))
        return NULL;
    spent->bytes += bytes;
    void *part = sheaf_object_create_raw(size, NULL);
    spent->error = part ? SHEAF_OK : sheaf_no_memory();
    return part;
}

static void release_part(void *unused, void *part) {
    (void)unused;
    sheaf_release(part);
}

/* protobuf-c frees the root with the rest, and by now that is the object system's job. */
static void release_unless_root(void *root, void *part) {
    if (part != root)
        sheaf_release(part);
}

static void destroy_message(void *root) {
    ProtobufCAllocator allocator = {.free = release_unless_root, .allocator_data = root};
    protobuf_c_message_free_unpacked(root, &allocator);
}

static sheaf_status check_size(size_t size) {
    if (size <= SHEAF_MAX_MESSAGE_BYTES)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "a message of %zu bytes is above protobuf's limit of %d", size,
                      SHEAF_MAX_MESSAGE_BYTES);
}

sheaf_status sheaf_message_read(const ProtobufCMessageDescriptor *descriptor, const void *bytes,
                                size_t size, void *out) {
    const uint8_t *start = size ? bytes : "";
    size_t fields = 0;
    SHEAF_TRY(check_size(size));
    SHEAF_TRY(validate(descriptor, (span){start, start + size}, 1, &fields));
    allocation spent = {0};
    ProtobufCAllocator allocator = {allocate_part, release_part, &spent};
    ProtobufCMessage *message = protobuf_c_message_unpack(descriptor, &allocator, size, start);
    sheaf_account_credit(sheaf_entered_account, 0, spent.bytes);
    if (!message)
        return spent.error ? spent.error : malformed(descriptor);
    sheaf_header_of(message)->destroy = destroy_message;
    memcpy(out, &message, sizeof message);
    return SHEAF_OK;
}

sheaf_status sheaf_message_write(const ProtobufCMessage *message, size_t margin,
                                 sheaf_bytes **out) {
    size_t size = protobuf_c_message_get_packed_size(message);
    SHEAF_TRY(check_size(size));
    sheaf_bytes *bytes = sheaf_bytes_create(margin + size);
    if (!bytes)
        return sheaf_no_memory();
    /* protobuf_c_message_pack would move a tensor again for each message that it is inside. */
    ProtobufCBufferSimple buffer = {.base.append = protobuf_c_buffer_simple_append,
                                    .alloced = size,
                                    .data = (uint8_t *)bytes->data + margin};
    protobuf_c_message_pack_to_buffer(message, &buffer.base);
    *out = bytes;
    return SHEAF_OK;
}

void *sheaf_message_create(sheaf_arena *arena, const ProtobufCMessageDescriptor *descriptor) {
    void *message = sheaf_arena_allocate(arena, 1, descriptor->sizeof_message);
    if (message)
        protobuf_c_message_init(descriptor, message);
    return message;
}
