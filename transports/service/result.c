#include "transports/service/result.h"

#include "base/limits.h"
#include "computations/closure.h"
#include "executors/items.h"
#include "transports/service/charged_buffer.h"

enum {
    PART_BYTES = 256 /* about what protobuf-c's structs for one tensor take */
};

typedef struct scale {
    size_t bytes, most;
} scale;

/* A message points to a tensor's elements, unless they go into a list of wider ones. */
static size_t copied_bytes(const sheaf_value *tensor, bool is_in_sequence) {
    size_t count = tensor->tensor.count;
    if (tensor->tensor.dtype == SHEAF_STR)
        return count * sizeof(ProtobufCBinaryData);
    bool is_narrow = sheaf_value_bytes(tensor) < count * sizeof(int32_t);
    return is_in_sequence && is_narrow ? count * sizeof(int32_t) : 0;
}

/* Stops at the most that could be granted. What is too deep is refused by the writer. */
static void weigh(scale *self, const sheaf_value *value, bool is_in_sequence, size_t depth) {
    self->bytes += PART_BYTES;
    if (value->kind == SHEAF_TENSOR)
        self->bytes += copied_bytes(value, is_in_sequence);
    if (depth > (size_t)2 * SHEAF_MAX_DEPTH)
        return;
    const sheaf_closure *closure = sheaf_closure_of(value);
    sheaf_items parts =
        closure ? (sheaf_items){closure->captured, closure->count} : sheaf_items_of(value);
    for (size_t i = 0; i < parts.count && self->bytes <= self->most; i++)
        weigh(self, parts.values[i], is_in_sequence || value->kind == SHEAF_SEQUENCE, depth + 1);
}

sheaf_status sheaf_result_write(sheaf_account *account, sheaf_arena *arena,
                                const sheaf_value *value, Sheaf__Value **out) {
    if (account) {
        scale weighed = {.most = account->limit};
        sheaf_charged_buffer *receipt;
        weigh(&weighed, value, false, 0);
        SHEAF_TRY(sheaf_charged_buffer_declare(account, weighed.bytes, NULL, &receipt));
        SHEAF_TRY(sheaf_arena_hold(arena, receipt));
    }
    return sheaf_value_to_proto(arena, value, out);
}
