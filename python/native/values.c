/* Types and values. A tensor's elements are shared with NumPy in both directions. */
#include "python/native/native.h"

#include <stdatomic.h>

#include "sheaf/computation.h"
#include "sheaf/json.h"

/* Sheaf's hold on an array. A lane may be the last to let go, and it must not wait for the GIL. So
 * the buffer goes on a list, which a thread that has the GIL empties. */
typedef struct loan {
    Py_buffer buffer;
    struct loan *next;
} loan;

static _Atomic(loan *) returned;

void py_release_arrays(void) {
    for (loan *first = atomic_exchange(&returned, NULL), *next; first; first = next) {
        next = first->next;
        PyBuffer_Release(&first->buffer);
        free(first);
    }
}

static int release_arrays_when_idle(void *unused) {
    (void)unused;
    py_release_arrays();
    return 0;
}

static void return_loan(void *owner) {
    loan *self = *(loan **)owner, *first = atomic_load(&returned);
    do
        self->next = first;
    while (!atomic_compare_exchange_weak(&returned, &first, self));
    if (!first && Py_IsInitialized()) /* if Python's queue is full, the next call does it */
        (void)Py_AddPendingCall(release_arrays_when_idle, NULL);
}

static size_t read_sizes(const Py_buffer *buffer, int64_t sizes[static PyBUF_MAX_NDIM]) {
    for (int i = 0; i < buffer->ndim; i++)
        sizes[i] = buffer->shape[i];
    return (size_t)buffer->ndim;
}

FUNCTION(tensor) {
    PyObject *array;
    int dtype;
    ARGUMENTS("Oi", &array, &dtype);
    py_release_arrays();
    loan *self = malloc(sizeof *self);
    if (!self)
        return PyErr_NoMemory();
    if (PyObject_GetBuffer(array, &self->buffer, PyBUF_C_CONTIGUOUS)) {
        free(self);
        return NULL;
    }
    loan **owner = sheaf_object_create(sizeof(loan *), return_loan);
    if (!owner) {
        return_loan(&self);
        return PyErr_NoMemory();
    }
    *owner = self;
    int64_t sizes[PyBUF_MAX_NDIM];
    size_t rank = read_sizes(&self->buffer, sizes);
    sheaf_value *value;
    sheaf_status status =
        self->buffer.len ? sheaf_value_wrap(dtype, rank, sizes, self->buffer.buf, owner, &value)
                         : sheaf_value_tensor(dtype, rank, sizes, NULL, &value);
    sheaf_release(owner);
    return py_capsule(status, &value);
}

/* The array gives only the shape, and the list has the bytes of each element. */
FUNCTION(strings) {
    PyObject *array, *list;
    Py_buffer buffer;
    ARGUMENTS("OO!", &array, &PyList_Type, &list);
    if (PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES))
        return NULL;
    int64_t sizes[PyBUF_MAX_NDIM];
    size_t rank = read_sizes(&buffer, sizes);
    Py_ssize_t count = buffer.len / buffer.itemsize;
    PyBuffer_Release(&buffer);
    sheaf_string *items = calloc((size_t)count + 1, sizeof *items);
    if (!items)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0, size; i < count; i++) {
        PyObject *item = PyList_GetItem(list, i);
        if (!item || PyBytes_AsStringAndSize(item, (char **)&items[i].bytes, &size)) {
            free(items);
            return NULL;
        }
        items[i].size = (size_t)size;
    }
    sheaf_value *value;
    sheaf_status status = sheaf_value_tensor(SHEAF_STR, rank, sizes, items, &value);
    free(items);
    return py_capsule(status, &value);
}

static sheaf_status join(const sheaf_type *type, const char *const *names, size_t count,
                         sheaf_value *const *items, sheaf_value **out) {
    if (!type)
        return sheaf_value_struct(count, names, items, out);
    if (sheaf_type_kind(type) == SHEAF_SEQUENCE)
        return sheaf_value_sequence(sheaf_type_element(type), count, items, out);
    return sheaf_value_federated(sheaf_type_member(type), sheaf_type_placement(type), count, items,
                                 out);
}

/* A sequence or a federated value of a type; or without a type, a struct with these names. */
FUNCTION(collection) {
    sheaf_type *type;
    PyObject *item_list, *name_list, *result = NULL;
    ARGUMENTS("O&OO", py_object, &type, &item_list, &name_list);
    size_t count = 0, named = 0;
    sheaf_value **items = py_pointers(item_list, false, &count), *value;
    const char **names = items ? py_pointers(name_list, true, &named) : NULL;
    if (names)
        result =
            py_capsule(join(type, named == count ? names : NULL, count, items, &value), &value);
    sheaf_release(names);
    sheaf_release(items);
    return result;
}

FUNCTION(reference) {
    const char *uri;
    sheaf_type *type;
    sheaf_value *value;
    ARGUMENTS("sO&", &uri, py_object, &type);
    return py_capsule(sheaf_value_data(uri, type, &value), &value);
}

FUNCTION(function) {
    sheaf_computation *program;
    sheaf_value *value;
    ARGUMENTS("O&", py_object, &program);
    return py_capsule(sheaf_value_function(program, &value), &value);
}

FUNCTION(value_to_json) {
    sheaf_value *value;
    char *json;
    ARGUMENTS("O&", py_object, &value);
    return py_text(sheaf_value_to_json(value, NULL, &json), &json);
}

typedef struct elements {
    PyObject base;
    sheaf_value *tensor;
    Py_ssize_t size;
} elements;

static int lend_elements(PyObject *object, Py_buffer *buffer, int flags) {
    const elements *self = (elements *)object;
    const void *start = self->size ? sheaf_value_elements(self->tensor) : self;
    return PyBuffer_FillInfo(buffer, object, (void *)start, self->size, true, flags);
}

static void free_elements(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    sheaf_release(((elements *)object)->tensor);
    PyObject_Free(object);
    Py_DECREF(type);
}

PyType_Spec py_elements_spec = {
    .name = "sheaf._native.Elements",
    .basicsize = sizeof(elements),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = (PyType_Slot[]){{Py_bf_getbuffer, lend_elements}, {Py_tp_dealloc, free_elements}, {0}},
};

/* Takes both. Gives NULL for a list that is NULL, or an item that is. */
static PyObject *append(PyObject *list, PyObject *item) {
    if (list && (!item || PyList_Append(list, item)))
        Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

static PyObject *list_sizes(size_t rank, const int64_t *sizes) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < rank; i++)
        list = append(list, PyLong_FromLongLong(sizes[i]));
    return list;
}

static PyObject *read_elements(PyObject *module, const sheaf_value *tensor) {
    static const uint8_t widths[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
    size_t count = 1;
    for (size_t i = 0; i < sheaf_value_rank(tensor); i++)
        count *= (size_t)sheaf_value_sizes(tensor)[i];
    if (sheaf_value_dtype(tensor) == SHEAF_STR) {
        const sheaf_string *items = sheaf_value_elements(tensor);
        PyObject *list = PyList_New(0);
        for (size_t i = 0; list && i < count; i++)
            list = append(list, PyUnicode_DecodeUTF8(items[i].bytes, (Py_ssize_t)items[i].size,
                                                     "surrogateescape"));
        return list;
    }
    PyObject *type = PyObject_GetAttrString(module, "Elements");
    elements *self = type ? (elements *)PyType_GenericAlloc((PyTypeObject *)type, 0) : NULL;
    Py_XDECREF(type);
    if (self) {
        self->tensor = sheaf_retain(tensor);
        self->size = (Py_ssize_t)(count * widths[sheaf_value_dtype(tensor)]);
    }
    return (PyObject *)self;
}

static PyObject *share(const void *object) {
    void *retained = sheaf_retain(object);
    return py_capsule(SHEAF_OK, &retained);
}

/* One level of a value: its kind; then a tensor's dtype, sizes and elements, or else 0, the names
 * and the items. */
FUNCTION(open_value) {
    sheaf_value *value;
    ARGUMENTS("O&", py_object, &value);
    sheaf_kind kind = sheaf_value_kind(value);
    if (kind == SHEAF_TENSOR)
        return Py_BuildValue("iiNN", (int)kind, (int)sheaf_value_dtype(value),
                             list_sizes(sheaf_value_rank(value), sheaf_value_sizes(value)),
                             read_elements(module, value));
    PyObject *names = PyList_New(0), *items = PyList_New(0);
    for (size_t i = 0; names && items && i < sheaf_value_count(value); i++) {
        items = append(items, share(sheaf_value_item(value, i)));
        if (items && kind == SHEAF_STRUCT)
            names = append(names, py_string(sheaf_value_name(value, i)));
    }
    return Py_BuildValue("iiNN", (int)kind, 0, names, items);
}

FUNCTION(open_list) {
    sheaf_list *list;
    ARGUMENTS("O&", py_object, &list);
    PyObject *items = PyList_New(0);
    for (size_t i = 0; items && i < sheaf_list_count(list); i++)
        items = append(items, share(sheaf_list_item(list, i)));
    return items;
}

/* One level of a type: its kind, its dtype or placement, its sizes or names, and its parts. */
FUNCTION(open_type) {
    sheaf_type *type;
    ARGUMENTS("O&", py_object, &type);
    int kind = (int)sheaf_type_kind(type);
    if (kind == SHEAF_TENSOR)
        return Py_BuildValue("iiN[]", kind, (int)sheaf_type_dtype(type),
                             list_sizes(sheaf_type_rank(type), sheaf_type_sizes(type)));
    if (kind == SHEAF_SEQUENCE)
        return Py_BuildValue("ii[][N]", kind, 0, share(sheaf_type_element(type)));
    if (kind == SHEAF_FEDERATED)
        return Py_BuildValue("ii[][N]", kind, (int)sheaf_type_placement(type),
                             share(sheaf_type_member(type)));
    if (kind == SHEAF_FUNCTION)
        return Py_BuildValue("ii[][NN]", kind, 0, share(sheaf_type_parameter(type)),
                             share(sheaf_type_result(type)));
    PyObject *names = PyList_New(0), *fields = PyList_New(0);
    for (size_t i = 0; names && fields && i < sheaf_type_count(type); i++) {
        names = append(names, py_string(sheaf_type_name(type, i)));
        fields = names ? append(fields, share(sheaf_type_item(type, i))) : fields;
    }
    return Py_BuildValue("iiNN", kind, 0, names, fields);
}

FUNCTION(type_to_text) {
    sheaf_type *type;
    char *text;
    ARGUMENTS("O&", py_object, &type);
    return py_text(sheaf_type_to_text(type, &text), &text);
}

PyMethodDef py_value_functions[] = {ROW(tensor),
                                    ROW(strings),
                                    ROW(collection),
                                    ROW(reference),
                                    ROW(function),
                                    ROW(open_value),
                                    ROW(open_list),
                                    ROW(open_type),
                                    ROW(type_to_text),
                                    ROW(value_to_json),
                                    {0}};
