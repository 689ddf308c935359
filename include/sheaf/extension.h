/* Executors and data backends of the host's own. For tensor ops, see sheaf/library.h.
 *
 * A definition is copied when it is added, in place of any that had its name. Its name and its
 * `user_data` must last as long as the runtime. Any thread may add one, while calls run too. */
#ifndef SHEAF_EXTENSION_H
#define SHEAF_EXTENSION_H

#include "sheaf/executor.h"
#include "sheaf/runtime.h"

/* An object: one message to an executor.
 *
 * What a handle holds is its content: a value whose structs are in plain view, but whose other
 * leaves may mean something only to the executors below. Embedding turns a value into content,
 * calling turns content into content, and computing turns content into a value. */
typedef struct sheaf_request sheaf_request;

SHEAF_API sheaf_context *sheaf_request_context(const sheaf_request *request);

/* What is embedded, called or computed; and a call's argument, or NULL. */
SHEAF_API sheaf_value *sheaf_request_value(const sheaf_request *request);
SHEAF_API sheaf_value *sheaf_request_argument(const sheaf_request *request);

/* The executor's actor. A continuation that sheaf_future_then runs there may use its state. */
SHEAF_API sheaf_actor *sheaf_request_actor(const sheaf_request *request);

/* Makes the same kind of request of the rest of the stack, about `value` and `argument`. */
SHEAF_API sheaf_future *sheaf_request_forward(const sheaf_request *request,
                                              const sheaf_value *value,
                                              const sheaf_value *argument);

/* Forwards the request as it is, and settles only when its work has ended, in another process too.
 * Unless `milliseconds` is 0, the work then ends with SHEAF_DEADLINE_EXCEEDED. */
SHEAF_API sheaf_future *sheaf_request_attempt(const sheaf_request *request, uint64_t milliseconds);

/* Settles as `future` does, or with an error when the request is cancelled, its deadline passes or
 * the runtime ends. */
SHEAF_API sheaf_future *sheaf_request_guard(const sheaf_request *request, sheaf_future *future);

/* Whether it may be forwarded again, or its result be used again. A call may not if it can draw
 * fresh noise, which someone must count, or once its context has gone on without a client. */
SHEAF_API bool sheaf_request_may_repeat(const sheaf_request *request);

/* A uint8 vector that two requests to one entry of a stack share only if they ask the same, with
 * the same rights, of the same context state. Keep that state alive as long as the key. `*out` is
 * NULL if the key would pass `most` bytes, or the request involves `entropy:`, `memory:`, a host's
 * op, a lazy sequence or content that is elsewhere. The key holds the request's data. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_request_key(const sheaf_request *request, size_t most,
                                                        sheaf_value **out);

/* Calls `keep` with a copy of `content` to have after its call, which it borrows: that shares no
 * buffer, counts against no budget, and takes about `size` bytes. A lazy sequence is copied as it
 * is read, so pass `out` on in place of `content`; `keep` then runs on the lane of the first reader
 * to reach its end. It is not called if the copy would pass `most` bytes, or if the content has a
 * function, a reference or a part that is elsewhere. */
typedef void (*sheaf_content_keeper)(void *state, const sheaf_value *copy, size_t size);
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_content_copy(const sheaf_value *content, size_t most,
                                                         sheaf_content_keeper keep,
                                                         const void *state, sheaf_value **out);

/* An executor's entry in a stack file, borrowed until `configure` returns. Each reader leaves `out`
 * alone if the key is absent, and its error names the file and the place. */
typedef struct sheaf_entry sheaf_entry;

SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_entry_integer(const sheaf_entry *entry, const char *key,
                                                          int64_t least, int64_t most,
                                                          int64_t *out);
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_entry_real(const sheaf_entry *entry, const char *key,
                                                       double least, double most, double *out);

/* Each gives text to release. A path is written relative to the stack file. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_entry_text(const sheaf_entry *entry, const char *key,
                                                       char **out);
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_entry_path(const sheaf_entry *entry, const char *key,
                                                       char **out);

/* A SHEAF_INVALID error about the entry, or about its `key` unless that is NULL. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_entry_fail(const sheaf_entry *entry, const char *key,
                                                       const char *cause);

/* Runs on its actor, and must not block. Gives a future value, whose type is then checked. */
typedef sheaf_future *(*sheaf_executor_method)(void *state, const sheaf_request *request);

typedef struct sheaf_executor_definition {
    size_t size; /* sizeof(sheaf_executor_definition) */
    const char *name;
    void *user_data;

    /* Makes one instance's state, an object, from its entry in the stack file as a JSON object. A
     * client stack has an instance on every lane. Without it, the state is `user_data`, and the
     * entry may have no options. */
    sheaf_status (*create)(void *user_data, const char *entry, void **state);

    sheaf_executor_method embed, call, compute; /* each may be NULL, to forward the request */

    /* In place of `create`: makes one state that the entry's instances on all lanes share, so it
     * needs a lock if it changes. `*state` is released even after an error. Unless `keys` is NULL,
     * the entry may have only those; the list has "executor" in it, and ends in NULL. */
    sheaf_status (*configure)(void *user_data, const sheaf_entry *entry, void **state);
    const char *const *keys;

    /* In place of `embed`: is asked to embed each data reference in a value, on its own, before the
     * whole is forwarded. Those in a federated value are left to the client stacks. */
    sheaf_executor_method fetch;
} sheaf_executor_definition;

SHEAF_API SHEAF_MUST_USE sheaf_status
sheaf_runtime_add_executor(sheaf_runtime *runtime, const sheaf_executor_definition *definition);

/* Only Sheaf makes one. It is borrowed until the backend's function returns. */
typedef struct sheaf_fetch {
    const sheaf_context *context;
    const char *path; /* the URI after its scheme and colon */
    const char *root; /* the data executor's folder, absolute and free of links */
    const sheaf_type *type;
} sheaf_fetch;

typedef struct sheaf_backend_definition {
    size_t size; /* sizeof(sheaf_backend_definition) */
    const char *scheme;
    void *user_data;
    bool blocks; /* if so it is called on one of Sheaf's I/O threads, and else on a lane */

    /* A future value, which is then checked against the type. Many threads may call it at once. */
    sheaf_future *(*fetch)(void *user_data, const sheaf_fetch *fetch);
} sheaf_backend_definition;

SHEAF_API SHEAF_MUST_USE sheaf_status
sheaf_runtime_add_backend(sheaf_runtime *runtime, const sheaf_backend_definition *backend);

/* Has `cancel` called, once, if nobody waits for the fetch any more before its future settles: the
 * call was cancelled or is past its deadline, its pass has failed, or the runtime ends. It runs on
 * any thread, perhaps before this returns or just as the future settles, and must not block. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_fetch_on_cancel(const sheaf_fetch *fetch,
                                                            void (*cancel)(void *state),
                                                            const void *state);

/* A sequence that a backend reads as it is needed, a few elements ahead of its reader. It has one
 * of `next` and `read`. With `next`, the cursor is opened, read and released on the I/O threads,
 * and may block. With `read`, nothing may block. A cursor has one read in progress at a time. */
typedef struct sheaf_stream_definition {
    size_t size;        /* sizeof(sheaf_stream_definition) */
    const void *source; /* an object, which is retained; or NULL */

    /* Makes a cursor, an object, at the start. Each reader of the sequence gets its own. That of a
     * client's first reader may be opened ahead of it, even if none comes. */
    sheaf_status (*open)(void *source, const sheaf_context *context, void **cursor);

    /* Gives the next element, or leaves `*element` NULL at the end. */
    sheaf_status (*next)(void *cursor, sheaf_value **element);

    /* The future next element, which is NULL at the end. Called on a lane, like `open`. Sheaf may
     * release the cursor before that future settles. */
    sheaf_future *(*read)(void *cursor);

    /* May be NULL. Called once if the reader leaves while a read is in progress, or is just about
     * to begin or end. It runs on any thread, before the cursor is released, and must not block. */
    void (*cancel)(void *cursor);

    /* May be NULL. Whether a cursor may be opened ahead now; false keeps the last connections to a
     * database for the readers that are waiting. Called on a lane. */
    bool (*has_room)(void *source);
} sheaf_stream_definition;

/* The sequence for `fetch`, whose type must be a sequence's. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_fetch_stream(const sheaf_fetch *fetch,
                                                         const sheaf_stream_definition *definition,
                                                         sheaf_value **out);

#endif
