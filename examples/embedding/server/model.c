/* Each tenant's model of a sale's amount. It trains round after round, with a client for each
 * shard, and each round's weights answer predictions until the next has ended. */
#include <stdio.h>
#include <string.h>

#include "server.h"

#define JOB                                                                                        \
    "{\"rounds\": %d, \"data\": {\"standardize\": true, \"train\": {\"format\": \"uri\","          \
    "   \"uri\": [\"%s:east.db#sales\", \"%s:west.db#sales\"], \"label\": \"amount\","             \
    "   \"type\": \"<units=int64[?], discount=float64[?], amount=float64[?]>*\"}},"                \
    " \"model\": {\"input\": [2], \"layers\": [{\"type\": \"dense\", \"units\": 1}],"              \
    "   \"loss\": \"mean_squared_error\"},"                                                        \
    " \"client\": {\"optimizer\": {\"name\": \"sgd\", \"learning_rate\": 0.01}, \"batch_size\": "  \
    "32}}"

/* Predictions that are under way keep the weights that they began with. */
static sheaf_status go_on(tenant *owner) {
    sheaf_predictor *newest;
    SHEAF_TRY(sheaf_training_predictor(owner->training, NULL, &newest));
    sheaf_release(owner->newest);
    owner->newest = newest;
    if (!sheaf_training_rounds_left(owner->training))
        return SHEAF_OK;
    sheaf_future *round = sheaf_training_start_round(owner->training, owner->background);
    return sheaf_inbox_watch(owner->server->inbox, round, model_train, owner);
}

/* A round that finds the runtime full tries again later. Any other error ends the training. */
void model_train(void *user_data, sheaf_status outcome, void *metrics) {
    (void)metrics;
    tenant *owner = user_data;
    const server *self = owner->server;
    sheaf_status status = outcome ? sheaf_retain(outcome) : go_on(owner);
    if (sheaf_status_code(status) == SHEAF_BUSY) {
        sheaf_release(status);
        status = sheaf_inbox_watch(self->inbox, sheaf_future_delay(self->runtime, 100), model_train,
                                   owner);
    }
    if (status && sheaf_status_code(status) != SHEAF_CANCELLED)
        fprintf(stderr, "%s's training has stopped: %s\n", owner->name,
                sheaf_status_message(status));
    sheaf_release(status);
}

sheaf_status model_create(tenant *owner) {
    char text[1024];
    sheaf_job *job;
    snprintf(text, sizeof text, JOB, owner->server->rounds, owner->name, owner->name);
    SHEAF_TRY(tenant_context(owner, false, &owner->background));
    SHEAF_TRY(sheaf_job_from_json(NULL, text, strlen(text), &job));
    sheaf_status status =
        sheaf_training_create(job, owner->server->stack, owner->background, &owner->training);
    sheaf_release(job);
    return status ? status : sheaf_training_predictor(owner->training, NULL, &owner->newest);
}

static sheaf_future *take_first(void *unused, void *predictions) {
    (void)unused;
    return sheaf_future_of(SHEAF_OK, sheaf_retain(sheaf_list_item(predictions, 0)));
}

sheaf_future *model_predict(const tenant *owner, const sheaf_context *context,
                            const request *request) {
    sheaf_value *row;
    sheaf_status status =
        sheaf_value_from_json(request->body, request->body_size, owner->server->sale, &row);
    if (status)
        return sheaf_future_of(status, NULL);
    sheaf_future *predictions = sheaf_predictor_predict(owner->newest, context, row);
    sheaf_release(row);
    return sheaf_future_then(predictions, NULL, take_first, NULL);
}
