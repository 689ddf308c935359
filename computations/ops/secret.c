/* Random tensors for secrets, such as the noise of differential privacy. They are functions of a
 * key, a uint8[32], and each op reads a stream of its own. */
#include "base/secret.h"

#include "base/least.h"
#include "computations/ops/ops.h"
#include "kernels/random.h"

enum nonce {
    UNIFORM,
    NORMAL,
    SPLIT
};

static void open_stream(const sheaf_op_call *call, uint64_t block, sheaf_secret_stream *stream) {
    sheaf_secret_open(stream, call->operands->elements, (uint64_t)call->op->operation, block);
}

static sheaf_status check_key(const sheaf_operand *key) {
    if (key->dtype == SHEAF_UINT8 && key->rank == 1 && key->sizes[0] == SHEAF_KEY_SIZE)
        return SHEAF_OK;
    return sheaf_unexpected("a key of type uint8[32]", key);
}

static sheaf_status infer_like(const sheaf_op_call *call, sheaf_operand *result) {
    SHEAF_TRY(check_key(call->operands));
    result->dtype = call->operands[1].dtype;
    take_shape(result, &call->operands[1]);
    return sheaf_check_family(result, SHEAF_FLOATS);
}

/* A float32 takes only the bits that it holds, so that rounding cannot reach 1. */
static sheaf_status run_uniform(const sheaf_op_call *call) {
    sheaf_secret_stream stream;
    open_stream(call, 0, &stream);
    size_t count = element_count(call->result);
    if (call->result->dtype == SHEAF_FLOAT32)
        SHEAF_EACH_PACED (i, count, 1)
            ((float *)call->result->elements)[i] =
                (float)(int32_t)(sheaf_secret_draw(&stream) >> 40) * 0x1p-24F;
    else
        SHEAF_EACH_PACED (i, count, 1)
            ((double *)call->result->elements)[i] = sheaf_secret_uniform(&stream);
    return SHEAF_OK;
}

static sheaf_status run_normal(const sheaf_op_call *call) {
    const sheaf_operand *result = call->result;
    const sheaf_random_isa *random = sheaf_random_kernels(call->kernels);
    sheaf_elementwise_kernel narrow = sheaf_cast_find(call->kernels, SHEAF_FLOAT64, SHEAF_FLOAT32);
    sheaf_secret_stream stream;
    open_stream(call, 0, &stream);
    double drawn[SHEAF_MOST_NORMALS];
    for (size_t at = 0, end = element_count(result), count; at < end; at += count) {
        count = least(random->secret_normals(&stream, drawn), end - at);
        if (result->dtype == SHEAF_FLOAT32)
            narrow(count, (float *)result->elements + at, (const void *[]){drawn}, 0);
        else
            memcpy((double *)result->elements + at, drawn, count * sizeof *drawn);
        sheaf_spend(count);
    }
    return SHEAF_OK;
}

static sheaf_status infer_split(const sheaf_op_call *call, sheaf_operand *result) {
    (void)result;
    const sheaf_operand *number = &call->operands[1];
    if (number->rank || !sheaf_dtype_in(number->dtype, SHEAF_INTEGERS))
        return sheaf_unexpected("an integer scalar", number);
    return check_key(call->operands);
}

static sheaf_status run_split(const sheaf_op_call *call) {
    sheaf_secret_stream stream;
    open_stream(call, (uint64_t)integer_at(&call->operands[1], 0), &stream);
    uint8_t *key = call->result->elements;
    uint64_t draw = 0;
    for (size_t i = 0; i < SHEAF_KEY_SIZE; i++, draw >>= 8) {
        if (i % sizeof draw == 0)
            draw = sheaf_secret_draw(&stream);
        key[i] = (uint8_t)draw;
    }
    return SHEAF_OK;
}

const sheaf_op sheaf_secret_ops[] = {
    {"secret_uniform_like", SHEAF_OP_PLAIN, 2, 2, SHEAF_INTEGERS, .shape_only = OPERAND(1),
     .operation = UNIFORM, .infer = infer_like, .kernel = run_uniform},
    {"secret_normal_like", SHEAF_OP_PLAIN, 2, 2, SHEAF_INTEGERS, .shape_only = OPERAND(1),
     .operation = NORMAL, .infer = infer_like, .kernel = run_normal},
    {"secret_split", SHEAF_OP_PLAIN, 2, 2, SHEAF_INTEGERS, .operation = SPLIT, .infer = infer_split,
     .kernel = run_split},
    {0},
};
