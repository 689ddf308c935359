/* Which tensors the pool keeps for reuse, and who gets them. */
#include "computations/op.h"
#include "tests/support/values.h"
#include "values/account.h"
#include "values/sequence.h"
#include "values/tensor_pool.h"

static const sheaf_operand wide = {.dtype = SHEAF_FLOAT32, .rank = 2, .sizes = {2, 3}};
static const sheaf_operand tall = {.dtype = SHEAF_FLOAT32, .rank = 2, .sizes = {3, 2}};

static sheaf_value *take(sheaf_tensor_pool *tensor_pool, const sheaf_operand *model) {
    sheaf_value *tensor;
    assert_ok(sheaf_tensor_pool_take(tensor_pool, model->dtype, 2, model->sizes, 6, &tensor));
    assert_int_equal(tensor->tensor.sizes[0], model->sizes[0]);
    return tensor;
}

static void a_spare_goes_to_a_result_of_its_shape(void **state) {
    (void)state;
    sheaf_tensor_pool tensor_pool = {0};
    sheaf_value *first = take(&tensor_pool, &wide);
    sheaf_tensor_pool_put(&tensor_pool, first);
    sheaf_tensor_pool_put(&tensor_pool, take(&tensor_pool, &tall));
    assert_int_equal(tensor_pool.count, 2);
    assert_ptr_equal(take(&tensor_pool, &wide), first);
    sheaf_release(first);
    sheaf_tensor_pool_clear(&tensor_pool);
    assert_int_equal(tensor_pool.count, 0);
}

static void shared_tensors_and_views_are_not_kept(void **state) {
    (void)state;
    sheaf_tensor_pool tensor_pool = {0};
    sheaf_value *shared = take(&tensor_pool, &wide), *view;
    assert_ok(sheaf_tensor_view(wide.dtype, 2, wide.sizes, shared->tensor.elements, shared, &view));
    sheaf_tensor_pool_put(&tensor_pool, view);
    sheaf_tensor_pool_put(&tensor_pool, sheaf_retain(shared));
    assert_int_equal(tensor_pool.count, 0);
    sheaf_release(shared);
}

static void an_account_sees_every_tensor_come_and_go(void **state) {
    (void)state;
    sheaf_tensor_pool tensor_pool = {0};
    sheaf_tensor_pool_put(&tensor_pool, take(&tensor_pool, &wide));
    sheaf_account *account;
    assert_ok(sheaf_account_create(0, NULL, &account));
    sheaf_account_enter(account);
    sheaf_value *charged = take(&tensor_pool, &wide);
    sheaf_account_enter(NULL);
    assert_int_equal(atomic_load(&account->values), 1);
    sheaf_tensor_pool_put(&tensor_pool, charged);
    assert_int_equal(atomic_load(&account->values), 0);
    sheaf_tensor_pool_clear(&tensor_pool);
    sheaf_release(account);
}

static void a_tables_batches_come_from_its_readers_pool(void **state) {
    (void)state;
    SHEAF_SCOPED sheaf_value *column = NULL, *table = NULL;
    SHEAF_SCOPED sheaf_type *batch = NULL;
    SHEAF_SCOPED sheaf_cursor *cursor = NULL;
    const float numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    assert_ok(sheaf_value_tensor(SHEAF_FLOAT32, 2, (int64_t[]){4, 3}, numbers, &column));
    assert_ok(sheaf_type_tensor(SHEAF_FLOAT32, 2, wide.sizes, &batch));
    assert_ok(sheaf_sequence_table(batch, &(sheaf_table){column, .count = 4, .batch = 2}, &table));
    assert_ok(sheaf_sequence_open(table, &cursor));
    sheaf_tensor_pool tensor_pool = {0};
    cursor->tensor_pool = &tensor_pool;
    for (size_t i = 0; i < 2; i++) {
        sheaf_value *rows;
        assert_ok(cursor->next(cursor, NULL, &rows));
        assert_int_equal(tensor_pool.count, 0);
        assert_memory_equal(rows->tensor.elements, numbers + 6 * i, 6 * sizeof *numbers);
        sheaf_tensor_pool_put(&tensor_pool, rows);
        assert_int_equal(tensor_pool.count, 1);
    }
    sheaf_tensor_pool_clear(&tensor_pool);
}

static void a_constant_zero_is_never_overwritten(void **state) {
    (void)state;
    SHEAF_SCOPED sheaf_value *zero = NULL, *negative = NULL, *vector = NULL;
    assert_ok(sheaf_value_tensor(SHEAF_FLOAT64, 0, NULL, NULL, &zero));
    assert_ok(sheaf_value_tensor(SHEAF_FLOAT64, 0, NULL, &(double){-0.0}, &negative));
    assert_ok(sheaf_value_tensor(SHEAF_FLOAT64, 1, (int64_t[]){1}, NULL, &vector));
    assert_that(!sheaf_constant_zero(negative) && !sheaf_constant_zero(vector));
    sheaf_value *constant = sheaf_constant_zero(zero);
    assert_that(sheaf_value_equal(constant, zero) && !sheaf_tensor_is_reusable(constant));
    sheaf_tensor_pool tensor_pool = {0};
    sheaf_tensor_pool_put(&tensor_pool, constant);
    assert_int_equal(tensor_pool.count, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_spare_goes_to_a_result_of_its_shape),
        cmocka_unit_test(shared_tensors_and_views_are_not_kept),
        cmocka_unit_test(an_account_sees_every_tensor_come_and_go),
        cmocka_unit_test(a_tables_batches_come_from_its_readers_pool),
        cmocka_unit_test(a_constant_zero_is_never_overwritten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
