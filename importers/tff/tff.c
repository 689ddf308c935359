/* Loads programs that TensorFlow Federated serialized: the functions of sheaf/tff.h. */
#include "sheaf/tff.h"

#include "importers/onnx/onnx.h"
#include "importers/tff/convert.h"
#include "serialization/load.h"
#include "sheaf/xla.h"

sheaf_status sheaf_computation_from_tff(const void *bytes, size_t size, sheaf_computation **out) {
    SHEAF_SCOPED Sheaf__Computation *message = NULL;
    SHEAF_SCOPED sheaf_computation *program = NULL;
    SHEAF_TRY(sheaf_message_read(&sheaf__computation__descriptor, bytes, size, &message));
    SHEAF_TRY(sheaf_computation_from_proto(NULL, message, &program));
    sheaf_release(SHEAF_TAKE(message)); /* inlining needs memory of its own */
    SHEAF_TRY(sheaf_check_inlining(program));
    *out = SHEAF_TAKE(program);
    return SHEAF_OK;
}

/* A message starts with the tag of its type field, a newline, and has a dtype's tag later on, a
 * control character that no text has. */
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

static sheaf_status read_onnx(const char *path, const sheaf_bytes *bytes, sheaf_computation **out) {
    SHEAF_SCOPED sheaf_onnx *model = NULL;
    SHEAF_TRY(sheaf_onnx_read_file(path, bytes, &model));
    return sheaf_onnx_function(model, out);
}

static sheaf_status read_message(const sheaf_bytes *bytes, sheaf_computation **out) {
    sheaf_status status = sheaf_computation_from_tff(bytes->data, bytes->size, out);
    if (!status)
        return SHEAF_OK;
    SHEAF_SCOPED sheaf_computation *module = NULL;
    sheaf_release(sheaf_computation_from_hlo(bytes->data, bytes->size, &module));
    if (!module)
        return status;
    sheaf_release(status);
    return sheaf_fail(SHEAF_INVALID, "it is an XLA module, so its name must end in .hlo.pb");
}

sheaf_status sheaf_computation_load_tff_with(const sheaf_library *library, const char *path,
                                             sheaf_computation **out) {
    SHEAF_SCOPED sheaf_bytes *bytes = NULL;
    SHEAF_TRY(sheaf_file_read(path, &bytes));
    if (sheaf_file_has_extension(path, ".onnx"))
        return sheaf_annotate(read_onnx(path, bytes, out), "%s", path);
    if (!is_message(path, bytes))
        return sheaf_program_read(library, path, bytes, out);
    sheaf_status status = sheaf_file_has_extension(path, ".hlo.pb")
                              ? sheaf_computation_from_hlo(bytes->data, bytes->size, out)
                              : read_message(bytes, out);
    return sheaf_annotate(status, "%s", sheaf_file_label(path));
}

sheaf_status sheaf_computation_load_tff(const char *path, sheaf_computation **out) {
    return sheaf_computation_load_tff_with(NULL, path, out);
}
