/* The resolver: each program must become the one that is written out beside it. */
#include "base/limits.h"
#include "computations/builder.h"
#include "tests/support/programs.h"
#include "tests/support/values.h"

typedef struct rewrite {
    const char *program, *resolved;
} rewrite;

static const rewrite rewrites[] = {
    /* Higher-order functions, closures and shadowing. */
    {"let twice = (f: (int32 -> int32), x: int32 -> f(f(x))) in twice((n: int32 -> n + 1), 10)",
     "10 + 1 + 1"},
    {"let adder = (n: int32 -> (x: int32 -> x + n)), a = adder(1), b = adder(9) in <a(5), b(5)>",
     "<5 + 1, 5 + 9>"},
    {"let k = (x: int32 -> (y: int32 -> x - y)) in (y: int32 -> k(y)(1))", "(y: int32 -> y - 1)"},
    {"(x: int32 -> let f = ( -> x), x = x * x in <f(), x>)", "(x: int32 -> <x, x * x>)"},
    {"(s: <up=(int32 -> int32),k=int32> -> s.up(s.k))(<(x: int32 -> -x), 3>)", "let k = 3 in -k"},
    {"(f: (int32 -> int32) -> (x: int32 -> f(x)))((n: int32 -> n * n))", "(x: int32 -> x * x)"},

    /* Types stay as they were checked. */
    {"(x: <int32[2],bool> -> (y: <a=int32[?],b=bool> -> y)(x))",
     "(x: <int32[2],bool> -> <a=widen(x[0], int32[?]), b=x[1]>)"},
    {"(x: int32@CLIENTS -> (y: {int32}@CLIENTS -> y)(x))",
     "(x: int32@CLIENTS -> widen(x, {int32}@CLIENTS))"},
    {"(g: (int32[3] -> int32[?]) -> g([1, 2, 3]))((v: int32[?] -> [4, 5]))",
     "widen([4, 5], int32[?])"},
    {"(g: (int32[3] -> int32[?]) -> g)((v: int32[?] -> v))", "(v: int32[3] -> widen(v, int32[?]))"},

    /* Functions that escape are resolved inside. */
    {"let each = (f: (int32 -> int32), s: int32* -> sequence_map((n: int32 -> f(f(n))), s))"
     "in (k: int32, s: int32* -> each((n: int32 -> n * k), s))",
     "(k: int32, s: int32* -> sequence_map((n: int32 -> n * k * k), s))"},
    {"let f = (n: int32 -> -n) in (x: int32 -> <g=( -> f(x)), x=x>)",
     "(x: int32 -> <g=( -> -x), x=x>)"},
    {"let f = (n: int32 -> -n) in (h: ((int32 -> int32) -> int32) -> f(h((n: int32 -> f(n)))))",
     "(h: ((int32 -> int32) -> int32) -> -h((n: int32 -> -n)))"},
    {"let f = (n: int32 -> -n) in (c: bool -> cond(c, ( -> (n: int32 -> f(n))), ( -> f))(1))",
     "let f = (n: int32 -> -n) in (c: bool -> cond(c, ( -> f), ( -> f))(1))"},

    /* Loops are unrolled only if they carry placements. */
    {"(x: int32 -> iterate(2, x, (s: int32, i: int32 -> ( -> s + i)())))",
     "(x: int32 -> iterate(2, x, (s: int32, i: int32 -> s + i)))"},
    {"(x: int32@SERVER -> iterate(2, x, (s: int32@SERVER, i: int32 ->"
     "    federated_map((n: int32 -> n * i), s))))",
     "(x: int32@SERVER -> federated_map((n: int32 -> n * 1), federated_map((n: int32 -> n * 0), "
     "x)))"},
    {"(x: int32@CLIENTS -> iterate(0, x, (s: {int32}@CLIENTS, i: int32 -> s)))",
     "(x: int32@CLIENTS -> widen(x, {int32}@CLIENTS))"},

    /* A gradient waits for a function that is unknown. */
    {"(f: (float32 -> float32) -> grad(f)(1.0))", "(f: (float32 -> float32) -> grad(f)(1.0))"},
    {"(f: (float32 -> float32) -> grad((x: float32 -> ( -> f(x))() * x)))",
     "(f: (float32 -> float32) -> grad((x: float32 -> f(x) * x)))"},
};

/* Takes the computation. */
static sheaf_computation *resolved(sheaf_computation *computation) {
    sheaf_computation *result;
    assert_ok(sheaf_resolve(computation, &result));
    assert_that(sheaf_type_equal(result->type, computation->type));
    sheaf_release(computation);
    return result;
}

/* Takes both. */
static void assert_same(sheaf_computation *found, sheaf_computation *expected) {
    char *text;
    assert_ok(sheaf_computation_to_text(found, &text));
    if (!sheaf_computation_equal(found, expected))
        fail_at(__FILE__, __LINE__, "resolved to %s", text);
    sheaf_release(text);
    sheaf_release(found);
    sheaf_release(expected);
}

/* Takes the computation. */
static void assert_unresolvable(sheaf_computation *computation, const char *part) {
    sheaf_computation *result;
    assert_error(sheaf_resolve(computation, &result), SHEAF_INVALID, part);
    sheaf_release(computation);
}

static void programs_resolve_as_written_out(void **state) {
    (void)state;
    for (size_t i = 0; i < SHEAF_COUNT(rewrites); i++) {
        assert_same(resolved(parsed(rewrites[i].program)), parsed(rewrites[i].resolved));
        assert_same(resolved(parsed(rewrites[i].resolved)), parsed(rewrites[i].resolved));
    }
}

static void nothing_to_resolve_gives_the_same_object(void **state) {
    (void)state;
    sheaf_computation *program = parsed("(s: int32* -> sequence_map((n: int32 -> -n), s))");
    assert_ptr_equal(resolved(sheaf_retain(program)), program);
    sheaf_release(program);
    sheaf_release(program);
}

static void gradients_see_through_calls_and_loops(void **state) {
    (void)state;
    static const rewrite alike[] = {
        {"(f: (float32 -> float32) -> grad((x: float32 -> f(x) * x)))((y: float32 -> exp(y)))",
         "grad((x: float32 -> exp(x) * x))"},
        {"(f: (float32 -> float32) -> grad(grad(f)))((y: float32 -> exp(y)))",
         "grad(grad((x: float32 -> exp(x))))"},
        {"grad((x: float32 -> iterate(2, x, (s: float32, i: int32 -> s * x))))",
         "grad((x: float32 -> x * x * x))"},
        {"grad((x: float32 -> cond(less(x, 0),"
         "    ( -> iterate(1, x, (s: float32, i: int32 -> exp(s)))), ( -> x))))",
         "grad((x: float32 -> cond(less(x, 0), ( -> exp(x)), ( -> x))))"},
    };
    for (size_t i = 0; i < SHEAF_COUNT(alike); i++) {
        sheaf_computation *gradient = resolved(parsed(alike[i].program));
        assert_int_equal(gradient->needs, 0);
        assert_same(gradient, resolved(parsed(alike[i].resolved)));
    }
}

static void placement_rule_is_checked_again(void **state) {
    (void)state;
    assert_unresolvable(parsed("let each = (f: (int32 -> int32), x: {int32}@CLIENTS ->"
                               "    federated_map((n: int32 -> f(n)), x))"
                               "in (x: {int32}@CLIENTS -> each((n: int32 -> <n, x>[0]), x))"),
                        "neither capture nor make");
    assert_unresolvable(parsed("let make = (s: int32@SERVER -> (n: int32 -> <n, s>[0]))"
                               "in (s: int32@SERVER -> federated_map(make(s), s))"),
                        "neither capture nor make");
}

static void unrolling_is_limited(void **state) {
    (void)state;
    assert_unresolvable(
        parsed("(x: int32@SERVER -> iterate(2000000000, x, (s: int32@SERVER, i: int32 -> s)))"),
        "limit of 4194304");
    assert_unresolvable(
        parsed("(x: int32@SERVER -> iterate(-1, x, (s: int32@SERVER, i: int32 -> s)))"), "is -1");
}

/* Applies `wrapper` to the identity, then to the result of that, and so on. */
static sheaf_computation *wrapped_identity(const char *wrapper, size_t times) {
    sheaf_computation *identity = parsed("(x: int32 -> x)"), *wrap = parsed(wrapper), *program;
    sheaf_builder *builder;
    assert_ok(sheaf_builder_create(&builder));
    sheaf_node *function = sheaf_build_computation(builder, identity);
    for (size_t i = 0; i < times; i++)
        function = sheaf_build_call(builder, sheaf_build_computation(builder, wrap), function);
    assert_ok(sheaf_builder_finish(builder, function, &program));
    sheaf_release(builder);
    sheaf_release(wrap);
    sheaf_release(identity);
    return program;
}

static void depth_of_calls_is_limited(void **state) {
    (void)state;
    const char *wrapper = "(f: (int32 -> int32) -> (x: int32 -> f(x)))";
    assert_same(resolved(wrapped_identity(wrapper, SHEAF_MAX_DEPTH - 1)),
                parsed("(x: int32 -> x)"));
    assert_unresolvable(wrapped_identity(wrapper, 100000), "limit of 1024 levels");
}

static void work_is_limited_even_if_it_makes_no_nodes(void **state) {
    (void)state;
    assert_unresolvable(wrapped_identity("(f: (int32 -> int32) -> (x: int32 -> f(f(x))))", 100),
                        "limit of 4194304 nodes");
}

static sheaf_status resolve_and_drop(void *computation) {
    sheaf_computation *result;
    SHEAF_TRY(sheaf_resolve(computation, &result));
    sheaf_release(result);
    return SHEAF_OK;
}

static void resolving_survives_exhaustion(void **state) {
    (void)state;
    for (size_t i = 0; i < SHEAF_COUNT(rewrites); i++) {
        sheaf_computation *program = parsed(rewrites[i].program);
        assert_survives_exhaustion(resolve_and_drop, program);
        sheaf_release(program);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(programs_resolve_as_written_out),
        cmocka_unit_test(nothing_to_resolve_gives_the_same_object),
        cmocka_unit_test(gradients_see_through_calls_and_loops),
        cmocka_unit_test(placement_rule_is_checked_again),
        cmocka_unit_test(unrolling_is_limited),
        cmocka_unit_test(depth_of_calls_is_limited),
        cmocka_unit_test(work_is_limited_even_if_it_makes_no_nodes),
        cmocka_unit_test(resolving_survives_exhaustion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
