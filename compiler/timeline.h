/* The first half of compiling a routine: where each leaf comes from, and when each instruction
 * runs. */
#ifndef SHEAF_COMPILER_TIMELINE_H
#define SHEAF_COMPILER_TIMELINE_H

#include "base/arena.h"
#include "computations/computation.h"

typedef struct sheaf_leaf {
    struct sheaf_traced *maker;
    sheaf_value *literal;
    size_t last_moment; /* at which it is read; 0 if it never is */

    /* For the second half. */
    bool has_register;
    size_t register_index;
    const struct sheaf_segment *segment; /* the latest to have a node for it */
    size_t node;
} sheaf_leaf;

typedef struct sheaf_traced {
    const sheaf_instruction *instruction;
    sheaf_leaf **leaves;       /* of its value */
    size_t moment;             /* 0 if nothing needs it */
    struct sheaf_traced *next; /* at the same moment */
} sheaf_traced;

/* Steps keep their order, at odd moments. Ops and lambdas wait until a step or the result needs
 * them, which gathers the ops into as few runs as can be, at the even moments between. */
typedef struct sheaf_timeline {
    sheaf_traced *traced; /* for each instruction */
    size_t moment_count;
    sheaf_traced **moments; /* the first that runs at each */
} sheaf_timeline;

/* All of the timeline's memory is the arena's. */
SHEAF_MUST_USE sheaf_status sheaf_timeline_make(const sheaf_computation *computation,
                                                sheaf_arena *arena, sheaf_timeline *out);

#endif
