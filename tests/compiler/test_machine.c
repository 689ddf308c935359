/* Routines, frames, services and the intrinsics that the machine runs unaided. */
#include <stdio.h>

#include "base/limits.h"
#include "sheaf/notation.h"
#include "tests/support/trial.h"

static void expect(trial *t, const char *json, const char *expected, int line) {
    check_trial(t, json, expected, __FILE__, line);
    sheaf_release(t);
}
#define assert_program(text, json, expected) expect(trial_of(text), json, expected, __LINE__)

static void assert_program_fails(const char *text, const char *json, sheaf_code code,
                                 const char *part) {
    trial *t = trial_of(text);
    assert_error(trial_error(t, json), code, part);
    sheaf_release(t);
}

static void structs_only_rename_registers(void **state) {
    (void)state;
    trial *t = trial_of("(a: <int32, str*>, b: bool -> <a[1], <b, 7, b>, <>>)");
    assert_trial(t, "[[1, [\"s\"]], true]", "[[\"s\"], [true, 7, true], []]");
    assert_int_equal(trial_routine(t)->actions.count, 1);
    assert_int_equal(trial_routine(t)->actions.items[0].kind, SHEAF_ACTION_DROP);
    sheaf_release(t);
    assert_program("(a: int32, b: int32 -> 3)", "[1, 2]", "3");
}

static void ops_wait_to_form_one_segment(void **state) {
    (void)state;
    trial *t =
        trial_of("(a: int32 -> <a + 1, iterate(a, a, (s: int32, i: int32 -> s + i)) * 2, a * a>)");
    assert_trial(t, "4", "[5, 20, 16]");
    const sheaf_routine *routine = trial_routine(t);
    assert_int_equal(routine->actions.count, 3);
    assert_int_equal(routine->actions.items[2].segment->wiring.output_count, 3);
    sheaf_release(t);
}

static void closures_capture_and_are_called(void **state) {
    (void)state;
    const char *text =
        "(a: int32, b: int32 -> let adder = (n: int32 -> (x: int32 -> x + n + a)),"
        " twice = (f: (int32 -> int32), x: int32 -> f(f(x))) in twice(adder(b * 10), ( -> b)()))";
    expect(unresolved_trial_of(text), "[1, 2]", "44", __LINE__);
}

static void cond_runs_one_branch(void **state) {
    (void)state;
    const char *text = "(c: bool, i: int32 -> cond(c, ( -> gather([5, 6], i)), ( -> -i)))";
    assert_program(text, "[true, 1]", "6");
    assert_program(text, "[false, 9]", "-9");
    assert_program_fails(text, "[true, 9]", SHEAF_FAILED, "gather");
}

static void iterate_numbers_its_steps(void **state) {
    (void)state;
    const char *text = "(n: int8 -> iterate(n, <a=0, b=1>, (s: <a=int32,b=int32>, i: int8 ->"
                       " <a=s.b, b=s.a + s.b + cast(i, int32)>)))";
    assert_program(text, "0", "{\"a\": 0, \"b\": 1}");
    assert_program(text, "4", "{\"a\": 6, \"b\": 12}");
    assert_program_fails(text, "-1", SHEAF_FAILED, "iterate: cannot take -1 steps");
}

static void loops_nest_and_suspend_anywhere(void **state) {
    (void)state;
    assert_program("(n: int32 -> while_loop(9, 0,"
                   " (s: int32 -> less(iterate(2, s, (t: int32, i: int32 -> t + i)), n)),"
                   " (s: int32 -> iterate(3, s, (t: int32, i: int32 -> cond(equal(i, 1), ( -> t + "
                   "s), ( -> t + 1)))))))",
                   "20", "30");
}

static void while_loop_fails_at_its_limit(void **state) {
    (void)state;
    const char *text =
        "(n: int32 -> while_loop(n, 1, (s: int32 -> less(s, 8)), (s: int32 -> s * 2)))";
    assert_program(text, "3", "8");
    assert_program_fails(text, "2", SHEAF_FAILED, "limit of 2 steps");
}

static void a_suspended_frame_can_be_dropped(void **state) {
    (void)state;
    trial *t =
        trial_of("(x: float32[?] -> iterate(1000000000, x, (s: float32[?], i: int32 -> s + x)))");
    sheaf_frame *frame = trial_frame(t, 10);
    sheaf_value *argument = sheaf_retain(*sheaf_frame_arguments(frame)), *result = NULL;
    assert_ptr_equal(sheaf_frame_run(frame, &t->machine, &result), sheaf_suspended());
    assert_null(result);
    sheaf_release(frame);
    assert_true(sheaf_object_is_unique(argument));
    sheaf_release(argument);
    sheaf_release(t);
}

static void a_frame_runs_again_after_an_error(void **state) {
    (void)state;
    trial *t =
        trial_of("(i: int32 -> iterate(2, i, (s: int32, n: int32 -> gather([1, 2, 9], s))))");
    sheaf_frame *frame;
    assert_ok(sheaf_frame_create(&t->machine, t->function, &frame));
    sheaf_value **arguments = sheaf_frame_arguments(frame);
    *arguments = tensor_of(SHEAF_INT32, "2");
    assert_error(sheaf_frame_run(frame, &t->machine, arguments), SHEAF_FAILED, "gather");
    assert_null(*arguments);
    *arguments = tensor_of(SHEAF_INT32, "0");
    assert_ok(sheaf_frame_run(frame, &t->machine, arguments));
    assert_json(*arguments, "2");
    sheaf_release(frame);
    sheaf_release(t);
}

static void calls_nest_to_a_limit(void **state) {
    (void)state;
    trial *t = unresolved_trial_of(
        "(n: int32 -> let type F = (int32 -> int32), wrap = (f: F -> (x: int32 -> f(x) + 1)),"
        " four = (f: F -> wrap(wrap(wrap(wrap(f))))) in four((x: int32 -> x))(n))");
    sheaf_value *zero = tensor_of(SHEAF_INT32, "0"), *result;
    t->machine.depth = SHEAF_MAX_DEPTH - 5;
    assert_error(evaluate_on(&t->machine, SHEAF_SLICE_FUEL, t->function, zero, &result),
                 SHEAF_FAILED, "nested more than 1024 deep");
    t->machine.depth--;
    assert_ok(evaluate_on(&t->machine, SHEAF_SLICE_FUEL, t->function, zero, &result));
    assert_json(result, "4");
    sheaf_release(result);
    sheaf_release(zero);
    sheaf_release(t);
}

static void grad_must_have_been_resolved(void **state) {
    (void)state;
    trial *t = unresolved_trial_of("(x: float32 -> grad((y: float32 -> y * y))(x))");
    assert_error(trial_error(t, "1"), SHEAF_INVALID, "must be known before the program runs");
    sheaf_release(t);
}

static void sum_by_key_sorts_and_adds(void **state) {
    (void)state;
    assert_program("(k: str[?], a: int8[?], b: float32[?,2] -> sum_by_key(k, <a, b>))",
                   "[[\"b\", \"\\u00e9\", \"ab\", \"b\", \"a\"], [100, 1, 2, 27, 3], [[1, 2], [3, "
                   "4], [5, 6], [7, 8], [9, 0]]]",
                   "{\"keys\": [\"a\", \"ab\", \"b\", \"\xc3\xa9\"], \"values\": [[3, 2, 127, 1],"
                   " [[9.0, 0.0], [5.0, 6.0], [8.0, 10.0], [3.0, 4.0]]]}");
    const char *text = "(k: int64[?], v: int32[?] -> sum_by_key(k, v))";
    assert_program(text, "[[3, -5, 3], [1, 2, 4]]", "{\"keys\": [-5, 3], \"values\": [2, 5]}");
    assert_program(text, "[[], []]", "{\"keys\": [], \"values\": []}");
    assert_program_fails(text, "[[1, 1], [2147483647, 1]]", SHEAF_FAILED, "overflows int32");
    assert_program_fails(text, "[[1, 2], [1]]", SHEAF_FAILED, "2 keys, but 1 rows");
}

static void fold_clients_aggregates_and_keeps(void **state) {
    (void)state;
    const char *text =
        "let type M = <int32, <a=int32,b=str>> in"
        " (count: int64, table: int32[3], i: int32*, rest: <a=int32,b=str>* -> let"
        " work = (m: M -> iterate(2, gather(table, m[0]), (s: int32, n: int32 -> s + m[1].a)))"
        " in fold_clients(const(int64, 40), count, <i, rest>, (m: M -> <work(m), <m[1].b, <m[0], "
        "1>>>),"
        " (s: int32, m: M -> <s + work(m), <m[1].b, <m[0], s>>>)))";
    const char *rest = "[[1, \"x\"], [2, \"y\"], [3, \"z\"]]";
    char json[200];
    snprintf(json, sizeof json, "[3, [10, 20, 30], [2, 0, 0], %s]", rest);
    assert_program(text, json, "[62, [[\"x\", \"y\", \"z\"], [[2, 1], [0, 32], [0, 46]]]]");
    snprintf(json, sizeof json, "[3, [10, 20, 30], [2, 0, 3], %s]", rest);
    assert_program_fails(text, json, SHEAF_FAILED, "client 42: gather");
    snprintf(json, sizeof json, "[3, [10, 20, 30], [2], %s]", rest);
    assert_program_fails(text, json, SHEAF_FAILED, "client 41: input 0 has no member");
}

static void a_missing_executor_is_named(void **state) {
    (void)state;
    assert_program_fails("(s: int32* -> sequence_sum(s))", "[1]", SHEAF_INVALID,
                         "no `sequence` executor");
    assert_program_fails("(x: int32 -> x + data(\"file:a\", int32))", "1", SHEAF_INVALID,
                         "no `data` executor");
    assert_program_fails("(x: int32 -> x + 1)", "{\"$data\": \"file:a\"}", SHEAF_INVALID,
                         "no `data` executor");
    assert_program_fails("(x: <int32,bool>@SERVER -> x[0])", "[1, true]", SHEAF_INVALID,
                         "no `federating` executor");
}

/* Suspends once, and then gives the service's state as the data. */
static sheaf_status attach_data(sheaf_step *step) {
    if (step->progress) {
        step->outputs[0] = sheaf_retain(step->handler);
        return SHEAF_OK;
    }
    step->progress = sheaf_object_create(1, NULL);
    return step->progress ? sheaf_suspended() : sheaf_no_memory();
}

static void closures_inherit_services(void **state) {
    (void)state;
    trial *t = trial_of(
        "(n: int32 -> iterate(n, 1, (s: int32, i: int32 -> s * data(\"file:a\", int32))))");
    sheaf_value *three = tensor_of(SHEAF_INT32, "3"), *plain = t->function;
    sheaf_handler data = {SHEAF_NEEDS_DATA, attach_data, three, NULL};
    sheaf_closure closure = *sheaf_closure_of(plain);
    closure.handlers = sheaf_object_create(sizeof data, NULL);
    assert_that(closure.handlers);
    *closure.handlers = (sheaf_handler){SHEAF_NEEDS_RESOLVING, .next = &data};
    assert_ok(sheaf_closure_create(&closure, &t->function));
    assert_trial(t, "4", "81");
    sheaf_release(t);
    sheaf_release(closure.handlers);
    sheaf_release(plain);
    sheaf_release(three);
}

static void the_cache_keeps_only_recent_routines(void **state) {
    (void)state;
    trial *usual = trial_of("(x: int32 -> x)"), *rare = trial_of("(x: int32 -> -x)");
    sheaf_engine *engine = usual->machine.engine;
    sheaf_routine *kept = sheaf_retain(trial_routine(usual)), *lost, *routine;
    assert_ok(sheaf_engine_routine(engine, sheaf_closure_of(rare->function)->body, &lost));
    /* They are all kept, so that each has an address of its own. */
    sheaf_list *others = sheaf_list_create((size_t)10 * SHEAF_CACHE_SETS * SHEAF_CACHE_WAYS);
    assert_that(others);
    for (size_t i = 0; i < others->count; i++) {
        sheaf_computation *another;
        assert_ok(sheaf_computation_from_text("(x: int32 -> -x)", &another));
        assert_ok(sheaf_engine_routine(engine, another, &routine));
        sheaf_release(routine);
        others->items[i] = another;
        assert_ptr_equal(trial_routine(usual), kept);
    }
    assert_true(sheaf_object_is_unique(lost));
    sheaf_release(others);
    sheaf_release(lost);
    sheaf_release(kept);
    sheaf_release(rare);
    sheaf_release(usual);
}

static void the_cache_lets_go_of_programs_that_nobody_holds(void **state) {
    (void)state;
    trial *lanes[] = {trial_of("(x: int32 -> x)"), trial_of("(x: int32 -> x)")};
    sheaf_computation *program;
    sheaf_routine *routines[SHEAF_COUNT(lanes)];
    assert_ok(sheaf_computation_from_text("(x: int32 -> -x)", &program));
    for (size_t i = 0; i < SHEAF_COUNT(lanes); i++)
        assert_ok(sheaf_engine_routine(lanes[i]->machine.engine, program, &routines[i]));
    sheaf_release(program);
    for (size_t i = 0; i < SHEAF_COUNT(lanes); i++) {
        assert_false(sheaf_object_is_unique(routines[i]));
        trial_routine(lanes[i]);
        assert_true(sheaf_object_is_unique(routines[i]));
        sheaf_release(routines[i]);
        sheaf_release(lanes[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(structs_only_rename_registers),
        cmocka_unit_test(ops_wait_to_form_one_segment),
        cmocka_unit_test(closures_capture_and_are_called),
        cmocka_unit_test(cond_runs_one_branch),
        cmocka_unit_test(iterate_numbers_its_steps),
        cmocka_unit_test(loops_nest_and_suspend_anywhere),
        cmocka_unit_test(while_loop_fails_at_its_limit),
        cmocka_unit_test(a_suspended_frame_can_be_dropped),
        cmocka_unit_test(a_frame_runs_again_after_an_error),
        cmocka_unit_test(calls_nest_to_a_limit),
        cmocka_unit_test(grad_must_have_been_resolved),
        cmocka_unit_test(sum_by_key_sorts_and_adds),
        cmocka_unit_test(fold_clients_aggregates_and_keeps),
        cmocka_unit_test(a_missing_executor_is_named),
        cmocka_unit_test(closures_inherit_services),
        cmocka_unit_test(the_cache_keeps_only_recent_routines),
        cmocka_unit_test(the_cache_lets_go_of_programs_that_nobody_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
