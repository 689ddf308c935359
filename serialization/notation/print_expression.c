/* Prints one instruction, with those of its operands that have no name. A literal gets the shortest
 * spelling that keeps its type. */
#include <math.h>

#include "computations/intrinsic.h"
#include "computations/op.h"
#include "serialization/json/value_json.h"
#include "serialization/notation/printer.h"
#include "sheaf/json.h"

static bool is_number(const sheaf_value *value) {
    return value->kind == SHEAF_TENSOR && !value->tensor.rank &&
           sheaf_dtype_in(value->tensor.dtype, SHEAF_NUMBERS) &&
           isfinite(sheaf_real_at(value->tensor.dtype, value->tensor.elements, 0));
}

/* Whether a literal that is not an operand of an op parses back the same without const(T, ...). */
static bool literal_is_bare(const sheaf_value *value) {
    if (value->kind != SHEAF_TENSOR || !value->tensor.count)
        return false;
    sheaf_dtype dtype = value->tensor.dtype;
    /* NaN and the infinities are strings, so a float tensor needs one finite number to show its
     * dtype. */
    for (size_t i = 0; dtype == SHEAF_FLOAT32 && i < value->tensor.count; i++)
        if (isfinite(sheaf_real_at(dtype, value->tensor.elements, i)))
            return true;
    return dtype == SHEAF_INT32 || dtype == SHEAF_BOOL || dtype == SHEAF_STR;
}

static bool is_written_as_number(sheaf_block block, size_t index) {
    const sheaf_instruction *instruction = &block.body->instructions[index];
    return instruction->form == SHEAF_FORM_LITERAL && !block.slots[index].name &&
           is_number(instruction->detail.value);
}

/* The same for operand `index` of `user`, a literal. */
static bool operand_is_bare(sheaf_block block, const sheaf_instruction *user, size_t index) {
    const sheaf_value *value = block.body->instructions[user->operands[index]].detail.value;
    if (user->form != SHEAF_FORM_OP || user->detail.op->kind != SHEAF_OP_ELEMENTWISE ||
        !is_number(value))
        return literal_is_bare(value);
    if (user->detail.op->operation == SHEAF_NEGATIVE)
        return false; /* the sign would become part of the number */
    /* A number takes the dtype of the other operand, but not that of a condition. */
    for (size_t i = user->detail.op->operation == SHEAF_WHERE; i < user->operand_count; i++)
        if (!is_written_as_number(block, user->operands[i]))
            return true;
    return literal_is_bare(value);
}

/* Lets the line break after each comma that is outside the strings. */
static void print_json(sheaf_text *draft, const char *json) {
    bool quoted = false;
    sheaf_text_put(draft, SHEAF_GROUP);
    for (const char *next = json; *next; next++) {
        size_t size = *next == '\\' ? 2 : 1;
        quoted ^= *next == '"';
        if (quoted || *next != ' ')
            sheaf_text_write(draft, next, size);
        if (!quoted && (*next == ',' || *next == ':'))
            sheaf_text_put(draft, *next == ',' ? SHEAF_FILL : " ");
        next += size - 1;
    }
    sheaf_text_put(draft, SHEAF_END);
}

static sheaf_status print_constant(sheaf_printer *printer, const sheaf_instruction *literal,
                                   bool bare) {
    if (!bare) {
        sheaf_text_put(&printer->draft, "const(");
        SHEAF_TRY(sheaf_print_type(printer, literal->type));
        sheaf_text_put(&printer->draft, ", ");
    }
    char *json;
    SHEAF_TRY(sheaf_value_to_json(literal->detail.value, literal->type, &json));
    print_json(&printer->draft, json);
    sheaf_release(json);
    sheaf_text_put(&printer->draft, bare ? "" : ")");
    return SHEAF_OK;
}

/* An instruction where it is being written. */
typedef struct site {
    sheaf_printer *printer;
    sheaf_block block;
    const sheaf_instruction *instruction;
} site;

static void put(site site, const char *text) {
    sheaf_text_put(&site.printer->draft, text);
}

static site operand_of(site user, size_t index) {
    user.instruction = &user.block.body->instructions[user.instruction->operands[index]];
    return user;
}

static const char *name_of(site site) {
    return site.block.slots[site.instruction - site.block.body->instructions].name;
}

/* NULL unless the instruction is written with an operator. */
static const sheaf_operator *operator_of(site site) {
    const sheaf_instruction *instruction = site.instruction;
    bool is_builtin = instruction->form == SHEAF_FORM_OP && !instruction->detail.op->library;
    return is_builtin ? sheaf_operator_for(instruction->detail.op->name) : NULL;
}

static sheaf_precedence precedence_of(site operand) {
    const sheaf_operator *written = name_of(operand) ? NULL : operator_of(operand);
    return written ? written->precedence : SHEAF_BINDS_AS_CALL;
}

/* In parentheses if it binds less tightly than `least`. */
static sheaf_status print_operand(site user, size_t index, sheaf_precedence least) {
    site operand = operand_of(user, index);
    if (name_of(operand)) {
        put(user, name_of(operand));
        return SHEAF_OK;
    }
    if (operand.instruction->form == SHEAF_FORM_LITERAL)
        return print_constant(user.printer, operand.instruction,
                              operand_is_bare(user.block, user.instruction, index));
    bool enclosed = precedence_of(operand) < least;
    put(user, enclosed ? "(" : "");
    SHEAF_TRY(sheaf_print_instruction(user.printer, user.block, user.instruction->operands[index]));
    put(user, enclosed ? ")" : "");
    return SHEAF_OK;
}

/* A lone operand stays beside its bracket, and breaks inside itself. */
static sheaf_status print_list(site site, const char *brackets, const sheaf_names *names) {
    size_t count = site.instruction->operand_count;
    sheaf_text_printf(&site.printer->draft, SHEAF_GROUP "%c%s", brackets[0],
                      count > 1 ? SHEAF_SPLIT : "");
    for (size_t i = 0; i < count; i++) {
        SHEAF_TRY(sheaf_print_label(site.printer, names, i));
        SHEAF_TRY(print_operand(site, i, SHEAF_BINDS_AS_SUM));
    }
    sheaf_text_printf(&site.printer->draft, "%c" SHEAF_END, brackets[1]);
    return SHEAF_OK;
}

static sheaf_status print_literal(site site) {
    return print_constant(site.printer, site.instruction,
                          literal_is_bare(site.instruction->detail.value));
}

static sheaf_status print_last_type(site site) {
    put(site, ", ");
    SHEAF_TRY(sheaf_print_type(site.printer, site.instruction->type));
    put(site, ")");
    return SHEAF_OK;
}

static sheaf_status print_data(site site) {
    const char *uri = site.instruction->detail.value->data.uri;
    put(site, "data(");
    SHEAF_TRY(sheaf_string_write_json(&site.printer->draft, uri, strlen(uri)));
    return print_last_type(site);
}

static sheaf_status print_widening(site site) {
    put(site, "widen(");
    SHEAF_TRY(print_operand(site, 0, SHEAF_BINDS_AS_SUM));
    return print_last_type(site);
}

static sheaf_status print_lambda(site site) {
    size_t count = site.instruction->operand_count;
    const char **captured = sheaf_arena_allocate(&site.printer->arena, count, sizeof *captured);
    if (!captured)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        captured[i] = name_of(operand_of(site, i));
    return sheaf_print_function(site.printer, site.instruction->detail.body, captured);
}

static sheaf_status print_struct(site site) {
    return print_list(site, "<>", site.instruction->type->fields.names);
}

static sheaf_status print_call(site site) {
    SHEAF_TRY(print_operand(site, 0, SHEAF_BINDS_AS_CALL));
    bool has_argument = site.instruction->operand_count > 1;
    if (has_argument) {
        struct site argument = operand_of(site, 1);
        const sheaf_instruction *fields = argument.instruction;
        if (fields->form == SHEAF_FORM_STRUCT && fields->operand_count > 1 && !name_of(argument))
            return print_list(argument, "()", fields->type->fields.names);
    }
    put(site, "(");
    if (has_argument)
        SHEAF_TRY(print_operand(site, 1, SHEAF_BINDS_AS_SUM));
    put(site, ")");
    return SHEAF_OK;
}

static sheaf_status print_selection(site site) {
    const char *name = sheaf_selected_name(site.block, site.instruction);
    SHEAF_TRY(print_operand(site, 0, SHEAF_BINDS_AS_CALL));
    if (!name) {
        sheaf_text_printf(&site.printer->draft, "[%zu]", site.instruction->detail.index);
        return SHEAF_OK;
    }
    put(site, ".");
    return sheaf_print_field_name(site.printer, name);
}

static sheaf_status print_application(site site, const char *name, bool is_builtin) {
    if (is_builtin && sheaf_symbols_find(&site.printer->host_ops, sheaf_string_of(name)))
        put(site, SHEAF_BUILTIN_QUALIFIER ".");
    put(site, name);
    return print_list(site, "()", NULL);
}

static sheaf_status print_intrinsic(site site) {
    return print_application(site, site.instruction->detail.intrinsic->name, true);
}

static sheaf_status print_cast(site site) {
    put(site, "cast(");
    SHEAF_TRY(print_operand(site, 0, SHEAF_BINDS_AS_SUM));
    sheaf_text_printf(&site.printer->draft, ", %s)",
                      sheaf_dtypes[site.instruction->type->tensor.dtype].name);
    return SHEAF_OK;
}

/* Operators group to the left, so only a right operand of the same precedence is enclosed. */
static sheaf_status print_infix(site site, const sheaf_operator *infix) {
    put(site, SHEAF_GROUP);
    SHEAF_TRY(print_operand(site, 0, infix->precedence));
    sheaf_text_printf(&site.printer->draft, " %c" SHEAF_FILL, infix->sign);
    SHEAF_TRY(print_operand(site, 1, infix->precedence + 1));
    put(site, SHEAF_END);
    return SHEAF_OK;
}

static sheaf_status print_op(site site) {
    const sheaf_operator *written = operator_of(site);
    if (written && written->precedence == SHEAF_BINDS_AS_NEGATION) {
        put(site, "-");
        return print_operand(site, 0, SHEAF_BINDS_AS_NEGATION);
    }
    if (written)
        return print_infix(site, written);
    const sheaf_op *op = site.instruction->detail.op;
    return op->kind == SHEAF_OP_CAST ? print_cast(site)
                                     : print_application(site, op->name, !op->library);
}

sheaf_status sheaf_print_instruction(sheaf_printer *printer, sheaf_block block, size_t index) {
    /* A parameter and a capture always have a name. */
    static sheaf_status (*const print[])(site) = {
        [SHEAF_FORM_LITERAL] = print_literal,
        [SHEAF_FORM_DATA] = print_data,
        [SHEAF_FORM_LAMBDA] = print_lambda,
        [SHEAF_FORM_CALL] = print_call,
        [SHEAF_FORM_STRUCT] = print_struct,
        [SHEAF_FORM_SELECTION] = print_selection,
        [SHEAF_FORM_WIDENING] = print_widening,
        [SHEAF_FORM_INTRINSIC] = print_intrinsic,
        [SHEAF_FORM_OP] = print_op,
    };
    const sheaf_instruction *instruction = &block.body->instructions[index];
    return print[instruction->form]((site){printer, block, instruction});
}
