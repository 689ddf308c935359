#include "tests/fuzz/targets/fields.h"

static bool take_varint(sheaf_string *unread, uint64_t *out) {
    *out = 0;
    for (int shift = 0; unread->size && shift < 64; shift += 7) {
        uint8_t byte = (uint8_t)*unread->bytes++;
        unread->size--;
        *out |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

bool fuzz_take_field(sheaf_string *unread, fuzz_field *out) {
    const char *start = unread->bytes;
    uint64_t size = 0;
    if (!take_varint(unread, &out->key) || out->key < 8)
        return false;
    uint64_t kind = out->key & 7;
    if (kind == FUZZ_FIXED_64 || kind == FUZZ_FIXED_32)
        size = kind == FUZZ_FIXED_64 ? 8 : 4;
    else if ((kind != FUZZ_VARINT && kind != FUZZ_DELIMITED) || !take_varint(unread, &size))
        return false;
    size = kind == FUZZ_VARINT ? 0 : size;
    if (size > unread->size)
        return false;
    out->content = (sheaf_string){unread->bytes, size};
    *unread = (sheaf_string){unread->bytes + size, unread->size - size};
    out->whole = (sheaf_string){start, (size_t)(unread->bytes - start)};
    return true;
}
