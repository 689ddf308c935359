/* A program in the notation, on a machine of its own. These end the test if they fail. */
#ifndef SHEAF_TESTS_TRIAL_H
#define SHEAF_TESTS_TRIAL_H

#include "compiler/engine.h"
#include "compiler/plan.h"
#include "tests/support/evaluate.h"
#include "tests/support/values.h"

/* An object. */
typedef struct trial {
    sheaf_machine machine;
    sheaf_value *function;
} trial;

trial *trial_of(const char *text);
trial *unresolved_trial_of(const char *text);

/* Calls the program on an argument in JSON, with `fuel` for each slice. */
SHEAF_MUST_USE sheaf_status trial_call(trial *t, int64_t fuel, const char *json, sheaf_value **out);

/* The result must print as `expected`, however little fuel there is, and if memory runs out. */
void check_trial(trial *t, const char *json, const char *expected, const char *file, int line);
#define assert_trial(t, json, expected) check_trial(t, json, expected, __FILE__, __LINE__)

/* The error of a call, or SHEAF_OK. */
SHEAF_MUST_USE sheaf_status trial_error(trial *t, const char *json);

/* A frame whose arguments are tensors of zeros that nobody else holds, with `rows` for each `?`. */
sheaf_frame *trial_frame(trial *t, int64_t rows);

/* Borrowed from the engine's cache. */
const sheaf_routine *trial_routine(trial *t);

/* Runs a program that is all ops on such zeros, and gives its segment. */
const sheaf_segment *trial_segment(trial *t, int64_t rows);

#endif
