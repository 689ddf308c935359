/* What lanes make of the process that they find themselves in. */
#include <fenv.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "actors/resources.h"
#include "tests/support/futures.h"
#include "tests/support/stacks.h"

/* A child of this process, which has not opened a loop yet, must return true and not abort. */
static void assert_in_child(bool (*check)(int), int argument) {
    pid_t child = fork();
    if (!child)
        _exit(!check(argument));
    int outcome;
    assert_int_equal(waitpid(child, &outcome, 0), child);
    assert_int_equal(outcome, 0);
}

static sheaf_code open_and_close_lane(void) {
    sheaf_lane *lane = NULL;
    sheaf_status status = sheaf_loop_lane_create(&lane);
    if (lane) {
        sheaf_lane_close(lane);
        sheaf_lane_join(lane);
    }
    sheaf_code code = sheaf_status_code(status);
    sheaf_release(lane);
    sheaf_release(status);
    return code;
}

static bool works_without(int stream) {
    char byte = 0;
    close(stream);
    return !open_and_close_lane() && read(stream, &byte, 1) < 0 && write(stream, &byte, 1) < 0;
}

static void closed_standard_streams_stay_useless_and_harmless(void **state) {
    (void)state;
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        assert_in_child(works_without, stream);
}

static bool leave_descriptors(int count) {
    closefrom(STDERR_FILENO + 1);
    rlim_t limit = STDERR_FILENO + 1 + (rlim_t)count;
    return !setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, limit});
}

static bool fails_with_only(int descriptors) {
    return leave_descriptors(descriptors) && open_and_close_lane() == SHEAF_FAILED;
}

static bool starts_by_default_with_only(int descriptors) {
    sheaf_runtime *runtime = NULL;
    bool started = leave_descriptors(descriptors) && !sheaf_runtime_create(NULL, &runtime);
    sheaf_runtime_destroy(runtime);
    return started;
}

static void a_lack_of_descriptors_is_an_error_or_fewer_lanes(void **state) {
    (void)state;
    for (int descriptors = 0; descriptors < 6; descriptors++)
        assert_in_child(fails_with_only, descriptors);
    assert_in_child(starts_by_default_with_only, 6);
}

static void the_hosts_rounding_changes_no_result(void **state) {
    (void)state;
    assert_int_equal(fesetround(FE_UPWARD), 0);
    sheaf_runtime *runtime = runtime_with(1);
    int afterwards = fegetround();
    fesetround(FE_TONEAREST);
    assert_int_equal(afterwards, FE_UPWARD);
    sheaf_executor *stack = stack_of(runtime, DEFAULT_STACK);
    assert_runs(stack, "(x: float32 -> x + 1e-9)", "1", "1.0");
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
}

static sheaf_status wait_for_message(void *state, void *message, void **reply) {
    (void)state;
    *reply = sheaf_future_of(sheaf_future_wait(sheaf_promise_future(message), NULL), number(1));
    return SHEAF_OK;
}

static void a_lane_is_refused_a_wait(void **state) {
    (void)state;
    sheaf_runtime *runtime = runtime_with(1);
    sheaf_promise *promise = new_promise();
    sheaf_actor *actor;
    assert_ok(sheaf_actor_spawn(runtime, wait_for_message, NULL, NULL, &actor));
    assert_fails_with(sheaf_actor_ask(actor, promise), SHEAF_INVALID, "use sheaf_future_then");
    sheaf_promise_settle(promise, SHEAF_OK, NULL);
    assert_number(sheaf_actor_ask(actor, promise), 1);
    sheaf_release(promise);
    sheaf_release(actor);
    sheaf_runtime_destroy(runtime);
}

static void the_tightest_group_on_the_way_up_grants_the_cores(void **state) {
    (void)state;
    char *mount = temporary_folder();
    static const char *const folders[] = {"a", "a/b", "a/b/c", "cpu"};
    for (size_t i = 0; i < SHEAF_COUNT(folders); i++) {
        char *path = path_in(mount, folders[i]);
        assert_int_equal(mkdir(path, 0700), 0);
        sheaf_release(path);
    }
    static const struct {
        const char *file, *text, *group;
        size_t cores;
    } steps[] = {
        {"a/b/c/cpu.max", "max 100000\n", "/a/b/c", SIZE_MAX},
        {"a/b/cpu.max", "800000 100000\n", "/a/b/c", 8},
        {"a/cpu.max", "250000 50000\n", "/a/b/c", 5},
        {"cpu.max", "350000 100000\n", "/", 4},
        {"cpu/cpu.cfs_period_us", "100000\n", "/gone", 4},
        {"cpu/cpu.cfs_quota_us", "-1\n", "", 4},
        {"cpu/cpu.cfs_quota_us", "1000\n", "", 1},
    };
    for (size_t i = 0; i < SHEAF_COUNT(steps); i++) {
        sheaf_release(put_text(mount, steps[i].file, steps[i].text));
        assert_int_equal(sheaf_granted_cores(mount, steps[i].group), steps[i].cores);
    }
    sheaf_release(mount);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        /* These two come before any loop. */
        cmocka_unit_test(closed_standard_streams_stay_useless_and_harmless),
        cmocka_unit_test(a_lack_of_descriptors_is_an_error_or_fewer_lanes),
        cmocka_unit_test(the_hosts_rounding_changes_no_result),
        cmocka_unit_test(a_lane_is_refused_a_wait),
        cmocka_unit_test(the_tightest_group_on_the_way_up_grants_the_cores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
