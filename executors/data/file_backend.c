/* `file:PATH`: JSON and .npy files beneath the data executor's root. */
#include <unistd.h>

#include "executors/data/backend.h"
#include "executors/data/root.h"
#include "serialization/load.h"

static sheaf_status read_beneath(const char *root, const char *path, sheaf_bytes **out) {
    int descriptor;
    SHEAF_TRY(sheaf_open_beneath(root, path, false, &descriptor));
    sheaf_status status = sheaf_file_read_descriptor(descriptor, "cannot read the file", out);
    close(descriptor);
    return status;
}

sheaf_future *sheaf_fetch_file(void *unused, const sheaf_fetch *fetch) {
    (void)unused;
    sheaf_bytes *bytes = NULL;
    SHEAF_TRY_ASYNC(read_beneath(fetch->root, fetch->path, &bytes));
    sheaf_value *value = NULL;
    sheaf_status status = sheaf_value_decode(bytes, fetch->path, fetch->type, &value);
    sheaf_release(bytes);
    return sheaf_future_of(sheaf_blame_type(status, fetch->type), value);
}

sheaf_status sheaf_add_file_backend(sheaf_runtime *runtime) {
    sheaf_backend_definition backend = {
        .size = sizeof backend, .scheme = "file", .blocks = true, .fetch = sheaf_fetch_file};
    return sheaf_runtime_add_backend(runtime, &backend);
}
