/* Converts text to UTF-8, with iconv. */
#include "serialization/charset.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#include "serialization/json/scanner.h"
#include "serialization/utf8.h"

const char *sheaf_marked_charset(const char *bytes, size_t size) {
    static const struct {
        const char *mark, *name;
        size_t size;
    } marks[] = {{"\xef\xbb\xbf", "UTF-8", 3},
                 {"\xff\xfe\0\0", "UTF-32LE", 4},
                 {"\0\0\xfe\xff", "UTF-32BE", 4},
                 {"\xff\xfe", "UTF-16LE", 2},
                 {"\xfe\xff", "UTF-16BE", 2}};
    for (size_t i = 0; i < SHEAF_COUNT(marks); i++)
        if (size >= marks[i].size && !memcmp(bytes, marks[i].mark, marks[i].size))
            return marks[i].name;
    return NULL;
}

bool sheaf_is_wide_text(const char *bytes, size_t size) {
    return size >= 2 && (!bytes[0] || !bytes[1]);
}

struct sheaf_decoder {
    iconv_t converter;
    sheaf_excerpt charset;
    sheaf_text pending; /* starts with the incomplete character that ended the last piece */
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

/* Returns the errno value that stopped it, or 0. */
static int convert(const sheaf_decoder *decoder, char **next, size_t *left, sheaf_text *text) {
    int cause = E2BIG;
    while (cause == E2BIG && (!left || *left)) {
        char piece[4096], *end = piece;
        size_t room = sizeof piece;
        cause = iconv(decoder->converter, next, left, &end, &room) == (size_t)-1 ? errno : 0;
        sheaf_text_write(text, piece, sizeof piece - room);
    }
    return cause;
}

sheaf_status sheaf_decoder_feed(sheaf_decoder *decoder, const char *bytes, size_t size,
                                bool is_last, sheaf_text *text) {
    sheaf_text_write(&decoder->pending, bytes, size);
    char *next = decoder->pending.bytes.items;
    size_t left = decoder->pending.bytes.count;
    if (left && !strcmp(decoder->charset.text, "UTF-8")) { /* which iconv is slow to copy */
        size_t valid = sheaf_utf8_valid_run(next, left);
        sheaf_text_write(text, next, valid);
        next += valid;
        left -= valid;
    }
    int cause = convert(decoder, &next, &left, text);
    if (is_last) /* some charsets hold a letter back, in case an accent follows */
        convert(decoder, NULL, NULL, text);
    if (decoder->pending.exhausted || text->exhausted)
        return sheaf_no_memory();
    if (left && (is_last || cause != EINVAL))
        return sheaf_fail(SHEAF_INVALID, "the text is not %s", decoder->charset.text);
    if (left)
        memmove(decoder->pending.bytes.items, next, left);
    decoder->pending.bytes.count = left;
    return SHEAF_OK;
}

/* `text` ends where the file stops being in `charset`. */
static sheaf_status refuse(sheaf_string text, const char *label, const char *charset) {
    sheaf_scanner scanner = sheaf_scanner_start(text.bytes ? text.bytes : "", text.size);
    scanner.offset = scanner.size;
    return sheaf_scanner_locate(
        &scanner, label,
        SHEAF_FAIL_SAFE(SHEAF_INVALID, "the text is not %s; save it as UTF-8", charset));
}

static sheaf_status transcode(const sheaf_bytes *bytes, const char *label, const char *charset,
                              sheaf_text *text) {
    SHEAF_SCOPED sheaf_decoder *decoder = NULL;
    sheaf_status status = sheaf_decoder_create(charset, &decoder);
    if (!decoder)
        return status;
    status = sheaf_decoder_feed(decoder, bytes->data, bytes->size, true, text);
    if (sheaf_status_code(status) != SHEAF_INVALID)
        return status;
    sheaf_release(status);
    return refuse((sheaf_string){text->bytes.items, text->bytes.count}, label, charset);
}

sheaf_status sheaf_text_decode(const sheaf_bytes *bytes, const char *label, sheaf_bytes **out) {
    const char *charset = sheaf_marked_charset(bytes->data, bytes->size);
    if (!charset || !strcmp(charset, "UTF-8")) {
        size_t valid = sheaf_is_wide_text(bytes->data, bytes->size)
                           ? 0
                           : sheaf_utf8_valid_run(bytes->data, bytes->size);
        if (valid < bytes->size)
            return refuse((sheaf_string){bytes->data, valid}, label, "UTF-8");
        *out = sheaf_retain(bytes);
        return SHEAF_OK;
    }
    SHEAF_SCOPED_WITH(sheaf_text_discard) sheaf_text text = {0};
    SHEAF_TRY(transcode(bytes, label, charset, &text));
    sheaf_bytes *decoded = sheaf_bytes_create(text.bytes.count);
    if (!decoded)
        return sheaf_no_memory();
    if (text.bytes.items)
        memcpy(decoded->data, text.bytes.items, decoded->size);
    *out = decoded;
    return SHEAF_OK;
}
