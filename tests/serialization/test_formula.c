/* A formula gives the nodes that the same builder calls would. */
#include "computations/shorthand.h"
#include "serialization/notation/formula.h"
#include "tests/support/programs.h"

static sheaf_status build_and_print(void *out) {
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_SCOPED sheaf_computation *function = NULL;
    SHEAF_SCOPED char *text = NULL;
    SHEAF_TRY(sheaf_builder_create(&builder));
    sheaf_node *x = sheaf_build_parameter(builder, sheaf_scalar_type(builder, SHEAF_FLOAT64));
    sheaf_node *y = SHEAF_FORMULA(builder, "v, rate, n: let kept = rate * v in kept / (kept + n)",
                                  SHEAF_APPLY(builder, "square", x), 0.1, (size_t)3);
    SHEAF_TRY(sheaf_builder_finish(builder, sheaf_build_lambda(builder, y), &function));
    SHEAF_TRY(sheaf_computation_to_text(function, &text));
    if (out)
        *(char **)out = SHEAF_TAKE(text);
    return SHEAF_OK;
}

static void numbers_stay_bare_and_only_let_names(void **state) {
    (void)state;
    SHEAF_SCOPED char *text = NULL;
    assert_ok(build_and_print(&text));
    assert_string_equal(
        text, "(x: float64 ->\n  let\n    kept = 0.1 * square(x)\n  in kept / (kept + 3.0))");
    assert_survives_exhaustion(build_and_print, NULL);
}

static void assert_fails(const char *formula, bool with_null, const char *message) {
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    assert_ok(sheaf_builder_create(&builder));
    sheaf_node *flag = with_null ? NULL : sheaf_build_scalar(builder, SHEAF_BOOL, 1);
    assert_null(SHEAF_FORMULA(builder, formula, flag, 2));
    assert_non_null(strstr(sheaf_status_message(sheaf_builder_status(builder)), message));
}

static void errors_fail_the_builder(void **state) {
    (void)state;
    assert_fails("a, b: b", true, "a node is missing");
    assert_fails("a: a", false, "does not name 2 operands");
    assert_fails("a, b, c: a", false, "does not name 2 operands");
    assert_fails("a, b", false, "does not name 2 operands");
    assert_fails("a, b: missing", false, "unknown name missing");
    assert_fails("a, b: sqrt(a)", false, "sqrt");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_stay_bare_and_only_let_names),
        cmocka_unit_test(errors_fail_the_builder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
