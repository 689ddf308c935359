/* `file:PATH?OPTION=VALUE&...#CLIENT`: a data file as whatever type a program asks of it. */
#ifndef SHEAF_DATASETS_REMOTE_FILE_URI_H
#define SHEAF_DATASETS_REMOTE_FILE_URI_H

#include "datasets/remote/cache.h"
#include "sheaf/extension.h"

/* False for the JSON values and lone tensors that `file:` reads in any runtime. */
bool sheaf_is_data_file(const sheaf_fetch *fetch);

/* Blocks. */
SHEAF_MUST_USE sheaf_status sheaf_read_data_file(const sheaf_fetch *fetch, sheaf_cache *cache,
                                                 sheaf_value **out);

#endif
