/* Checkpoints: the file, which holds one value with a version and a checksum, and the thread that
 * writes it while the rounds go on. See docs/checkpoints.md. */
#ifndef SHEAF_JOBS_OUTPUT_CHECKPOINT_H
#define SHEAF_JOBS_OUTPUT_CHECKPOINT_H

#include <stdatomic.h>
#include <uv.h>

#include "datasets/clients.h"
#include "jobs/output/folder.h"
#include "jobs/training/snapshot.h"
#include "serialization/file.h"
#include "sheaf/value.h"

/* Replaces the file all at once and durably. `value` is made of tensors, structs and lists, and is
 * not copied on its way. */
SHEAF_MUST_USE sheaf_status sheaf_checkpoint_write(sheaf_destination file,
                                                   const sheaf_value *value);

/* A file that is not whole, or is of a newer format, is SHEAF_INVALID. */
SHEAF_MUST_USE sheaf_status sheaf_checkpoint_read(const char *path, uint32_t *format,
                                                  sheaf_value **out);

/* Writes a run's checkpoints. It borrows the first four fields, which its maker sets; the rest
 * starts as zeros. */
typedef struct sheaf_saver {
    const sheaf_run_folder *folder;
    const char *identity;
    const sheaf_clients *population;
    sheaf_record_file *records;

    bool started; /* `thread` has yet to be joined; it owns all below until it sets `done` */
    uv_thread_t thread;
    atomic_bool done;
    sheaf_snapshot *snapshot;
    bool has_digest;
    uint64_t digest;   /* of the population, which is slow to take and never changes */
    uint64_t next_due; /* the uv_hrtime from which the next one is due */
    sheaf_status status;
} sheaf_saver;

/* Sets `digest`, once. No write may be in progress. */
SHEAF_MUST_USE sheaf_status sheaf_saver_take_digest(sheaf_saver *saver);

/* Starts to write a training's snapshot. No other write may have been started and not waited for.
 */
SHEAF_MUST_USE sheaf_status sheaf_saver_start(sheaf_saver *saver, const sheaf_snapshot *snapshot);

/* Whether no write is in progress, and the last one failed or ended at least a second ago. */
bool sheaf_saver_is_due(const sheaf_saver *saver);

/* Waits for the last write, and gives its status, once. */
SHEAF_MUST_USE sheaf_status sheaf_saver_wait(sheaf_saver *saver);

/* What a checkpoint holds. The parts are borrowed from `whole`, which the caller releases. */
typedef struct sheaf_saved {
    sheaf_value *whole;
    sheaf_string identity;
    uint32_t format;
    uint64_t digest;
    uint64_t counted; /* 0 but in format 1: see docs/checkpoints.md */
    const sheaf_value *snapshot;
} sheaf_saved;

SHEAF_MUST_USE sheaf_status sheaf_saved_read(const char *path, sheaf_saved *out);

#endif
