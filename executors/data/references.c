/* Parses `child:` URIs, finds the data references in a program, and checks their schemes. */
#include "executors/data/references.h"

#include <string.h>

#include "computations/closure.h"
#include "serialization/json/body_table.h"
#include "values/containers.h"
#include "values/reference.h"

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
    SHEAF_SCOPED char *whole = NULL;
    for (size_t length = 0; *child; child += length + (child[length] == '/')) {
        length = strcspn(child, "/");
        sheaf_text_printf(&text, SCHEME ":%.*s/", (int)length, child);
    }
    sheaf_text_put(&text, uri);
    SHEAF_TRY(sheaf_text_finish(&text, &whole));
    return sheaf_value_data(whole, type, out);
}

static sheaf_status strip_item(void *unused, size_t index, sheaf_value *value, sheaf_value **out) {
    (void)unused;
    (void)index;
    return sheaf_strip_child_uris(value, out);
}

sheaf_status sheaf_strip_child_uris(const sheaf_value *member, sheaf_value **out) {
    sheaf_string name;
    if (member->kind == SHEAF_DATA && sheaf_child_of_uri(member->data.uri, &name))
        return sheaf_value_data(name.bytes + name.size + 1, member->data.type, out);
    if (member->kind != SHEAF_DATA && member->holds & SHEAF_HOLDS(SHEAF_DATA))
        return sheaf_map_items(member, NULL, strip_item, NULL, out);
    *out = sheaf_retain(member);
    return SHEAF_OK;
}

static sheaf_status visit_body(const sheaf_computation *body, sheaf_reference_visitor visit,
                               void *state) {
    for (size_t i = 0; i < body->count; i++)
        if (body->instructions[i].form == SHEAF_FORM_DATA)
            SHEAF_TRY(visit(state, body->instructions[i].detail.value));
    return SHEAF_OK;
}

sheaf_status sheaf_visit_references(const sheaf_computation *program, sheaf_reference_visitor visit,
                                    void *state) {
    if (!(program->needs & SHEAF_NEEDS_DATA))
        return SHEAF_OK;
    SHEAF_TRY(visit_body(program, visit, state));
    SHEAF_SCOPED_WITH(sheaf_body_table_clear) sheaf_body_table bodies = {0};
    SHEAF_TRY(sheaf_body_table_fill(&bodies, program));
    for (size_t i = 0; i < bodies.entries.count; i++)
        SHEAF_TRY(visit_body(bodies.entries.items[i]->body, visit, state));
    return SHEAF_OK;
}

bool sheaf_uri_reads_files(const char *uri) {
    return sheaf_uri_has_scheme(uri, "file") || sheaf_uri_has_scheme(uri, "examples");
}

static sheaf_status check_reference(void *context, const sheaf_value *reference) {
    if (!(reference->holds & SHEAF_HOLDS_PARSED))
        return SHEAF_OK;
    const char *uri = sheaf_uri_at_child(reference->data.uri);
    sheaf_string scheme = {uri, strcspn(uri, ":")};
    if ((!sheaf_uri_reads_files(uri) && !sheaf_uri_has_scheme(uri, "memory")) ||
        sheaf_context_lists_scheme(context, scheme))
        return SHEAF_OK;
    sheaf_status status = sheaf_context_expect_scheme(context, scheme);
    if (!status)
        status = sheaf_fail(SHEAF_INVALID,
                            "a reference that came from JSON is fetched only if the context's "
                            "`schemes` list \"%.*s\"",
                            (int)scheme.size, scheme.bytes);
    return sheaf_annotate(status, "%.200s", reference->data.uri);
}

sheaf_status sheaf_check_parsed_references(const sheaf_context *context, const sheaf_value *value) {
    if (!(value->holds & (SHEAF_HOLDS_PARSED | SHEAF_HOLDS(SHEAF_FUNCTION))))
        return SHEAF_OK;
    if (value->kind == SHEAF_DATA)
        return check_reference((void *)context, value);
    const sheaf_closure *closure = sheaf_closure_of(value);
    if (closure)
        return sheaf_visit_references(closure->body, check_reference, (void *)context);
    sheaf_items items = sheaf_items_of(value);
    for (size_t i = 0; i < items.count; i++)
        SHEAF_TRY(sheaf_check_parsed_references(context, items.values[i]));
    return SHEAF_OK;
}
