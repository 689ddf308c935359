/* `sheaf-mpi`: rank 0 runs the command, on a stack that reaches the other ranks. */
#include "cli/launch.h"

#include <signal.h>
#include <unistd.h>

#include "cli/session.h"
#include "datasets/uris/register_schemes.h"
#include "transports/mpi/ranks.h"

enum {
    GRACE_SECONDS = 20
};

static sheaf_ranks *ranks;

/* A launcher signals every rank at once, and kills the rest when one dies. So the others give rank
 * 0 the time to write its checkpoint and dismiss them. */
static void end_soon(int number) {
    (void)number;
    alarm(GRACE_SECONDS);
}

/* Whatever goes wrong here reaches rank 0 as the answer to its next request. */
static void serve(void) {
    signal(SIGINT, end_soon);
    signal(SIGTERM, end_soon);
    sheaf_session session = {0};
    sheaf_status trouble = sheaf_session_open(&(sheaf_arguments){0}, &session);
    sheaf_ranks_serve(ranks, session.stack, trouble);
    /* A session that ends in an error has nothing to print. */
    sheaf_release(trouble
                      ? trouble
                      : sheaf_session_close(&session, sheaf_fail(SHEAF_CANCELLED, "dismissed")));
}

sheaf_status sheaf_launch(sheaf_status (*command)(int argc, char **argv), int argc, char **argv) {
    sheaf_status status = SHEAF_OK;
    ranks = sheaf_ranks_join();
    if (sheaf_ranks_is_first(ranks))
        status = command(argc, argv);
    else if (sheaf_ranks_await_start(ranks))
        serve();
    sheaf_ranks_leave(ranks);
    return status;
}

size_t sheaf_launch_threads(size_t asked) {
    return sheaf_ranks_threads(ranks, asked);
}

sheaf_status sheaf_launch_stack(sheaf_runtime *runtime, const sheaf_stack_config *config,
                                sheaf_executor **out) {
    /* Ranks act for the user who launched them, so they may read whatever the job names. */
    SHEAF_TRY(sheaf_runtime_add_examples_beneath(runtime, "/"));
    return sheaf_ranks_create_stack(ranks, runtime, config, out);
}
