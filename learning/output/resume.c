#include "learning/output/resume.h"

#include <errno.h>
#include <sys/stat.h>

#include "learning/advice.h"
#include "learning/output/changes.h"
#include "learning/output/encoding.h"

#define OR_AFRESH ", or start afresh with --overwrite"

bool sheaf_has_fresh_noise(const sheaf_job *job) {
    const sheaf_gaussian *mechanism = sheaf_recipe_privacy(&job->recipe);
    return mechanism && !mechanism->seeded;
}

static sheaf_status check_data(const sheaf_job *job, sheaf_saver *saver, const sheaf_saved *saved) {
    SHEAF_TRY(sheaf_saver_take_digest(saver));
    if (saver->digest == saved->digest)
        return SHEAF_OK;
    return sheaf_advise(sheaf_fail(SHEAF_INVALID,
                                   "%s: data.train: the examples have changed since the checkpoint",
                                   job->file),
                        "put the old ones back" OR_AFRESH);
}

static sheaf_status restore(sheaf_training *training, sheaf_saver *saver, const char *model,
                            const sheaf_saved *saved) {
    const sheaf_job *job = training->job;
    SHEAF_TRY(sheaf_advise(sheaf_refuse_changes(training, saver->identity, saved->identity, model),
                           "undo the change to resume" OR_AFRESH));
    SHEAF_TRY(check_data(job, saver, saved));
    SHEAF_TRY(sheaf_advise(
        sheaf_annotate(sheaf_training_restore(training, saved->snapshot), "%s", saver->path),
        "put the checkpoint of this job in its place" OR_AFRESH));
    if (training->finished <= job->rounds)
        return SHEAF_OK;
    return sheaf_advise(sheaf_fail(SHEAF_INVALID,
                                   "%s: rounds: %zu, but the checkpoint is of round %zu", job->file,
                                   job->rounds, training->finished),
                        "ask for at least as many" OR_AFRESH);
}

typedef struct division {
    size_t wanted, kept, dropped; /* lines */
    uint64_t kept_bytes;
    uint32_t dropped_checksum;
} division;

/* Even part of a line counts as dropped, for it may have told something of its round. */
static sheaf_status divide(void *state, sheaf_string line) {
    division *division = state;
    if (division->kept < division->wanted && line.bytes[line.size - 1] == '\n') {
        division->kept++;
        division->kept_bytes += line.size;
    } else {
        division->dropped++;
        division->dropped_checksum =
            sheaf_checksum(division->dropped_checksum, line.bytes, line.size);
    }
    return SHEAF_OK;
}

/* A run that resumes notes the tail in a checkpoint before it cuts it off. If it is killed between
 * the two, the next one finds a tail that has been `counted` already. */
static sheaf_status cut_back(sheaf_training *training, const sheaf_journal *journal,
                             uint64_t counted, sheaf_cut *out) {
    division division = {.wanted = training->finished};
    SHEAF_TRY(sheaf_journal_read(journal, divide, &division));
    if (division.kept < division.wanted)
        return sheaf_advise(
            sheaf_fail(SHEAF_INVALID,
                       "%s: it has %zu whole lines, but the checkpoint is of round %zu",
                       journal->path, division.kept, division.wanted),
            "put the whole file back" OR_AFRESH);
    *out = (sheaf_cut){division.kept_bytes,
                       (uint64_t)division.dropped << 32 | division.dropped_checksum};
    if (out->tail != counted && sheaf_has_fresh_noise(training->job))
        training->releases += division.dropped;
    return SHEAF_OK;
}

sheaf_status sheaf_resume(sheaf_training *training, sheaf_saver *saver, const char *model,
                          sheaf_cut *out) {
    struct stat facts;
    sheaf_saved saved = {0};
    if (lstat(saver->path, &facts) && errno == ENOENT)
        return cut_back(training, saver->journal, 0, out);
    SHEAF_TRY(sheaf_advise(sheaf_saved_read(saver->path, &saved),
                           "put a copy that opens in its place" OR_AFRESH));
    sheaf_status status = restore(training, saver, model, &saved);
    sheaf_release(saved.whole);
    return status ? status : cut_back(training, saver->journal, saved.counted, out);
}
