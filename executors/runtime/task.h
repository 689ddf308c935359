/* Long work on an executor's lane, a slice at a time, so that its lane serves others between. */
#ifndef SHEAF_EXECUTORS_RUNTIME_TASK_H
#define SHEAF_EXECUTORS_RUNTIME_TASK_H

#include "executors/executor.h"

/* Does what the machine's fuel allows: gives the result, fails, or returns sheaf_suspended(). */
typedef sheaf_status (*sheaf_task_slice)(void *state, sheaf_machine *machine, sheaf_value **out);

/* Runs slices until one gives the future's value, or the request is
 * cancelled. Takes `state`, an object; NULL stands for one that there was no memory for. */
sheaf_future *sheaf_task_start(const sheaf_request *request, sheaf_task_slice slice, void *state);

#endif
