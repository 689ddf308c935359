/* A routine is a computation as a flat program over registers, each of which holds one leaf. It
 * serves for all shapes. Structs, selections and widenings only rename registers, and so vanish. */
#ifndef SHEAF_COMPILER_ROUTINE_H
#define SHEAF_COMPILER_ROUTINE_H

#include "base/arena.h"
#include "compiler/segment.h"

typedef enum sheaf_action_kind {
    SHEAF_ACTION_SEGMENT,
    SHEAF_ACTION_CLOSURE,
    SHEAF_ACTION_STEP, /* a call, an intrinsic, or whatever else a handler runs */
    SHEAF_ACTION_DROP, /* releases arguments or outputs that nothing reads */
} sheaf_action_kind;

typedef struct sheaf_action {
    sheaf_action_kind kind;
    sheaf_wiring wiring;
    sheaf_segment *segment;
    const sheaf_instruction *instruction; /* of a closure or a step */
    size_t *starts;                       /* as in sheaf_step */
    const sheaf_type **types, *element;
} sheaf_action;

/* An object that belongs to one engine. Its registers are the captured leaves, which are borrowed
 * from the closure; then the argument's; then the rest. */
typedef struct sheaf_routine {
    sheaf_computation *computation;
    size_t captured_count;
    SHEAF_VECTOR(sheaf_value *)
    literals; /* for each register, what it borrows from here, or NULL */
    SHEAF_VECTOR(sheaf_action) actions;
    sheaf_wiring result; /* inputs only */
    size_t widest;       /* the most inputs of a closure, a step or the result */
    sheaf_arena arena;
} sheaf_routine;

SHEAF_MUST_USE sheaf_status sheaf_routine_compile(const sheaf_computation *computation,
                                                  sheaf_routine **out);

const sheaf_routine *sheaf_frame_routine(const sheaf_frame *frame);

/* Stands for a tensor that other lanes use too, and has a count of its own, so that retaining it
 * does not pull a cache line from core to core. Other kinds of value stand for themselves. */
SHEAF_MUST_USE sheaf_status sheaf_lane_proxy(const sheaf_value *shared, sheaf_value **out);

#endif
