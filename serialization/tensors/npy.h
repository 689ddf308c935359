/* NumPy's file of one array: see docs/values.md. */
#ifndef SHEAF_SERIALIZATION_TENSORS_NPY_H
#define SHEAF_SERIALIZATION_TENSORS_NPY_H

#include "values/value.h"

/* Whether `data` starts as such a file does. */
bool sheaf_npy_recognize(const void *data, size_t size);

/* The size of the file that starts with `data`, by its header; or SIZE_MAX if that does not say. */
size_t sheaf_npy_declared_size(const void *data, size_t size);

/* Fails unless a file of `total` bytes is as long as its header says. `data` is its start. */
SHEAF_MUST_USE sheaf_status sheaf_npy_check_size(const void *data, size_t size, size_t total);

/* If `owner` is not NULL, it is an object that keeps `data` alive and unchanged, and the tensor
 * may be a view of it. The caller adds the file's name to errors. */
SHEAF_MUST_USE sheaf_status sheaf_npy_read(const void *data, size_t size, const void *owner,
                                           sheaf_value **out);

#endif
