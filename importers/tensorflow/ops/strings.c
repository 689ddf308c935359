/* Splitting strings, into the three parts of a sparse tensor. */
#include "importers/tensorflow/ops/ops.h"

typedef struct splitting {
    sheaf_node *separators, *skips_empty, *limit;
} splitting;

static sheaf_node *count_parts(sheaf_lowering *call, sheaf_node *strings, splitting how) {
    return APPLY(call, "split_count", strings, how.separators, how.skips_empty, how.limit);
}

static sheaf_node *all_parts(sheaf_lowering *call, sheaf_node *strings, splitting how) {
    sheaf_node *total = APPLY(call, "sum", count_parts(call, strings, how));
    return APPLY(call, "split_like", strings, how.separators, how.skips_empty, how.limit,
                 sheaf_lower_like(call, SHAPE(call, total)));
}

static splitting into_bytes(sheaf_lowering *call) {
    return (splitting){sheaf_lower_broadcast(call, sheaf_build_string(call->builder, ""),
                                             SHAPE(call, int64(call, 0))),
                       sheaf_build_scalar(call->builder, SHEAF_BOOL, 0), int64(call, -1)};
}

/* A part's row is the count of the rows that end before it. */
static sheaf_node *return_sparse(sheaf_lowering *call, sheaf_node *counts, sheaf_node *parts) {
    sheaf_node *indices =
        FORMULA(call,
                "counts, places: let ends = cumsum(counts), "
                "marks = scatter_add(pad(zeros_like(places), [0, 1]), ends, ones_like(ends)), "
                "rows = slice_like(cumsum(marks), [0], places) "
                "in stack(rows, places - gather(ends - counts, rows), 1)",
                counts, sheaf_lower_iota(call, parts));
    sheaf_node *widest = FORMULA(call, "counts: max(pad(counts, 1))", counts);
    return RETURN(call, indices, parts, SHAPE(call, sheaf_lower_size(call, counts, 0), widest));
}

static bool expect_vector_and_scalar(sheaf_lowering *call) {
    return sheaf_lower_expect_rank(call, call->in[0], 1, 1) &&
           sheaf_lower_expect_rank(call, call->in[1], 0, 0);
}

/* Each byte of the delimiter separates, and an empty string has no parts. */
static sheaf_node *lower_split_at_bytes(sheaf_lowering *call) {
    if (!expect_vector_and_scalar(call))
        return NULL;
    bool skips = sheaf_tf_flag(call, "skip_empty", true);
    splitting how = {all_parts(call, call->in[1], into_bytes(call)),
                     sheaf_build_scalar(call->builder, SHEAF_BOOL, skips), int64(call, -1)};
    sheaf_node *x = call->in[0], *has_text = FORMULA(call, "x: not_equal(x, \"\")", x);
    sheaf_node *counts = APPLY(call, "where", has_text, count_parts(call, x, how), int64(call, 0));
    sheaf_node *texts = APPLY(call, "gather", x, sheaf_lower_nonzero(call, has_text));
    return return_sparse(call, counts, all_parts(call, texts, how));
}

/* As in Python, an empty separator stands for any run of white space. */
static sheaf_node *lower_split(sheaf_lowering *call) {
    if (!expect_vector_and_scalar(call))
        return NULL;
    sheaf_node *spaces =
        all_parts(call, sheaf_build_string(call->builder, " \t\n\v\f\r"), into_bytes(call));
    sheaf_node *is_empty = FORMULA(call, "x: equal(x, \"\")", call->in[1]);
    splitting how = {APPLY(call, "where", is_empty, spaces, call->in[1]), is_empty,
                     int64(call, sheaf_tf_integer(call, "maxsplit", -1))};
    return return_sparse(call, count_parts(call, call->in[0], how),
                         all_parts(call, call->in[0], how));
}

static sheaf_node *lower_length(sheaf_lowering *call) {
    return cast(call, count_parts(call, call->in[0], into_bytes(call)), SHEAF_INT32);
}

const tf_op sheaf_tf_string_ops[] = {
    {"StringLength", "t", lower_length, .attributes = "unit=BYTE"},
    {"StringSplit", "tt", lower_split_at_bytes, .attributes = "skip_empty",
     .outputs = "indices values shape"},
    {"StringSplitV2", "tt", lower_split, .attributes = "maxsplit",
     .outputs = "indices values shape"},
    {0},
};
