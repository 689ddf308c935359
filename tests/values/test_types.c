#include <stdio.h>
#include <string.h>

#include "base/limits.h"
#include "tests/support/values.h"

static sheaf_type *int32(void) {
    return scalar_type(SHEAF_INT32);
}

static sheaf_type *vector(int size) {
    return tensor_type(SHEAF_INT32, 1, size);
}

static sheaf_type *pair(const char *first, const char *second) {
    return struct_type(2, first, int32(), second, int32());
}

static void prints(sheaf_type *type, const char *expected) {
    assert_type(type, expected);
    assert_string_equal(sheaf_label(type).text, expected);
    sheaf_release(type);
}

static void types_print_in_the_notation(void **state) {
    (void)state;
    prints(tensor_type(SHEAF_FLOAT32, 2, -1, 784), "float32[?,784]");
    prints(struct_type(0), "<>");
    prints(sequence_type(pair("a", NULL)), "<a=int32,int32>*");
    prints(function_type(NULL, scalar_type(SHEAF_STR)), "( -> str)");
    prints(function_type(vector(0), int32()), "(int32[0] -> int32)");
    prints(federated_type(int32(), SHEAF_AT_CLIENTS), "{int32}@CLIENTS");
    prints(federated_type(int32(), SHEAF_AT_ALL_CLIENTS), "int32@CLIENTS");
    prints(federated_type(sequence_type(int32()), SHEAF_AT_SERVER), "int32*@SERVER");
}

/* `wide` accepts `narrow`, and not the reverse. */
static void is_wider(sheaf_type *wide, sheaf_type *narrow) {
    assert_ok(sheaf_type_expect(wide, narrow));
    assert_error(sheaf_type_expect(narrow, wide), SHEAF_INVALID, sheaf_label(wide).text);
    assert_false(sheaf_type_equal(wide, narrow) || sheaf_type_equal(narrow, wide));
    sheaf_release(wide);
    sheaf_release(narrow);
}

static void are_apart(sheaf_type *a, sheaf_type *b) {
    assert_false(sheaf_type_accepts(a, b) || sheaf_type_accepts(b, a) || sheaf_type_equal(a, b));
    sheaf_release(a);
    sheaf_release(b);
}

static void assignability_goes_one_way(void **state) {
    (void)state;
    is_wider(vector(-1), vector(3));
    is_wider(pair("a", "b"), pair(NULL, NULL));
    is_wider(pair("a", "b"), pair("a", NULL));
    is_wider(sequence_type(vector(-1)), sequence_type(vector(0)));
    is_wider(federated_type(int32(), SHEAF_AT_CLIENTS),
             federated_type(int32(), SHEAF_AT_ALL_CLIENTS));
    is_wider(function_type(NULL, vector(-1)), function_type(NULL, vector(2)));
    is_wider(function_type(vector(2), int32()), function_type(vector(-1), int32()));
}

static void some_types_fit_neither_way(void **state) {
    (void)state;
    are_apart(vector(2), vector(3));
    are_apart(vector(-1), int32());
    are_apart(int32(), scalar_type(SHEAF_UINT32));
    are_apart(pair("a", "b"), pair("b", "a"));
    are_apart(pair("a", NULL), pair(NULL, "b"));
    are_apart(function_type(NULL, int32()), function_type(struct_type(0), int32()));
    are_apart(federated_type(int32(), SHEAF_AT_SERVER),
              federated_type(int32(), SHEAF_AT_ALL_CLIENTS));
}

static void bad_types_are_refused(void **state) {
    (void)state;
    sheaf_type *out, *placed = federated_type(int32(), SHEAF_AT_SERVER);
    sheaf_type *fields[] = {placed, placed};
    int64_t sizes[SHEAF_MAX_RANK + 1] = {0, INT64_MAX, -2};
    assert_error(sheaf_type_tensor(SHEAF_INT8, SHEAF_MAX_RANK + 1, sizes, &out), SHEAF_INVALID,
                 "rank of 17");
    assert_error(sheaf_type_tensor(SHEAF_INT32, 2, sizes, &out), SHEAF_INVALID, "limit");
    assert_error(sheaf_type_tensor(SHEAF_INT8, 1, sizes + 2, &out), SHEAF_INVALID, "size -2");
    assert_error(sheaf_type_tensor(SHEAF_DTYPE_COUNT, 0, NULL, &out), SHEAF_INVALID, "not a dtype");
    assert_error(sheaf_type_struct(2, (const char *[]){"a", "a"}, fields, &out), SHEAF_INVALID,
                 "two fields are named \"a\"");
    assert_error(sheaf_type_struct(1, (const char *[]){""}, fields, &out), SHEAF_INVALID, "empty");
    assert_error(sheaf_type_sequence(placed, &out), SHEAF_INVALID, "int32@SERVER");
    assert_error(sheaf_type_federated(placed, SHEAF_AT_CLIENTS, &out), SHEAF_INVALID, "member");
    sheaf_release(placed);
}

static void depth_is_limited(void **state) {
    (void)state;
    sheaf_type *type = int32(), *deeper;
    for (int depth = 1; depth < SHEAF_MAX_DEPTH; depth++)
        type = sequence_type(type);
    assert_error(sheaf_type_sequence(type, &deeper), SHEAF_INVALID, "1024 levels");
    sheaf_release(type);
}

static sheaf_type *doubled_to_the_limit(sheaf_type *type) {
    while (2 * type->parts < SHEAF_MAX_TYPE_PARTS)
        type = struct_type(2, NULL, sheaf_retain(type), NULL, type);
    return type;
}

static void doubling_is_limited(void **state) {
    (void)state;
    sheaf_type *type = doubled_to_the_limit(vector(-1)), *larger;
    assert_error(sheaf_type_struct(2, NULL, (sheaf_type *[]){type, type}, &larger), SHEAF_INVALID,
                 "parts");
    assert_non_null(strstr(sheaf_label(type).text, "..."));
    is_wider(type, doubled_to_the_limit(vector(1)));
}

static void many_names_are_found(void **state) {
    (void)state;
    enum {
        COUNT = 100000
    };
    static char words[COUNT][16];
    static const char *pointers[COUNT];
    for (int i = 0; i < COUNT; i++) {
        snprintf(words[i], sizeof words[i], "f%d", i);
        pointers[i] = words[i];
    }
    sheaf_names *names;
    assert_ok(sheaf_names_create(COUNT, pointers, &names));
    assert_true(sheaf_names_complete(names));
    size_t index;
    for (size_t i = 0; i < COUNT; i++)
        assert_true(sheaf_names_find(names, words[i], strlen(words[i]), &index) && index == i);
    assert_false(sheaf_names_find(names, "f1", 1, &index));
    sheaf_release(names);
}

static sheaf_status to_sequence(void *state, sheaf_type *leaf, sheaf_type **out) {
    (void)state;
    return sheaf_type_sequence(leaf, out);
}

static sheaf_status map_to_sequences(void *type) {
    sheaf_type *mapped;
    SHEAF_TRY(sheaf_type_map_leaves(type, to_sequence, NULL, &mapped));
    assert_string_equal(sheaf_label(mapped).text, "<a=<int32*,b=int32*>,c=<>,d=int32[2]*>");
    sheaf_release(mapped);
    return SHEAF_OK;
}

static void leaves_are_listed_and_mapped(void **state) {
    (void)state;
    sheaf_type *type = struct_type(3, "a", pair(NULL, "b"), "c", struct_type(0), "d", vector(2));
    sheaf_type *leaves[3];
    assert_int_equal(type->leaf_count, 3);
    sheaf_type_leaves(type, leaves);
    assert_type(leaves[2], "int32[2]");
    assert_survives_exhaustion(map_to_sequences, type);
    type = struct_type(2, "ok", type, "bad", struct_type(1, NULL, function_type(NULL, int32())));
    assert_error(map_to_sequences(type), SHEAF_INVALID, "bad[0]: a sequence's element");
    sheaf_release(type);
}

static void a_type_shows_its_parts(void **state) {
    (void)state;
    sheaf_type *sequence = sequence_type(pair("a", NULL));
    const sheaf_type *element = sheaf_type_element(sequence);
    assert_int_equal(sheaf_type_count(element), 2);
    assert_string_equal(sheaf_type_name(element, 0), "a");
    assert_int_equal(sheaf_type_dtype(sheaf_type_item(element, 1)), SHEAF_INT32);
    assert_false(sheaf_type_name(element, 1) || sheaf_type_name(element, 2));
    assert_false(sheaf_type_item(element, 2) || sheaf_type_item(sequence, 0));
    assert_null(sheaf_type_element(element));
    sheaf_release(sequence);

    sheaf_type *placed = federated_type(tensor_type(SHEAF_BOOL, 2, -1, 3), SHEAF_AT_ALL_CLIENTS);
    assert_int_equal(sheaf_type_placement(placed), SHEAF_AT_ALL_CLIENTS);
    assert_int_equal(sheaf_type_rank(sheaf_type_member(placed)), 2);
    assert_memory_equal(sheaf_type_sizes(sheaf_type_member(placed)),
                        ((int64_t[]){SHEAF_ANY_SIZE, 3}), 2 * sizeof(int64_t));
    sheaf_release(placed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(types_print_in_the_notation),
        cmocka_unit_test(assignability_goes_one_way),
        cmocka_unit_test(some_types_fit_neither_way),
        cmocka_unit_test(bad_types_are_refused),
        cmocka_unit_test(a_type_shows_its_parts),
        cmocka_unit_test(depth_is_limited),
        cmocka_unit_test(doubling_is_limited),
        cmocka_unit_test(many_names_are_found),
        cmocka_unit_test(leaves_are_listed_and_mapped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
