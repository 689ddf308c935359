/* Prints how long a job's round takes for a cohort of one, on one thread and on several.
 *
 *     sharing THREADS JOB [KEY=VALUE]...
 *
 * The two take turns, and each figure is the best of many rounds, so a busy machine disturbs them
 * little. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

#include "sheaf/learning.h"
#include "sheaf/sheaf.h"

#define ROUNDS 100

typedef struct runner {
    sheaf_runtime *runtime;
    sheaf_executor *stack;
    sheaf_training *training;
    double milliseconds; /* of its fastest round */
} runner;

static void must(sheaf_status status) {
    if (!status)
        return;
    fprintf(stderr, "sharing: %s\n", sheaf_status_message(status));
    exit(1);
}

static void start(runner *self, const sheaf_job *job, size_t threads) {
    sheaf_runtime_options options = {.size = sizeof options, .threads = threads};
    self->milliseconds = INFINITY;
    must(sheaf_runtime_create(&options, &self->runtime));
    must(sheaf_stack_create(self->runtime, NULL, &self->stack));
    must(sheaf_training_create(job, self->stack, NULL, &self->training));
}

static void time_round(runner *self) {
    sheaf_value *metrics;
    uint64_t began = uv_hrtime();
    must(sheaf_training_next(self->training, NULL, &metrics));
    self->milliseconds = fmin(self->milliseconds, (double)(uv_hrtime() - began) / 1e6);
    sheaf_release(metrics);
}

static double finish(runner *self) {
    sheaf_release(self->training);
    sheaf_release(self->stack);
    sheaf_runtime_destroy(self->runtime);
    return self->milliseconds;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("usage: sharing THREADS JOB [KEY=VALUE]...\n", stderr);
        return 2;
    }
    size_t threads = strtoul(argv[1], NULL, 10);
    const char *path = argv[2];
    argv[2] = "cohort.size=1";
    sheaf_job *job;
    must(sheaf_job_load(path, (size_t)argc - 2, (const char *const *)argv + 2, &job));
    runner one, several;
    start(&one, job, 1);
    start(&several, job, threads);
    for (size_t round = 0; round < ROUNDS; round++) {
        time_round(&one);
        time_round(&several);
    }
    double alone = finish(&one), shared = finish(&several);
    printf("1 thread: %.2f ms; %zu threads: %.2f ms; %.2f times as fast\n", alone, threads, shared,
           alone / shared);
    sheaf_release(job);
    return 0;
}
