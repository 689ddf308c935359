#include "serialization/charset.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#include "serialization/utf8.h"

enum {
    /* Western words have few accented letters in a row. Other scripts have nothing else. */
    MOST_HIGH_BYTES_IN_A_ROW = 3
};

const char *sheaf_wide_charset(const char *bytes, size_t size) {
    static const struct {
        const char *mark, *name;
        size_t size;
    } marks[] = {{"\xff\xfe\0\0", "UTF-32LE", 4},
                 {"\0\0\xfe\xff", "UTF-32BE", 4},
                 {"\xff\xfe", "UTF-16LE", 2},
                 {"\xfe\xff", "UTF-16BE", 2}};
    for (size_t i = 0; i < SHEAF_COUNT(marks); i++)
        if (size >= marks[i].size && !memcmp(bytes, marks[i].mark, marks[i].size))
            return marks[i].name;
    if (size < 4 || !bytes[0] == !bytes[1] || !bytes[0] != !bytes[2] || !bytes[1] != !bytes[3])
        return NULL;
    return bytes[0] ? "UTF-16LE" : "UTF-16BE";
}

struct sheaf_decoder {
    iconv_t converter;
    sheaf_excerpt charset;
    sheaf_text pending; /* starts with what the last piece had of its last character */
    size_t offset;      /* of that, in the whole */
};

static void destroy_decoder(void *object) {
    sheaf_decoder *decoder = object;
    iconv_close(decoder->converter);
    sheaf_text_discard(&decoder->pending);
}

sheaf_status sheaf_decoder_create(const char *charset, sheaf_decoder **out) {
    sheaf_excerpt name = sheaf_excerpt_of(charset, strlen(charset));
    iconv_t converter = iconv_open("UTF-8", charset);
    if ((intptr_t)converter == -1)
        return sheaf_fail(SHEAF_INVALID, "unknown encoding \"%s\"; `iconv --list` has the names",
                          name.text);
    sheaf_decoder *decoder = sheaf_object_create(sizeof *decoder, destroy_decoder);
    if (!decoder) {
        iconv_close(converter);
        return sheaf_no_memory();
    }
    *decoder = (sheaf_decoder){.converter = converter, .charset = name};
    *out = decoder;
    return SHEAF_OK;
}

sheaf_status sheaf_decoder_feed(sheaf_decoder *decoder, const char *bytes, size_t size,
                                bool is_last, sheaf_text *text) {
    sheaf_text_write(&decoder->pending, bytes, size);
    char *next = decoder->pending.bytes.items;
    size_t left = decoder->pending.bytes.count;
    int cause = E2BIG;
    while (left && cause == E2BIG) {
        char piece[4096], *end = piece;
        size_t room = sizeof piece;
        cause = iconv(decoder->converter, &next, &left, &end, &room) == (size_t)-1 ? errno : 0;
        sheaf_text_write(text, piece, sizeof piece - room);
    }
    decoder->offset += decoder->pending.bytes.count - left;
    if (decoder->pending.exhausted || text->exhausted)
        return sheaf_no_memory();
    if (left && (is_last || cause != EINVAL))
        return sheaf_fail(SHEAF_INVALID, "byte %zu starts no character of %s", decoder->offset,
                          decoder->charset.text);
    if (left)
        memmove(decoder->pending.bytes.items, next, left);
    decoder->pending.bytes.count = left;
    return SHEAF_OK;
}

/* 0 for the bytes that stand for nothing. */
static uint32_t windows_1252(uint8_t byte) {
    static const uint16_t unlike_latin_1[32] = {
        0x20ac, 0,      0x201a, 0x0192, 0x201e, 0x2026, 0x2020, 0x2021, 0x02c6, 0x2030, 0x0160,
        0x2039, 0x0152, 0,      0x017d, 0,      0,      0x2018, 0x2019, 0x201c, 0x201d, 0x2022,
        0x2013, 0x2014, 0x02dc, 0x2122, 0x0161, 0x203a, 0x0153, 0,      0x017e, 0x0178};
    return byte >= 0x80 && byte < 0xa0 ? unlike_latin_1[byte - 0x80] : byte;
}

static bool is_utf8(const char *bytes, size_t size) {
    for (size_t at = 0, length; at < size; at += length) {
        length = sheaf_utf8_length(bytes + at, size - at);
        if (!length)
            return false;
    }
    return true;
}

static bool is_western(const char *bytes, size_t size) {
    for (size_t i = 0, run = 0; i < size; i++) {
        uint8_t byte = (uint8_t)bytes[i];
        run = byte < 0x80 ? 0 : run + 1;
        if (run > MOST_HIGH_BYTES_IN_A_ROW || !windows_1252(byte))
            return false;
    }
    return true;
}

bool sheaf_write_narrow_text(sheaf_text *text, const char *bytes, size_t size) {
    if (is_utf8(bytes, size)) {
        sheaf_text_write(text, bytes, size);
        return true;
    }
    if (!is_western(bytes, size))
        return false;
    for (size_t i = 0; i < size; i++)
        sheaf_utf8_write(text, windows_1252((uint8_t)bytes[i]));
    return true;
}

static sheaf_status transcode(const sheaf_bytes *bytes, const char *wide, sheaf_text *text) {
    if (!wide) {
        sheaf_write_narrow_text(text, bytes->data, bytes->size);
        return text->exhausted ? sheaf_no_memory() : SHEAF_OK;
    }
    sheaf_decoder *decoder = NULL;
    sheaf_status status = sheaf_decoder_create(wide, &decoder);
    if (decoder)
        status = sheaf_decoder_feed(decoder, bytes->data, bytes->size, true, text);
    sheaf_release(decoder);
    return status;
}

sheaf_status sheaf_text_decode(const sheaf_bytes *bytes, sheaf_bytes **out) {
    const char *wide = sheaf_wide_charset(bytes->data, bytes->size);
    if (!wide && (is_utf8(bytes->data, bytes->size) || !is_western(bytes->data, bytes->size))) {
        *out = sheaf_retain(bytes);
        return SHEAF_OK;
    }
    sheaf_text text = {0};
    sheaf_status status = transcode(bytes, wide, &text);
    sheaf_bytes *decoded = status ? NULL : sheaf_bytes_create(text.bytes.count);
    if (decoded && text.bytes.items)
        memcpy(decoded->data, text.bytes.items, decoded->size);
    sheaf_text_discard(&text);
    if (!decoded)
        return status ? status : sheaf_no_memory();
    *out = decoded;
    return SHEAF_OK;
}
