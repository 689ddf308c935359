/* Reads a loss, and builds it. The formulas and their means are those of PyTorch. */
#include "learning/models/loss.h"

#include <string.h>

#include "computations/op.h"
#include "computations/scope.h"
#include "learning/models/model.h"

static sheaf_node *class_weights_of(sheaf_builder *builder, const sheaf_loss_options *options) {
    return sheaf_build_let(builder, "class_weights",
                           sheaf_build_literal(builder, options->class_weights));
}

static sheaf_node *label_weights(const sheaf_labelled_batch *batch,
                                 const sheaf_loss_options *options) {
    return SHEAF_APPLY(batch->builder, "gather", class_weights_of(batch->builder, options),
                       batch->y);
}

static sheaf_node *categorical_crossentropy(const sheaf_labelled_batch *batch,
                                            const sheaf_loss_options *options) {
    sheaf_builder *builder = batch->builder;
    sheaf_node *logs = SHEAF_APPLY(builder, "log_softmax", batch->output);
    sheaf_node *own = SHEAF_FORMULA(builder, "logs, y: -pick(logs, y)", logs, batch->y);
    if (options->class_weights)
        own = SHEAF_APPLY(builder, "multiply", own, label_weights(batch, options));
    if (options->smoothing == 0)
        return own;
    if (options->class_weights)
        logs = SHEAF_APPLY(builder, "multiply", logs, class_weights_of(builder, options));
    return SHEAF_FORMULA(builder, "kept, own, spread, logs: kept * own - spread * mean(logs, -1)",
                         1 - options->smoothing, own, options->smoothing, logs);
}

static sheaf_node *largest_output(sheaf_builder *builder, sheaf_node *logits) {
    return SHEAF_FORMULA(builder, "logits: cast(argmax(logits, -1), int32)", logits);
}

/* softplus(z) - z y, with the large terms cancelled before the small one is added. */
static sheaf_node *logistic_loss(sheaf_builder *builder, sheaf_node *z, sheaf_node *y) {
    return SHEAF_FORMULA(builder,
                         "z, y: z * (cast(greater(z, 0), float32) - y)"
                         "      + log1p(exp(where(greater(z, 0), -z, z)))",
                         z, y);
}

static sheaf_node *binary_crossentropy(const sheaf_labelled_batch *batch,
                                       const sheaf_loss_options *options) {
    sheaf_builder *builder = batch->builder;
    sheaf_node *y = batch->y;
    if (options->smoothing > 0)
        y = SHEAF_FORMULA(builder, "kept, y, half: kept * y + half", 1 - options->smoothing, y,
                          options->smoothing / 2);
    if (!options->class_weights)
        return logistic_loss(builder, batch->output, y);
    const float *weights = (const float *)options->class_weights->tensor.elements;
    return SHEAF_FORMULA(
        builder, "y, w0, as0, w1, as1: w0 * (1 - y) * as0 + w1 * y * as1", y, weights[0],
        logistic_loss(builder, batch->output, sheaf_build_real(builder, 0)), weights[1],
        logistic_loss(builder, batch->output, sheaf_build_real(builder, 1)));
}

static sheaf_node *positive_outputs(sheaf_builder *builder, sheaf_node *logits) {
    return SHEAF_FORMULA(builder, "logits: cast(greater(logits, 0), int32)", logits);
}

static sheaf_node *squared_error(const sheaf_labelled_batch *batch,
                                 const sheaf_loss_options *options) {
    (void)options;
    return SHEAF_FORMULA(batch->builder, "output, y: square(output - y)", batch->output, batch->y);
}

/* A row for each of sheaf_label_rules, in the same order. */
static const sheaf_loss losses[] = {
    {&sheaf_label_rules[SHEAF_CLASS_LABELS], "softmax", categorical_crossentropy, largest_output},
    {&sheaf_label_rules[SHEAF_BINARY_LABELS], "sigmoid", binary_crossentropy, positive_outputs},
    {&sheaf_label_rules[SHEAF_REAL_LABELS], NULL, squared_error, NULL},
};
_Static_assert(SHEAF_COUNT(losses) == SHEAF_LABEL_RULE_COUNT, "each rule needs its loss");

bool sheaf_loss_is_unlabelled(sheaf_json place) {
    const char *labels = json_string_value(json_object_get(place.value, "labels"));
    return labels && !strcmp(labels, "none");
}

/* A program borrows all but the formula from the row that takes the same labels. */
static sheaf_status read_row_of_program(sheaf_json place, size_t *row) {
    static const char *const kinds[] = {[SHEAF_CLASS_LABELS] = "classes",
                                        [SHEAF_BINARY_LABELS] = "binary",
                                        [SHEAF_REAL_LABELS] = "numbers",
                                        "none"};
    sheaf_json labels = sheaf_json_required(place, "labels");
    SHEAF_TRY(sheaf_json_job_object(place, "loss program"));
    if (!json_is_string(labels.value) && !json_is_array(labels.value))
        return sheaf_json_expected(labels, "what the program's labels are: \"classes\", "
                                           "\"binary\", \"numbers\", their shape, or \"none\"");
    *row = SHEAF_REAL_LABELS;
    if (json_is_array(labels.value) || sheaf_loss_is_unlabelled(place))
        return SHEAF_OK;
    return SHEAF_JSON_CHOICE(labels, kinds, row);
}

sheaf_status sheaf_loss_read(sheaf_json place, const sheaf_loss **out) {
    size_t row = 0;
    if (sheaf_is_program(place))
        SHEAF_TRY(read_row_of_program(place, &row));
    else if (json_is_object(place.value))
        SHEAF_TRY(sheaf_json_job_kind(place, "loss", sheaf_label_rules, SHEAF_LABEL_RULE_COUNT,
                                      sizeof *sheaf_label_rules, &row));
    else
        SHEAF_TRY(SHEAF_JSON_CHOICE(place, sheaf_label_rules, &row));
    *out = &losses[row];
    return SHEAF_OK;
}

static sheaf_status read_class_weights(sheaf_json place, int64_t classes, sheaf_value **out) {
    if (!place.value)
        return SHEAF_OK;
    if (json_array_size(place.value) != (size_t)classes)
        return sheaf_json_fail(place, "expected a list of %zu weights, one for each class",
                               (size_t)classes);
    SHEAF_SCOPED_MEMORY float *weights = sheaf_allocate((size_t)classes, sizeof *weights);
    if (!weights)
        return sheaf_no_memory();
    bool has_any = false;
    for (size_t i = 0; i < (size_t)classes; i++) {
        double weight = 0;
        SHEAF_TRY(sheaf_json_factor(sheaf_json_item(place, i), &weight));
        weights[i] = (float)weight;
        has_any |= weights[i] > 0;
    }
    if (!has_any)
        return sheaf_json_fail(place, "every weight is zero, so the model cannot learn");
    return sheaf_value_tensor(SHEAF_FLOAT32, 1, &classes, weights, out);
}

static sheaf_status read_program(sheaf_json place, sheaf_loss_options *out) {
    sheaf_json labels = sheaf_json_required(place, "labels");
    if (out->ignored.exists && sheaf_loss_is_unlabelled(place))
        return sheaf_json_fail(place, "its \"labels\" are \"none\", so remove \"ignore_label\"");
    if (json_is_array(labels.value)) {
        SHEAF_TRY(sheaf_shape_read(labels, 1, &out->labels));
        if (!out->labels.rank)
            return sheaf_json_expected(labels, "at least one size, such as [1]");
        SHEAF_TRY(sheaf_shape_check_size(labels, "labels", &out->labels));
    }
    return sheaf_program_open_as(place, "loss program", &out->program);
}

sheaf_status sheaf_loss_options_read(sheaf_json place, const sheaf_loss *loss,
                                     const sheaf_shape *output, sheaf_loss_options *out) {
    if (!json_is_object(place.value))
        return SHEAF_OK;
    SHEAF_TRY(sheaf_ignored_label_read(place, &out->ignored));
    if (sheaf_is_program(place))
        return read_program(place, out);
    if (!loss->decide)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_json_real(sheaf_json_optional(place, "label_smoothing"), SHEAF_BELOW_ONE,
                              &out->smoothing));
    return read_class_weights(sheaf_json_nullable(place, "class_weights"),
                              loss->labels->sparse ? sheaf_shape_last(output) : 2,
                              &out->class_weights);
}

void sheaf_loss_options_clear(sheaf_loss_options *options) {
    sheaf_release(options->class_weights);
    sheaf_release(options->program);
}

static bool is_data(const char *parameter) {
    return parameter && strcmp(parameter, "output") != 0 && strcmp(parameter, "weights") != 0;
}

static bool passes_gradient(const sheaf_computation *body, const sheaf_instruction *step,
                            size_t operand) {
    const sheaf_instruction *source = &body->instructions[step->operands[operand]];
    if (step->type->kind == SHEAF_TENSOR &&
        !sheaf_dtype_in(step->type->tensor.dtype, SHEAF_FLOATS | SHEAF_HALVES))
        return false;
    if (step->form == SHEAF_FORM_OP)
        return step->detail.op->gradient && sheaf_op_reads(step->detail.op, operand);
    return step->form != SHEAF_FORM_SELECTION || source->form != SHEAF_FORM_PARAMETER ||
           source->name || !is_data(sheaf_type_name(source->type, step->detail.index));
}

/* Whether a gradient may pass from the function's result to the output or the weights. Calls and
 * loops are taken to pass it on. */
static bool may_have_gradient(sheaf_builder *builder, sheaf_node *function) {
    function = sheaf_node_origin(function);
    const sheaf_computation *body =
        function->form == SHEAF_FORM_LAMBDA ? function->detail.body : NULL;
    bool *reached = body ? sheaf_builder_allocate(builder, body->count, sizeof *reached) : NULL;
    if (!reached)
        return true;
    for (size_t i = 0; i < body->count; i++)
        reached[i] = i + 1 == body->count;
    for (size_t i = body->count; i-- > 0;) {
        const sheaf_instruction *step = &body->instructions[i];
        if (reached[i] && step->form == SHEAF_FORM_PARAMETER)
            return step->type->kind == SHEAF_STRUCT || !is_data(step->name);
        for (size_t j = 0; reached[i] && j < step->operand_count; j++)
            reached[step->operands[j]] |= passes_gradient(body, step, j);
    }
    return false;
}

static sheaf_node *call_program(const sheaf_labelled_batch *batch, const sheaf_program *program,
                                bool *has_gradient) {
    sheaf_builder *builder = batch->builder;
    sheaf_user_function function = {builder, program, "a loss", NULL};
    function.node = sheaf_build_program(builder, program,
                                        sheaf_prelude_of(sheaf_batch_types(batch)).definitions);
    sheaf_node *each = sheaf_call_on_batch(&function, batch);
    if (!each)
        return NULL;
    *has_gradient = may_have_gradient(builder, function.node);
    if (each->type->kind != SHEAF_TENSOR || each->type->tensor.dtype != SHEAF_FLOAT32)
        return SHEAF_PROGRAM_FAIL(builder, program,
                                  "a loss: expected to be given float32, found %s",
                                  sheaf_label(each->type).text);
    return sheaf_expect_by_label(&function, batch, "the result", each);
}

bool sheaf_build_loss(const sheaf_labelled_batch *batch, const sheaf_loss *loss,
                      const sheaf_loss_options *options) {
    sheaf_builder *builder = batch->builder;
    bool has_gradient = true;
    sheaf_node *each = options->program ? call_program(batch, options->program, &has_gradient)
                                        : loss->each(batch, options);
    bool divides_by_weights = options->class_weights && loss->labels->sparse;
    if (!batch->mask && !divides_by_weights) {
        batch->pass->loss = SHEAF_APPLY(builder, "mean", each);
        return has_gradient;
    }
    sheaf_label_sum sum = sheaf_sum_over_labels(batch, each);
    sheaf_node *weight = divides_by_weights
                             ? sheaf_sum_over_labels(batch, label_weights(batch, options)).total
                             : sum.count;
    batch->pass->loss =
        SHEAF_FORMULA(builder, "total, weight: divide_or_zero(total, cast(weight, float32))",
                      sum.total, options->by_row ? sum.count : weight);
    sheaf_pass_weigh_loss(batch->pass, sum.total, weight);
    return has_gradient;
}

sheaf_node *sheaf_build_classes(sheaf_builder *builder, const sheaf_loss *loss, sheaf_node *y) {
    return loss->labels->sparse ? y : SHEAF_FORMULA(builder, "y: cast(greater(y, 0.5), int32)", y);
}
