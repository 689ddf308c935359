#include "serialization/computation_file.h"

#include "computations/builder.h"
#include "serialization/charset.h"
#include "serialization/json/stored.h"
#include "serialization/notation/parser.h"
#include "sheaf/notation.h"

/* No expression of the notation starts with a brace. */
static bool is_json(const char *path, const sheaf_bytes *bytes) {
    sheaf_scanner scanner = sheaf_scanner_start(bytes->data, bytes->size);
    return sheaf_file_has_extension(path, ".json") ||
           (!sheaf_file_has_extension(path, ".sheaf") && sheaf_scanner_peek(&scanner) == '{');
}

sheaf_status sheaf_check_inlining(const sheaf_computation *program) {
    sheaf_computation *resolved = NULL;
    sheaf_status status = sheaf_resolve(program, &resolved);
    sheaf_release(resolved);
    return status ? sheaf_recode(status, SHEAF_INVALID) : SHEAF_OK;
}

static sheaf_status read_stored(const sheaf_library *library, const sheaf_bytes *bytes,
                                const char *label, sheaf_computation **program) {
    SHEAF_TRY(sheaf_stored_read_computation(library, bytes->data, bytes->size, label, program));
    return sheaf_annotate(sheaf_check_inlining(*program), "%s", label);
}

static sheaf_status read_text(const sheaf_library *library, const sheaf_bytes *bytes,
                              const char *label, sheaf_computation **program) {
    SHEAF_TRY(sheaf_parse_program(library, bytes->data, bytes->size, label, program));
    sheaf_status status = sheaf_check_inlining(*program);
    return status ? sheaf_locate_inlining_error(library, bytes->data, bytes->size, label, status)
                  : SHEAF_OK;
}

sheaf_status sheaf_program_read(const sheaf_library *library, const char *path,
                                const sheaf_bytes *bytes, sheaf_computation **out) {
    sheaf_computation *program = NULL;
    sheaf_bytes *text;
    SHEAF_TRY(sheaf_text_decode(bytes, sheaf_file_label(path), &text));
    sheaf_status status = (is_json(path, text) ? read_stored : read_text)(
        library, text, sheaf_file_label(path), &program);
    sheaf_release(text);
    if (status)
        sheaf_release(program);
    else
        *out = program;
    return status;
}

sheaf_status sheaf_computation_load_with(const sheaf_library *library, const char *path,
                                         sheaf_computation **out) {
    if (sheaf_file_has_extension(path, ".pb"))
        return sheaf_fail(SHEAF_INVALID,
                          "%s: TensorFlow Federated's computations are read by "
                          "sheaf_computation_load_tff, in libsheaf-remote",
                          path);
    sheaf_bytes *bytes;
    SHEAF_TRY(sheaf_file_read(path, &bytes));
    sheaf_status status = sheaf_program_read(library, path, bytes, out);
    sheaf_release(bytes);
    return status;
}

sheaf_status sheaf_computation_load(const char *path, sheaf_computation **out) {
    return sheaf_computation_load_with(NULL, path, out);
}
