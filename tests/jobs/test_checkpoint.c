/* The checkpoint file: any value comes back, and no damage goes unnoticed. */
#include <stdio.h>
#include <string.h>

#include "base/random.h"
#include "jobs/output/checkpoint.h"
#include "jobs/training/value_bytes.h"
#include "serialization/file.h"
#include "sheaf/notation.h"
#include "tests/support/values.h"

enum {
    HEADER_BYTES = 20,
    TRAILER_BYTES = 12
};

typedef struct fixture {
    char *folder, *path;
    sheaf_value *value;
} fixture;

static sheaf_value *parsed(const char *type_text, const char *json) {
    sheaf_type *type;
    assert_ok(sheaf_type_from_text(type_text, &type));
    return value_of(type, json);
}

static int set_up(void **state) {
    fixture *f = *state = test_calloc(1, sizeof *f);
    f->folder = temporary_folder();
    f->path = path_in(f->folder, "checkpoint");
    f->value = parsed("<a=<>,b=<<>,bool[2]>,c=<n=str[?],v=int16[?,2]*>*,d=<>*,e=float32[0,3]*>",
                      "[[], [[], [true, false]], [[[\"\", \"a\\u0000b\"], [[[1, 2]], []]], "
                      "[[], []]], [[], []], []]");
    return 0;
}

static int tear_down(void **state) {
    fixture *f = *state;
    sheaf_release(f->value);
    sheaf_release(f->path);
    sheaf_release(f->folder);
    test_free(f);
    return 0;
}

static void assert_comes_back(const fixture *f, const sheaf_value *value) {
    sheaf_value *back;
    sheaf_type *types[2];
    assert_ok(sheaf_checkpoint_write(sheaf_destination_of(f->path), value));
    assert_ok(sheaf_checkpoint_read(f->path, &(uint32_t){0}, &back));
    assert_ok(sheaf_value_type(value, &types[0]));
    assert_ok(sheaf_value_type(back, &types[1]));
    assert_true(sheaf_value_equal(value, back) && sheaf_type_equal(types[0], types[1]));
    sheaf_release(types[0]);
    sheaf_release(types[1]);
    sheaf_release(back);
}

static void structs_sequences_and_strings_come_back(void **state) {
    const fixture *f = *state;
    sheaf_value *bytes;
    assert_comes_back(f, f->value);
    assert_ok(sheaf_value_tensor(SHEAF_STR, 0, NULL, &(sheaf_string){"\xff\0\xc0", 3}, &bytes));
    assert_comes_back(f, bytes);
    sheaf_release(bytes);
}

/* Random bits hold NaNs of every kind. The sizes lie on both sides of the encoder's buffer. */
static void every_dtype_keeps_its_bits(void **state) {
    static uint64_t bits[2 * 5000];
    for (sheaf_dtype dtype = 0; dtype < SHEAF_STR; dtype++) {
        sheaf_value *tensors[3], *all;
        for (size_t i = 0; i < SHEAF_COUNT(bits); i++)
            bits[i] = sheaf_random(dtype, i) & (dtype == SHEAF_BOOL ? 0x0101010101010101U : ~0ULL);
        for (size_t i = 0; i < SHEAF_COUNT(tensors); i++)
            assert_ok(
                sheaf_value_tensor(dtype, i, (int64_t[]){1000, 5}, bits + (i < 2), &tensors[i]));
        assert_ok(sheaf_value_struct(SHEAF_COUNT(tensors), NULL, tensors, &all));
        assert_comes_back(*state, all);
        sheaf_values_clear(tensors, SHEAF_COUNT(tensors));
        sheaf_release(all);
    }
}

static void what_is_not_in_memory_is_refused(void **state) {
    const fixture *f = *state;
    sheaf_value *reference = parsed("int32", "{\"$data\": \"file:a.json\"}");
    assert_error(sheaf_checkpoint_write(sheaf_destination_of(f->path), reference), SHEAF_FAILED,
                 "can be stored");
    sheaf_release(reference);
}

static sheaf_bytes *written(const fixture *f) {
    sheaf_bytes *file;
    assert_ok(sheaf_checkpoint_write(sheaf_destination_of(f->path), f->value));
    assert_ok(sheaf_file_read(f->path, &file));
    return file;
}

static sheaf_status read_from(const fixture *f, const char *bytes, size_t size) {
    sheaf_value *value = NULL;
    FILE *stream = remove(f->path) ? NULL : fopen(f->path, "wb");
    assert_that(stream && fwrite(bytes, 1, size, stream) == size && !fclose(stream));
    sheaf_status status = sheaf_checkpoint_read(f->path, &(uint32_t){0}, &value);
    sheaf_release(value);
    return status;
}

static void every_cut_and_every_changed_byte_is_noticed(void **state) {
    sheaf_bytes *file = written(*state);
    for (size_t i = 0; i < file->size; i++) {
        assert_error(read_from(*state, file->data, i), SHEAF_INVALID, "cut off");
        file->data[i] = (char)(file->data[i] ^ 1 << i % 8);
        assert_error(read_from(*state, file->data, file->size), SHEAF_INVALID, "checkpoint: ");
        file->data[i] = (char)(file->data[i] ^ 1 << i % 8);
    }
    assert_error(read_from(*state, file->data, file->size + 1), SHEAF_INVALID, "corrupt");
    assert_ok(read_from(*state, file->data, file->size));
    file->data[HEADER_BYTES - sizeof(uint32_t)] = 3;
    assert_error(read_from(*state, file->data, file->size), SHEAF_INVALID, "newer Sheaf");
    sheaf_release(file);
}

static void a_checksum_is_no_reason_to_trust_the_content(void **state) {
    sheaf_bytes *file = written(*state);
    size_t covered = file->size - TRAILER_BYTES, refused = 0;
    for (size_t i = HEADER_BYTES; i < covered; i++) {
        char kept = file->data[i];
        file->data[i] = (char)(kept ^ (char)(1 + sheaf_random_below(0, i, 255)));
        uint32_t checksum = sheaf_checksum(0, file->data, covered);
        memcpy(file->data + file->size - sizeof checksum, &checksum, sizeof checksum);
        sheaf_status status = read_from(*state, file->data, file->size);
        assert_true(!status || sheaf_status_code(status) == SHEAF_INVALID);
        refused += status != SHEAF_OK;
        sheaf_release(status);
        file->data[i] = kept;
    }
    assert_in_range(refused, covered / 2, covered - HEADER_BYTES - 1);
    sheaf_release(file);
}

static sheaf_status write_and_read(void *state) {
    const fixture *f = state;
    sheaf_value *back;
    SHEAF_TRY(sheaf_checkpoint_write(sheaf_destination_of(f->path), f->value));
    SHEAF_TRY(sheaf_checkpoint_read(f->path, &(uint32_t){0}, &back));
    assert_true(sheaf_value_equal(f->value, back));
    sheaf_release(back);
    return SHEAF_OK;
}

static void memory_may_run_out(void **state) {
    assert_survives_exhaustion(write_and_read, *state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(structs_sequences_and_strings_come_back),
        cmocka_unit_test(every_dtype_keeps_its_bits),
        cmocka_unit_test(what_is_not_in_memory_is_refused),
        cmocka_unit_test(every_cut_and_every_changed_byte_is_noticed),
        cmocka_unit_test(a_checksum_is_no_reason_to_trust_the_content),
        cmocka_unit_test(memory_may_run_out),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
