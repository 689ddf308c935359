/* Telling whoever watches stderr how a training goes: one line that is redrawn on a terminal, and
 * else a few plain ones. */
#ifndef SHEAF_CLI_PROGRESS_H
#define SHEAF_CLI_PROGRESS_H

#include "sheaf/value.h"

typedef struct sheaf_progress {
    size_t rounds, finished;
    size_t resumed;    /* rounds that were finished before this process */
    size_t idle;       /* rounds that kept no client */
    size_t dropped;    /* clients, over all rounds */
    size_t tested;     /* the round that `test` is of */
    sheaf_value *lost; /* the children that the last round did without, or NULL */
    char train[64], test[64], privacy[80];
    double started, shown;
    double majority; /* its share of the test labels */
    bool on_terminal, warned, has_majority;
} sheaf_progress;

sheaf_progress sheaf_progress_start(size_t resumed, size_t rounds);

/* `line` is what sheaf_output_next gave, and `lost` what sheaf_training_lost did. */
void sheaf_progress_advance(sheaf_progress *progress, const sheaf_value *line,
                            const sheaf_value *lost);

/* Call it after the last round. It leaves a terminal's line empty for whatever is printed next. */
void sheaf_progress_stop(sheaf_progress *progress);

/* `best` is what sheaf_training_best gave. */
void sheaf_progress_summarize(const sheaf_progress *progress, const sheaf_value *best,
                              const char *folder);

#endif
