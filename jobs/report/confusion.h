/* The latest confusion matrix, and what it says of each class. */
#ifndef SHEAF_JOBS_REPORT_CONFUSION_H
#define SHEAF_JOBS_REPORT_CONFUSION_H

#include "jobs/report/clients.h"

/* Writes some <figure>s, unless the history has no matrix. `population` may be NULL. */
void sheaf_confusion_write(sheaf_text *page, const sheaf_history *history,
                           const sheaf_clients *population);

#endif
