#include "datasets/formats/input_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "serialization/open_beneath_root.h"

enum {
    GZIP_ONLY = 16, /* added to zlib's window bits */
    LARGEST_STEP = 1 << 30
};

struct sheaf_input {
    FILE *file;
    z_stream zlib; /* its next_in and avail_in also serve a plain file */
    bool gzipped, inside_member;
    uint64_t compressed, inflated; /* so far, over all members */
    size_t peeked;                 /* bytes of `head` that are still to be read */
    char head[512];
    unsigned char buffer[1 << 15];
};

static void *allocate_for_zlib(void *unused, unsigned count, unsigned size) {
    (void)unused;
    return sheaf_reallocate(NULL, count, size);
}

static void free_for_zlib(void *unused, void *block) {
    (void)unused;
    sheaf_free(block);
}

static void destroy_input(void *object) {
    sheaf_input *input = object;
    if (input->gzipped)
        inflateEnd(&input->zlib);
    if (input->file && input->file != stdin)
        fclose(input->file);
}

static sheaf_status system_error(void) {
    return sheaf_mark_safe(sheaf_file_error(SHEAF_INVALID, "cannot be read", errno));
}

/* Afterwards, no input means that the file has ended. */
static sheaf_status refill(sheaf_input *input) {
    if (input->zlib.avail_in)
        return SHEAF_OK;
    input->zlib.next_in = input->buffer;
    input->zlib.avail_in = (unsigned)fread(input->buffer, 1, sizeof input->buffer, input->file);
    return ferror(input->file) ? system_error() : SHEAF_OK;
}

sheaf_status sheaf_location_open(sheaf_location location, bool wants_folder, int *out) {
    size_t rooted = location.root ? strlen(location.root) : 0;
    if (rooted && !strncmp(location.path, location.root, rooted) &&
        (rooted == 1 || location.path[rooted] == '/'))
        location.path += rooted + strspn(location.path + rooted, "/");
    if (location.root)
        return sheaf_open_beneath(location.root, location.path, wants_folder, out);
    *out = open(location.path, O_RDONLY | O_CLOEXEC | (wants_folder ? O_DIRECTORY : 0));
    return *out < 0 ? system_error() : SHEAF_OK;
}

bool sheaf_location_is_folder(sheaf_location location) {
    int descriptor = -1;
    sheaf_status status = sheaf_location_open(location, true, &descriptor);
    if (!status)
        close(descriptor);
    sheaf_release(status);
    return descriptor >= 0;
}

static bool take_ending(const char *path, size_t *length, const char *ending) {
    size_t size = strlen(ending);
    bool found = *length >= size && !strncasecmp(path + *length - size, ending, size);
    *length -= found ? size : 0;
    return found;
}

bool sheaf_path_ends_in(const char *path, const char *extension, size_t *stem) {
    *stem = strlen(path);
    take_ending(path, stem, ".gz");
    return take_ending(path, stem, extension);
}

static sheaf_status open_file(sheaf_location location, FILE **out) {
    if (!location.root && !strcmp(location.path, "-")) {
        *out = stdin;
        return SHEAF_OK;
    }
    int descriptor;
    SHEAF_TRY(sheaf_location_open(location, false, &descriptor));
    *out = fdopen(descriptor, "rb");
    if (*out)
        return SHEAF_OK;
    close(descriptor);
    return sheaf_no_memory();
}

sheaf_status sheaf_input_open(sheaf_location location, sheaf_input **out) {
    SHEAF_SCOPED sheaf_input *input = sheaf_object_create(sizeof *input, destroy_input);
    if (!input)
        return sheaf_no_memory();
    SHEAF_TRY(open_file(location, &input->file));
    SHEAF_TRY(refill(input));
    if (input->zlib.avail_in >= 2 && !memcmp(input->buffer, "\x1f\x8b", 2)) {
        input->zlib.zalloc = allocate_for_zlib;
        input->zlib.zfree = free_for_zlib;
        if (inflateInit2(&input->zlib, GZIP_ONLY + MAX_WBITS) != Z_OK)
            return sheaf_no_memory();
        input->gzipped = true;
    }
    *out = SHEAF_TAKE(input);
    return SHEAF_OK;
}

static void copy_some(z_stream *zlib) {
    unsigned size = zlib->avail_in < zlib->avail_out ? zlib->avail_in : zlib->avail_out;
    memcpy(zlib->next_out, zlib->next_in, size);
    zlib->next_in += size;
    zlib->avail_in -= size;
    zlib->next_out += size;
    zlib->avail_out -= size;
}

sheaf_status sheaf_check_inflation(uint64_t compressed, uint64_t inflated) {
    if (inflated <= SHEAF_FREELY_INFLATED_BYTES || inflated / SHEAF_MAX_INFLATION <= compressed)
        return SHEAF_OK;
    return SHEAF_FAIL_SAFE(
        SHEAF_INVALID,
        "it inflates past %d MiB, and past the limit of %d times its size; if it is "
        "real data, store it uncompressed",
        SHEAF_FREELY_INFLATED_BYTES >> 20, SHEAF_MAX_INFLATION);
}

/* A gzip file is any number of members, which zeros may pad. */
static sheaf_status inflate_some(sheaf_input *input) {
    z_stream *zlib = &input->zlib;
    if (!input->inside_member && !*zlib->next_in) {
        zlib->next_in++;
        zlib->avail_in--;
        return SHEAF_OK;
    }
    unsigned unread = zlib->avail_in, room = zlib->avail_out;
    int result = inflate(zlib, Z_NO_FLUSH);
    input->compressed += unread - zlib->avail_in;
    input->inflated += room - zlib->avail_out;
    input->inside_member = result != Z_STREAM_END;
    if (result == Z_STREAM_END)
        result = inflateReset(zlib);
    if (result == Z_OK)
        return sheaf_check_inflation(input->compressed, input->inflated);
    if (result == Z_MEM_ERROR)
        return sheaf_no_memory();
    if (result == Z_BUF_ERROR)
        return sheaf_with_safe_message(
            sheaf_fail(SHEAF_INVALID,
                       "cut off: the gzip data ends after %lu bytes; fetch the file again",
                       zlib->total_in),
            "cut off: the gzip data ends early; fetch the file again");
    return SHEAF_FAIL_SAFE(SHEAF_INVALID, "corrupt gzip data: %s",
                           zlib->msg ? zlib->msg : "unreadable");
}

sheaf_status sheaf_input_read(sheaf_input *input, void *bytes, size_t size, size_t *out) {
    z_stream *zlib = &input->zlib;
    size_t done = size < input->peeked ? size : input->peeked;
    memmove(bytes, input->head, done);
    input->peeked -= done;
    memmove(input->head, input->head + done, input->peeked);
    zlib->next_out = (unsigned char *)bytes + done;
    while (done < size) {
        SHEAF_TRY(refill(input));
        if (!zlib->avail_in && !input->inside_member)
            break;
        zlib->avail_out = size - done < LARGEST_STEP ? (unsigned)(size - done) : LARGEST_STEP;
        if (input->gzipped)
            SHEAF_TRY(inflate_some(input));
        else
            copy_some(zlib);
        done = (size_t)(zlib->next_out - (unsigned char *)bytes);
    }
    *out = done;
    return SHEAF_OK;
}

sheaf_status sheaf_input_peek(sheaf_input *input, sheaf_string *out) {
    if (!input->peeked)
        SHEAF_TRY(sheaf_input_read(input, input->head, sizeof input->head, &input->peeked));
    *out = (sheaf_string){input->head, input->peeked};
    return SHEAF_OK;
}

bool sheaf_input_can_seek(const sheaf_input *input) {
    struct stat facts;
    return !input->gzipped && !fstat(fileno(input->file), &facts) && S_ISREG(facts.st_mode);
}

sheaf_status sheaf_input_seek(sheaf_input *input, size_t offset) {
    input->zlib.avail_in = 0;
    input->peeked = 0;
    return fseeko(input->file, (off_t)offset, SEEK_SET) ? system_error() : SHEAF_OK;
}

static void destroy_rest(void *object) {
    sheaf_free(((sheaf_bytes *)object)->data);
}

/* Large blocks grow by remapping their pages, without a copy. */
sheaf_status sheaf_input_rest(sheaf_input *input, size_t most, sheaf_bytes **out) {
    SHEAF_SCOPED sheaf_bytes *rest = sheaf_object_create(sizeof *rest, destroy_rest);
    for (size_t capacity = 1 << 20;; capacity *= 2) {
        size_t wanted = capacity <= most ? capacity : most + 1, size;
        char *grown = rest ? sheaf_reallocate(rest->data, wanted, 1) : NULL;
        if (!grown)
            return sheaf_no_memory();
        rest->data = grown;
        SHEAF_TRY(sheaf_input_read(input, grown + rest->size, wanted - rest->size, &size));
        rest->size += size;
        if (rest->size < wanted || rest->size > most)
            break;
    }
    *out = SHEAF_TAKE(rest);
    return SHEAF_OK;
}
