#include "jobs/output/checkpoint.h"

#include <inttypes.h>
#include <string.h>

#include "jobs/output/encoding.h"
#include "learning/models/model_file.h"
#include "sheaf/notation.h"

typedef struct header {
    char magic[16];
    uint32_t version;
} header;

typedef struct __attribute__((packed)) trailer {
    uint64_t size;     /* of all that comes before the trailer */
    uint32_t checksum; /* of the same */
} trailer;

static const header present = {SHEAF_CHECKPOINT_MAGIC, 2};

typedef struct content {
    const sheaf_value *value;
    sheaf_type *type;
    char *type_json;
} content;

static int fill(const void *state, int descriptor) {
    const content *content = state;
    sheaf_encoder encoder = {.descriptor = descriptor};
    sheaf_encode_bytes(&encoder, &present, sizeof present);
    sheaf_encode_string(&encoder, (sheaf_string){content->type_json, strlen(content->type_json)});
    sheaf_encode_value(&encoder, content->value, content->type);
    sheaf_encode_bytes(&encoder, &(trailer){encoder.size, encoder.checksum}, sizeof(trailer));
    return sheaf_encoder_flush(&encoder);
}

sheaf_status sheaf_checkpoint_write(sheaf_destination file, const sheaf_value *value) {
    unsigned storable =
        SHEAF_HOLDS(SHEAF_TENSOR) | SHEAF_HOLDS(SHEAF_STRUCT) | SHEAF_HOLDS(SHEAF_SEQUENCE);
    if (value->holds & ~storable)
        return sheaf_fail(SHEAF_FAILED,
                          "%s: only tensors, structs and sequences in memory can be stored",
                          file.path);
    content content = {.value = value};
    SHEAF_TRY(sheaf_value_type(value, &content.type));
    sheaf_status status = sheaf_type_to_json(content.type, &content.type_json);
    if (!status)
        status = sheaf_file_write_with(file, fill, &content);
    sheaf_release(content.type_json);
    sheaf_release(content.type);
    return status;
}

/* Gives what lies between the header and the trailer. */
static sheaf_status unwrap(const sheaf_bytes *file, uint32_t *format, sheaf_string *out) {
    header head;
    trailer tail;
    size_t compared = file->size < sizeof head.magic ? file->size : sizeof head.magic;
    if (memcmp(file->data, present.magic, compared) != 0)
        return sheaf_fail(SHEAF_INVALID, "not a checkpoint of Sheaf's");
    if (file->size < sizeof head + sizeof tail)
        return sheaf_fail(SHEAF_INVALID, "cut off after %zu bytes", file->size);
    size_t covered = file->size - sizeof tail;
    memcpy(&head, file->data, sizeof head);
    memcpy(&tail, file->data + covered, sizeof tail);
    if (head.version > present.version)
        return sheaf_fail(SHEAF_INVALID,
                          "its format is %" PRIu32 ", which needs a newer Sheaf: version %s reads "
                          "up to format %" PRIu32,
                          head.version, SHEAF_VERSION, present.version);
    if (tail.size != covered)
        return sheaf_fail(SHEAF_INVALID, "cut off or corrupt: it does not end with its size");
    if (tail.checksum != sheaf_checksum(0, file->data, covered))
        return sheaf_fail(SHEAF_INVALID, "corrupt: its checksum does not match");
    *format = head.version;
    *out = (sheaf_string){file->data + sizeof head, covered - sizeof head};
    return SHEAF_OK;
}

static sheaf_status decode_type(sheaf_string *unread, sheaf_type **out) {
    sheaf_string json;
    SHEAF_TRY(sheaf_decode_string(unread, &json));
    char *terminated = sheaf_text_copy(json.bytes, json.size);
    sheaf_status status = terminated ? sheaf_type_from_json(terminated, out) : sheaf_no_memory();
    sheaf_release(terminated);
    return status;
}

static sheaf_status decode(sheaf_string unread, sheaf_value **out) {
    sheaf_type *type = NULL;
    sheaf_value *value = NULL;
    SHEAF_TRY(decode_type(&unread, &type));
    sheaf_status status = sheaf_decode_value(&unread, type, &value);
    sheaf_release(type);
    if (!status && unread.size)
        status = sheaf_fail(SHEAF_INVALID, "%zu bytes follow its value", unread.size);
    return sheaf_value_finish(value, status, out);
}

sheaf_status sheaf_checkpoint_read(const char *path, uint32_t *format, sheaf_value **out) {
    sheaf_bytes *file;
    sheaf_string body = {0};
    SHEAF_TRY(sheaf_file_read(path, &file));
    sheaf_status status = unwrap(file, format, &body);
    if (!status)
        status = decode(body, out);
    sheaf_release(file);
    return sheaf_annotate(status, "%s", path);
}
