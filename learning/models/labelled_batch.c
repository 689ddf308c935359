#include "learning/models/labelled_batch.h"

/* For each index of the first `rank` axes, whether any of its labels counts. */
static sheaf_node *mask_of_rank(const sheaf_labelled_batch *batch, size_t rank) {
    sheaf_node *mask = batch->mask;
    while (mask && mask->type->tensor.rank > rank)
        mask = SHEAF_FORMULA(batch->builder, "mask: any(mask, -1)", mask);
    return mask;
}

static sheaf_node *count_true(sheaf_builder *builder, sheaf_node *mask) {
    return SHEAF_FORMULA(builder, "mask: sum(cast(mask, int32))", mask);
}

static void keep_only(sheaf_labelled_batch *batch, sheaf_node *mask) {
    sheaf_builder *builder = batch->builder;
    if (batch->mask)
        mask = SHEAF_APPLY(builder, "logical_and", batch->mask, mask);
    batch->mask = sheaf_build_let(builder, "mask", mask);
    if (!batch->is_unlabelled)
        batch->y = SHEAF_FORMULA(builder, "mask, y: where(mask, y, 0)", batch->mask, batch->y);
    batch->pass->examples = count_true(builder, mask_of_rank(batch, 1));
}

void sheaf_ignore_padding(sheaf_labelled_batch *batch, sheaf_node *mask) {
    sheaf_node *labels = batch->is_unlabelled ? batch->output : batch->y;
    if (!mask || !labels || labels->type->tensor.rank < 2 ||
        labels->type->tensor.sizes[1] != mask->type->tensor.sizes[1])
        return;
    for (size_t rank = 2; rank < labels->type->tensor.rank; rank++)
        mask = SHEAF_FORMULA(batch->builder, "mask: expand_dims(mask, -1)", mask);
    keep_only(batch, SHEAF_APPLY(batch->builder, "broadcast_like", mask, labels));
}

sheaf_labelled_batch sheaf_labelled_batch_of(sheaf_pass *pass, sheaf_node *x, bool sparse,
                                             sheaf_ignored_label ignored) {
    sheaf_builder *builder = pass->builder;
    sheaf_labelled_batch batch = {builder, pass, x, .output = pass->predictions};
    batch.y = sheaf_build_cast(builder, sheaf_build_field(builder, pass->batch, "y"),
                               sparse ? SHEAF_INT32 : SHEAF_FLOAT32);
    if (ignored.exists)
        keep_only(&batch, SHEAF_FORMULA(builder, "y, ignored: not_equal(y, ignored)", batch.y,
                                        ignored.label));
    batch.y = sheaf_build_let(builder, "y", batch.y);
    return batch;
}

sheaf_label_sum sheaf_sum_over_labels(const sheaf_labelled_batch *batch, sheaf_node *each) {
    sheaf_builder *builder = batch->builder;
    if (!each || !batch->mask)
        return (sheaf_label_sum){SHEAF_APPLY(builder, "sum", each),
                                 SHEAF_APPLY(builder, "size", each)};
    size_t rank = each->type->tensor.rank;
    sheaf_node *mask = mask_of_rank(batch, rank);
    sheaf_node *count = count_true(builder, rank ? mask : batch->mask);
    sheaf_node *total = SHEAF_FORMULA(builder, "mask, x: sum(where(mask, x, 0))", mask, each);
    if (!rank)
        total = SHEAF_APPLY(builder, "multiply", total,
                            sheaf_build_cast(builder, count, each->type->tensor.dtype));
    return (sheaf_label_sum){total, count};
}

void sheaf_declare_label_mean(const sheaf_labelled_batch *batch, const char *name,
                              sheaf_node *each) {
    sheaf_builder *builder = batch->builder;
    each = sheaf_build_cast(builder, each, SHEAF_FLOAT64);
    if (!batch->mask) {
        sheaf_pass_mean(batch->pass, name, SHEAF_APPLY(builder, "mean", each), NULL);
        return;
    }
    sheaf_label_sum sum = sheaf_sum_over_labels(batch, each);
    sheaf_pass_mean(
        batch->pass, name,
        SHEAF_FORMULA(builder, "total, n: total / cast(n, float64)", sum.total, sum.count),
        sum.count);
}

static sheaf_node *mask_or_all(const sheaf_labelled_batch *batch) {
    return batch->mask ? batch->mask
                       : SHEAF_FORMULA(batch->builder, "y: broadcast_like(true, y)", batch->y);
}

sheaf_type *sheaf_batch_types(const sheaf_labelled_batch *batch) {
    return sheaf_node_type(SHEAF_RECORD(batch->builder, {"Output", batch->output},
                                        {"Labels", batch->y}, {"Mask", mask_or_all(batch)},
                                        {"Input", batch->x}, {"Weights", batch->pass->trainable}));
}

sheaf_node *sheaf_call_on_batch(const sheaf_user_function *function,
                                const sheaf_labelled_batch *batch) {
    sheaf_builder *builder = batch->builder;
    const sheaf_pass *pass = batch->pass;
    /* The seed's streams from 0 up are those of the layers. */
    const sheaf_named_node available[] = {
        {"output", batch->output},
        {"y", batch->y},
        {"mask", mask_or_all(batch)},
        {"x", batch->x},
        {"weights", pass->trainable},
        {"seed", sheaf_build_subseed(builder, pass->seed, -1)},
        {"training", sheaf_build_scalar(builder, SHEAF_BOOL, pass->training)},
        {0}};
    return sheaf_user_function_call(function, available);
}

bool sheaf_expect_mask(const sheaf_user_function *function, const sheaf_labelled_batch *batch,
                       const char *what) {
    if (!batch->mask || sheaf_user_function_parameter(function, "mask"))
        return true;
    SHEAF_PROGRAM_FAIL(batch->builder, function->program,
                       "%s: ignored labels would count in %s; take the parameter mask: Mask, "
                       "and leave them out",
                       function->role, what);
    return false;
}

sheaf_node *sheaf_expect_by_label(const sheaf_user_function *function,
                                  const sheaf_labelled_batch *batch, const char *what,
                                  sheaf_node *each) {
    if (!each)
        return NULL;
    const sheaf_type *type = each->type,
                     *labels = (batch->is_unlabelled ? batch->output : batch->y)->type;
    bool fits = type->kind == SHEAF_TENSOR && type->tensor.rank <= labels->tensor.rank &&
                sheaf_dtype_in(type->tensor.dtype, SHEAF_NUMBERS | SHEAF_BOOLEANS);
    for (size_t axis = 0; fits && axis < type->tensor.rank; axis++)
        fits = type->tensor.sizes[axis] == labels->tensor.sizes[axis];
    if (!fits)
        return SHEAF_PROGRAM_FAIL(batch->builder, function->program,
                                  "%s: %s: expected a scalar, or a number for each row or for each "
                                  "%s of %s; found %s",
                                  function->role, what, batch->is_unlabelled ? "output" : "label",
                                  sheaf_label(labels).text, sheaf_label(type).text);
    return type->tensor.rank == labels->tensor.rank || sheaf_expect_mask(function, batch, what)
               ? each
               : NULL;
}
