/* A rota decides whose slice of work a lane runs next, so that contexts get their fair shares. */
#ifndef SHEAF_EXECUTORS_RUNTIME_SCHEDULER_H
#define SHEAF_EXECUTORS_RUNTIME_SCHEDULER_H

#include "actors/actor.h"
#include "compiler/machine.h"
#include "executors/runtime/context.h"

/* The owner of the work puts this in a larger struct. */
typedef struct sheaf_shift sheaf_shift;
struct sheaf_shift {
    void (*work)(sheaf_shift *shift); /* one slice; it may free the shift, or sign it on again */
    sheaf_terms *terms;               /* or NULL */
    int64_t start;
    sheaf_shift *children[2];
};

/* An object that the rotas of a runtime share. It starts zeroed. */
typedef struct sheaf_shared_timeline {
    atomic_int_least64_t now, default_service;
} sheaf_shared_timeline;

/* An object. But for `waiting`, only its actor touches what changes. */
typedef struct sheaf_rota {
    sheaf_message turn;
    sheaf_lane *lane;
    sheaf_actor *actor;
    sheaf_engine *engine;
    sheaf_shared_timeline *timeline;
    sheaf_shift *heap;
    atomic_size_t waiting;
    bool has_turn;
    unsigned deferrals;
} sheaf_rota;

SHEAF_MUST_USE sheaf_status sheaf_rota_create(const sheaf_kernels *kernels, sheaf_lane *lane,
                                              sheaf_shared_timeline *timeline, sheaf_rota **out);

/* On the rota's actor. The shift's work is called once, even if the lane closes first. */
void sheaf_rota_sign_on(sheaf_rota *rota, sheaf_shift *shift);

#endif
