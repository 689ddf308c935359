/* A federated function, cut once into unplaced functions for the server and for the clients. While
 * it runs, values are known by the index of the instruction that makes them. */
#ifndef SHEAF_EXECUTORS_FEDERATED_SCHEDULE_H
#define SHEAF_EXECUTORS_FEDERATED_SCHEDULE_H

#include "base/vector.h"
#include "executors/federated/lower.h"

/* A call goes through stages. Each has work at the server, and then one pass over the clients. */
typedef enum sheaf_stage_role {
    SHEAF_ROLE_WORK,     /* runs once, in its stage */
    SHEAF_ROLE_FLOATING, /* costs nothing, so it is made again wherever it is needed */
    SHEAF_ROLE_SOURCE,   /* is there from the start: the argument, or a per-client literal */
    SHEAF_ROLE_FOLD,     /* runs in a pass, and is at the server after it */
    SHEAF_ROLE_SELECT, /* runs at the server on the clients' keys, and is at the clients after it */
} sheaf_stage_role;

typedef struct sheaf_stage_slot {
    sheaf_stage_role role;
    bool at_clients; /* it has a value for each client */
    size_t stage;
} sheaf_stage_slot;

/* Fills a slot for each instruction, and returns the number of stages. */
size_t sheaf_assign_stages(const sheaf_computation *function, sheaf_stage_slot *slots);

static inline bool sheaf_runs_in_pass(sheaf_stage_slot slot) {
    return (slot.at_clients && slot.role != SHEAF_ROLE_SELECT) || slot.role == SHEAF_ROLE_FOLD;
}

typedef SHEAF_VECTOR(size_t) sheaf_indexes;

typedef struct sheaf_server_work {
    sheaf_indexes inputs;  /* one that is at the clients is collected into a sequence */
    sheaf_indexes outputs; /* one that is at the clients is a sequence to scatter */
    sheaf_value *function; /* from a struct of the one to a struct of the other; or NULL */
    bool collects;
} sheaf_server_work;

/* S is a struct with a partial result for each fold. */
typedef struct sheaf_client_pass {
    sheaf_indexes shared;  /* from the server, the same for every client */
    sheaf_indexes members; /* from each client */
    sheaf_indexes folds, kept;
    sheaf_value *share;   /* (<shared, inputs> -> <S, kept>) for some clients; NULL if no pass */
    sheaf_value *merge;   /* (<shared, <S, S>> -> S) */
    sheaf_value *empty;   /* (<shared, <>> -> S) for no clients */
    sheaf_list *embedded; /* for composing: the future content of `share` at each child; or NULL */
} sheaf_client_pass;

typedef struct sheaf_stage {
    sheaf_server_work server;
    sheaf_client_pass pass;
    sheaf_indexes spent; /* that nothing reads afterwards */
} sheaf_stage;

/* Who reads a value, outside the part of a stage that makes it. */
typedef struct sheaf_use {
    size_t passes;
    bool at_server, is_result;
} sheaf_use;

/* An object. */
typedef struct sheaf_schedule {
    sheaf_computation *function; /* lowered */
    sheaf_stage_slot *slots;
    sheaf_use *uses;
    size_t stage_count;
    size_t contacts; /* with the clients: passes, and server work that collects */
    sheaf_stage *stages;
} sheaf_schedule;

/* The functions of a pass, as nodes. M is a struct of members, and C has an input for each fold. */
typedef struct sheaf_pass_parts {
    sheaf_node *work;  /* (M -> <C, kept>) */
    sheaf_node *start; /* (C -> S) */
    sheaf_node *add;   /* (<S, C> -> S) */
    sheaf_node *merge; /* (<S, S> -> S) */
} sheaf_pass_parts;

/* How an executor hands some of the clients to another stack: the type of `inputs` for a given M,
 * and the body of a pass's `share` function. */
typedef struct sheaf_share_form {
    const sheaf_type *(*inputs)(sheaf_builder *builder, const sheaf_type *members);
    sheaf_node *(*body)(sheaf_builder *builder, sheaf_node *inputs, const sheaf_pass_parts *parts);
    bool is_distant; /* sharing a value with that stack means sending it */
} sheaf_share_form;

SHEAF_MUST_USE sheaf_status sheaf_schedule_create(const sheaf_computation *function,
                                                  const sheaf_share_form *form,
                                                  sheaf_schedule **out);

static inline const sheaf_instruction *sheaf_results_of(const sheaf_schedule *schedule) {
    return &schedule->function->instructions[schedule->function->count - 1];
}

/* The type of one member of value `index`, or of the value if it has no placement. */
static inline const sheaf_type *sheaf_member_of(const sheaf_schedule *schedule, size_t index) {
    return sheaf_unplaced(schedule->function->instructions[index].type);
}

#endif
