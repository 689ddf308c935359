/* Loads a user's program, and matches its functions' parameters and results by name. */
#include "learning/programs/program.h"

#include <string.h>

#include "computations/scope.h"

static void destroy_program(void *object) {
    sheaf_program *program = object;
    sheaf_release(program->path);
    sheaf_release(program->name);
    sheaf_release(program->text);
}

static char *stem_of(const char *path) {
    const char *slash = strrchr(path, '/'), *start = slash ? slash + 1 : path;
    const char *dot = strrchr(start, '.');
    return sheaf_text_copy(start, dot && dot > start ? (size_t)(dot - start) : strlen(start));
}

static sheaf_status load(sheaf_program *program, const char *object) {
    sheaf_json file = sheaf_json_required(program->place, "program");
    if (sheaf_is_program(program->place) && json_object_get(program->place.value, "name"))
        return sheaf_json_fail(program->place, "expected either the \"name\" of a built-in part "
                                               "or a \"program\", found both");
    SHEAF_TRY(sheaf_json_job_object(program->place, object));
    SHEAF_TRY(sheaf_json_object(sheaf_json_nullable(program->place, "options"), NULL));
    SHEAF_TRY(sheaf_json_path(file, &program->path));
    if (!file.defaults) /* the text has none, and a pipe cannot be read twice */
        SHEAF_TRY(sheaf_json_annotate(file, sheaf_file_read(program->path, &program->text)));
    program->name = stem_of(program->path);
    return program->name ? SHEAF_OK : sheaf_no_memory();
}

sheaf_status sheaf_program_open_as(sheaf_json place, const char *object, sheaf_program **out) {
    if (!place.value && place.optional)
        return SHEAF_OK;
    SHEAF_SCOPED sheaf_program *program = sheaf_object_create(sizeof *program, destroy_program);
    if (!program)
        return sheaf_no_memory();
    program->place = place;
    SHEAF_TRY(load(program, object));
    *out = SHEAF_TAKE(program);
    return SHEAF_OK;
}

sheaf_node *sheaf_build_program(sheaf_builder *builder, const sheaf_program *program,
                                const sheaf_definition *definitions) {
    sheaf_part_source source = {.text = {program->text->data, program->text->size},
                                .file = program->path,
                                .definitions = definitions,
                                .options = sheaf_json_nullable(program->place, "options")};
    sheaf_node *node = NULL;
    sheaf_status status = sheaf_parse_part(builder, &source, &node);
    if (!status)
        return sheaf_build_let(builder, program->name, sheaf_build_materialized(builder, node));
    /* The builder may hold the same error already, but without its line. */
    sheaf_release(builder->status);
    builder->status = status;
    return NULL;
}

sheaf_node *sheaf_program_fail(sheaf_builder *builder, const sheaf_program *program,
                               sheaf_status status) {
    status = sheaf_annotate(status, "%s", program->path);
    return sheaf_builder_fail(builder, sheaf_json_annotate(program->place, status));
}

#define FAIL(function, format, ...)                                                                \
    SHEAF_PROGRAM_FAIL((function)->builder, (function)->program, "%s: " format, (function)->role,  \
                       __VA_ARGS__)

/* The name of a function's only parameter, or NULL. It is not in the function's type, but only in
 * its body, and only if the body uses it. */
static const char *lone_name(sheaf_node *node) {
    node = sheaf_node_origin(node);
    const sheaf_computation *body = node->form == SHEAF_FORM_LAMBDA ? node->detail.body : NULL;
    for (size_t i = 0; body && i < body->count; i++)
        if (body->instructions[i].form == SHEAF_FORM_PARAMETER)
            return body->instructions[i].name;
    return NULL;
}

const sheaf_type *sheaf_user_function_parameter(const sheaf_user_function *function,
                                                const char *name) {
    if (!function->node)
        return NULL;
    const sheaf_type *all = sheaf_type_parameter(function->node->type);
    const char *lone = lone_name(function->node);
    return lone && !strcmp(lone, name) ? all : sheaf_field_type(all, name);
}

/* Takes `known`, which lists the valid names. */
static sheaf_node *refuse_name(const sheaf_user_function *function, const char *what,
                               const char *found, sheaf_text *known) {
    SHEAF_SCOPED char *list = NULL;
    if (!sheaf_builder_check(function->builder, sheaf_text_finish(known, &list)))
        return NULL;
    return FAIL(function, "expected %s among %s; found %s", what, list, found);
}

static sheaf_node *find_available(const sheaf_named_node *available, const char *name) {
    for (; name && available->name; available++)
        if (!strcmp(available->name, name))
            return available->node;
    return NULL;
}

static sheaf_node *argument_for(const sheaf_user_function *function,
                                const sheaf_named_node *available, const char *name,
                                const sheaf_type *declared) {
    sheaf_node *node = find_available(available, name);
    if (!node) {
        sheaf_text known = {0};
        for (const sheaf_named_node *each = available; each->name; each++)
            sheaf_text_printf(&known, "%s%s", each > available ? ", " : "", each->name);
        return refuse_name(function, "parameters",
                           name ? name : "one that is unnamed or never used", &known);
    }
    if (!sheaf_type_accepts(declared, node->type))
        return FAIL(function, "the parameter %s: expected %s, found %s", name,
                    sheaf_label(node->type).text, sheaf_label(declared).text);
    return node;
}

static sheaf_node *build_argument(const sheaf_user_function *function,
                                  const sheaf_named_node *available) {
    const sheaf_type *all = sheaf_type_parameter(function->node->type);
    const char *lone = lone_name(function->node);
    bool has_several = false;
    for (const sheaf_named_node *each = available; each->name; each++) {
        if (!lone && sheaf_type_accepts(all, each->node->type))
            return each->node;
        has_several |= sheaf_field_type(all, each->name) != NULL;
    }
    if (lone ? find_available(available, lone) || !has_several : !sheaf_type_count(all))
        return argument_for(function, available, lone, all);
    size_t count = all->fields.count;
    sheaf_node **fields = sheaf_builder_allocate(function->builder, count, sizeof *fields);
    for (size_t i = 0; fields && i < count; i++)
        fields[i] =
            argument_for(function, available, sheaf_type_name(all, i), all->fields.types[i]);
    return sheaf_build_struct_with(function->builder, count, all->fields.names, fields);
}

sheaf_node *sheaf_user_function_call(const sheaf_user_function *function,
                                     const sheaf_named_node *available) {
    if (sheaf_builder_status(function->builder))
        return NULL;
    const sheaf_type *type = function->node->type;
    if (type->kind != SHEAF_FUNCTION)
        return FAIL(function, "expected a function, found %s", sheaf_label(type).text);
    return sheaf_build_call(function->builder, function->node,
                            type->function.parameter ? build_argument(function, available) : NULL);
}

static void fill(const sheaf_user_function *function, sheaf_result_slot *slot, sheaf_node *node) {
    if (!node || !slot->type)
        slot->node = node;
    else if (sheaf_type_accepts(slot->type, node->type))
        slot->node = sheaf_build_widened(function->builder, node, slot->type);
    else
        FAIL(function, "the result's %s: expected %s, found %s", slot->name,
             sheaf_label(slot->type).text, sheaf_label(node->type).text);
}

static void fill_by_name(const sheaf_user_function *function, sheaf_result_slot *slots,
                         const char *name, sheaf_node *node) {
    sheaf_text known = {0};
    for (sheaf_result_slot *slot = slots; name && slot->name; slot++)
        if (!strcmp(slot->name, name)) {
            fill(function, slot, node);
            return;
        }
    for (const sheaf_result_slot *slot = slots; slot->name; slot++)
        sheaf_text_printf(&known, "%s%s", slot > slots ? ", " : "", slot->name);
    refuse_name(function, "to be given fields", name ? name : "one without a name", &known);
}

static bool is_first_alone(const sheaf_type *result, const sheaf_result_slot *slots) {
    if (slots->type && sheaf_type_accepts(slots->type, result))
        return true;
    for (; slots->name; slots++)
        if (sheaf_field_type(result, slots->name))
            return false;
    return true;
}

bool sheaf_user_function_unpack(const sheaf_user_function *function, sheaf_node *result,
                                sheaf_result_slot *slots) {
    if (sheaf_builder_status(function->builder))
        return false;
    const sheaf_type *type = result->type;
    if (is_first_alone(type, slots))
        fill(function, slots, result);
    else
        for (size_t i = 0; i < type->fields.count; i++)
            fill_by_name(function, slots, sheaf_type_name(type, i),
                         sheaf_build_item(function->builder, result, i));
    for (; slots->name; slots++)
        if (slots->required && !slots->node)
            FAIL(function, "expected to be given the field %s, found %s", slots->name,
                 sheaf_label(type).text);
    return !sheaf_builder_status(function->builder);
}

bool sheaf_program_unpack(sheaf_builder *builder, const sheaf_program *program,
                          const sheaf_definition *definitions, sheaf_result_slot *slots) {
    sheaf_user_function whole = {builder, program, "the program", NULL};
    if (!sheaf_user_function_unpack(&whole, sheaf_build_program(builder, program, definitions),
                                    slots))
        return false;
    if (slots->node->type->kind != SHEAF_FUNCTION)
        FAIL(&whole, "expected a function, or a struct with one as %s, found %s", slots->name,
             sheaf_label(slots->node->type).text);
    return !sheaf_builder_status(builder);
}

static bool is_fixed(const sheaf_type *type, bool for_metrics) {
    bool fits = type->kind == SHEAF_STRUCT || type->kind == SHEAF_TENSOR;
    for (size_t i = 0; fits && type->kind == SHEAF_STRUCT && i < type->fields.count; i++)
        fits = (!for_metrics || sheaf_type_name(type, i)) &&
               is_fixed(type->fields.types[i], for_metrics);
    if (type->kind != SHEAF_TENSOR)
        return fits;
    for (size_t axis = 0; axis < type->tensor.rank; axis++)
        fits &= type->tensor.sizes[axis] != SHEAF_ANY_SIZE;
    return fits &&
           !(for_metrics && sheaf_dtype_in(type->tensor.dtype, SHEAF_STRINGS | SHEAF_COMPLEXES));
}

bool sheaf_user_function_check_tensors(const sheaf_user_function *function, const char *what,
                                       const sheaf_type *type) {
    if (type && !is_fixed(type, false))
        FAIL(function, "%s: expected tensors of known sizes, found %s", what,
             sheaf_label(type).text);
    return !sheaf_builder_status(function->builder);
}

bool sheaf_user_function_check_metrics(const sheaf_user_function *function,
                                       const sheaf_type *type) {
    if (type && (type->kind != SHEAF_STRUCT || !is_fixed(type, true)))
        FAIL(function, "metrics: expected a struct of named numbers of known sizes, found %s",
             sheaf_label(type).text);
    return !sheaf_builder_status(function->builder);
}

sheaf_node *sheaf_user_function_initial_state(const sheaf_user_function *function,
                                              sheaf_node *start, sheaf_node *weights) {
    sheaf_builder *builder = function->builder;
    const sheaf_type *type = sheaf_user_function_parameter(function, "state");
    if (!sheaf_user_function_check_tensors(function, "state", type))
        return NULL;
    if (!start)
        return type ? sheaf_build_zeros(builder, type) : sheaf_build_nothing(builder);
    if (!type)
        return FAIL(function, "expected the parameter state, since there is a start; found %s",
                    sheaf_label(function->node->type).text);
    sheaf_user_function starter = {builder, function->program, "start", start};
    if (start->type->kind == SHEAF_FUNCTION)
        start = sheaf_user_function_call(&starter, (sheaf_named_node[]){{"weights", weights}, {0}});
    if (start && !sheaf_type_accepts(type, start->type))
        return FAIL(&starter, "expected %s, found %s", sheaf_label(type).text,
                    sheaf_label(start->type).text);
    return sheaf_build_widened(builder, start, type);
}
