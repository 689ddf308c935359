/* Curves over the rounds. Lines are SVG that stretches to any width, and all text is HTML, so that
 * it keeps its size on a phone. */
#ifndef SHEAF_JOBS_REPORT_CHART_H
#define SHEAF_JOBS_REPORT_CHART_H

#include "jobs/report/history.h"
#include "jobs/report/html.h"

typedef struct sheaf_chart {
    const char *title;
    sheaf_unit unit;
    bool from_zero;
    size_t count;
    const sheaf_series *lines[SHEAF_MAX_LINES];
    sheaf_string labels[SHEAF_MAX_LINES]; /* in the legend; may be empty */
    const sheaf_series *baseline;         /* the line that is thin and dashed, or NULL */
} sheaf_chart;

/* Writes a <figure>, unless the chart has no lines. */
void sheaf_chart_write(sheaf_text *page, const sheaf_history *history, const sheaf_chart *chart);

#endif
