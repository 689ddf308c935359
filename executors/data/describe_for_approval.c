/* Describes a data reference as JSON, for approval. */
#include "executors/data/describe_for_approval.h"

#include <string.h>

#include "executors/data/references.h"
#include "executors/runtime/runtime.h"
#include "serialization/json/text.h"
#include "sheaf/notation.h"
#include "values/value.h"

sheaf_status sheaf_runtime_add_describer(sheaf_runtime *runtime, const char *scheme,
                                         sheaf_describer describer) {
    SHEAF_SCOPED sheaf_describer *held = sheaf_object_create(sizeof *held, NULL);
    if (!held)
        return sheaf_no_memory();
    *held = describer;
    return sheaf_registry_put(&runtime->describers, scheme, held);
}

/* If the scheme has a describer, gives what that says and moves `end` back to the path. */
static sheaf_status describe_path(sheaf_runtime *runtime, const char *uri, const char **end,
                                  json_t **out) {
    uri = sheaf_uri_at_child(uri);
    sheaf_string scheme = {uri, strcspn(uri, ":")};
    SHEAF_SCOPED sheaf_describer *describer = NULL;
    if (uri[scheme.size])
        sheaf_release(sheaf_registry_find(&runtime->describers, "scheme", scheme, &describer));
    if (!describer)
        return SHEAF_OK;
    *end = uri + scheme.size + 1;
    return (*describer)(*end, out);
}

static sheaf_status to_text(const json_t *document, char **out) {
    sheaf_text text = {0};
    sheaf_text_json(&text, document, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    sheaf_text_put(&text, "\n");
    return sheaf_text_finish(&text, out);
}

sheaf_status sheaf_describe_reference(sheaf_runtime *runtime, const sheaf_value *reference,
                                      char **out) {
    const char *uri = reference->data.uri, *end = uri + strlen(uri);
    SHEAF_SCOPED char *type = NULL;
    json_auto_t *reads = NULL;
    json_error_t error;
    SHEAF_TRY(sheaf_type_to_text(reference->data.type, &type));
    SHEAF_TRY(describe_path(runtime, uri, &end, &reads));
    json_auto_t *document = json_pack_ex(&error, 0, "{s:s%, s:O*, s:s}", "uri", uri,
                                         (size_t)(end - uri), "reads", reads, "type", type);
    if (document)
        return to_text(document, out);
    if (json_error_code(&error) == json_error_invalid_utf8)
        return sheaf_fail(SHEAF_INVALID, "a URI that is not UTF-8 cannot be approved");
    return sheaf_no_memory();
}
