/* Allocates, packs and unpacks messages within a memory budget. */
#include "transports/service/charged_buffer.h"

#include "base/limits.h"
#include "computations/closure.h"
#include "values/containers.h"

static void destroy_charged_buffer(void *object) {
    sheaf_charged_buffer *charged = object;
    sheaf_account_credit(charged->account, 0, charged->bytes.size);
    sheaf_release(charged->account);
    sheaf_release(charged->owner);
}

sheaf_status sheaf_charged_buffer_declare(sheaf_account *account, size_t size, const void *owner,
                                          sheaf_charged_buffer **out) {
    SHEAF_TRY(sheaf_account_charge(account, 0, size));
    sheaf_charged_buffer *charged = sheaf_object_create(sizeof *charged, destroy_charged_buffer);
    if (!charged) {
        sheaf_account_credit(account, 0, size);
        return sheaf_no_memory();
    }
    *charged = (sheaf_charged_buffer){{.size = size}, sheaf_retain(account), sheaf_retain(owner)};
    *out = charged;
    return SHEAF_OK;
}

sheaf_status sheaf_charged_buffer_create(sheaf_account *account, size_t size,
                                         sheaf_charged_buffer **out) {
    SHEAF_SCOPED sheaf_charged_buffer *charged = NULL;
    SHEAF_TRY(sheaf_charged_buffer_declare(account, size, NULL, &charged));
    sheaf_bytes *bytes = charged->owner = sheaf_bytes_create(size);
    if (!bytes)
        return sheaf_no_memory();
    charged->bytes.data = bytes->data;
    *out = SHEAF_TAKE(charged);
    return SHEAF_OK;
}

sheaf_status sheaf_charged_buffer_pack(sheaf_account *account, const ProtobufCMessage *message,
                                       sheaf_charged_buffer **out) {
    SHEAF_SCOPED sheaf_charged_buffer *charged = NULL;
    SHEAF_TRY(sheaf_charged_buffer_declare(account, protobuf_c_message_get_packed_size(message),
                                           NULL, &charged));
    sheaf_bytes *bytes;
    SHEAF_TRY(sheaf_message_write(message, 0, &bytes));
    charged->owner = bytes;
    charged->bytes.data = bytes->data;
    *out = SHEAF_TAKE(charged);
    return SHEAF_OK;
}

sheaf_status sheaf_charged_buffer_unpack(sheaf_account *account,
                                         const ProtobufCMessageDescriptor *descriptor,
                                         const sheaf_bytes *bytes, void *out) {
    sheaf_account *before = sheaf_account_enter(account);
    sheaf_status status = sheaf_message_read(descriptor, bytes->data, bytes->size, out);
    sheaf_account_enter(before);
    return status;
}

enum {
    PART_BYTES = 256 /* about what protobuf-c's structs for one tensor take */
};

typedef struct estimate {
    size_t bytes, most;
} estimate;

/* A message points to a tensor's elements, unless they go into a list of wider ones. */
static size_t copied_bytes(const sheaf_value *tensor, bool is_in_sequence) {
    size_t count = tensor->tensor.count;
    if (tensor->tensor.dtype == SHEAF_STR)
        return count * sizeof(ProtobufCBinaryData);
    bool is_narrow = sheaf_value_bytes(tensor) < count * sizeof(int32_t);
    return is_in_sequence && is_narrow ? count * sizeof(int32_t) : 0;
}

/* Stops once the estimate exceeds the budget. The writer refuses a value that is too deep. */
static void add_estimate(estimate *self, const sheaf_value *value, bool is_in_sequence,
                         size_t depth) {
    self->bytes += PART_BYTES;
    if (value->kind == SHEAF_TENSOR)
        self->bytes += copied_bytes(value, is_in_sequence);
    if (depth > (size_t)2 * SHEAF_MAX_DEPTH)
        return;
    const sheaf_closure *closure = sheaf_closure_of(value);
    sheaf_items parts =
        closure ? (sheaf_items){closure->captured, closure->count} : sheaf_items_of(value);
    for (size_t i = 0; i < parts.count && self->bytes <= self->most; i++)
        add_estimate(self, parts.values[i], is_in_sequence || value->kind == SHEAF_SEQUENCE,
                     depth + 1);
}

sheaf_status sheaf_result_write(sheaf_account *account, sheaf_arena *arena,
                                const sheaf_value *value, Sheaf__Value **out) {
    if (account) {
        estimate total = {.most = account->limit};
        sheaf_charged_buffer *charge;
        add_estimate(&total, value, false, 0);
        SHEAF_TRY(sheaf_charged_buffer_declare(account, total.bytes, NULL, &charge));
        SHEAF_TRY(sheaf_arena_hold(arena, charge));
    }
    return sheaf_value_to_proto(arena, value, out);
}
