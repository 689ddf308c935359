/* What depends on how the program is launched: alone, in launch.c, or as one of MPI's ranks, in
 * mpi/launch.c. Each program links one of the two. */
#ifndef SHEAF_CLI_LAUNCH_H
#define SHEAF_CLI_LAUNCH_H

#include "sheaf/stack.h"

/* Has `command` run once, in whichever process is to print. */
SHEAF_MUST_USE sheaf_status sheaf_launch(sheaf_status (*command)(int argc, char **argv), int argc,
                                         char **argv);

/* The threads for a runtime, where the user asked for these. 0 is the default. */
size_t sheaf_launch_threads(size_t asked);

/* Stands for sheaf_stack_create. */
SHEAF_MUST_USE sheaf_status sheaf_launch_stack(sheaf_runtime *runtime,
                                               const sheaf_stack_config *config,
                                               sheaf_executor **out);

#endif
