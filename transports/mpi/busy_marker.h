/* The executor that stands above a rank's own clients, and tells the post when they are at work. */
#ifndef SHEAF_TRANSPORTS_MPI_BUSY_MARKER_H
#define SHEAF_TRANSPORTS_MPI_BUSY_MARKER_H

#include "sheaf/runtime.h"
#include "transports/mpi/progress_thread.h"

#define SHEAF_BUSY_MARKER_EXECUTOR "shift"

/* Lets stacks name it. `progress` is borrowed until they have been made. */
SHEAF_MUST_USE sheaf_status sheaf_add_busy_marker_executor(sheaf_runtime *runtime,
                                                           sheaf_progress_thread *progress);

#endif
