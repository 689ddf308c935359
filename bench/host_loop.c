/* Trains from a libuv loop, on every core, and finds the longest that Sheaf holds that loop.
 *
 * What it times is each whole turn of the loop in the thread's CPU time: the inbox's own work, the
 * completion, freeing the old model, and the calls that submit the next round. */
#include <math.h>
#include <stdio.h>
#include <uv.h>

#include "bench/support/workload.h"

#define ROUNDS 50

typedef struct host {
    workload job;
    sheaf_inbox *inbox;
} host;

static void on_round(void *pointer, sheaf_status status, void *model);

static void submit(host *self) {
    must(sheaf_inbox_watch(self->inbox, workload_start_round(&self->job), on_round, self));
}

static void on_round(void *pointer, sheaf_status status, void *model) {
    host *self = pointer;
    must(status);
    workload_finish_round(&self->job, model);
    if (self->job.rounds < ROUNDS)
        submit(self);
    else
        sheaf_inbox_close(self->inbox);
}

int main(void) {
    host self = {workload_create(), NULL};
    uv_loop_t *loop = uv_default_loop();
    must(sheaf_inbox_attach(loop, &self.inbox));

    double start = seconds_on(CLOCK_MONOTONIC), cpu = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    double longest = 0, total = 0;
    for (bool first = true, alive = true; alive; first = false) {
        double before = seconds_on(CLOCK_THREAD_CPUTIME_ID);
        if (first)
            submit(&self);
        else
            alive = uv_run(loop, UV_RUN_ONCE);
        double held = seconds_on(CLOCK_THREAD_CPUTIME_ID) - before;
        longest = fmax(longest, held);
        total += held;
    }
    double cores =
        (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu) / (seconds_on(CLOCK_MONOTONIC) - start);
    printf("%d rounds on %.1f cores, to a test loss of %.4f; the loop spent %.3f ms on each\n",
           ROUNDS, cores, workload_test_loss(&self.job), 1e3 * total / ROUNDS);
    return !report_at_most("longest turn of the host's loop, in ms of CPU", 1e3 * longest, 1);
}
