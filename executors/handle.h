/* What the library may know of a handle, beyond sheaf/executor.h. */
#ifndef SHEAF_EXECUTORS_HANDLE_H
#define SHEAF_EXECUTORS_HANDLE_H

#include "sheaf/executor.h"

/* Its future content, which settles when the work that makes it has ended. */
sheaf_future *sheaf_handle_content(const sheaf_handle *handle);

#endif
