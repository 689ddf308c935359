/* An npy file starts with a magic string, a version, the length of a header, and the header as a
 * Python dict. */
#ifndef SHEAF_SERIALIZATION_TENSORS_NPY_HEADER_H
#define SHEAF_SERIALIZATION_TENSORS_NPY_HEADER_H

#include "values/value.h"

enum {
    SHEAF_NPY_CODE_POINT_SIZE = 4
};

typedef struct sheaf_npy_header {
    sheaf_dtype dtype;
    size_t item_size; /* in the file */
    bool big_endian, unicode, fortran_order;
    bool long_doubles; /* which are rounded to float64 */
    size_t rank;
    int64_t sizes[SHEAF_MAX_RANK];
    const char *items;
} sheaf_npy_header;

/* Fills `array`, which starts with no rank and no item size. */
SHEAF_MUST_USE sheaf_status sheaf_npy_read_header(const char *data, size_t size,
                                                  sheaf_npy_header *array);

#endif
