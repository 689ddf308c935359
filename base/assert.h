/* Assertions for internal invariants. The library never aborts its host, so they are compiled out
 * unless it is built with AddressSanitizer, ThreadSanitizer or -DSHEAF_ASSERTIONS=1. They are for
 * bugs only: bad input and lack of memory are errors. */
#ifndef SHEAF_BASE_ASSERT_H
#define SHEAF_BASE_ASSERT_H

/* GCC and clang announce a sanitizer in different ways. */
#if !defined(SHEAF_ASSERTIONS) && (defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__))
#define SHEAF_ASSERTIONS 1
#elif !defined(SHEAF_ASSERTIONS) && defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SHEAF_ASSERTIONS 1
#endif
#endif
#ifndef SHEAF_ASSERTIONS
#define SHEAF_ASSERTIONS 0
#endif

#if SHEAF_ASSERTIONS
#include <stdio.h>
#include <stdlib.h>

#define SHEAF_ASSERT(condition)                                                                    \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : (fprintf(stderr, "%s:%d: assertion failed: %s\n", __FILE__, __LINE__, #condition),      \
            abort()))
#else
/* The condition is still type-checked, but never evaluated. */
#define SHEAF_ASSERT(condition) ((void)sizeof(!(condition)))
#endif

#endif
