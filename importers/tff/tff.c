/* Programs that TensorFlow Federated serialized. */
#include "sheaf/tff.h"

#include "importers/tff/convert.h"
#include "serialization/computation_file.h"

sheaf_status sheaf_computation_from_tff(const void *bytes, size_t size, sheaf_computation **out) {
    Sheaf__Computation *message;
    sheaf_computation *program = NULL;
    SHEAF_TRY(sheaf_message_read(&sheaf__computation__descriptor, bytes, size, &message));
    sheaf_status status = sheaf_computation_from_proto(NULL, message, &program);
    sheaf_release(message);
    if (!status)
        status = sheaf_check_inlining(program);
    if (status)
        sheaf_release(program);
    else
        *out = program;
    return status;
}

/* A message starts with the key of its type, and a dtype's key is a byte that no text has. */
static bool is_message(const char *path, const sheaf_bytes *bytes) {
    if (sheaf_file_has_extension(path, ".pb"))
        return true;
    if (sheaf_file_has_extension(path, ".sheaf") || sheaf_file_has_extension(path, ".json"))
        return false;
    for (size_t i = 1; bytes->data[0] == '\n' && i < bytes->size; i++)
        if ((unsigned char)bytes->data[i] < '\t')
            return true;
    return false;
}

sheaf_status sheaf_computation_load_tff(const char *path, sheaf_computation **out) {
    sheaf_bytes *bytes;
    SHEAF_TRY(sheaf_file_read(path, &bytes));
    sheaf_status status =
        is_message(path, bytes)
            ? sheaf_annotate(sheaf_computation_from_tff(bytes->data, bytes->size, out), "%s",
                             sheaf_file_label(path))
            : sheaf_program_read(NULL, path, bytes, out);
    sheaf_release(bytes);
    return status;
}
