#include "jobs/output/saver.h"

#include <string.h>

#include "actors/lane.h"
#include "jobs/output/checkpoint.h"
#include "values/fields.h"
#include "values/shorthand.h"

static const uint64_t rest_nanoseconds = 1000000000;

static sheaf_status add_parts(const sheaf_saver *saver, sheaf_fields *parts) {
    sheaf_string identity = {saver->identity, strlen(saver->identity)};
    SHEAF_TRY(sheaf_fields_add_scalar(parts, "identity", SHEAF_STR, &identity));
    SHEAF_TRY(sheaf_fields_add_scalar(parts, "data", SHEAF_UINT64, &saver->digest));
    return sheaf_fields_take(parts, "training", sheaf_retain(saver->snapshot));
}

sheaf_status sheaf_saver_take_digest(sheaf_saver *saver) {
    if (!saver->has_digest)
        SHEAF_TRY(sheaf_population_digest(saver->population, &saver->digest));
    saver->has_digest = true;
    return SHEAF_OK;
}

/* The metrics are made durable first, so that no checkpoint is ahead of them. */
static sheaf_status save(sheaf_saver *saver) {
    sheaf_destination file;
    SHEAF_TRY(sheaf_saver_take_digest(saver));
    SHEAF_TRY(sheaf_journal_sync(&saver->folder->journal));
    SHEAF_TRY(sheaf_run_folder_file(saver->folder, SHEAF_RUN_CHECKPOINT, &file));
    sheaf_fields parts = {0};
    sheaf_value *whole = NULL;
    SHEAF_TRY(sheaf_fields_finish(&parts, add_parts(saver, &parts), &whole));
    sheaf_status status = sheaf_checkpoint_write(file, whole);
    sheaf_release(whole);
    return status;
}

static void run(void *argument) {
    sheaf_saver *saver = argument;
    pthread_setname_np(pthread_self(), "sheaf-saver");
    saver->status = save(saver);
    sheaf_values_clear(&saver->snapshot, 1);
    saver->rested = saver->status ? 0 : uv_hrtime() + rest_nanoseconds;
    atomic_store(&saver->done, true);
}

sheaf_status sheaf_saver_start(sheaf_saver *saver, const sheaf_value *snapshot) {
    saver->snapshot = sheaf_retain(snapshot);
    atomic_store(&saver->done, false);
    sheaf_status status = sheaf_thread_start(&saver->thread, run, saver);
    saver->started = !status;
    if (status)
        sheaf_values_clear(&saver->snapshot, 1);
    return status;
}

bool sheaf_saver_is_due(const sheaf_saver *saver) {
    return (!saver->started || atomic_load(&saver->done)) && uv_hrtime() >= saver->rested;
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
