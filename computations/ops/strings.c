/* Splits strings. The count of parts depends on the elements, so one op counts them, and the other
 * takes a `like` of that size. */
#include "computations/ops/ops.h"

enum {
    STRINGS,
    SEPARATORS,
    SKIPS_EMPTY,
    LIMIT,
    LIKE
};

static sheaf_status check_split(const sheaf_op_call *call) {
    const sheaf_operand *operands = call->operands;
    if (operands[SEPARATORS].dtype != SHEAF_STR || operands[SEPARATORS].rank > 1)
        return sheaf_unexpected("a string or a vector of them as the separators",
                                &operands[SEPARATORS]);
    if (operands[SKIPS_EMPTY].dtype != SHEAF_BOOL || operands[SKIPS_EMPTY].rank)
        return sheaf_unexpected("a bool for whether to skip empty parts", &operands[SKIPS_EMPTY]);
    if (!sheaf_dtype_in(operands[LIMIT].dtype, SHEAF_INTEGERS) || operands[LIMIT].rank)
        return sheaf_unexpected("an integer as the limit", &operands[LIMIT]);
    return SHEAF_OK;
}

/* The length of the first separator that stands at `at`, or 0. */
static size_t separator_at(const sheaf_operand *separators, sheaf_string text, size_t at) {
    const sheaf_string *each = separators->elements;
    size_t count = element_count(separators);
    sheaf_pace(at, count);
    SHEAF_EACH_PACED (i, count, each[i].size)
        if (each[i].size && each[i].size <= text.size - at && *each[i].bytes == text.bytes[at] &&
            !memcmp(each[i].bytes, text.bytes + at, each[i].size))
            return each[i].size;
    return 0;
}

/* Counts the parts, and writes as many as there is room for. */
typedef struct parts {
    sheaf_string *items;
    size_t room, count;
} parts;

static void add_part(parts *found, sheaf_string text, size_t start, size_t end) {
    if (found->count < found->room)
        found->items[found->count] =
            (sheaf_string){start < end ? text.bytes + start : "", end - start};
    found->count++;
}

static size_t after_separators(const sheaf_operand *separators, sheaf_string text, size_t at) {
    for (size_t length; at < text.size && (length = separator_at(separators, text, at));)
        at += length;
    return at;
}

static void split(const sheaf_op_call *call, sheaf_string text, parts *found) {
    const sheaf_operand *separators = &call->operands[SEPARATORS];
    if (!element_count(separators)) {
        SHEAF_EACH_PACED (at, text.size, 1)
            add_part(found, text, at, at + 1);
        return;
    }
    bool skips = *(const bool *)call->operands[SKIPS_EMPTY].elements;
    wide_integer left = integer_at(&call->operands[LIMIT], 0);
    size_t start = skips && left ? after_separators(separators, text, 0) : 0;
    for (; left; left--) {
        if (skips && start == text.size)
            return;
        size_t end = start, length = 0;
        while (end < text.size && !(length = separator_at(separators, text, end)))
            end++;
        add_part(found, text, start, end);
        if (!skips && !length)
            return;
        start = skips ? after_separators(separators, text, end) : end + length;
    }
    add_part(found, text, start, text.size);
}

static sheaf_status infer_count(const sheaf_op_call *call, sheaf_operand *result) {
    result->dtype = SHEAF_INT64;
    return check_split(call);
}

static sheaf_status run_count(const sheaf_op_call *call) {
    const sheaf_string *strings = call->operands[STRINGS].elements;
    SHEAF_EACH_PACED (i, element_count(call->result), strings[i].size) {
        parts found = {0};
        split(call, strings[i], &found);
        ((int64_t *)call->result->elements)[i] = (int64_t)found.count;
    }
    return SHEAF_OK;
}

static sheaf_status infer_parts(const sheaf_op_call *call, sheaf_operand *result) {
    take_shape(result, &call->operands[LIKE]);
    return check_split(call);
}

static sheaf_status run_parts(const sheaf_op_call *call) {
    const sheaf_string *strings = call->operands[STRINGS].elements;
    parts found = {call->result->elements, .room = element_count(call->result)};
    SHEAF_EACH_PACED (i, element_count(&call->operands[STRINGS]), strings[i].size)
        split(call, strings[i], &found);
    if (found.count == found.room)
        return SHEAF_OK;
    sheaf_operand_clear(call->result);
    return sheaf_fail(SHEAF_FAILED, "split_like: there are %zu parts, but the shape holds %zu",
                      found.count, found.room);
}

const sheaf_op sheaf_string_ops[] = {
    {"split_count", SHEAF_OP_PLAIN, 4, 4, SHEAF_STRINGS, .infer = infer_count, .kernel = run_count},
    {"split_like", SHEAF_OP_PLAIN, 5, 5, SHEAF_STRINGS, .shape_only = OPERAND(LIKE),
     .infer = infer_parts, .kernel = run_parts},
    {0},
};
