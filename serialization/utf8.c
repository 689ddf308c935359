/* Validates, decodes and encodes UTF-8. */
#include "serialization/utf8.h"

#include <string.h>

/* The least code point that takes 1, 2, 3 and 4 bytes, and the first that is too large. */
static const uint32_t least_of_length[] = {0, 0, 0x80, 0x800, 0x10000, 0x110000};

static size_t encoded_length(uint32_t code_point) {
    if (code_point >= 0xd800 && code_point <= 0xdfff)
        return 0;
    for (size_t length = 1; length <= 4; length++)
        if (code_point < least_of_length[length + 1])
            return length;
    return 0;
}

size_t sheaf_utf8_length(const char *bytes, size_t size) {
    uint8_t lead = (uint8_t)bytes[0];
    if (lead < 0x80)
        return 1;
    size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (lead < 0xc0 || lead >= 0xf8 || length > size)
        return 0;
    uint32_t code_point = lead & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code_point = code_point << 6 | (bytes[i] & 0x3f);
    }
    return encoded_length(code_point) == length ? length : 0;
}

size_t sheaf_utf8_valid_run(const char *bytes, size_t size) {
    size_t at = 0;
    for (size_t length = 1; length && at < size; at += length) {
        for (uint64_t words[2]; size - at > sizeof words; at += sizeof words) {
            memcpy(words, bytes + at, sizeof words);
            if ((words[0] | words[1]) & 0x8080808080808080)
                break;
        }
        while (size - at > 1 && (uint8_t)bytes[at] < 0x80)
            at++;
        length = sheaf_utf8_length(bytes + at, size - at);
    }
    return at;
}

uint32_t sheaf_utf8_take(sheaf_string *text) {
    size_t length = sheaf_utf8_length(text->bytes, text->size);
    uint32_t character = (uint8_t)*text->bytes & (length > 1 ? 0x7fU >> length : 0xff);
    for (size_t i = 1; i < length; i++)
        character = character << 6 | (text->bytes[i] & 0x3f);
    length += !length;
    *text = (sheaf_string){text->bytes + length, text->size - length};
    return character;
}

size_t sheaf_utf8_plain_run(const char *bytes, size_t size) {
    size_t at = 0;
    while (at < size && (uint8_t)bytes[at] >= ' ' && bytes[at] != '"' && bytes[at] != '\\') {
        size_t length = sheaf_utf8_length(bytes + at, size - at);
        if (!length)
            break;
        at += length;
    }
    return at;
}

bool sheaf_utf8_write(sheaf_text *text, uint32_t code_point) {
    static const uint8_t leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t length = encoded_length(code_point);
    char bytes[4];
    for (size_t i = length; i > 1; i--, code_point >>= 6)
        bytes[i - 1] = (char)(0x80 | (code_point & 0x3f));
    bytes[0] = (char)(leads[length] | code_point);
    sheaf_text_write(text, bytes, length);
    return length;
}

sheaf_excerpt sheaf_excerpt_of(const char *bytes, size_t size) {
    sheaf_excerpt excerpt = {0};
    size_t at = 0;
    while (at < size && at + 4 + sizeof "..." <= sizeof excerpt.text) {
        size_t length = (uint8_t)bytes[at] < ' ' ? 0 : sheaf_utf8_length(bytes + at, size - at);
        memcpy(excerpt.text + at, length ? bytes + at : "?", length ? length : 1);
        at += length ? length : 1;
    }
    if (at < size)
        memcpy(excerpt.text + at, "...", sizeof "...");
    return excerpt;
}
