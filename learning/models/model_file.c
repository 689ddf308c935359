/* Reads and writes a model's safetensors file, and checks its version. */
#include "learning/models/model_file.h"

#include <string.h>

#include "serialization/tensors/safetensors.h"
#include "serialization/utf8.h"
#include "values/containers.h"

/* A file without a version counts as version 1, so that those of other programs open. A later Sheaf
 * writes a higher one only where this one would misread the file. */
static sheaf_status check_version(const sheaf_value *metadata) {
    sheaf_string version;
    if (!sheaf_scalar_field(metadata, "sheaf.version", SHEAF_STR, &version) ||
        (version.size == 1 && *version.bytes == '1'))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "its sheaf.version is %s, which needs a newer Sheaf: %s reads version 1",
                      sheaf_excerpt_of(version.bytes, version.size).text, SHEAF_VERSION);
}

/* The length that starts a safetensors file may begin as these do, but its high bytes are zeros. */
static bool is_of_pytorch(const char *bytes, size_t size) {
    if (size < 9 || (!memcmp(bytes + 4, "\0\0\0\0", 4) && bytes[8] == '{'))
        return false;
    return !memcmp(bytes, "PK\3\4", 4) || (bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5);
}

sheaf_status sheaf_model_file_parse(const void *bytes, size_t size, sheaf_value **metadata,
                                    sheaf_value **out) {
    size_t magic = strlen(SHEAF_CHECKPOINT_MAGIC);
    if (size >= magic && !memcmp(bytes, SHEAF_CHECKPOINT_MAGIC, magic))
        return sheaf_fail(SHEAF_INVALID,
                          "it is a checkpoint; name the model.safetensors beside it");
    sheaf_value *tensors;
    if (is_of_pytorch(bytes, size))
        return sheaf_fail(SHEAF_INVALID,
                          "it is a zip archive or a pickle, as PyTorch's .pt files are, and not a "
                          "safetensors file; save its tensors with safetensors.torch.save_file, "
                          "under the names and in the layouts that docs/models.md gives");
    SHEAF_TRY(sheaf_safetensors_read(bytes, size, metadata, &tensors));
    return sheaf_value_finish(tensors, check_version(*metadata), out);
}

sheaf_status sheaf_model_file_read(const char *path, sheaf_value **metadata, sheaf_value **out) {
    SHEAF_SCOPED sheaf_bytes *bytes = NULL;
    SHEAF_SCOPED sheaf_value *unwanted = NULL;
    SHEAF_TRY(sheaf_file_read(path, &bytes));
    return sheaf_annotate(
        sheaf_model_file_parse(bytes->data, bytes->size, metadata ? metadata : &unwanted, out),
        "%s", sheaf_file_label(path));
}

sheaf_status sheaf_model_file_write(sheaf_destination file, const sheaf_value *metadata,
                                    const sheaf_value *tensors) {
    SHEAF_SCOPED sheaf_bytes *bytes = NULL;
    SHEAF_TRY(sheaf_safetensors_write(tensors, metadata, &bytes));
    return sheaf_file_write(file, bytes->data, bytes->size);
}
