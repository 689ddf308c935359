/* A worker's default budget follows its control group. */
#include <sys/stat.h>

#include "actors/resources.h"
#include "tests/support/check.h"
#include "tests/support/values.h"

static void make_folders(const char *root) {
    static const char *const names[] = {"proc",
                                        "proc/self",
                                        "sys",
                                        "sys/fs",
                                        "sys/fs/cgroup",
                                        "sys/fs/cgroup/a",
                                        "sys/fs/cgroup/a/b"};
    for (size_t i = 0; i < SHEAF_COUNT(names); i++) {
        char *path = path_in(root, names[i]);
        assert_int_equal(mkdir(path, 0700), 0);
        sheaf_release(path);
    }
}

static void test_the_tightest_group_counts(void **state) {
    (void)state;
    char *root = temporary_folder();
    make_folders(root);
    uint64_t whole = sheaf_usable_memory(root);
    sheaf_release(put_text(root, "proc/self/cgroup", "1:name=other:/c\n0::/a/b\n"));
    sheaf_release(put_text(root, "sys/fs/cgroup/a/b/memory.max", "max\n"));
    assert_int_equal(sheaf_usable_memory(root), whole);
    sheaf_release(put_text(root, "sys/fs/cgroup/a/memory.max", "5000000\n"));
    assert_int_equal(sheaf_usable_memory(root), 5000000);
    sheaf_release(put_text(root, "sys/fs/cgroup/memory.max", "4000000\n"));
    assert_int_equal(sheaf_usable_memory(root), 4000000);
    sheaf_release(root);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_the_tightest_group_counts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
