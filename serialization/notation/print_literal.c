/* Literals, in the shortest spelling that keeps their type. */
#include <math.h>

#include "computations/op.h"
#include "serialization/notation/printer.h"
#include "sheaf/json.h"

static bool is_number(const sheaf_value *value) {
    return value->kind == SHEAF_TENSOR && !value->tensor.rank &&
           sheaf_dtype_in(value->tensor.dtype, SHEAF_NUMBERS) &&
           isfinite(sheaf_real_at(value->tensor.dtype, value->tensor.elements, 0));
}

bool sheaf_literal_is_bare(const sheaf_value *value) {
    if (value->kind != SHEAF_TENSOR || !value->tensor.count)
        return false;
    sheaf_dtype dtype = value->tensor.dtype;
    /* NaN and the infinities are strings, so a float tensor needs one number to be known by. */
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

bool sheaf_operand_is_bare(sheaf_block block, const sheaf_instruction *user, size_t index) {
    const sheaf_value *value = block.body->instructions[user->operands[index]].detail.value;
    if (user->form != SHEAF_FORM_OP || user->detail.op->kind != SHEAF_OP_ELEMENTWISE ||
        !is_number(value))
        return sheaf_literal_is_bare(value);
    if (user->detail.op->operation == SHEAF_NEGATIVE)
        return false; /* the sign would become part of the number */
    /* A number takes the dtype of the other operand, but not that of a condition. */
    for (size_t i = user->detail.op->operation == SHEAF_WHERE; i < user->operand_count; i++)
        if (!is_written_as_number(block, user->operands[i]))
            return true;
    return sheaf_literal_is_bare(value);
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

sheaf_status sheaf_print_literal(sheaf_printer *printer, const sheaf_instruction *literal,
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
