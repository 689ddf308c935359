/* The stage `quantize`. Each tensor becomes <low, step, codes>: an element is rounded to one of the
 * 2^bits levels `low + code * step`, up or down at random so that it is right on average. Codes of
 * fewer than 8 bits share bytes. */
#include "learning/aggregation/stage.h"
#include "learning/arithmetic.h"

/* How the elements of one tensor are laid out: `shares` rows of `words` codes, whose columns are
 * the words that are sent. */
typedef struct layout {
    sheaf_builder *builder;
    int64_t bits, count, shares, words;
} layout;

/* `count` is 0 for a tensor that is sent as it is: one that is empty, or whose size is open. */
static layout layout_of(const sheaf_stage_step *step, const sheaf_type *tensor) {
    layout made = {step->builder, *(const int64_t *)step->stage->settings, .count = 1};
    for (size_t axis = 0; axis < tensor->tensor.rank; axis++)
        made.count *= tensor->tensor.sizes[axis] > 0 ? tensor->tensor.sizes[axis] : 0;
    made.shares = made.bits < 8 ? 8 / made.bits : 1;
    made.words = (made.count + made.shares - 1) / made.shares;
    return made;
}

static sheaf_node *reshaped(sheaf_builder *builder, sheaf_node *x, size_t rank,
                            const int64_t *sizes) {
    return SHEAF_APPLY(builder, "reshape", x, sheaf_build_sizes(builder, rank, sizes));
}

/* What a code in each row is worth in its word, as a float32 column. */
static sheaf_node *place_values(const layout *codes) {
    int64_t values[8];
    for (int64_t row = 0; row < codes->shares; row++)
        values[row] = INT64_C(1) << row * codes->bits;
    sheaf_node *row = sheaf_build_sizes(codes->builder, (size_t)codes->shares, values);
    return reshaped(codes->builder, sheaf_build_cast(codes->builder, row, SHEAF_FLOAT32), 2,
                    (int64_t[]){codes->shares, 1});
}

static sheaf_node *pack(const layout *codes, sheaf_node *flat) {
    sheaf_builder *builder = codes->builder;
    if (codes->shares == 1)
        return sheaf_build_cast(builder, flat, codes->bits == 8 ? SHEAF_UINT8 : SHEAF_UINT16);
    int64_t padding[] = {0, codes->shares * codes->words - codes->count};
    sheaf_node *padded = SHEAF_APPLY(builder, "pad", sheaf_build_cast(builder, flat, SHEAF_FLOAT32),
                                     sheaf_build_sizes(builder, 2, padding));
    sheaf_node *rows = reshaped(builder, padded, 2, (int64_t[]){codes->shares, codes->words});
    sheaf_node *words =
        SHEAF_APPLY(builder, "sum", SHEAF_APPLY(builder, "multiply", rows, place_values(codes)),
                    sheaf_build_integer(builder, 0));
    return sheaf_build_cast(builder, words, SHEAF_UINT8);
}

static sheaf_node *unpack(const layout *codes, sheaf_node *words) {
    sheaf_builder *builder = codes->builder;
    if (codes->shares == 1)
        return words;
    double base = exp2((double)codes->bits);
    sheaf_node *shifted =
        SHEAF_APPLY(builder, "floor",
                    SHEAF_APPLY(builder, "divide", sheaf_build_cast(builder, words, SHEAF_FLOAT32),
                                place_values(codes)));
    sheaf_node *above =
        SHEAF_APPLY(builder, "floor", sheaf_build_times(builder, 1 / base, shifted));
    sheaf_node *rows =
        SHEAF_APPLY(builder, "subtract", shifted, sheaf_build_times(builder, base, above));
    return SHEAF_APPLY(builder, "slice", reshaped(builder, rows, 1, (int64_t[]){-1}),
                       sheaf_build_sizes(builder, 1, (int64_t[]){0}),
                       sheaf_build_sizes(builder, 1, &codes->count));
}

/* In float64 no range of float32s overflows, and a chance keeps its digits beside a large code. */
static sheaf_node *encode_tensor(const layout *codes, sheaf_node *tensor, sheaf_node *seed) {
    sheaf_builder *builder = codes->builder;
    double top = exp2((double)codes->bits) - 1;
    sheaf_node *flat = reshaped(builder, tensor, 1, &codes->count);
    sheaf_node *low = sheaf_build_cast(builder, SHEAF_APPLY(builder, "min", flat), SHEAF_FLOAT64);
    sheaf_node *high = sheaf_build_cast(builder, SHEAF_APPLY(builder, "max", flat), SHEAF_FLOAT64);
    sheaf_node *step =
        sheaf_build_times(builder, 1 / top, SHEAF_APPLY(builder, "subtract", high, low));
    sheaf_node *offsets =
        SHEAF_APPLY(builder, "subtract", sheaf_build_cast(builder, flat, SHEAF_FLOAT64), low);
    sheaf_node *chances = sheaf_build_cast(
        builder, SHEAF_APPLY(builder, "random_uniform_like", seed, flat), SHEAF_FLOAT64);
    sheaf_node *nudged =
        SHEAF_APPLY(builder, "add", SHEAF_APPLY(builder, "divide_or_zero", offsets, step), chances);
    sheaf_node *levels = SHEAF_APPLY(builder, "minimum", SHEAF_APPLY(builder, "floor", nudged),
                                     sheaf_build_real(builder, top));
    return SHEAF_RECORD(builder, {"low", low}, {"step", step}, {"codes", pack(codes, levels)});
}

static sheaf_node *decode_tensor(const layout *codes, sheaf_node *code, const sheaf_type *type) {
    sheaf_builder *builder = codes->builder;
    sheaf_node *levels = sheaf_build_cast(
        builder, unpack(codes, sheaf_build_field(builder, code, "codes")), SHEAF_FLOAT64);
    sheaf_node *flat = SHEAF_APPLY(
        builder, "add", sheaf_build_field(builder, code, "low"),
        SHEAF_APPLY(builder, "multiply", levels, sheaf_build_field(builder, code, "step")));
    return reshaped(builder, sheaf_build_cast(builder, flat, type->tensor.dtype), type->tensor.rank,
                    type->tensor.sizes);
}

static sheaf_node *encode(sheaf_stage_step *step, sheaf_node *update) {
    sheaf_builder *builder = step->builder;
    sheaf_node **leaves = sheaf_build_leaves(builder, update);
    if (!leaves)
        return NULL;
    for (size_t i = 0; i < update->type->leaf_count; i++) {
        layout codes = layout_of(step, leaves[i]->type);
        sheaf_node *seed = sheaf_build_subseed(builder, step->seed, (int64_t)i);
        if (codes.count)
            leaves[i] = encode_tensor(&codes, leaves[i], seed);
    }
    return sheaf_build_tuple(builder, update->type->leaf_count, leaves);
}

static sheaf_node *decode(sheaf_stage_step *step, sheaf_node *code) {
    sheaf_builder *builder = step->builder;
    size_t count = step->update_type->leaf_count;
    sheaf_type **types = sheaf_builder_allocate(builder, count, sizeof *types);
    sheaf_node **leaves = sheaf_builder_allocate(builder, count, sizeof *leaves);
    if (!types || !leaves)
        return NULL;
    sheaf_type_leaves(step->update_type, types);
    for (size_t i = 0; i < count; i++) {
        layout codes = layout_of(step, types[i]);
        leaves[i] = sheaf_build_item(builder, code, i);
        if (codes.count)
            leaves[i] = decode_tensor(&codes, leaves[i], types[i]);
    }
    return sheaf_build_packed(builder, step->update_type, leaves);
}

sheaf_status sheaf_read_quantize_stage(sheaf_aggregator_stage *stage) {
    static const sheaf_stage_kind kinds[] = {
        {.transform = encode, .decode = decode},
        {.transform = encode, .decode = decode, .streams = true},
    };
    bool streams = false;
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(stage->place, "stream"), &streams));
    int64_t *bits = sheaf_stage_settle(stage, &kinds[streams], sizeof *bits);
    if (!bits)
        return sheaf_no_memory();
    *bits = 8;
    sheaf_json place = sheaf_json_optional(stage->place, "bits");
    SHEAF_TRY(sheaf_json_integer(place, 1, 16, bits));
    return 16 % *bits ? sheaf_json_expected(place, "1, 2, 4, 8 or 16") : SHEAF_OK;
}
