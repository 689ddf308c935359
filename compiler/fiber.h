/* A fiber runs kernels on a stack of its own, so that they can be paused wherever they report their
 * work (kernels/pace.h), and resumed in a later slice. */
#ifndef SHEAF_COMPILER_FIBER_H
#define SHEAF_COMPILER_FIBER_H

#include "compiler/machine.h"

/* An object that belongs to one lane. Releasing a paused one drops its work without unwinding it,
 * so whatever the work allocates must be held by its state. */
typedef struct sheaf_fiber sheaf_fiber;

/* Runs `work` for the machine's fuel, and burns the time that it takes. `*paused` is NULL at first.
 * If the work is not done, this puts its fiber there and suspends; the same call carries on. */
SHEAF_MUST_USE sheaf_status sheaf_fiber_run(sheaf_fiber **paused, sheaf_machine *machine,
                                            sheaf_status (*work)(void *state), void *state);

#endif
