#include "executors/composing/child_uri.h"

#include <string.h>

#include "actors/future.h"
#include "executors/items.h"
#include "sheaf/extension.h"

#define SCHEME "child"

bool sheaf_child_of_uri(const char *uri, sheaf_string *name) {
    if (strncmp(uri, SCHEME ":", sizeof SCHEME) != 0)
        return false;
    *name = (sheaf_string){uri + sizeof SCHEME, strcspn(uri + sizeof SCHEME, "/")};
    return name->bytes[name->size];
}

const char *sheaf_uri_at_child(const char *uri) {
    for (sheaf_string name; sheaf_child_of_uri(uri, &name);)
        uri = name.bytes + name.size + 1;
    return uri;
}

sheaf_status sheaf_refer_to_child(const char *child, const char *uri, const sheaf_type *type,
                                  sheaf_value **out) {
    sheaf_text text = {0};
    char *whole;
    for (size_t length = 0; *child; child += length + (child[length] == '/')) {
        length = strcspn(child, "/");
        sheaf_text_printf(&text, SCHEME ":%.*s/", (int)length, child);
    }
    sheaf_text_put(&text, uri);
    SHEAF_TRY(sheaf_text_finish(&text, &whole));
    sheaf_status status = sheaf_value_data(whole, type, out);
    sheaf_release(whole);
    return status;
}

static sheaf_status arrive(void *unused, size_t index, sheaf_value *value, sheaf_value **out) {
    (void)unused;
    (void)index;
    return sheaf_strip_child_uris(value, out);
}

sheaf_status sheaf_strip_child_uris(const sheaf_value *member, sheaf_value **out) {
    sheaf_string name;
    if (member->kind == SHEAF_DATA && sheaf_child_of_uri(member->data.uri, &name))
        return sheaf_value_data(name.bytes + name.size + 1, member->data.type, out);
    if (member->kind != SHEAF_DATA && member->holds & SHEAF_HOLDS(SHEAF_DATA))
        return sheaf_map_items(member, NULL, arrive, NULL, out);
    *out = sheaf_retain(member);
    return SHEAF_OK;
}

static sheaf_future *refuse(void *unused, const sheaf_fetch *fetch) {
    (void)unused;
    (void)fetch;
    return sheaf_future_failed(SHEAF_FAIL_SAFE(
        SHEAF_INVALID, SCHEME ":NAME/URI can stand only in a client's member of an argument, on a "
                              "stack whose `composing` has a child of that name"));
}

sheaf_status sheaf_add_child_backend(sheaf_runtime *runtime) {
    sheaf_backend_definition backend = {.size = sizeof backend, .scheme = SCHEME, .fetch = refuse};
    return sheaf_runtime_add_backend(runtime, &backend);
}
