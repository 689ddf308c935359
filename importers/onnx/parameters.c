/* Guesses which initializers are parameters. ONNX does not say, so this goes by what reads each,
 * then by its shape, its elements and its name. docs/onnx.md has the rules. */
#include <math.h>

#include "importers/onnx/call.h"

enum {
    AS_WEIGHT = 1,
    AS_TERM = 2,
    AS_FACTOR = 4,
    AS_STATISTIC = 8,
    AS_BIAS = 16,         /* a term beside a product */
    AS_GROUP_AFFINE = 32, /* of an InstanceNormalization that may stand for a group normalization */
    AS_OTHER_OPERAND = 64,
    AS_RESULT = 128 /* not a use: the op rearranges its input, so the result's uses count */
};

/* The bits of `inputs` say which of the op's inputs are used so. */
static const struct {
    const char *ops;
    unsigned inputs, use;
} uses[] = {
    {" Identity Transpose Reshape Flatten Squeeze Unsqueeze Expand Tile Slice Split Cast CastLike "
     "Pad Dropout ",
     1, AS_RESULT},
    {" Concat ", ~0U, AS_RESULT},
    {" Gather ", 1, AS_WEIGHT},
    {" MatMul Gemm Einsum ", ~0U, AS_WEIGHT},
    {" Conv ConvTranspose PRelu LayerNormalization RMSNormalization GroupNormalization "
     "InstanceNormalization BatchNormalization ",
     6, AS_WEIGHT},
    {" BatchNormalization ", 24, AS_STATISTIC},
    {" LSTM GRU RNN ", 142, AS_WEIGHT},
    {" Add Sum ", ~0U, AS_TERM},
    {" Mul ", 3, AS_FACTOR},
};

typedef struct value_uses {
    const char *name;
    const char *made_by; /* an op, or "" */
    unsigned uses;
} value_uses;

static bool lists(const char *words, const char *word) {
    size_t length = strlen(word);
    for (const char *at = words; length && (at = strstr(at + 1, word));)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

static bool reads_result_of(const sheaf_index *values, const Sheaf__OnnxNode *node, size_t index,
                            const char *ops) {
    const value_uses *value =
        index < node->n_input ? sheaf_onnx_find(values, node->input[index]) : NULL;
    return value && lists(ops, value->made_by);
}

static unsigned use_of(const sheaf_index *values, const Sheaf__OnnxNode *node, size_t index) {
    unsigned use = AS_OTHER_OPERAND;
    for (size_t i = 0; i < SHEAF_COUNT(uses); i++)
        if (uses[i].inputs >> (index < 31 ? index : 31) & 1 && lists(uses[i].ops, node->op_type))
            use = uses[i].use;
    if (use == AS_TERM && reads_result_of(values, node, !index, " MatMul Gemm Einsum Conv "))
        return AS_TERM | AS_BIAS;
    if (use == AS_WEIGHT && !strcmp(node->op_type, "InstanceNormalization") &&
        reads_result_of(values, node, 0, " Reshape "))
        return AS_GROUP_AFFINE;
    return use;
}

static bool is_uniform(const sheaf_value *tensor) {
    const float *elements = tensor->tensor.elements;
    for (size_t i = 0; i < tensor->tensor.count; i++)
        if (elements[i] != elements[0] || (elements[i] != 0 && elements[i] != 1))
            return false;
    return true;
}

/* A mask has huge elements. Its first row, like that of a table of sines, may be zeros and ones. */
static bool is_mask_or_table(const sheaf_value *tensor) {
    const float *elements = tensor->tensor.elements;
    size_t rank = tensor->tensor.rank, zeros = 0, ones = 0;
    size_t row = rank ? (size_t)tensor->tensor.sizes[rank - 1] : 1;
    for (size_t i = 0; i < tensor->tensor.count; i++) {
        if (!(fabsf(elements[i]) < 9e3F))
            return true;
        zeros += i < row && elements[i] == 0;
        ones += i < row && elements[i] == 1;
    }
    return zeros && ones && zeros + ones == row;
}

static bool is_vector(const sheaf_value *tensor) {
    for (size_t axis = 0; axis < tensor->tensor.rank; axis++)
        if ((size_t)tensor->tensor.sizes[axis] == tensor->tensor.count)
            return true;
    return false;
}

static sheaf_onnx_role role_of(const char *name, const sheaf_value *tensor, unsigned use) {
    if (!tensor || tensor->tensor.dtype != SHEAF_FLOAT32 || !tensor->tensor.count)
        return SHEAF_ONNX_CONSTANT;
    if (use & AS_STATISTIC)
        return SHEAF_ONNX_STATISTIC;
    const char *last = strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
    if (strstr(last, "mask") || strstr(last, "running_") || strstr(last, "inv_freq"))
        return SHEAF_ONNX_CONSTANT;
    bool is_named = strstr(last, "weight") || (strstr(last, "bias") && use != AS_OTHER_OPERAND);
    bool is_single = tensor->tensor.count == 1;
    bool fits = (use && is_named) || (use & AS_BIAS && tensor->tensor.rank) ||
                (use & AS_TERM && !is_single) ||
                (use & AS_FACTOR && !is_single && is_vector(tensor));
    return (use & AS_WEIGHT && tensor->tensor.rank) ||
                   (use & AS_GROUP_AFFINE && (is_named || !is_uniform(tensor))) ||
                   (fits && !is_mask_or_table(tensor))
               ? SHEAF_ONNX_PARAMETER
               : SHEAF_ONNX_CONSTANT;
}

static sheaf_status add_value(sheaf_arena *arena, sheaf_index *values, const char *name,
                              const char *made_by) {
    value_uses *value = sheaf_arena_allocate(arena, 1, sizeof *value);
    if (!value)
        return sheaf_no_memory();
    *value = (value_uses){name, made_by, 0};
    return *name ? sheaf_onnx_define(values, value) : SHEAF_OK;
}

static void note_uses(const sheaf_index *values, const Sheaf__OnnxNode *node) {
    unsigned later = 0;
    for (size_t i = 0; i < node->n_output; i++)
        if (*node->output[i])
            later |= ((value_uses *)sheaf_onnx_find(values, node->output[i]))->uses;
    for (size_t i = 0; i < node->n_input; i++) {
        value_uses *value = sheaf_onnx_find(values, node->input[i]);
        unsigned use = value ? use_of(values, node, i) : 0;
        if (value)
            value->uses |= use == AS_RESULT ? later : use;
    }
}

sheaf_status sheaf_onnx_guess_roles(sheaf_onnx *model) {
    const Sheaf__OnnxGraph *graph = model->message->graph;
    SHEAF_SCOPED_WITH(sheaf_arena_clear) sheaf_arena arena = {0};
    SHEAF_SCOPED_WITH(sheaf_index_clear) sheaf_index values = {0};
    for (size_t i = 0; i < model->initializer_count; i++)
        SHEAF_TRY(add_value(&arena, &values, model->initializers[i].name, ""));
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t j = 0; j < graph->node[i]->n_output; j++)
            SHEAF_TRY(
                add_value(&arena, &values, graph->node[i]->output[j], graph->node[i]->op_type));
    for (size_t i = graph->n_node; i--;)
        note_uses(&values, graph->node[i]);
    for (size_t i = 0; i < model->initializer_count; i++) {
        sheaf_onnx_initializer *one = &model->initializers[i];
        const value_uses *value = sheaf_onnx_find(&values, one->name);
        one->role = role_of(one->name, one->value, value->uses);
    }
    return SHEAF_OK;
}
