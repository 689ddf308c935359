/* Runs unplaced functions on one lane, in slices.
 *
 * Running is resumable. Whatever cannot finish now returns sheaf_suspended(), which SHEAF_TRY
 * carries up like any error, having kept its progress; the same call, made again, carries on. */
#ifndef SHEAF_COMPILER_MACHINE_H
#define SHEAF_COMPILER_MACHINE_H

#include "computations/closure.h"
#include "kernels/kernels.h"
#include "values/sequence.h"

/* An object that belongs to one lane: bounded caches of compiled code, and scratch memory. */
typedef struct sheaf_engine sheaf_engine;

SHEAF_MUST_USE sheaf_status sheaf_engine_create(const sheaf_kernels *kernels, sheaf_engine **out);

/* Drops the compiled code of programs that nobody holds any more, and so their constants. Every
 * compilation does this too. */
void sheaf_engine_evict_unused(sheaf_engine *engine);

/* A large scratch is kept from call to call, since mapping it again can take as long as the work.
 * While there is one, the engine's owner calls the second now and then, which frees it unless half
 * of it has been used since the last time. */
bool sheaf_engine_has_large_scratch(const sheaf_engine *engine);
void sheaf_engine_free_unused_scratch(sheaf_engine *engine);

/* Enough for about half a millisecond. Fuel is an estimate of nanoseconds, never a reading of them.
 */
#define SHEAF_SLICE_FUEL 500000

struct sheaf_machine {
    sheaf_engine *engine;
    const struct sheaf_context *context; /* the call's, for handlers */
    int64_t fuel;
    size_t depth;                 /* of frames in progress */
    struct sheaf_future *awaited; /* set, with a reference, by whoever suspends to wait for it */
    uint64_t step_limit;          /* of a loop with those within it; 0 if there is none */
    uint64_t steps;               /* that loops have taken after their first, if there is a limit */
};

/* A constant, to be compared by address. It must not be annotated. */
sheaf_status sheaf_suspended(void);

/* Every loop calls this before each iteration: it burns a little fuel, and suspends if none is
 * left. */
static inline sheaf_status sheaf_machine_tick(sheaf_machine *machine) {
    machine->fuel -= 20;
    return machine->fuel > 0 ? SHEAF_OK : sheaf_suspended();
}

SHEAF_MUST_USE sheaf_status sheaf_too_many_steps(const sheaf_machine *machine, const char *name);

/* SHEAF_OK if the loop `name` may take its step `iteration`, counting from 0. The loop keeps
 * `start` between calls. The limit is checked at each step, since a program writes an unbounded
 * loop with a huge bound. A first step is part of the enclosing loop's, so that ten steps of ten
 * make a hundred. */
static inline sheaf_status sheaf_machine_step(sheaf_machine *machine, const char *name,
                                              uint64_t iteration, uint64_t *start) {
    if (!machine->step_limit)
        return SHEAF_OK;
    machine->steps += iteration > 0;
    if (!iteration || *start > machine->steps) /* a cursor may have begun on another machine */
        *start = machine->steps;
    bool is_within = machine->steps - *start < machine->step_limit;
    return is_within ? SHEAF_OK : sheaf_too_many_steps(machine, name);
}

/* Has the memory of the cursor's next element fetched while plans work on the present one. */
void sheaf_machine_look_ahead(sheaf_machine *machine, const sheaf_cursor *cursor);

/* An object that runs one closure, any number of times in turn. */
typedef struct sheaf_frame sheaf_frame;

SHEAF_MUST_USE sheaf_status sheaf_frame_create(sheaf_machine *machine, const sheaf_value *function,
                                               sheaf_frame **out);

/* Where the caller puts the argument's leaves before each run, giving up its references: a tensor
 * that nobody else holds is updated in place. The address never changes. */
sheaf_value **sheaf_frame_arguments(sheaf_frame *frame);

/* On success writes a new reference for each leaf of the result, and else nothing. `results` may be
 * the frame's own arguments, which is how a loop carries its state. */
SHEAF_MUST_USE sheaf_status sheaf_frame_run(sheaf_frame *frame, sheaf_machine *machine,
                                            sheaf_value **results);

/* One execution of an INTRINSIC or DATA instruction. */
typedef struct sheaf_step {
    const sheaf_instruction *instruction;
    sheaf_machine *machine;
    void *handler; /* the state of the handler that runs it */

    /* The leaves of operand i start at inputs + starts[i]. They last across suspensions and are
     * released afterwards; to take one, set it to NULL. */
    sheaf_value **inputs;
    const size_t *starts;
    const sheaf_type *const *types; /* of the operands */

    const sheaf_type *element; /* if the result is a sequence: as a lane's proxy */
    sheaf_value **outputs;     /* a new reference for each leaf of the result, written on success */
    void *progress; /* NULL at first; an object that lasts across suspensions, then is released */
} sheaf_step;

/* An object that an executor attaches to the functions that pass through it, to run the
 * instructions that need its capability. Closures that a function makes inherit its handlers. */
struct sheaf_handler {
    sheaf_capability capability;
    sheaf_status (*run)(sheaf_step *step); /* NULL for resolving: the machine makes calls itself */
    void *state;                           /* an object, or NULL */
    sheaf_handler *next;
};

/* The error for a stack without the executors for `capabilities`, which names them. */
SHEAF_MUST_USE sheaf_status sheaf_missing_executors(unsigned capabilities);

#endif
