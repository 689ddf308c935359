#include "jobs/report/confusion.h"

#include <math.h>
#include <stdlib.h>

#include "base/least.h"

enum {
    MOST_SHOWN = 20
};

typedef struct class_counts {
    size_t index;
    double labels, answers, hits;
} class_counts;

typedef struct confusion {
    sheaf_text *page;
    const sheaf_clients *population;
    const json_t *rows;
    size_t count, shown;
    class_counts *classes; /* those that are shown come first */
} confusion;

static double cell_of(const json_t *rows, size_t label, size_t answer) {
    return json_number_value(json_array_get(json_array_get(rows, label), answer));
}

/* A model of several yes-or-no outputs has a matrix of 2 by 2 for each. */
static bool is_one_for_each(const json_t *rows) {
    return json_is_array(json_array_get(json_array_get(rows, 0), 0));
}

static class_counts count_class(const json_t *rows, size_t index) {
    class_counts counts = {.index = index};
    if (is_one_for_each(rows)) {
        rows = json_array_get(rows, index);
        index = 1;
    }
    counts.hits = cell_of(rows, index, index);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        counts.labels += cell_of(rows, index, i);
        counts.answers += cell_of(rows, i, index);
    }
    return counts;
}

static int by_index(const void *first, const void *second) {
    const class_counts *a = first, *b = second;
    return (a->index > b->index) - (a->index < b->index);
}

static int by_labels(const void *first, const void *second) {
    const class_counts *a = first, *b = second;
    return a->labels != b->labels ? (a->labels < b->labels) - (a->labels > b->labels)
                                  : by_index(a, b);
}

static double share(double part, double whole) {
    return whole > 0 ? part / whole : 0;
}

static void write_heading(const confusion *self, size_t index) {
    sheaf_text_put(self->page, "<th title='");
    sheaf_class_write(self->page, self->population, index);
    sheaf_text_put(self->page, "'><bdi>");
    sheaf_class_write(self->page, self->population, index);
    sheaf_text_put(self->page, "</bdi>");
}

static void write_matrix(const confusion *self) {
    const class_counts *end = self->classes + self->shown;
    sheaf_text_put(self->page, "<figure style='flex:2 auto'><h3>Confusion matrix</h3>"
                               "<div class=wide tabindex=0><table class='classes matrix'><tr><th>");
    for (const class_counts *answer = self->classes; answer < end; answer++)
        write_heading(self, answer->index);
    for (const class_counts *label = self->classes; label < end; label++) {
        sheaf_text_put(self->page, "\n<tr>");
        write_heading(self, label->index);
        for (const class_counts *answer = self->classes; answer < end; answer++) {
            double count = cell_of(self->rows, label->index, answer->index);
            sheaf_text_printf(self->page, "<td class=c%d style='--share:%s'>%s", answer != label,
                              sheaf_css_percent(0.6 * sqrt(share(count, label->labels))).text,
                              sheaf_figure_of(count, SHEAF_UNIT_NONE).text);
        }
    }
    sheaf_text_put(self->page,
                   "</table></div><p class=note>A row is a true class, and a column "
                   "a predicted one. Colour shows the share of the row.</p></figure>\n");
}

static void write_classes(const confusion *self, const sheaf_history *history) {
    sheaf_text_put(self->page, "<figure><h3>By class</h3><div class=wide><table class=classes>"
                               "<tr><th><th>labels<th>precision<th>recall<th>F1");
    for (const class_counts *each = self->classes; each < self->classes + self->shown; each++) {
        const double shares[] = {share(each->hits, each->answers), share(each->hits, each->labels),
                                 share(2 * each->hits, each->labels + each->answers)};
        sheaf_text_put(self->page, "\n<tr>");
        write_heading(self, each->index);
        sheaf_text_printf(self->page, "<td>%s",
                          sheaf_figure_of(each->labels, SHEAF_UNIT_NONE).text);
        for (size_t i = 0; i < SHEAF_COUNT(shares); i++)
            sheaf_text_printf(self->page, "<td>%s",
                              sheaf_figure_of(shares[i], SHEAF_UNIT_FRACTION).text);
    }
    sheaf_text_printf(self->page, "</table></div><p class=note>On the %s data in round %s.",
                      history->confusion.is_test ? "test" : "training",
                      sheaf_figure_of_count(history->confusion.round).text);
    if (self->shown < self->count)
        sheaf_text_printf(self->page, " These are the %zu most common of %s classes.", self->shown,
                          sheaf_figure_of_count(self->count).text);
    sheaf_text_put(self->page, "</p></figure>\n");
}

void sheaf_confusion_write(sheaf_text *page, const sheaf_history *history,
                           const sheaf_clients *population) {
    const json_t *rows = history->confusion.rows;
    size_t count = json_array_size(rows);
    if (!count)
        return;
    SHEAF_SCOPED_MEMORY class_counts *classes = sheaf_allocate(count, sizeof *classes);
    page->exhausted |= !classes;
    if (!classes)
        return;
    confusion self = {
        page,   is_one_for_each(rows) ? NULL : population, rows, count, least(count, MOST_SHOWN),
        classes};
    for (size_t i = 0; i < count; i++)
        classes[i] = count_class(rows, i);
    qsort(classes, count, sizeof *classes, by_labels);
    qsort(classes, self.shown, sizeof *classes, by_index);
    if (!is_one_for_each(rows))
        write_matrix(&self);
    write_classes(&self, history);
}
