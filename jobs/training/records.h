/* Values that a checkpoint writes once, to a file beside it, and afterwards only refers to. Once
 * written they may leave memory. See docs/checkpoints.md.
 *
 * The file is only written while a checkpoint is, and only where the last one refers to nothing. So
 * whenever a process dies, the checkpoint that it leaves finds all its records. */
#ifndef SHEAF_JOBS_TRAINING_RECORDS_H
#define SHEAF_JOBS_TRAINING_RECORDS_H

#include "serialization/file.h"
#include "values/value.h"

/* Fewer bytes than this stay in the checkpoint itself, so that a small run has just one file. */
#define SHEAF_MOST_INLINE_BYTES (1 << 20)

/* An object. */
typedef struct sheaf_record_file sheaf_record_file;

typedef struct sheaf_extent {
    uint64_t offset, size;
} sheaf_extent;

/* An object. While a checkpoint is being written, `value` must stay as it is, and the fields after
 * `bytes` may be read only if it is NULL. */
typedef struct sheaf_state_record {
    sheaf_value *value;      /* NULL once it has left memory */
    uint64_t bytes;          /* that it takes there */
    sheaf_record_file *file; /* NULL until it has been written */
    sheaf_extent extent;
    uint32_t checksum;
} sheaf_state_record;

SHEAF_MUST_USE sheaf_status sheaf_state_record_create(const sheaf_value *value,
                                                      sheaf_state_record **out);

/* Blocks if it has left memory, and does not bring it back. */
SHEAF_MUST_USE sheaf_status sheaf_state_record_read(const sheaf_state_record *record,
                                                    const sheaf_type *type, sheaf_value **out);

/* Touches no file yet. */
SHEAF_MUST_USE sheaf_status sheaf_record_file_create(const char *path, sheaf_record_file **out);

/* Starts a checkpoint. `destination` is where to make the file, should it be needed. */
SHEAF_MUST_USE sheaf_status sheaf_record_file_begin(sheaf_record_file *file,
                                                    sheaf_destination destination);

/* What the checkpoint holds for a list of records of one type, some of which may be NULL: the
 * sequence <id=int64, state> of their indexes and values, or the uint64[?,4] of their indexes,
 * offsets, sizes and checksums. It writes those that it must. Without a `file` it is the first, and
 * all must be in memory. */
SHEAF_MUST_USE sheaf_status sheaf_records_to_value(const sheaf_list *records,
                                                   const sheaf_type *type, sheaf_record_file *file,
                                                   sheaf_value **out);

/* Makes them durable, which must come before the checkpoint is written. */
SHEAF_MUST_USE sheaf_status sheaf_record_file_sync(sheaf_record_file *file);

/* Unless the checkpoint `is_written`, the records and the file are again as they were. */
void sheaf_record_file_end(sheaf_record_file *file, bool is_written);

/* Fills an empty list from what a checkpoint holds. Each record is checked, but those in the file
 * stay there. */
SHEAF_MUST_USE sheaf_status sheaf_records_from_value(const sheaf_value *value,
                                                     const sheaf_type *type,
                                                     sheaf_record_file *file, sheaf_list *records);

#endif
