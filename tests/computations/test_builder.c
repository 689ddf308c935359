/* The builder through its C interface: forms, captures, order, errors and limits. */

#include "base/limits.h"
#include "computations/closure.h"
#include "computations/intrinsic.h"
#include "tests/support/programs.h"
#include "tests/support/values.h"

enum {
    MANY = 100000
};

static sheaf_builder *new_builder(void) {
    sheaf_builder *builder;
    assert_ok(sheaf_builder_create(&builder));
    return builder;
}

/* Takes the builder. */
static sheaf_computation *finished(sheaf_builder *builder, sheaf_node *result) {
    sheaf_computation *computation;
    assert_ok(sheaf_builder_finish(builder, result, &computation));
    sheaf_release(builder);
    return computation;
}

/* Takes the builder. */
static void assert_refused(sheaf_builder *builder, sheaf_node *result, const char *part) {
    sheaf_computation *computation;
    assert_error(sheaf_builder_finish(builder, result, &computation), SHEAF_INVALID, part);
    sheaf_release(builder);
}

/* Takes the builder. */
static void assert_builds(sheaf_builder *builder, sheaf_node *result, const char *program) {
    sheaf_computation *built = finished(builder, result), *expected = parsed(program);
    assert_that(sheaf_computation_equal(built, expected));
    assert_that(built->hash == expected->hash);
    sheaf_release(built);
    sheaf_release(expected);
}

static sheaf_node *open_function(sheaf_builder *builder, const char *parameter) {
    sheaf_type *type;
    assert_ok(sheaf_type_from_text(parameter, &type));
    sheaf_node *node = sheaf_build_parameter(builder, type);
    sheaf_release(type);
    return node;
}

/* Takes the value. */
static sheaf_node *literal(sheaf_builder *builder, sheaf_value *value) {
    sheaf_node *node = sheaf_build_literal(builder, value);
    sheaf_release(value);
    return node;
}

static sheaf_node *pair(sheaf_builder *builder, sheaf_node *first, sheaf_node *second) {
    return sheaf_build_struct(builder, 2, NULL, (sheaf_node *[]){first, second});
}

/* A letter for each instruction, in the order of sheaf_form. */
static void assert_forms(const sheaf_computation *computation, const char *expected) {
    char found[32] = "";
    assert_that(computation->count < sizeof found);
    for (size_t i = 0; i < computation->count; i++)
        found[i] = "PCLDFAS.WIO"[computation->instructions[i].form];
    assert_string_equal(found, expected);
}

static const sheaf_computation *last_body(const sheaf_computation *computation) {
    const sheaf_instruction *last = &computation->instructions[computation->count - 1];
    assert_int_equal(last->form, SHEAF_FORM_LAMBDA);
    return last->detail.body;
}

static void same_thing_is_one_node(void **state) {
    (void)state;
    sheaf_builder *builder = new_builder();
    sheaf_node *x = open_function(builder, "float32");
    sheaf_node *sum = SHEAF_APPLY(builder, "add", x, sheaf_build_integer(builder, 1));
    assert_ptr_equal(sum, SHEAF_APPLY(builder, "add", x, sheaf_build_real(builder, 1)));
    assert_ptr_not_equal(sheaf_build_scalar(builder, SHEAF_FLOAT32, 0.0),
                         sheaf_build_scalar(builder, SHEAF_FLOAT32, -0.0));
    assert_ptr_equal(sheaf_build_item(builder, pair(builder, x, sum), 1), sum);
    assert_ptr_equal(sheaf_build_cast(builder, x, SHEAF_FLOAT32), x);
    assert_builds(builder, sheaf_build_lambda(builder, sum), "(y: float32 -> y + 1.0)");
}

static void order_is_depth_first_and_unneeded_work_is_dropped(void **state) {
    (void)state;
    sheaf_builder *builder = new_builder();
    sheaf_node *x = open_function(builder, "<float32,float32>");
    sheaf_node *second = SHEAF_APPLY(builder, "exp", sheaf_build_item(builder, x, 1));
    SHEAF_APPLY(builder, "log", second);
    sheaf_node *first = sheaf_build_item(builder, x, 0);
    sheaf_computation *function =
        finished(builder, sheaf_build_lambda(builder, pair(builder, first, second)));
    assert_forms(function, "P..OS");
    assert_int_equal(function->instructions[1].detail.index, 0);
    assert_that(!function->is_expression && !function->needs);
    sheaf_release(function);
}

static void equality_ignores_only_the_names_of_bindings(void **state) {
    (void)state;
    static const char *const distinct[] = {
        "(x: int32 -> x + 1)",
        "(x: int32 -> 1 + x)",
        "(x: int32 -> x + 2)",
        "(x: int64 -> x + 1)",
        "(x: int32 -> 1)",
        "(x: int64 -> 1)",
        "( -> 1)",
        "1",
        "<a=1>",
        "<b=1>",
        "const(int32*, [1])",
        "const(int32*, [2])",
    };
    for (size_t i = 0; i < SHEAF_COUNT(distinct); i++) {
        for (size_t j = 0; j < SHEAF_COUNT(distinct); j++) {
            sheaf_computation *a = parsed(distinct[i]), *b = parsed(distinct[j]);
            assert_int_equal(sheaf_computation_equal(a, b), i == j);
            sheaf_release(a);
            sheaf_release(b);
        }
    }
}

static void captures_pass_through_each_function_in_order_of_use(void **state) {
    (void)state;
    sheaf_computation *outer = parsed("(a: int32, b: bool, c: str -> ( -> (d: int32 -> let unused "
                                      "= c, early = a in <b, d, a>)))");
    const sheaf_computation *middle = last_body(outer), *inner = last_body(middle);
    assert_forms(outer, "P..F");
    assert_forms(middle, "CCF");
    assert_forms(inner, "CPCS");
    assert_int_equal(inner->capture_count, 2);
    assert_type(inner->capture_types[0], "bool");
    assert_int_equal(inner->instructions[2].detail.index, 1);
    assert_int_equal(outer->depth, 3);
    sheaf_release(outer);
}

static void literals_closed_functions_and_structs_are_not_captured(void **state) {
    (void)state;
    sheaf_computation *function =
        parsed("let shape = [2, 2], f = (n: int32[4] -> -n), s = <f, shape>"
               "in (x: int32[4] -> reshape(s[0](x), s[1]))");
    assert_forms(function, "FPALO");
    assert_type(function->type, "(int32[4] -> int32[2,2])");
    sheaf_release(function);
}

static void needs_include_those_of_inner_bodies(void **state) {
    (void)state;
    static const struct {
        const char *program;
        unsigned needs;
    } cases[] = {
        {"cond(true, ( -> 1), ( -> 2))", 0},
        {"( -> 1)()", SHEAF_NEEDS_RESOLVING},
        {"grad((x: float32 -> x))", SHEAF_NEEDS_RESOLVING},
        {"(x: int32@SERVER -> 1)", SHEAF_NEEDS_FEDERATING},
        {"sequence_map((n: int32 -> data(\"file:a\", int32)), sequence_range(1))",
         SHEAF_NEEDS_SEQUENCE | SHEAF_NEEDS_DATA},
        {"(x: int32@SERVER -> iterate(2, x, (s: int32@SERVER, i: int32 -> s)))",
         SHEAF_NEEDS_FEDERATING | SHEAF_NEEDS_RESOLVING},
    };
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++) {
        sheaf_computation *computation = parsed(cases[i].program);
        assert_int_equal(computation->needs, cases[i].needs);
        sheaf_release(computation);
    }
}

static void misuse_is_an_error(void **state) {
    (void)state;
    sheaf_builder *builder = new_builder();
    sheaf_node *x = open_function(builder, "int32");
    sheaf_build_lambda(builder, x);
    assert_refused(builder, SHEAF_APPLY(builder, "negative", x), "outside the function");

    builder = new_builder();
    assert_refused(builder, open_function(builder, "int32"), "still open");

    builder = new_builder();
    assert_refused(builder, sheaf_build_lambda(builder, sheaf_build_integer(builder, 1)),
                   "no open function");

    builder = new_builder();
    assert_refused(builder, pair(builder, NULL, NULL), "a node is missing");

    sheaf_builder *other = new_builder();
    builder = new_builder();
    assert_refused(builder, sheaf_build_scalar(other, SHEAF_INT32, 1), "outside the function");
    sheaf_release(other);
}

static void first_error_is_held_back(void **state) {
    (void)state;
    sheaf_builder *builder = new_builder();
    sheaf_node *one = sheaf_build_integer(builder, 1);
    assert_null(SHEAF_APPLY(builder, "federated_summ", one));
    assert_null(sheaf_build_field(builder, one, "a"));
    assert_null(sheaf_build_leaves(builder, NULL));
    assert_null(sheaf_build_inlined(builder, NULL, NULL));
    assert_null(sheaf_build_lambda(builder, open_function(builder, "int32")));
    assert_null(sheaf_build_real(builder, 1));
    assert_refused(builder, one, "did you mean \"federated_sum\"?");
}

static void every_builtin_is_listed_once(void **state) {
    (void)state;
    for (size_t i = 0; sheaf_builtin_at(i); i++) {
        assert_that(sheaf_is_builtin(sheaf_builtin_at(i)));
        for (size_t j = 0; j < i; j++)
            assert_string_not_equal(sheaf_builtin_at(i), sheaf_builtin_at(j));
    }
    for (size_t i = 0; i < SHEAF_INTRINSIC_COUNT; i++)
        assert_int_equal(sheaf_intrinsic_named(sheaf_builtin_at(i))->id, i);
    assert_that(sheaf_is_builtin("to_vector") && !sheaf_is_builtin("to_vectors"));
}

static void intrinsic_becomes_a_function(void **state) {
    (void)state;
    sheaf_computation *expected =
        parsed("(p: <(int32 -> bool),{int32}@CLIENTS> -> federated_map(p[0], p[1]))");
    sheaf_type *parameter = sheaf_type_parameter(sheaf_computation_type(expected));
    sheaf_computation *function;
    assert_error(sheaf_computation_intrinsic("federated_sum", parameter, &function), SHEAF_INVALID,
                 "operand 1");
    assert_ok(sheaf_computation_intrinsic("federated_map", parameter, &function));
    assert_that(sheaf_computation_equal(function, expected));
    sheaf_release(function);
    sheaf_release(expected);
}

static sheaf_value *data_reference(void) {
    sheaf_type *type = scalar_type(SHEAF_INT32);
    sheaf_value *data;
    assert_ok(sheaf_value_data("file:a", type, &data));
    sheaf_release(type);
    return data;
}

static void values_become_literals_and_data(void **state) {
    (void)state;
    sheaf_builder *builder = new_builder();
    sheaf_value *value = struct_of(2, "a", tensor_of(SHEAF_INT32, "[1, 2]"), "b", data_reference());
    assert_builds(builder, literal(builder, value), "<a=[1, 2], b=data(\"file:a\", int32)>");

    sheaf_value *data = data_reference(), *list;
    assert_ok(sheaf_value_sequence(data->data.type, 1, &data, &list));
    sheaf_release(data);
    builder = new_builder();
    assert_refused(builder, literal(builder, list), "cannot hold data references");
}

static void closure_becomes_a_lambda_with_literal_captures(void **state) {
    (void)state;
    sheaf_computation *maker = parsed("(s: <a=int32[?],b=bool> -> ( -> s))");
    sheaf_value *leaves[] = {tensor_of(SHEAF_INT32, "[7]"), tensor_of(SHEAF_BOOL, "true")}, *value;
    sheaf_closure closure = {(sheaf_computation *)last_body(maker), .count = 2, .captured = leaves};
    assert_ok(sheaf_closure_create(&closure, &value));
    assert_ptr_equal(sheaf_closure_of(value)->captured[1], leaves[1]);
    assert_null(sheaf_closure_of(leaves[0]));
    sheaf_values_clear(leaves, 2);
    assert_error(sheaf_value_function(closure.body, leaves), SHEAF_INVALID, "captures");
    sheaf_release(maker);
    sheaf_builder *builder = new_builder();
    assert_builds(builder, sheaf_build_inlined(builder, literal(builder, value), NULL),
                  "<a=widen([7], int32[?]), b=true>");
}

static void assert_becomes_function(const char *program, const char *function) {
    sheaf_computation *computation = parsed(program), *expected = parsed(function);
    sheaf_value *value;
    assert_ok(sheaf_value_function(computation, &value));
    assert_that(sheaf_computation_equal(sheaf_closure_of(value)->body, expected));
    sheaf_release(value);
    sheaf_release(expected);
    sheaf_release(computation);
}

static void expressions_become_functions(void **state) {
    (void)state;
    assert_becomes_function("(x: int32 -> x)", "(x: int32 -> x)");
    assert_becomes_function("1 + 2", "( -> 1 + 2)");
    assert_becomes_function("let k = 1 + 2 in (x: int32 -> x * k)",
                            "(y: int32 -> let k = 1 + 2 in (x: int32 -> x * k)(y))");
}

static void large_zeros_stay_small(void **state) {
    (void)state;
    sheaf_computation *zeros = parsed("zeros(<float32[100000,100000],int8[2],str[?],int32*>)");
    assert_forms(zeros, "LLOLLWLS");
    assert_type(zeros->type, "<float32[100000,100000],int8[2],str[?],int32*>");
    sheaf_release(zeros);
}

static void many_bindings_and_fields_are_fine(void **state) {
    (void)state;
    static sheaf_node *fields[MANY];
    sheaf_builder *builder = new_builder();
    sheaf_node *x = open_function(builder, "int32");
    for (int i = 0; i < MANY; i++)
        x = fields[i] = SHEAF_APPLY(builder, "add", x, sheaf_build_integer(builder, i));
    sheaf_node *wide = sheaf_build_struct(builder, MANY, NULL, fields);
    sheaf_node *parameter = sheaf_build_parameter(builder, wide->type);
    sheaf_node *inner = sheaf_build_lambda(builder, SHEAF_APPLY(builder, "add", parameter, wide));
    assert_int_equal(inner->operand_count, MANY);
    sheaf_node *result = sheaf_build_inlined(builder, inner, wide);
    sheaf_computation *function = finished(builder, sheaf_build_lambda(builder, result));
    assert_int_equal(function->count, 3 * MANY + 2);
    sheaf_release(function);
}

/* Two functions at each level, each of which calls both of the level below. */
static sheaf_node *build_tower(sheaf_builder *builder, size_t levels) {
    sheaf_node *f = sheaf_build_lambda(builder, open_function(builder, "int32")), *g = f;
    for (size_t i = 1; i < levels; i++) {
        sheaf_node *x = open_function(builder, "int32");
        x = sheaf_build_call(builder, f, sheaf_build_call(builder, g, x));
        sheaf_node *next = sheaf_build_lambda(builder, x);
        x = open_function(builder, "int32");
        x = SHEAF_APPLY(builder, "add", sheaf_build_call(builder, f, x),
                        sheaf_build_call(builder, g, x));
        g = sheaf_build_lambda(builder, x);
        f = next;
    }
    return f;
}

static void shared_bodies_are_compared_once(void **state) {
    (void)state;
    sheaf_computation *towers[2];
    for (size_t i = 0; i < 2; i++) {
        sheaf_builder *builder = new_builder();
        towers[i] = finished(builder, build_tower(builder, SHEAF_MAX_DEPTH));
    }
    assert_that(sheaf_computation_equal(towers[0], towers[1]));
    sheaf_release(towers[0]);
    sheaf_release(towers[1]);
}

static void depth_is_limited(void **state) {
    (void)state;
    sheaf_builder *builder = new_builder();
    assert_refused(builder, build_tower(builder, SHEAF_MAX_DEPTH + 1), "limit of 1024 levels");
    builder = new_builder();
    for (int i = 0; i <= SHEAF_MAX_DEPTH; i++)
        sheaf_build_parameter(builder, NULL);
    assert_refused(builder, NULL, "limit of 1024 levels");
}

/* Goes through most of the builder: spellings, structs, captures, closures and zeros. */
static sheaf_status build_and_wrap(void *state) {
    const sheaf_computation *program = state;
    sheaf_value *function;
    SHEAF_TRY(sheaf_value_function(program, &function));
    sheaf_builder *builder;
    sheaf_status status = sheaf_builder_create(&builder);
    if (!status) {
        sheaf_node *model = sheaf_build_call(builder, sheaf_build_literal(builder, function), NULL);
        sheaf_node *zeros = sheaf_build_zeros(builder, program->type);
        sheaf_node *vector =
            SHEAF_APPLY(builder, "to_vector", sheaf_build_named(builder, model, "m", 1));
        sheaf_node *placed = SHEAF_APPLY(builder, "federated_value_at_clients",
                                         SHEAF_APPLY(builder, "from_vector", vector, zeros));
        sheaf_node *sum = SHEAF_APPLY(builder, "generic_plus", placed, placed);
        sheaf_computation *built = NULL;
        status = sheaf_builder_finish(builder, sheaf_build_field(builder, sum, "w"), &built);
        sheaf_release(built);
        sheaf_release(builder);
    }
    sheaf_release(function);
    return status;
}

static void building_survives_exhaustion(void **state) {
    (void)state;
    sheaf_computation *program = parsed("<w=zeros(float32[4,4]), b=<1.5>> * 2");
    assert_survives_exhaustion(build_and_wrap, program);
    sheaf_release(program);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(same_thing_is_one_node),
        cmocka_unit_test(order_is_depth_first_and_unneeded_work_is_dropped),
        cmocka_unit_test(equality_ignores_only_the_names_of_bindings),
        cmocka_unit_test(captures_pass_through_each_function_in_order_of_use),
        cmocka_unit_test(literals_closed_functions_and_structs_are_not_captured),
        cmocka_unit_test(needs_include_those_of_inner_bodies),
        cmocka_unit_test(misuse_is_an_error),
        cmocka_unit_test(first_error_is_held_back),
        cmocka_unit_test(every_builtin_is_listed_once),
        cmocka_unit_test(intrinsic_becomes_a_function),
        cmocka_unit_test(values_become_literals_and_data),
        cmocka_unit_test(closure_becomes_a_lambda_with_literal_captures),
        cmocka_unit_test(expressions_become_functions),
        cmocka_unit_test(large_zeros_stay_small),
        cmocka_unit_test(many_bindings_and_fields_are_fine),
        cmocka_unit_test(shared_bodies_are_compared_once),
        cmocka_unit_test(depth_is_limited),
        cmocka_unit_test(building_survives_exhaustion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
