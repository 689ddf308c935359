#include "learning/data/stream.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

enum {
    GZIP_ONLY = 16, /* added to zlib's window bits */
    LARGEST_STEP = 1 << 30
};

struct sheaf_stream {
    FILE *file;
    z_stream zlib; /* its next_in and avail_in also serve a plain file */
    bool gzipped, inside_member;
    bool has_peeked;
    unsigned char peeked;
    unsigned char input[1 << 16];
};

static void *allocate_for_zlib(void *unused, unsigned count, unsigned size) {
    (void)unused;
    return sheaf_reallocate(NULL, count, size);
}

static void free_for_zlib(void *unused, void *block) {
    (void)unused;
    sheaf_free(block);
}

static void destroy_stream(void *object) {
    sheaf_stream *stream = object;
    if (stream->gzipped)
        inflateEnd(&stream->zlib);
    if (stream->file && stream->file != stdin)
        fclose(stream->file);
}

static sheaf_status system_error(void) {
    return sheaf_file_error(SHEAF_INVALID, "cannot be read", errno);
}

/* Afterwards, no input means that the file has ended. */
static sheaf_status refill(sheaf_stream *stream) {
    if (stream->zlib.avail_in)
        return SHEAF_OK;
    stream->zlib.next_in = stream->input;
    stream->zlib.avail_in = (unsigned)fread(stream->input, 1, sizeof stream->input, stream->file);
    return ferror(stream->file) ? system_error() : SHEAF_OK;
}

static sheaf_status start(sheaf_stream *stream, const char *path) {
    stream->file = strcmp(path, "-") != 0 ? fopen(path, "rbe") : stdin;
    if (!stream->file)
        return system_error();
    SHEAF_TRY(refill(stream));
    if (stream->zlib.avail_in < 2 || memcmp(stream->input, "\x1f\x8b", 2) != 0)
        return SHEAF_OK;
    stream->zlib.zalloc = allocate_for_zlib;
    stream->zlib.zfree = free_for_zlib;
    stream->gzipped = inflateInit2(&stream->zlib, GZIP_ONLY + MAX_WBITS) == Z_OK;
    return stream->gzipped ? SHEAF_OK : sheaf_no_memory();
}

sheaf_status sheaf_stream_open(const char *path, sheaf_stream **out) {
    sheaf_stream *stream = sheaf_object_create(sizeof *stream, destroy_stream);
    if (!stream)
        return sheaf_no_memory();
    sheaf_status status = start(stream, path);
    if (status)
        sheaf_release(stream);
    else
        *out = stream;
    return status;
}

static void copy_some(z_stream *zlib) {
    unsigned size = zlib->avail_in < zlib->avail_out ? zlib->avail_in : zlib->avail_out;
    memcpy(zlib->next_out, zlib->next_in, size);
    zlib->next_in += size;
    zlib->avail_in -= size;
    zlib->next_out += size;
    zlib->avail_out -= size;
}

/* A gzip file is any number of members, which zeros may pad. */
static sheaf_status inflate_some(sheaf_stream *stream) {
    z_stream *zlib = &stream->zlib;
    if (!stream->inside_member && !*zlib->next_in) {
        zlib->next_in++;
        zlib->avail_in--;
        return SHEAF_OK;
    }
    int result = inflate(zlib, Z_NO_FLUSH);
    stream->inside_member = result != Z_STREAM_END;
    if (result == Z_STREAM_END)
        result = inflateReset(zlib);
    if (result == Z_OK)
        return SHEAF_OK;
    if (result == Z_MEM_ERROR)
        return sheaf_no_memory();
    if (result == Z_BUF_ERROR)
        return sheaf_fail(SHEAF_INVALID, "cut off: the gzip data ends after %lu bytes",
                          zlib->total_in);
    return sheaf_fail(SHEAF_INVALID, "corrupt gzip data: %s", zlib->msg ? zlib->msg : "unreadable");
}

sheaf_status sheaf_stream_read(sheaf_stream *stream, void *bytes, size_t size, size_t *out) {
    z_stream *zlib = &stream->zlib;
    size_t done = 0;
    zlib->next_out = bytes;
    if (size && stream->has_peeked) {
        *zlib->next_out++ = stream->peeked;
        stream->has_peeked = false;
        done++;
    }
    while (done < size) {
        SHEAF_TRY(refill(stream));
        if (!zlib->avail_in && !stream->inside_member)
            break;
        zlib->avail_out = size - done < LARGEST_STEP ? (unsigned)(size - done) : LARGEST_STEP;
        if (stream->gzipped)
            SHEAF_TRY(inflate_some(stream));
        else
            copy_some(zlib);
        done = (size_t)(zlib->next_out - (unsigned char *)bytes);
    }
    *out = done;
    return SHEAF_OK;
}

sheaf_status sheaf_stream_peek(sheaf_stream *stream, int *out) {
    size_t size;
    SHEAF_TRY(sheaf_stream_read(stream, &stream->peeked, 1, &size));
    stream->has_peeked = size;
    *out = size ? stream->peeked : EOF;
    return SHEAF_OK;
}

static void destroy_rest(void *object) {
    sheaf_free(((sheaf_bytes *)object)->data);
}

/* Large blocks grow by remapping their pages, without a copy. */
static sheaf_status fill_rest(sheaf_stream *stream, size_t most, sheaf_bytes *rest) {
    for (size_t capacity = 1 << 20;; capacity *= 2) {
        size_t wanted = capacity <= most ? capacity : most + 1, size;
        char *grown = sheaf_reallocate(rest->data, wanted, 1);
        if (!grown)
            return sheaf_no_memory();
        rest->data = grown;
        SHEAF_TRY(sheaf_stream_read(stream, grown + rest->size, wanted - rest->size, &size));
        rest->size += size;
        if (rest->size < wanted || rest->size > most)
            return SHEAF_OK;
    }
}

sheaf_status sheaf_stream_rest(sheaf_stream *stream, size_t most, sheaf_bytes **out) {
    sheaf_bytes *rest = sheaf_object_create(sizeof *rest, destroy_rest);
    if (!rest)
        return sheaf_no_memory();
    sheaf_status status = fill_rest(stream, most, rest);
    if (status)
        sheaf_release(rest);
    else
        *out = rest;
    return status;
}
