/* The module itself, and how objects, text and errors pass between Sheaf and Python. */
#include "python/native/native.h"

static const char CAPSULE[] = "sheaf object";

int py_object(PyObject *capsule, void *out) {
    void *object = capsule == Py_None ? NULL : PyCapsule_GetPointer(capsule, CAPSULE);
    *(void **)out = object;
    return object || capsule == Py_None;
}

PyObject *py_string(const char *text) {
    if (!text)
        return Py_NewRef(Py_None);
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape");
}

PyObject *py_none(sheaf_status status) {
    if (!status)
        return Py_NewRef(Py_None);
    PyObject *errors = PyImport_ImportModule("sheaf._errors");
    PyObject *error =
        errors ? PyObject_CallMethod(errors, "from_status", "iN", (int)sheaf_status_code(status),
                                     py_string(sheaf_status_message(status)))
               : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(errors);
    sheaf_release(status);
    return NULL;
}

static void release_capsule(PyObject *capsule) {
    sheaf_release(PyCapsule_GetPointer(capsule, CAPSULE));
}

PyObject *py_capsule(sheaf_status status, void *out) {
    void *object = status ? NULL : *(void **)out;
    if (!object)
        return py_none(status);
    PyObject *capsule = PyCapsule_New(object, CAPSULE, release_capsule);
    if (!capsule)
        sheaf_release(object);
    return capsule;
}

PyObject *py_text(sheaf_status status, char **out) {
    if (status)
        return py_none(status);
    PyObject *text = py_string(*out);
    sheaf_release(*out);
    return text;
}

static bool read_pointer(PyObject *item, bool is_text, const void **out) {
    if (!is_text || item == Py_None)
        return py_object(item, out);
    return PyArg_Parse(item, "s", out);
}

void *py_pointers(PyObject *list, bool texts, size_t *count) {
    Py_ssize_t size = PyList_Size(list);
    if (size < 0)
        return NULL;
    const void **pointers = sheaf_object_create(((size_t)size + 1) * sizeof *pointers, NULL);
    if (!pointers)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < size; i++)
        if (!read_pointer(PyList_GetItem(list, i), texts, &pointers[i])) {
            sheaf_release(pointers);
            return NULL;
        }
    *count = (size_t)size;
    return pointers;
}

static int fill(PyObject *module) {
    PyObject *elements = PyType_FromSpec(&py_elements_spec);
    bool failed = !elements || PyModule_AddObjectRef(module, "Elements", elements) ||
                  PyModule_AddStringConstant(module, "version", sheaf_version()) ||
                  PyModule_AddFunctions(module, py_value_functions) ||
                  PyModule_AddFunctions(module, py_stack_functions) ||
                  PyModule_AddFunctions(module, py_future_functions) ||
                  PyModule_AddFunctions(module, py_training_functions);
    Py_XDECREF(elements);
    return failed ? -1 : 0;
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef_Slot slots[] = {{Py_mod_exec, fill}, {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "sheaf._native", .m_slots = slots};
    return PyModuleDef_Init(&definition);
}
