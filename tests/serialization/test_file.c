#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "serialization/file.h"
#include "tests/support/values.h"

static void holds(const char *path, const char *expected) {
    sheaf_bytes *bytes;
    assert_ok(sheaf_file_read(path, &bytes));
    assert_int_equal(bytes->size, strlen(expected));
    assert_string_equal(bytes->data, expected);
    sheaf_release(bytes);
}

static int count_files(const char *folder) {
    DIR *listing = opendir(folder);
    assert_that(listing);
    int count = 0;
    while (readdir(listing))
        count++;
    closedir(listing);
    return count - 2;
}

static sheaf_status read_once(void *path) {
    sheaf_bytes *bytes;
    SHEAF_TRY(sheaf_file_read(path, &bytes));
    sheaf_release(bytes);
    return SHEAF_OK;
}

static void a_file_is_replaced_whole(void **state) {
    (void)state;
    char *folder = temporary_folder(), *path = put_text(folder, "a", "the old text");
    holds(path, "the old text");
    assert_survives_exhaustion(read_once, path);
    assert_ok(sheaf_file_write(sheaf_destination_of(path), NULL, 0));
    holds(path, "");
    assert_int_equal(count_files(folder), 1);
    sheaf_release(path);
    sheaf_release(folder);
}

static void links_and_permissions_outlast_a_write(void **state) {
    (void)state;
    char *folder = temporary_folder(), *path = put_text(folder, "a", "old");
    char *alias = path_in(folder, "alias");
    assert_true(!chmod(path, 0600) && !symlink("a", alias));
    assert_ok(sheaf_file_write(sheaf_destination_of(alias), "new", 3));
    holds(path, "new");
    struct stat facts;
    assert_true(!stat(path, &facts) && (facts.st_mode & ACCESSPERMS) == 0600);
    sheaf_release(alias);
    sheaf_release(path);
    sheaf_release(folder);
}

/* A limit on the size of files stands in for a full disk: a short write, and then an error. */
static void a_failed_write_keeps_the_old_file(void **state) {
    (void)state;
    char *folder = temporary_folder(), *path = put_text(folder, "a", "old");
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, before.rlim_max}), 0);
    sheaf_status status = sheaf_file_write(sheaf_destination_of(path), "much too long", 13);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_error(status, SHEAF_FAILED, "/a: file too large");
    holds(path, "old");
    assert_int_equal(count_files(folder), 1);
    sheaf_release(path);
    sheaf_release(folder);
}

static void errors_name_the_path_and_the_cause(void **state) {
    (void)state;
    char *folder = temporary_folder(), *absent = path_in(folder, "no/file");
    assert_error(read_once(absent), SHEAF_INVALID, "no/file: no such file or directory");
    assert_error(read_once(folder), SHEAF_INVALID, "is a directory");
    assert_error(sheaf_file_write(sheaf_destination_of(absent), "", 0), SHEAF_FAILED,
                 "no/file: no such file");
    assert_error(sheaf_file_write(sheaf_destination_of(folder), "", 0), SHEAF_FAILED,
                 "is a directory");
    sheaf_release(absent);
    sheaf_release(folder);
}

enum {
    PIPED_WORDS = 40000
};

static void *feed(void *descriptor) {
    for (int i = 0; i < PIPED_WORDS && write(*(int *)descriptor, "word", 4) == 4; i++)
        continue;
    close(*(int *)descriptor);
    return NULL;
}

static void a_dash_reads_standard_input_to_its_end(void **state) {
    (void)state;
    int ends[2], saved = dup(STDIN_FILENO);
    pthread_t feeder;
    assert_that(!pipe(ends) && !pthread_create(&feeder, NULL, feed, &ends[1]));
    dup2(ends[0], STDIN_FILENO);
    sheaf_bytes *bytes;
    assert_ok(sheaf_file_read("-", &bytes));
    pthread_join(feeder, NULL);
    dup2(saved, STDIN_FILENO);
    assert_int_equal(bytes->size, 4 * PIPED_WORDS);
    assert_string_equal(bytes->data + bytes->size - 4, "word");
    sheaf_release(bytes);
}

static void paths_are_relative_to_the_file_that_mentions_them(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"jobs/a.json", "../x.npy", "jobs/../x.npy"},
        {"jobs/a.json", "/data/x", "/data/x"},
        {"/a.json", "x", "/x"},
        {"a.json", "x", "x"},
        {"-", "x", "x"},
        {NULL, "-", "./-"},
    };
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++) {
        char *path;
        assert_ok(sheaf_file_resolve(cases[i][0], cases[i][1], &path));
        assert_string_equal(path, cases[i][2]);
        sheaf_release(path);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_replaced_whole),
        cmocka_unit_test(links_and_permissions_outlast_a_write),
        cmocka_unit_test(a_failed_write_keeps_the_old_file),
        cmocka_unit_test(errors_name_the_path_and_the_cause),
        cmocka_unit_test(a_dash_reads_standard_input_to_its_end),
        cmocka_unit_test(paths_are_relative_to_the_file_that_mentions_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
