/* Bringing a new training to where an earlier run's checkpoint left off. This changes no file. */
#ifndef SHEAF_LEARNING_OUTPUT_RESUME_H
#define SHEAF_LEARNING_OUTPUT_RESUME_H

#include "learning/output/saver.h"
#include "learning/training/training.h"

/* Whether running a round again would release something new. */
bool sheaf_has_fresh_noise(const sheaf_job *job);

/* How the journal divides into the lines that stay, and those of rounds that will run again. */
typedef struct sheaf_cut {
    uint64_t kept_bytes;
    uint64_t tail; /* a checksum of the rest, or 0 if there is none */
} sheaf_cut;

/* Restores the checkpoint that `saver` would replace, if there is one. If a replay has fresh noise,
 * the rounds past the cut are added to the training's releases. `model` is the run's own file. */
SHEAF_MUST_USE sheaf_status sheaf_resume(sheaf_training *training, sheaf_saver *saver,
                                         const char *model, sheaf_cut *out);

#endif
