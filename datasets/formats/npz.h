/* NumPy's archive of named arrays: a ZIP file of npy files, stored or deflated. */
#ifndef SHEAF_DATASETS_FORMATS_NPZ_H
#define SHEAF_DATASETS_FORMATS_NPZ_H

#include "datasets/formats/input_stream.h"
#include "sheaf/value.h"

/* An object that belongs to one reader. Its errors leave naming the file to that reader. */
typedef struct sheaf_npz sheaf_npz;

SHEAF_MUST_USE sheaf_status sheaf_npz_open(sheaf_location location, sheaf_npz **out);

bool sheaf_npz_has(const sheaf_npz *npz, const char *name);
SHEAF_MUST_USE sheaf_status sheaf_npz_read(sheaf_npz *npz, const char *name, sheaf_value **out);

#endif
