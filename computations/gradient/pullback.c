/* Runs the backward pass of a branch or a step, and finds the outer tensors that it reaches. */
#include "computations/gradient/pullback.h"

static void seed(backward_pass *self, sheaf_node *result, sheaf_node *const *gradients) {
    sheaf_node **leaves = sheaf_build_leaves(self->builder, result);
    for (size_t i = 0; leaves && i < result->type->leaf_count; i++) {
        sheaf_node *gradient = gradients[i];
        if (!gradient)
            continue;
        /* An op, so that even a leaf which the function only passes on has a node in it. */
        sheaf_node *leaf = SHEAF_APPLY(self->builder, "same_shape", leaves[i], gradient);
        if (sheaf_backward_add_records(self))
            sheaf_backward_accumulate(self, leaf, gradient);
    }
}

static bool is_reached_capture(const record *candidate) {
    return candidate->reached && candidate->node->form == SHEAF_FORM_CAPTURE;
}

/* Lists the leaves of the captures that have gradients, and gives those as a struct. */
static sheaf_node *collect_captures(backward_pass *self, pullback *made) {
    size_t end = self->records.count, room = 0;
    for (const record *each = self->records.items; each < self->records.items + end; each++)
        room += is_reached_capture(each) ? each->node->type->leaf_count : 0;
    sheaf_node **gradients = sheaf_builder_allocate(self->builder, room, sizeof *gradients);
    made->sources = sheaf_builder_allocate(self->builder, room, sizeof *made->sources);
    for (size_t i = 0; i < end; i++) {
        if (!is_reached_capture(&self->records.items[i]))
            continue;
        sheaf_node *capture = self->records.items[i].node,
                   **leaves = sheaf_backward_leaves(self, capture);
        for (size_t leaf = 0; leaves && leaf < capture->type->leaf_count; leaf++) {
            gradients[made->count] = sheaf_record_of(self, leaves[leaf])->gradient;
            if (gradients[made->count])
                made->sources[made->count++] = (struct source){capture->outer, leaf};
        }
    }
    return sheaf_build_struct(self->builder, made->count, NULL, gradients);
}

static void find_sources(backward_pass *self, pullback *made) {
    sheaf_node *whole = NULL, **leaves = NULL;
    for (size_t i = 0; i < made->count; i++) {
        struct source *source = &made->sources[i];
        if (source->node != whole)
            leaves = sheaf_backward_leaves(self, whole = source->node);
        if (leaves)
            source->node = leaves[source->leaf];
    }
}

sheaf_node *sheaf_pullback_run(backward_pass *inner, sheaf_node *result,
                               sheaf_node *const *gradients, pullback *made) {
    seed(inner, result, gradients);
    sheaf_backward_run(inner);
    return collect_captures(inner, made);
}

void sheaf_pullback_close(backward_pass *inner, sheaf_node *result, pullback *made) {
    made->function = sheaf_build_lambda(inner->builder, result);
    sheaf_free(inner->records.items);
    find_sources(inner->outer, made);
}
