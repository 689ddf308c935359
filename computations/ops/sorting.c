/* Stable sorting along an axis, the last unless another is given, and finding the largest. */
#include "computations/ops/sorting.h"

#include <math.h>

#include "computations/ops/ops.h"

#define SORTABLE (ORDERED | SHEAF_STRINGS)
#define SIGN_BIT (UINT64_C(1) << 63)
#define SHORT_RUN 12 /* up to here, inserting beats merging */

enum variant {
    SORT,
    ARGSORT,
    SORT_BY
};

/* The keys are the last tensor before the axis. */
static size_t keys_index(const sheaf_op *op) {
    return op->least - 1;
}

static size_t sorted_axis(const sheaf_op_call *call) {
    const sheaf_operand *axis = optional_operand(call, call->op->least);
    size_t rank = call->operands->rank;
    return axis ? sheaf_axis_at(axis, 0, rank) : rank - 1;
}

static sheaf_status infer_sort(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *keys = &call->operands[keys_index(call->op)];
    SHEAF_TRY(sheaf_check_family(keys, SORTABLE));
    SHEAF_TRY(sheaf_check_has_axis(keys));
    SHEAF_TRY(sheaf_merge_shape(result, keys));
    SHEAF_TRY(sheaf_check_axis(optional_operand(call, call->op->least), keys->rank));
    if (call->op->operation != ARGSORT)
        return SHEAF_OK;
    result->dtype = SHEAF_INT32;
    return keys->sizes[sorted_axis(call)] <= INT32_MAX
               ? SHEAF_OK
               : sheaf_unexpected("positions that fit in int32", keys);
}

typedef sheaf_sort_entry entry;

static uint64_t rank_of_real(double real) {
    if (isnan(real))
        return UINT64_MAX;
    uint64_t bits = 0; /* both zeros */
    if (real != 0)
        memcpy(&bits, &real, sizeof bits);
    return bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

static entry entry_of(const sheaf_operand *keys, size_t index, size_t position) {
    entry made = {.position = position};
    if (keys->dtype == SHEAF_STR)
        made.string = (const sheaf_string *)keys->elements + index;
    else if (sheaf_dtype_in(keys->dtype, SHEAF_FLOATS))
        made.rank = rank_of_real(sheaf_real_at(keys->dtype, keys->elements, index));
    else
        made.rank = (uint64_t)integer_at(keys, index) ^
                    (sheaf_dtype_in(keys->dtype, SHEAF_SIGNED) ? SIGN_BIT : 0);
    return made;
}

static bool precedes(const entry *a, const entry *b, bool strings) {
    if (!strings)
        return a->rank < b->rank;
    size_t common = a->string->size < b->string->size ? a->string->size : b->string->size;
    int order = common ? memcmp(a->string->bytes, b->string->bytes, common) : 0;
    return order ? order < 0 : a->string->size < b->string->size;
}

static void insertion_sort(entry *entries, size_t count, bool strings) {
    for (size_t i = 1; i < count; i++) {
        entry moved = entries[i];
        size_t place = i;
        for (; place && precedes(&moved, &entries[place - 1], strings); place--)
            entries[place] = entries[place - 1];
        entries[place] = moved;
    }
}

/* `temporary` has room for half of the entries. */
static void merge_sort(entry *entries, size_t count, entry *temporary, bool strings) {
    if (count <= SHORT_RUN) {
        insertion_sort(entries, count, strings);
        return;
    }
    size_t half = count / 2;
    merge_sort(entries, half, temporary, strings);
    merge_sort(entries + half, count - half, temporary, strings);
    copy_bytes(temporary, entries, half * sizeof *entries);
    for (size_t left = 0, right = half, next = 0; left < half; next++) {
        bool from_right = right < count && precedes(&entries[right], &temporary[left], strings);
        entries[next] = from_right ? entries[right++] : temporary[left++];
        sheaf_pace(next, 1);
    }
}

bool sheaf_sort_precedes(const entry *a, const entry *b, bool strings) {
    return precedes(a, b, strings);
}

void sheaf_sort_keys(const sheaf_operand *keys, size_t first, size_t stride, size_t count,
                     entry *entries) {
    SHEAF_EACH_PACED (i, count, 1)
        entries[i] = entry_of(keys, first + i * stride, i);
    merge_sort(entries, count, entries + count, keys->dtype == SHEAF_STR);
}

static size_t sort_scratch(const sheaf_op_call *call) {
    axis_split split = split_at(call->result, sorted_axis(call));
    return split.outer ? sheaf_sort_room(split.size) * sizeof(entry) : 0;
}

/* Sorts the line of elements that starts at `first`. */
static void sort_line(const sheaf_op_call *call, axis_split split, size_t first) {
    const sheaf_operand *keys = &call->operands[keys_index(call->op)];
    entry *entries = call->scratch;
    sheaf_sort_keys(keys, first, split.inner, split.size, entries);

    const char *in = call->operands->elements;
    size_t size = element_size(call->result);
    SHEAF_EACH_PACED (i, split.size, 1) {
        void *out = (char *)call->result->elements + (first + i * split.inner) * size;
        if (call->op->operation == ARGSORT)
            *(int32_t *)out = (int32_t)entries[i].position;
        else
            copy_bytes(out, in + (first + entries[i].position * split.inner) * size, size);
    }
}

static sheaf_status run_sort(const sheaf_op_call *call) {
    axis_split split = split_at(call->result, sorted_axis(call));
    SHEAF_EACH_PACED (outer, split.outer, split.size * split.inner)
        SHEAF_EACH_PACED (inner, split.inner, split.size)
            sort_line(call, split, outer * split.size * split.inner + inner);
    return SHEAF_OK;
}

/* Sorting by the positions that the elements came from sends each of them back. */
static sheaf_node *sort_gradient(sheaf_backward *step) {
    if (step->index > 0)
        return NULL;
    const sheaf_op *op = step->node->detail.op;
    sheaf_node *axis = step->node->operand_count > op->least ? step->operands[op->least]
                                                             : integer_constant(step, -1);
    sheaf_node *origins = APPLY(step, "argsort", step->operands[keys_index(op)], axis);
    return APPLY(step, "sort_by", step->gradient, origins, axis);
}

static sheaf_status infer_top(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *x = call->operands, *k = optional_operand(call, 1);
    SHEAF_TRY(sheaf_check_has_axis(x));
    int64_t size = x->sizes[x->rank - 1];
    if (size > INT32_MAX)
        return sheaf_unexpected("positions that fit in int32", x);
    result->dtype = SHEAF_INT32;
    if (!k)
        return SHEAF_OK;
    result->rank--;
    SHEAF_TRY(sheaf_append_count(result, k));
    if (size != SHEAF_ANY_SIZE && result->sizes[x->rank - 1] > size)
        return sheaf_fail(SHEAF_INVALID, "cannot take %" PRId64 " of %" PRId64 " elements",
                          result->sizes[x->rank - 1], size);
    return SHEAF_OK;
}

/* The candidates that are held before all but the best `k` are dropped. */
static size_t most_candidates(size_t k, size_t size) {
    return 2 * k + SHORT_RUN < size ? 2 * k + SHORT_RUN : size;
}

static size_t top_scratch(const sheaf_op_call *call) {
    size_t last = call->result->rank - 1;
    axis_split rows = split_at(call->result, last);
    size_t most = most_candidates(rows.size, (size_t)call->operands->sizes[last]);
    return rows.outer ? sheaf_sort_room(most) * sizeof(entry) : 0;
}

/* Leaves the `k` largest of a row at the front of `best`, in order. Most elements are no larger
 * than the last of an earlier `k`, and cost one comparison. */
static void select_largest(const sheaf_operand *x, size_t first, size_t size, size_t k,
                           entry *best) {
    const float *floats = x->dtype == SHEAF_FLOAT32 ? (const float *)x->elements + first : NULL;
    size_t most = most_candidates(k, size), held = 0;
    bool has_bound = false;
    float bound = NAN;
    SHEAF_EACH_RUN (start, length, size) {
        for (size_t i = start; i < start + length; i++) {
            if (floats && floats[i] <= bound)
                continue;
            entry candidate = entry_of(x, first + i, i);
            candidate.rank = ~candidate.rank;
            if (has_bound && candidate.rank >= best[k - 1].rank)
                continue;
            best[held++] = candidate;
            if (held < most || i + 1 == size)
                continue;
            merge_sort(best, held, best + most, false);
            held = k;
            has_bound = true;
            bound = floats ? floats[best[k - 1].position] : NAN;
        }
    }
    merge_sort(best, held, best + most, false);
}

static sheaf_status run_top(const sheaf_op_call *call) {
    size_t last = call->result->rank - 1, size = (size_t)call->operands->sizes[last];
    axis_split rows = split_at(call->result, last);
    int32_t *out = call->result->elements;
    entry *best = call->scratch;
    SHEAF_EACH_PACED (row, rows.outer, size) {
        select_largest(call->operands, row * size, size, rows.size, best);
        SHEAF_EACH_PACED (i, rows.size, 1)
            *out++ = (int32_t)best[i].position;
    }
    return SHEAF_OK;
}

#define SORTING(name, which, tensors, gradient_rule)                                               \
    {                                                                                              \
        name, SHEAF_OP_PLAIN, tensors, (tensors) + 1, SHEAF_ANY_FAMILY,                            \
            .operation = (which), .infer = infer_sort, .scratch = sort_scratch,                    \
            .kernel = run_sort, .gradient = (gradient_rule)                                        \
    }

const sheaf_op sheaf_sorting_ops[] = {
    SORTING("sort", SORT, 1, sort_gradient),
    SORTING("argsort", ARGSORT, 1, NULL),
    SORTING("sort_by", SORT_BY, 2, sort_gradient),
    {"argtop_k", SHEAF_OP_PLAIN, 1, 2, ORDERED, .infer = infer_top, .scratch = top_scratch,
     .kernel = run_top},
    {0},
};
