/* Numbers as objects, and the futures that give them. */
#ifndef SHEAF_TESTS_FUTURES_H
#define SHEAF_TESTS_FUTURES_H

#include "actors/future.h"
#include "tests/support/check.h"

/* NULL if there is no memory. */
static inline long *number(long value) {
    long *boxed = sheaf_object_create(sizeof *boxed, NULL);
    if (boxed)
        *boxed = value;
    return boxed;
}

static inline void assert_number(sheaf_future *future, long expected) {
    long *found = NULL;
    assert_ok(sheaf_future_wait(future, &found));
    assert_int_equal(*found, expected);
    sheaf_release(found);
}

#define assert_fails_with(future, code, part)                                                      \
    assert_error(sheaf_future_wait(future, NULL), code, part)

static inline sheaf_promise *new_promise(void) {
    sheaf_promise *promise;
    assert_ok(sheaf_promise_create(&promise));
    return promise;
}

/* Takes `promise`. */
static inline void keep_promise(sheaf_promise *promise, long value) {
    sheaf_promise_settle(promise, SHEAF_OK, number(value));
    sheaf_release(promise);
}

#endif
