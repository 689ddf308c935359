#include "executors/references.h"

#include "computations/closure.h"
#include "executors/composing/child_uri.h"
#include "executors/items.h"
#include "serialization/json/body_table.h"
#include "values/reference.h"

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
    sheaf_body_table bodies = {0};
    sheaf_status status = sheaf_body_table_fill(&bodies, program);
    for (size_t i = 0; i < bodies.entries.count && !status; i++)
        status = visit_body(bodies.entries.items[i]->body, visit, state);
    sheaf_body_table_clear(&bodies);
    return status;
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
