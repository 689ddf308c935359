/* Hashing and comparing computations. */
#include <string.h>

#include "base/index.h"
#include "computations/intrinsic.h"
#include "computations/op.h"

sheaf_type *sheaf_computation_type(const sheaf_computation *computation) {
    return computation->type;
}

const void *sheaf_detail_object(sheaf_form form, sheaf_detail detail) {
    if (form == SHEAF_FORM_LITERAL || form == SHEAF_FORM_DATA)
        return detail.value;
    if (form == SHEAF_FORM_OP)
        return detail.op->library;
    return form == SHEAF_FORM_LAMBDA ? detail.body : NULL;
}

static uint64_t hash_text(uint64_t hash, const char *text) {
    return sheaf_hash_bytes(hash, text, strlen(text));
}

static uint64_t hash_value(uint64_t hash, const sheaf_value *value) {
    if (value->kind != SHEAF_TENSOR) {
        size_t count = sheaf_value_count(value);
        for (size_t i = 0; i < count; i++)
            hash = hash_value(hash, sheaf_value_item(value, i));
        return sheaf_hash_word(hash, count);
    }
    if (value->tensor.dtype != SHEAF_STR)
        return sheaf_hash_bytes(hash, value->tensor.elements, sheaf_tensor_bytes(value));
    const sheaf_string *strings = value->tensor.elements;
    for (size_t i = 0; i < value->tensor.count; i++)
        hash = sheaf_hash_bytes(hash, strings[i].bytes, strings[i].size);
    return hash;
}

static uint64_t hash_detail(uint64_t hash, sheaf_form form, sheaf_detail detail) {
    switch (form) {
    case SHEAF_FORM_CAPTURE:
    case SHEAF_FORM_SELECTION:
        return sheaf_hash_word(hash, detail.index);
    case SHEAF_FORM_LITERAL:
        return hash_value(hash, detail.value);
    case SHEAF_FORM_DATA:
        return hash_text(hash, detail.value->data.uri);
    case SHEAF_FORM_LAMBDA:
        return sheaf_hash_word(hash, detail.body->hash);
    case SHEAF_FORM_INTRINSIC:
        return sheaf_hash_word(hash, detail.intrinsic->id);
    case SHEAF_FORM_OP:
        return hash_text(hash, detail.op->name);
    default:
        return hash;
    }
}

uint64_t sheaf_digest(sheaf_form form, const sheaf_type *type, sheaf_detail detail) {
    uint64_t digest = hash_detail(sheaf_hash_word(type->hash, form), form, detail);
    return digest ? digest : 1;
}

static bool same_body(sheaf_index *proven, const sheaf_computation *a, const sheaf_computation *b);

bool sheaf_detail_equal(sheaf_form form, sheaf_detail a, sheaf_detail b) {
    switch (form) {
    case SHEAF_FORM_CAPTURE:
    case SHEAF_FORM_SELECTION:
        return a.index == b.index;
    case SHEAF_FORM_LITERAL:
    case SHEAF_FORM_DATA:
        return sheaf_value_equal(a.value, b.value);
    case SHEAF_FORM_LAMBDA:
        return sheaf_computation_equal(a.body, b.body);
    case SHEAF_FORM_INTRINSIC:
        return a.intrinsic == b.intrinsic;
    case SHEAF_FORM_OP:
        return a.op == b.op;
    default:
        return true;
    }
}

static bool is_item(const void *item, const void *key) {
    return item == key;
}

/* Bodies are shared, so a pair can come up exponentially often; `proven` holds those found equal.
 * For one `a`, the hash tells every `b` apart. Forgetting a pair costs only time. */
static bool same_inner_body(sheaf_index *proven, const sheaf_computation *a,
                            const sheaf_computation *b) {
    uint64_t pair = sheaf_hash_word((uintptr_t)a, (uintptr_t)b);
    if (a == b || sheaf_index_find(proven, pair, is_item, a))
        return true;
    if (!same_body(proven, a, b))
        return false;
    if (a->depth > 1)
        sheaf_release(sheaf_index_add(proven, pair, a));
    return true;
}

static bool same_instruction(sheaf_index *proven, const sheaf_instruction *a,
                             const sheaf_instruction *b) {
    if (a->form != b->form || a->operand_count != b->operand_count ||
        memcmp(a->operands, b->operands, a->operand_count * sizeof *a->operands) != 0)
        return false;
    if (a->form == SHEAF_FORM_LAMBDA)
        return same_inner_body(proven, a->detail.body, b->detail.body);
    /* The type of a selection or a call follows from its operands, and may be large. */
    bool is_implied = a->form == SHEAF_FORM_SELECTION || a->form == SHEAF_FORM_CALL;
    return sheaf_detail_equal(a->form, a->detail, b->detail) &&
           (is_implied || sheaf_type_equal(a->type, b->type));
}

static bool same_body(sheaf_index *proven, const sheaf_computation *a, const sheaf_computation *b) {
    if (a->hash != b->hash || a->count != b->count || a->is_expression != b->is_expression ||
        !sheaf_type_equal(a->type, b->type))
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (!same_instruction(proven, &a->instructions[i], &b->instructions[i]))
            return false;
    return true;
}

bool sheaf_computation_equal(const sheaf_computation *a, const sheaf_computation *b) {
    sheaf_index proven = {0};
    bool equal = a == b || same_body(&proven, a, b);
    sheaf_index_clear(&proven);
    return equal;
}
