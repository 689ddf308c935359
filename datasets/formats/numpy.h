/* Reads NumPy's files: npy, which is one array, and npz, which is a ZIP archive of named ones. */
#ifndef SHEAF_DATASETS_FORMATS_NUMPY_H
#define SHEAF_DATASETS_FORMATS_NUMPY_H

#include "datasets/formats/input_stream.h"
#include "sheaf/value.h"

/* The array in an npy file. */
SHEAF_MUST_USE sheaf_status sheaf_npy_input_read(sheaf_input *input, sheaf_value **out);

/* An object that belongs to one reader. Its errors leave naming the file to that reader. */
typedef struct sheaf_npz sheaf_npz;

SHEAF_MUST_USE sheaf_status sheaf_npz_open(sheaf_location location, sheaf_npz **out);

bool sheaf_npz_has(const sheaf_npz *npz, const char *name);
SHEAF_MUST_USE sheaf_status sheaf_npz_read(sheaf_npz *npz, const char *name, sheaf_value **out);

#endif
