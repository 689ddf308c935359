/* The safetensors file of named tensors: see docs/values.md. Callers add its name to errors. */
#ifndef SHEAF_SERIALIZATION_TENSORS_SAFETENSORS_H
#define SHEAF_SERIALIZATION_TENSORS_SAFETENSORS_H

#include "serialization/file.h"
#include "values/value.h"

/* Gives a named struct of tensors, in the order of the header. `metadata` may be NULL; if not, it
 * gets a named struct of `str` scalars, which may be empty. */
SHEAF_MUST_USE sheaf_status sheaf_safetensors_read(const void *data, size_t size,
                                                   sheaf_value **metadata, sheaf_value **out);

/* The reverse; `metadata` may be NULL. The same values always give the same bytes. */
SHEAF_MUST_USE sheaf_status sheaf_safetensors_write(const sheaf_value *tensors,
                                                    const sheaf_value *metadata, sheaf_bytes **out);

/* Those bytes up to the first element. Tensors of one dtype follow them in order, without gaps. */
SHEAF_MUST_USE sheaf_status sheaf_safetensors_header(const sheaf_value *tensors,
                                                     const sheaf_value *metadata,
                                                     sheaf_bytes **out);

#endif
