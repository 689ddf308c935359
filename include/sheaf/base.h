/* Ownership and errors: the two conventions that every other header follows.
 *
 * Ownership. Everything Sheaf hands out is a counted object. Arguments are borrowed: the callee
 * retains what it keeps. An `out` parameter receives a new reference, and is left alone on
 * failure. An accessor's result is borrowed from the object it was read from. The exceptions are
 * statuses and futures, which the functions that build on them take.
 *
 * Errors. A function that can fail returns a sheaf_status, which is SHEAF_OK or an error that the
 * caller owns. A function that finishes later returns a future, which settles with the status.
 *
 * Threads. Objects are immutable, and any thread may use them, unless their header says otherwise.
 */
#ifndef SHEAF_BASE_H
#define SHEAF_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define SHEAF_API extern "C" __attribute__((visibility("default")))
#else
#define SHEAF_API __attribute__((visibility("default")))
#endif
#define SHEAF_MUST_USE __attribute__((warn_unused_result))
#define SHEAF_PRINTF(text, first) __attribute__((format(printf, text, first)))

#define SHEAF_VERSION "0.1.0"

/* Adds a reference and returns `object`. Accepts NULL. */
SHEAF_API void *sheaf_retain(const void *object);

/* Drops a reference; the last one frees the object. Accepts NULL. */
SHEAF_API void sheaf_release(const void *object);

/* An object of the host's own: `size` zeroed bytes with one reference, or NULL if there is no
 * memory. `destroy`, which may be NULL, releases what it holds, on whichever thread lets go last.
 */
typedef void (*sheaf_destructor)(void *object);
SHEAF_API void *sheaf_object_create(size_t size, sheaf_destructor destroy);

/* A run of objects. An index past the end gives NULL. */
typedef struct sheaf_list sheaf_list;
SHEAF_API size_t sheaf_list_count(const sheaf_list *list);
SHEAF_API void *sheaf_list_item(const sheaf_list *list, size_t index);

typedef struct sheaf_error *sheaf_status;
#define SHEAF_OK ((sheaf_status)NULL)

typedef enum sheaf_code {
    SHEAF_SUCCESS,
    SHEAF_INVALID, /* bad input: a file, a program, an argument, an option */
    SHEAF_FAILED,  /* good input that could not be run to its end */
    SHEAF_NO_MEMORY,
    SHEAF_CANCELLED,
    SHEAF_DEADLINE_EXCEEDED,
    SHEAF_OVER_BUDGET, /* a call needed more memory than its context allows */
    SHEAF_BUSY,        /* refused for lack of room; the same request may succeed later */
    SHEAF_UNAVAILABLE, /* another process could not be reached, or was lost with what it held */
} sheaf_code;

/* Makes an error. A message starts in lower case, and names the place and the cause. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_fail(sheaf_code code, const char *format, ...)
    SHEAF_PRINTF(2, 3) __attribute__((returns_nonnull));

/* Takes `status`, and returns it with "PLACE: " before its message. SHEAF_OK passes through. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_annotate(sheaf_status status, const char *format, ...)
    SHEAF_PRINTF(2, 3);

SHEAF_API sheaf_code sheaf_status_code(sheaf_status status);
SHEAF_API const char *sheaf_status_message(sheaf_status status);

/* Returns from the calling function if `call` fails. */
#define SHEAF_TRY(call)                                                                            \
    do {                                                                                           \
        sheaf_status sheaf_tried = (call);                                                         \
        if (sheaf_tried)                                                                           \
            return sheaf_tried;                                                                    \
    } while (0)

#endif
