#include "executors/data/entropy_backend.h"

#include "base/secret.h"
#include "executors/data/backend.h"
#include "executors/runtime/runtime.h"

static sheaf_future *fetch_key(void *unused, const sheaf_fetch *fetch) {
    (void)unused;
    const int64_t size = SHEAF_KEY_SIZE;
    if (!sheaf_type_accepts_tensor(fetch->type, SHEAF_UINT8, 1, &size))
        return sheaf_future_failed(sheaf_fail(SHEAF_INVALID, "a key has the type uint8[32], not %s",
                                              sheaf_label(fetch->type).text));
    uint8_t bytes[SHEAF_KEY_SIZE];
    SHEAF_TRY_ASYNC(sheaf_secret_key(bytes));
    sheaf_value *key = NULL;
    sheaf_status status = sheaf_value_tensor(SHEAF_UINT8, 1, &size, bytes, &key);
    return sheaf_future_of(status, key);
}

sheaf_status sheaf_add_entropy_backend(sheaf_runtime *runtime) {
    sheaf_backend_definition backend = {
        .size = sizeof backend, .scheme = "entropy", .fetch = fetch_key};
    return sheaf_runtime_add_backend(runtime, &backend);
}
