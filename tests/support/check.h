/* What every test needs: cmocka, and assertions about statuses, floats and memory. */
#ifndef SHEAF_TESTS_CHECK_H
#define SHEAF_TESTS_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/status.h"

/* Ends the test. Unlike cmocka's own, the analyzer knows that it does not return. */
_Noreturn void fail_at(const char *file, int line, const char *format, ...) SHEAF_PRINTF(3, 4);

#define assert_that(condition)                                                                     \
    ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, "not true: %s", #condition))

static inline void check_ok(sheaf_status status, const char *file, int line) {
    if (status)
        fail_at(file, line, "failed: %s", sheaf_status_message(status));
}
#define assert_ok(status) check_ok(status, __FILE__, __LINE__)

/* Takes `status`, which must have this code, and `part` somewhere in its message. */
void check_error(sheaf_status status, sheaf_code code, const char *part, const char *file,
                 int line);
#define assert_error(status, code, part) check_error(status, code, part, __FILE__, __LINE__)

/* Within `tolerance`, relative to the larger of 1 and `expected`. cmocka's comparison lets NaN
 * equal anything; here it equals only NaN. */
void check_near(double found, double expected, double tolerance, const char *file, int line);
#define assert_near(found, expected, tolerance)                                                    \
    check_near(found, expected, tolerance, __FILE__, __LINE__)

/* Runs `attempt` with its first allocation failing, then its second, and so on, until it needs no
 * more. Each run must succeed or report SHEAF_NO_MEMORY; LeakSanitizer finds what it leaves. */
void assert_survives_exhaustion(sheaf_status (*attempt)(void *state), void *state);

#endif
