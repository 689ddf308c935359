/* The steps that every row takes: checking inputs, applying built-ins, giving outputs. */
#include "importers/tensorflow/ops/ops.h"
#include "sheaf/notation.h"

bool sheaf_tf_expect_rank(tf_call *call, const sheaf_node *tensor, size_t least, size_t most) {
    if (tensor && (rank_of(tensor) < least || rank_of(tensor) > most))
        SHEAF_REFUSE(call->builder, "expected %s%zu axes, found %s",
                     least == most             ? ""
                     : rank_of(tensor) < least ? "at least "
                                               : "at most ",
                     rank_of(tensor) < least ? least : most, sheaf_label(tensor->type).text);
    return !call->builder->status;
}

int64_t sheaf_tf_constant(tf_call *call, sheaf_node *tensor, const char *what) {
    tf_integer only = sheaf_tf_integer_at(tensor, 0);
    if (tensor && (sheaf_tf_count(tensor) != 1 || !is_in(tensor, SHEAF_INTEGERS)))
        SHEAF_REFUSE(call->builder, "expected one integer as the %s, found %s", what,
                     sheaf_label(tensor->type).text);
    else if (!only.is_known)
        TF_UNSUPPORTED(call->builder, "%s with a computed %s", call->op->name, what);
    return call->builder->status ? 0 : only.number;
}

size_t sheaf_tf_axis(tf_call *call, int64_t axis, size_t rank) {
    if (axis >= -(int64_t)rank && axis < (int64_t)rank)
        return (size_t)(axis < 0 ? axis + (int64_t)rank : axis);
    SHEAF_REFUSE(call->builder, "axis %" PRId64 " is out of range for rank %zu", axis, rank);
    return 0;
}

size_t sheaf_tf_length(tf_call *call, const sheaf_node *vector) {
    int64_t length = sheaf_tf_count(vector);
    if (length == SHEAF_ANY_SIZE)
        TF_UNSUPPORTED(call->builder, "a tensor whose rank is computed");
    if (length > SHEAF_MAX_RANK)
        SHEAF_REFUSE(call->builder, "a tensor has at most %d axes", SHEAF_MAX_RANK);
    return sheaf_tf_expect_rank(call, vector, 0, 1) ? (size_t)length : 0;
}

sheaf_node *sheaf_tf_apply(tf_call *call, const char *name, size_t count,
                           sheaf_node *const *operands) {
    return sheaf_tf_fold(call->importer, sheaf_build_apply(call->builder, name, count, operands));
}

/* The formula as a program: a function whose parameters have the types of `operands`. */
static sheaf_status spell_formula(const char *formula, size_t count, sheaf_node *const *operands,
                                  char **out) {
    sheaf_string body = text_of(formula), names = take_word(&body, ':');
    sheaf_text text = {0};
    for (size_t i = 0; i < count; i++) {
        sheaf_string name = take_word(&names, ',');
        sheaf_text_printf(&text, "%s%.*s: ", i ? "," : "(", (int)name.size, name.bytes);
        sheaf_type_write(&text, operands[i]->type);
    }
    sheaf_text_printf(&text, " ->%s)", body.bytes);
    return sheaf_text_finish(&text, out);
}

/* The parser's errors point into a text that the user has never seen. */
static sheaf_status without_place(sheaf_status status) {
    if (!status || status->code != SHEAF_INVALID)
        return status;
    sheaf_string message = text_of(status->message), line = take_word(&message, '\n');
    take_word(&line, ' ');
    sheaf_status plain = sheaf_fail(SHEAF_INVALID, "%.*s", (int)line.size, line.bytes);
    sheaf_release(status);
    return plain;
}

sheaf_node *sheaf_tf_formula(tf_call *call, const char *text, size_t count,
                             sheaf_node *const *operands) {
    sheaf_builder *builder = call->builder;
    sheaf_node **settled = sheaf_builder_gather(builder, count, operands);
    char *program = NULL;
    sheaf_computation *function = NULL;
    if (!settled || !sheaf_builder_check(builder, spell_formula(text, count, settled, &program)))
        return NULL;
    sheaf_builder_check(builder, without_place(sheaf_computation_from_text(program, &function)));
    sheaf_node *result =
        sheaf_build_inlined(builder, sheaf_build_computation(builder, function),
                            count == 1 ? settled[0] : sheaf_build_tuple(builder, count, settled));
    sheaf_release(function);
    sheaf_release(program);
    return result;
}

sheaf_node *sheaf_tf_axes(tf_call *call, size_t first, size_t end, size_t skipped) {
    int64_t axes[SHEAF_MAX_RANK];
    size_t count = 0;
    for (size_t axis = first; axis < end && count < SHEAF_MAX_RANK; axis++)
        if (axis != skipped)
            axes[count++] = (int64_t)axis;
    return sheaf_build_sizes(call->builder, count, axes);
}

sheaf_node *sheaf_tf_require(tf_call *call, sheaf_node *tensor, sheaf_node *condition,
                             const char *message) {
    condition = APPLY(call, "all", condition);
    if (is_literal(condition) && *(const bool *)condition->detail.value->tensor.elements)
        return tensor;
    sheaf_text text = {0};
    sheaf_text_printf(&text, "node \"%.200s\" (%s): %s", call->def->name, call->op->name, message);
    char *whole = NULL;
    sheaf_builder_check(call->builder, sheaf_text_finish(&text, &whole));
    sheaf_node *string = whole ? sheaf_build_string(call->builder, whole) : NULL;
    sheaf_release(whole);
    return APPLY(call, "require", tensor, condition, string);
}

sheaf_node *sheaf_tf_return(tf_call *call, tf_values outputs) {
    call->outputs = outputs;
    return NULL;
}

sheaf_node *sheaf_tf_return_one(tf_call *call, tf_value output) {
    return sheaf_tf_return(call,
                           sheaf_tf_joined(call->builder, (tf_values){1, &output}, (tf_values){0}));
}

sheaf_node *sheaf_tf_return_fields(tf_call *call, sheaf_node *tuple) {
    return sheaf_tf_return(call, sheaf_tf_fields(call->builder, tuple));
}

sheaf_node *sheaf_tf_lower_builtin(tf_call *call) {
    return sheaf_tf_apply(call, call->op->text, call->count, call->in);
}

sheaf_node *sheaf_tf_lower_formula(tf_call *call) {
    sheaf_node *result = sheaf_tf_formula(call, call->op->text, call->count, call->in);
    return call->op->outputs ? sheaf_tf_return_fields(call, result) : result;
}

sheaf_node *sheaf_tf_lower_identity(tf_call *call) {
    return sheaf_tf_return_one(call, call->values[0]);
}
