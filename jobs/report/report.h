/* report.html: see docs/report.md. */
#ifndef SHEAF_JOBS_REPORT_REPORT_H
#define SHEAF_JOBS_REPORT_REPORT_H

#include "datasets/clients.h"
#include "jobs/report/history.h"
#include "serialization/file.h"
#include "sheaf/learning.h"

typedef struct sheaf_report {
    const sheaf_job *job;
    sheaf_history history;
    const sheaf_clients *population; /* NULL if nothing may be said of the clients */
    bool is_spent;                   /* no round is left, or the target epsilon allows none */
    bool has_stopped;                /* by best.patience */

    /* Of a private job. A round that was abandoned after the last line counts in these. */
    size_t releases;
    double epsilon;
} sheaf_report;

/* Adds a list of <id, METRICS...> that is about the last round's model. */
SHEAF_MUST_USE sheaf_status sheaf_report_add_survey(sheaf_report *report, const sheaf_value *list);

SHEAF_MUST_USE sheaf_status sheaf_report_write(const sheaf_report *report, sheaf_destination file);

#endif
