/* The dtypes in which a model takes an example's numbers, and the one tensor that can hold them. */
#ifndef SHEAF_DATASETS_INPUT_DTYPES_H
#define SHEAF_DATASETS_INPUT_DTYPES_H

#include "values/dtype.h"

/* An object: runs of numbers, in turn. NULL stands for a model that takes only float32. */
typedef struct sheaf_input_dtypes {
    size_t count;
    struct {
        sheaf_dtype dtype;
        size_t length;
    } runs[];
} sheaf_input_dtypes;

/* With runs that the caller fills; or NULL if there is no memory. */
sheaf_input_dtypes *sheaf_input_dtypes_create(size_t count);

/* Whether any run has a dtype of these families. */
bool sheaf_input_dtypes_have(const sheaf_input_dtypes *dtypes, unsigned families);

/* The dtype of a batch that was read from text or encoded: float32 if that holds every input
 * exactly, or else the inputs' only dtype, or else float64. */
sheaf_dtype sheaf_stored_dtype(const sheaf_input_dtypes *dtypes);

/* A 64-bit integer that is stored as float64 leaves these low bits to a column of its own. Such
 * columns follow the example's others, in order. */
#define SHEAF_LOW_BITS 0x7ff

static inline bool sheaf_is_long_integer(sheaf_dtype dtype) {
    return dtype == SHEAF_INT64 || dtype == SHEAF_UINT64;
}

size_t sheaf_low_columns(const sheaf_input_dtypes *dtypes);

#endif
