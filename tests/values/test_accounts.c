#include <pthread.h>

#include "tests/support/stacks.h"
#include "values/account.h"

static sheaf_account *account_of(size_t limit, const sheaf_account *parent) {
    sheaf_account *account;
    assert_ok(sheaf_account_create(limit, parent, &account));
    return account;
}

static sheaf_status vector_in(sheaf_account *account, sheaf_dtype dtype, int64_t size,
                              const void *elements, sheaf_value **out) {
    sheaf_account *before = sheaf_account_enter(account);
    sheaf_status status = sheaf_value_tensor(dtype, 1, &size, elements, out);
    sheaf_account_enter(before);
    return status;
}

static void assert_empty(const sheaf_account *account) {
    assert_int_equal(account->values, 0);
    assert_int_equal(account->bytes, 0);
}

static void *release_elsewhere(void *object) {
    sheaf_release(object);
    return NULL;
}

static void a_tensor_counts_until_any_thread_frees_it(void **state) {
    (void)state;
    sheaf_account *parent = account_of(0, NULL), *child = account_of(0, parent);
    sheaf_value *counted, *uncounted;
    assert_ok(vector_in(child, SHEAF_INT8, 1000, NULL, &counted));
    assert_ok(vector_in(NULL, SHEAF_INT8, 1000, NULL, &uncounted));
    assert_true(sheaf_tensor_is_reusable(counted));
    assert_int_equal(parent->values, 1);
    assert_in_range(child->bytes, 1000 + sizeof *counted, 1300);
    assert_int_equal(parent->bytes, child->bytes);
    sheaf_release(child);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, release_elsewhere, counted), 0);
    pthread_join(thread, NULL);
    assert_empty(parent);
    sheaf_release(uncounted);
    sheaf_release(parent);
}

static void a_limit_refuses_and_keeps_nothing(void **state) {
    (void)state;
    sheaf_account *parent = account_of(2000, NULL), *child = account_of(5000, parent);
    sheaf_value *first, *second;
    assert_ok(vector_in(child, SHEAF_INT8, 1000, NULL, &first));
    assert_error(vector_in(child, SHEAF_INT8, 1000, NULL, &second), SHEAF_OVER_BUDGET,
                 "2000 bytes");
    assert_error(vector_in(child, SHEAF_INT8, 1LL << 39, NULL, &second), SHEAF_OVER_BUDGET,
                 "5000 bytes");
    sheaf_release(first);
    static const char bytes[3000];
    assert_error(vector_in(child, SHEAF_STR, 1, &(sheaf_string){bytes, sizeof bytes}, &second),
                 SHEAF_OVER_BUDGET, "2000 bytes");
    assert_empty(child);
    assert_empty(parent);
    sheaf_release(child);
    sheaf_release(parent);
}

static sheaf_status run_within(sheaf_executor *stack, size_t budget, const char *program,
                               const char *argument) {
    sheaf_context_options options = {sizeof options, .memory_budget = budget};
    sheaf_context *context;
    assert_ok(sheaf_context_create(&options, &context));
    sheaf_status status = sheaf_future_wait(start_program(stack, context, program, argument), NULL);
    sheaf_release(context);
    return status;
}

static void scratch_counts_and_constants_do_not(void **state) {
    (void)state;
    sheaf_runtime_options options = {sizeof options, 1, .count_memory = true};
    sheaf_runtime *runtime;
    assert_ok(sheaf_runtime_create(&options, &runtime));
    sheaf_executor *stack = stack_of(runtime, DEFAULT_STACK);
    const char *outer_product = "(x: float32 -> let v = x + zeros(float32[500]) in "
                                "sum(matmul(reshape(v, [500, 1]), reshape(v, [1, 500]))) * "
                                "cast(size(v), float32))";
    assert_error(run_within(stack, 500000, outer_product, "1"), SHEAF_OVER_BUDGET, "500000 bytes");
    assert_ok(run_within(stack, 2000000, outer_product, "1"));
    sheaf_release(stack);
    sheaf_runtime_destroy(sheaf_retain(runtime));
    sheaf_counters counters = {.size = sizeof counters};
    sheaf_runtime_counters(runtime, &counters);
    assert_int_equal(counters.live_values, 0);
    assert_int_equal(counters.live_bytes, 0);
    sheaf_release(runtime);
}

static sheaf_status make_string(void *account) {
    sheaf_value *string = NULL;
    sheaf_status status = vector_in(account, SHEAF_STR, 1, &(sheaf_string){"word", 4}, &string);
    sheaf_release(string);
    assert_empty(account);
    return status;
}

static void exhaustion_leaves_nothing_charged(void **state) {
    (void)state;
    sheaf_account *account = account_of(0, NULL);
    assert_survives_exhaustion(make_string, account);
    sheaf_release(account);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tensor_counts_until_any_thread_frees_it),
        cmocka_unit_test(a_limit_refuses_and_keeps_nothing),
        cmocka_unit_test(scratch_counts_and_constants_do_not),
        cmocka_unit_test(exhaustion_leaves_nothing_charged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
