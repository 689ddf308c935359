#include <string.h>

#include "tests/support/values.h"

static const char nested_json[] = "{\"a\": [1, [], {\"b\": [2.0, 3.0]}], \"c\": \"text\"}";

static sheaf_type *nested_type(void) {
    sheaf_type *inner = struct_type(3, NULL, scalar_type(SHEAF_INT32), NULL, struct_type(0), NULL,
                                    struct_type(1, "b", tensor_type(SHEAF_FLOAT32, 1, -1)));
    return struct_type(2, "a", inner, "c", scalar_type(SHEAF_STR));
}

static void a_tensor_copies_what_it_is_given(void **state) {
    (void)state;
    char bytes[] = "ab\0c";
    sheaf_string strings[] = {{bytes, 4}, {NULL, 0}};
    sheaf_value *tensor;
    assert_ok(sheaf_value_tensor(SHEAF_STR, 2, (int64_t[]){1, 2}, strings, &tensor));
    memset(bytes, 'x', 4);
    assert_json(tensor, "[[\"ab\\u0000c\", \"\"]]");
    assert_int_equal(sheaf_value_dtype(tensor), SHEAF_STR);
    assert_int_equal(sheaf_value_sizes(tensor)[sheaf_value_rank(tensor) - 1], 2);
    assert_int_equal(sheaf_value_bytes(tensor), 4);
    sheaf_release(tensor);
    assert_error(sheaf_value_tensor(SHEAF_BOOL, 0, NULL, "\2", &tensor), SHEAF_INVALID, "0 or 1");
    assert_error(sheaf_value_tensor(SHEAF_INT8, 1, (int64_t[]){-1}, NULL, &tensor), SHEAF_INVALID,
                 "negative");
    assert_error(
        sheaf_value_tensor(SHEAF_INT8, 2, (int64_t[]){1LL << 32, 1LL << 32}, NULL, &tensor),
        SHEAF_INVALID, "limit");
}

static void only_an_unshared_tensor_is_reusable(void **state) {
    (void)state;
    sheaf_value *tensor, *view;
    assert_ok(sheaf_value_tensor(SHEAF_FLOAT32, 1, (int64_t[]){100}, NULL, &tensor));
    assert_int_equal((uintptr_t)sheaf_value_elements(tensor) % 64, 0);
    assert_true(sheaf_tensor_is_reusable(tensor));
    assert_ok(sheaf_tensor_view(SHEAF_FLOAT32, 0, NULL, tensor->tensor.elements, tensor, &view));
    assert_false(sheaf_tensor_is_reusable(tensor) || sheaf_tensor_is_reusable(view));
    sheaf_release(tensor);
    assert_json(view, "0.0");
    sheaf_release(view);
    assert_ok(sheaf_tensor_view(SHEAF_INT8, 0, NULL, "a", NULL, &view));
    assert_false(sheaf_tensor_is_reusable(view));
    sheaf_release(view);
}

static void fields_are_found_by_name_and_index(void **state) {
    (void)state;
    sheaf_value *value = value_of(nested_type(), nested_json);
    assert_int_equal(sheaf_value_count(value), 2);
    assert_ptr_equal(sheaf_value_field(value, "c"), sheaf_value_item(value, 1));
    assert_string_equal(sheaf_value_name(value, 0), "a");
    assert_true(!sheaf_value_field(value, "b") && !sheaf_value_item(value, 2) &&
                !sheaf_value_name(value, 2));
    const sheaf_value *leaf = sheaf_value_item(value, 1);
    assert_true(!sheaf_value_count(leaf) && !sheaf_value_field(leaf, "c") &&
                !sheaf_value_name(leaf, 0));
    sheaf_type *type;
    assert_ok(sheaf_value_type(value, &type));
    assert_type(type, "<a=<int32,<>,<b=float32[2]>>,c=str>");
    sheaf_release(type);
    sheaf_release(value);
}

static void packing_undoes_flattening(void **state) {
    (void)state;
    sheaf_type *type = nested_type();
    sheaf_value *value = value_of(sheaf_retain(type), nested_json), *flat, *packed;
    assert_ok(sheaf_value_flatten(value, &flat));
    assert_json(flat, "[1, [2.0, 3.0], \"text\"]");
    assert_ok(sheaf_value_pack(type, 3, flat->fields.values, &packed));
    assert_true(sheaf_value_equal(packed, value));
    sheaf_value *four[] = {flat, flat, flat, flat};
    assert_error(sheaf_value_pack(type, 2, four, &packed), SHEAF_INVALID,
                 "too few leaves to pack as <a=<int32,<>,<b=float32[?]>>,c=str>: expected 3, "
                 "found 2");
    assert_error(sheaf_value_pack(type, 4, four, &packed), SHEAF_INVALID, "too many leaves");
    sheaf_values_clear((sheaf_value *[]){value, flat, packed}, 3);
    sheaf_release(type);
}

static sheaf_status to_rank(void *refused_rank, sheaf_value *leaf, sheaf_value **out) {
    if (leaf->tensor.rank == *(unsigned *)refused_rank)
        return sheaf_fail(SHEAF_FAILED, "refused");
    return sheaf_value_tensor(SHEAF_UINT32, 0, NULL, &leaf->tensor.rank, out);
}

static void mapping_keeps_the_shape_and_names_the_failing_leaf(void **state) {
    (void)state;
    sheaf_value *value = value_of(nested_type(), nested_json), *mapped;
    assert_ok(sheaf_value_map_leaves(value, to_rank, &(unsigned){9}, &mapped));
    assert_json(mapped, "{\"a\": [0, [], {\"b\": 1}], \"c\": 0}");
    assert_error(sheaf_value_map_leaves(value, to_rank, &(unsigned){1}, &mapped), SHEAF_FAILED,
                 "a[2].b: refused");
    sheaf_values_clear((sheaf_value *[]){value, mapped}, 2);
}

static void misfits(sheaf_value *value, sheaf_type *type, const char *message) {
    assert_error(sheaf_value_check(value, type), SHEAF_INVALID, message);
    sheaf_release(value);
    sheaf_release(type);
}

static void a_misfit_is_named_by_its_path(void **state) {
    (void)state;
    sheaf_value *inner = struct_of(3, NULL, tensor_of(SHEAF_INT32, "1"), NULL, struct_of(0), NULL,
                                   struct_of(1, NULL, tensor_of(SHEAF_FLOAT64, "[1]")));
    misfits(struct_of(2, NULL, inner, NULL, tensor_of(SHEAF_STR, "\"\"")), nested_type(),
            "a[2].b: expected float32[?], found float64[1]");
    misfits(struct_of(1, "x", struct_of(0)), struct_type(1, NULL, struct_type(0)),
            "expected <<>>, found <x=<>>");
    misfits(value_of(federated_type(struct_type(0), SHEAF_AT_CLIENTS), "[]"),
            federated_type(struct_type(0), SHEAF_AT_ALL_CLIENTS), "found {<>}@CLIENTS");
    misfits(value_of(struct_type(0), "{\"$data\": \"a\"}"), scalar_type(SHEAF_STR), "found <>");
}

static void federated_values_check_their_members(void **state) {
    (void)state;
    sheaf_type *member = tensor_type(SHEAF_INT8, 1, -1);
    sheaf_value *members[] = {tensor_of(SHEAF_INT8, "[1]"), tensor_of(SHEAF_INT8, "[2, 3]"),
                              tensor_of(SHEAF_INT8, "4"), NULL};
    assert_error(sheaf_value_federated(member, SHEAF_AT_CLIENTS, 3, members, &members[3]),
                 SHEAF_INVALID, "[2]: expected int8[?], found int8");
    assert_error(sheaf_value_federated(member, SHEAF_AT_SERVER, 2, members, &members[3]),
                 SHEAF_INVALID, "one member, not 2");
    assert_ok(sheaf_value_federated(member, SHEAF_AT_CLIENTS, 2, members, &members[3]));
    assert_ptr_equal(sheaf_value_item(members[3], 1), members[1]);
    assert_int_equal(sheaf_value_bytes(members[3]), 3);
    assert_int_equal(members[3]->holds, SHEAF_HOLDS(SHEAF_FEDERATED) | SHEAF_HOLDS(SHEAF_TENSOR));
    sheaf_values_clear(members, 4);
    sheaf_release(member);
}

static void differ(sheaf_value *a, sheaf_value *b) {
    assert_false(sheaf_value_equal(a, b) || sheaf_value_equal(b, a));
    sheaf_values_clear((sheaf_value *[]){a, b}, 2);
}

static void equality_is_of_bits_shapes_and_names(void **state) {
    (void)state;
    differ(tensor_of(SHEAF_FLOAT32, "0.0"), tensor_of(SHEAF_FLOAT32, "-0.0"));
    differ(tensor_of(SHEAF_INT8, "[[1, 2]]"), tensor_of(SHEAF_INT8, "[[1], [2]]"));
    differ(tensor_of(SHEAF_STR, "[\"a\", \"b\"]"), tensor_of(SHEAF_STR, "[\"ab\", \"\"]"));
    differ(struct_of(1, "a", struct_of(0)), struct_of(1, NULL, struct_of(0)));
    differ(value_of(struct_type(0), "{\"$data\": \"a\"}"),
           value_of(struct_type(0), "{\"$data\": \"b\"}"));
}

static void values_that_double_or_deepen_are_limited(void **state) {
    (void)state;
    for (size_t width = 1; width <= 2; width++) {
        sheaf_value *value = struct_of(0), *larger;
        sheaf_status status;
        while (
            !(status = sheaf_value_struct(width, NULL, (sheaf_value *[]){value, value}, &larger))) {
            sheaf_release(value);
            value = larger;
        }
        assert_error(status, SHEAF_INVALID, width == 1 ? "levels" : "parts");
        sheaf_release(value);
    }
}

static sheaf_status take_zeros_apart(void *type) {
    sheaf_value *values[3] = {0};
    sheaf_type *found = NULL;
    sheaf_status status = sheaf_value_zeros(type, &values[0]);
    if (!status)
        status = sheaf_value_flatten(values[0], &values[1]);
    if (!status)
        status =
            sheaf_value_pack(type, values[1]->fields.count, values[1]->fields.values, &values[2]);
    if (!status)
        status = sheaf_value_type(values[2], &found);
    if (!status)
        assert_string_equal(sheaf_label(found).text, "<<a=<int32,<>,<b=float32[0]>>,c=str>,bool*>");
    sheaf_values_clear(values, 3);
    sheaf_release(found);
    return status;
}

static void zeros_survive_exhaustion(void **state) {
    (void)state;
    sheaf_type *type =
        struct_type(2, NULL, nested_type(), NULL, sequence_type(scalar_type(SHEAF_BOOL)));
    assert_survives_exhaustion(take_zeros_apart, type);
    type = function_type(NULL, type);
    assert_error(take_zeros_apart(type), SHEAF_INVALID, "has no zero");
    sheaf_release(type);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tensor_copies_what_it_is_given),
        cmocka_unit_test(only_an_unshared_tensor_is_reusable),
        cmocka_unit_test(fields_are_found_by_name_and_index),
        cmocka_unit_test(packing_undoes_flattening),
        cmocka_unit_test(mapping_keeps_the_shape_and_names_the_failing_leaf),
        cmocka_unit_test(a_misfit_is_named_by_its_path),
        cmocka_unit_test(federated_values_check_their_members),
        cmocka_unit_test(equality_is_of_bits_shapes_and_names),
        cmocka_unit_test(values_that_double_or_deepen_are_limited),
        cmocka_unit_test(zeros_survive_exhaustion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
