#include "cli/progress.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum {
    PLAIN_LINES = 4, /* the parts of a run, between which a log gets a line */
    DEFAULT_COLUMNS = 80
};

static const double redraw_seconds = 0.1, plain_silence_seconds = 60;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

typedef struct duration {
    char text[48];
} duration;

static duration spell_duration(double seconds) {
    duration spelled;
    long whole = lround(seconds);
    if (whole < 60)
        snprintf(spelled.text, sizeof spelled.text, "%.*f s", seconds < 10, seconds);
    else if (whole < 3600)
        snprintf(spelled.text, sizeof spelled.text, "%ld min %02ld s", whole / 60, whole % 60);
    else
        snprintf(spelled.text, sizeof spelled.text, "%ld h %02ld min", whole / 3600,
                 whole / 60 % 60);
    return spelled;
}

static double metric(const sheaf_value *scalar) {
    return *(const float *)sheaf_tensor_elements(scalar);
}

static void note_metrics(sheaf_progress *progress, const sheaf_value *line) {
    const sheaf_value *loss = sheaf_value_field(sheaf_value_field(line, "train"), "loss");
    if (loss)
        snprintf(progress->train, sizeof progress->train, ", train loss %.4g", metric(loss));
    const sheaf_value *test = sheaf_value_field(line, "test");
    if (!test)
        return;
    const sheaf_value *accuracy = sheaf_value_field(test, "accuracy");
    progress->tested = progress->finished;
    if (accuracy)
        snprintf(progress->test, sizeof progress->test, ", test accuracy %.2f%%",
                 100 * metric(accuracy));
    else
        snprintf(progress->test, sizeof progress->test, ", test loss %.4g",
                 metric(sheaf_value_field(test, "loss")));
}

static int terminal_columns(void) {
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col
                                                                       : DEFAULT_COLUMNS;
}

static void show(sheaf_progress *progress) {
    char line[256];
    progress->shown = now();
    double pace = (progress->shown - progress->started) / (double)progress->finished;
    snprintf(line, sizeof line, "round %zu/%zu, %s left%s%s", progress->finished, progress->rounds,
             spell_duration(pace * (double)(progress->rounds - progress->finished)).text,
             progress->train, progress->test);
    if (progress->on_terminal) /* a line that wrapped could not be redrawn */
        fprintf(stderr, "\r%.*s\033[K", terminal_columns() - 1, line);
    else
        fprintf(stderr, "%s\n", line);
    fflush(stderr);
}

static bool is_due(const sheaf_progress *progress) {
    double silence = now() - progress->shown;
    if (progress->on_terminal)
        return progress->finished == 1 || silence >= redraw_seconds;
    size_t every = progress->rounds / PLAIN_LINES + 1;
    return (every > 1 && progress->finished % every == 0) || silence >= plain_silence_seconds;
}

sheaf_progress sheaf_progress_start(size_t rounds) {
    const char *terminal = getenv("TERM");
    return (sheaf_progress){
        .rounds = rounds,
        .started = now(),
        .shown = now(),
        .on_terminal = isatty(STDERR_FILENO) && !(terminal && !strcmp(terminal, "dumb")),
    };
}

void sheaf_progress_advance(sheaf_progress *progress, const sheaf_value *line) {
    progress->finished++;
    progress->dropped +=
        (size_t) * (const int64_t *)sheaf_tensor_elements(sheaf_value_field(line, "dropped"));
    note_metrics(progress, line);
    bool idle = !sheaf_value_field(sheaf_value_field(line, "train"), "loss");
    if (idle && !progress->idle++) {
        sheaf_progress_erase(progress);
        fprintf(stderr,
                "round %zu changed nothing: no client had both examples and a finite update\n",
                progress->finished);
    }
    if (is_due(progress))
        show(progress);
}

void sheaf_progress_erase(const sheaf_progress *progress) {
    if (progress->on_terminal)
        fputs("\r\033[K", stderr);
}

static const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

void sheaf_progress_summarize(const sheaf_progress *progress, const char *folder) {
    fprintf(stderr, "trained %zu round%s in %s", progress->finished, plural(progress->finished),
            spell_duration(now() - progress->started).text);
    if (progress->idle)
        fprintf(stderr, " (%zu changed nothing)", progress->idle);
    if (progress->dropped)
        fprintf(stderr, ", %zu client%s dropped", progress->dropped, plural(progress->dropped));
    fprintf(stderr, "%s%s", progress->train, progress->test);
    if (progress->tested && progress->tested < progress->finished)
        fprintf(stderr, " at round %zu", progress->tested);
    fprintf(stderr, "; wrote %s\n", folder);
}
