/* Reshapes, broadcasts, transposes, slices and paddings of known sizes, each joined with those
 * before it. */
#include <math.h>
#include <string.h>

#include "computations/patterns/pattern.h"
#include "importers/common/fixed.h"

void sheaf_dims_add(sheaf_lowering *call, sheaf_dims *list, int64_t item) {
    if (list->count < SHEAF_MAX_RANK)
        list->at[list->count++] = item;
    else
        SHEAF_UNSUPPORTED(call->builder, "%s on so many axes", call->op_name);
}

sheaf_dims sheaf_dims_join(sheaf_lowering *call, sheaf_dims first, sheaf_dims second) {
    for (size_t i = 0; i < second.count; i++)
        sheaf_dims_add(call, &first, second.at[i]);
    return first;
}

sheaf_dims sheaf_dims_of_type(const sheaf_type *tensor) {
    sheaf_dims sizes = {0};
    for (; tensor->kind == SHEAF_TENSOR && sizes.count < tensor->tensor.rank; sizes.count++)
        sizes.at[sizes.count] = tensor->tensor.sizes[sizes.count];
    return sizes;
}

sheaf_dims sheaf_dims_part(sheaf_dims list, size_t first, size_t end) {
    sheaf_dims part = {0};
    for (size_t i = first; i < end && i < list.count; i++)
        part.at[part.count++] = list.at[i];
    return part;
}

sheaf_dims sheaf_dims_pick(sheaf_dims list, sheaf_dims places) {
    for (size_t i = 0; i < places.count; i++)
        places.at[i] = list.at[places.at[i]];
    return places;
}

sheaf_dims sheaf_dims_filled(size_t count, int64_t item) {
    sheaf_dims list = {.count = count};
    for (size_t i = 0; i < count; i++)
        list.at[i] = item;
    return list;
}

sheaf_dims sheaf_dims_inverse(sheaf_dims order) {
    sheaf_dims inverse = {.count = order.count};
    for (size_t i = 0; i < order.count; i++)
        inverse.at[order.at[i]] = (int64_t)i;
    return inverse;
}

int64_t sheaf_dims_product(sheaf_dims sizes) {
    int64_t product = 1;
    for (size_t i = 0; i < sizes.count; i++)
        if (__builtin_mul_overflow(product, sizes.at[i], &product))
            product = INT64_MAX;
    return product;
}

bool sheaf_dims_equal(sheaf_dims a, sheaf_dims b) {
    return a.count == b.count && !memcmp(a.at, b.at, a.count * sizeof *a.at);
}

unsigned sheaf_dims_bits(sheaf_dims axes) {
    unsigned bits = 0;
    for (size_t i = 0; i < axes.count; i++)
        bits |= 1U << axes.at[i];
    return bits;
}

sheaf_dims sheaf_dims_of_bits(unsigned bits, size_t rank) {
    sheaf_dims axes = {0};
    for (size_t axis = 0; axis < rank && axis < SHEAF_MAX_RANK; axis++)
        if (bits >> axis & 1)
            axes.at[axes.count++] = (int64_t)axis;
    return axes;
}

/* Operand `index` of the op `name`, if that is what made `x`. */
static sheaf_node *operand_of(sheaf_node *x, const char *name, size_t index) {
    x = x ? sheaf_node_origin(x) : NULL;
    return x && is_op(x, name) && index < x->operand_count ? x->operands[index] : NULL;
}

static sheaf_dims read_list(sheaf_node *literal) {
    sheaf_dims list = {.count = (size_t)sheaf_static_count(literal)};
    for (size_t i = 0; i < list.count; i++)
        list.at[i] = sheaf_static_integer_at(literal, i).number;
    return list;
}

sheaf_node *sheaf_fixed_unbroadcast(sheaf_node *x) {
    sheaf_node *source = operand_of(x, "broadcast_to", 0);
    return source ? source : x;
}

sheaf_node *sheaf_fixed_untranspose(sheaf_node *x, sheaf_dims *order) {
    sheaf_node *axes = operand_of(x, "transpose", 1);
    *order = axes ? read_list(axes) : sheaf_dims_of_bits(UINT_MAX, rank_of(x));
    return axes ? operand_of(x, "transpose", 0) : x;
}

static sheaf_dims longer_axes(sheaf_dims sizes) {
    unsigned bits = 0;
    for (size_t axis = 0; axis < sizes.count; axis++)
        bits |= (unsigned)(sizes.at[axis] != 1) << axis;
    return sheaf_dims_of_bits(bits, sizes.count);
}

static sheaf_dims with_rank(sheaf_lowering *call, sheaf_dims sizes, size_t rank) {
    return sheaf_dims_join(call, sheaf_dims_filled(rank > sizes.count ? rank - sizes.count : 0, 1),
                           sizes);
}

static sheaf_node *without_leading_ones(sheaf_lowering *call, sheaf_node *x) {
    sheaf_dims sizes = sizes_of(x), longer = longer_axes(sizes);
    return sheaf_fixed_reshape(
        call, x, sheaf_dims_part(sizes, longer.count ? (size_t)longer.at[0] : SIZE_MAX, SIZE_MAX));
}

/* A broadcast stays last if only axes of size 1 come and go. */
static sheaf_node *reshape_broadcast(sheaf_lowering *call, sheaf_node *x, sheaf_dims sizes) {
    sheaf_node *source = sheaf_fixed_unbroadcast(x);
    sheaf_dims old = longer_axes(sizes_of(x)), new = longer_axes(sizes);
    if (sheaf_static_count(source) == 1)
        return sheaf_fixed_broadcast(call, source, sizes);
    if (!sheaf_dims_equal(sheaf_dims_pick(sizes_of(x), old), sheaf_dims_pick(sizes, new)))
        return NULL;
    sheaf_dims own = with_rank(call, sizes_of(source), rank_of(x)), moved = sizes;
    for (size_t i = 0; i < new.count; i++)
        moved.at[new.at[i]] = own.at[old.at[i]];
    return sheaf_fixed_broadcast(call, sheaf_fixed_reshape(call, source, moved), sizes);
}

sheaf_node *sheaf_fixed_reshape(sheaf_lowering *call, sheaf_node *x, sheaf_dims sizes) {
    if (!x || sheaf_dims_equal(sizes_of(x), sizes))
        return x;
    if (sheaf_static_count(x) == sheaf_dims_product(sizes) && sheaf_static_count(x)) {
        sheaf_node *source = operand_of(x, "reshape", 0);
        if (source)
            return sheaf_fixed_reshape(call, source, sizes);
        sheaf_node *moved =
            sheaf_fixed_unbroadcast(x) != x ? reshape_broadcast(call, x, sizes) : NULL;
        if (moved)
            return moved;
    }
    return APPLY(call, "reshape", x, listed(call, sizes));
}

sheaf_node *sheaf_fixed_broadcast(sheaf_lowering *call, sheaf_node *x, sheaf_dims sizes) {
    if (!x || sheaf_dims_equal(sizes_of(x), sizes))
        return x;
    x = sheaf_fixed_unbroadcast(x);
    if (sheaf_static_count(x) == sheaf_dims_product(sizes))
        return sheaf_fixed_reshape(call, x, sizes);
    return SHEAF_APPLY(call->builder, "broadcast_to", without_leading_ones(call, x),
                       listed(call, sizes));
}

static bool ascends(sheaf_dims list) {
    for (size_t i = 1; i < list.count; i++)
        if (list.at[i - 1] > list.at[i])
            return false;
    return true;
}

/* The transpose of aᵀ·b is bᵀ·a, and that of a·bᵀ is b·aᵀ. JAX writes a weight's gradient so. */
static sheaf_node *transpose_product(sheaf_lowering *call, sheaf_node *x, sheaf_dims order) {
    sheaf_node *matrix = operand_of(x, "reshape", 0) ? operand_of(x, "reshape", 0) : x;
    const char *name =
        operand_of(matrix, "matmul_transpose_a", 0) ? "matmul_transpose_a" : "matmul_transpose_b";
    size_t split = (size_t)order.at[0];
    for (size_t axis = 0; axis < order.count; axis++)
        if ((size_t)order.at[axis] != (axis + split) % order.count)
            return NULL;
    if (!operand_of(matrix, name, 0) || rank_of(matrix) != 2 ||
        sheaf_dims_product(sheaf_dims_part(sizes_of(x), 0, split)) != size_of(matrix, 0))
        return NULL;
    return APPLY(call, name, operand_of(matrix, name, 1), operand_of(matrix, name, 0));
}

sheaf_node *sheaf_fixed_transpose(sheaf_lowering *call, sheaf_node *x, sheaf_dims order) {
    if (!x || call->builder->status)
        return NULL;
    sheaf_dims sizes = sheaf_dims_pick(sizes_of(x), order), first;
    sheaf_node *source = sheaf_fixed_unbroadcast(x);
    if (source != x && sheaf_static_count(x)) {
        source = sheaf_fixed_reshape(call, source, with_rank(call, sizes_of(source), order.count));
        return sheaf_fixed_broadcast(call, sheaf_fixed_transpose(call, source, order), sizes);
    }
    x = sheaf_fixed_untranspose(x, &first);
    order = sheaf_dims_pick(first, order);
    if (ascends(sheaf_dims_pick(order, longer_axes(sizes))))
        return sheaf_fixed_reshape(call, x, sizes);
    sheaf_node *product = transpose_product(call, x, order);
    return product ? sheaf_fixed_reshape(call, product, sizes)
                   : APPLY(call, "transpose", x, listed(call, order));
}

sheaf_node *sheaf_fixed_flip(sheaf_lowering *call, sheaf_node *x, unsigned axes) {
    sheaf_dims order;
    x = sheaf_fixed_untranspose(x, &order);
    axes = sheaf_dims_bits(sheaf_dims_pick(order, sheaf_dims_of_bits(axes, order.count)));
    if (operand_of(x, "flip", 1)) {
        axes ^= sheaf_dims_bits(read_list(operand_of(x, "flip", 1)));
        x = operand_of(x, "flip", 0);
    }
    axes &= sheaf_dims_bits(longer_axes(sizes_of(x)));
    if (axes)
        x = APPLY(call, "flip", x, listed(call, sheaf_dims_of_bits(axes, order.count)));
    return sheaf_fixed_transpose(call, x, order);
}

sheaf_node *sheaf_fixed_place(sheaf_lowering *call, sheaf_node *x, sheaf_dims places, size_t rank) {
    sheaf_dims sizes = sheaf_dims_filled(rank, 1), sources = sheaf_dims_inverse(places);
    for (size_t axis = 0; x && axis < places.count; axis++)
        sizes.at[places.at[axis]] = size_of(x, axis);
    sheaf_dims order = sheaf_dims_pick(sources, sheaf_dims_of_bits(sheaf_dims_bits(places), rank));
    return sheaf_fixed_reshape(call, sheaf_fixed_transpose(call, x, order), sizes);
}

sheaf_node *sheaf_fixed_iota(sheaf_lowering *call, sheaf_dtype dtype, int64_t count, size_t axis,
                             size_t rank) {
    sheaf_dtype counter = count > INT32_MAX ? SHEAF_INT64 : SHEAF_INT32;
    if (sheaf_dtype_in(dtype, SHEAF_INTEGERS) &&
        sheaf_dtypes[dtype].size >= sheaf_dtypes[counter].size)
        counter = dtype;
    sheaf_node *all = SHEAF_APPLY(call->builder, "arange", cast(call, int64(call, count), counter));
    return sheaf_fixed_place(call, cast(call, all, dtype), DIMS((int64_t)axis), rank);
}

sheaf_node *sheaf_fixed_slice(sheaf_lowering *call, sheaf_node *x, sheaf_dims starts,
                              sheaf_dims sizes, sheaf_dims strides) {
    if (sheaf_dims_equal(sizes_of(x), sizes))
        return x;
    if (!sheaf_dims_product(sizes))
        return sheaf_fixed_broadcast(call, scalar_like(call, 0, x), sizes);
    for (size_t axis = 0; axis < sizes.count; axis++) {
        strides.at[axis] = sizes.at[axis] == 1 ? 1 : strides.at[axis];
        sizes.at[axis] = sizes.at[axis] == size_of(x, axis) ? -1 : sizes.at[axis];
    }
    sheaf_node *operands[] = {x, listed(call, starts), listed(call, sizes), listed(call, strides)};
    return sheaf_lower_apply(call, "slice", sheaf_dims_product(strides) == 1 ? 3 : 4, operands);
}

sheaf_node *sheaf_fixed_slice_axis(sheaf_lowering *call, sheaf_node *x, size_t axis, int64_t start,
                                   int64_t size, int64_t stride) {
    sheaf_dims sizes = sizes_of(x), starts = sheaf_dims_filled(sizes.count, 0);
    sheaf_dims strides = sheaf_dims_filled(sizes.count, 1);
    starts.at[axis] = start;
    sizes.at[axis] = size;
    strides.at[axis] = stride;
    return sheaf_fixed_slice(call, x, starts, sizes, strides);
}

int64_t sheaf_sliding_padded(sheaf_sliding axis, int64_t size) {
    int64_t spread = size ? sheaf_dims_product(DIMS(size - 1, axis.spread)) : -1;
    return (spread < INT64_MAX / 2 ? spread : INT64_MAX / 2) + 1 + axis.before + axis.after;
}

int64_t sheaf_sliding_count(sheaf_sliding axis, int64_t size) {
    int64_t room = sheaf_sliding_padded(axis, size) - ((axis.taps - 1) * axis.dilation + 1);
    return room < 0 ? 0 : room / axis.stride + 1;
}

/* Leaves the cropping to its caller. */
static sheaf_node *pad_with_zeros(sheaf_lowering *call, sheaf_node *x, const sheaf_sliding *axes) {
    sheaf_dims sizes = sizes_of(x), starts = sizes, strides = sizes;
    int64_t widths[2 * SHEAF_MAX_RANK];
    for (size_t i = 0; i < sizes.count; i++) {
        sheaf_sliding axis = axes[i];
        starts.at[i] = widths[2 * i] = axis.before = axis.before > 0 ? axis.before : 0;
        widths[2 * i + 1] = axis.after = axis.after > 0 ? axis.after : 0;
        strides.at[i] = sizes.at[i] > 1 ? axis.spread : 1;
        sizes.at[i] = sheaf_sliding_padded(axis, sizes.at[i]);
    }
    if (sheaf_dims_equal(sizes, sizes_of(x)))
        return x;
    if (sheaf_dims_product(strides) > 1)
        return APPLY(call, "pad_like", x, listed(call, starts),
                     sheaf_fixed_broadcast(call, scalar_like(call, 0, x), sizes),
                     listed(call, strides));
    sheaf_node *pairs = sheaf_build_sizes(call->builder, 2 * sizes.count, widths);
    return APPLY(call, "pad", x, sheaf_fixed_reshape(call, pairs, DIMS((int64_t)sizes.count, 2)));
}

sheaf_node *sheaf_fixed_pad(sheaf_lowering *call, sheaf_node *x, sheaf_node *filler,
                            const sheaf_sliding *axes) {
    sheaf_dims sizes = sizes_of(x), starts = sizes;
    for (size_t i = 0; i < sizes.count; i++) {
        sizes.at[i] = sheaf_sliding_padded(axes[i], sizes.at[i]);
        starts.at[i] = axes[i].before < 0 ? -axes[i].before : 0;
        if (sizes.at[i] < 0)
            return SHEAF_REFUSE(call->builder, "the padding crops more than all of axis %zu", i);
    }
    if (!filler || !sheaf_static_count(x))
        return x ? sheaf_fixed_broadcast(call, filler, sizes) : NULL;
    sheaf_node *padded = pad_with_zeros(call, x, axes);
    double constant;
    if (padded != x &&
        !(sheaf_constant_of(filler, &constant) && constant == 0 && !signbit(constant))) {
        sheaf_node *inside = sheaf_build_scalar(call->builder, SHEAF_BOOL, 1);
        inside = pad_with_zeros(call, sheaf_fixed_broadcast(call, inside, sizes_of(x)), axes);
        padded = APPLY(call, "where", inside, padded, filler);
    }
    return sheaf_fixed_slice(call, padded, starts, sizes, sheaf_dims_filled(sizes.count, 1));
}

/* The order of the transpose that every input of the full size ends with, or none. */
static sheaf_dims shared_order(const sheaf_lowering *call, sheaf_dims sizes) {
    sheaf_dims shared = {0}, order;
    for (size_t i = 0; i < call->count; i++) {
        if (!sheaf_dims_equal(sizes_of(call->in[i]), sizes))
            continue;
        if (sheaf_fixed_untranspose(call->in[i], &order) == call->in[i] ||
            (shared.count && !sheaf_dims_equal(shared, order)))
            return (sheaf_dims){0};
        shared = order;
    }
    return shared;
}

sheaf_dims sheaf_fixed_peel(sheaf_lowering *call, sheaf_dims sizes) {
    for (size_t i = 0; i < call->count; i++)
        call->in[i] = sheaf_fixed_unbroadcast(call->in[i]);
    sheaf_dims order = shared_order(call, sizes);
    for (size_t i = 0; order.count && i < call->count; i++) {
        sheaf_node *x = call->in[i];
        bool is_whole = sheaf_dims_equal(sizes_of(x), sizes);
        x = sheaf_fixed_reshape(call, x, with_rank(call, sizes_of(x), order.count));
        x = sheaf_fixed_transpose(call, x, sheaf_dims_inverse(order));
        call->in[i] = is_whole ? x : without_leading_ones(call, x);
    }
    return order;
}
