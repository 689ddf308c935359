/* `entropy:`: a new key from the system that runs this part of the program. Whatever follows the
 * colon is ignored. */
#ifndef SHEAF_EXECUTORS_DATA_ENTROPY_BACKEND_H
#define SHEAF_EXECUTORS_DATA_ENTROPY_BACKEND_H

#include "sheaf/runtime.h"

SHEAF_MUST_USE sheaf_status sheaf_add_entropy_backend(sheaf_runtime *runtime);

#endif
