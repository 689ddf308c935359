/* A runtime takes a bounded number of calls at once, and counts how they end. */
#ifndef SHEAF_EXECUTORS_RUNTIME_ADMISSION_H
#define SHEAF_EXECUTORS_RUNTIME_ADMISSION_H

#include "executors/runtime/runtime.h"

/* An object: a place among the calls in progress, until it is released. */
typedef struct sheaf_permit sheaf_permit;

/* SHEAF_BUSY if the runtime is full. */
SHEAF_MUST_USE sheaf_status sheaf_admit(sheaf_runtime *runtime, sheaf_permit **out);

/* Takes both, and gives the call's outcome once its place is free again. */
sheaf_future *sheaf_permit_follow(sheaf_permit *permit, sheaf_future *call);

#endif
