/* The stage `quantize`. Each tensor becomes <low, step, codes>: an element is rounded to one of the
 * 2^bits levels `low + code * step`, up or down at random so that it is right on average. Codes of
 * fewer than 8 bits share bytes. */
#include "learning/aggregation/stage.h"

/* How the `count` codes of one tensor are packed: as a matrix of `per_word` rows and `words`
 * columns, of which each column becomes one word that is sent. */
typedef struct packing {
    sheaf_builder *builder;
    int64_t bits, count, per_word, words;
} packing;

/* `count` is 0 for a tensor that is sent as it is: one that is empty, or whose size is open. */
static packing packing_of(const sheaf_stage_call *call, const sheaf_type *tensor) {
    packing made = {call->builder, *(const int64_t *)call->stage->options, .count = 1};
    for (size_t axis = 0; axis < tensor->tensor.rank; axis++)
        made.count *= tensor->tensor.sizes[axis] > 0 ? tensor->tensor.sizes[axis] : 0;
    made.per_word = made.bits < 8 ? 8 / made.bits : 1;
    made.words = (made.count + made.per_word - 1) / made.per_word;
    return made;
}

static sheaf_node *reshaped(sheaf_builder *builder, sheaf_node *x, size_t rank,
                            const int64_t *sizes) {
    return SHEAF_APPLY(builder, "reshape", x, sheaf_build_sizes(builder, rank, sizes));
}

/* What a code in each row is worth in its word, as a float32 column. */
static sheaf_node *place_values(const packing *codes) {
    int64_t values[8];
    for (int64_t row = 0; row < codes->per_word; row++)
        values[row] = INT64_C(1) << row * codes->bits;
    sheaf_node *row = sheaf_build_sizes(codes->builder, (size_t)codes->per_word, values);
    return reshaped(codes->builder, sheaf_build_cast(codes->builder, row, SHEAF_FLOAT32), 2,
                    (int64_t[]){codes->per_word, 1});
}

static sheaf_node *pack(const packing *codes, sheaf_node *flat) {
    sheaf_builder *builder = codes->builder;
    if (codes->per_word == 1)
        return sheaf_build_cast(builder, flat, codes->bits == 8 ? SHEAF_UINT8 : SHEAF_UINT16);
    int64_t padding[] = {0, codes->per_word * codes->words - codes->count};
    sheaf_node *padded = SHEAF_FORMULA(builder, "x, padding: pad(cast(x, float32), padding)", flat,
                                       sheaf_build_sizes(builder, 2, padding));
    sheaf_node *rows = reshaped(builder, padded, 2, (int64_t[]){codes->per_word, codes->words});
    return SHEAF_FORMULA(builder, "rows, places: cast(sum(rows * places, 0), uint8)", rows,
                         place_values(codes));
}

static sheaf_node *unpack(const packing *codes, sheaf_node *words) {
    sheaf_builder *builder = codes->builder;
    if (codes->per_word == 1)
        return words;
    double base = exp2((double)codes->bits);
    sheaf_node *shifted = SHEAF_FORMULA(
        builder, "words, places: floor(cast(words, float32) / places)", words, place_values(codes));
    sheaf_node *rows = SHEAF_FORMULA(builder, "x, base, inverse: x - base * floor(inverse * x)",
                                     shifted, base, 1 / base);
    return SHEAF_FORMULA(builder, "rows, count: slice(reshape(rows, [-1]), [0], count)", rows,
                         sheaf_build_sizes(builder, 1, &codes->count));
}

/* This works in float64, where no range of float32s overflows, and where the random fraction keeps
 * its digits when it is added to a large code. */
static sheaf_node *encode_tensor(const packing *codes, sheaf_node *tensor, sheaf_node *seed) {
    sheaf_builder *builder = codes->builder;
    double top = exp2((double)codes->bits) - 1;
    sheaf_node *flat = reshaped(builder, tensor, 1, &codes->count);
    sheaf_node *low = SHEAF_FORMULA(builder, "x: cast(min(x), float64)", flat);
    sheaf_node *spacing = SHEAF_FORMULA(
        builder, "x, low, scale: scale * (cast(max(x), float64) - low)", flat, low, 1 / top);
    sheaf_node *levels =
        SHEAF_FORMULA(builder,
                      "x, low, spacing, seed, top:"
                      "  minimum(floor(divide_or_zero(cast(x, float64) - low, spacing)"
                      "                + cast(random_uniform_like(seed, x), float64)), top)",
                      flat, low, spacing, seed, top);
    return SHEAF_RECORD(builder, {"low", low}, {"step", spacing}, {"codes", pack(codes, levels)});
}

static sheaf_node *decode_tensor(const packing *codes, sheaf_node *code, const sheaf_type *type) {
    sheaf_builder *builder = codes->builder;
    sheaf_node *levels = unpack(codes, sheaf_build_field(builder, code, "codes"));
    sheaf_node *flat = SHEAF_FORMULA(
        builder, "code, levels: code.low + cast(levels, float64) * code.step", code, levels);
    return reshaped(builder, sheaf_build_cast(builder, flat, type->tensor.dtype), type->tensor.rank,
                    type->tensor.sizes);
}

static sheaf_node *encode(sheaf_stage_call *call, sheaf_node *update) {
    sheaf_builder *builder = call->builder;
    sheaf_node **leaves = sheaf_build_leaves(builder, update);
    if (!leaves)
        return NULL;
    for (size_t i = 0; i < update->type->leaf_count; i++) {
        packing codes = packing_of(call, leaves[i]->type);
        sheaf_node *seed = sheaf_build_subseed(builder, call->seed, (int64_t)i);
        if (codes.count)
            leaves[i] = encode_tensor(&codes, leaves[i], seed);
    }
    return sheaf_build_tuple(builder, update->type->leaf_count, leaves);
}

static sheaf_node *decode(sheaf_stage_call *call, sheaf_node *code) {
    sheaf_builder *builder = call->builder;
    size_t count = call->update_type->leaf_count;
    sheaf_type **types = sheaf_builder_allocate(builder, count, sizeof *types);
    sheaf_node **leaves = sheaf_builder_allocate(builder, count, sizeof *leaves);
    if (!types || !leaves)
        return NULL;
    sheaf_type_leaves(call->update_type, types);
    for (size_t i = 0; i < count; i++) {
        packing codes = packing_of(call, types[i]);
        leaves[i] = sheaf_build_item(builder, code, i);
        if (codes.count)
            leaves[i] = decode_tensor(&codes, leaves[i], types[i]);
    }
    return sheaf_build_packed(builder, call->update_type, leaves);
}

sheaf_status sheaf_read_quantize_stage(sheaf_aggregator_stage *stage) {
    static const sheaf_stage_kind kinds[] = {
        {.transform = encode, .decode = decode},
        {.transform = encode, .decode = decode, .streams = true},
    };
    bool streams = false;
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(stage->place, "stream"), &streams));
    int64_t *bits = sheaf_stage_init(stage, &kinds[streams], sizeof *bits);
    if (!bits)
        return sheaf_no_memory();
    *bits = 8;
    sheaf_json place = sheaf_json_optional(stage->place, "bits");
    SHEAF_TRY(sheaf_json_integer(place, 1, 16, bits));
    return 16 % *bits ? sheaf_json_expected(place, "1, 2, 4, 8 or 16") : SHEAF_OK;
}
