/* The report's sections of metrics. Each series is shown by exactly one of them. */
#ifndef SHEAF_JOBS_REPORT_SECTIONS_H
#define SHEAF_JOBS_REPORT_SECTIONS_H

#include "datasets/clients.h"
#include "jobs/report/history.h"
#include "jobs/report/html.h"

/* The key under which the final model's results on sampled clients are added to a history. */
#define SHEAF_SURVEY_KEY "final model"

/* `population` may be NULL. */
void sheaf_sections_write(sheaf_text *page, const sheaf_history *history,
                          const sheaf_clients *population);

sheaf_unit sheaf_series_unit(const sheaf_series *series);

#endif
