#include <string.h>

#include "base/limits.h"
#include "sheaf/json.h"
#include "tests/support/values.h"
#include "values/sequence.h"

typedef struct reading {
    sheaf_value *sequence;
    const char *expected; /* the leaves of each element as JSON, with a `;` after each element */
} reading;

static sheaf_status read_element(sheaf_cursor *cursor, size_t count, const char **expected) {
    sheaf_value *leaves[4];
    SHEAF_TRY(cursor->next(cursor, NULL, leaves));
    if (cursor->ended)
        return SHEAF_OK;
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; !status && i < count; i++) {
        char *json = NULL;
        status = sheaf_value_to_json(leaves[i], NULL, &json);
        if (!status) {
            assert_that(!strncmp(*expected, json, strlen(json)));
            *expected += strlen(json) + 1;
        }
        sheaf_release(json);
    }
    sheaf_values_clear(leaves, count);
    return status;
}

static sheaf_status read_through(void *state) {
    reading reading = *(struct reading *)state;
    sheaf_cursor *cursor;
    SHEAF_TRY(sheaf_sequence_open(reading.sequence, &cursor));
    sheaf_status status = SHEAF_OK;
    while (!status && !cursor->ended)
        status =
            read_element(cursor, reading.sequence->sequence.element->leaf_count, &reading.expected);
    assert_that(status || !*reading.expected);
    sheaf_release(cursor);
    return status;
}

/* Takes the sequence. Reading it once for each allocation also shows that it replays. */
static void gives(sheaf_value *sequence, const char *expected) {
    assert_survives_exhaustion(read_through, &(reading){sequence, expected});
    sheaf_release(sequence);
}

static sheaf_value *pairs(const char *json) {
    return value_of(
        sequence_type(struct_type(2, "a", scalar_type(SHEAF_INT32), "b", scalar_type(SHEAF_BOOL))),
        json);
}

static void a_list_and_its_slices_give_leaves(void **state) {
    (void)state;
    sheaf_value *list = pairs("[[1, true], [2, false], [3, true]]"), *slice, *inner;
    assert_ok(sheaf_list_slice(list, 1, 2, &slice));
    assert_ok(sheaf_list_slice(slice, 1, 1, &inner));
    assert_error(sheaf_list_slice(slice, 1, 2, &inner), SHEAF_INVALID, "a list of 2");
    gives(list, "1 true;2 false;3 true;");
    gives(slice, "2 false;3 true;");
    gives(inner, "3 true;");
    gives(pairs("[]"), "");
}

static void a_list_knows_whether_it_holds_data(void **state) {
    (void)state;
    sheaf_value *list = pairs("[[1, true], [{\"$data\": \"file:a\"}, true]]"), *slice;
    sheaf_cursor *cursor;
    assert_true(list->holds & SHEAF_HOLDS(SHEAF_DATA));
    assert_error(sheaf_sequence_open(list, &cursor), SHEAF_INVALID, "data reference");
    assert_ok(sheaf_list_slice(list, 0, 1, &slice));
    assert_false(slice->holds & (SHEAF_HOLDS(SHEAF_DATA) | SHEAF_HOLDS_LAZY));
    gives(slice, "1 true;");
    sheaf_release(list);
}

static sheaf_value *table_of(sheaf_rows *order, size_t first, size_t count, size_t batch) {
    sheaf_table table = {struct_of(2, "x", tensor_of(SHEAF_UINT8, "[[0, 1], [2, 3], [4, 5]]"), "y",
                                   tensor_of(SHEAF_STR, "[\"a\", \"b\", \"c\"]")),
                         order, first, count, batch};
    sheaf_type *element = struct_type(
        2, "x", batch ? tensor_type(SHEAF_UINT8, 2, -1, 2) : tensor_type(SHEAF_UINT8, 1, 2), "y",
        tensor_type(SHEAF_STR, batch != 0, -1));
    sheaf_value *sequence;
    assert_ok(sheaf_sequence_table(element, &table, &sequence));
    assert_true(sheaf_table_of(sequence)->batch == batch && !sheaf_sequence_is_list(sequence));
    assert_true(sequence->holds & SHEAF_HOLDS_LAZY);
    sheaf_release(table.columns);
    sheaf_release(element);
    return sequence;
}

static void a_table_gives_rows_and_batches(void **state) {
    (void)state;
    gives(table_of(NULL, 1, 2, 0), "[2, 3] \"b\";[4, 5] \"c\";");
    gives(table_of(NULL, 0, 3, 2), "[[0, 1], [2, 3]] [\"a\", \"b\"];[[4, 5]] [\"c\"];");
    gives(table_of(NULL, 3, 0, 2), "");
    sheaf_rows *order = sheaf_rows_create(3);
    assert_that(order);
    order->numbers[0] = 1;
    order->numbers[1] = 2;
    order->numbers[2] = 0;
    gives(table_of(order, 1, 2, 10), "[[4, 5], [0, 1]] [\"c\", \"a\"];");
    gives(table_of(order, 0, 1, 0), "[2, 3] \"b\";");
    sheaf_release(order);
}

static void a_rearranged_table_outlives_its_sources(void **state) {
    (void)state;
    sheaf_value *sequence = table_of(NULL, 0, 3, 0);
    for (size_t count = 3; count > 0; count--) {
        sheaf_value *source = sequence;
        sheaf_rows *order = sheaf_rows_create(count);
        assert_that(order);
        order->numbers[0] = 2;
        assert_ok(sheaf_table_reorder(&source, source->sequence.element, &order, &sequence));
        assert_that(!source && !order);
    }
    SHEAF_SCOPED sheaf_value *model = table_of(NULL, 0, 3, 2);
    sheaf_value *batches;
    assert_ok(sheaf_table_batch(&sequence, model->sequence.element, 2, &batches));
    gives(batches, "[[4, 5]] [\"c\"];");
}

static void a_prefetch_lists_a_tables_rows(void **state) {
    (void)state;
    sheaf_value *sequence = table_of(NULL, 1, 2, 0);
    const sheaf_value *x = sheaf_value_item(sheaf_table_of(sequence)->columns, 0);
    sheaf_prefetch prefetch = {0};
    sheaf_tables_prefetch(sequence, &prefetch);
    assert_int_equal(prefetch.count, 2);
    assert_int_equal(prefetch.ranges[0].next, (uintptr_t)x->tensor.elements + 2);
    assert_int_equal(prefetch.ranges[0].end, (uintptr_t)x->tensor.elements + 6);
    sheaf_release(sequence);
}

static void large_consecutive_rows_are_not_copied(void **state) {
    (void)state;
    sheaf_type *element = tensor_type(SHEAF_FLOAT32, 2, -1, 100);
    sheaf_table table = {.first = 1, .count = 4, .batch = 2};
    sheaf_value *sequence, *batch;
    sheaf_cursor *cursor;
    assert_ok(sheaf_value_tensor(SHEAF_FLOAT32, 2, (int64_t[]){4, 100}, NULL, &table.columns));
    assert_error(sheaf_sequence_table(element, &table, &sequence), SHEAF_INVALID, "rows 1 up to 5");
    table.count = 3;
    assert_ok(sheaf_sequence_table(element, &table, &sequence));
    assert_ok(sheaf_sequence_open(sequence, &cursor));
    sheaf_release(sequence);
    assert_ok(cursor->next(cursor, NULL, &batch));
    assert_ptr_equal(batch->tensor.elements, (float *)table.columns->tensor.elements + 100);
    assert_false(sheaf_tensor_is_reusable(batch));
    sheaf_values_clear((sheaf_value *[]){batch, table.columns}, 2);
    sheaf_release(cursor);
    sheaf_release(element);
}

static void chains_of_lazy_sequences_are_limited(void **state) {
    (void)state;
    sheaf_type *element = scalar_type(SHEAF_INT32);
    static const sheaf_sequence_class methods = {0};
    sheaf_value *sequence;
    assert_ok(sheaf_sequence_create(element, &methods, NULL, SHEAF_MAX_DEPTH - 1, &sequence));
    assert_error(sheaf_sequence_create(element, &methods, sequence, sequence->depth, &sequence),
                 SHEAF_INVALID, "levels");
    char *json;
    assert_error(sheaf_value_to_json(sequence, NULL, &json), SHEAF_INVALID, "not been computed");
    sheaf_release(sequence);
    sheaf_release(element);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_and_its_slices_give_leaves),
        cmocka_unit_test(a_list_knows_whether_it_holds_data),
        cmocka_unit_test(a_table_gives_rows_and_batches),
        cmocka_unit_test(a_rearranged_table_outlives_its_sources),
        cmocka_unit_test(a_prefetch_lists_a_tables_rows),
        cmocka_unit_test(large_consecutive_rows_are_not_copied),
        cmocka_unit_test(chains_of_lazy_sequences_are_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
