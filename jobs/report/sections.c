#include "jobs/report/sections.h"

#include <string.h>

#include "jobs/report/chart.h"
#include "jobs/report/clients.h"
#include "jobs/report/confusion.h"
#include "values/value.h"

typedef struct layout {
    sheaf_text *page;
    const sheaf_history *history;
    const sheaf_clients *population;
    bool shown[SHEAF_MAX_SERIES];
} layout;

/* The metrics that Sheaf knows, by the last key of their paths. One without a title joins the chart
 * of the one before. */
static const struct {
    const char *key, *title, *ranking_title;
    sheaf_unit unit;
    bool is_of_line; /* it describes the round, and is counted from zero */
    bool shows_key;  /* in the legend */
} known[] = {
    {"loss", "Loss", "Final loss by client", .unit = SHEAF_UNIT_NONE},
    {"accuracy", "Accuracy", "Final accuracy by client", .unit = SHEAF_UNIT_FRACTION},
    {"perplexity", "Perplexity", .unit = SHEAF_UNIT_NONE},
    {"auc", "Area under the ROC curve", .unit = SHEAF_UNIT_NONE},
    {"precision", "Precision, recall and F1", .unit = SHEAF_UNIT_FRACTION, .shows_key = true},
    {"recall", .unit = SHEAF_UNIT_FRACTION, .shows_key = true},
    {"f1", .unit = SHEAF_UNIT_FRACTION, .shows_key = true},
    {"epsilon", "Privacy spent (epsilon)", .unit = SHEAF_UNIT_NONE, .is_of_line = true},
    {"seconds", "Time per round", .unit = SHEAF_UNIT_SECONDS, .is_of_line = true},
};

static const char *key_of(const sheaf_series *series) {
    const char *dot = strrchr(series->name, '.');
    return dot ? dot + 1 : series->name;
}

/* Its row of `known`, or the count of those. */
static size_t kind_of(const sheaf_series *series) {
    size_t kind = 0;
    while (kind < SHEAF_COUNT(known) && strcmp(key_of(series), known[kind].key) != 0)
        kind++;
    return kind;
}

sheaf_unit sheaf_series_unit(const sheaf_series *series) {
    size_t kind = kind_of(series);
    return kind < SHEAF_COUNT(known) ? known[kind].unit : SHEAF_UNIT_NONE;
}

/* The series at `index` if it is a number that has yet to be shown, and else NULL. */
static const sheaf_series *waiting(const layout *layout, size_t index) {
    const sheaf_series *series = layout->history->series.items[index];
    return layout->shown[index] || series->text ? NULL : series;
}

static void add_line(layout *layout, sheaf_chart *chart, size_t index, sheaf_string label) {
    if (chart->count == SHEAF_MAX_LINES)
        return;
    layout->shown[index] = true;
    chart->labels[chart->count] = label;
    chart->lines[chart->count++] = layout->history->series.items[index];
}

/* Every loss goes into one chart, but only the line's own epsilon and seconds are those. */
static void add_known(layout *layout, sheaf_chart *chart, size_t kind, const char *prefix) {
    for (size_t i = 0; i < layout->history->series.count; i++) {
        const sheaf_series *series = waiting(layout, i);
        if (!series || series->is_spread || kind_of(series) != kind ||
            strncmp(series->name, prefix, strlen(prefix)) != 0)
            continue;
        size_t stem = (size_t)(key_of(series) - series->name);
        size_t length = known[kind].shows_key ? strlen(series->name) : stem ? stem - 1 : 0;
        if (!stem || !known[kind].is_of_line)
            add_line(layout, chart, i, (sheaf_string){series->name, length});
    }
}

/* One baseline is enough, and that of training changes with each cohort. */
static void add_majority(layout *layout, sheaf_chart *chart) {
    const sheaf_series *test = sheaf_history_find(layout->history, "test.majority_share");
    const sheaf_series *train = sheaf_history_find(layout->history, "train.majority_share");
    chart->baseline = test ? test : train;
    for (size_t i = 0; i < layout->history->series.count; i++) {
        const sheaf_series *series = waiting(layout, i);
        if (series && series == chart->baseline)
            add_line(layout, chart, i, sheaf_string_of(test ? "test majority" : "train majority"));
        layout->shown[i] |= series && series == train;
    }
}

/* Training and test come first: they keep their colours, and no program's metrics crowd them out.
 */
static void write_known(layout *layout, size_t first) {
    static const char *const prefixes[] = {"train.", "test.", ""};
    sheaf_chart chart = {.title = known[first].title,
                         .unit = known[first].unit,
                         .from_zero = known[first].is_of_line};
    for (size_t kind = first; kind == first || (kind < SHEAF_COUNT(known) && !known[kind].title);
         kind++)
        for (size_t i = 0; i < SHEAF_COUNT(prefixes); i++)
            add_known(layout, &chart, kind, prefixes[i]);
    if (!strcmp(known[first].key, "accuracy"))
        add_majority(layout, &chart);
    sheaf_chart_write(layout->page, layout->history, &chart);
}

static void write_spread_curve(layout *layout, size_t index) {
    const sheaf_series *series = waiting(layout, index);
    sheaf_chart chart = {.title = series->name, .unit = sheaf_series_unit(series)};
    add_line(layout, &chart, index, (sheaf_string){"median", strlen("median")});
    sheaf_chart_write(layout->page, layout->history, &chart);
}

static bool is_surveyed(const sheaf_series *series) {
    return !strncmp(series->name, SHEAF_SURVEY_KEY ".", strlen(SHEAF_SURVEY_KEY "."));
}

static void write_spreads(layout *layout) {
    for (size_t i = 0; i < layout->history->series.count; i++) {
        const sheaf_series *series = waiting(layout, i);
        if (!series || !series->is_spread)
            continue;
        size_t kind = kind_of(series);
        const char *title = kind < SHEAF_COUNT(known) ? known[kind].ranking_title : NULL;
        if (title && !is_surveyed(series))
            write_spread_curve(layout, i);
        if (title)
            sheaf_ranking_write(layout->page, is_surveyed(series) ? title : series->name, series,
                                known[kind].unit, layout->population);
        layout->shown[i] |= is_surveyed(series);
    }
}

/* The items of one short array share a chart. */
static void write_curves_from(layout *layout, size_t first) {
    const char *name = waiting(layout, first)->name, *bracket = strrchr(name, '[');
    size_t stem = bracket && !strcmp(bracket, "[0]") ? (size_t)(bracket - name) : 0;
    sheaf_chart chart = {.title = name, .unit = sheaf_series_unit(waiting(layout, first))};
    char title[SHEAF_MAX_NAME] = "";
    if (stem)
        chart.title = memcpy(title, name, stem);
    else
        add_line(layout, &chart, first, (sheaf_string){0});
    for (size_t i = first; stem && i < layout->history->series.count; i++) {
        const sheaf_series *series = waiting(layout, i);
        if (series && !strncmp(series->name, name, stem + 1))
            add_line(layout, &chart, i,
                     (sheaf_string){series->name + stem, strlen(series->name + stem)});
    }
    sheaf_chart_write(layout->page, layout->history, &chart);
}

/* A count or a setting that never changed says as much in the table as in a flat curve. Of a
 * bound on an error, only the latest matters. */
static bool is_fixed(const sheaf_series *series) {
    static const char *const keys[] = {"examples", "clients", "dropped",
                                       "kept",     "delta",   "noise_multiplier"};
    for (size_t i = 0; i < SHEAF_COUNT(keys); i++)
        if (!strcmp(key_of(series), keys[i]))
            return !series->varies;
    return !strcmp(key_of(series), "auc_error");
}

static void write_other_curves(layout *layout) {
    for (size_t i = 0; i < layout->history->series.count; i++) {
        const sheaf_series *series = waiting(layout, i);
        if (!series || is_fixed(series))
            continue;
        if (series->is_spread)
            write_spread_curve(layout, i);
        else
            write_curves_from(layout, i);
    }
}

static void write_table(layout *layout) {
    size_t rows = 0;
    for (size_t i = 0; i < layout->history->series.count; i++) {
        const sheaf_series *series = layout->history->series.items[i];
        if (layout->shown[i])
            continue;
        if (!rows++)
            sheaf_text_put(layout->page, "<figure><h3>Fixed numbers, and latest texts</h3><table>");
        sheaf_text_put(layout->page, "<tr><th><bdi>");
        sheaf_html_put(layout->page, series->name);
        sheaf_text_put(layout->page, "</bdi><td><bdi>");
        sheaf_html_put(layout->page, series->text
                                         ? series->text
                                         : sheaf_figure_of(series->last, SHEAF_UNIT_NONE).text);
        sheaf_text_put(layout->page, "</bdi>");
        if (series->text && series->last_round < layout->history->rounds)
            sheaf_text_printf(layout->page, " in round %s",
                              sheaf_figure_of_count(series->last_round).text);
    }
    sheaf_text_put(layout->page, rows ? "</table></figure>\n" : "");
}

static void write_main_curves(layout *layout) {
    for (size_t kind = 0; kind < SHEAF_COUNT(known); kind++)
        if (known[kind].title)
            write_known(layout, kind);
}

static void write_confusion(layout *layout) {
    sheaf_confusion_write(layout->page, layout->history, layout->population);
}

static void write_others(layout *layout) {
    write_other_curves(layout);
    write_table(layout);
}

static const struct {
    const char *opening;
    void (*write)(layout *layout);
} sections[] = {
    {"<section id=curves><div class=cards>\n", write_main_curves},
    {"<section id=classes><h2>Classes</h2><div class=cards>\n", write_confusion},
    {"<section id=spread><h2>Spread across clients</h2><p>The final model is measured on each "
     "client’s training examples. A curve is the median of a round’s clients, in a band from the "
     "lowest to the highest.</p><div class=cards>\n",
     write_spreads},
    {"<section id=metrics><h2>Other metrics</h2><div class='cards small'>\n", write_others},
};

void sheaf_sections_write(sheaf_text *page, const sheaf_history *history,
                          const sheaf_clients *population) {
    layout layout = {.page = page, .history = history, .population = population};
    for (size_t i = 0; i < history->series.count; i++) /* these have a tile */
        layout.shown[i] = !strncmp(history->series.items[i]->name, "best.", strlen("best."));
    for (size_t i = 0; i < SHEAF_COUNT(sections); i++) {
        size_t start = page->bytes.count;
        sheaf_text_put(page, sections[i].opening);
        size_t opened = page->bytes.count;
        sections[i].write(&layout);
        if (page->bytes.count == opened)
            page->bytes.count = start; /* nothing came under the heading */
        else
            sheaf_text_put(page, "</div></section>\n");
    }
}
