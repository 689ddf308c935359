/* Prints programs and functions, and decides which instructions get a `let`. */
#include "base/limits.h"
#include "serialization/notation/printer.h"
#include "sheaf/notation.h"

enum {
    LONGEST_INLINE_BODY = 12, /* instructions */
    TALLEST_EXPRESSION = 12   /* levels */
};

/* Whether a function is too long to stand inside an expression. */
static bool is_long(const sheaf_computation *body) {
    return body->count > LONGEST_INLINE_BODY;
}

bool sheaf_body_spreads_parameter(const sheaf_computation *body) {
    const sheaf_type *type = body->type->function.parameter;
    if (!type || type->kind != SHEAF_STRUCT || type->fields.count < 2 ||
        !sheaf_names_complete(type->fields.names) || sheaf_parameter_name(body))
        return false;
    for (size_t i = 0; i < body->count; i++) {
        const sheaf_instruction *user = &body->instructions[i];
        for (size_t j = 0; j < user->operand_count && user->form != SHEAF_FORM_SELECTION; j++)
            if (body->instructions[user->operands[j]].form == SHEAF_FORM_PARAMETER)
                return false;
    }
    return body->instructions[body->count - 1].form != SHEAF_FORM_PARAMETER;
}

/* Whether writing it again reads better than naming it. */
static bool is_repeatable(const sheaf_instruction *instruction) {
    const sheaf_type *type = instruction->type;
    if (instruction->form == SHEAF_FORM_LITERAL)
        return type->kind == SHEAF_TENSOR && type->tensor.dtype != SHEAF_STR &&
               instruction->detail.value->tensor.count <= 2;
    return instruction->form == SHEAF_FORM_SELECTION;
}

static void count_uses(sheaf_block block) {
    for (size_t i = block.body->count; i-- > 0;) {
        const sheaf_instruction *user = &block.body->instructions[i];
        const sheaf_printed *own = &block.slots[i];
        bool repeated = own->uses > 1 && is_repeatable(user) && !user->name && !own->captured;
        for (size_t j = 0; j < user->operand_count; j++) {
            sheaf_printed *operand = &block.slots[user->operands[j]];
            operand->uses += repeated ? 2 : 1;
            operand->captured |= user->form == SHEAF_FORM_LAMBDA;
            if (!operand->hint && user->form == SHEAF_FORM_STRUCT)
                operand->hint = sheaf_names_at(user->type->fields.names, j);
        }
    }
}

static const char *choose_hint(sheaf_block block, size_t index) {
    const sheaf_instruction *instruction = &block.body->instructions[index];
    const char *hint = instruction->name ? instruction->name : block.slots[index].hint;
    if (!hint && instruction->form == SHEAF_FORM_SELECTION)
        hint = sheaf_selected_name(block, instruction);
    if (hint)
        return hint;
    return instruction->type->kind == SHEAF_FUNCTION ? "f" : "t";
}

const char *sheaf_selected_name(sheaf_block block, const sheaf_instruction *selection) {
    const sheaf_type *source = block.body->instructions[selection->operands[0]].type;
    if (source->kind == SHEAF_FEDERATED)
        source = source->federated.member;
    return sheaf_names_at(source->fields.names, selection->detail.index);
}

static bool needs_binding(const sheaf_instruction *instruction, const sheaf_printed *slot) {
    return slot->captured || instruction->name || (slot->uses > 1 && !is_repeatable(instruction)) ||
           (instruction->form == SHEAF_FORM_LAMBDA && is_long(instruction->detail.body));
}

/* Decides which instructions a `let` binds. Those that have a name already keep it. */
static void plan_block(const sheaf_printer *printer, sheaf_block block) {
    count_uses(block);
    for (size_t i = 0; i + 1 < block.body->count; i++) {
        const sheaf_instruction *instruction = &block.body->instructions[i];
        sheaf_printed *slot = &block.slots[i];
        if (slot->name)
            continue;
        size_t below = 0;
        for (size_t j = 0; j < instruction->operand_count; j++) {
            size_t height = block.slots[instruction->operands[j]].height;
            below = height > below ? height : below;
        }
        slot->bound = needs_binding(instruction, slot) || below + 1 >= printer->tallest;
        slot->height = slot->bound ? 0 : below + 1;
        slot->hint = choose_hint(block, i);
    }
}

const char *sheaf_parameter_name(const sheaf_computation *body) {
    for (size_t i = 0; i < body->count; i++)
        if (body->instructions[i].form == SHEAF_FORM_PARAMETER)
            return body->instructions[i].name;
    return NULL;
}

/* Starts the next binding of a `let`, which has `*count` so far. */
static void print_binder(sheaf_printer *printer, size_t *count, const char *keyword,
                         const char *name) {
    sheaf_text_printf(&printer->draft,
                      "%s" SHEAF_BREAK "%s%s = ", (*count)++ ? "," : SHEAF_GROUP "let", keyword,
                      name);
}

static const char *global_name(const sheaf_printer *printer, const sheaf_instruction *instruction) {
    if (instruction->form != SHEAF_FORM_LAMBDA)
        return NULL;
    return printer
        ->globals[sheaf_body_table_find(&printer->bodies, instruction->detail.body)->number];
}

/* Carries on with a `let` that has `bindings` already, and ends it. */
static sheaf_status print_block(sheaf_printer *printer, sheaf_block block, size_t bindings) {
    size_t last = block.body->count - 1;
    for (size_t i = 0; i <= last; i++)
        if (!block.slots[i].name)
            block.slots[i].name = global_name(printer, &block.body->instructions[i]);
    plan_block(printer, block);
    for (size_t i = 0; i < last; i++) {
        sheaf_printed *slot = &block.slots[i];
        if (!slot->bound)
            continue;
        SHEAF_TRY(sheaf_printer_new_name(printer, &printer->names, slot->hint, false, &slot->name));
        print_binder(printer, &bindings, "", slot->name);
        SHEAF_TRY(sheaf_print_instruction(printer, block, i));
    }
    sheaf_text_put(&printer->draft, bindings ? SHEAF_LEAVE "in " : "");
    if (block.slots[last].name)
        sheaf_text_put(&printer->draft, block.slots[last].name);
    else
        SHEAF_TRY(sheaf_print_instruction(printer, block, last));
    sheaf_text_put(&printer->draft, bindings ? SHEAF_END : "");
    return SHEAF_OK;
}

/* The names of several parameters are part of the type, so they cannot be renamed. */
static bool can_spread(const sheaf_printer *printer, const sheaf_computation *body,
                       const char *const *captured) {
    if (!sheaf_body_spreads_parameter(body))
        return false;
    const sheaf_type *type = body->type->function.parameter;
    for (size_t i = 0; i < type->fields.count; i++)
        if (!sheaf_printer_may_shadow(printer, sheaf_names_at(type->fields.names, i)))
            return false;
    for (size_t i = 0, field; i < body->capture_count; i++)
        if (sheaf_names_find(type->fields.names, captured[i], strlen(captured[i]), &field))
            return false;
    return true;
}

static sheaf_status print_spread(sheaf_printer *printer, const sheaf_type *type) {
    for (size_t i = 0; i < type->fields.count; i++) {
        const char *name = sheaf_names_at(type->fields.names, i);
        SHEAF_TRY(sheaf_printer_shadow(printer, name));
        sheaf_text_printf(&printer->draft, "%s%s: ", i ? "," SHEAF_FILL : "", name);
        SHEAF_TRY(sheaf_print_type(printer, type->fields.types[i]));
    }
    return SHEAF_OK;
}

static sheaf_status print_parameter(sheaf_printer *printer, const sheaf_computation *body,
                                    const char **name) {
    const char *hint = sheaf_parameter_name(body);
    SHEAF_TRY(sheaf_printer_new_name(printer, &printer->names, hint ? hint : "x", false, name));
    sheaf_text_printf(&printer->draft, "%s: ", *name);
    return sheaf_print_type(printer, body->type->function.parameter);
}

static void name_inputs(sheaf_block block, const char *parameter, bool spread,
                        const char *const *captured) {
    const sheaf_instruction *instructions = block.body->instructions;
    for (size_t i = 0; i < block.body->count; i++) {
        const sheaf_instruction *input = &instructions[i];
        if (input->form == SHEAF_FORM_PARAMETER)
            block.slots[i].name = parameter;
        else if (input->form == SHEAF_FORM_CAPTURE)
            block.slots[i].name = captured[input->detail.index];
        else if (spread && input->form == SHEAF_FORM_SELECTION &&
                 instructions[input->operands[0]].form == SHEAF_FORM_PARAMETER)
            block.slots[i].name = sheaf_selected_name(block, input);
    }
}

static sheaf_status print_lambda(sheaf_printer *printer, sheaf_block block,
                                 const char *const *captured) {
    const sheaf_type *type = block.body->type->function.parameter;
    const char *parameter = "";
    bool spread = can_spread(printer, block.body, captured);
    sheaf_text_put(&printer->draft, SHEAF_GROUP "(" SHEAF_GROUP);
    if (type)
        SHEAF_TRY(spread ? print_spread(printer, type)
                         : print_parameter(printer, block.body, &parameter));
    sheaf_text_put(&printer->draft, SHEAF_END " ->" SHEAF_LINE);
    name_inputs(block, parameter, spread, captured);
    SHEAF_TRY(print_block(printer, block, 0));
    sheaf_text_put(&printer->draft, ")" SHEAF_END);
    return SHEAF_OK;
}

sheaf_status sheaf_print_function(sheaf_printer *printer, const sheaf_computation *body,
                                  const char *const *captured) {
    /* A body that captures is written out for each of its lambdas, which can multiply. */
    printer->printed += body->count;
    if (printer->printed > SHEAF_MAX_NODES)
        return sheaf_fail(SHEAF_INVALID, "as text, the program would exceed the limit of %d steps",
                          SHEAF_MAX_NODES);
    sheaf_block block = {body, sheaf_allocate(body->count, sizeof *block.slots)};
    if (!block.slots)
        return sheaf_no_memory();
    size_t outer = printer->names.bindings.count;
    sheaf_status status = print_lambda(printer, block, captured);
    sheaf_symbols_unwind(&printer->names, outer);
    sheaf_free(block.slots);
    return status;
}

static sheaf_status print_aliases(sheaf_printer *printer, size_t *bindings) {
    for (size_t i = 0; i < printer->types.entries.count; i++) {
        if (!printer->aliases[i])
            continue;
        print_binder(printer, bindings, "type ", printer->aliases[i]);
        SHEAF_TRY(sheaf_print_definition(printer, printer->types.entries.items[i]->type));
    }
    return SHEAF_OK;
}

/* Binds the functions that capture nothing and deserve a name, each after those that it uses. */
static sheaf_status print_globals(sheaf_printer *printer, const sheaf_instruction *result,
                                  size_t *bindings) {
    for (size_t i = 0; i < printer->bodies.entries.count; i++) {
        const sheaf_body_entry *entry = printer->bodies.entries.items[i];
        bool is_result = result->form == SHEAF_FORM_LAMBDA && result->detail.body == entry->body;
        if (is_result || entry->body->capture_count ||
            !(entry->name || entry->uses > 1 || is_long(entry->body)))
            continue;
        SHEAF_TRY(sheaf_printer_new_name(printer, &printer->names, entry->name ? entry->name : "f",
                                         true, &printer->globals[i]));
        print_binder(printer, bindings, "", printer->globals[i]);
        SHEAF_TRY(sheaf_print_function(printer, entry->body, NULL));
    }
    return SHEAF_OK;
}

static sheaf_status print_program(sheaf_printer *printer, const sheaf_computation *program) {
    SHEAF_TRY(sheaf_body_table_fill(&printer->bodies, program));
    SHEAF_TRY(sheaf_printer_reserve_names(printer, program));
    SHEAF_TRY(sheaf_choose_aliases(printer, program));
    sheaf_block block = {
        program, sheaf_arena_allocate(&printer->arena, program->count, sizeof *block.slots)};
    printer->globals = sheaf_arena_allocate(&printer->arena, printer->bodies.entries.count,
                                            sizeof *printer->globals);
    if (!block.slots || !printer->globals)
        return sheaf_no_memory();
    size_t bindings = 0;
    SHEAF_TRY(print_aliases(printer, &bindings));
    SHEAF_TRY(print_globals(printer, &program->instructions[program->count - 1], &bindings));
    SHEAF_TRY(print_block(printer, block, bindings));
    sheaf_text_write(&printer->draft, "", 1);
    return printer->draft.exhausted ? sheaf_no_memory() : SHEAF_OK;
}

sheaf_status sheaf_computation_to_text(const sheaf_computation *computation, char **out) {
    sheaf_instruction lambda;
    sheaf_computation program;
    SHEAF_TRY(sheaf_as_expression(computation, &lambda, &program));

    /* The parser's depth limit counts nested lambdas times the height of each one's expression. */
    size_t share = SHEAF_MAX_DEPTH / (computation->depth + 2);
    sheaf_printer printer = {.tallest = share < TALLEST_EXPRESSION ? share : TALLEST_EXPRESSION};
    sheaf_status status = print_program(&printer, &program);
    if (!status)
        status = sheaf_break_lines(printer.draft.bytes.items, out);
    sheaf_text_discard(&printer.draft);
    sheaf_symbols_clear(&printer.names);
    sheaf_symbols_clear(&printer.host_ops);
    sheaf_symbols_clear(&printer.alias_names);
    sheaf_type_table_clear(&printer.types);
    sheaf_body_table_clear(&printer.bodies);
    sheaf_arena_clear(&printer.arena);
    return status;
}
