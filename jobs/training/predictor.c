#include "jobs/training/predictor.h"

#include <string.h>

#include "datasets/formats/array.h"
#include "datasets/tables/decode.h"
#include "jobs/training/embedded.h"
#include "learning/models/activation.h"

enum {
    MOST_SHARDS = 256,
    MOST_OUTPUTS = 1 << 22 /* numbers in a wave, unless one shard has more */
};

typedef struct run {
    const sheaf_predictor *predictor;
    sheaf_value *x, *dropped; /* the rows in hand: see sheaf_inputs_next */
    size_t delivered;         /* of those */
    size_t earlier;           /* rows before those */
    sheaf_model *model;       /* made once the first rows show their dtype */
    sheaf_handle *function;
} run;

static const sheaf_type *shard_type(const run *self) {
    return self->model->batch_type->fields.types[0];
}

/* A class is chosen even among NaNs, so it is marked as none, which is -1. */
static sheaf_node *build_classes(sheaf_builder *builder, const sheaf_loss *loss,
                                 sheaf_node *output) {
    sheaf_node *is_nan = SHEAF_APPLY(builder, "isnan", output);
    if (loss->labels->sparse)
        is_nan = SHEAF_APPLY(builder, "any", is_nan, sheaf_build_integer(builder, -1));
    return SHEAF_APPLY(builder, "where", is_nan, sheaf_build_integer(builder, -1),
                       loss->decide(builder, output));
}

/* A lone label gets its class as a scalar. */
static sheaf_node *build_answer(sheaf_builder *builder, const run *self, sheaf_node *output) {
    const sheaf_loss *loss = self->predictor->network->loss;
    if (!loss->decide || self->predictor->options.probabilities)
        return sheaf_build_activation(builder, loss->folds, output);
    sheaf_shape target = sheaf_label_shape(loss->labels, &self->predictor->network->output);
    return sheaf_build_reshaped(builder, build_classes(builder, loss, output),
                                sheaf_shape_elements(&target) > 1 ? target.rank : 0, target.sizes);
}

/* (weights: WEIGHTS@SERVER, shards: {x}@CLIENTS -> {predictions}@CLIENTS) */
static sheaf_node *define_prediction(sheaf_builder *builder, const run *self) {
    const sheaf_type *weights = self->model->weights_type, *x = shard_type(self);
    sheaf_node *own = SHEAF_PARAMETERS(builder, {"weights", weights}, {"x", x});
    sheaf_node *output =
        sheaf_build_call(builder, sheaf_build_computation(builder, self->model->predict), own);
    sheaf_node *answer =
        sheaf_build_function(builder, "answer", build_answer(builder, self, output));
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"weights", sheaf_at_server(builder, weights)},
                                         {"shards", sheaf_at_clients(builder, x)});
    sheaf_node *sent = sheaf_build_broadcast(builder, given, "weights");
    return sheaf_build_lambda(
        builder, SHEAF_MAP(builder, answer, sent, sheaf_build_field(builder, given, "shards")));
}

static sheaf_status embed(run *self) {
    sheaf_type *batch;
    sheaf_builder *builder = NULL;
    sheaf_computation *computation = NULL;
    sheaf_input_spec input_spec = sheaf_input_spec_of(self->predictor->network);
    SHEAF_TRY(sheaf_batch_type(&input_spec, self->x, SHEAF_FLOAT32, &batch));
    sheaf_status status = sheaf_network_model(self->predictor->network, self->predictor->weights,
                                              batch, &self->model);
    if (!status)
        status = sheaf_builder_create(&builder);
    if (!status)
        status = sheaf_builder_finish(builder, define_prediction(builder, self), &computation);
    if (!status)
        status = sheaf_embed_computation(self->predictor->stack, computation, &self->function);
    sheaf_release(computation);
    sheaf_release(builder);
    sheaf_release(batch);
    return status;
}

static const void *row_at(const sheaf_value *tensor, size_t row) {
    return (const char *)tensor->tensor.elements +
           row * sheaf_tensor_row_size(tensor) * sheaf_dtypes[tensor->tensor.dtype].size;
}

/* A view of the shard of `x` that starts at row `first`. */
static sheaf_status view_shard(const sheaf_value *x, size_t first, sheaf_value **out) {
    int64_t sizes[SHEAF_MAX_RANK];
    size_t left = sheaf_tensor_rows(x) - first;
    memcpy(sizes, x->tensor.sizes, x->tensor.rank * sizeof *sizes);
    sizes[0] = left < SHEAF_TEST_SHARD_ROWS ? (int64_t)left : SHEAF_TEST_SHARD_ROWS;
    return sheaf_tensor_view(x->tensor.dtype, x->tensor.rank, sizes, row_at(x, first), x, out);
}

/* Up to `most` shards from row `*next`, which moves past them. */
static sheaf_status make_wave(const run *self, size_t most, size_t *next, sheaf_value **out) {
    sheaf_value *shards[MOST_SHARDS] = {0};
    sheaf_status status = SHEAF_OK;
    size_t count = 0;
    for (; count < most && *next < sheaf_tensor_rows(self->x) && !status;
         *next += SHEAF_TEST_SHARD_ROWS)
        status = view_shard(self->x, *next, &shards[count++]);
    if (!status)
        status = sheaf_value_federated(shard_type(self), SHEAF_AT_CLIENTS, count, shards, out);
    sheaf_values_clear(shards, count);
    return status;
}

static sheaf_status check_classes(const run *self, const sheaf_value *answers, size_t row) {
    const int32_t *classes = row_at(answers, row);
    for (size_t i = 0; answers->tensor.dtype == SHEAF_INT32 && i < sheaf_tensor_row_size(answers);
         i++)
        if (classes[i] < 0)
            return sheaf_fail(SHEAF_INVALID,
                              "%s: example %zu has no class, for the model's output is NaN; look "
                              "for a NaN or an infinity in the example or the weights",
                              sheaf_file_label(self->predictor->options.input),
                              self->earlier + self->delivered);
    return SHEAF_OK;
}

static sheaf_status deliver_row(const run *self, const sheaf_value *answers, size_t row) {
    const sheaf_prediction_options *options = &self->predictor->options;
    if (self->dropped && *(const float *)row_at(self->dropped, self->delivered) != 0)
        return options->sink(options->user_data, NULL);
    sheaf_value *numbers, *prediction = NULL;
    SHEAF_TRY(check_classes(self, answers, row));
    SHEAF_TRY(sheaf_tensor_view(answers->tensor.dtype, answers->tensor.rank - 1,
                                answers->tensor.sizes + 1, row_at(answers, row), answers,
                                &numbers));
    sheaf_status status = sheaf_decode_prediction(self->predictor->encoding, numbers, &prediction);
    if (!status)
        status = options->sink(options->user_data, prediction);
    sheaf_release(prediction);
    sheaf_release(numbers);
    return status;
}

static sheaf_status deliver(run *self, const sheaf_value *answers) {
    for (size_t row = 0; row < sheaf_tensor_rows(answers); row++, self->delivered++)
        SHEAF_TRY(deliver_row(self, answers, row));
    return SHEAF_OK;
}

static sheaf_status predict_wave(run *self, size_t *next) {
    size_t most = MOST_OUTPUTS / SHEAF_TEST_SHARD_ROWS /
                  sheaf_shape_elements(&self->predictor->network->output);
    sheaf_value *shards = NULL, *answers = NULL;
    SHEAF_TRY(make_wave(self, most < MOST_SHARDS ? most + 1 : MOST_SHARDS, next, &shards));
    sheaf_status status =
        sheaf_embedded_call(self->predictor->stack, self->predictor->context, self->function,
                            (sheaf_value *[]){self->predictor->weights, shards}, &answers);
    for (size_t i = 0; !status && i < sheaf_value_count(answers); i++)
        status = deliver(self, sheaf_value_item(answers, i));
    sheaf_release(answers);
    sheaf_release(shards);
    return status;
}

static sheaf_status predict_all(run *self, sheaf_inputs *inputs) {
    for (;;) {
        sheaf_values_clear(&self->x, 1);
        sheaf_values_clear(&self->dropped, 1);
        SHEAF_TRY(sheaf_inputs_next(inputs, &self->x, &self->dropped));
        if (!self->x)
            return SHEAF_OK;
        if (!self->function)
            SHEAF_TRY(embed(self));
        self->earlier += self->delivered;
        self->delivered = 0;
        for (size_t next = 0; next < sheaf_tensor_rows(self->x);)
            SHEAF_TRY(predict_wave(self, &next));
    }
}

sheaf_status sheaf_predictor_run(const sheaf_predictor *predictor, sheaf_inputs *inputs) {
    run self = {.predictor = predictor};
    sheaf_status status = predict_all(&self, inputs);
    sheaf_release(self.function);
    sheaf_release(self.model);
    sheaf_release(self.dropped);
    sheaf_release(self.x);
    return status;
}
