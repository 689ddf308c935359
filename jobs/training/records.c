#include "jobs/training/records.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/training/value_bytes.h"
#include "serialization/json/document.h"
#include "values/containers.h"

typedef SHEAF_VECTOR(sheaf_extent) extent_vector;

typedef struct row {
    uint64_t index, offset, size, checksum;
} row;

enum {
    ROW_WORDS = sizeof(row) / sizeof(uint64_t)
};

struct sheaf_record_file {
    char *path;
    int descriptor;     /* or -1 */
    extent_vector kept; /* what the last checkpoint refers to */

    /* While the next is being written. */
    sheaf_destination destination;
    extent_vector referred, gaps;
    size_t next_gap;
    uint64_t too_large; /* for any gap from there on */
    uint64_t end;       /* of all that is kept or written */
    uint64_t position;  /* at which the encoder goes on */
    sheaf_encoder encoder;
    SHEAF_VECTOR(sheaf_state_record *) written; /* borrowed */
};

static void destroy_record(void *object) {
    sheaf_state_record *record = object;
    sheaf_release(record->value);
    sheaf_release(record->file);
}

sheaf_status sheaf_state_record_create(const sheaf_value *value, sheaf_state_record **out) {
    sheaf_state_record *record = sheaf_object_create(sizeof *record, destroy_record);
    if (!record)
        return sheaf_no_memory();
    record->value = sheaf_retain(value);
    record->bytes = sheaf_value_bytes(value);
    *out = record;
    return SHEAF_OK;
}

static sheaf_status read_extent(const sheaf_record_file *file, const sheaf_state_record *record,
                                sheaf_bytes *bytes) {
    size_t done = 0;
    for (ssize_t got = 1; got && done < bytes->size; done += got < 0 ? 0 : (size_t)got) {
        got = pread(file->descriptor, bytes->data + done, bytes->size - done,
                    (off_t)(record->extent.offset + done));
        if (got < 0 && errno != EINTR)
            return sheaf_file_error(SHEAF_INVALID, file->path, errno);
    }
    if (done == bytes->size && sheaf_checksum(0, bytes->data, done) == record->checksum)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "%s: corrupt, or of another checkpoint: the checksum at byte %" PRIu64
                      " does not match",
                      file->path, record->extent.offset);
}

sheaf_status sheaf_state_record_read(const sheaf_state_record *record, const sheaf_type *type,
                                     sheaf_value **out) {
    if (record->value) {
        *out = sheaf_retain(record->value);
        return SHEAF_OK;
    }
    SHEAF_SCOPED sheaf_bytes *bytes = sheaf_bytes_create(record->extent.size);
    if (!bytes)
        return sheaf_no_memory();
    const char *path = record->file->path;
    SHEAF_TRY(read_extent(record->file, record, bytes));
    return sheaf_annotate(sheaf_decode_whole((sheaf_string){bytes->data, bytes->size}, type, out),
                          "%s", path);
}

static void destroy_file(void *object) {
    sheaf_record_file *file = object;
    if (file->descriptor >= 0)
        close(file->descriptor);
    sheaf_free(file->kept.items);
    sheaf_free(file->referred.items);
    sheaf_free(file->gaps.items);
    sheaf_free(file->written.items);
    sheaf_release(file->path);
}

sheaf_status sheaf_record_file_create(const char *path, sheaf_record_file **out) {
    SHEAF_SCOPED sheaf_record_file *file = sheaf_object_create(sizeof *file, destroy_file);
    if (!file)
        return sheaf_no_memory();
    file->descriptor = -1;
    file->path = sheaf_text_copy(path, strlen(path));
    if (!file->path)
        return sheaf_no_memory();
    *out = SHEAF_TAKE(file);
    return SHEAF_OK;
}

static int by_offset(const void *a, const void *b) {
    uint64_t first = ((const sheaf_extent *)a)->offset, second = ((const sheaf_extent *)b)->offset;
    return (first > second) - (first < second);
}

static uint64_t end_after(uint64_t end, sheaf_extent extent) {
    return end > extent.offset + extent.size ? end : extent.offset + extent.size;
}

sheaf_status sheaf_record_file_begin(sheaf_record_file *file, sheaf_destination destination) {
    file->destination = destination;
    file->referred.count = file->gaps.count = file->next_gap = file->end = 0;
    file->too_large = file->position = UINT64_MAX;
    file->encoder = (sheaf_encoder){.descriptor = file->descriptor};
    if (file->kept.count)
        qsort(file->kept.items, file->kept.count, sizeof(sheaf_extent), by_offset);
    for (size_t i = 0; i < file->kept.count; i++) {
        sheaf_extent next = file->kept.items[i], gap = {file->end, next.offset - file->end};
        if (next.offset > file->end)
            SHEAF_TRY(SHEAF_PUSH(&file->gaps, gap));
        file->end = end_after(file->end, next);
    }
    return SHEAF_OK;
}

/* The search never goes back, so that it takes linear time for all of a checkpoint's records. */
static uint64_t find_room(sheaf_record_file *file, uint64_t size) {
    for (size_t i = file->next_gap; size < file->too_large && i < file->gaps.count; i++) {
        sheaf_extent *gap = &file->gaps.items[i];
        if (gap->size < size)
            continue;
        file->next_gap = i;
        *gap = (sheaf_extent){gap->offset + size, gap->size - size};
        return gap->offset - size;
    }
    file->too_large = size < file->too_large ? size : file->too_large;
    file->end += size;
    return file->end - size;
}

static sheaf_status failure_of(const sheaf_record_file *file, int number) {
    return number ? sheaf_file_error(SHEAF_FAILED, file->path, number) : SHEAF_OK;
}

static sheaf_status make_file(sheaf_record_file *file) {
    sheaf_destination place = file->destination;
    SHEAF_TRY(sheaf_file_write(place, "", 0));
    file->descriptor = openat(place.folder, place.path + place.start, O_RDWR | O_CLOEXEC);
    file->encoder.descriptor = file->descriptor;
    return failure_of(file, file->descriptor < 0 ? errno : 0);
}

static sheaf_status write_record(sheaf_record_file *file, sheaf_state_record *record,
                                 const sheaf_type *type) {
    sheaf_encoder *encoder = &file->encoder;
    SHEAF_TRY(sheaf_expect_storable(record->value, file->path));
    SHEAF_TRY(file->descriptor < 0 ? make_file(file) : SHEAF_OK);
    SHEAF_TRY(SHEAF_PUSH(&file->written, record));
    uint64_t size = sheaf_encoded_size(record->value, type), offset = find_room(file, size);
    if (offset != file->position) {
        SHEAF_TRY(failure_of(file, sheaf_encoder_flush(encoder)));
        SHEAF_TRY(
            failure_of(file, lseek(file->descriptor, (off_t)offset, SEEK_SET) < 0 ? errno : 0));
    }
    encoder->checksum = 0;
    sheaf_encode_value(encoder, record->value, type);
    file->position = offset + size;
    sheaf_release(record->file);
    record->file = sheaf_retain(file);
    record->extent = (sheaf_extent){offset, size};
    record->checksum = encoder->checksum;
    return failure_of(file, encoder->failure);
}

static sheaf_status to_rows(const sheaf_list *records, size_t count, const sheaf_type *type,
                            sheaf_record_file *file, sheaf_value **out) {
    SHEAF_SCOPED sheaf_value *rows = NULL;
    SHEAF_TRY(sheaf_tensor_create(SHEAF_UINT64, 2, (int64_t[]){(int64_t)count, ROW_WORDS}, &rows));
    row *next = rows->tensor.elements;
    for (size_t i = 0; i < records->count; i++) {
        sheaf_state_record *record = records->items[i];
        if (!record)
            continue;
        if (record->file != file)
            SHEAF_TRY(write_record(file, record, type));
        SHEAF_TRY(SHEAF_PUSH(&file->referred, record->extent));
        *next++ = (row){i, record->extent.offset, record->extent.size, record->checksum};
    }
    *out = SHEAF_TAKE(rows);
    return SHEAF_OK;
}

static sheaf_status make_entry_type(const sheaf_type *type, sheaf_type **out) {
    SHEAF_SCOPED sheaf_type *id = NULL;
    SHEAF_TRY(sheaf_type_tensor(SHEAF_INT64, 0, NULL, &id));
    return sheaf_type_struct(2, SHEAF_WORDS("id", "state"),
                             (sheaf_type *[]){id, (sheaf_type *)type}, out);
}

static sheaf_status to_entries(const sheaf_list *records, size_t count, const sheaf_type *type,
                               sheaf_value **out) {
    SHEAF_SCOPED sheaf_type *entry_type = NULL;
    SHEAF_SCOPED sheaf_list *entries = sheaf_list_create(count);
    SHEAF_TRY(entries ? make_entry_type(type, &entry_type) : sheaf_no_memory());
    for (size_t i = 0, used = 0; used < count; i++) {
        SHEAF_SCOPED sheaf_value *id = NULL;
        const sheaf_state_record *record = records->items[i];
        sheaf_value *entry;
        if (!record)
            continue;
        SHEAF_TRY(sheaf_value_tensor(SHEAF_INT64, 0, NULL, &(int64_t){(int64_t)i}, &id));
        SHEAF_TRY(sheaf_value_struct_with(2, entry_type->fields.names,
                                          (sheaf_value *[]){id, record->value}, &entry));
        entries->items[used++] = entry;
    }
    return sheaf_sequence_list(entry_type, entries, 0, count, out);
}

sheaf_status sheaf_records_to_value(const sheaf_list *records, const sheaf_type *type,
                                    sheaf_record_file *file, sheaf_value **out) {
    size_t count = 0;
    uint64_t bytes = 0;
    bool is_begun = false;
    for (size_t i = 0; i < records->count; i++) {
        const sheaf_state_record *record = records->items[i];
        count += record != NULL;
        bytes += record ? record->bytes : 0;
        is_begun |= record && record->file == file;
    }
    return file && (is_begun || bytes > SHEAF_MOST_INLINE_BYTES)
               ? to_rows(records, count, type, file, out)
               : to_entries(records, count, type, out);
}

sheaf_status sheaf_record_file_sync(sheaf_record_file *file) {
    struct stat facts;
    if (file->descriptor < 0)
        return SHEAF_OK;
    SHEAF_TRY(failure_of(file, sheaf_encoder_flush(&file->encoder)));
    if (!fstat(file->descriptor, &facts) && !facts.st_nlink)
        return sheaf_fail(SHEAF_FAILED, "%s was removed or replaced during the run", file->path);
    return failure_of(file, file->written.count && fdatasync(file->descriptor) ? errno : 0);
}

void sheaf_record_file_end(sheaf_record_file *file, bool is_written) {
    for (size_t i = 0; !is_written && i < file->written.count; i++)
        sheaf_release(SHEAF_TAKE(file->written.items[i]->file));
    file->written.count = 0;
    if (is_written) {
        extent_vector spare = file->kept;
        file->kept = file->referred;
        file->referred = spare;
    }
    uint64_t end = 0;
    for (size_t i = 0; i < file->kept.count; i++)
        end = end_after(end, file->kept.items[i]);
    /* This only gives room back, so it may fail. */
    if (file->descriptor >= 0 && ftruncate(file->descriptor, (off_t)end))
        return;
}

static sheaf_status add_record(sheaf_list *records, uint64_t index,
                               const sheaf_state_record *record) {
    if (index >= records->count)
        return sheaf_fail(SHEAF_INVALID, "there is no client %" PRId64 " that keeps a state",
                          (int64_t)index);
    sheaf_release(records->items[index]);
    records->items[index] = sheaf_retain(record);
    return SHEAF_OK;
}

static sheaf_status from_rows(const row *rows, size_t count, const sheaf_type *type,
                              sheaf_record_file *file, sheaf_list *records) {
    struct stat facts;
    if (file->descriptor < 0)
        file->descriptor = open(file->path, O_RDWR | O_CLOEXEC);
    if (file->descriptor < 0 || fstat(file->descriptor, &facts))
        return sheaf_file_error(SHEAF_INVALID, file->path, errno);
    uint64_t size = (uint64_t)facts.st_size;
    for (const row *next = rows; next < rows + count; next++) {
        SHEAF_SCOPED sheaf_value *checked = NULL;
        if (next->size > size || next->offset > size - next->size)
            return sheaf_fail(SHEAF_INVALID,
                              "%s: cut off after %" PRIu64 " bytes, or of another checkpoint",
                              file->path, size);
        SHEAF_SCOPED sheaf_state_record *record =
            sheaf_object_create(sizeof *record, destroy_record);
        if (!record)
            return sheaf_no_memory();
        *record = (sheaf_state_record){NULL,
                                       next->size,
                                       sheaf_retain(file),
                                       {next->offset, next->size},
                                       (uint32_t)next->checksum};
        SHEAF_TRY(sheaf_state_record_read(record, type, &checked));
        SHEAF_TRY(SHEAF_PUSH(&file->kept, record->extent));
        SHEAF_TRY(add_record(records, next->index, record));
    }
    return SHEAF_OK;
}

sheaf_status sheaf_records_from_value(const sheaf_value *value, const sheaf_type *type,
                                      sheaf_record_file *file, sheaf_list *records) {
    if (value->kind == SHEAF_TENSOR && value->tensor.dtype == SHEAF_UINT64 &&
        value->tensor.rank == 2 && value->tensor.sizes[1] == ROW_WORDS)
        return from_rows(value->tensor.elements, value->tensor.count / ROW_WORDS, type, file,
                         records);
    if (!sheaf_sequence_is_list(value))
        return sheaf_fail(SHEAF_INVALID, "expected a sequence of states");
    SHEAF_SCOPED sheaf_type *entry_type = NULL;
    SHEAF_TRY(make_entry_type(type, &entry_type));
    for (size_t i = 0; i < sheaf_value_count(value); i++) {
        const sheaf_value *entry = sheaf_value_item(value, i);
        SHEAF_SCOPED sheaf_value *named = NULL;
        SHEAF_SCOPED sheaf_state_record *record = NULL;
        SHEAF_TRY(sheaf_value_check(entry, entry_type));
        SHEAF_TRY(sheaf_value_named_as(sheaf_value_item(entry, 1), type, &named));
        const uint64_t *id = sheaf_value_elements(sheaf_value_item(entry, 0));
        SHEAF_TRY(sheaf_state_record_create(named, &record));
        SHEAF_TRY(add_record(records, *id, record));
    }
    return SHEAF_OK;
}
