/* Philox 4x32 with ten rounds, the counter-based generator of Salmon and others (2011). Programs
 * from TensorFlow need exactly its bits. */
#include "computations/ops/ops.h"

enum {
    KEY,
    COUNTER,
    POSITIONS
};

enum {
    ROUNDS = 10,
    BLOCK_WORDS = 4
};

typedef struct block {
    uint32_t words[BLOCK_WORDS];
} block;

static block encrypt(uint64_t key, __uint128_t counter) {
    uint32_t low_key = (uint32_t)key, high_key = (uint32_t)(key >> 32);
    block x;
    for (size_t i = 0; i < BLOCK_WORDS; i++)
        x.words[i] = (uint32_t)(counter >> 32 * i);
    for (size_t round = 0; round < ROUNDS; round++, low_key += 0x9e3779b9, high_key += 0xbb67ae85) {
        uint64_t first = (uint64_t)0xd2511f53 * x.words[0];
        uint64_t second = (uint64_t)0xcd9e8d57 * x.words[2];
        x = (block){{(uint32_t)(second >> 32) ^ x.words[1] ^ low_key, (uint32_t)second,
                     (uint32_t)(first >> 32) ^ x.words[3] ^ high_key, (uint32_t)first}};
    }
    return x;
}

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
    block current = {0};
    SHEAF_EACH_PACED (i, element_count(call->result), 1) {
        uint64_t position = (uint64_t)integer_at(&call->operands[POSITIONS], i);
        if (position / BLOCK_WORDS != held) {
            held = position / BLOCK_WORDS;
            current = encrypt(*key, counter + held);
        }
        out[i] = current.words[position % BLOCK_WORDS];
    }
    return SHEAF_OK;
}

const sheaf_op sheaf_philox_ops[] = {
    {"philox", SHEAF_OP_PLAIN, 3, 3, SHEAF_INTEGERS, .infer = infer_philox, .kernel = run_philox},
    {0},
};
