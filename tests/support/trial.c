#include "tests/support/trial.h"

#include "sheaf/notation.h"

static void destroy_trial(void *object) {
    trial *t = object;
    sheaf_release(t->function);
    sheaf_release(t->machine.engine);
}

static trial *create_trial(const char *text,
                           sheaf_status (*to_function)(const sheaf_computation *, sheaf_value **)) {
    trial *t = sheaf_object_create(sizeof *t, destroy_trial);
    sheaf_computation *computation;
    assert_that(t);
    assert_ok(sheaf_computation_from_text(text, &computation));
    assert_ok(to_function(computation, &t->function));
    assert_ok(create_engine(&t->machine.engine));
    t->machine.fuel = SHEAF_SLICE_FUEL;
    sheaf_release(computation);
    return t;
}

trial *trial_of(const char *text) {
    return create_trial(text, resolve_to_function);
}

trial *unresolved_trial_of(const char *text) {
    return create_trial(text, sheaf_value_function);
}

static sheaf_type *parameter_of(const trial *t) {
    return sheaf_type_parameter(t->function->function.type);
}

sheaf_status trial_call(trial *t, int64_t fuel, const char *json, sheaf_value **out) {
    sheaf_value *argument = value_of(sheaf_retain(parameter_of(t)), json);
    sheaf_status status = evaluate_on(&t->machine, fuel, t->function, argument, out);
    sheaf_release(argument);
    assert_that(t->machine.depth == 0);
    return status;
}

sheaf_status trial_error(trial *t, const char *json) {
    sheaf_value *result = NULL;
    sheaf_status status = trial_call(t, SHEAF_SLICE_FUEL, json, &result);
    sheaf_release(result);
    return status;
}

typedef struct attempt {
    const sheaf_value *function, *argument, *expected;
} attempt;

static sheaf_status attempt_call(void *state) {
    const attempt *call = state;
    sheaf_value *result;
    SHEAF_TRY(evaluate_function(call->function, call->argument, &result));
    assert_that(sheaf_value_equal(result, call->expected));
    sheaf_release(result);
    return SHEAF_OK;
}

void check_trial(trial *t, const char *json, const char *expected, const char *file, int line) {
    /* The first is enough for one tick and no more, so the call suspends wherever it can. */
    static const int64_t fuels[] = {21, 45, 100, 300, SHEAF_SLICE_FUEL};
    sheaf_value *result = NULL, *argument = value_of(sheaf_retain(parameter_of(t)), json);
    for (size_t i = 0; i < SHEAF_COUNT(fuels); i++) {
        sheaf_release(result);
        check_ok(trial_call(t, fuels[i], json, &result), file, line);
        check_json(result, expected, file, line);
    }
    assert_survives_exhaustion(attempt_call, &(attempt){t->function, argument, result});
    sheaf_release(argument);
    sheaf_release(result);
}

static sheaf_value **put_zeros(const sheaf_type *type, int64_t rows, sheaf_value **leaves) {
    if (type->kind == SHEAF_STRUCT) {
        for (size_t i = 0; i < type->fields.count; i++)
            leaves = put_zeros(type->fields.types[i], rows, leaves);
        return leaves;
    }
    int64_t sizes[SHEAF_MAX_RANK];
    for (size_t i = 0; i < type->tensor.rank; i++)
        sizes[i] = type->tensor.sizes[i] == SHEAF_ANY_SIZE ? rows : type->tensor.sizes[i];
    assert_ok(sheaf_value_tensor(type->tensor.dtype, type->tensor.rank, sizes, NULL, leaves));
    return leaves + 1;
}

sheaf_frame *trial_frame(trial *t, int64_t rows) {
    sheaf_frame *frame;
    assert_ok(sheaf_frame_create(&t->machine, t->function, &frame));
    put_zeros(parameter_of(t), rows, sheaf_frame_arguments(frame));
    return frame;
}

const sheaf_routine *trial_routine(trial *t) {
    sheaf_routine *routine;
    assert_ok(
        sheaf_engine_routine(t->machine.engine, sheaf_closure_of(t->function)->body, &routine));
    sheaf_release(routine);
    return routine;
}

const sheaf_segment *trial_segment(trial *t, int64_t rows) {
    const sheaf_routine *routine = trial_routine(t);
    sheaf_frame *frame = trial_frame(t, rows);
    sheaf_list *results = sheaf_list_create(routine->result.input_count);
    assert_that(results);
    t->machine.fuel = INT64_MAX;
    assert_ok(sheaf_frame_run(frame, &t->machine, (sheaf_value **)results->items));
    sheaf_release(results);
    sheaf_release(frame);
    const sheaf_action *last = &routine->actions.items[routine->actions.count - 1];
    assert_that(last->kind == SHEAF_ACTION_SEGMENT);
    return last->segment;
}
