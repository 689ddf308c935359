/* Ops that are spelled out: which formulas are recognized, and that their results stay the same. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "computations/op.h"
#include "tests/support/evaluate.h"
#include "tests/support/programs.h"
#include "tests/support/values.h"

#define OPEN "[?,?,?]"
#define MEAN(x) "expand_dims(mean(" x ", 2), 2)"
#define CENTERED "let m = " MEAN("x") ", c = x - m in "

/* An expression of `x`, which is float32[4,4,4], and of `w`, a float32[4]. The sizes are equal so
 * that axes which do not line up still broadcast. */
typedef struct example {
    const char *op; /* that it spells out; or after a "!", that it does not */
    const char *expression;
    const char *sizes; /* in the type of `x`, if they are not known */
} example;

static const example examples[] = {
    {"softmax", "let e = exp(x - expand_dims(max(x, 2), 2)) in e / expand_dims(sum(e, -1), -1)",
     OPEN},
    {"softmax",
     "let e = exp(x + -reshape(stop_gradient(max(x, [2])), [-1, 4, 1]))"
     " in (1 / reshape(sum(e, 2), [-1, 4, 1])) * e",
     "[?,4,4]"},
    {"softmax",
     "let e = exp(x - broadcast_to(expand_dims(maximum(-1 / 0.0, max(x, 2)), 2), [4, 4, 4]))"
     " in e / broadcast_to(reshape(sum(e, 2), [4, 4, 1]), [4, 4, 4]) + e",
     NULL},
    {"softmax", "exp(w - max(w)) / sum(exp(w - max(w))) + x", NULL},
    {"log_softmax",
     "let s = x - broadcast_like(expand_dims(max(x, 2), 2), x)"
     " in s - expand_dims(log(sum(exp(s), 2)), 2)",
     OPEN},
    {"log_softmax",
     "let m = expand_dims(max(x, 2), 2) in x - (m + log(expand_dims(sum(exp(x - m), 2), 2)))",
     NULL},
    {"!softmax", "exp(x) / expand_dims(sum(exp(x), 2), 2)", NULL},
    {"!softmax", "let e = exp(x - expand_dims(max(x, 2), 2)) in e / sum(e, 2)", NULL},
    {"!softmax", "let e = exp(x - expand_dims(max(x, 2), 2)) in e / expand_dims(sum(e, 2), 1)",
     NULL},
    {"!softmax", "let e = exp(x - expand_dims(max(x, 1), 1)) in e / expand_dims(sum(e, 1), 1)",
     NULL},
    {"!softmax",
     "let e = exp(x - expand_dims(max(x, 2), 2)) in e / stop_gradient(expand_dims(sum(e, 2), 2))",
     NULL},
    {"!softmax", "exp(w - max(w)) / broadcast_to(sum(exp(w - max(w))), [4, 4, 4])", NULL},
    {"!softmax", "exp(w - max(w)) / broadcast_like(sum(exp(w - max(w))), x)", OPEN},
    {"!softmax",
     "let c = expand_dims(w, 1), top = expand_dims(max(c, 1), 1) in x +"
     " exp(c - top) / expand_dims(sum(exp(broadcast_to(c, [4, 4]) - top), 1), 1)",
     NULL},
    {"!log_softmax", "log(softmax(x))", NULL},

    {"attention", "matmul(softmax(matmul_transpose_b(x, x) * broadcast_to(0.5, [4, 4])), x)", NULL},
    {"!attention",
     "let s = matmul_transpose_b(x, slice(x, [0, 0, 0], [4, 1, 4])) + 1"
     " in matmul(broadcast_to(softmax(s), [4, 4, 4]), x)",
     NULL},
    {"!attention",
     "let m = sum(x, 0), v = slice(m, [0, 0], [1, 4])"
     " in matmul(softmax(matmul_transpose_b(m, m)), squeeze(v, 0))",
     NULL},
    {"!attention",
     "transpose(squeeze(transpose(softmax(slice(x, [0, 0, 0], [1, 4, 4])), [0, 2, 1]), 0), [1, 0])",
     NULL},
    {"!attention", "transpose(expand_dims(transpose(softmax(x), [2, 0, 1]), 0), [0, 2, 1, 3])",
     NULL},

    {"normalize", CENTERED "c / sqrt(" MEAN("square(c)") " + 1e-5) * w + w", OPEN},
    {"normalize", CENTERED "w * c * power(0.1 + " MEAN("c * c") ", -0.5) + c", OPEN},
    {"normalize", CENTERED "c * (1 / sqrt(" MEAN("power(c, 2)") " + sum(w)) * w)", NULL},
    {"normalize", CENTERED "c / sqrt(" MEAN("square(c)") ")", NULL},
    {"normalize", CENTERED "c / sqrt(maximum(0, " MEAN("x * x") " - square(m)) + 0.1)", OPEN},
    {"normalize", CENTERED "let r = w / sqrt(" MEAN("c * c") " + 0.1) in x * r + (w - m * r)",
     NULL},
    {"normalize", CENTERED "let r = 1 / sqrt(" MEAN("c * c") " + 0.1) in x * r + -m * r", NULL},
    {"normalize",
     "let c = x - broadcast_to(reshape(sum(x, 2) * 0.25, [4, 4, 1]), [4, 4, 4]),"
     " v = sum(c * c, 2) / broadcast_to(4.0 - 0, [4, 4]) + broadcast_to(0.1, [4, 4])"
     " in c * broadcast_to(reshape(1 / sqrt(v), [4, 4, 1]), [4, 4, 4])",
     NULL},
    {"normalize", "let c = x - mean(x, [0, 1]) in c / sqrt(mean(c * c, [0, 1]) + 0.1)", OPEN},
    {"normalize", "x / sqrt(" MEAN("square(x)") " + 0.1) * w", OPEN},
    {"normalize", "x * w * power(expand_dims(sum(x * x, 2), 2) / 4 + 0.1, -0.5)", "[?,?,4]"},
    {"!normalize", CENTERED "c / sqrt(expand_dims(sum(c * c, 2), 2) / 3 + 0.1)", NULL},
    {"!normalize", CENTERED "c / sqrt(expand_dims(sum(c * c, 2), 2) / 4 + 0.1)", OPEN},
    {"!normalize", CENTERED "c / (sqrt(" MEAN("c * c") ") + 0.1)", NULL},
    {"!normalize", CENTERED "c / sqrt(" MEAN("c * c") " + w * w)", NULL},
    {"!normalize", CENTERED "c / sqrt(mean(c * c, 2) + 0.1)", NULL},
    {"!normalize", CENTERED "c / sqrt(reshape(mean(c * c, 2), [-1, 4, 1]) + 0.1)", OPEN},

    {"gelu", "0.5 * x * (1 + erf(x / sqrt(2.0)))", OPEN},
    {"gelu", "(erf(0.70710678 * x) + 1) * x / 2", NULL},
    {"gelu", "let u = x * w in u * (0.5 + 0.5 * erf(u / 1.4142135))", NULL},
    {"gelu_tanh", "0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044715 * x * x * x)))", OPEN},
    {"gelu_tanh", "x * (0.5 * (tanh(sqrt(2 / 3.14159265) * (x + power(x, 3) * 0.044715)) + 1))",
     NULL},
    {"gelu_tanh", "x * 0.5 * (1 + tanh(x * 0.79788456 * (1 + 0.044715 * square(x))))", NULL},
    {"!gelu", "0.5 * x * (1 + erf(x / 1.4))", NULL},
    {"gelu", "[0.5, 0.5, 0.5, 0.5] * x * (1 + erf(x / sqrt(2.0)))", NULL},
    {"!gelu", "[0.5, 0.5, 0.5, 0.25] * x * (1 + erf(x / sqrt(2.0)))", NULL},
    {"!gelu", "0.5 * w * (1 + erf(x / sqrt(2.0)))", NULL},

    {"broadcast_from",
     "reshape_like(x, blank(stack(size(x, [0, 1]) * 2, floor_divide(size(x, 2), 2), 0)))", OPEN},
    {"broadcast_from", "reshape_like(x, blank(stack(gather(shape(x), 1), 16, 0)))", OPEN},
    {"!broadcast_from", "broadcast_like(1.0, blank(stack(floor_divide(size(x, 0), 3) * 3, 0)))",
     OPEN},
    {"!broadcast_from", "reshape_like(x, blank(stack(size(x, [0, 1]), size(w), 0)))", OPEN},
};

static size_t count_uses(const sheaf_computation *program, const char *name) {
    size_t uses = 0;
    for (size_t i = 0; i < program->count; i++) {
        const sheaf_instruction *instruction = &program->instructions[i];
        if (instruction->form == SHEAF_FORM_LAMBDA)
            uses += count_uses(instruction->detail.body, name);
        uses += instruction->form == SHEAF_FORM_OP && !strcmp(instruction->detail.op->name, name);
    }
    return uses;
}

static sheaf_computation *program_of(const char *format, const example *sample) {
    char text[2048];
    snprintf(text, sizeof text, format, sample->sizes ? sample->sizes : "[4,4,4]",
             sample->expression);
    return parsed(text);
}

/* One element of `x` is `odd`. */
static sheaf_value *argument_with(float odd) {
    float x[64], w[] = {0.5F, -1.5F, 2, 0.25F};
    for (size_t i = 0; i < SHEAF_COUNT(x); i++)
        x[i] = i == 21 ? odd : 3 * sinf((float)(i * i));
    sheaf_value *tensors[2];
    assert_ok(sheaf_value_tensor(SHEAF_FLOAT32, 3, (int64_t[]){4, 4, 4}, x, &tensors[0]));
    assert_ok(sheaf_value_tensor(SHEAF_FLOAT32, 1, (int64_t[]){4}, w, &tensors[1]));
    return struct_of(2, "x", tensors[0], "w", tensors[1]);
}

static void check_same_result(const example *sample, const sheaf_computation *program, float odd) {
    SHEAF_SCOPED sheaf_value *argument = argument_with(odd);
    SHEAF_SCOPED sheaf_value *function = NULL;
    SHEAF_SCOPED sheaf_value *written = NULL;
    SHEAF_SCOPED sheaf_value *found = NULL;
    assert_ok(sheaf_value_function(program, &function));
    assert_ok(evaluate_function(function, argument, &written));
    assert_ok(evaluate(program, argument, &found));
    assert_int_equal(found->tensor.count, written->tensor.count);
    for (size_t i = 0; i < found->tensor.count; i++) {
        float a = ((float *)written->tensor.elements)[i], b = ((float *)found->tensor.elements)[i];
        if (isfinite(a) ? !(fabsf(a - b) <= 2e-5F * (1 + fabsf(a))) : isnan(a) ? !isnan(b) : a != b)
            fail_at(__FILE__, __LINE__, "%s with %g: element %zu is %g, not %g", sample->expression,
                    odd, i, b, a);
    }
}

static void test_examples(void **state) {
    (void)state;
    for (const example *sample = examples; sample < examples + SHEAF_COUNT(examples); sample++) {
        SHEAF_SCOPED sheaf_computation *program =
            program_of("(x: float32%s, w: float32[4] -> %s)", sample);
        SHEAF_SCOPED sheaf_computation *resolved = NULL;
        assert_ok(sheaf_resolve(program, &resolved));
        bool wanted = sample->op[0] != '!';
        assert_int_equal(count_uses(program, sample->op + !wanted), 0);
        if (count_uses(resolved, sample->op + !wanted) != wanted)
            fail_at(__FILE__, __LINE__, "%s: expected %s", sample->expression, sample->op);
        const float odd[] = {1, NAN, INFINITY, -INFINITY};
        for (size_t i = 0; i < SHEAF_COUNT(odd); i++)
            check_same_result(sample, program, odd[i]);
    }
}

static const char spelled_loss[] = "(x: float32[?,4] -> let s = x - expand_dims(max(x, 1), 1)"
                                   " in sum(sin(s - log(expand_dims(sum(exp(s), 1), 1)))))";

static sheaf_status resolve_gradient(void *uses) {
    char text[256];
    snprintf(text, sizeof text, "grad(%s)", spelled_loss);
    SHEAF_SCOPED sheaf_computation *program = NULL;
    SHEAF_SCOPED sheaf_computation *resolved = NULL;
    SHEAF_TRY(sheaf_computation_from_text(text, &program));
    SHEAF_TRY(sheaf_resolve(program, &resolved));
    *(size_t *)uses = count_uses(resolved, "log_softmax_gradient");
    return SHEAF_OK;
}

static void test_the_gradient_is_the_ops(void **state) {
    (void)state;
    size_t uses = 0;
    assert_survives_exhaustion(resolve_gradient, &uses);
    assert_int_equal(uses, 1);
}

static void test_inlining_alone_keeps_the_formula(void **state) {
    (void)state;
    SHEAF_SCOPED sheaf_computation *loss = parsed(spelled_loss);
    SHEAF_SCOPED sheaf_computation *inlined = NULL;
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    assert_ok(sheaf_builder_create(&builder));
    sheaf_node *x = sheaf_build_parameter(builder, loss->type->function.parameter);
    sheaf_node *result = sheaf_build_inlined(builder, sheaf_build_computation(builder, loss), x);
    assert_ok(sheaf_builder_finish(builder, sheaf_build_lambda(builder, result), &inlined));
    assert_int_equal(count_uses(inlined, "log_softmax"), 0);
}

/* Its compiled form is found by its address. */
static void test_a_program_without_patterns_is_not_copied(void **state) {
    (void)state;
    SHEAF_SCOPED sheaf_computation *program =
        parsed("(x: float32[4] -> x / sqrt(exp(x) + 1) * tanh(x))");
    SHEAF_SCOPED sheaf_computation *resolved = NULL;
    assert_ok(sheaf_resolve(program, &resolved));
    assert_ptr_equal(program, resolved);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_examples),
        cmocka_unit_test(test_the_gradient_is_the_ops),
        cmocka_unit_test(test_inlining_alone_keeps_the_formula),
        cmocka_unit_test(test_a_program_without_patterns_is_not_copied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
