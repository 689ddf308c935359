/* The steps that the machine runs without a handler. */
#ifndef SHEAF_COMPILER_STEPS_H
#define SHEAF_COMPILER_STEPS_H

#include "compiler/machine.h"

/* Runs a call or an intrinsic, here or through whichever of `handlers` has the capability. */
SHEAF_MUST_USE sheaf_status sheaf_step_run(sheaf_step *step, const sheaf_handler *handlers);

SHEAF_MUST_USE sheaf_status sheaf_run_scan(sheaf_step *step);
/* sum_by_key over all the rows of `batches`, which lie end to end. Each has `width` leaves: its
 * keys and then its values. `*progress` is NULL at first, and then an object to release. */
SHEAF_MUST_USE sheaf_status sheaf_sum_batches_by_key(sheaf_machine *machine, void **progress,
                                                     size_t width, sheaf_items batches,
                                                     sheaf_value **outputs);

SHEAF_MUST_USE sheaf_status sheaf_run_sum_by_key(sheaf_step *step);
SHEAF_MUST_USE sheaf_status sheaf_run_fold_clients(sheaf_step *step);

static inline sheaf_value **sheaf_step_operand(const sheaf_step *step, size_t index) {
    return step->inputs + step->starts[index];
}

#endif
