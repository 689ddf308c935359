/* Reading an ONNX model when memory runs out. */
#include "serialization/file.h"
#include "sheaf/onnx.h"
#include "tests/support/check.h"

static sheaf_status import(void *state) {
    const sheaf_bytes *bytes = state;
    sheaf_computation *function = NULL;
    sheaf_status status = sheaf_computation_from_onnx(bytes->data, bytes->size, NULL, &function);
    sheaf_release(function);
    return status;
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    sheaf_bytes *bytes;
    assert_ok(sheaf_file_read("tests/fuzz/inputs/onnx/network", &bytes));
    assert_survives_exhaustion(import, bytes);
    sheaf_release(bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_allocation_may_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
