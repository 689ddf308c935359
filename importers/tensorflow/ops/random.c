/* Random tensors. Seeded ones have the same bits as TensorFlow's: element i is made of the next
 * words of a Philox stream. Ops with a hidden state draw from a new secret key each time. */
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
    sheaf_node *key, *counter; /* no counter, if the key is a secret one */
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

static sheaf_node *draw_secret(sheaf_lowering *call, const char *op, sheaf_node *key,
                               sheaf_node *places, sheaf_dtype dtype) {
    sheaf_node *like =
        APPLY(call, "broadcast_like", sheaf_build_scalar(call->builder, dtype, 0), places);
    return APPLY(call, op, key, like);
}

/* In [0, 1), from the low bits of one word or of two. */
static sheaf_node *draw_uniform(sheaf_lowering *call, stream from, sheaf_node *places,
                                sheaf_dtype dtype) {
    static const int64_t steps[SHEAF_DTYPE_COUNT] = {
        [SHEAF_BFLOAT16] = 1 << 7, [SHEAF_FLOAT16] = 1 << 10, [SHEAF_FLOAT32] = 1 << 23};
    if (!from.counter && sheaf_dtype_in(dtype, SHEAF_FLOATS))
        return draw_secret(call, "secret_uniform_like", from.key, places, dtype);
    if (!from.counter) /* rounded down, so that it stays below 1 */
        return cast(call,
                    FORMULA(call, "u, n: floor(u * n) / n",
                            draw_uniform(call, from, places, SHEAF_FLOAT32),
                            cast(call, int64(call, steps[dtype]), SHEAF_FLOAT32)),
                    dtype);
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
    if (!from.counter)
        return draw_secret(call, "secret_normal_like", from.key, places, dtype);
    sheaf_node *first = FORMULA(call, "i: i - remainder(i, 2)", places);
    sheaf_node *second = APPLY(call, "add", first, number(call, 1));
    return FORMULA(call,
                   "is_first, u, v: let angle = 6.283185307179586 * v "
                   "in where(is_first, sin(angle), cos(angle)) * sqrt(-2 * log(maximum(u, 1e-7)))",
                   APPLY(call, "equal", places, first), draw_uniform(call, from, first, dtype),
                   draw_uniform(call, from, second, dtype));
}

/* The last of twelve normal draws that is below 2. None is, once in 10^16 times. */
static sheaf_node *draw_secret_truncated(sheaf_lowering *call, sheaf_node *key, sheaf_node *places,
                                         sheaf_dtype dtype) {
    sheaf_node *kept = sheaf_build_scalar(call->builder, dtype, 0);
    for (int64_t i = 0; i < 12; i++) {
        sheaf_node *own = APPLY(call, "secret_split", key, number(call, i));
        kept = FORMULA(call, "x, kept: where(less(abs(x), 2), x, kept)",
                       draw_secret(call, "secret_normal_like", own, places, dtype), kept);
    }
    return kept;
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

/* 64 bits for each element. */
static sheaf_node *draw_secret_bits(sheaf_lowering *call, sheaf_node *key, sheaf_node *places) {
    sheaf_node *other = APPLY(call, "secret_split", key, number(call, 0));
    return FORMULA(call,
                   "u, v: cast(u * 4294967296, uint64) * 4294967296 + cast(v * 4294967296, uint64)",
                   draw_secret(call, "secret_uniform_like", key, places, SHEAF_FLOAT64),
                   draw_secret(call, "secret_uniform_like", other, places, SHEAF_FLOAT64));
}

/* The last two inputs are the bounds. */
static sheaf_node *draw_integers(sheaf_lowering *call, stream from, sheaf_node *places) {
    sheaf_node *low = call->in[call->count - 2], *high = call->in[call->count - 1];
    high = sheaf_lower_require(call, high, APPLY(call, "less", low, high), "the range is empty");
    const char *words = "key, counter, i: " WORD("i");
    if (sheaf_dtypes[dtype_of(low)].size == sizeof(uint64_t))
        words = "key, counter, i: " WORD("2 * i") " + " WORD("2 * i + 1") " * 4294967296";
    sheaf_node *bits = from.counter ? FORMULA(call, words, from.key, from.counter, places)
                                    : draw_secret_bits(call, from.key, places);
    sheaf_node *drawn = FORMULA(call, "bits, low, high: low + remainder(bits, high - low)", bits,
                                cast(call, low, SHEAF_UINT64), cast(call, high, SHEAF_UINT64));
    return cast(call, drawn, dtype_of(low));
}

static sheaf_node *draw(sheaf_lowering *call, stream from) {
    sheaf_node *places = sheaf_lower_like(call, call->in[0]);
    if (from.counter) /* a secret draw needs only the shape */
        places = sheaf_lower_iota(call, places);
    if (variant_of(call) == INTEGERS)
        return draw_integers(call, from, places);
    sheaf_dtype dtype = sheaf_tf_dtype(call, "dtype", SHEAF_FLOAT32);
    bool takes_halves = variant_of(call) == UNIFORM || !from.counter;
    if (!sheaf_dtype_in(dtype, takes_halves ? SHEAF_FLOATS | SHEAF_HALVES : SHEAF_FLOATS) ||
        (dtype == SHEAF_FLOAT64 && variant_of(call) == TRUNCATED && from.counter))
        return SHEAF_UNSUPPORTED(call->builder, "%s of %s", call->op_name,
                                 sheaf_dtypes[dtype].name);
    if (variant_of(call) == UNIFORM)
        return draw_uniform(call, from, places, dtype);
    sheaf_dtype wide = dtype == SHEAF_FLOAT64 ? dtype : SHEAF_FLOAT32;
    sheaf_node *drawn = variant_of(call) == NORMAL ? draw_normal(call, from, places, wide)
                        : from.counter             ? draw_truncated(call, from, places)
                                       : draw_secret_truncated(call, from.key, places, wide);
    return cast(call, drawn, dtype);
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

static sheaf_node *new_key(sheaf_lowering *call) {
    return FORMULA(call, "unused: data(\"entropy:\", uint8[32])", number(call, 0));
}

sheaf_node *sheaf_tf_secret_seeds(sheaf_lowering *call) {
    return draw_secret_bits(call, new_key(call), sheaf_lower_range(call, int64(call, 2)));
}

/* TensorFlow keeps a seeded op's position from one call to the next, and a function here keeps
 * nothing. To start from the seeds each time would give every client and round the same noise. So
 * they count only for a draw that is meant to happen once, such as that of initial weights. */
static stream stateful_stream(sheaf_lowering *call) {
    tf_call *self = tf_call_of(call);
    tf_importer *importer = self->importer;
    importer->draws++;
    int64_t seeds[] = {sheaf_tf_integer(call, "seed", 0), sheaf_tf_integer(call, "seed2", 0)};
    bool is_drawn = self->node->drawn_in == importer->graph->translations;
    if (!seeds[0] && !seeds[1] && importer->seeds_by_name) {
        seeds[0] = (int64_t)sheaf_seed_of_name(call->node_name);
        /* A name is unique only in its function, which may also be called twice. */
        seeds[1] = importer->depth ? (int64_t)importer->draws : 0;
        is_drawn = false;
    }
    if ((!seeds[0] && !seeds[1]) || importer->first_run != call->builder->scope || is_drawn)
        return (stream){.key = new_key(call)};
    self->node->drawn_in = importer->graph->translations;
    sheaf_node *counter = sheaf_build_sizes(call->builder, 2, (int64_t[]){0, seeds[1]});
    return (stream){cast(call, int64(call, seeds[0]), SHEAF_UINT64),
                    cast(call, counter, SHEAF_UINT64)};
}

static sheaf_node *lower_stateful(sheaf_lowering *call) {
    return draw(call, stateful_stream(call));
}

/* The order is that of a dataset whose buffer holds all the rows. */
static sheaf_node *lower_shuffle(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    if (!rank_of(x))
        return x;
    stream from = stateful_stream(call);
    sheaf_node *places = sheaf_lower_range(call, sheaf_lower_size(call, x, 0));
    sheaf_node *order =
        from.counter
            ? FORMULA(call,
                      "i, key, counter: let n = maximum(size(i), 1), seeds = stack(key, "
                      "gather(counter, 1), 0), all = sequence_shuffle_buffer(sequence_rows(i), n, "
                      "seeds) in same_shape(sequence_next(sequence_batch(all, n)).element, i)",
                      places, from.key, from.counter)
            : APPLY(call, "argsort", draw_uniform(call, from, places, SHEAF_FLOAT64));
    return APPLY(call, "same_shape", APPLY(call, "gather", x, order), x);
}

/* A sample is the count of the running sums of the odds that do not pass its draw. Logits that are
 * not finite have no odds. */
static sheaf_node *lower_categorical(sheaf_lowering *call) {
    sheaf_node *logits = call->in[0];
    if (!sheaf_lower_expect_rank(call, logits, 2, 2) ||
        !sheaf_lower_expect_rank(call, call->in[1], 0, 0))
        return NULL;
    sheaf_node *shape = SHAPE(call, sheaf_lower_size(call, logits, 0), call->in[1]);
    sheaf_node *places = sheaf_lower_iota(call, sheaf_lower_like(call, shape));
    sheaf_node *samples =
        FORMULA(call,
                "x, u: let top = expand_dims(max(where(isfinite(x), x, -1e308), 1), 1), "
                "sums = expand_dims(cumsum(where(isfinite(x), exp(x - top), 0), 1), 1) "
                "in sum(cast(less_equal(sums, expand_dims(u * max(sums, 2), 2)), int32), 2)",
                cast(call, logits, SHEAF_FLOAT64),
                draw_uniform(call, stateful_stream(call), places, SHEAF_FLOAT64));
    return cast(call, samples, sheaf_tf_dtype(call, "output_dtype", SHEAF_INT64));
}

#define STATEFUL(name, inputs, lower, distribution)                                                \
    { name, inputs, lower, .attributes = "seed seed2", .variant = (distribution) }

const tf_op sheaf_tf_random_ops[] = {
    STATEFUL("Multinomial", "ni", lower_categorical, UNIFORM),
    STATEFUL("RandomShuffle", "t", lower_shuffle, UNIFORM),
    STATEFUL("RandomStandardNormal", "i", lower_stateful, NORMAL),
    STATEFUL("RandomUniform", "i", lower_stateful, UNIFORM),
    STATEFUL("RandomUniformInt", "iii", lower_stateful, INTEGERS),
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
    STATEFUL("TruncatedNormal", "i", lower_stateful, TRUNCATED),
    {0},
};
