/* Types within a program. Unlike sheaf_type_to_text, these use aliases and may break across lines.
 */
#include <stdio.h>

#include "serialization/json/value_json.h"
#include "serialization/notation/printer.h"

enum {
    WIDEST_REPEATED = 24, /* characters, roughly, in a type that is repeated rather than named */
    WORD_WIDTH = 7        /* of a typical dtype or alias */
};

/* A suggested name for each of a program's types, by the number of its entry. */
typedef struct type_hints {
    sheaf_printer *printer;
    SHEAF_VECTOR(const char *) hints;
} type_hints;

static sheaf_status note_type(type_hints *self, const sheaf_type *type, const char *hint) {
    sheaf_type_entry *entry;
    SHEAF_TRY(sheaf_type_table_add(&self->printer->types, type, &entry));
    while (self->hints.count <= entry->number)
        SHEAF_TRY(SHEAF_PUSH(&self->hints, NULL));
    if (!self->hints.items[entry->number])
        self->hints.items[entry->number] = hint;
    return SHEAF_OK;
}

static sheaf_status note_instructions(type_hints *self, const sheaf_computation *body) {
    for (size_t i = 0; i < body->count; i++) {
        const sheaf_instruction *instruction = &body->instructions[i];
        sheaf_form form = instruction->form;
        if (form == SHEAF_FORM_LITERAL || form == SHEAF_FORM_DATA || form == SHEAF_FORM_WIDENING)
            SHEAF_TRY(note_type(self, instruction->type, NULL));
    }
    return SHEAF_OK;
}

static sheaf_status note_parameter(type_hints *self, const sheaf_computation *body) {
    const sheaf_type *type = body->type->function.parameter;
    if (!type)
        return SHEAF_OK;
    if (!sheaf_body_spreads_parameter(body))
        return note_type(self, type, sheaf_parameter_name(body));
    for (size_t i = 0; i < type->fields.count; i++)
        SHEAF_TRY(note_type(self, type->fields.types[i], sheaf_names_at(type->fields.names, i)));
    return SHEAF_OK;
}

/* A part that has no hint takes the name of its field, or else the hint of its whole. */
static void propagate_hints(type_hints *self) {
    for (size_t i = self->hints.count; i-- > 0;) {
        const sheaf_type_entry *entry = self->printer->types.entries.items[i];
        const sheaf_type *type = entry->type;
        for (size_t j = 0; j < entry->part_count; j++) {
            const char **hint = &self->hints.items[entry->parts[j]->number];
            if (!*hint)
                *hint = type->kind == SHEAF_STRUCT ? sheaf_names_at(type->fields.names, j)
                                                   : self->hints.items[i];
        }
    }
}

static size_t estimate_width(const sheaf_type_entry *entry, const size_t *widths) {
    const sheaf_type *type = entry->type;
    size_t width = type->kind == SHEAF_TENSOR ? WORD_WIDTH + 3 * type->tensor.rank : 0;
    for (size_t i = 0; i < entry->part_count; i++) {
        const char *name =
            type->kind == SHEAF_STRUCT ? sheaf_names_at(type->fields.names, i) : NULL;
        width += widths[entry->parts[i]->number] + (name ? strlen(name) : 0) + strlen(", ");
    }
    return width;
}

/* An alias starts with a capital, and so never hides a dtype. */
static sheaf_status name_alias(sheaf_printer *printer, const char *hint, const char **out) {
    char capitalized[40] = "Type";
    if (hint && *hint >= 'a' && *hint <= 'z')
        snprintf(capitalized, sizeof capitalized, "%c%s", *hint - 'a' + 'A', hint + 1);
    return sheaf_printer_new_name(printer, &printer->alias_names, capitalized, true, out);
}

static sheaf_status name_aliases(const type_hints *self) {
    sheaf_printer *printer = self->printer;
    size_t count = self->hints.count;
    size_t *widths = sheaf_arena_allocate(&printer->arena, count, sizeof *widths);
    printer->aliases = sheaf_arena_allocate(&printer->arena, count, sizeof *printer->aliases);
    if (!widths || !printer->aliases)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++) {
        const sheaf_type_entry *entry = printer->types.entries.items[i];
        widths[i] = estimate_width(entry, widths);
        if (entry->uses < 2 || widths[i] <= WIDEST_REPEATED || entry->type->kind == SHEAF_FEDERATED)
            continue;
        SHEAF_TRY(name_alias(printer, self->hints.items[i], &printer->aliases[i]));
        widths[i] = WORD_WIDTH;
    }
    return SHEAF_OK;
}

static sheaf_status choose_aliases(type_hints *self, const sheaf_computation *program) {
    const sheaf_body_table *bodies = &self->printer->bodies;
    for (size_t i = 0; i < bodies->entries.count; i++) {
        SHEAF_TRY(note_parameter(self, bodies->entries.items[i]->body));
        SHEAF_TRY(note_instructions(self, bodies->entries.items[i]->body));
    }
    SHEAF_TRY(note_instructions(self, program));
    propagate_hints(self);
    return name_aliases(self);
}

sheaf_status sheaf_choose_aliases(sheaf_printer *printer, const sheaf_computation *program) {
    type_hints self = {.printer = printer};
    sheaf_status status = choose_aliases(&self, program);
    sheaf_free(self.hints.items);
    return status;
}

sheaf_status sheaf_print_field_name(sheaf_printer *printer, const char *name) {
    if (sheaf_word_length(sheaf_string_of(name)) < strlen(name))
        return sheaf_string_write_json(&printer->draft, name, strlen(name));
    sheaf_text_put(&printer->draft, name);
    return SHEAF_OK;
}

sheaf_status sheaf_print_label(sheaf_printer *printer, const sheaf_names *names, size_t index) {
    const char *name = sheaf_names_at(names, index);
    sheaf_text_put(&printer->draft, index ? "," SHEAF_LINE : "");
    if (name) {
        SHEAF_TRY(sheaf_print_field_name(printer, name));
        sheaf_text_put(&printer->draft, "=");
    }
    return SHEAF_OK;
}

static sheaf_status print_struct(sheaf_printer *printer, const sheaf_type *type) {
    sheaf_text_put(&printer->draft, SHEAF_GROUP "<" SHEAF_SPLIT);
    for (size_t i = 0; i < type->fields.count; i++) {
        SHEAF_TRY(sheaf_print_label(printer, type->fields.names, i));
        SHEAF_TRY(sheaf_print_type(printer, type->fields.types[i]));
    }
    sheaf_text_put(&printer->draft, ">" SHEAF_END);
    return SHEAF_OK;
}

static sheaf_status print_between(sheaf_printer *printer, const char *before,
                                  const sheaf_type *type, const char *after) {
    sheaf_text_put(&printer->draft, before);
    if (type)
        SHEAF_TRY(sheaf_print_type(printer, type));
    sheaf_text_put(&printer->draft, after);
    return SHEAF_OK;
}

sheaf_status sheaf_print_definition(sheaf_printer *printer, const sheaf_type *type) {
    switch (type->kind) {
    case SHEAF_STRUCT:
        return print_struct(printer, type);
    case SHEAF_SEQUENCE:
        return print_between(printer, "", type->element, "*");
    case SHEAF_FUNCTION:
        SHEAF_TRY(print_between(printer, "(", type->function.parameter, " -> "));
        return print_between(printer, "", type->function.result, ")");
    case SHEAF_FEDERATED:
        if (type->federated.placement == SHEAF_AT_CLIENTS)
            return print_between(printer, "{", type->federated.member, "}@CLIENTS");
        return print_between(printer, "", type->federated.member,
                             type->federated.placement == SHEAF_AT_SERVER ? "@SERVER" : "@CLIENTS");
    default:
        sheaf_type_write(&printer->draft, type);
        return SHEAF_OK;
    }
}

sheaf_status sheaf_print_type(sheaf_printer *printer, const sheaf_type *type) {
    const sheaf_type_entry *entry = sheaf_type_table_find(&printer->types, type);
    if (!entry || !printer->aliases[entry->number])
        return sheaf_print_definition(printer, type);
    sheaf_text_put(&printer->draft, printer->aliases[entry->number]);
    return SHEAF_OK;
}
