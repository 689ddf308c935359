/* What the files of the extension module `sheaf._native` share. It has a function for each use
 * that the package makes of the public API, and python/sheaf/_native.pyi gives their types. */
#ifndef SHEAF_PYTHON_NATIVE_H
#define SHEAF_PYTHON_NATIVE_H

#define Py_LIMITED_API 0x030B0000 /* so that one wheel serves Python 3.11 and all later ones */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sheaf/future.h"
#include "sheaf/value.h"

/* The status of `call`, during which other Python threads run. */
#define WITHOUT_GIL(call)                                                                          \
    ({                                                                                             \
        PyThreadState *paused = PyEval_SaveThread();                                               \
        sheaf_status outcome = (call);                                                             \
        PyEval_RestoreThread(paused);                                                              \
        outcome;                                                                                   \
    })

/* Starts the definition of one of the module's functions, and gives its row of a table. */
#define FUNCTION(name)                                                                             \
    static PyObject *name(PyObject *module __attribute__((unused)), PyObject *args)
#define ROW(name)                                                                                  \
    { #name, name, METH_VARARGS, NULL }

/* Reads the arguments of a FUNCTION, or returns from it. */
#define ARGUMENTS(...)                                                                             \
    do {                                                                                           \
        if (!PyArg_ParseTuple(args, __VA_ARGS__))                                                  \
            return NULL;                                                                           \
    } while (0)

/* Python holds any of Sheaf's objects in a capsule, and NULL as None. This is the "O&" converter
 * that borrows the object. */
int py_object(PyObject *capsule, void *out);

/* Each takes `status`, and raises its error. Otherwise they give None; a capsule, which takes the
 * object that `out` points to; and a str, which does likewise. */
PyObject *py_none(sheaf_status status);
PyObject *py_capsule(sheaf_status status, void *out);
PyObject *py_text(sheaf_status status, char **out);

/* A str that keeps bytes which are not UTF-8, as Python does in a file's name. NULL gives None. */
PyObject *py_string(const char *text);

/* The items of a list, which they are borrowed from, as an object that holds an array of pointers:
 * to Sheaf's objects, or with `texts` to the UTF-8 of each str. NULL if it has raised an error. */
void *py_pointers(PyObject *list, bool texts, size_t *count);

/* Takes `future`, and gives a capsule that can be waited for. */
PyObject *py_future(sheaf_future *future);

/* Lets go of the arrays that Sheaf has finished with. */
void py_release_arrays(void);

/* The type whose instances lend a tensor's elements to NumPy. */
extern PyType_Spec py_elements_spec;

extern PyMethodDef py_value_functions[], py_stack_functions[], py_future_functions[],
    py_training_functions[];

#endif
