/* Waiting for a future: on a thread that a signal can wake, or in an event loop. No thread of
 * Sheaf's ever runs Python code. */
#include "python/native/native.h"

#include <semaphore.h>
#include <stdatomic.h>

#include "sheaf/inbox.h"

typedef struct pending {
    sheaf_future *future;
    atomic_bool is_settled;
    sem_t settled; /* unlike a condition variable's, its wait ends at a signal */
} pending;

static void destroy_pending(void *object) {
    pending *self = object;
    sheaf_release(self->future);
    sem_destroy(&self->settled);
}

static void note_settled(void *object) {
    pending *self = *(pending **)object;
    atomic_store(&self->is_settled, true);
    sem_post(&self->settled);
    sheaf_release(self);
}

static sheaf_future *pass_on(void *state, void *result) {
    (void)state;
    return sheaf_future_of(SHEAF_OK, sheaf_retain(result));
}

/* A continuation's state is released once the future has settled, whether with a result or not. */
PyObject *py_future(sheaf_future *future) {
    pending *self = sheaf_object_create(sizeof *self, destroy_pending);
    if (!self) {
        sheaf_release(future);
        return PyErr_NoMemory();
    }
    self->future = future;
    sem_init(&self->settled, false, 0);
    pending **notice = sheaf_object_create(sizeof(pending *), note_settled);
    if (!notice) {
        sheaf_release(self);
        return PyErr_NoMemory();
    }
    *notice = sheaf_retain(self);
    sheaf_release(sheaf_future_then(sheaf_retain(future), NULL, pass_on, notice));
    sheaf_release(notice);
    return py_capsule(SHEAF_OK, &self);
}

static sheaf_status sleep_until_settled(pending *self, long nanoseconds) {
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    end.tv_sec += (end.tv_nsec + nanoseconds) / 1000000000;
    end.tv_nsec = (end.tv_nsec + nanoseconds) % 1000000000;
    if (!sem_clockwait(&self->settled, CLOCK_MONOTONIC, &end))
        sem_post(&self->settled); /* for the next thread that waits */
    return SHEAF_OK;
}

/* Whether the future has settled, after a wait that a signal may cut short. */
FUNCTION(settles) {
    pending *self;
    double seconds;
    ARGUMENTS("O&d", py_object, &self, &seconds);
    if (seconds > 0 && !atomic_load(&self->is_settled))
        (void)WITHOUT_GIL(sleep_until_settled(self, (long)(seconds * 1e9)));
    return PyBool_FromLong(atomic_load(&self->is_settled));
}

/* Of a future that has settled. */
FUNCTION(outcome) {
    pending *self;
    void *result;
    ARGUMENTS("O&", py_object, &self);
    py_release_arrays();
    return py_capsule(sheaf_future_wait(sheaf_retain(self->future), &result), &result);
}

static void close_inbox(void *object) {
    sheaf_inbox_close(*(sheaf_inbox **)object);
}

/* An inbox that is closed with its capsule, and its descriptor. */
FUNCTION(inbox) {
    ARGUMENTS("");
    sheaf_inbox *made;
    sheaf_status status = sheaf_inbox_create(&made);
    if (status)
        return py_none(status);
    sheaf_inbox **holder = sheaf_object_create(sizeof(sheaf_inbox *), close_inbox);
    if (!holder) {
        sheaf_inbox_close(made);
        return PyErr_NoMemory();
    }
    *holder = made;
    int descriptor = sheaf_inbox_descriptor(made);
    return Py_BuildValue("Ni", py_capsule(SHEAF_OK, &holder), descriptor);
}

/* Only draining and closing lead here, and both hold the GIL. */
static void complete(void *entry, sheaf_status status, void *result) {
    (void)status, (void)result;
    if (PyList_Append(PyTuple_GetItem(entry, 0), PyTuple_GetItem(entry, 1)))
        PyErr_WriteUnraisable(entry);
    Py_DECREF(entry);
}

/* The first drain after the future has settled appends `token` to `list`. */
FUNCTION(watch) {
    sheaf_inbox **holder;
    pending *self;
    PyObject *list, *token;
    ARGUMENTS("O&O&O!O", py_object, &holder, py_object, &self, &PyList_Type, &list, &token);
    PyObject *entry = PyTuple_Pack(2, list, token);
    if (!entry)
        return NULL;
    sheaf_status status = sheaf_inbox_watch(*holder, sheaf_retain(self->future), complete, entry);
    if (status)
        Py_DECREF(entry);
    return py_none(status);
}

FUNCTION(drain) {
    sheaf_inbox **holder;
    ARGUMENTS("O&", py_object, &holder);
    sheaf_inbox_drain(*holder);
    return py_none(SHEAF_OK);
}

PyMethodDef py_future_functions[] = {ROW(settles), ROW(outcome), ROW(inbox),
                                     ROW(watch),   ROW(drain),   {0}};
