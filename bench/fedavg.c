/* Times the hand-written FedAvg of examples/programs beside the rounds of `sheaf train`.
 *
 * The two take turns, so that a busy machine slows both alike. */
#include <math.h>
#include <stdio.h>

#include "bench/support/workload.h"

#define ROUNDS 50

static double time_job_round(workload *job) {
    double start = seconds_on(CLOCK_MONOTONIC);
    sheaf_value *metrics;
    must(sheaf_training_next(job->training, NULL, &metrics));
    sheaf_release(metrics);
    return seconds_on(CLOCK_MONOTONIC) - start;
}

static double time_written_round(workload *job) {
    double start = seconds_on(CLOCK_MONOTONIC);
    sheaf_value *model;
    must(sheaf_future_wait(workload_start_round(job), &model));
    workload_finish_round(job, model);
    sheaf_release(model);
    return seconds_on(CLOCK_MONOTONIC) - start;
}

int main(void) {
    workload job = workload_create();
    double trained = 0, written = 0;
    for (int round = 0; round < ROUNDS; round++) {
        trained += time_job_round(&job);
        written += time_written_round(&job);
    }
    sheaf_value *metrics;
    must(sheaf_training_evaluate(job.training, NULL, &metrics));
    double trained_loss = *(const float *)sheaf_value_elements(sheaf_value_field(metrics, "loss"));
    double written_loss = workload_test_loss(&job);

    printf("sheaf train:  %.1f ms a round, test loss %.4f\n", 1e3 * trained / ROUNDS, trained_loss);
    printf("hand-written: %.1f ms a round, test loss %.4f\n", 1e3 * written / ROUNDS, written_loss);
    bool met = report_at_most("hand-written time over sheaf train's", written / trained, 1.2);
    met &= report_at_most("difference in test loss", fabs(written_loss - trained_loss), 0.01);
    return !met;
}
