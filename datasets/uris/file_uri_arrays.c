/* Reads arrays into the fields of the type that a `file:` URI is fetched as. A number may change
 * its dtype, but only to one that it fits. */
#include <string.h>

#include "datasets/array_examples.h"
#include "datasets/formats/leaf.h"
#include "datasets/formats/numpy.h"
#include "datasets/formats/tensor_rows.h"
#include "datasets/uris/file_uri.h"

sheaf_status sheaf_typed_field_shape(sheaf_typed_field *field, const sheaf_value *stored) {
    size_t each = sheaf_shape_elements(&field->row), rows = sheaf_tensor_rows(stored);
    if (!stored->tensor.rank || (rows && sheaf_tensor_row_size(stored) != each))
        return sheaf_with_safe_message(
            sheaf_fail(SHEAF_INVALID, "expected rows of %s, found %s",
                       sheaf_tensor_label(field->dtype, field->row.rank, field->row.sizes).text,
                       sheaf_label_of_tensor(stored).text),
            "expected rows of %s",
            sheaf_tensor_label(field->dtype, field->row.rank, field->row.sizes).text);
    return sheaf_shape_view_rows(&field->row, stored, &field->rows);
}

static sheaf_status convert(const sheaf_value *stored, const sheaf_value *remainders,
                            sheaf_dtype dtype, sheaf_value **out) {
    if (stored->tensor.dtype == dtype) {
        *out = sheaf_retain(stored);
        return SHEAF_OK;
    }
    if (stored->tensor.count &&
        (sheaf_dtype_in(stored->tensor.dtype, SHEAF_STRINGS | SHEAF_COMPLEXES) ||
         !sheaf_dtype_in(dtype, SHEAF_NUMBERS | SHEAF_HALVES)))
        return sheaf_fail(SHEAF_INVALID, "expected %s, found %s", sheaf_dtypes[dtype].name,
                          sheaf_label_of_tensor(stored).text);
    SHEAF_TRY(sheaf_value_tensor(dtype, stored->tensor.rank, stored->tensor.sizes, NULL, out));
    char *elements = (*out)->tensor.elements;
    for (size_t i = 0; i < stored->tensor.count; i++)
        SHEAF_TRY(sheaf_annotate(sheaf_number_store(sheaf_number_at(stored, remainders, i), dtype,
                                                    elements + i * sheaf_dtypes[dtype].size),
                                 "element %zu", i));
    return SHEAF_OK;
}

static sheaf_status fill_field(sheaf_typed_field *field, const sheaf_value *stored,
                               const sheaf_value *remainders) {
    SHEAF_SCOPED sheaf_value *converted = NULL;
    sheaf_status status = convert(stored, remainders, field->dtype, &converted);
    if (!status && converted)
        status = sheaf_typed_field_shape(field, converted);
    return field->name ? sheaf_annotate(status, "%s", field->name) : status;
}

/* Fields without names are x and then y. */
static const char *array_name(const sheaf_typed_rows *rows, size_t index) {
    return rows->fields[index].name ? rows->fields[index].name
           : index == 0             ? "x"
           : index == 1             ? "y"
                                    : "";
}

sheaf_status sheaf_read_typed_npz(const sheaf_source *source, const char *root,
                                  const sheaf_client_file *file, sheaf_typed_rows *rows) {
    (void)source;
    SHEAF_SCOPED sheaf_npz *npz = NULL;
    SHEAF_SCOPED sheaf_value *owners = NULL;
    SHEAF_TRY(sheaf_npz_open((sheaf_location){root, file->path}, &npz));
    for (size_t i = 0; i < rows->count; i++) {
        SHEAF_SCOPED sheaf_value *stored = NULL;
        SHEAF_TRY(sheaf_npz_read(npz, array_name(rows, i), &stored));
        SHEAF_TRY(fill_field(&rows->fields[i], stored, NULL));
    }
    if (!sheaf_npz_has(npz, "client"))
        return SHEAF_OK;
    SHEAF_TRY(sheaf_npz_read(npz, "client", &owners));
    return sheaf_number_owners(owners, sheaf_tensor_rows(rows->fields[0].rows), &rows->clients,
                               &rows->owners);
}

sheaf_status sheaf_read_typed_array(const sheaf_source *source, const char *root,
                                    const sheaf_client_file *file, sheaf_typed_rows *rows) {
    if (rows->count != 1)
        return SHEAF_FAIL_SAFE(
            SHEAF_INVALID, "the file holds one array, but the type has %zu tensors", rows->count);
    SHEAF_SCOPED sheaf_value *stored = NULL;
    SHEAF_TRY(sheaf_source_read_array(source, (sheaf_location){root, file->path}, &stored));
    return fill_field(rows->fields, stored, NULL);
}

sheaf_status sheaf_read_typed_leaf(const sheaf_source *source, const char *root,
                                   const sheaf_client_file *user, sheaf_typed_rows *rows) {
    (void)source;
    sheaf_leaf_array arrays[2] = {0};
    for (size_t i = 0; i < rows->count; i++) {
        const char *name = array_name(rows, i);
        if (strcmp(name, "x") != 0 && strcmp(name, "y") != 0)
            return SHEAF_FAIL_SAFE(SHEAF_INVALID, "a user of LEAF has only the fields x and y");
        if (rows->fields[i].dtype != SHEAF_FLOAT32)
            arrays[*name == 'y'].precision = SHEAF_EXACT;
    }
    sheaf_status status = sheaf_leaf_read(root, user, &arrays[0], &arrays[1]);
    for (size_t i = 0; i < rows->count && !status; i++) {
        const sheaf_leaf_array *array = &arrays[*array_name(rows, i) == 'y'];
        status = fill_field(&rows->fields[i], array->values, array->remainders);
    }
    for (size_t i = 0; i < SHEAF_COUNT(arrays); i++) {
        sheaf_release(arrays[i].values);
        sheaf_release(arrays[i].remainders);
    }
    return status;
}
