/* A program from a file, in whichever form it has. */
#include "computations/builder.h"
#include "serialization/file.h"
#include "serialization/notation/parser.h"
#include "serialization/stored.h"
#include "sheaf/notation.h"

/* No expression of the notation starts with a brace. */
static bool is_json(const char *path, const sheaf_bytes *bytes) {
    sheaf_scanner scanner = sheaf_scanner_start(bytes->data, bytes->size);
    return sheaf_file_has_extension(path, ".json") ||
           (!sheaf_file_has_extension(path, ".sheaf") && sheaf_scanner_peek(&scanner) == '{');
}

static sheaf_status read_program(const sheaf_library *library, const char *path,
                                 sheaf_computation **out) {
    if (sheaf_file_has_extension(path, ".pb"))
        return sheaf_fail(SHEAF_INVALID,
                          "%s: TensorFlow Federated's serialized computations are not supported; "
                          "give a .sheaf or a .json program",
                          path);
    sheaf_bytes *bytes;
    SHEAF_TRY(sheaf_file_read(path, &bytes));
    const char *label = sheaf_file_label(path);
    sheaf_status status =
        is_json(path, bytes)
            ? sheaf_stored_read_computation(library, bytes->data, bytes->size, label, out)
            : sheaf_parse_program(library, bytes->data, bytes->size, label, out);
    sheaf_release(bytes);
    return status;
}

sheaf_status sheaf_computation_load_with(const sheaf_library *library, const char *path,
                                         sheaf_computation **out) {
    sheaf_computation *program = NULL, *resolved;
    SHEAF_TRY(read_program(library, path, &program));
    sheaf_status status = sheaf_resolve(program, &resolved);
    if (status) {
        sheaf_release(program);
        return sheaf_annotate(sheaf_recode(status, SHEAF_INVALID), "%s", sheaf_file_label(path));
    }
    sheaf_release(resolved);
    *out = program;
    return SHEAF_OK;
}

sheaf_status sheaf_computation_load(const char *path, sheaf_computation **out) {
    return sheaf_computation_load_with(NULL, path, out);
}
