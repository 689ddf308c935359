#include "jobs/output/checkpoint.h"

#include <inttypes.h>
#include <string.h>

#include "actors/lane.h"
#include "jobs/training/value_bytes.h"
#include "learning/models/model_file.h"
#include "sheaf/notation.h"
#include "values/containers.h"
#include "values/fields.h"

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
    SHEAF_TRY(sheaf_expect_storable(value, file.path));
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
    SHEAF_SCOPED char *terminated = sheaf_text_copy(json.bytes, json.size);
    return terminated ? sheaf_type_from_json(terminated, out) : sheaf_no_memory();
}

static sheaf_status decode(sheaf_string unread, sheaf_value **out) {
    SHEAF_SCOPED sheaf_type *type = NULL;
    SHEAF_TRY(decode_type(&unread, &type));
    return sheaf_decode_whole(unread, type, out);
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

static const uint64_t interval_nanoseconds = 1000000000;

static sheaf_status add_parts(const sheaf_saver *saver, sheaf_fields *parts) {
    sheaf_string identity = {saver->identity, strlen(saver->identity)};
    SHEAF_TRY(sheaf_fields_add_scalar(parts, "identity", SHEAF_STR, &identity));
    SHEAF_TRY(sheaf_fields_add_scalar(parts, "data", SHEAF_UINT64, &saver->digest));
    sheaf_value *training;
    SHEAF_TRY(sheaf_snapshot_to_value(saver->snapshot, saver->records, &training));
    return sheaf_fields_take(parts, "training", training);
}

sheaf_status sheaf_saver_take_digest(sheaf_saver *saver) {
    if (!saver->has_digest)
        SHEAF_TRY(sheaf_clients_digest(saver->population, &saver->digest));
    saver->has_digest = true;
    return SHEAF_OK;
}

/* The metrics and the records are made durable first, so that no checkpoint is ahead of them. */
static sheaf_status save(sheaf_saver *saver) {
    sheaf_destination file;
    SHEAF_TRY(sheaf_saver_take_digest(saver));
    SHEAF_TRY(sheaf_metrics_file_sync(&saver->folder->metrics));
    SHEAF_TRY(sheaf_run_folder_file(saver->folder, SHEAF_RUN_RECORDS, &file));
    SHEAF_TRY(sheaf_record_file_begin(saver->records, file));
    sheaf_fields parts = {0};
    SHEAF_SCOPED sheaf_value *whole = NULL;
    SHEAF_TRY(sheaf_fields_finish(&parts, add_parts(saver, &parts), &whole));
    SHEAF_TRY(sheaf_record_file_sync(saver->records));
    SHEAF_TRY(sheaf_run_folder_file(saver->folder, SHEAF_RUN_CHECKPOINT, &file));
    return sheaf_checkpoint_write(file, whole);
}

static void run(void *argument) {
    sheaf_saver *saver = argument;
    pthread_setname_np(pthread_self(), "sheaf-saver");
    saver->status = save(saver);
    sheaf_record_file_end(saver->records, !saver->status);
    sheaf_release(SHEAF_TAKE(saver->snapshot));
    saver->next_due = saver->status ? 0 : uv_hrtime() + interval_nanoseconds;
    atomic_store(&saver->done, true);
}

sheaf_status sheaf_saver_start(sheaf_saver *saver, const sheaf_snapshot *snapshot) {
    saver->snapshot = sheaf_retain(snapshot);
    atomic_store(&saver->done, false);
    sheaf_status status = sheaf_thread_start(&saver->thread, run, saver);
    saver->started = !status;
    if (status)
        sheaf_release(SHEAF_TAKE(saver->snapshot));
    return status;
}

bool sheaf_saver_is_due(const sheaf_saver *saver) {
    return (!saver->started || atomic_load(&saver->done)) && uv_hrtime() >= saver->next_due;
}

sheaf_status sheaf_saver_wait(sheaf_saver *saver) {
    if (!saver->started)
        return SHEAF_OK;
    uv_thread_join(&saver->thread);
    saver->started = false;
    return saver->status;
}

sheaf_status sheaf_saved_read(const char *path, sheaf_saved *out) {
    sheaf_saved saved = {0};
    SHEAF_TRY(sheaf_checkpoint_read(path, &saved.format, &saved.whole));
    saved.snapshot = sheaf_value_field(saved.whole, "training");
    if (saved.snapshot && sheaf_scalar_field(saved.whole, "identity", SHEAF_STR, &saved.identity) &&
        sheaf_scalar_field(saved.whole, "data", SHEAF_UINT64, &saved.digest)) {
        sheaf_scalar_field(saved.whole, "counted", SHEAF_UINT64, &saved.counted);
        *out = saved;
        return SHEAF_OK;
    }
    sheaf_release(saved.whole);
    return sheaf_fail(SHEAF_INVALID, "%s: it is not the checkpoint of a training", path);
}
