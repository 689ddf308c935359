#include "jobs/output/resume.h"

#include <errno.h>
#include <sys/stat.h>

#include "datasets/federated_dataset.h"
#include "jobs/output/job_identity.h"
#include "jobs/training/value_bytes.h"

#define OR_OVERWRITE ", or start afresh with --overwrite"

/* A run keeps the split and the rounding that it began with. */
static sheaf_status match_reading(sheaf_training *training, sheaf_saver *saver,
                                  const sheaf_saved *saved) {
    sheaf_split split;
    bool is_rounded = saved->format == 1;
    SHEAF_TRY(sheaf_split_read(saved->snapshot, "split", &split));
    SHEAF_TRY(sheaf_rounding_read(saved->snapshot, "rounding", &is_rounded));
    SHEAF_TRY(sheaf_training_read_as_before(training, split, is_rounded));
    saver->population = training->dataset->train;
    return SHEAF_OK;
}

/* 1.0's checksum has a folder's files without their words, and arrays with the NaNs that
 * data.missing now takes out. For other data, `out` is left alone. */
static sheaf_status digest_as_in_format_1(const sheaf_training *training, uint64_t *out) {
    const sheaf_data_config *spec = training->job->data;
    const sheaf_client_index *client_index = sheaf_clients_client_index(training->dataset->train);
    if (client_index)
        return sheaf_client_index_digest(client_index, out);
    if (sheaf_source_is_table(&spec->train) ||
        training->dataset->encoding->policy.missing == SHEAF_MISSING_IS_ERROR)
        return SHEAF_OK;
    sheaf_dataset_options options = sheaf_job_dataset_options(training->job);
    options.stack = training->stack;
    options.split = training->dataset->split;
    options.purpose = SHEAF_ONLY_TRAIN;
    options.input_spec.keeps_gaps = true;
    sheaf_input_spec_round(&options.input_spec);
    SHEAF_SCOPED sheaf_federated_dataset *dataset = NULL;
    SHEAF_TRY(sheaf_job_open_dataset(training->job, &options, &dataset));
    return sheaf_clients_digest(dataset->train, out);
}

/* Format 1 has the sites' plain checksums, which they no longer give out. */
static sheaf_status check_data(const sheaf_training *training, sheaf_saver *saver,
                               const sheaf_saved *saved) {
    const sheaf_job *job = training->job;
    if (saved->format == 1 && job->data->sites)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_saver_take_digest(saver));
    uint64_t digest = saver->digest;
    if (digest != saved->digest && saved->format == 1)
        SHEAF_TRY(digest_as_in_format_1(training, &digest));
    if (digest == saved->digest)
        return SHEAF_OK;
    bool blames_charset =
        saved->format == 1 && sheaf_dialect_differs_from_1_0(&job->data->train.dialect);
    return sheaf_advise(
        sheaf_fail(SHEAF_INVALID,
                   "%s: data.train: the examples have changed since the checkpoint%s", job->file,
                   job->data->sites ? ", or a site has lost its site.key" : ""),
        blames_charset ? SHEAF_CHARSET_OF_1_0 OR_OVERWRITE : "put the old ones back" OR_OVERWRITE);
}

static sheaf_status restore(sheaf_training *training, sheaf_saver *saver,
                            const sheaf_saved *saved) {
    const sheaf_job *job = training->job;
    SHEAF_TRY(sheaf_advise(
        sheaf_refuse_changes(training, saver->identity, saved->identity, saver->folder),
        "undo the change to resume" OR_OVERWRITE));
    SHEAF_TRY(match_reading(training, saver, saved));
    SHEAF_TRY(check_data(training, saver, saved));
    SHEAF_TRY(sheaf_advise(
        sheaf_annotate(sheaf_training_restore(training, saved->snapshot, saver->records), "%s",
                       saver->folder->paths[SHEAF_RUN_CHECKPOINT]),
        "put the checkpoint of this job in its place" OR_OVERWRITE));
    if (training->finished <= job->rounds)
        return SHEAF_OK;
    return sheaf_advise(sheaf_fail(SHEAF_INVALID,
                                   "%s: rounds: %zu, but the checkpoint is of round %zu", job->file,
                                   job->rounds, training->finished),
                        "ask for at least as many" OR_OVERWRITE);
}

typedef struct line_counts {
    size_t wanted, kept, dropped; /* lines */
    uint64_t kept_bytes;
    uint32_t dropped_checksum;
} line_counts;

/* Even part of a line counts as dropped, for it may have told something of its round. */
static sheaf_status count_line(void *state, sheaf_string line) {
    line_counts *lines = state;
    if (lines->kept < lines->wanted && line.bytes[line.size - 1] == '\n') {
        lines->kept++;
        lines->kept_bytes += line.size;
    } else {
        lines->dropped++;
        lines->dropped_checksum = sheaf_checksum(lines->dropped_checksum, line.bytes, line.size);
    }
    return SHEAF_OK;
}

/* The file `releases` has every round that was started. Where it is missing, as after version 1.0,
 * the lines past the checkpoint tell of those that were finished. */
static sheaf_status count_releases(sheaf_training *training, const sheaf_run_folder *folder,
                                   const sheaf_saved *saved, const line_counts *lines) {
    size_t started;
    SHEAF_TRY(sheaf_advise(sheaf_run_folder_read_releases(folder, &started),
                           "put a copy that opens in its place" OR_OVERWRITE));
    uint64_t tail = (uint64_t)lines->dropped << 32 | lines->dropped_checksum;
    if (!started && tail != saved->counted)
        training->releases += lines->dropped;
    if (started > training->releases)
        training->releases = started;
    if (saved->format == 1 && training->budget.sampling.is_fixed_size)
        training->unsampled = training->releases; /* the seed chose those cohorts */
    return SHEAF_OK;
}

static sheaf_status cut_back(sheaf_training *training, const sheaf_run_folder *folder,
                             const sheaf_saved *saved, uint64_t *kept_bytes) {
    line_counts lines = {.wanted = training->finished};
    SHEAF_TRY(sheaf_metrics_file_read(&folder->metrics, count_line, &lines));
    if (lines.kept < lines.wanted)
        return sheaf_advise(
            sheaf_fail(SHEAF_INVALID,
                       "%s: it has %zu whole lines, but the checkpoint is of round %zu",
                       folder->metrics.path, lines.kept, lines.wanted),
            "put the whole file back" OR_OVERWRITE);
    *kept_bytes = lines.kept_bytes;
    return sheaf_privacy_budget_has_fresh_noise(&training->budget)
               ? count_releases(training, folder, saved, &lines)
               : SHEAF_OK;
}

sheaf_status sheaf_resume(sheaf_training *training, sheaf_saver *saver, uint64_t *kept_bytes) {
    const char *path = saver->folder->paths[SHEAF_RUN_CHECKPOINT];
    struct stat facts;
    sheaf_saved saved = {0};
    if (lstat(path, &facts) && errno == ENOENT)
        return cut_back(training, saver->folder, &saved, kept_bytes);
    SHEAF_TRY(sheaf_advise(sheaf_saved_read(path, &saved),
                           "put a copy that opens in its place" OR_OVERWRITE));
    sheaf_status status = restore(training, saver, &saved);
    sheaf_release(saved.whole);
    return status ? status : cut_back(training, saver->folder, &saved, kept_bytes);
}
