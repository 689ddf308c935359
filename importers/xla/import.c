/* Makes a function of a module's entry: as it is, through a leaf's bindings, or as a model. */
#include "importers/xla/import.h"

#include <string.h>

#include "importers/common/forward_pass.h"
#include "importers/xla/model.h"
#include "importers/xla/module.h"
#include "serialization/load.h"
#include "sheaf/xla.h"

/* Opens no function. `arguments` is a tuple of the entry's parameters, in their declared types. */
static sheaf_node *call_entry(sheaf_builder *builder, xla_module *module, sheaf_node *arguments) {
    sheaf_lowering call = {builder, &module->engine, "the entry", .node_name = ""};
    const xla_computation *entry = module->entry;
    sheaf_node **held = sheaf_builder_allocate(builder, entry->parameter_count + 1, sizeof *held);
    for (size_t i = 0; held && i < entry->parameter_count; i++)
        held[i] = sheaf_xla_cast(&call, sheaf_build_item(builder, arguments, i),
                                 entry->parameters[i]->held);
    sheaf_node *result = sheaf_xla_lower(&call, entry, false, entry->parameter_count, held);
    return sheaf_xla_cast(&call, result, entry->root->declared);
}

static const sheaf_type *parameters_type(sheaf_builder *builder, const xla_computation *entry) {
    const sheaf_type **types =
        sheaf_builder_allocate(builder, entry->parameter_count + 1, sizeof *types);
    for (size_t i = 0; types && i < entry->parameter_count; i++)
        types[i] = entry->parameters[i]->declared;
    return types ? sheaf_tuple_type(builder, entry->parameter_count, types) : NULL;
}

static sheaf_status import_bare(const void *bytes, size_t size, xla_module *module,
                                sheaf_computation **out) {
    sheaf_unsupported_list unsupported = {.page = "docs/xla.md"};
    SHEAF_TRY(sheaf_unsupported_finish(&unsupported,
                                       sheaf_xla_module_read(bytes, size, &unsupported, module)));
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_TRY(sheaf_builder_create(&builder));
    const sheaf_type *type =
        module->entry->parameter_count ? parameters_type(builder, module->entry) : NULL;
    sheaf_node *result = call_entry(builder, module, sheaf_build_parameter(builder, type));
    return sheaf_builder_finish(builder, sheaf_build_lambda(builder, result), out);
}

sheaf_status sheaf_computation_from_hlo(const void *bytes, size_t size, sheaf_computation **out) {
    SHEAF_SCOPED_WITH(sheaf_xla_module_clear) xla_module module = {0};
    SHEAF_SCOPED sheaf_computation *program = NULL;
    SHEAF_TRY(import_bare(bytes, size, &module, &program));
    SHEAF_TRY(sheaf_check_inlining(program));
    *out = SHEAF_TAKE(program);
    return SHEAF_OK;
}

/* JAX's `params['dense'].kernel[0]` becomes params/dense/kernel/0. */
static const char *path_of(sheaf_arena *arena, const xla_message *parameter) {
    const char *name = parameter->metadata && *parameter->metadata->op_name
                           ? parameter->metadata->op_name
                           : parameter->name;
    char *path = sheaf_arena_allocate(arena, strlen(name) + 1, 1);
    size_t length = 0;
    for (const char *at = name; path && *at && !(*at == '.' && name == parameter->name); at++) {
        bool separates = strchr("[./", *at);
        if (separates ? length && path[length - 1] != '/' : !strchr("]'\"\\", *at))
            path[length++] = *(separates ? "/" : at);
    }
    return path;
}

sheaf_status sheaf_import_module_as_model(const void *bytes, size_t size, sheaf_computation **out) {
    SHEAF_SCOPED_WITH(sheaf_xla_module_clear) xla_module module = {0};
    SHEAF_SCOPED sheaf_computation *function = NULL;
    SHEAF_TRY(import_bare(bytes, size, &module, &function));
    size_t count = module.entry->parameter_count;
    const char **paths = sheaf_arena_allocate(&module.arena, count + 1, sizeof *paths);
    for (size_t i = 0; paths && i < count; i++)
        if (!(paths[i] = path_of(&module.arena, module.entry->parameters[i]->message)))
            return sheaf_no_memory();
    return paths ? sheaf_forward_pass_from_function(function, paths, out) : sheaf_no_memory();
}

/* Leaves. A binding gives each tensor of a type its index among the module's, counted depth first.
 */

static sheaf_status read_binding(const Sheaf__Xla__Binding *binding, const sheaf_type *type,
                                 size_t limit, size_t *indices) {
    if (binding && binding->kind_case == SHEAF__XLA__BINDING__KIND_TENSOR &&
        type->kind == SHEAF_TENSOR) {
        *indices = (size_t)binding->tensor->index;
        return *indices < limit
                   ? SHEAF_OK
                   : sheaf_fail(SHEAF_INVALID,
                                "index %" PRId32 " is not among the module's %zu tensors",
                                binding->tensor->index, limit);
    }
    if (!binding && type->kind == SHEAF_STRUCT && !type->leaf_count)
        return SHEAF_OK;
    if (!binding || binding->kind_case != SHEAF__XLA__BINDING__KIND_STRUCT ||
        type->kind != SHEAF_STRUCT || binding->struct_->n_element != type->fields.count)
        return sheaf_fail(SHEAF_INVALID, "it does not fit %s", sheaf_label(type).text);
    for (size_t i = 0; i < type->fields.count; i++)
        SHEAF_TRY(read_binding(binding->struct_->element[i], type->fields.types[i], limit,
                               indices + type->fields.first_leaf[i]));
    return SHEAF_OK;
}

static size_t *read_indices(sheaf_builder *builder, const Sheaf__Xla__Binding *binding,
                            const sheaf_type *type, const sheaf_type *own, const char *what) {
    size_t *indices = sheaf_builder_allocate(builder, type->leaf_count + 1, sizeof *indices);
    if (indices && own)
        sheaf_builder_check(builder,
                            sheaf_annotate(read_binding(binding, type, own->leaf_count, indices),
                                           "the binding of the %s", what));
    return builder->status ? NULL : indices;
}

/* `parameter` is NULL if there is none. */
static sheaf_node *bind_parameters(sheaf_builder *builder, const Sheaf__Xla__Binding *binding,
                                   sheaf_node *parameter, const sheaf_type *own) {
    if (builder->status)
        return NULL;
    parameter = parameter ? parameter : sheaf_build_tuple(builder, 0, NULL);
    size_t *indices =
        parameter ? read_indices(builder, binding, parameter->type, own, "parameter") : NULL;
    sheaf_node **given = sheaf_build_leaves(builder, parameter);
    sheaf_node **bound = sheaf_builder_allocate(builder, own->leaf_count + 1, sizeof *bound);
    if (!indices || builder->status)
        return NULL;
    for (size_t i = 0; i < parameter->type->leaf_count; i++) {
        if (bound[indices[i]])
            return SHEAF_REFUSE(builder, "the module's parameter %zu is bound twice", indices[i]);
        bound[indices[i]] = given[i];
    }
    for (size_t i = 0; i < own->leaf_count; i++)
        if (!bound[i])
            return SHEAF_REFUSE(builder, "the module's parameter %zu is not bound", i);
    return sheaf_build_conformed(builder, sheaf_build_packed(builder, own, bound), own);
}

static sheaf_node *bind_result(sheaf_builder *builder, const Sheaf__Xla__Binding *binding,
                               sheaf_node *root, const sheaf_type *type) {
    size_t *indices = read_indices(builder, binding, type, sheaf_node_type(root), "result");
    sheaf_node **given = sheaf_build_leaves(builder, root);
    sheaf_node **bound = sheaf_builder_allocate(builder, type->leaf_count + 1, sizeof *bound);
    if (!indices || builder->status)
        return NULL;
    for (size_t i = 0; i < type->leaf_count; i++)
        bound[i] = given[indices[i]];
    return sheaf_build_conformed(builder, sheaf_build_packed(builder, type, bound), type);
}

sheaf_status sheaf_import_bound_module(const Sheaf__Xla *message, const sheaf_type *type,
                                       sheaf_unsupported_list *unsupported,
                                       sheaf_computation **out) {
    const Sheaf__Any *packed = message->hlo_module;
    const char *kind = packed ? strrchr(packed->type_url, '/') : NULL;
    if (type->kind != SHEAF_FUNCTION || !packed)
        return sheaf_fail(SHEAF_INVALID, "expected a module, and the type of a function");
    if (!kind || strcmp(kind, "/xla.HloModuleProto") != 0)
        return sheaf_unsupported("an XLA computation that holds \"%.100s\"", packed->type_url);
    SHEAF_SCOPED_WITH(sheaf_xla_module_clear) xla_module module = {0};
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_TRY(sheaf_xla_module_read(packed->value.data, packed->value.len, unsupported, &module));
    if (!module.entry)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_builder_create(&builder));
    const sheaf_type *own = parameters_type(builder, module.entry);
    sheaf_node *parameter = sheaf_build_parameter(builder, type->function.parameter);
    sheaf_node *root =
        call_entry(builder, &module, bind_parameters(builder, message->parameter, parameter, own));
    sheaf_node *result = bind_result(builder, message->result, root, type->function.result);
    return sheaf_builder_finish(builder, sheaf_build_lambda(builder, result), out);
}
