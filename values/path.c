#include "values/path.h"

void sheaf_path_write(sheaf_text *text, const sheaf_path *path) {
    if (!path)
        return;
    sheaf_path_write(text, path->parent);
    if (path->name)
        sheaf_text_printf(text, "%s%s", path->parent ? "." : "", path->name);
    else
        sheaf_text_printf(text, "[%zu]", path->index);
}

sheaf_status sheaf_annotate_path(sheaf_status status, const sheaf_path *path) {
    if (!status || !path)
        return status;
    sheaf_text text = {0};
    sheaf_path_write(&text, path);
    sheaf_text_printf(&text, ": %s", status->message);
    sheaf_code code = status->code;
    sheaf_release(status);
    return sheaf_text_fail(&text, code);
}
