/* How a call of a schedule begins: who its clients are, and which values are there at the start. */
#ifndef SHEAF_EXECUTORS_FEDERATED_CALL_SETUP_H
#define SHEAF_EXECUTORS_FEDERATED_CALL_SETUP_H

#include "executors/federated/coordinator.h"

typedef struct sheaf_call_setup {
    sheaf_executor *executor;
    const sheaf_schedule *schedule;
    const sheaf_value *leaves; /* of the argument, as a struct; or NULL */
} sheaf_call_setup;

/* Gives the call's own context, and its fanout if the workers are children. The caller releases
 * both even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_call_setup_meet_clients(const sheaf_call_setup *setup,
                                                          const sheaf_context *context,
                                                          sheaf_context **own,
                                                          sheaf_fanout **fanout);

/* A future list with an item for each instruction, which is NULL unless that is a source. */
sheaf_future *sheaf_call_setup_sources(const sheaf_call_setup *setup, const sheaf_context *context,
                                       const sheaf_fanout *fanout);

#endif
