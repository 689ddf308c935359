/* Checks an op's inputs, and builds ops and run-time checks. */
#include "importers/common/lowering.h"

#include "serialization/notation/formula.h"

bool sheaf_lower_expect_rank(sheaf_lowering *call, const sheaf_node *tensor, size_t least,
                             size_t most) {
    if (tensor && (rank_of(tensor) < least || rank_of(tensor) > most))
        SHEAF_REFUSE(call->builder, "expected %s%zu axes, found %s",
                     least == most             ? ""
                     : rank_of(tensor) < least ? "at least "
                                               : "at most ",
                     rank_of(tensor) < least ? least : most, sheaf_label(tensor->type).text);
    return !call->builder->status;
}

int64_t sheaf_lower_constant(sheaf_lowering *call, sheaf_node *tensor, const char *what) {
    sheaf_static_integer only = sheaf_static_integer_at(tensor, 0);
    if (tensor && (sheaf_static_count(tensor) != 1 || !is_in(tensor, SHEAF_INTEGERS)))
        SHEAF_REFUSE(call->builder, "expected one integer as the %s, found %s", what,
                     sheaf_label(tensor->type).text);
    else if (!only.is_known)
        SHEAF_UNSUPPORTED(call->builder, "%s with a computed %s", call->op_name, what);
    return call->builder->status ? 0 : only.number;
}

size_t sheaf_lower_axis(sheaf_lowering *call, int64_t axis, size_t rank) {
    if (axis >= -(int64_t)rank && axis < (int64_t)rank)
        return (size_t)(axis < 0 ? axis + (int64_t)rank : axis);
    SHEAF_REFUSE(call->builder, "axis %" PRId64 " is out of range for rank %zu", axis, rank);
    return 0;
}

size_t sheaf_lower_length(sheaf_lowering *call, const sheaf_node *vector) {
    int64_t length = sheaf_static_count(vector);
    if (length == SHEAF_ANY_SIZE)
        SHEAF_UNSUPPORTED(call->builder, "a tensor whose rank is computed");
    if (length > SHEAF_MAX_RANK)
        SHEAF_REFUSE(call->builder, "a tensor has at most %d axes", SHEAF_MAX_RANK);
    return sheaf_lower_expect_rank(call, vector, 0, 1) ? (size_t)length : 0;
}

sheaf_node *sheaf_lower_apply(sheaf_lowering *call, const char *name, size_t count,
                              sheaf_node *const *operands) {
    return sheaf_lower_fold(call, sheaf_build_apply(call->builder, name, count, operands));
}

/* In a builder of its own, so that its nodes count against neither the graph's memory nor limit. */
static sheaf_status formula_function(const char *text, size_t count, const sheaf_type *type,
                                     sheaf_computation **out) {
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_TRY(sheaf_builder_create(&builder));
    sheaf_node *parameter = sheaf_build_parameter(builder, type);
    sheaf_node **inputs = sheaf_builder_allocate(builder, count, sizeof *inputs);
    for (size_t i = 0; inputs && i < count; i++)
        inputs[i] = count == 1 ? sheaf_build_named(builder, parameter, text, strcspn(text, ":"))
                               : sheaf_build_item(builder, parameter, i);
    sheaf_node *body = sheaf_build_formula(builder, text, count, inputs);
    return sheaf_builder_finish(builder, sheaf_build_lambda(builder, body), out);
}

/* The formula is built as a function and then inlined, so its types depend only on those of the
 * operands, and a single operand gets the formula's name for it. Both show in a program's text. */
sheaf_node *sheaf_lower_formula(sheaf_lowering *call, const char *text, size_t count,
                                sheaf_node *const *operands) {
    sheaf_builder *builder = call->builder;
    SHEAF_SCOPED sheaf_computation *function = NULL;
    sheaf_node *argument = count == 1 ? sheaf_build_materialized(builder, operands[0])
                                      : sheaf_build_tuple(builder, count, operands);
    if (argument)
        sheaf_builder_check(builder, formula_function(text, count, argument->type, &function));
    return sheaf_build_inlined(builder, sheaf_build_computation(builder, function), argument);
}

sheaf_node *sheaf_lower_axes(sheaf_lowering *call, size_t first, size_t end, size_t skipped) {
    int64_t axes[SHEAF_MAX_RANK];
    size_t count = 0;
    for (size_t axis = first; axis < end && count < SHEAF_MAX_RANK; axis++)
        if (axis != skipped)
            axes[count++] = (int64_t)axis;
    return sheaf_build_sizes(call->builder, count, axes);
}

sheaf_node *sheaf_lower_require(sheaf_lowering *call, sheaf_node *tensor, sheaf_node *condition,
                                const char *message) {
    condition = APPLY(call, "all", condition);
    if (is_literal(condition) && *(const bool *)condition->detail.value->tensor.elements)
        return tensor;
    sheaf_text text = {0};
    sheaf_text_printf(&text, "node \"%.200s\" (%s): %s", call->node_name, call->op_name, message);
    SHEAF_SCOPED char *whole = NULL;
    sheaf_builder_check(call->builder, sheaf_text_finish(&text, &whole));
    sheaf_node *string = whole ? sheaf_build_string(call->builder, whole) : NULL;

    return APPLY(call, "require", tensor, condition, string);
}
