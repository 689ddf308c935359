/* Prefixes an error with the path at which it occurred. */
#include "values/path.h"

static void write_path(sheaf_text *text, const sheaf_path *path) {
    if (!path)
        return;
    write_path(text, path->parent);
    if (path->name)
        sheaf_text_printf(text, "%s%s", path->parent ? "." : "", path->name);
    else
        sheaf_text_printf(text, "[%zu]", path->index);
}

sheaf_status sheaf_annotate_path(sheaf_status status, const sheaf_path *path) {
    if (!status || !path)
        return status;
    sheaf_text text = {0};
    write_path(&text, path);
    SHEAF_SCOPED char *place = NULL;
    sheaf_status failure = sheaf_text_finish(&text, &place);
    if (failure) {
        sheaf_release(status);
        return failure;
    }
    return sheaf_annotate(status, "%s", place);
}
