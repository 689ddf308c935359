/* A job that is being drafted from its data. */
#ifndef SHEAF_JOBS_INIT_DRAFT_H
#define SHEAF_JOBS_INIT_DRAFT_H

#include "jobs/init/profile.h"
#include "sheaf/data.h"

typedef struct sheaf_draft {
    sheaf_draft_options options;
    json_t *train; /* the source, whose paths start in the working directory */
    json_t *data;  /* the other keys of `data`. NULL, here or above, is a lack of memory. */

    /* What reading the data fills in. */
    sheaf_profile profile;
    const sheaf_column_profile *label;
    size_t labels; /* of each example */
    sheaf_shape input;
    size_t clients; /* 0 if the data names none */
} sheaf_draft;

/* Fills in the draft from a table. */
SHEAF_MUST_USE sheaf_status sheaf_draft_table(sheaf_draft *draft, const sheaf_source *source);

void sheaf_draft_note(const sheaf_draft *draft, const char *format, ...) SHEAF_PRINTF(2, 3);

/* Adds the model and the settings to suit what was seen. */
SHEAF_MUST_USE sheaf_status sheaf_draft_job(sheaf_draft *draft, json_t **out);

#endif
