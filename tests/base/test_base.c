#include <pthread.h>
#include <string.h>

#include "base/arena.h"
#include "base/index.h"
#include "base/random.h"
#include "base/text.h"
#include "tests/support/check.h"
#include "values/path.h"

/* An object that counts its own death, and may hold another. */
typedef struct link {
    atomic_int *deaths;
    struct link *next;
} link;

static void destroy_link(void *object) {
    link *dying = object;
    (*dying->deaths)++;
    sheaf_release(dying->next);
}

static link *create_link(atomic_int *deaths, link *next) {
    link *created = sheaf_object_create(sizeof *created, destroy_link);
    assert_that(created);
    *created = (link){deaths, next};
    return created;
}

static void the_last_release_destroys(void **state) {
    (void)state;
    atomic_int deaths = 0;
    link *object = create_link(&deaths, NULL);
    assert_true(sheaf_object_is_unique(object));
    assert_ptr_equal(sheaf_retain(object), object);
    assert_false(sheaf_object_is_unique(object));
    sheaf_release(object);
    assert_int_equal(deaths, 0);
    sheaf_release(object);
    assert_int_equal(deaths, 1);
    assert_null(sheaf_retain(NULL));
}

static void a_long_chain_dies_without_recursion(void **state) {
    (void)state;
    atomic_int deaths = 0;
    link *chain = NULL;
    for (int i = 0; i < 500000; i++)
        chain = create_link(&deaths, chain);
    sheaf_release(chain);
    assert_int_equal(deaths, 500000);
}

static void *churn(void *object) {
    for (int i = 0; i < 50000; i++)
        sheaf_release(sheaf_retain(object));
    sheaf_release(object);
    return NULL;
}

static void threads_share_an_object(void **state) {
    (void)state;
    atomic_int deaths = 0;
    link *object = create_link(&deaths, NULL);
    pthread_t threads[4];
    for (size_t i = 0; i < SHEAF_COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, churn, sheaf_retain(object)), 0);
    sheaf_release(object);
    for (size_t i = 0; i < SHEAF_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(deaths, 1);
}

static void sizes_that_overflow_are_refused(void **state) {
    (void)state;
    assert_null(sheaf_allocate(SIZE_MAX / 2, 4));
    assert_null(sheaf_object_create(SIZE_MAX - 8, NULL));
    assert_null(sheaf_list_create(SIZE_MAX / sizeof(void *)));
    void *nothing = sheaf_allocate(0, 8);
    assert_non_null(nothing);
    sheaf_free(nothing);
}

static void errors_gather_places_and_keep_their_code(void **state) {
    (void)state;
    sheaf_status status = sheaf_annotate(sheaf_fail(SHEAF_INVALID, "100%% of %d", 3), "line %d", 7);
    assert_error(sheaf_annotate(sheaf_retain(status), "a.json"), SHEAF_INVALID,
                 "a.json: line 7: 100% of 3");
    assert_error(sheaf_recode(status, SHEAF_FAILED), SHEAF_FAILED, "line 7: 100% of 3");
    assert_error(sheaf_recode(sheaf_no_memory(), SHEAF_FAILED), SHEAF_NO_MEMORY, "out of memory");
    assert_ok(sheaf_annotate(SHEAF_OK, "anywhere"));
    assert_int_equal(sheaf_status_code(SHEAF_OK), SHEAF_SUCCESS);
}

static void only_what_is_marked_is_safe(void **state) {
    (void)state;
    sheaf_status status = sheaf_annotate(sheaf_fail(SHEAF_INVALID, "Ada"), "Bob");
    assert_int_equal(strncmp(sheaf_safe_message(status), "the call failed (", 17), 0);
    status = sheaf_with_safe_message(status, "row %d", 7);
    status =
        sheaf_recode(sheaf_annotate_safe(sheaf_annotate(status, "Eve"), "a.csv"), SHEAF_FAILED);
    assert_int_equal(strncmp(sheaf_safe_message(status), "a.csv: row 7 (", 14), 0);
    assert_error(status, SHEAF_FAILED, "a.csv: Eve: Bob: Ada");
    status = sheaf_annotate(SHEAF_FAIL_SAFE(SHEAF_INVALID, "no file"), "Eve");
    assert_string_equal(sheaf_safe_message(status), "no file");
    assert_error(status, SHEAF_INVALID, "Eve: no file");
    assert_string_equal(sheaf_safe_message(sheaf_no_memory()), "out of memory");
}

static void advice_follows_both_messages(void **state) {
    (void)state;
    sheaf_status status = sheaf_annotate(SHEAF_FAIL_SAFE(SHEAF_INVALID, "no file"), "Eve");
    status = sheaf_advise(status, "make one");
    assert_string_equal(sheaf_safe_message(status), "no file; make one");
    assert_error(status, SHEAF_INVALID, "Eve: no file; make one");
    status = sheaf_advise(sheaf_fail(SHEAF_INVALID, "Ada"), "ask her");
    assert_null(status->safe);
    assert_error(status, SHEAF_INVALID, "Ada; ask her");
}

static void a_path_keeps_the_safe_message_and_stays_out_of_it(void **state) {
    (void)state;
    sheaf_path name = {.name = "Ada"}, item = {&name, .index = 2};
    sheaf_status status = sheaf_annotate_path(SHEAF_FAIL_SAFE(SHEAF_INVALID, "too long"), &item);
    assert_string_equal(sheaf_safe_message(status), "too long");
    assert_error(status, SHEAF_INVALID, "Ada[2]: too long");
}

static sheaf_status write_long_text(void *state) {
    (void)state;
    sheaf_text text = {0};
    for (int i = 0; i < 1000; i++)
        sheaf_text_printf(&text, "%03d", i);
    sheaf_text_put(&text, "!");
    char *written;
    SHEAF_TRY(sheaf_text_finish(&text, &written));
    assert_int_equal(strlen(written), 3001);
    assert_string_equal(written + 2994, "998999!");
    sheaf_release(written);
    return SHEAF_OK;
}

static void text_is_whole_or_an_error(void **state) {
    assert_survives_exhaustion(write_long_text, state);
}

static void the_nearest_word_is_suggested(void **state) {
    (void)state;
    const char *words[] = {"epochs", "learning_rate", "momentum", "learning"};
    sheaf_suggestion suggestion = {.word = "learnin_rat"};
    for (size_t i = 0; i < SHEAF_COUNT(words); i++)
        sheaf_suggestion_consider(&suggestion, words[i]);
    assert_string_equal(suggestion.nearest, "learning_rate");
    assert_int_equal(suggestion.edits, 2);
    assert_true(suggestion.is_likely);
    suggestion = (sheaf_suggestion){.word = "ttl"};
    sheaf_suggestion_consider(&suggestion, "bytes");
    assert_false(suggestion.is_likely);
}

static bool same_address(const void *item, const void *key) {
    return item == key;
}

/* Few hashes for many items, so that they collide. */
static sheaf_status index_colliding_items(void *state) {
    (void)state;
    char items[301] = {0};
    sheaf_index index = {0};
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; !status && i < 300; i++)
        status = sheaf_index_add(&index, sheaf_hash_word(0, i % 7), &items[i]);
    for (size_t i = 0; i < sizeof items; i++)
        assert_ptr_equal(
            sheaf_index_find(&index, sheaf_hash_word(0, i % 7), same_address, &items[i]),
            i < index.count ? &items[i] : NULL);
    sheaf_index_clear(&index);
    return status;
}

static void an_index_finds_what_was_added(void **state) {
    assert_survives_exhaustion(index_colliding_items, state);
    assert_int_not_equal(sheaf_hash_bytes(0, "a\0", 1), sheaf_hash_bytes(0, "a\0", 2));
}

static sheaf_status fill_arena(sheaf_arena *arena) {
    for (size_t size = 1; size < 100000; size *= 3) {
        char *block = sheaf_arena_allocate(arena, size, 1);
        char *object = block ? sheaf_text_copy("held", 4) : NULL;
        if (!object)
            return sheaf_no_memory();
        assert_true((uintptr_t)block % sizeof(void *) == 0 && !block[0] && !block[size - 1]);
        memset(block, 1, size);
        SHEAF_TRY(sheaf_arena_hold(arena, object));
    }
    return SHEAF_OK;
}

static sheaf_status use_arena(void *state) {
    (void)state;
    sheaf_arena arena = {0};
    sheaf_status status = fill_arena(&arena);
    sheaf_arena_clear(&arena);
    return status;
}

static void an_arena_gives_zeroed_memory(void **state) {
    assert_survives_exhaustion(use_arena, state);
}

static void every_order_of_a_shuffle_is_as_likely(void **state) {
    (void)state;
    int seen[3][3] = {0}, rounds = 60000;
    for (int seed = 0; seed < rounds; seed++) {
        size_t items[] = {0, 1, 2};
        sheaf_shuffle((uint64_t)seed, items, 3, 3);
        seen[items[0]][items[1]]++;
    }
    for (size_t i = 0; i < 3; i++)
        for (size_t j = 0; j < 3; j++)
            assert_near((double)seen[i][j] / rounds, i == j ? 0 : 1.0 / 6, 0.01);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_release_destroys),
        cmocka_unit_test(a_long_chain_dies_without_recursion),
        cmocka_unit_test(threads_share_an_object),
        cmocka_unit_test(sizes_that_overflow_are_refused),
        cmocka_unit_test(errors_gather_places_and_keep_their_code),
        cmocka_unit_test(only_what_is_marked_is_safe),
        cmocka_unit_test(advice_follows_both_messages),
        cmocka_unit_test(a_path_keeps_the_safe_message_and_stays_out_of_it),
        cmocka_unit_test(text_is_whole_or_an_error),
        cmocka_unit_test(the_nearest_word_is_suggested),
        cmocka_unit_test(an_index_finds_what_was_added),
        cmocka_unit_test(an_arena_gives_zeroed_memory),
        cmocka_unit_test(every_order_of_a_shuffle_is_as_likely),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
