#include "learning/programs/signature.h"

#include <string.h>

#define BLAME(routine, format, ...)                                                                \
    SHEAF_BLAME((routine)->builder, (routine)->program, "%s: " format, (routine)->role, __VA_ARGS__)

/* A lone parameter has its name only in the function's body, and only if that uses it. */
static const char *lone_name(sheaf_node *function) {
    function = sheaf_node_origin(function);
    const sheaf_computation *body =
        function->form == SHEAF_FORM_LAMBDA ? function->detail.body : NULL;
    for (size_t i = 0; body && i < body->count; i++)
        if (body->instructions[i].form == SHEAF_FORM_PARAMETER)
            return body->instructions[i].name;
    return NULL;
}

const sheaf_type *sheaf_user_routine_parameter(const sheaf_user_routine *routine,
                                               const char *name) {
    if (!routine->node)
        return NULL;
    const sheaf_type *all = sheaf_type_parameter(routine->node->type);
    const char *lone = lone_name(routine->node);
    return lone && !strcmp(lone, name) ? all : sheaf_field_type(all, name);
}

/* Takes `known`, which lists the names that would have done. */
static sheaf_node *refuse_name(const sheaf_user_routine *routine, const char *what,
                               const char *found, sheaf_text *known) {
    char *list;
    sheaf_status status = sheaf_text_finish(known, &list);
    if (status)
        return sheaf_builder_fail(routine->builder, status);
    BLAME(routine, "expected %s among %s; found %s", what, list, found);
    sheaf_release(list);
    return NULL;
}

static sheaf_node *offered(const sheaf_named_node *offers, const char *name) {
    for (; name && offers->name; offers++)
        if (!strcmp(offers->name, name))
            return offers->node;
    return NULL;
}

static sheaf_node *supply(const sheaf_user_routine *routine, const sheaf_named_node *offers,
                          const char *name, const sheaf_type *declared) {
    sheaf_node *node = offered(offers, name);
    if (!node) {
        sheaf_text known = {0};
        for (const sheaf_named_node *offer = offers; offer->name; offer++)
            sheaf_text_printf(&known, "%s%s", offer > offers ? ", " : "", offer->name);
        return refuse_name(routine, "parameters", name ? name : "one that is unnamed or never used",
                           &known);
    }
    if (!sheaf_type_accepts(declared, node->type))
        return BLAME(routine, "the parameter %s: expected %s, found %s", name,
                     sheaf_label(node->type).text, sheaf_label(declared).text);
    return node;
}

static sheaf_node *build_argument(const sheaf_user_routine *routine,
                                  const sheaf_named_node *offers) {
    const sheaf_type *all = sheaf_type_parameter(routine->node->type);
    const char *lone = lone_name(routine->node);
    bool has_several = false;
    for (const sheaf_named_node *offer = offers; offer->name; offer++) {
        if (!lone && sheaf_type_accepts(all, offer->node->type))
            return offer->node;
        has_several |= sheaf_field_type(all, offer->name) != NULL;
    }
    if (lone ? offered(offers, lone) || !has_several : !sheaf_type_count(all))
        return supply(routine, offers, lone, all);
    size_t count = all->fields.count;
    sheaf_node **fields = sheaf_builder_allocate(routine->builder, count, sizeof *fields);
    for (size_t i = 0; fields && i < count; i++)
        fields[i] = supply(routine, offers, sheaf_type_name(all, i), all->fields.types[i]);
    return sheaf_build_struct_with(routine->builder, count, all->fields.names, fields);
}

sheaf_node *sheaf_user_routine_call(const sheaf_user_routine *routine,
                                    const sheaf_named_node *offers) {
    if (sheaf_builder_status(routine->builder))
        return NULL;
    const sheaf_type *type = routine->node->type;
    if (type->kind != SHEAF_FUNCTION)
        return BLAME(routine, "expected a function, found %s", sheaf_label(type).text);
    return sheaf_build_call(routine->builder, routine->node,
                            type->function.parameter ? build_argument(routine, offers) : NULL);
}

static void fill(const sheaf_user_routine *routine, sheaf_result_slot *slot, sheaf_node *node) {
    if (!node || !slot->type)
        slot->node = node;
    else if (sheaf_type_accepts(slot->type, node->type))
        slot->node = sheaf_build_widened(routine->builder, node, slot->type);
    else
        BLAME(routine, "the result's %s: expected %s, found %s", slot->name,
              sheaf_label(slot->type).text, sheaf_label(node->type).text);
}

static void fill_by_name(const sheaf_user_routine *routine, sheaf_result_slot *slots,
                         const char *name, sheaf_node *node) {
    sheaf_text known = {0};
    for (sheaf_result_slot *slot = slots; name && slot->name; slot++)
        if (!strcmp(slot->name, name)) {
            fill(routine, slot, node);
            return;
        }
    for (const sheaf_result_slot *slot = slots; slot->name; slot++)
        sheaf_text_printf(&known, "%s%s", slot > slots ? ", " : "", slot->name);
    refuse_name(routine, "to be given fields", name ? name : "one without a name", &known);
}

static bool is_first_alone(const sheaf_type *result, const sheaf_result_slot *slots) {
    if (slots->type && sheaf_type_accepts(slots->type, result))
        return true;
    for (; slots->name; slots++)
        if (sheaf_field_type(result, slots->name))
            return false;
    return true;
}

bool sheaf_user_routine_unpack(const sheaf_user_routine *routine, sheaf_node *result,
                               sheaf_result_slot *slots) {
    if (sheaf_builder_status(routine->builder))
        return false;
    const sheaf_type *type = result->type;
    if (is_first_alone(type, slots))
        fill(routine, slots, result);
    else
        for (size_t i = 0; i < type->fields.count; i++)
            fill_by_name(routine, slots, sheaf_type_name(type, i),
                         sheaf_build_item(routine->builder, result, i));
    for (; slots->name; slots++)
        if (slots->required && !slots->node)
            BLAME(routine, "expected to be given the field %s, found %s", slots->name,
                  sheaf_label(type).text);
    return !sheaf_builder_status(routine->builder);
}

bool sheaf_program_unpack(sheaf_builder *builder, const sheaf_program *program,
                          const sheaf_definition *definitions, sheaf_result_slot *slots) {
    sheaf_user_routine whole = {builder, program, "the program", NULL};
    if (!sheaf_user_routine_unpack(&whole, sheaf_build_program(builder, program, definitions),
                                   slots))
        return false;
    if (slots->node->type->kind != SHEAF_FUNCTION)
        BLAME(&whole, "expected a function, or a struct with one as %s, found %s", slots->name,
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

bool sheaf_user_routine_check_tensors(const sheaf_user_routine *routine, const char *what,
                                      const sheaf_type *type) {
    if (type && !is_fixed(type, false))
        BLAME(routine, "%s: expected tensors of known sizes, found %s", what,
              sheaf_label(type).text);
    return !sheaf_builder_status(routine->builder);
}

bool sheaf_user_routine_check_metrics(const sheaf_user_routine *routine, const sheaf_type *type) {
    if (type && (type->kind != SHEAF_STRUCT || !is_fixed(type, true)))
        BLAME(routine, "metrics: expected a struct of named numbers of known sizes, found %s",
              sheaf_label(type).text);
    return !sheaf_builder_status(routine->builder);
}

sheaf_node *sheaf_user_routine_first_state(const sheaf_user_routine *routine, sheaf_node *start,
                                           sheaf_node *weights) {
    sheaf_builder *builder = routine->builder;
    const sheaf_type *type = sheaf_user_routine_parameter(routine, "state");
    if (!sheaf_user_routine_check_tensors(routine, "state", type))
        return NULL;
    if (!start)
        return type ? sheaf_build_zeros(builder, type) : sheaf_build_nothing(builder);
    if (!type)
        return BLAME(routine, "expected the parameter state, since there is a start; found %s",
                     sheaf_label(routine->node->type).text);
    sheaf_user_routine starter = {builder, routine->program, "start", start};
    if (start->type->kind == SHEAF_FUNCTION)
        start = sheaf_user_routine_call(&starter, (sheaf_named_node[]){{"weights", weights}, {0}});
    if (start && !sheaf_type_accepts(type, start->type))
        return BLAME(&starter, "expected %s, found %s", sheaf_label(type).text,
                     sheaf_label(start->type).text);
    return sheaf_build_widened(builder, start, type);
}
