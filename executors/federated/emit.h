/* Builds the functions of a stage, by replaying its instructions without their placements. */
#ifndef SHEAF_EXECUTORS_FEDERATED_EMIT_H
#define SHEAF_EXECUTORS_FEDERATED_EMIT_H

#include "executors/federated/schedule.h"

typedef struct sheaf_emitter {
    const sheaf_schedule *schedule;
    const sheaf_share_form *form;
    sheaf_indexes body; /* the instructions to replay, in order */
    sheaf_node **nodes; /* scratch, with room for one for each instruction */
} sheaf_emitter;

/* Each sets the functions of a part whose indexes are filled in. */
SHEAF_MUST_USE sheaf_status sheaf_emit_server_work(const sheaf_emitter *emitter,
                                                   sheaf_server_work *work);
SHEAF_MUST_USE sheaf_status sheaf_emit_pass(const sheaf_emitter *emitter, sheaf_client_pass *pass);

#endif
