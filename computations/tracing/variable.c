/* Variables, and the scopes that record them. */
#include <string.h>

#include "base/limits.h"
#include "computations/tracing/tracer.h"

typedef struct sheaf_variable_scope {
    struct sheaf_variable_scope *outer;
    const char *prefix; /* its name after those of the scopes around it; NULL if none has one */
    size_t first, depth;
} sheaf_variable_scope;

const char *sheaf_tracer_qualify(sheaf_tracer *tracer, const char *name) {
    if (!name || !*name) {
        SHEAF_REFUSE(tracer->builder, "a name is missing, or empty");
        return NULL;
    }
    const char *prefix = tracer->scope ? tracer->scope->prefix : NULL;
    size_t start = prefix ? strlen(prefix) + 1 : 0, size = strlen(name) + 1;
    char *whole = sheaf_builder_allocate(tracer->builder, start + size, 1);
    if (!whole)
        return NULL;
    if (prefix)
        *stpcpy(whole, prefix) = '/';
    memcpy(whole + start, name, size);
    return whole;
}

void sheaf_tracer_open_scope(sheaf_tracer *tracer, const char *name) {
    sheaf_variable_scope *outer = tracer->scope;
    if (outer && outer->depth == SHEAF_MAX_DEPTH)
        SHEAF_REFUSE(tracer->builder, "scopes are nested deeper than the limit of %d levels",
                     SHEAF_MAX_DEPTH);
    sheaf_variable_scope *scope = sheaf_builder_allocate(tracer->builder, 1, sizeof *scope);
    if (!scope)
        return;
    if (outer)
        *scope = *outer;
    if (name)
        scope->prefix = sheaf_tracer_qualify(tracer, name);
    scope->outer = outer;
    scope->first = tracer->variables.count;
    scope->depth++;
    tracer->scope = scope;
}

sheaf_variable *const *sheaf_tracer_close_scope(sheaf_tracer *tracer, size_t *count) {
    const sheaf_variable_scope *scope = tracer->scope;
    *count = 0;
    if (!scope) {
        SHEAF_REFUSE(tracer->builder, "there is no open scope to close");
        return NULL;
    }
    tracer->scope = scope->outer;
    size_t created = tracer->variables.count - scope->first;
    sheaf_variable **variables =
        sheaf_builder_allocate(tracer->builder, created, sizeof *variables);
    for (; variables && *count < created; ++*count)
        variables[*count] = tracer->variables.items[scope->first + *count];
    return variables;
}

static bool has_name(const void *variable, const void *name) {
    return !strcmp(((const sheaf_variable *)variable)->name, name);
}

sheaf_variable *sheaf_variable_named(const sheaf_tracer *tracer, const char *name) {
    return sheaf_index_find(&tracer->variables_by_name, sheaf_hash_name(name), has_name, name);
}

sheaf_status sheaf_variable_matches(const sheaf_variable *variable, sheaf_trainability kind,
                                    const sheaf_type *type) {
    static const char *const kinds[] = {"trainable", "non-trainable", "local"};
    const sheaf_type *own = sheaf_variable_type(variable);
    if (variable->kind == kind && sheaf_type_equal(own, type))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "variable \"%s\" cannot be both a %s %s and a %s %s",
                      variable->name, kinds[variable->kind], sheaf_label(own).text, kinds[kind],
                      sheaf_label(type).text);
}

static sheaf_node *set_current(sheaf_variable *variable, sheaf_node *value) {
    sheaf_mark *mark = sheaf_tracer_mark(variable->tracer, value);
    if (!mark)
        return NULL;
    mark->variable = variable;
    variable->current = mark->node;
    return mark->node;
}

static sheaf_variable *create(sheaf_tracer *tracer, const char *name, sheaf_trainability kind,
                              sheaf_node *initial) {
    sheaf_builder *builder = tracer->builder;
    if (initial->type->kind != SHEAF_TENSOR)
        SHEAF_REFUSE(builder, "variable \"%s\": expected a tensor, found %s", name,
                     sheaf_label(initial->type).text);
    sheaf_variable *variable = sheaf_builder_allocate(builder, 1, sizeof *variable);
    if (!variable || !sheaf_tracer_at_top(tracer, "create the variable", name))
        return NULL;
    *variable = (sheaf_variable){tracer, name, kind, .index = tracer->variables.count};
    variable->start = set_current(variable, initial);
    bool added = variable->start &&
                 sheaf_builder_check(builder, SHEAF_PUSH(&tracer->variables, variable)) &&
                 sheaf_builder_check(builder, sheaf_index_add(&tracer->variables_by_name,
                                                              sheaf_hash_name(name), variable));
    return added ? variable : NULL;
}

sheaf_variable *sheaf_tracer_variable(sheaf_tracer *tracer, const char *name,
                                      sheaf_trainability trainability, sheaf_node *initial) {
    sheaf_builder *builder = tracer->builder;
    name = sheaf_tracer_qualify(tracer, name);
    if (name && (unsigned)trainability > SHEAF_LOCAL)
        SHEAF_REFUSE(builder, "variable \"%s\": there is no trainability %d", name,
                     (int)trainability);
    initial = sheaf_build_materialized(builder, initial);
    if (!name || !initial)
        return NULL;
    sheaf_variable *known = sheaf_variable_named(tracer, name);
    if (!known)
        return create(tracer, name, trainability, initial);
    sheaf_status status = sheaf_variable_matches(known, trainability, initial->type);
    return sheaf_builder_check(builder, status) ? known : NULL;
}

const char *sheaf_variable_name(const sheaf_variable *variable) {
    return variable ? variable->name : NULL;
}

sheaf_type *sheaf_variable_type(const sheaf_variable *variable) {
    return variable ? variable->start->type : NULL;
}

sheaf_trainability sheaf_variable_trainability(const sheaf_variable *variable) {
    return variable ? variable->kind : SHEAF_NON_TRAINABLE;
}

sheaf_node *sheaf_variable_read(sheaf_variable *variable) {
    return variable && !variable->tracer->finished ? variable->current : NULL;
}

sheaf_node *sheaf_variable_assign(sheaf_variable *variable, sheaf_node *value) {
    if (!variable || variable->tracer->finished ||
        !sheaf_tracer_at_top(variable->tracer, "assign to", variable->name))
        return NULL;
    sheaf_builder *builder = variable->tracer->builder;
    const sheaf_type *type = sheaf_variable_type(variable);
    if (value && value->bare)
        value = sheaf_build_number_as(builder, *value->bare, type->tensor.dtype);
    value = sheaf_build_widened(builder, value, type);
    builder->status = sheaf_annotate(builder->status, "assigning to \"%s\"", variable->name);
    return set_current(variable, value);
}
