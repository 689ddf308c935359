/* What the benchmarks of whole programs share. Most of what they make lives until they end. */
#ifndef SHEAF_BENCH_SUPPORT_WORKLOAD_H
#define SHEAF_BENCH_SUPPORT_WORKLOAD_H

#include <time.h>

#include "sheaf/learning.h"
#include "sheaf/sheaf.h"

#define WORKLOAD_COHORTS 10

/* Ends the program if `status` is an error. */
void must(sheaf_status status);

double seconds_on(clockid_t clock);

/* Prints a figure beside the most that it may be, and returns whether it is within that. */
bool report_at_most(const char *what, double figure, double target);

sheaf_handle *embed_program(sheaf_executor *stack, const char *text);

/* The future result of `function`, called with `argument`. */
sheaf_future *start_call(sheaf_executor *stack, const sheaf_handle *function,
                         const sheaf_value *argument);

/* One job twice over, from the same weights: a 784-200-200-10 network on Fashion-MNIST, with 100
 * clients, 10 a round and batches of 10. */
typedef struct workload {
    sheaf_runtime *runtime;
    sheaf_executor *stack;
    sheaf_training *training; /* as `sheaf train` runs it */
    sheaf_handle *round;      /* as examples/programs/fedavg.sheaf does */
    sheaf_handle *loss;
    sheaf_value *model; /* the weights that `round` has reached, at the server */
    sheaf_value *cohorts[WORKLOAD_COHORTS];
    sheaf_value *test_examples;
    size_t rounds;
} workload;

/* Call it in the repository's root. */
workload workload_create(void);

/* The future model after the next hand-written round, for workload_finish_round to keep. */
sheaf_future *workload_start_round(const workload *self);
void workload_finish_round(workload *self, const sheaf_value *model);

/* The test loss that the hand-written rounds have reached. */
double workload_test_loss(const workload *self);

#endif
