/* Takes encoded rows through a predictor. Many rows are federated like an evaluation: shards of
 * them stand as clients. A single shard is a plain call, which costs much less. */
#include "datasets/formats/tensor_rows.h"
#include "datasets/prediction_inputs.h"
#include "executors/executor.h"
#include "jobs/prediction/predictor.h"
#include "jobs/training/embedded.h"

enum {
    MOST_SHARDS = 256,
    MOST_OUTPUTS = 1 << 22 /* numbers in a group, unless one shard has more */
};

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

/* The shards that follow the rows which have been delivered. */
static sheaf_status make_group(const sheaf_prediction_run *self, const sheaf_type *shard,
                               sheaf_value **out) {
    size_t fitting = MOST_OUTPUTS / SHEAF_TEST_SHARD_ROWS /
                     sheaf_shape_elements(&self->predictor->network->output);
    size_t most = fitting < MOST_SHARDS ? fitting + 1 : MOST_SHARDS, count = 0;
    sheaf_value *shards[MOST_SHARDS] = {0};
    sheaf_status status = SHEAF_OK;
    for (size_t next = self->delivered;
         count < most && next < sheaf_tensor_rows(self->x) && !status;
         next += SHEAF_TEST_SHARD_ROWS)
        status = view_shard(self->x, next, &shards[count++]);
    if (!status)
        status = sheaf_value_federated(shard, SHEAF_AT_CLIENTS, count, shards, out);
    sheaf_values_clear(shards, count);
    return status;
}

static sheaf_future *call_on_shards(const sheaf_prediction_run *self,
                                    const sheaf_prediction_function *function) {
    SHEAF_SCOPED_WITH(sheaf_fields_clear) sheaf_fields arguments = {0};
    sheaf_value *shards;
    SHEAF_TRY_ASYNC(make_group(self, function->shard, &shards));
    SHEAF_TRY_ASYNC(sheaf_fields_take(&arguments, "shards", shards));
    SHEAF_TRY_ASYNC(
        sheaf_fields_take(&arguments, "weights", sheaf_retain(self->predictor->weights)));
    return sheaf_embedded_call(self->predictor->stack, self->context, function->handle, &arguments);
}

static sheaf_future *call_on_rows(const sheaf_prediction_run *self,
                                  const sheaf_prediction_function *function) {
    sheaf_executor *stack = self->predictor->stack;
    SHEAF_SCOPED sheaf_handle *x = NULL, *argument = NULL, *call = NULL;
    SHEAF_TRY_ASYNC(
        sheaf_executor_create_value(stack, self->context, self->x, function->shard, &x));
    SHEAF_TRY_ASYNC(sheaf_executor_create_struct(
        stack, self->context, 2, NULL, (sheaf_handle *[]){function->weights, x}, &argument));
    SHEAF_TRY_ASYNC(
        sheaf_executor_create_call(stack, self->context, function->handle, argument, &call));
    return sheaf_executor_compute(stack, self->context, call);
}

sheaf_future *sheaf_prediction_start_group(const sheaf_prediction_run *self) {
    SHEAF_SCOPED sheaf_prediction_function *function = NULL;
    bool is_federated = sheaf_tensor_rows(self->x) > SHEAF_TEST_SHARD_ROWS;
    SHEAF_TRY_ASYNC(sheaf_predictor_function(self->predictor, self->x, is_federated, &function));
    return is_federated ? call_on_shards(self, function) : call_on_rows(self, function);
}

static sheaf_status check_classes(const sheaf_prediction_run *self, const sheaf_value *answers,
                                  size_t row) {
    const int32_t *classes = row_at(answers, row);
    for (size_t i = 0; answers->tensor.dtype == SHEAF_INT32 && i < sheaf_tensor_row_size(answers);
         i++)
        if (classes[i] < 0)
            return sheaf_fail(SHEAF_INVALID,
                              "%s: example %zu has no class, for the model's output is NaN; look "
                              "for a NaN or an infinity in the example or the weights",
                              self->label, self->earlier + self->delivered);
    return SHEAF_OK;
}

static sheaf_status deliver_row(const sheaf_prediction_run *self, const sheaf_value *answers,
                                size_t row) {
    if (self->dropped && *(const float *)row_at(self->dropped, self->delivered) != 0)
        return self->sink(self->user_data, NULL);
    SHEAF_SCOPED sheaf_value *numbers = NULL, *prediction = NULL;
    SHEAF_TRY(check_classes(self, answers, row));
    SHEAF_TRY(sheaf_tensor_view(answers->tensor.dtype, answers->tensor.rank - 1,
                                answers->tensor.sizes + 1, row_at(answers, row), answers,
                                &numbers));
    SHEAF_TRY(sheaf_decode_prediction(self->predictor->encoding, numbers, &prediction));
    return self->sink(self->user_data, prediction);
}

static sheaf_status deliver_shard(sheaf_prediction_run *self, const sheaf_value *answers) {
    for (size_t row = 0; row < sheaf_tensor_rows(answers); row++, self->delivered++)
        SHEAF_TRY(deliver_row(self, answers, row));
    return SHEAF_OK;
}

sheaf_status sheaf_prediction_deliver(sheaf_prediction_run *self, const sheaf_value *answers) {
    if (answers->kind == SHEAF_TENSOR)
        return deliver_shard(self, answers);
    for (size_t i = 0; i < sheaf_value_count(answers); i++)
        SHEAF_TRY(deliver_shard(self, sheaf_value_item(answers, i)));
    return SHEAF_OK;
}

/* An object: a run whose predictions go into a list. */
typedef struct collector {
    sheaf_prediction_run run;
    sheaf_list *predictions;
} collector;

static void destroy_collector(void *object) {
    collector *self = object;
    sheaf_release(self->predictions);
    sheaf_release(self->run.dropped);
    sheaf_release(self->run.x);
    sheaf_release(self->run.context);
    sheaf_release(self->run.predictor);
}

static sheaf_status collect(void *user_data, const sheaf_value *prediction) {
    collector *self = user_data;
    self->predictions->items[self->run.delivered] = sheaf_retain(prediction);
    return SHEAF_OK;
}

/* `answers` is NULL before the first group. Decoding many is more than a moment's work, so it is
 * kept off the threads of sockets. */
static sheaf_future *predict_rest(void *state, void *answers) {
    collector *self = state;
    if (answers)
        SHEAF_TRY_ASYNC(sheaf_prediction_deliver(&self->run, answers));
    size_t left = self->predictions->count - self->run.delivered;
    if (!left)
        return sheaf_future_ready(self->predictions);
    sheaf_actor *actor = left > SHEAF_TEST_SHARD_ROWS ? self->run.predictor->stack->actor : NULL;
    return sheaf_future_then(sheaf_prediction_start_group(&self->run), actor, predict_rest, self);
}

sheaf_future *sheaf_predictor_predict(const sheaf_predictor *predictor,
                                      const sheaf_context *context, const sheaf_value *rows) {
    SHEAF_SCOPED collector *self = sheaf_object_create(sizeof *self, destroy_collector);
    if (!self)
        return sheaf_future_failed(sheaf_no_memory());
    sheaf_prediction_run *run = &self->run;
    *run = (sheaf_prediction_run){sheaf_retain(predictor), sheaf_retain(context),
                                  .label = "the rows", .sink = collect, .user_data = self};
    sheaf_reading reading = sheaf_predictor_reading(predictor);
    SHEAF_TRY_ASYNC(sheaf_annotate(sheaf_inputs_of_value(rows, &reading, &run->x, &run->dropped),
                                   "%s", run->label));
    self->predictions = sheaf_list_create(run->x ? sheaf_tensor_rows(run->x) : 0);
    if (!self->predictions)
        return sheaf_future_failed(sheaf_no_memory());
    return run->x ? predict_rest(self, NULL) : sheaf_future_ready(self->predictions);
}
