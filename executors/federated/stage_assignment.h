/* When and where each instruction of a lowered function runs.
 *
 * A call goes through stages. Each has work at the server, and then one pass over the clients. */
#ifndef SHEAF_EXECUTORS_FEDERATED_STAGE_ASSIGNMENT_H
#define SHEAF_EXECUTORS_FEDERATED_STAGE_ASSIGNMENT_H

#include "executors/federated/lower.h"

typedef enum sheaf_role {
    SHEAF_ROLE_WORK,     /* runs once, in its stage */
    SHEAF_ROLE_FLOATING, /* costs nothing, so it is made again wherever it is needed */
    SHEAF_ROLE_SOURCE,   /* is there from the start: the argument, or a per-client literal */
    SHEAF_ROLE_FOLD,     /* runs in a pass, and is at the server after it */
    SHEAF_ROLE_SELECT, /* runs at the server on the clients' keys, and is at the clients after it */
} sheaf_role;

typedef struct sheaf_stage_slot {
    sheaf_role role;
    bool at_clients; /* it has a value for each client */
    size_t stage;
} sheaf_stage_slot;

/* Fills a slot for each instruction, and returns the number of stages. */
size_t sheaf_assign_stages(const sheaf_computation *function, sheaf_stage_slot *slots);

static inline bool sheaf_runs_in_pass(sheaf_stage_slot slot) {
    return (slot.at_clients && slot.role != SHEAF_ROLE_SELECT) || slot.role == SHEAF_ROLE_FOLD;
}

#endif
