/* The cryptographic generator, against the vectors of RFC 8439. */
#include <stdio.h>
#include <string.h>

#include "base/secret.h"
#include "tests/support/check.h"

enum {
    BLOCK_DRAWS = 8
};

static void assert_next_block(sheaf_secret_stream *stream, const char *expected) {
    char found[16 * BLOCK_DRAWS + 1];
    for (size_t i = 0; i < BLOCK_DRAWS; i++)
        snprintf(found + 16 * i, 17, "%016llx",
                 (unsigned long long)__builtin_bswap64(sheaf_secret_draw(stream)));
    assert_string_equal(found, expected);
}

/* Section 2.3.2. */
static void gives_the_example_block(void **state) {
    (void)state;
    uint8_t key[SHEAF_KEY_SIZE];
    for (size_t i = 0; i < sizeof key; i++)
        key[i] = (uint8_t)i;
    sheaf_secret_stream stream;
    sheaf_secret_open(&stream, key, 0x4a000000, 0x0900000000000001);
    assert_next_block(&stream, "10f1e7e4d13b5915500fdd1fa32071c4c7d1f4c733c068030422aa9ac3d46c4e"
                               "d2826446079faa0914c2d705d98b02a2b5129cd1de164eb9cbd083e8a2503c4e");
}

/* Appendix A.1, vectors 1 and 2. */
static void counts_its_blocks(void **state) {
    (void)state;
    sheaf_secret_stream stream;
    sheaf_secret_open(&stream, (uint8_t[SHEAF_KEY_SIZE]){0}, 0, 0);
    assert_next_block(&stream, "76b8e0ada0f13d90405d6ae55386bd28bdd219b8a08ded1aa836efcc8b770dc7"
                               "da41597c5157488d7724e03fb8d84a376a43b8f41518a11cc387b669b2ee6586");
    assert_next_block(&stream, "9f07e7be5551387a98ba977c732d080dcb0f29a048e3656912c6533e32ee7aed"
                               "29b721769ce64e43d57133b074d839d531ed1f28510afb45ace10a1f4b794d6f");
}

static void a_block_is_the_same_however_it_is_reached(void **state) {
    (void)state;
    const uint8_t key[SHEAF_KEY_SIZE] = {7};
    const uint64_t first = UINT32_MAX - 5; /* so that the counter carries */
    sheaf_secret_stream stream, alone;
    sheaf_secret_open(&stream, key, 3, first);
    for (uint64_t block = first; block < first + 13; block++) {
        sheaf_secret_open(&alone, key, 3, block);
        for (size_t i = 0; i < BLOCK_DRAWS; i++)
            assert_int_equal(sheaf_secret_draw(&stream), sheaf_secret_draw(&alone));
    }
}

static void each_key_of_the_system_is_new(void **state) {
    (void)state;
    uint8_t first[SHEAF_KEY_SIZE] = {0}, second[SHEAF_KEY_SIZE] = {0};
    assert_ok(sheaf_secret_key(first));
    assert_ok(sheaf_secret_key(second));
    for (size_t i = 0; i < SHEAF_KEY_SIZE; i += 8)
        assert_that(memcmp(first + i, second + i, 8) != 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_the_example_block),
        cmocka_unit_test(counts_its_blocks),
        cmocka_unit_test(a_block_is_the_same_however_it_is_reached),
        cmocka_unit_test(each_key_of_the_system_is_new),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
