/* Attention that is spelled out becomes the op, with the same results and gradients. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "computations/op.h"
#include "tests/support/programs.h"
#include "tests/support/trial.h"

/* An expression of q, k and v, which are [2, 5, 3, 4] or have `?` there; of Q, K and V, which have
 * their heads first; and of `weigh`, the softmax. */
typedef struct example {
    int transposes; /* that are left; or -1 if it is not recognized */
    const char *expression;
} example;

#define QK "matmul_transpose_b(Q, K)"
#define BACK(x) "transpose(" x ", [0, 2, 1, 3])"

static const example examples[] = {
    {0, BACK("matmul(weigh(where(causal, " QK " / sqrt(4.0), -1e9)), V)")},
    {0, BACK("matmul(weigh(matmul(Q * 0.7, transpose(k, [0, 2, 3, 1]) * 0.7) + bias), V)")},
    {0, BACK("matmul(weigh(where(logical_not(causal), -1 / 0.0, 0.5 * " QK ")), V)")},
    {0, BACK("matmul(weigh(where(padded, -1e9, where(causal, " QK ", -1e9))), V)")},
    {0, BACK("matmul(weigh(where(padded, -3.0, " QK ") / 2), V)")},
    {0, BACK("matmul(weigh(" QK " * sum(p.bias) + bias + cast(padded, float32)), V)")},
    {0, BACK("matmul(weigh(" QK " - cast(padded, float32) * 1e9), V)")},
    {0, "transpose(matmul_transpose_b(transpose(v, [0, 2, 3, 1]), weigh(" QK ")), [0, 3, 1, 2])"},
    {2, BACK("matmul(weigh(matmul_transpose_b(sin(Q), K)), V)") " + 0"},
    {0, "matmul(weigh(matmul_transpose_b(sum(q, 2), sum(k, 2)) + bias), sum(v, 2))"},
    {0, "matmul(weigh(matmul(sum(q, [0, 2]), transpose(sum(k, [0, 2])))), sum(v, [0, 2]))"},

    /* Stacks and masks that broadcast. */
    {1, "matmul(weigh(where(padded, -1e9, matmul_transpose_b(heads(first(q)), heads(first(k))))),"
        " heads(first(v)))"},
    {1, "matmul(weigh(matmul_transpose_b(Q, heads(first(k)))), V)"},

    {1, "matmul(weigh(where(broadcast_to(causal, [2, 3, 5, 5]), " QK ", -1e9)), V)"},

    /* The first row sees nothing, and is NaN. */
    {1, "matmul(weigh(where(less(arange(5), expand_dims(arange(5), 1)), " QK ", -1 / 0.0)), V)"},

    {-1, "matmul(weigh(" QK " * bias), V)"},
    {-1, "matmul(weigh(where(causal, " QK ", bias)), V)"},
    {-1, "matmul(weigh(" QK ") * 2, V)"},
    {-1, "matmul(weigh(" QK "), sum(V, 0))"},
};

static const char differentiated[] =
    "let type T = float32[%s], type P = <q=T, k=T, v=T, bias=float32[5,5]>,"
    " heads = (x: float32[?,?,?,?] -> transpose(x, [0, 2, 1, 3])),"
    " first = (x: T -> slice(x, [0, 0, 0, 0], [1, 5, 3, 4])),"
    " y = (p: P -> let q = p.q, k = p.k, v = p.v, bias = p.bias,"
    "   causal = less_equal(arange(5), expand_dims(arange(5), 1)),"
    "   padded = reshape(greater(arange(10), 3), [2, 1, 1, 5]),"
    "   Q = transpose(q, [0, 2, 1, 3]), K = transpose(k, [0, 2, 1, 3]),"
    "   V = transpose(v, [0, 2, 1, 3]) in %s),"
    " flat = (x: float32[?,?,?,?] -> reshape(x, [-1]))"
    " in (p: P -> %s)";

/* With a factor of 1 after the softmax, nothing is recognized. */
static void write_program(char *text, size_t size, const char *sizes, const char *expression,
                          bool hides, const char *result) {
    char written[512];
    const char *at = strstr(expression, "weigh("), *end = at + strlen("weigh(");
    for (int depth = 1; depth; end++)
        depth += (*end == '(') - (*end == ')');
    snprintf(written, sizeof written, "%.*ssoftmax%.*s%s%s", (int)(at - expression), expression,
             (int)(end - at - 5), at + 5, hides ? " * 1" : "", end);
    snprintf(text, size, differentiated, sizes, written, result);
}

static sheaf_value *evaluated(const char *text, const sheaf_value *argument) {
    SHEAF_SCOPED sheaf_computation *program = parsed(text);
    sheaf_value *result;
    assert_ok(sheaf_annotate(evaluate(program, argument, &result), "%s", text));
    return result;
}

static void check_same_numbers(const example *sample, const char *sizes) {
    SHEAF_SCOPED sheaf_value *argument =
        evaluated("<q=random_normal(1, [2, 5, 3, 4]), k=random_normal(2, [2, 5, 3, 4]),"
                  " v=random_normal(3, [2, 5, 3, 4]), bias=random_normal(4, [5, 5]) / 8>",
                  NULL);
    sheaf_value *results[2];
    for (size_t hides = 0; hides < 2; hides++) {
        char text[2048];
        write_program(text, sizeof text, sizes, sample->expression, hides,
                      "let g = grad((p: P -> sum(sin(y(p)))))(p) in concatenate(reshape(y(p), "
                      "[-1]), flat(g.q), flat(g.k), flat(g.v), reshape(g.bias, [-1]), 0)");
        results[hides] = evaluated(text, argument);
    }
    assert_int_equal(results[0]->tensor.count, results[1]->tensor.count);
    for (size_t i = 0; i < results[0]->tensor.count; i++) {
        float a = ((float *)results[0]->tensor.elements)[i];
        float b = ((float *)results[1]->tensor.elements)[i];
        if (isnan(b) ? !isnan(a) : !(fabsf(a - b) <= 1e-4F * (1 + fabsf(b))))
            fail_at(__FILE__, __LINE__, "%s: element %zu is %g, not %g", sample->expression, i, a,
                    b);
    }
    sheaf_values_clear(results, 2);
}

static int count_kernels(const sheaf_plan *plan, const char *name) {
    int count = 0;
    for (const sheaf_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++)
        count += task->run == sheaf_run_kernel && !strcmp(task->kernel.call.op->name, name);
    return count;
}

static void test_examples(void **state) {
    (void)state;
    for (const example *sample = examples; sample < examples + SHEAF_COUNT(examples); sample++) {
        char text[2048];
        write_program(text, sizeof text, "?,5,3,4", sample->expression, false,
                      "y(p) + sum(p.bias)");
        SHEAF_SCOPED trial *t = trial_of(text);
        const sheaf_plan *plan = trial_segment(t, 2)->plans[0];
        int transposes = count_kernels(plan, "attention") ? count_kernels(plan, "transpose") : -1;
        if (transposes != sample->transposes)
            fail_at(__FILE__, __LINE__, "%s: %d transposes", sample->expression, transposes);
        check_same_numbers(sample, "2,5,3,4");
        check_same_numbers(sample, "?,?,?,?");
    }
}

static void test_memory_is_linear_in_the_length(void **state) {
    (void)state;
    SHEAF_SCOPED trial *t =
        trial_of("grad((x: float32[?,2,8] -> sum(sin(attention(x, x, x, true, true)))))");
    assert_that(trial_segment(t, 2000)->plans[0]->scratch_size < sizeof(float[2000][2000]) / 4);

    SHEAF_SCOPED trial *spelled =
        trial_of("(x: float32[2,2000,8], seen: bool[2,1,2000] -> let all = [2, 2000, 2000] in"
                 " matmul(softmax(where(broadcast_to(seen, all), matmul_transpose_b(x, x)"
                 " / broadcast_to(3.0, all), broadcast_to(-1e9, all))), x))");
    assert_that(trial_segment(spelled, 0)->plans[0]->scratch_size < sizeof(float[2000][2000]) / 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_examples),
        cmocka_unit_test(test_memory_is_linear_in_the_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
