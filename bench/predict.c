/* The time of one row's prediction on the model of docs/walkthrough.md, from the raw row to its
 * label. It runs in the repository's root. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/support/workload.h"
#include "sheaf/data.h"

enum {
    CALLS = 20000
};

static sheaf_predictor *train(sheaf_executor *stack) {
    char *text;
    sheaf_job *job;
    sheaf_training *training;
    sheaf_predictor *predictor;
    sheaf_draft_options draft = {sizeof draft, .data = "examples/tables/visits.csv"};
    must(sheaf_job_draft(&draft, &text));
    must(sheaf_job_from_json(NULL, text, strlen(text), &job));
    must(sheaf_training_create(job, stack, NULL, &training));
    while (sheaf_training_rounds_left(training))
        must(sheaf_future_wait(sheaf_training_start_round(training, NULL), NULL));
    must(sheaf_training_predictor(training, NULL, &predictor));
    sheaf_release(training);
    sheaf_release(job);
    sheaf_release(text);
    return predictor;
}

static sheaf_value *one_row(void) {
    static const char json[] =
        "{\"age\": 70, \"pressure\": 128, \"glucose\": 6.1, \"smoking\": \"former\"}";
    sheaf_type *type;
    sheaf_value *row;
    must(sheaf_type_from_text("<age=int32, pressure=int32, glucose=float64, smoking=str>", &type));
    must(sheaf_value_from_json(json, strlen(json), type, &row));
    sheaf_release(type);
    return row;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(void) {
    static double times[CALLS];
    sheaf_runtime *runtime;
    sheaf_executor *stack;
    must(sheaf_runtime_create(NULL, &runtime));
    must(sheaf_stack_create(runtime, NULL, &stack));
    sheaf_predictor *predictor = train(stack);
    sheaf_value *row = one_row();

    double cpu = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    for (size_t i = 0; i < CALLS; i++) {
        double start = seconds_on(CLOCK_MONOTONIC);
        must(sheaf_future_wait(sheaf_predictor_predict(predictor, NULL, row), NULL));
        times[i] = seconds_on(CLOCK_MONOTONIC) - start;
    }
    cpu = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu;
    qsort(times, CALLS, sizeof *times, compare);
    printf("one row: median %.1f us, 99th percentile %.1f us, %.1f us of CPU\n",
           times[CALLS / 2] * 1e6, times[CALLS - CALLS / 100] * 1e6, cpu / CALLS * 1e6);

    sheaf_release(row);
    sheaf_release(predictor);
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
    return 0;
}
