/* Words of the Philox stream, at any positions. */
#include "base/philox.h"

#include "computations/ops/ops.h"

enum {
    KEY,
    COUNTER,
    POSITIONS
};

static sheaf_status infer_philox(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *key = &call->operands[KEY], *counter = &call->operands[COUNTER];
    if (key->dtype != SHEAF_UINT64 || key->rank)
        return sheaf_unexpected("a uint64 as the key", key);
    if (counter->dtype != SHEAF_UINT64 || counter->rank != 1 ||
        !merge_size(&(int64_t){2}, counter->sizes[0]))
        return sheaf_unexpected("a uint64[2] as the counter", counter);
    result->dtype = SHEAF_UINT32;
    take_shape(result, &call->operands[POSITIONS]);
    return sheaf_check_family(&call->operands[POSITIONS], SHEAF_INTEGERS);
}

static sheaf_status run_philox(const sheaf_op_call *call) {
    const uint64_t *key = call->operands[KEY].elements, *halves = call->operands[COUNTER].elements;
    __uint128_t counter = (__uint128_t)halves[1] << 64 | halves[0];
    uint32_t *out = call->result->elements;
    uint64_t held = UINT64_MAX;
    sheaf_philox_block current = {0};
    SHEAF_EACH_PACED (i, element_count(call->result), 1) {
        uint64_t position = (uint64_t)integer_at(&call->operands[POSITIONS], i);
        if (position / SHEAF_PHILOX_WORDS != held) {
            held = position / SHEAF_PHILOX_WORDS;
            current = sheaf_philox(*key, counter + held);
        }
        out[i] = current.words[position % SHEAF_PHILOX_WORDS];
    }
    return SHEAF_OK;
}

const sheaf_op sheaf_philox_ops[] = {
    {"philox", SHEAF_OP_PLAIN, 3, 3, SHEAF_INTEGERS, .infer = infer_philox, .kernel = run_philox},
    {0},
};
