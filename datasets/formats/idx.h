/* IDX, the format of MNIST: two zero bytes, a dtype, a rank, 32-bit sizes, then the elements, all
 * big-endian. */
#ifndef SHEAF_DATASETS_FORMATS_IDX_H
#define SHEAF_DATASETS_FORMATS_IDX_H

#include "datasets/formats/input_stream.h"
#include "sheaf/value.h"

/* The tensor in a plain or gzipped file, in the dtype it was stored in. An error names `path`. */
SHEAF_MUST_USE sheaf_status sheaf_idx_load(const char *path, sheaf_value **out);

/* The same for what is left of an input. */
SHEAF_MUST_USE sheaf_status sheaf_idx_read(sheaf_input *input, sheaf_value **out);

#endif
