/* Sorting and the top k. A comparator that compares keys in turn becomes a sort by each key. */
#include "importers/xla/module.h"
#include "serialization/notation/formula.h"

enum {
    MOST_KEYS = 32
};

/* Whether `left` comes before `right`, for each of their elements. */
static sheaf_node *compare(sheaf_lowering *call, xla_group left, xla_group right) {
    sheaf_node **pairs = sheaf_builder_allocate(call->builder, 2 * left.count + 1, sizeof *pairs);
    if (call->builder->status)
        return NULL;
    for (size_t i = 0; i < left.count; i++) {
        pairs[2 * i] = left.at[i];
        pairs[2 * i + 1] = right.at[i];
    }
    sheaf_node *result =
        sheaf_xla_lower(call, instruction_of(call)->callees[0], true, 2 * left.count, pairs);
    sheaf_xla_expect(call,
                     result && result->type->kind == SHEAF_TENSOR && dtype_of(result) == SHEAF_BOOL,
                     "a comparator that gives a predicate");
    return call->builder->status ? NULL : result;
}

/* The comparator is built on (x, y) and on (y, x), where y is a copy of x. The builder merges equal
 * nodes, so a key of x is the left side in the first, the right side in the second, and is what
 * both sides are on (x, x). */
typedef struct comparisons {
    const sheaf_node *same, *forward, *backward;
} comparisons;

static bool all_are(comparisons all, const char *op) {
    return is_op(all.same, op) && is_op(all.forward, op) && is_op(all.backward, op);
}

static comparisons operand_at(comparisons all, size_t index) {
    return (comparisons){all.same->operands[index], all.forward->operands[index],
                         all.backward->operands[index]};
}

static sheaf_node *key_of(comparisons all, const char *op) {
    sheaf_node *key =
        all.same && all.forward && all.backward && all_are(all, op) ? all.same->operands[0] : NULL;
    return key && key == all.same->operands[1] && key == all.forward->operands[0] &&
                   key == all.backward->operands[1]
               ? key
               : NULL;
}

/* The key in whose ascending order `all` puts the elements, or NULL. */
static sheaf_node *ascending_key(sheaf_lowering *call, comparisons all) {
    sheaf_node *key = key_of(all, "greater");
    if (!key)
        return key_of(all, "less");
    if (is_in(key, SHEAF_BOOLEANS))
        return APPLY(call, "logical_not", key);
    key = APPLY(call, "negative", key);
    return is_in(key, SHEAF_FLOATS) ? key : APPLY(call, "subtract", key, number(call, 1));
}

/* Reads `a < b or (a == b and ...)`, and gives the count of keys, or 0. */
static size_t find_keys(sheaf_lowering *call, xla_group inputs, sheaf_node **keys) {
    xla_group copies = sheaf_xla_copy(call, inputs);
    for (size_t i = 0; i < copies.count; i++)
        copies.at[i] = SHEAF_APPLY(call->builder, "stop_gradient", copies.at[i]);
    comparisons all = {compare(call, inputs, inputs), compare(call, inputs, copies),
                       compare(call, copies, inputs)};
    for (size_t count = 0; count < MOST_KEYS; count++) {
        if (!all_are(all, "logical_or"))
            return (keys[count] = ascending_key(call, all)) ? count + 1 : 0;
        comparisons first = operand_at(all, 0), tie = operand_at(all, 1);
        keys[count] = ascending_key(call, first);
        if (!keys[count] || !all_are(tie, "logical_and") ||
            key_of(operand_at(tie, 0), "equal") != first.same->operands[0])
            return 0;
        all = operand_at(tie, 1);
    }
    return 0;
}

/* For any other comparator, the key is how many elements come before. It compares all pairs. */
static sheaf_node *count_earlier(sheaf_lowering *call, xla_group inputs, size_t axis) {
    xla_group own = sheaf_xla_copy(call, inputs), others = sheaf_xla_copy(call, inputs);
    for (size_t i = 0; i < others.count; i++) {
        own.at[i] = APPLY(call, "expand_dims", own.at[i], number(call, (int64_t)axis));
        others.at[i] = APPLY(call, "expand_dims", others.at[i], number(call, (int64_t)axis + 1));
    }
    sheaf_node *is_earlier = compare(call, others, own);
    if (!is_earlier)
        return NULL;
    sheaf_dims pairs = sizes_of(own.at[0]);
    pairs.at[axis] = pairs.at[axis + 1];
    return APPLY(call, "sum",
                 cast(call, sheaf_fixed_broadcast(call, is_earlier, pairs), SHEAF_INT32),
                 number(call, (int64_t)axis));
}

static sheaf_node *lower_sort(sheaf_lowering *call) {
    sheaf_dims sizes = sizes_of(call->in[0]);
    size_t axis = sheaf_xla_only_axis(call, sizes.count);
    xla_group inputs = sheaf_xla_inputs(call, 0, call->count);
    sheaf_node *keys[MOST_KEYS], *along = number(call, (int64_t)axis);
    size_t count = find_keys(call, inputs, keys);
    if (!count)
        keys[count++] = count_earlier(call, inputs, axis);
    for (size_t i = 0; i < count; i++)
        keys[i] = sheaf_fixed_broadcast(call, keys[i], sizes);
    while (count--) {
        for (size_t i = 0; i < inputs.count; i++)
            inputs.at[i] = APPLY(call, "sort_by", inputs.at[i], keys[count], along);
        for (size_t i = 0; i < count; i++)
            keys[i] = APPLY(call, "sort_by", keys[i], keys[count], along);
    }
    return sheaf_xla_result(call, inputs);
}

/* In the total order. A custom call always takes the largest, and has `k` only in its shape. */
static sheaf_node *lower_top_k(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *key = sheaf_xla_order_key(call, x);
    const sheaf_type *values = sheaf_type_item(instruction_of(call)->held, 0);
    sheaf_dims sizes = values ? sheaf_dims_of_type(values) : (sheaf_dims){0};
    if (!sheaf_xla_expect(call, sizes.count && sizes.count == rank_of(x),
                          "values and indices along the last dimension"))
        return NULL;
    if (!sheaf_dims_product(sizes))
        return sheaf_build_zeros(call->builder, instruction_of(call)->held);
    key = is_in(key, SHEAF_BOOLEANS) ? cast(call, key, SHEAF_INT8) : key;
    if (is_opcode(instruction_of(call), "topk") && !message_of(call)->largest)
        key = SHEAF_FORMULA(call->builder, "key: -key - 1", key);
    int64_t last = (int64_t)sizes.count - 1;
    sheaf_node *indices = APPLY(call, "argtop_k", key, int64(call, sizes.at[last]));
    return SHEAF_TUPLE(call->builder, sheaf_lower_gather(call, x, indices, last, last), indices);
}

const xla_op sheaf_xla_sorting_ops[] = {
    {"sort", 1, XLA_ANY, XLA_COMBINES, .lower = lower_sort, .callees = 1},
    {"topk", 1, 1, XLA_GIVES_TUPLE, .lower = lower_top_k},
    {"custom-call TopK", 1, 1, XLA_GIVES_TUPLE, .lower = lower_top_k, .callees = XLA_ANY},
    {0},
};
