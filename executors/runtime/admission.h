/* A runtime takes a bounded number of calls at once, and counts how they end. */
#ifndef SHEAF_EXECUTORS_RUNTIME_ADMISSION_H
#define SHEAF_EXECUTORS_RUNTIME_ADMISSION_H

#include "executors/runtime/runtime.h"

/* An object: a place among the calls in progress, until it is released. */
typedef struct sheaf_ticket sheaf_ticket;

/* SHEAF_BUSY if the runtime is full. */
SHEAF_MUST_USE sheaf_status sheaf_admit(sheaf_runtime *runtime, sheaf_ticket **out);

/* Takes both, and gives the call's outcome once its place is free again. */
sheaf_future *sheaf_ticket_follow(sheaf_ticket *ticket, sheaf_future *call);

#endif
