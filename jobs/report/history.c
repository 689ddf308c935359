#include "jobs/report/history.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Far enough from overflow that an axis can be laid around any two values. */
static const double largest_drawn = 1e300;

typedef struct walk {
    sheaf_history *history;
    json_t *line;
    size_t round;
    bool in_list;
    const json_t *client;
    char name[SHEAF_MAX_NAME];
} walk;

static void destroy_series(void *object) {
    sheaf_series *series = object;
    sheaf_release(series->name);
    json_decref(series->last_line);
    sheaf_free(series->samples.items);
}

sheaf_series *sheaf_history_find(const sheaf_history *history, const char *name) {
    for (size_t i = 0; i < history->series.count; i++)
        if (!strcmp(history->series.items[i]->name, name))
            return history->series.items[i];
    return NULL;
}

/* Gives NULL if there are too many. */
static sheaf_status series_for(const walk *walk, sheaf_series **out) {
    sheaf_history *history = walk->history;
    *out = sheaf_history_find(history, walk->name);
    history->overflowed |= !*out && history->series.count == SHEAF_MAX_SERIES;
    if (*out || history->overflowed)
        return SHEAF_OK;
    SHEAF_TRY(SHEAF_RESERVE(&history->series, 1));
    sheaf_series *series = sheaf_object_create(
        sizeof *series + sheaf_history_points(history) * sizeof *series->points, destroy_series);
    if (!series)
        return sheaf_no_memory();
    history->series.items[history->series.count++] = *out = series;
    series->name = sheaf_text_copy(walk->name, strlen(walk->name));
    return series->name ? SHEAF_OK : sheaf_no_memory();
}

static void record(const walk *walk, sheaf_series *series, double least, double value,
                   double most) {
    const sheaf_history *history = walk->history;
    sheaf_point *point =
        &series->points[(walk->round - 1) * sheaf_history_points(history) / history->rounds];
    series->varies |= least != most || (series->rounds && value != series->last);
    series->rounds++;
    series->last_round = walk->round;
    series->last = value;
    series->total += value;
    if (!(least >= -largest_drawn && most <= largest_drawn)) {
        series->not_finite++;
        point->not_finite++;
        return;
    }
    point->least = point->count ? fmin(point->least, least) : least;
    point->most = point->count ? fmax(point->most, most) : most;
    point->count++;
    point->round += ((double)walk->round - point->round) / (double)point->count;
    point->mean += (value - point->mean) / (double)point->count;
}

static void hold_line(const walk *walk, sheaf_series *series) {
    if (series->last_line == walk->line)
        return;
    json_decref(series->last_line);
    series->last_line = json_incref(walk->line);
    series->last_round = walk->round;
    series->samples.count = 0;
    series->text = NULL;
}

static bool to_number(const json_t *leaf, double *out) {
    static const struct {
        const char *word;
        double number;
    } words[] = {{"NaN", NAN}, {"Infinity", INFINITY}, {"-Infinity", -INFINITY}};
    *out = json_is_true(leaf) ? 1 : json_number_value(leaf);
    for (size_t i = 0; json_is_string(leaf) && i < SHEAF_COUNT(words); i++)
        if (!strcmp(json_string_value(leaf), words[i].word)) {
            *out = words[i].number;
            return true;
        }
    return json_is_number(leaf) || json_is_boolean(leaf);
}

static size_t id_of(const json_t *client) {
    double id = json_number_value(json_object_get(client, "id"));
    return (size_t)fmin(fmax(id, 0), 0x1p53);
}

static sheaf_status visit_leaf(const walk *walk, const json_t *leaf) {
    double number;
    bool is_number = to_number(leaf, &number);
    sheaf_series *series = NULL;
    if (is_number || (json_is_string(leaf) && !walk->in_list))
        SHEAF_TRY(series_for(walk, &series));
    if (!series)
        return SHEAF_OK;
    if (!is_number) {
        hold_line(walk, series);
        series->text = json_string_value(leaf);
    } else if (walk->in_list) {
        hold_line(walk, series);
        series->is_spread = true;
        if (fabs(number) <= largest_drawn)
            return SHEAF_PUSH(&series->samples,
                              ((sheaf_sample){number, walk->client, id_of(walk->client)}));
    } else {
        record(walk, series, number, number, number);
    }
    return SHEAF_OK;
}

static sheaf_status visit(walk *walk, json_t *value);

static sheaf_status visit_under(walk *walk, const char *mark, const char *step, json_t *value) {
    size_t length = strlen(walk->name), room = sizeof walk->name - length;
    bool fits = (size_t)snprintf(walk->name + length, room, "%s%s", mark, step) < room;
    sheaf_status status = fits ? visit(walk, value) : SHEAF_OK;
    walk->name[length] = '\0';
    return status;
}

/* The members that say what a line or an item is about are no metrics. */
static bool is_heading(const walk *walk, const json_t *object, const char *key) {
    if (object == walk->client)
        return !strcmp(key, "id") || !strcmp(key, "name");
    return object == walk->line && !strcmp(key, "round");
}

static void keep_confusion(const walk *walk, json_t *rows) {
    sheaf_history *history = walk->history;
    bool is_test = !strcmp(walk->name, "test");
    if (!is_test && (history->confusion.is_test || strcmp(walk->name, "train") != 0))
        return;
    json_decref(history->confusion.rows);
    history->confusion.rows = json_incref(rows);
    history->confusion.is_test = is_test;
    history->confusion.round = walk->round;
}

static sheaf_status visit_members(walk *walk, json_t *object) {
    for (void *member = json_object_iter(object); member;
         member = json_object_iter_next(object, member)) {
        const char *key = json_object_iter_key(member);
        if (!strcmp(key, "confusion_matrix") && json_is_array(json_object_iter_value(member)))
            keep_confusion(walk, json_object_iter_value(member));
        else if (!is_heading(walk, object, key))
            SHEAF_TRY(visit_under(walk, object == walk->line ? "" : ".", key,
                                  json_object_iter_value(member)));
    }
    return SHEAF_OK;
}

static sheaf_status visit_items(walk *walk, const json_t *array) {
    size_t count = json_array_size(array);
    bool starts_list =
        !walk->in_list && (count > SHEAF_MAX_LINES || json_is_object(json_array_get(array, 0)));
    walk->in_list |= starts_list;
    for (size_t i = 0; i < count; i++) {
        json_t *item = json_array_get(array, i);
        char step[24] = "";
        if (starts_list)
            walk->client = json_object_get(item, "id") ? item : NULL;
        else if (!walk->in_list)
            snprintf(step, sizeof step, "[%zu]", i);
        else if (json_is_array(item))
            strcpy(step, "[]");
        SHEAF_TRY(visit_under(walk, "", step, item));
    }
    walk->in_list &= !starts_list;
    return SHEAF_OK;
}

static sheaf_status visit(walk *walk, json_t *value) {
    if (json_is_object(value))
        return visit_members(walk, value);
    return json_is_array(value) ? visit_items(walk, value) : visit_leaf(walk, value);
}

static int compare_samples(const void *first, const void *second) {
    const sheaf_sample *a = first, *b = second;
    double difference = a->value != b->value ? a->value - b->value : (double)a->id - (double)b->id;
    return (difference > 0) - (difference < 0);
}

static void record_spreads(const walk *walk) {
    for (size_t i = 0; i < walk->history->series.count; i++) {
        sheaf_series *series = walk->history->series.items[i];
        sheaf_sample *samples = series->samples.items;
        size_t count = series->samples.count;
        if (!series->is_spread || series->last_line != walk->line)
            continue;
        if (!count) {
            record(walk, series, NAN, NAN, NAN);
            continue;
        }
        qsort(samples, count, sizeof *samples, compare_samples);
        record(walk, series, samples[0].value,
               (samples[(count - 1) / 2].value + samples[count / 2].value) / 2,
               samples[count - 1].value);
    }
}

sheaf_status sheaf_history_add(sheaf_history *history, sheaf_string line) {
    if (!history->rounds)
        return SHEAF_OK;
    history->lines += history->lines < history->rounds;
    walk walk = {
        .history = history,
        .line = json_loadb(line.bytes, line.size, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL),
        .round = history->lines,
    };
    for (const char *const *key = history->ignored; key && *key; key++)
        json_object_del(walk.line, *key);
    history->unreadable += !json_is_object(walk.line);
    sheaf_status status = json_is_object(walk.line) ? visit_members(&walk, walk.line) : SHEAF_OK;
    if (!status && walk.line)
        record_spreads(&walk);
    json_decref(walk.line);
    return status;
}

void sheaf_history_clear(sheaf_history *history) {
    for (size_t i = 0; i < history->series.count; i++)
        sheaf_release(history->series.items[i]);
    sheaf_free(history->series.items);
    json_decref(history->confusion.rows);
    *history = (sheaf_history){0};
}
