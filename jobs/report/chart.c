#include "jobs/report/chart.h"

#include <math.h>

enum {
    CANVAS = 2000,     /* the units of the SVG, each way */
    MOST_DOTS = 24,    /* a curve of more points is a bare line */
    MOST_READOUTS = 50 /* the columns that answer the pointer */
};

/* Positive values that span more than this get a logarithmic axis. */
static const double linear_span = 1000;

typedef struct axis {
    double least, most, step; /* exponents, if it is logarithmic */
    bool logarithmic;
} axis;

typedef struct drawing {
    sheaf_text *page;
    const sheaf_chart *chart;
    size_t rounds, points;
    axis values;
} drawing;

/* 1, 2 or 5 times a power of ten, of which about five cover `span`. */
static double round_step(double span) {
    double power = pow(10, floor(log10(span / 5))), rough = span / 5 / power;
    return power * (rough <= 1 ? 1 : rough <= 2 ? 2 : rough <= 5 ? 5 : 10);
}

static axis lay_axis(double least, double most, bool from_zero) {
    bool logarithmic = least > 0 && most > linear_span * least && !from_zero;
    if (logarithmic) {
        least = log10(least);
        most = log10(most);
    } else if (from_zero) {
        least = fmin(least, 0);
    }
    if (most - least <= fmax(1e-12 * fabs(most), 1e-300)) {
        double margin = fabs(most) > 1e-288 ? fabs(most) / 10 : 1;
        least = least >= 0 ? fmax(least - margin, 0) : least - margin;
        most += margin;
    }
    double step = fmax(round_step(most - least), logarithmic);
    return (axis){floor(least / step) * step, ceil(most / step) * step, step, logarithmic};
}

/* False if the chart has no finite value. */
static bool measure(drawing *drawing) {
    double least = INFINITY, most = -INFINITY;
    for (size_t line = 0; line < drawing->chart->count; line++)
        for (size_t i = 0; i < drawing->points; i++) {
            const sheaf_point *point = &drawing->chart->lines[line]->points[i];
            least = point->count ? fmin(least, point->least) : least;
            most = point->count ? fmax(most, point->most) : most;
        }
    if (least <= most)
        drawing->values = lay_axis(least, most, drawing->chart->from_zero);
    return least <= most;
}

static double across(const drawing *drawing, double round) {
    return drawing->rounds > 1 ? (round - 1) / (double)(drawing->rounds - 1) : 0.5;
}

static void put_place(const drawing *drawing, char command, double round, double value) {
    axis values = drawing->values;
    double height =
        ((values.logarithmic ? log10(value) : value) - values.least) / (values.most - values.least);
    sheaf_text_printf(drawing->page, "%c%ld %ld", command, lround(CANVAS * across(drawing, round)),
                      lround(CANVAS * (1 - height)));
}

static void write_ticks(const drawing *drawing) {
    axis values = drawing->values;
    long steps = lround((values.most - values.least) / values.step);
    for (long i = 0; i <= steps; i++) {
        double tick = (round(values.least / values.step) + (double)i) * values.step;
        sheaf_figure label = values.logarithmic
                                 ? sheaf_figure_of(pow(10, tick), drawing->chart->unit)
                                 : sheaf_figure_among(tick, drawing->chart->unit, values.step);
        sheaf_text_printf(drawing->page, "<div class=y style='bottom:%s'><span>%s</span></div>",
                          sheaf_css_percent((double)i / (double)steps).text, label.text);
    }
    size_t every = (size_t)fmax(round_step(1.25 * (double)drawing->rounds), 1);
    for (size_t round = 1; round <= drawing->rounds; round = (round / every + 1) * every)
        sheaf_text_printf(drawing->page, "<div class=x style='left:%s'>%s</div>",
                          sheaf_css_percent(across(drawing, (double)round)).text,
                          sheaf_figure_of_count(round).text);
}

/* Draws the points from `first` up to `end`, where some may be empty but none is a gap. */
static void write_stretch(const drawing *drawing, const sheaf_point *first,
                          const sheaf_point *end) {
    size_t drawn = 0;
    bool has_range = false;
    for (const sheaf_point *point = first; point < end; point++) {
        drawn += point->count != 0;
        has_range |= point->least < point->most;
    }
    if (has_range) {
        char command = 'M';
        sheaf_text_put(drawing->page, "<path class=range d='");
        for (const sheaf_point *point = first; point < end; point++)
            if (point->count) {
                put_place(drawing, command, point->round, point->most);
                command = 'L';
            }
        for (const sheaf_point *point = end; point > first; point--)
            if (point[-1].count)
                put_place(drawing, 'L', point[-1].round, point[-1].least);
        sheaf_text_put(drawing->page, "Z'/>");
    }
    for (int dots = 0; drawn && dots <= (drawn <= MOST_DOTS); dots++) {
        char command = 'M';
        sheaf_text_printf(drawing->page, "<path class=%s d='", dots ? "dots" : "line");
        for (const sheaf_point *point = first; point < end; point++)
            if (point->count) {
                put_place(drawing, command, point->round, point->mean);
                sheaf_text_put(drawing->page, dots ? "h0" : "");
                command = dots ? 'M' : 'L';
            }
        sheaf_text_put(drawing->page, "'/>");
    }
}

/* A curve goes straight past rounds that lack its metric, but breaks where that is not finite. */
static void write_curve(const drawing *drawing, size_t line) {
    const sheaf_point *first = drawing->chart->lines[line]->points, *end = first + drawing->points;
    sheaf_text_printf(drawing->page, "<g class='c%zu%s'>", line,
                      drawing->chart->lines[line] == drawing->chart->baseline && drawing->rounds > 1
                          ? " baseline"
                          : "");
    for (const sheaf_point *point = first; point < end; point++)
        if (point->not_finite && !point->count) {
            write_stretch(drawing, first, point);
            first = point + 1;
        }
    write_stretch(drawing, first, end);
    sheaf_text_put(drawing->page, "</g>");
}

static size_t first_round_of(const drawing *drawing, size_t point) {
    return (point * drawing->rounds + drawing->points - 1) / drawing->points + 1;
}

/* A column over the points from `first` up to `end`, which shows their means when pointed at. */
static void write_readout(const drawing *drawing, size_t first, size_t end) {
    size_t from = first_round_of(drawing, first), to = first_round_of(drawing, end) - 1;
    double left = first ? across(drawing, (double)from - 0.5) : 0;
    double right = end < drawing->points ? across(drawing, (double)to + 0.5) : 1;
    sheaf_text_printf(drawing->page, "<div style='width:%s'><p>%s %s",
                      sheaf_css_percent(right - left).text, from < to ? "rounds" : "round",
                      sheaf_figure_of_count(from).text);
    if (from < to)
        sheaf_text_printf(drawing->page, "–%s", sheaf_figure_of_count(to).text);
    for (size_t line = 0; line < drawing->chart->count; line++) {
        const sheaf_point *points = drawing->chart->lines[line]->points;
        double total = 0, count = 0;
        for (size_t i = first; i < end; i++) {
            total += points[i].mean * (double)points[i].count;
            count += (double)points[i].count;
        }
        if (count > 0)
            sheaf_text_printf(drawing->page, " <b class='key c%zu'>%s</b>", line,
                              sheaf_figure_of(total / count, drawing->chart->unit).text);
    }
    sheaf_text_put(drawing->page, "</p></div>");
}

static void write_plot(const drawing *drawing) {
    sheaf_text_put(drawing->page, "<div class=plot>");
    write_ticks(drawing);
    sheaf_text_printf(drawing->page,
                      "\n<svg viewBox='0 0 %d %d' preserveAspectRatio=none role=img aria-label='",
                      CANVAS, CANVAS);
    sheaf_html_put(drawing->page, drawing->chart->title);
    sheaf_text_put(drawing->page, " by round'>");
    for (size_t line = 0; line < drawing->chart->count; line++)
        write_curve(drawing, line);
    sheaf_text_put(drawing->page, "</svg>\n<div class=readouts aria-hidden=true>");
    size_t each = (drawing->points + MOST_READOUTS - 1) / MOST_READOUTS;
    for (size_t first = 0; first < drawing->points; first += each)
        write_readout(drawing, first,
                      first + each < drawing->points ? first + each : drawing->points);
    sheaf_text_put(drawing->page, "</div></div>\n");
}

static void write_caption(sheaf_text *page, const sheaf_chart *chart) {
    sheaf_text_put(page, "<figcaption><h3>");
    sheaf_html_put(page, chart->title);
    sheaf_text_put(page, "</h3>");
    for (size_t line = 0; line < chart->count; line++) {
        sheaf_text_printf(page, " <span class='key c%zu'><bdi>", line);
        sheaf_html_write(page, chart->labels[line].bytes, chart->labels[line].size);
        sheaf_text_printf(page, "</bdi> <b>%s</b></span>",
                          sheaf_figure_of(chart->lines[line]->last, chart->unit).text);
    }
    sheaf_text_put(page, "</figcaption>\n");
}

static void write_warnings(sheaf_text *page, const sheaf_chart *chart) {
    for (size_t line = 0; line < chart->count; line++) {
        const sheaf_series *series = chart->lines[line];
        if (!series->not_finite)
            continue;
        sheaf_text_put(page, "<p class=warning><bdi>");
        sheaf_html_put(page, series->name);
        sheaf_text_printf(page, "</bdi> was not finite in %s round%s.</p>",
                          sheaf_figure_of_count(series->not_finite).text,
                          series->not_finite == 1 ? "" : "s");
    }
}

void sheaf_chart_write(sheaf_text *page, const sheaf_history *history, const sheaf_chart *chart) {
    if (!chart->count)
        return;
    drawing drawing = {.page = page,
                       .chart = chart,
                       .rounds = history->rounds,
                       .points = sheaf_history_points(history)};
    sheaf_text_put(page, "<figure>");
    write_caption(page, chart);
    if (measure(&drawing))
        write_plot(&drawing);
    if (drawing.values.logarithmic)
        sheaf_text_put(page, "<p class=note>The scale is logarithmic.</p>");
    write_warnings(page, chart);
    sheaf_text_put(page, "</figure>\n");
}
