/* Random tensors with the same bits as TensorFlow's: element i is made of the next words of a
 * Philox stream. */
#include "importers/tensorflow/ops/ops.h"

enum algorithm {
    PHILOX = 1,
    AUTOMATIC = 3 /* which is Philox on a CPU */
};

enum distribution {
    UNIFORM,
    NORMAL,
    TRUNCATED,
    INTEGERS
};

typedef struct stream {
    sheaf_node *key, *counter;
} stream;

/* One block under a fixed key turns two seeds into a key and the high half of a counter. */
static stream scramble(sheaf_lowering *call, sheaf_node *seeds) {
    sheaf_node *both = FORMULA(
        call,
        "seeds: let words = cast(philox(const(uint64, 163851598941452064), cast(seeds, uint64), "
        "[[0, 2], [1, 3]]), uint64), halves = gather(words, 0) + gather(words, 1) * 4294967296 "
        "in <gather(halves, 0), halves * const(uint64[2], [0, 1])>",
        seeds);
    return (stream){sheaf_build_item(call->builder, both, 0),
                    sheaf_build_item(call->builder, both, 1)};
}

static sheaf_node *lower_key_and_counter(sheaf_lowering *call) {
    stream made = scramble(call, call->in[0]);
    return RETURN(call, APPLY(call, "reshape", made.key, number(call, 1)), made.counter);
}

static sheaf_node *lower_algorithm(sheaf_lowering *call) {
    return number(call, PHILOX);
}

static sheaf_node *lower_key_counter_and_algorithm(sheaf_lowering *call) {
    stream made = scramble(call, call->in[0]);
    return RETURN(call, APPLY(call, "reshape", made.key, number(call, 1)), made.counter,
                  lower_algorithm(call));
}

#define WORD(place) "cast(philox(key, counter, " place "), uint64)"

/* In [0, 1), from the low bits of one word or of two. */
static sheaf_node *draw_uniform(sheaf_lowering *call, stream from, sheaf_node *places,
                                sheaf_dtype dtype) {
    static const int64_t steps[SHEAF_DTYPE_COUNT] = {
        [SHEAF_BFLOAT16] = 1 << 7, [SHEAF_FLOAT16] = 1 << 10, [SHEAF_FLOAT32] = 1 << 23};
    if (dtype == SHEAF_FLOAT64)
        return FORMULA(
            call,
            "key, counter, i: cast(remainder(" WORD("2 * i") ", 1048576) * 4294967296 + " WORD(
                "2 * i + 1") ", float64) / 4503599627370496",
            from.key, from.counter, places);
    sheaf_node *drawn = FORMULA(
        call, "key, counter, i, n: cast(remainder(" WORD("i") ", n), float32) / cast(n, float32)",
        from.key, from.counter, places, cast(call, int64(call, steps[dtype]), SHEAF_UINT64));
    return cast(call, drawn, dtype);
}

/* The Box-Muller transform. */
static sheaf_node *draw_normal(sheaf_lowering *call, stream from, sheaf_node *places,
                               sheaf_dtype dtype) {
    sheaf_node *first = FORMULA(call, "i: i - remainder(i, 2)", places);
    sheaf_node *second = APPLY(call, "add", first, number(call, 1));
    return FORMULA(call,
                   "is_first, u, v: let angle = 6.283185307179586 * v "
                   "in where(is_first, sin(angle), cos(angle)) * sqrt(-2 * log(maximum(u, 1e-7)))",
                   APPLY(call, "equal", places, first), draw_uniform(call, from, first, dtype),
                   draw_uniform(call, from, second, dtype));
}

/* Each four elements are the first four normal draws below 2 in their own 1,024 words. Sixteen
 * draws have fewer than four such once in 10^14 times, which leaves a zero. */
static sheaf_node *draw_truncated(sheaf_lowering *call, stream from, sheaf_node *places) {
    sheaf_node *tries = FORMULA(
        call, "i: expand_dims(floor_divide(i, 4) * 1024, -1) + arange(const(int64, 16))", places);
    return FORMULA(call,
                   "i, x: let kept = less(abs(x), 2), rank = cumsum(cast(kept, int64), -1), "
                   "own = equal(rank, expand_dims(remainder(i, 4) + 1, -1)) "
                   "in sum(where(logical_and(kept, own), x, 0), -1)",
                   places, draw_normal(call, from, tries, SHEAF_FLOAT32));
}

/* The last two inputs are the bounds. */
static sheaf_node *draw_integers(sheaf_lowering *call, stream from, sheaf_node *places) {
    sheaf_node *low = call->in[call->count - 2], *high = call->in[call->count - 1];
    high = sheaf_lower_require(call, high, APPLY(call, "less", low, high), "the range is empty");
    sheaf_node *bits =
        FORMULA(call,
                sheaf_dtypes[dtype_of(low)].size == sizeof(uint64_t)
                    ? "key, counter, i: " WORD("2 * i") " + " WORD("2 * i + 1") " * 4294967296"
                    : "key, counter, i: " WORD("i"),
                from.key, from.counter, places);
    sheaf_node *drawn = FORMULA(call, "bits, low, high: low + remainder(bits, high - low)", bits,
                                cast(call, low, SHEAF_UINT64), cast(call, high, SHEAF_UINT64));
    return cast(call, drawn, dtype_of(low));
}

static sheaf_node *draw(sheaf_lowering *call, stream from) {
    sheaf_node *places = sheaf_lower_iota(call, sheaf_lower_like(call, call->in[0]));
    if (variant_of(call) == INTEGERS)
        return draw_integers(call, from, places);
    sheaf_dtype dtype = sheaf_tf_dtype(call, "dtype", SHEAF_FLOAT32);
    unsigned families = variant_of(call) == UNIFORM ? SHEAF_FLOATS | SHEAF_HALVES : SHEAF_FLOATS;
    if (!sheaf_dtype_in(dtype, families) ||
        (dtype == SHEAF_FLOAT64 && variant_of(call) == TRUNCATED))
        return SHEAF_UNSUPPORTED(call->builder, "%s of %s", call->op_name,
                                 sheaf_dtypes[dtype].name);
    if (variant_of(call) == TRUNCATED)
        return draw_truncated(call, from, places);
    return (variant_of(call) == NORMAL ? draw_normal : draw_uniform)(call, from, places, dtype);
}

static sheaf_node *lower_seeded(sheaf_lowering *call) {
    return draw(call, scramble(call, call->in[1]));
}

static sheaf_node *lower_keyed(sheaf_lowering *call) {
    sheaf_node *algorithm = call->in[3];
    sheaf_node *is_philox =
        APPLY(call, "logical_or", APPLY(call, "equal", algorithm, number(call, PHILOX)),
              APPLY(call, "equal", algorithm, number(call, AUTOMATIC)));
    sheaf_node *key =
        sheaf_lower_require(call, call->in[1], is_philox, "the algorithm is not Philox");
    if (is_literal(is_philox) && key != call->in[1])
        return SHEAF_UNSUPPORTED(call->builder, "%s with an algorithm other than Philox",
                                 call->op_name);
    return draw(call, (stream){APPLY(call, "gather", key, number(call, 0)),
                               sheaf_lower_slice_axis(call, call->in[2], 0, int64(call, 0),
                                                      int64(call, 2))});
}

/* What a stateful op gives on its first run. Without seeds, it is seeded by its node's name. */
static sheaf_node *lower_first_draw(sheaf_lowering *call) {
    int64_t seeds[] = {sheaf_tf_integer(call, "seed", 0), sheaf_tf_integer(call, "seed2", 0)};
    if (!seeds[0] && !seeds[1])
        seeds[0] = (int64_t)sheaf_seed_of_name(call->node_name);
    sheaf_node *counter = sheaf_build_sizes(call->builder, 2, (int64_t[]){0, seeds[1]});
    return draw(call, (stream){cast(call, int64(call, seeds[0]), SHEAF_UINT64),
                               cast(call, counter, SHEAF_UINT64)});
}

#define STATEFUL(name, distribution)                                                               \
    {                                                                                              \
        name, "i", lower_first_draw, .attributes = "seed seed2", .variant = (distribution),        \
                                     .is_stateful = true                                           \
    }

const tf_op sheaf_tf_random_ops[] = {
    STATEFUL("RandomStandardNormal", NORMAL),
    STATEFUL("RandomUniform", UNIFORM),
    {"StatelessRandomGetAlg", "", .lower = lower_algorithm},
    {"StatelessRandomGetKeyCounter", "i", lower_key_and_counter, .outputs = "key counter"},
    {"StatelessRandomGetKeyCounterAlg", "i", lower_key_counter_and_algorithm,
     .outputs = "key counter alg"},
    {"StatelessRandomNormal", "ii", lower_seeded, .variant = NORMAL},
    {"StatelessRandomNormalV2", "iiii", lower_keyed, .variant = NORMAL},
    {"StatelessRandomUniform", "ii", lower_seeded, .variant = UNIFORM},
    {"StatelessRandomUniformInt", "iiii", lower_seeded, .variant = INTEGERS},
    {"StatelessRandomUniformIntV2", "iiiiii", lower_keyed, .variant = INTEGERS},
    {"StatelessRandomUniformV2", "iiii", lower_keyed, .variant = UNIFORM},
    {"StatelessTruncatedNormal", "ii", lower_seeded, .variant = TRUNCATED},
    {"StatelessTruncatedNormalV2", "iiii", lower_keyed, .variant = TRUNCATED},
    STATEFUL("TruncatedNormal", TRUNCATED),
    {0},
};
