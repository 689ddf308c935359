/* What the lines of metrics.jsonl say, in memory that does not grow with the rounds. */
#ifndef SHEAF_JOBS_REPORT_HISTORY_H
#define SHEAF_JOBS_REPORT_HISTORY_H

#include <jansson.h>

#include "base/text.h"
#include "sheaf/type.h"

#define SHEAF_MAX_POINTS 400 /* of a curve; a longer run has several rounds in each */
#define SHEAF_MAX_SERIES 200
#define SHEAF_MAX_NAME 256 /* bytes of a path, which also bounds how deep a line is followed */
#define SHEAF_MAX_LINES 8  /* in a chart; a longer array of numbers is shown as a spread */

/* A metric over some rounds that are next to each other. */
typedef struct sheaf_point {
    size_t count, not_finite; /* of rounds; the rest is over the finite ones */
    double round, mean, least, most;
} sheaf_point;

typedef struct sheaf_sample {
    double value;
    const json_t *client; /* its item in a list of clients, or NULL */
    size_t id;            /* of that client */
} sheaf_sample;

/* The leaf of the lines at one path. A leaf in a list has many values a round, and is a spread:
 * its points hold their median and their range. */
typedef struct sheaf_series {
    char *name; /* such as train.loss */
    bool is_spread, varies;
    size_t rounds, not_finite, last_round;
    double last, total;
    json_t *last_line;                  /* of a spread or a text, which point into it */
    const char *text;                   /* NULL for a number */
    SHEAF_VECTOR(sheaf_sample) samples; /* a spread's finite values in its last round, ascending */
    sheaf_point points[];
} sheaf_series;

/* Starts with `rounds` set, and perhaps `ignored`. */
typedef struct sheaf_history {
    size_t rounds, lines;
    const char *const *ignored; /* keys of a line, ending with NULL */
    size_t unreadable;          /* lines */
    bool overflowed;            /* there were more than SHEAF_MAX_SERIES */
    SHEAF_VECTOR(sheaf_series *) series;

    /* The latest confusion matrix of a test, or else of training. No series follows its cells. */
    struct {
        json_t *rows; /* or NULL */
        bool is_test;
        size_t round;
    } confusion;
} sheaf_history;

static inline size_t sheaf_history_points(const sheaf_history *history) {
    return history->rounds < SHEAF_MAX_POINTS ? history->rounds : SHEAF_MAX_POINTS;
}

/* Takes in the next round's line. Anything after the last round is counted to it. */
SHEAF_MUST_USE sheaf_status sheaf_history_add(sheaf_history *history, sheaf_string line);

sheaf_series *sheaf_history_find(const sheaf_history *history, const char *name); /* or NULL */

void sheaf_history_clear(sheaf_history *history);

#endif
