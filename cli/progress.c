#include "cli/progress.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "cli/print.h"
#include "sheaf/learning.h"

/* The field, if it is a scalar. */
static const sheaf_value *metric_scalar(const sheaf_value *object, const char *name) {
    const sheaf_value *field = object && name ? sheaf_value_field(object, name) : NULL;
    return field && sheaf_value_kind(field) == SHEAF_TENSOR && !sheaf_value_rank(field) ? field
                                                                                        : NULL;
}

/* Whether the field is a `float32`, `float64` or `int64` scalar. */
static bool metric_number(const sheaf_value *object, const char *name, double *out) {
    const sheaf_value *field = metric_scalar(object, name);
    if (!field)
        return false;
    const void *element = sheaf_value_elements(field);
    switch (sheaf_value_dtype(field)) {
    case SHEAF_FLOAT32:
        *out = *(const float *)element;
        return true;
    case SHEAF_FLOAT64:
        *out = *(const double *)element;
        return true;
    case SHEAF_INT64:
        *out = (double)*(const int64_t *)element;
        return true;
    default:
        return false;
    }
}

/* Empty unless the field is a `str` scalar. */
static sheaf_string metric_text(const sheaf_value *object, const char *name) {
    const sheaf_value *field = metric_scalar(object, name);
    bool is_text = field && sheaf_value_dtype(field) == SHEAF_STR;
    return is_text ? *(const sheaf_string *)sheaf_value_elements(field) : (sheaf_string){"", 0};
}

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

static void erase(const sheaf_progress *progress) {
    if (progress->on_terminal)
        fputs("\r\033[K", stderr);
}

/* A line that stays. */
SHEAF_PRINTF(2, 3)
static void announce(const sheaf_progress *progress, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    erase(progress);
    sheaf_print_message("", message);
}

static void note_metrics(sheaf_progress *progress, const sheaf_value *line) {
    const sheaf_value *test = sheaf_value_field(line, "test");
    double metric;
    if (metric_number(sheaf_value_field(line, "train"), "loss", &metric))
        snprintf(progress->train, sizeof progress->train, ", train loss %.4g", metric);
    progress->has_majority |= metric_number(test, "majority_share", &progress->majority);
    if (metric_number(test, "accuracy", &metric))
        snprintf(progress->test, sizeof progress->test, ", test accuracy %.2f%%", 100 * metric);
    else if (metric_number(test, "loss", &metric))
        snprintf(progress->test, sizeof progress->test, ", test loss %.4g", metric);
    else
        return;
    progress->tested = progress->finished;
}

static void note_privacy(sheaf_progress *progress, const sheaf_value *line) {
    const sheaf_value *privacy = sheaf_value_field(line, "privacy");
    sheaf_string unit = metric_text(privacy, "unit"), warning = metric_text(privacy, "warning");
    double epsilon, delta;
    if (metric_number(line, "epsilon", &epsilon) && metric_number(privacy, "delta", &delta))
        snprintf(progress->privacy, sizeof progress->privacy, ", epsilon %.4g per %.*s at delta %g",
                 epsilon, (int)unit.size, unit.bytes, delta);
    if (warning.size && !progress->warned)
        announce(progress, "warning: %.*s", (int)warning.size, warning.bytes);
    progress->warned |= warning.size != 0;
}

/* Says when a child of `composing` is lost, and when it is back. */
static void note_children(sheaf_progress *progress, const sheaf_value *lost) {
    sheaf_value *before = progress->lost;
    for (size_t i = 0; lost && i < sheaf_value_count(lost); i++) {
        const char *child = sheaf_value_name(lost, i);
        sheaf_string cause = metric_text(lost, child);
        if (!metric_scalar(before, child))
            announce(progress, "round %zu: lost child %s: %.*s", progress->finished, child,
                     (int)cause.size, cause.bytes);
    }
    for (size_t i = 0; before && i < sheaf_value_count(before); i++)
        if (!metric_scalar(lost, sheaf_value_name(before, i)))
            announce(progress, "round %zu: no longer missing child %s", progress->finished,
                     sheaf_value_name(before, i));
    progress->lost = sheaf_retain(lost);
    sheaf_release(before);
}

static void note_clients(sheaf_progress *progress, const sheaf_value *line) {
    double clients, dropped;
    if (!metric_number(line, "clients", &clients) || !metric_number(line, "dropped", &dropped))
        return;
    progress->dropped += (size_t)dropped;
    if (dropped == clients && !progress->idle++)
        announce(
            progress, "round %zu changed nothing: no client %s", progress->finished,
            clients == 0 ? "was sampled"
            : progress->lost
                ? "was kept"
                : "was kept; each dropped out, had no examples, had an update "
                  "that is not finite (try a lower learning rate), or was turned away by a stage");
}

static int terminal_columns(void) {
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col
                                                                       : DEFAULT_COLUMNS;
}

static void show(sheaf_progress *progress) {
    char line[320];
    progress->shown = now();
    double pace =
        (progress->shown - progress->started) / (double)(progress->finished - progress->resumed);
    snprintf(line, sizeof line, "round %zu/%zu, %s left%s%s%s", progress->finished,
             progress->rounds,
             spell_duration(pace * (double)(progress->rounds - progress->finished)).text,
             progress->privacy, progress->train, progress->test);
    if (progress->on_terminal) /* a line that wrapped could not be redrawn */
        fprintf(stderr, "\r%.*s\033[K", terminal_columns() - 1, line);
    else
        fprintf(stderr, "%s\n", line);
    fflush(stderr);
}

static bool is_due(const sheaf_progress *progress) {
    double silence = now() - progress->shown;
    if (progress->on_terminal)
        return progress->finished == progress->resumed + 1 || silence >= redraw_seconds;
    size_t every = progress->rounds / PLAIN_LINES + 1;
    return (every > 1 && progress->finished % every == 0) || silence >= plain_silence_seconds;
}

sheaf_progress sheaf_progress_start(size_t resumed, size_t rounds) {
    const char *terminal = getenv("TERM");
    if (resumed)
        fprintf(stderr, "resuming after round %zu\n", resumed);
    return (sheaf_progress){
        .rounds = rounds,
        .finished = resumed,
        .resumed = resumed,
        .started = now(),
        .shown = now(),
        .on_terminal = isatty(STDERR_FILENO) && !(terminal && !strcmp(terminal, "dumb")),
    };
}

void sheaf_progress_advance(sheaf_progress *progress, const sheaf_value *line,
                            const sheaf_value *lost) {
    progress->finished++;
    note_metrics(progress, line);
    note_privacy(progress, line);
    note_children(progress, lost);
    note_clients(progress, line);
    if (is_due(progress))
        show(progress);
}

void sheaf_progress_stop(sheaf_progress *progress) {
    erase(progress);
    sheaf_release(progress->lost);
    progress->lost = NULL;
}

static const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

static bool has_run_out(const sheaf_value *best) {
    const sheaf_value *stops = metric_scalar(best, "stops");
    return stops && *(const bool *)sheaf_value_elements(stops);
}

static void tell_best(const sheaf_value *best) {
    double round, value;
    if (!metric_number(best, "round", &round) || !metric_number(best, "value", &value))
        return;
    if (round > 0)
        fprintf(stderr, "round %.0f tested best, at %.4g; it is in model.best.safetensors\n", round,
                value);
    else
        fputs("no model tested best, since best.metric was never a finite number\n", stderr);
}

void sheaf_progress_summarize(const sheaf_progress *progress, const sheaf_value *best,
                              const char *folder) {
    size_t trained = progress->finished - progress->resumed;
    bool is_short = progress->finished < progress->rounds;
    if (is_short)
        fprintf(stderr, "stopped after round %zu of %zu: %s\n", progress->finished,
                progress->rounds,
                has_run_out(best) ? "no better model came within best.patience"
                                  : "another would pass the target epsilon, since rounds that were "
                                    "abandoned or run again count too");
    tell_best(best);
    if (is_short && !trained)
        return;
    if (progress->resumed && !trained) {
        fprintf(stderr,
                "no round is left to train, unless --set rounds=N asks for more; wrote %s\n",
                folder);
        return;
    }
    fprintf(stderr, "trained %zu%s round%s in %s", trained, progress->resumed ? " more" : "",
            plural(trained), spell_duration(now() - progress->started).text);
    if (progress->idle)
        fprintf(stderr, " (%zu changed nothing)", progress->idle);
    if (progress->dropped)
        fprintf(stderr, ", %zu client%s dropped", progress->dropped, plural(progress->dropped));
    fprintf(stderr, "%s%s%s", progress->privacy, progress->train, progress->test);
    if (progress->has_majority)
        fprintf(stderr, " (majority %.2f%%)", 100 * progress->majority);
    if (progress->tested && progress->tested < progress->finished)
        fprintf(stderr, " at round %zu", progress->tested);
    fprintf(stderr, "; wrote %s\n", folder);
}
