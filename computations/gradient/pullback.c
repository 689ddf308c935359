#include "computations/gradient/pullback.h"

#include "computations/op.h"
#include "computations/shorthand.h"

static void seed(sweep *self, sheaf_node *result, sheaf_node *const *gradients) {
    sheaf_node **leaves = sheaf_build_leaves(self->builder, result);
    for (size_t i = 0; leaves && i < result->type->leaf_count; i++) {
        sheaf_node *gradient = gradients[i];
        if (!gradient)
            continue;
        /* An op, so that even a leaf which the function only passes on has a node in it. */
        sheaf_node *leaf = SHEAF_APPLY(self->builder, "same_shape", leaves[i], gradient);
        if (sheaf_sweep_catch_up(self))
            sheaf_sweep_accumulate(self, leaf, gradient);
    }
}

static bool is_reached_capture(const record *candidate) {
    return candidate->reached && candidate->node->form == SHEAF_FORM_CAPTURE;
}

/* Lists the leaves of the captures that have gradients, and gives those as a struct. */
static sheaf_node *collect_captures(sweep *self, pullback *made) {
    size_t end = self->records.count, room = 0;
    for (const record *each = self->records.items; each < self->records.items + end; each++)
        room += is_reached_capture(each) ? each->node->type->leaf_count : 0;
    sheaf_node **gradients = sheaf_builder_allocate(self->builder, room, sizeof *gradients);
    made->sources = sheaf_builder_allocate(self->builder, room, sizeof *made->sources);
    for (size_t i = 0; i < end; i++) {
        if (!is_reached_capture(&self->records.items[i]))
            continue;
        sheaf_node *capture = self->records.items[i].node,
                   **leaves = sheaf_sweep_leaves(self, capture);
        for (size_t leaf = 0; leaves && leaf < capture->type->leaf_count; leaf++) {
            gradients[made->count] = sheaf_record_of(self, leaves[leaf])->gradient;
            if (gradients[made->count])
                made->sources[made->count++] = (struct source){capture->outer, leaf};
        }
    }
    return sheaf_build_struct(self->builder, made->count, NULL, gradients);
}

static void find_sources(sweep *self, pullback *made) {
    sheaf_node *whole = NULL, **leaves = NULL;
    for (size_t i = 0; i < made->count; i++) {
        struct source *source = &made->sources[i];
        if (source->node != whole)
            leaves = sheaf_sweep_leaves(self, whole = source->node);
        if (leaves)
            source->node = leaves[source->leaf];
    }
}

sheaf_node *sheaf_pullback_sweep(sweep *inner, sheaf_node *result, sheaf_node *const *gradients,
                                 pullback *made) {
    seed(inner, result, gradients);
    sheaf_sweep_back(inner);
    return collect_captures(inner, made);
}

void sheaf_pullback_close(sweep *inner, sheaf_node *result, pullback *made) {
    made->function = sheaf_build_lambda(inner->builder, result);
    sheaf_free(inner->records.items);
    find_sources(inner->outer, made);
}

size_t sheaf_pullback_targets(sweep *self, const pullback *made, size_t count,
                              sheaf_node **targets) {
    for (size_t i = 0; i < made->count; i++) {
        record *source = sheaf_record_of(self, made->sources[i].node);
        if (!source->slot) {
            targets[count++] = source->node;
            source->slot = count;
        }
    }
    return count;
}

static bool is_op(const sheaf_node *node, const char *name) {
    return node->form == SHEAF_FORM_OP && node->detail.op == sheaf_op_named(name);
}

/* The gradient of a gather or a slice is cast before it is spread over zeros, so that the compiler
 * can still add it only where it is not zero. */
static sheaf_node *cast_share(sheaf_builder *builder, sheaf_node *share, sheaf_node *total) {
    sheaf_dtype dtype = total->type->tensor.dtype;
    if (!share || share->type->tensor.dtype == dtype)
        return share;
    sheaf_node *const *of = share->operands;
    if (is_op(share, "pad_like"))
        return SHEAF_APPLY(builder, "pad_like", sheaf_build_cast(builder, of[0], dtype), of[1],
                           of[2]);
    if (!is_op(share, "scatter_add") || !is_op(of[0], "broadcast_like"))
        return sheaf_build_cast(builder, share, dtype);
    sheaf_node *base =
        SHEAF_APPLY(builder, "broadcast_like", sheaf_build_cast(builder, of[0]->operands[0], dtype),
                    of[0]->operands[1]);
    return SHEAF_APPLY(builder, "scatter_add", base, of[1], sheaf_build_cast(builder, of[2], dtype),
                       share->operand_count > 3 ? of[3] : sheaf_build_integer(builder, 0));
}

void sheaf_pullback_add(const sweep *self, const pullback *made, sheaf_node *shares,
                        sheaf_node **totals) {
    for (size_t i = 0; i < made->count; i++) {
        sheaf_node **total = &totals[sheaf_record_of(self, made->sources[i].node)->slot - 1];
        sheaf_node *share = sheaf_build_item(self->builder, shares, i);
        if (*total)
            share = cast_share(self->builder, share, *total);
        *total = sheaf_gradient_plus(self->builder, *total, share);
    }
}

void sheaf_pullback_deliver(sweep *self, size_t count, sheaf_node *const *targets,
                            sheaf_node *totals) {
    for (size_t i = 0; i < count; i++) {
        sheaf_record_of(self, targets[i])->slot = 0;
        sheaf_sweep_accumulate(self, targets[i], sheaf_build_item(self->builder, totals, i));
    }
}
