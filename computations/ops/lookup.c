/* lookup(keys, values, queries, default), through a hash table in the scratch. */
#include "base/index.h"
#include "computations/ops/ops.h"

enum {
    KEYS,
    VALUES,
    QUERIES,
    DEFAULT
};

static sheaf_status infer_lookup(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *operands = call->operands;
    if (operands[KEYS].rank != 1)
        return sheaf_unexpected("a vector of keys", &operands[KEYS]);
    if (operands[DEFAULT].rank)
        return sheaf_unexpected("a scalar as the default", &operands[DEFAULT]);
    SHEAF_TRY(sheaf_merge_shape(result, &operands[VALUES]));
    SHEAF_TRY(sheaf_check_same_dtype(&operands[KEYS], &operands[QUERIES]));
    SHEAF_TRY(sheaf_check_same_dtype(&operands[VALUES], &operands[DEFAULT]));
    result->dtype = operands[VALUES].dtype;
    take_shape(result, &operands[QUERIES]);
    return SHEAF_OK;
}

/* A power of two, of which at most half are used. A slot holds a key's position plus 1, or 0. */
static size_t slot_count(const sheaf_op_call *call) {
    size_t count = 1;
    while (count < 2 * element_count(&call->operands[KEYS]))
        count *= 2;
    return count;
}

static size_t lookup_scratch(const sheaf_op_call *call) {
    return slot_count(call) * sizeof(size_t);
}

/* Keys of every dtype are compared by their bytes. */
static sheaf_string key_at(const sheaf_operand *tensor, size_t index) {
    if (tensor->dtype == SHEAF_STR)
        return ((const sheaf_string *)tensor->elements)[index];
    size_t size = element_size(tensor);
    return (sheaf_string){(const char *)tensor->elements + index * size, size};
}

static bool same_bytes(sheaf_string a, sheaf_string b) {
    return a.size == b.size && (!a.size || !memcmp(a.bytes, b.bytes, a.size));
}

/* The slot that has `key`, or the empty one where it belongs. */
static size_t *probe(const sheaf_op_call *call, size_t mask, sheaf_string key) {
    size_t *slots = call->scratch;
    for (size_t at = sheaf_hash_bytes(0, key.bytes, key.size) & mask;; at = (at + 1) & mask) {
        if (!slots[at])
            return &slots[at];
        if (same_bytes(key_at(&call->operands[KEYS], slots[at] - 1), key))
            return &slots[at];
    }
}

static sheaf_status run_lookup(const sheaf_op_call *call) {
    const sheaf_operand *operands = call->operands;
    size_t mask = slot_count(call) - 1, size = element_size(call->result);
    sheaf_paced_clear(call->scratch, lookup_scratch(call));
    SHEAF_EACH_PACED (i, element_count(&operands[KEYS]), 1) {
        size_t *slot = probe(call, mask, key_at(&operands[KEYS], i));
        if (*slot &&
            !same_bytes(key_at(&operands[VALUES], *slot - 1), key_at(&operands[VALUES], i)))
            return sheaf_fail(SHEAF_FAILED,
                              "lookup: keys %zu and %zu are the same, but their values differ",
                              *slot - 1, i);
        *slot = i + 1;
    }
    SHEAF_EACH_PACED (i, element_count(call->result), 1) {
        size_t found = *probe(call, mask, key_at(&operands[QUERIES], i));
        const char *value = found ? (const char *)operands[VALUES].elements + (found - 1) * size
                                  : operands[DEFAULT].elements;
        copy_bytes((char *)call->result->elements + i * size, value, size);
    }
    return SHEAF_OK;
}

/* Adds up the gradient by key, in a vector that has the default's share first. */
static sheaf_node *lookup_gradient(sheaf_backward *step) {
    sheaf_node *const *operands = step->operands;
    sheaf_node *first = integer_constant(step, 0);
    sheaf_node *ones = APPLY(step, "broadcast_like", integer_constant(step, 1), operands[VALUES]);
    sheaf_node *places = APPLY(step, "lookup", operands[KEYS], APPLY(step, "cumsum", ones),
                               operands[QUERIES], first);
    sheaf_node *zeros = APPLY(step, "pad", APPLY(step, "zeros_like", operands[VALUES]),
                              sheaf_build_sizes(step->builder, 2, (int64_t[]){1, 0}));
    sheaf_node *shares = APPLY(step, "scatter_add", zeros, places, step->gradient);
    if (step->index == DEFAULT)
        return APPLY(step, "gather", shares, first);
    return APPLY(step, "slice_like", shares, sheaf_build_sizes(step->builder, 1, (int64_t[]){1}),
                 operands[VALUES]);
}

const sheaf_op sheaf_lookup_ops[] = {
    {"lookup", SHEAF_OP_PLAIN, 4, 4, SHEAF_INTEGERS | SHEAF_STRINGS, .infer = infer_lookup,
     .scratch = lookup_scratch, .kernel = run_lookup, .gradient = lookup_gradient},
    {0},
};
