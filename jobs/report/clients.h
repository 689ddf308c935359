/* The parts of the report that have a row for each client, or for a sample of very many. */
#ifndef SHEAF_JOBS_REPORT_CLIENTS_H
#define SHEAF_JOBS_REPORT_CLIENTS_H

#include "datasets/clients.h"
#include "jobs/report/history.h"
#include "jobs/report/html.h"

/* A <figure> of bars that ranks the clients by their last values in a spread. `population`, which
 * may be NULL, gives the names that the items lack. */
void sheaf_ranking_write(sheaf_text *page, const char *title, const sheaf_series *spread,
                         sheaf_unit unit, const sheaf_clients *population);

/* A <section> with the mix of each client's labels, if they are classes. It may read the clients'
 * files. */
SHEAF_MUST_USE sheaf_status sheaf_label_mix_write(sheaf_text *page,
                                                  const sheaf_clients *population);

/* A class's name, or its number if it has none. `population` may be NULL. */
void sheaf_class_write(sheaf_text *page, const sheaf_clients *population, size_t index);

#endif
