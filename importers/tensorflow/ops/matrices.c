/* Diagonals, bands and the QR factorization. */
#include "importers/tensorflow/ops/ops.h"

/* The first half of the axes and the second half have the same sizes. */
static sheaf_node *lower_diagonal(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    size_t half = rank_of(x) / 2;
    if (!half || rank_of(x) % 2)
        return SHEAF_REFUSE(call->builder, "expected an even count of axes, found %s",
                            sheaf_label(x->type).text);
    sheaf_node *sizes = sheaf_lower_sizes(call, x, 0, half);
    sheaf_node *fits = APPLY(call, "equal", sizes, sheaf_lower_sizes(call, x, half, 2 * half));
    x = sheaf_lower_require(call, x, fits, "the two halves of the shape differ");
    return FORMULA(call, "x, i: gather(reshape(x, -1), i * (cast(size(i), int64) + 1))", x,
                   sheaf_lower_iota(call, sheaf_lower_like(call, sizes)));
}

static sheaf_node *lower_from_diagonal(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *places = sheaf_lower_iota(call, x);
    if (!sheaf_lower_expect_rank(call, x, 1, SHEAF_MAX_RANK / 2))
        return NULL;
    sheaf_node *rows = sheaf_lower_extend_rank(call, places, rank_of(x));
    return APPLY(call, "where", APPLY(call, "equal", rows, places), x, scalar_like(call, 0, x));
}

static bool expect_main_diagonal(sheaf_lowering *call, sheaf_node *k) {
    if (sheaf_static_count(k) != 1 || sheaf_lower_constant(call, k, "k"))
        SHEAF_UNSUPPORTED(call->builder, "%s of diagonals other than the main one", call->op_name);
    return !call->builder->status;
}

static sheaf_node *lower_diagonals(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    if (!expect_main_diagonal(call, call->in[1]) ||
        !sheaf_lower_expect_rank(call, x, 2, SHEAF_MAX_RANK))
        return NULL;
    size_t rank = rank_of(x);
    sheaf_node *width = sheaf_lower_size(call, x, rank - 1);
    sheaf_node *count = APPLY(call, "minimum", sheaf_lower_size(call, x, rank - 2), width);
    return FORMULA(call, "flat, i, width: gather(flat, i * (width + 1), -1)",
                   sheaf_lower_merge_axes(call, x, rank - 2, rank), sheaf_lower_range(call, count),
                   width);
}

/* Matrices of these sizes, with the last axis of `x` on their diagonals, and else `other`. */
static sheaf_node *with_diagonals(sheaf_lowering *call, sheaf_node *x, sheaf_node *rows,
                                  sheaf_node *columns, sheaf_node *other) {
    if (!sheaf_lower_expect_rank(call, x, 1, SHEAF_MAX_RANK - 1))
        return NULL;
    sheaf_node *length = sheaf_lower_size(call, x, rank_of(x) - 1);
    sheaf_node *fits = APPLY(call, "equal", APPLY(call, "minimum", rows, columns), length);
    return FORMULA(call,
                   "x, rows, columns, length, other: let i = expand_dims(rows, 1) "
                   "in where(equal(i, columns), gather(x, minimum(i, length - 1), -1), other)",
                   sheaf_lower_require(call, x, fits, "the diagonal does not fit the sizes"),
                   sheaf_lower_range(call, rows), sheaf_lower_range(call, columns), length, other);
}

/* A count of rows or columns that is -1 is the length of the diagonal. */
static sheaf_node *lower_from_diagonals(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *counts[2];
    if (!expect_main_diagonal(call, call->in[1]) ||
        !sheaf_lower_expect_rank(call, x, 1, SHEAF_MAX_RANK))
        return NULL;
    for (size_t i = 0; i < 2; i++) {
        sheaf_lower_expect_rank(call, call->in[2 + i], 0, 0);
        sheaf_node *given = cast(call, call->in[2 + i], SHEAF_INT64);
        counts[i] = APPLY(call, "where", APPLY(call, "less", given, number(call, 0)),
                          sheaf_lower_size(call, x, rank_of(x) - 1), given);
    }
    return with_diagonals(call, x, counts[0], counts[1], call->in[4]);
}

static sheaf_node *lower_set_diagonals(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    if (!expect_main_diagonal(call, call->in[2]) ||
        !sheaf_lower_expect_rank(call, x, 2, SHEAF_MAX_RANK))
        return NULL;
    return APPLY(call, "same_shape",
                 with_diagonals(call, call->in[1], sheaf_lower_size(call, x, rank_of(x) - 2),
                                sheaf_lower_size(call, x, rank_of(x) - 1), x),
                 x);
}

/* Zeros beyond `below` and `above` diagonals from the main one. A negative count keeps all. */
static sheaf_node *band_of(sheaf_lowering *call, sheaf_node *x, sheaf_node *below,
                           sheaf_node *above) {
    if (!sheaf_lower_expect_rank(call, x, 2, SHEAF_MAX_RANK))
        return NULL;
    sheaf_node *is_kept =
        FORMULA(call,
                "rows, columns, below, above: let offset = columns - expand_dims(rows, 1) "
                "in logical_and(logical_or(less(below, 0), less_equal(-offset, below)), "
                "logical_or(less(above, 0), less_equal(offset, above)))",
                sheaf_lower_range(call, sheaf_lower_size(call, x, rank_of(x) - 2)),
                sheaf_lower_range(call, sheaf_lower_size(call, x, rank_of(x) - 1)), below, above);
    return APPLY(call, "where", is_kept, x, scalar_like(call, 0, x));
}

static sheaf_node *lower_band(sheaf_lowering *call) {
    sheaf_lower_expect_rank(call, call->in[1], 0, 0);
    sheaf_lower_expect_rank(call, call->in[2], 0, 0);
    return band_of(call, call->in[0], cast(call, call->in[1], SHEAF_INT64),
                   cast(call, call->in[2], SHEAF_INT64));
}

/* Columns of zeros need no reflections, so they only complete Q to a square. */
static sheaf_node *lower_qr(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *wide = x;
    if (!sheaf_lower_expect_rank(call, x, 2, SHEAF_MAX_RANK))
        return NULL;
    size_t last = rank_of(x) - 1;
    if (sheaf_tf_flag(call, "full_matrices", false)) {
        sheaf_node *shape =
            SHAPE(call, sheaf_lower_sizes(call, x, 0, last), sheaf_lower_size(call, x, last - 1));
        wide = APPLY(call, "concatenate", x,
                     sheaf_lower_broadcast(call, scalar_like(call, 0, x), shape), number(call, -1));
    }
    sheaf_node *q = APPLY(call, "orthonormalize", wide);
    return RETURN(
        call, q,
        band_of(call, APPLY(call, "matmul_transpose_a", q, x), int64(call, 0), int64(call, -1)));
}

const tf_op sheaf_tf_matrix_ops[] = {
    {"Diag", "t", .lower = lower_from_diagonal},
    {"DiagPart", "t", .lower = lower_diagonal},
    {"MatrixBandPart", "tii", .lower = lower_band},
    {"MatrixDiagPartV3", "tit", lower_diagonals, .attributes = "align"},
    {"MatrixDiagV3", "tiiit", lower_from_diagonals, .attributes = "align"},
    {"MatrixSetDiagV3", "tti", lower_set_diagonals, .attributes = "align"},
    {"Qr", "n", lower_qr, .attributes = "full_matrices", .outputs = "q r"},
    {0},
};
