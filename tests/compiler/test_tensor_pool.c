/* Which tensors the pool keeps for reuse, and who gets them. */
#include "compiler/tensor_pool.h"
#include "tests/support/values.h"
#include "values/account.h"

static const sheaf_operand wide = {.dtype = SHEAF_FLOAT32, .rank = 2, .sizes = {2, 3}};
static const sheaf_operand tall = {.dtype = SHEAF_FLOAT32, .rank = 2, .sizes = {3, 2}};

static sheaf_value *take(sheaf_tensor_pool *tensor_pool, const sheaf_operand *model) {
    sheaf_value *tensor;
    assert_ok(sheaf_tensor_pool_take(tensor_pool, model, 6, &tensor));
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_spare_goes_to_a_result_of_its_shape),
        cmocka_unit_test(shared_tensors_and_views_are_not_kept),
        cmocka_unit_test(an_account_sees_every_tensor_come_and_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
