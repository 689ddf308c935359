/* The conventions that every other header follows.
 *
 * Names. A function is sheaf_SUBJECT_WHAT, and takes its subject first; then a stack, a context,
 * its inputs, its options, and last its results. A count comes before its array, and a size after
 * its bytes. `_from_FORM` and `_to_FORM` convert in memory, and `_load` reads a file.
 *
 * Ownership. Everything Sheaf hands out is a counted object, text included. Arguments are borrowed:
 * the callee retains or copies what it keeps. An `out` parameter receives a new reference, and is
 * left alone on failure. An accessor's result is borrowed from the object it was read from. The
 * exceptions are statuses and futures, which the functions that build on them take. A pointer may
 * be NULL only where its header says so.
 *
 * Callbacks. A `state` is a counted object or NULL, which Sheaf retains while it needs it. A
 * `user_data` is any pointer, which Sheaf only passes back. A callback must return: no longjmp and
 * no C++ exception may leave it.
 *
 * Errors. A function that can fail returns a sheaf_status, which is SHEAF_OK or an error that the
 * caller owns. A function that finishes later returns a future, which settles with the status.
 *
 * Threads. Objects are immutable, and any thread may use them, unless their header says otherwise.
 * A function that "blocks", or that reads a file, is not for a lane or an event loop.
 *
 * Growth. A struct that the caller fills starts with `size`, which is set to its sizeof. Zero is
 * the default for the other fields. Later versions add fields at the end, and add members to enums.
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

/* The version of these headers, and that of the library which is running. */
#define SHEAF_VERSION "1.0.0"
SHEAF_API const char *sheaf_version(void);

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

/* An error is an object: release it, or hand it on. */
typedef struct sheaf_error *sheaf_status;
#define SHEAF_OK ((sheaf_status)NULL)

typedef enum sheaf_code {
    SHEAF_SUCCESS = 0,
    SHEAF_INVALID = 1, /* bad input: a file, a program, an argument, an option */
    SHEAF_FAILED = 2,  /* good input that could not be run to its end */
    SHEAF_NO_MEMORY = 3,
    SHEAF_CANCELLED = 4,
    SHEAF_DEADLINE_EXCEEDED = 5,
    SHEAF_OVER_BUDGET = 6, /* a call needed more memory than its context allows */
    SHEAF_BUSY = 7,        /* refused for lack of room; the same request may succeed later */
    SHEAF_UNAVAILABLE = 8, /* another process could not be reached, or was lost with what it held */
} sheaf_code;

/* Makes an error. A message starts in lower case, and names the place and the cause. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_fail(sheaf_code code, const char *format, ...)
    SHEAF_PRINTF(2, 3) __attribute__((returns_nonnull));

/* Takes `status`, and returns it with "PLACE: " before its message. SHEAF_OK passes through. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_annotate(sheaf_status status, const char *format, ...)
    SHEAF_PRINTF(2, 3);

/* Each accepts SHEAF_OK. A message is for people, and later versions may word it otherwise. */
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
