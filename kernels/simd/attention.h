/* Attention on float32, for a block of queries at a time.
 *
 * Each lane is a query. So a softmax needs no sums across lanes, heads of any width fill the
 * vectors, and the keys and values are read where they lie. The gradient computes the block's
 * weights again. */
#ifndef SHEAF_KERNELS_SIMD_ATTENTION_H
#define SHEAF_KERNELS_SIMD_ATTENTION_H

#include "kernels/attention.h"
#include "kernels/simd/carve.h"
#include "kernels/simd/cover.h"
#include "kernels/simd/softmax.h"
#include "kernels/simd/transpose.h"

#define BLOCK_QUERIES ((size_t)32)
#define KEYS_IN_RUN ((size_t)120) /* of a product, whose operands then stay in the first cache */

/* Heads take turns at each block, to share its mask, while this many floats of theirs are cached.
 */
#define GROUP_FLOATS 32768

typedef struct query_block {
    const sheaf_attention *all;
    size_t piece, top, count;                    /* its queries */
    size_t width;                                /* of each row below: `count`, in whole vectors */
    size_t keys;                                 /* those after them have no weight */
    float *turned;                               /* queries or results, transposed */
    float *weights, *slopes;                     /* a row for each key */
    float *mask;                                 /* likewise; a bool is 0 or all ones */
    size_t mask_offset, mask_top, unmasked_keys; /* which part of the mask that holds */
} query_block;

static query_block carve_block(const sheaf_attention *all, carver *from) {
    size_t width = least(BLOCK_QUERIES, round_up(all->queries, LANES));
    size_t depth = all->depth > all->value_depth ? all->depth : all->value_depth;
    query_block block = {all, .mask_top = SIZE_MAX};
    block.turned = carve(from, depth * width, sizeof(float));
    block.weights = carve(from, all->keys * width, sizeof(float));
    block.slopes = carve(from, round_up(all->keys, LANES) * width, sizeof(float));
    block.mask = carve(from, all->keys * width, sizeof(float));
    return block;
}

static size_t attention_scratch(const sheaf_attention *all) {
    carver measure = {0};
    carve_block(all, &measure);
    return measure.used;
}

/* Transposes `block->count` rows, and fills the lanes after them with zeros. */
static void turn_rows(const query_block *block, float *out, const float *in, size_t columns,
                      size_t stride) {
    SHEAF_EACH_PACED (i, block->count < block->width ? columns : 0, LANES)
        store(out + (i + 1) * block->width - LANES, splat(0));
    transpose_strided(block->count, columns, out, block->width, in, stride);
}

/* Makes floats of the block's rows of a mask of bools, in `slopes`. */
static void widen_mask(const query_block *block, const uint8_t *bools) {
    const sheaf_attention *all = block->all;
    SHEAF_EACH_PACED (i, block->count, all->keys) {
        const uint8_t *row = bools + i * all->mask.query_stride;
        float *out = block->slopes + i * all->keys;
        size_t key = 0;
        for (; key + LANES <= all->keys; key += LANES)
            store(out + key, (floats)-load_bytes(row + key));
        for (; key < all->keys; key++)
            memcpy(out + key, &(int32_t){-row[key]}, sizeof(float));
    }
}

/* For a mask that is the same for all queries, or for all keys. */
static void repeat_mask(const query_block *block, size_t offset) {
    const sheaf_attention_mask *mask = &block->all->mask;
    SHEAF_EACH_PACED (key, block->all->keys, block->width) {
        float *row = block->mask + key * block->width;
        for (size_t i = 0; i < (mask->query_stride ? block->width : 1); i++) {
            size_t at =
                offset + key * mask->key_stride + least(i, block->count - 1) * mask->query_stride;
            if (mask->is_additive)
                row[i] = ((const float *)mask->elements)[at];
            else
                memcpy(row + i, &(int32_t){-((const uint8_t *)mask->elements)[at]}, sizeof *row);
        }
        ints first;
        memcpy(&first, row, sizeof first);
        for (size_t i = 0; !mask->query_stride && i < block->width; i += LANES)
            store(row + i, (floats)(first[0] + (ints){0}));
    }
}

static bool masks_whole_key(const query_block *block, size_t key) {
    floats seen = splat(0);
    for (size_t i = 0; i < block->width; i += LANES) {
        floats x = load(block->mask + key * block->width + i);
        ints counts = block->all->mask.is_additive ? x != -INFINITY : (ints)x;
        seen += zero_unless(counts & first_lanes(block->count - i), splat(1));
    }
    return join_lanes(add, seen)[0] == 0;
}

static void turn_mask(query_block *block) {
    const sheaf_attention *all = block->all;
    const sheaf_attention_mask *mask = &all->mask;
    size_t offset = sheaf_mask_offset(mask, block->piece, block->top);
    if (block->mask_top == block->top && block->mask_offset == offset)
        return;
    block->mask_top = block->top;
    block->mask_offset = offset;
    if (!mask->query_stride || !mask->key_stride) {
        repeat_mask(block, offset);
    } else if (mask->is_additive) {
        turn_rows(block, block->mask, (const float *)mask->elements + offset, all->keys, all->keys);
    } else {
        widen_mask(block, (const uint8_t *)mask->elements + offset);
        turn_rows(block, block->mask, block->slopes, all->keys, all->keys);
    }
    size_t keys = all->keys;
    while (keys > 1 && masks_whole_key(block, keys - 1))
        sheaf_pace(keys--, block->width);
    block->unmasked_keys = keys;
}

static size_t key_offset(const query_block *block, size_t key, size_t depth) {
    return sheaf_head_offset(block->all, block->piece, key, block->all->keys, depth);
}

static size_t query_offset(const query_block *block, size_t depth) {
    return sheaf_head_offset(block->all, block->piece, block->top, block->all->queries, depth);
}

static void multiply_runs(panel *job, size_t rows) {
    for (size_t top = 0; top < rows; top += KEYS_IN_RUN) {
        cover_panel(job, top, (uint32_t)least(KEYS_IN_RUN, rows - top));
        sheaf_spend(job->depth * job->columns);
    }
}

/* pairs[key, query] = the key's row of `by_key` · the query's row of `by_query`. */
static void pair_up(const query_block *block, float *pairs, const float *by_key,
                    const float *by_query, size_t depth) {
    size_t stride = block->all->heads * depth;
    turn_rows(block, block->turned, by_query + query_offset(block, depth), depth, stride);
    panel job = {block->width,
                 depth,
                 .a = by_key + key_offset(block, 0, depth),
                 .a_row_stride = stride,
                 .a_step = 1,
                 .b = block->turned,
                 .b_step = block->width,
                 .out_stride = block->width};
    job.out = pairs;
    multiply_runs(&job, block->keys);
}

/* Sets each query's row of `by_query` to the sum of the rows of `by_key`, weighted by `pairs`. */
static void sum_over_keys(const query_block *block, float *by_query, const float *pairs,
                          const float *by_key, size_t depth) {
    size_t stride = block->all->heads * depth;
    for (size_t key = 0; key < block->keys; key += KEYS_IN_RUN) {
        panel job = {block->width,
                     least(KEYS_IN_RUN, block->keys - key),
                     .a = by_key + key_offset(block, key, depth),
                     .a_row_stride = 1,
                     .a_step = stride,
                     .b = pairs + key * block->width,
                     .b_step = block->width,
                     .out = block->turned,
                     .addend = key ? block->turned : NULL,
                     .out_stride = block->width};
        multiply_runs(&job, depth);
    }
    transpose_strided(depth, block->count, by_query + query_offset(block, depth), stride,
                      block->turned, block->width);
}

/* Adds to each key's row of `by_key` the sum of the rows of `by_query`, weighted by `pairs`. */
static void sum_over_queries(const query_block *block, float *by_key, const float *pairs,
                             const float *by_query, size_t depth) {
    size_t stride = block->all->heads * depth;
    by_key += key_offset(block, 0, depth);
    panel job = {depth,
                 block->count,
                 .a = pairs,
                 .a_row_stride = block->width,
                 .a_step = 1,
                 .b = by_query + query_offset(block, depth),
                 .b_step = stride,
                 .out = by_key,
                 .addend = by_key,
                 .out_stride = stride};
    multiply_runs(&job, block->keys);
}

/* One vector of a block's queries. A copy, so that stores are known not to change it. */
typedef struct query_lanes {
    size_t keys, width;
    float *weights, *slopes;
    const float *bools, *addends; /* or NULL */
    ints last_key;                /* that each may see */
} query_lanes;

INLINE query_lanes lanes_at(const query_block *block, size_t lane) {
    const sheaf_attention *all = block->all;
    const float *mask = all->mask.elements ? block->mask + lane : NULL;
    ints own = lane_numbers() + (int32_t)(block->top + lane);
    return (query_lanes){block->keys,
                         block->width,
                         block->weights + lane,
                         block->slopes + lane,
                         all->mask.is_additive ? NULL : mask,
                         all->mask.is_additive ? mask : NULL,
                         all->is_causal ? own : INT32_MAX + (ints){0}};
}

INLINE ints sees_key(const query_lanes *lanes, size_t key) {
    ints sees = lanes->last_key >= (int32_t)key;
    return lanes->bools ? sees & (ints)load(lanes->bools + key * lanes->width) : sees;
}

/* Scales and masks the products, and gives the largest. */
INLINE floats make_scores(query_lanes lanes, float scale, float fill) {
    floats largest = splat(-INFINITY);
    SHEAF_EACH_PACED (key, lanes.keys, LANES) {
        floats x = load(lanes.weights + key * lanes.width) * scale;
        if (lanes.addends)
            x += load(lanes.addends + key * lanes.width);
        x = choose(sees_key(&lanes, key), x, splat(fill));
        store(lanes.weights + key * lanes.width, x);
        largest = larger(largest, x);
    }
    return largest;
}

INLINE void normalize_scores(query_lanes lanes, floats largest, float empty) {
    floats total = splat(0), shift = zero_unless(largest != -INFINITY, largest);
    for (size_t first = 0; first < lanes.keys; first += KEYS_IN_RUN, sheaf_spend(KEYS_IN_RUN)) {
        floats sum = splat(0);
        for (size_t key = first; key < least(lanes.keys, first + KEYS_IN_RUN); key++) {
            floats x = decay(load(lanes.weights + key * lanes.width) - shift);
            store(lanes.weights + key * lanes.width, x);
            sum += x;
        }
        total += sum;
    }
    floats share = choose(total == 0, splat(empty), 1 / total);
    SHEAF_EACH_PACED (key, lanes.keys, LANES)
        store(lanes.weights + key * lanes.width, load(lanes.weights + key * lanes.width) * share);
}

/* False if the keys that were left out would have had some weight after all. */
static bool weigh_keys(const query_block *block) {
    const sheaf_attention *all = block->all;
    float fill = (float)all->fill;
    pair_up(block, block->weights, all->inputs[SHEAF_KEYS], all->inputs[SHEAF_QUERIES], all->depth);
    for (size_t lane = 0; lane < block->width; lane += LANES) {
        query_lanes lanes = lanes_at(block, lane);
        floats largest = make_scores(lanes, (float)all->scale, fill);
        if (block->keys < all->keys && (fill != -INFINITY || all->empty != 0)) {
            ints matters = ~(fill - largest < LEAST_DECAY) & first_lanes(block->count - lane);
            if (join_lanes(add, zero_unless(matters, splat(1)))[0] != 0)
                return false;
        }
        normalize_scores(lanes, largest, (float)all->empty);
    }
    return true;
}

/* Turns the gradient of the weights into that of the products. */
INLINE void back_through_softmax(query_lanes lanes, float scale) {
    floats mean = splat(0);
    SHEAF_EACH_PACED (key, lanes.keys, LANES)
        mean += load(lanes.weights + key * lanes.width) * load(lanes.slopes + key * lanes.width);
    SHEAF_EACH_PACED (key, lanes.keys, LANES) {
        size_t at = key * lanes.width;
        floats slope = (load(lanes.slopes + at) - mean) * load(lanes.weights + at) * scale;
        store(lanes.slopes + at, zero_unless(sees_key(&lanes, key), slope));
    }
}

static void differentiate_block(const query_block *block) {
    const sheaf_attention *all = block->all;
    sum_over_queries(block, all->gradients[SHEAF_VALUES], block->weights, all->gradient,
                     all->value_depth);
    pair_up(block, block->slopes, all->inputs[SHEAF_VALUES], all->gradient, all->value_depth);
    for (size_t lane = 0; lane < block->width; lane += LANES)
        back_through_softmax(lanes_at(block, lane), (float)all->scale);
    sum_over_keys(block, all->gradients[SHEAF_QUERIES], block->slopes, all->inputs[SHEAF_KEYS],
                  all->depth);
    sum_over_queries(block, all->gradients[SHEAF_KEYS], block->slopes, all->inputs[SHEAF_QUERIES],
                     all->depth);
}

static void attend_block(query_block *block) {
    const sheaf_attention *all = block->all;
    block->keys = all->is_causal ? least(all->keys, block->top + block->count) : all->keys;
    if (all->mask.elements) {
        turn_mask(block);
        block->keys = least(block->keys, block->unmasked_keys);
    }
    while (!weigh_keys(block))
        block->keys = all->keys;
    if (all->gradient)
        differentiate_block(block);
    else
        sum_over_keys(block, all->out, block->weights, all->inputs[SHEAF_VALUES], all->value_depth);
}

static void attend(const void *state, size_t first, size_t end, void *scratch) {
    const sheaf_attention *all = state;
    query_block block = carve_block(all, &(carver){scratch, 0});
    size_t group = divide_up(GROUP_FLOATS, all->keys * (all->depth + all->value_depth));
    for (; first < end; first += group)
        for (block.top = 0; block.top < all->queries; block.top += BLOCK_QUERIES) {
            block.count = least(BLOCK_QUERIES, all->queries - block.top);
            block.width = round_up(block.count, LANES);
            for (block.piece = first; block.piece < least(end, first + group); block.piece++)
                attend_block(&block);
        }
}

static const sheaf_attention_kernel attention_kernel = {attend, attention_scratch};

#endif
