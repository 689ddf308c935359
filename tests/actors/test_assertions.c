/* A sanitized build catches a broken invariant. Other builds evaluate no assertion. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "executors/runtime/scheduler.h"
#include "tests/support/futures.h"

/* Runs `violate` in a child process, which must abort with `condition` on its stderr. */
static void assert_caught(void (*violate)(void), const char *condition) {
    if (!SHEAF_ASSERTIONS)
        return;
    int ends[2], status;
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    assert_true(child >= 0);
    if (!child) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        dup2(ends[1], STDERR_FILENO);
        violate();
        _exit(0);
    }
    close(ends[1]);
    assert_int_equal(waitpid(child, &status, 0), child);
    char said[1024] = "";
    assert_true(read(ends[0], said, sizeof said - 1) > 0);
    close(ends[0]);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    assert_non_null(strstr(said, condition));
}

static void settle_twice(void) {
    sheaf_future *future = sheaf_future_create(sizeof *future);
    sheaf_future_settle(future, SHEAF_OK, NULL);
    sheaf_future_settle(future, SHEAF_OK, NULL);
}

static void settling_twice_is_caught(void **state) {
    (void)state;
    assert_caught(settle_twice, "assertion failed: !sheaf_future_is_settled(future)");
}

static void schedule_from_outside(void) {
    static sheaf_actor actor;
    sheaf_scheduler_add(&(sheaf_scheduler){.actor = &actor}, &(sheaf_time_slice){0});
}

static void touching_an_actors_state_from_outside_is_caught(void **state) {
    (void)state;
    assert_caught(schedule_from_outside, "assertion failed: sheaf_is_on_actor(scheduler->actor)");
}

static void only_a_sanitized_build_evaluates_the_condition(void **state) {
    (void)state;
    int evaluated = 0;
    SHEAF_ASSERT(++evaluated); /* NOLINT(bugprone-*): the side effect is the test */
    assert_int_equal(evaluated, SHEAF_ASSERTIONS);
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    assert_int_equal(evaluated, 1);
#endif
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(settling_twice_is_caught),
        cmocka_unit_test(touching_an_actors_state_from_outside_is_caught),
        cmocka_unit_test(only_a_sanitized_build_evaluates_the_condition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
