#include "tests/support/check.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void fail_at(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    _fail(file, line);
    abort();
}

void check_error(sheaf_status status, sheaf_code code, const char *part, const char *file,
                 int line) {
    const char *message = sheaf_status_message(status);
    if (sheaf_status_code(status) != code || !strstr(message, part))
        fail_at(file, line, "expected code %d with \"%s\", found code %d with \"%s\"", code, part,
                sheaf_status_code(status), message);
    sheaf_release(status);
}

void check_near(double found, double expected, double tolerance, const char *file, int line) {
    if (found == expected || (isnan(found) && isnan(expected)))
        return;
    if (!isfinite(expected) || !(fabs(found - expected) <= tolerance * fmax(1, fabs(expected))))
        fail_at(file, line, "expected %.9g, found %.9g", expected, found);
}

/* The allocation that brings this to zero fails. While it is not positive, none does. */
static atomic_long countdown;

/* NOLINTBEGIN(*-reserved-identifier): the linker's --wrap chooses these names. */
void *__real_sheaf_reallocate(void *block, size_t count, size_t size);

void *__wrap_sheaf_reallocate(void *block, size_t count, size_t size) {
    if (atomic_load_explicit(&countdown, memory_order_relaxed) > 0 &&
        atomic_fetch_sub_explicit(&countdown, 1, memory_order_relaxed) == 1)
        return NULL;
    return __real_sheaf_reallocate(block, count, size);
}
/* NOLINTEND(*-reserved-identifier) */

void assert_survives_exhaustion(sheaf_status (*attempt)(void *state), void *state) {
    for (long doomed = 1;; doomed++) {
        atomic_store(&countdown, doomed);
        sheaf_status status = attempt(state);
        if (atomic_exchange(&countdown, 0) > 0) {
            assert_ok(status);
            assert_that(doomed > 1);
            return;
        }
        if (status)
            assert_error(status, SHEAF_NO_MEMORY, "memory");
    }
}
