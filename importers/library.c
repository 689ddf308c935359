/* Lets a job, whose library does not link the importers, name an imported model. */
#include "computations/library.h"
#include "importers/xla/import.h"
#include "serialization/file.h"
#include "sheaf/xla.h"

static sheaf_status import_model(const char *path, sheaf_computation **out) {
    SHEAF_SCOPED sheaf_bytes *bytes = NULL;
    SHEAF_TRY(sheaf_file_read(path, &bytes));
    return sheaf_annotate(sheaf_import_module_as_model(bytes->data, bytes->size, out), "%s",
                          sheaf_file_label(path));
}

sheaf_status sheaf_library_with_importers(const sheaf_library *ops, sheaf_library **out) {
    return sheaf_library_with_importer(ops, import_model, out);
}
