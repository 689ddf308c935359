/* Which tensors are kept as spares, and who gets them. */
#include "compiler/tensor_pool.h"
#include "tests/support/values.h"
#include "values/account.h"

static const sheaf_operand wide = {.dtype = SHEAF_FLOAT32, .rank = 2, .sizes = {2, 3}};
static const sheaf_operand tall = {.dtype = SHEAF_FLOAT32, .rank = 2, .sizes = {3, 2}};

static sheaf_value *take(sheaf_spares *spares, const sheaf_operand *model) {
    sheaf_value *tensor;
    assert_ok(sheaf_spares_take(spares, model, 6, &tensor));
    assert_int_equal(tensor->tensor.sizes[0], model->sizes[0]);
    return tensor;
}

static void a_spare_goes_to_a_result_of_its_shape(void **state) {
    (void)state;
    sheaf_spares spares = {0};
    sheaf_value *first = take(&spares, &wide);
    sheaf_spares_put(&spares, first);
    sheaf_spares_put(&spares, take(&spares, &tall));
    assert_int_equal(spares.count, 2);
    assert_ptr_equal(take(&spares, &wide), first);
    sheaf_release(first);
    sheaf_spares_clear(&spares);
    assert_int_equal(spares.count, 0);
}

static void shared_tensors_and_views_are_not_kept(void **state) {
    (void)state;
    sheaf_spares spares = {0};
    sheaf_value *shared = take(&spares, &wide), *view;
    assert_ok(sheaf_tensor_view(wide.dtype, 2, wide.sizes, shared->tensor.elements, shared, &view));
    sheaf_spares_put(&spares, view);
    sheaf_spares_put(&spares, sheaf_retain(shared));
    assert_int_equal(spares.count, 0);
    sheaf_release(shared);
}

static void an_account_sees_every_tensor_come_and_go(void **state) {
    (void)state;
    sheaf_spares spares = {0};
    sheaf_spares_put(&spares, take(&spares, &wide));
    sheaf_account *account;
    assert_ok(sheaf_account_create(0, NULL, &account));
    sheaf_account_enter(account);
    sheaf_value *charged = take(&spares, &wide);
    sheaf_account_enter(NULL);
    assert_int_equal(atomic_load(&account->values), 1);
    sheaf_spares_put(&spares, charged);
    assert_int_equal(atomic_load(&account->values), 0);
    sheaf_spares_clear(&spares);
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
