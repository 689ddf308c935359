/* Clients' states as an argument that need not fit in memory. Those on disk are data references,
 * which the stack fetches as it comes to their clients. */
#ifndef SHEAF_JOBS_TRAINING_STORED_STATES_H
#define SHEAF_JOBS_TRAINING_STORED_STATES_H

#include "jobs/training/client_states.h"
#include "sheaf/runtime.h"

/* An object. The references can be fetched for as long as it lives. */
typedef struct sheaf_stored_states sheaf_stored_states;

/* As sheaf_client_states_cohort, but it never blocks. `field` is a constant. `stored` may get NULL,
 * and the caller releases it even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_client_states_refer(const sheaf_client_states *states,
                                                      const sheaf_rows *ids, const char *field,
                                                      sheaf_runtime *runtime,
                                                      sheaf_stored_states **stored,
                                                      sheaf_value **out);

#endif
