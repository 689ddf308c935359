/* Partitions and cohorts. */
#include <string.h>

#include "datasets/array_examples.h"
#include "datasets/formats/numpy.h"
#include "datasets/formats/tensor_rows.h"
#include "datasets/partition.h"
#include "tests/support/job_fixture.h"

static sheaf_shares split(const char *folder, const char *partition, uint64_t seed) {
    sheaf_job *job = job_with(folder, SHEAF_WORDS(partition));
    sheaf_input_spec input_spec = sheaf_input_spec_of(&job->model);
    sheaf_reading reading = {&job->data->train, NULL, job->data->encoding,
                             .input_spec = &input_spec};
    SHEAF_SCOPED sheaf_client_index *client_index = NULL;
    SHEAF_SCOPED_WITH(sheaf_raw_examples_clear) sheaf_raw_examples raw = {0};
    SHEAF_SCOPED sheaf_value *examples = NULL;
    sheaf_shares shares = {0};
    assert_ok(sheaf_source_load_first(&reading, &client_index, &(size_t){0}, &raw));
    assert_ok(sheaf_examples_create(&raw, raw.found, &reading, NULL, &examples));
    sheaf_table rows = sheaf_examples_table(examples);
    assert_ok(sheaf_partition_split(&job->data->partition, &rows, raw.owners, seed, &shares));
    sheaf_release(job);
    return shares;
}

static void contiguous_shares_round_down(void **state) {
    sheaf_shares shares = split(*state, "data.partition.clients=5", 0);
    const size_t bounds[] = {0, 4, 9, 13, 18, 23};
    assert_null(shares.order);
    assert_int_equal(shares.bounds->count, SHEAF_COUNT(bounds));
    assert_memory_equal(shares.bounds->numbers, bounds, sizeof bounds);
    sheaf_shares_clear(&shares);
}

static void spare_clients_have_no_rows(void **state) {
    sheaf_shares shares = split(*state, "data.partition.clients=46", 0);
    for (size_t i = 0; i < 46; i++)
        assert_int_equal(shares.bounds->numbers[i + 1] - shares.bounds->numbers[i], i % 2);
    sheaf_shares_clear(&shares);
}

static void iid_shares_are_a_seeded_permutation(void **state) {
    const char *iid = "data.partition.kind=\"iid\"";
    sheaf_shares shares[] = {split(*state, iid, 1), split(*state, iid, 1), split(*state, iid, 2)};
    uint64_t seen = 0;
    for (size_t i = 0; i < EXAMPLES; i++)
        seen |= UINT64_C(1) << shares[0].order->numbers[i];
    assert_int_equal(seen, (1 << EXAMPLES) - 1);
    size_t size = EXAMPLES * sizeof(size_t);
    assert_memory_equal(shares[0].order->numbers, shares[1].order->numbers, size);
    assert_memory_not_equal(shares[0].order->numbers, shares[2].order->numbers, size);
    for (size_t i = 0; i < SHEAF_COUNT(shares); i++)
        sheaf_shares_clear(&shares[i]);
}

static sheaf_rows *sample(const sheaf_job *job, size_t round) {
    sheaf_rows *chosen;
    assert_ok(sheaf_cohort_sample(&job->cohort, (sheaf_cohort_rng){.seed = 11}, round, &chosen));
    return chosen;
}

static void round_robin_wraps_around(void **state) {
    sheaf_job *job =
        job_with(*state, SHEAF_WORDS("cohort.size=3", "cohort.sampling=\"round_robin\""));
    const size_t expected[][3] = {{0, 1, 2}, {3, 4, 0}, {1, 2, 3}};
    for (size_t round = 0; round < 3; round++) {
        sheaf_rows *chosen = sample(job, round + 5 * round * round);
        assert_memory_equal(chosen->numbers, expected[round], sizeof expected[round]);
        sheaf_release(chosen);
    }
    sheaf_release(job);
}

static void every_uniform_cohort_is_as_likely(void **state) {
    sheaf_job *job = job_with(*state, SHEAF_WORDS("cohort.size=2"));
    double times[5][5] = {0};
    for (size_t round = 0; round < 100000; round++) {
        sheaf_rows *chosen = sample(job, round);
        assert_that(chosen->numbers[0] < chosen->numbers[1] && chosen->numbers[1] < 5);
        times[chosen->numbers[0]][chosen->numbers[1]]++;
        sheaf_release(chosen);
    }
    for (size_t high = 1; high < 5; high++)
        for (size_t low = 0; low < high; low++)
            assert_near(times[low][high], 10000, 0.04); /* four standard deviations */
    sheaf_release(job);
}

static void a_cohort_is_everyone_by_default(void **state) {
    sheaf_job *job = job_with(*state, SHEAF_WORDS("data.partition.clients=192"));
    sheaf_rows *chosen = sample(job, 0);
    assert_int_equal(chosen->count, 192);
    for (size_t i = 0; i < chosen->count; i++)
        assert_int_equal(chosen->numbers[i], i);
    sheaf_release(chosen);
    sheaf_release(job);
}

static sheaf_status attempt_arrays(void *unused) {
    (void)unused;
    sheaf_npz *npz;
    sheaf_value *stored = NULL, *owners = NULL;
    sheaf_string_table *names = NULL;
    sheaf_shares shares = {0};
    SHEAF_TRY(sheaf_npz_open((sheaf_location){.path = "examples/jobs/reviews-test.npz"}, &npz));
    sheaf_status status = sheaf_npz_read(npz, "client", &stored);
    if (!status)
        status = sheaf_number_owners(stored, sheaf_tensor_rows(stored), &names, &owners);
    if (!status)
        status = sheaf_split_by_owner(owners, &shares);
    assert_that(status || shares.bounds->count == 6 + 1);
    sheaf_shares_clear(&shares);
    sheaf_release(owners);
    sheaf_release(names);
    sheaf_release(stored);
    sheaf_release(npz);
    return status;
}

static void named_clients_survive_exhaustion(void **state) {
    assert_survives_exhaustion(attempt_arrays, *state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(contiguous_shares_round_down),
        cmocka_unit_test(spare_clients_have_no_rows),
        cmocka_unit_test(iid_shares_are_a_seeded_permutation),
        cmocka_unit_test(round_robin_wraps_around),
        cmocka_unit_test(every_uniform_cohort_is_as_likely),
        cmocka_unit_test(a_cohort_is_everyone_by_default),
        cmocka_unit_test(named_clients_survive_exhaustion),
    };
    return cmocka_run_group_tests(tests, write_job, remove_job);
}
