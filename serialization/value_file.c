#include "serialization/value_file.h"

#include "serialization/charset.h"
#include "serialization/json/value_json.h"
#include "serialization/tensors/npy.h"
#include "sheaf/json.h"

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
    sheaf_value *tensor;
    SHEAF_TRY(sheaf_npy_read(bytes->data, bytes->size, bytes, &tensor));
    if (type->kind != SHEAF_FEDERATED || type->federated.placement == SHEAF_AT_CLIENTS)
        return sheaf_value_finish(tensor, sheaf_value_check(tensor, type), out);
    sheaf_status status = sheaf_value_check(tensor, type->federated.member);
    if (!status)
        status = sheaf_value_federated(type->federated.member, type->federated.placement, 1,
                                       &tensor, out);
    sheaf_release(tensor);
    return status;
}

sheaf_status sheaf_value_decode(const sheaf_bytes *bytes, const char *label, const sheaf_type *type,
                                sheaf_value **out) {
    if (sheaf_file_has_extension(label, ".npy") || sheaf_npy_recognize(bytes->data, bytes->size))
        return sheaf_annotate(decode_npy(bytes, type, out), "%s", label);
    sheaf_bytes *text;
    SHEAF_TRY(sheaf_text_decode(bytes, label, &text));
    sheaf_status status = decode_json(text->data, text->size, label, type, out);
    sheaf_release(text);
    return status;
}

sheaf_status sheaf_value_load(const char *path, const sheaf_type *type, sheaf_value **out) {
    sheaf_bytes *bytes;
    SHEAF_TRY(sheaf_file_read(path, &bytes));
    sheaf_status status = sheaf_value_decode(bytes, sheaf_file_label(path), type, out);
    sheaf_release(bytes);
    return status;
}
