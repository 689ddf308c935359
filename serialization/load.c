/* Loads a program or a value from a file, in whichever format the file has. */
#include "serialization/load.h"

#include "computations/builder.h"
#include "serialization/charset.h"
#include "serialization/json/stored.h"
#include "serialization/json/value_json.h"
#include "serialization/notation/parser.h"
#include "serialization/notation/part.h"
#include "serialization/tensors/npy.h"
#include "sheaf/json.h"
#include "sheaf/notation.h"

/* No expression of the notation starts with a brace. */
static bool is_json(const char *path, const sheaf_bytes *bytes) {
    sheaf_scanner scanner = sheaf_scanner_start(bytes->data, bytes->size);
    return sheaf_file_has_extension(path, ".json") ||
           (!sheaf_file_has_extension(path, ".sheaf") && sheaf_scanner_peek(&scanner) == '{');
}

sheaf_status sheaf_check_inlining(const sheaf_computation *program) {
    SHEAF_SCOPED sheaf_computation *resolved = NULL;
    sheaf_status status = sheaf_resolve(program, &resolved);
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
    const char *label = sheaf_file_label(path);
    SHEAF_SCOPED sheaf_bytes *text = NULL;
    SHEAF_SCOPED sheaf_computation *program = NULL;
    SHEAF_TRY(sheaf_text_decode(bytes, label, &text));
    SHEAF_TRY((is_json(path, text) ? read_stored : read_text)(library, text, label, &program));
    *out = SHEAF_TAKE(program);
    return SHEAF_OK;
}

sheaf_status sheaf_computation_load_with(const sheaf_library *library, const char *path,
                                         sheaf_computation **out) {
    if (sheaf_file_has_extension(path, ".pb"))
        return sheaf_fail(SHEAF_INVALID,
                          "%s: TensorFlow Federated's computations and XLA's modules are read by "
                          "sheaf_computation_load_tff, in libsheaf-remote",
                          path);
    SHEAF_SCOPED sheaf_bytes *bytes = NULL;
    SHEAF_TRY(sheaf_file_read(path, &bytes));
    return sheaf_program_read(library, path, bytes, out);
}

sheaf_status sheaf_computation_load(const char *path, sheaf_computation **out) {
    return sheaf_computation_load_with(NULL, path, out);
}

sheaf_status sheaf_program_load(const char *path, sheaf_json options, sheaf_computation **out) {
    if (!options.value)
        return sheaf_computation_load_with(options.library, path, out);
    const char *label = sheaf_file_label(path);
    SHEAF_SCOPED sheaf_bytes *bytes = NULL;
    SHEAF_SCOPED sheaf_bytes *text = NULL;
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_SCOPED sheaf_computation *program = NULL;
    SHEAF_TRY(sheaf_file_read(path, &bytes));
    SHEAF_TRY(sheaf_text_decode(bytes, label, &text));
    if (is_json(path, text))
        return sheaf_fail(SHEAF_INVALID, "%s: only a program in the notation takes options", label);
    SHEAF_TRY(sheaf_builder_create(&builder));
    sheaf_node *result = NULL;
    sheaf_part_source source = {{text->data, text->size}, label, &(sheaf_definition){0}, options};
    SHEAF_TRY(sheaf_parse_part(builder, &source, &result));
    SHEAF_TRY(sheaf_annotate(sheaf_builder_finish(builder, result, &program), "%s", label));
    SHEAF_TRY(sheaf_annotate(sheaf_check_inlining(program), "%s", label));
    *out = SHEAF_TAKE(program);
    return SHEAF_OK;
}

static sheaf_status read_to_end(sheaf_scanner *scanner, const sheaf_type *type, sheaf_value **out) {
    sheaf_value *value;
    SHEAF_TRY(sheaf_value_read_json(scanner, type, true, &value));
    bool ended = sheaf_scanner_peek(scanner) == SHEAF_END_OF_TEXT;
    return sheaf_value_finish(
        value, ended ? SHEAF_OK : sheaf_scanner_expected(scanner, "nothing after the value"), out);
}

static sheaf_status decode_json(const char *text, size_t size, const char *label,
                                const sheaf_type *type, sheaf_value **out) {
    sheaf_scanner scanner = sheaf_scanner_start(text, size);
    return sheaf_scanner_locate(&scanner, label, read_to_end(&scanner, type, out));
}

sheaf_status sheaf_value_from_json(const char *text, size_t size, const sheaf_type *type,
                                   sheaf_value **out) {
    return decode_json(text, size, NULL, type, out);
}

/* A tensor also serves as the one member of a federated value. */
static sheaf_status decode_npy(const sheaf_bytes *bytes, const sheaf_type *type,
                               sheaf_value **out) {
    SHEAF_SCOPED sheaf_value *tensor = NULL;
    SHEAF_TRY(sheaf_npy_read(bytes->data, bytes->size, bytes, &tensor));
    if (type->kind == SHEAF_FEDERATED && type->federated.placement != SHEAF_AT_CLIENTS) {
        SHEAF_TRY(sheaf_value_check(tensor, type->federated.member));
        return sheaf_value_federated(type->federated.member, type->federated.placement, 1, &tensor,
                                     out);
    }
    SHEAF_TRY(sheaf_value_check(tensor, type));
    *out = SHEAF_TAKE(tensor);
    return SHEAF_OK;
}

sheaf_status sheaf_value_decode(const sheaf_bytes *bytes, const char *label, const sheaf_type *type,
                                sheaf_value **out) {
    if (sheaf_file_has_extension(label, ".npy") || sheaf_npy_recognize(bytes->data, bytes->size))
        return sheaf_annotate(decode_npy(bytes, type, out), "%s", label);
    SHEAF_SCOPED sheaf_bytes *text = NULL;
    SHEAF_TRY(sheaf_text_decode(bytes, label, &text));
    return decode_json(text->data, text->size, label, type, out);
}

sheaf_status sheaf_value_load(const char *path, const sheaf_type *type, sheaf_value **out) {
    SHEAF_SCOPED sheaf_bytes *bytes = NULL;
    SHEAF_TRY(sheaf_file_read(path, &bytes));
    return sheaf_value_decode(bytes, sheaf_file_label(path), type, out);
}
