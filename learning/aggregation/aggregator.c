/* The federated steps of an aggregation: one pass over the clients, and then the server's work. */
#include "learning/aggregation/parts.h"

/* A round's seed gives its streams from 0 up to the clients, and this one to the stages. */
#define STREAM_OF_STAGES (-0xA66)

sheaf_node *sheaf_build_aggregator_state(sheaf_builder *builder, const sheaf_aggregator *aggregator,
                                         const sheaf_type *update_type, const sheaf_model *model,
                                         sheaf_node *weights) {
    sheaf_node **states = sheaf_builder_allocate(builder, aggregator->count, sizeof *states);
    if (sheaf_builder_status(builder))
        return NULL;
    for (size_t i = 0; i < aggregator->count; i++) {
        sheaf_stage_step step = {builder, &aggregator->stages[i], update_type, model,
                                 .weights = weights};
        const sheaf_stage_kind *kind = step.stage->kind;
        states[i] = kind->start ? kind->start(&step) : sheaf_build_nothing(builder);
    }
    return sheaf_build_tuple(builder, aggregator->count, states);
}

sheaf_stage_step sheaf_stage_step_of(const sheaf_aggregation *self,
                                     const sheaf_aggregator_stage *stage, sheaf_node *server,
                                     sheaf_node *round) {
    sheaf_builder *builder = self->builder;
    size_t index = (size_t)(stage - self->stages);
    sheaf_node *seed =
        sheaf_build_subseed(builder, sheaf_build_field(builder, round, "seed"), STREAM_OF_STAGES);
    seed = sheaf_build_subseed(builder, seed, (int64_t)index);
    return (sheaf_stage_step){
        .builder = builder,
        .stage = stage,
        .update_type = self->update,
        .model = self->model,
        .weights = sheaf_build_field(builder, server, "weights"),
        .state = sheaf_build_item(builder, sheaf_build_field(builder, server, "state"), index),
        .round = round,
        .seed = seed,
    };
}

static const sheaf_type *member_of(const sheaf_node *placed) {
    return placed ? sheaf_type_member(placed->type) : NULL;
}

static sheaf_status check_nothing_escapes(const sheaf_aggregation *self) {
    if (sheaf_type_item(self->report, 1)->leaf_count)
        return sheaf_json_fail(self->last->place,
                               "the model's statistics, such as those of batch_normalization, "
                               "would reach the server without noise; use group_normalization or "
                               "layer_normalization, or put that layer in client.personal");
    if (sheaf_type_item(self->report, 3)->leaf_count)
        return sheaf_json_fail(self->last->place,
                               "the algorithm sends more than its update, and that would reach "
                               "the server without noise; choose another, such as fedavg");
    for (size_t i = 0; i < self->leading; i++)
        if (sheaf_type_item(sheaf_type_item(self->server, 0), i)->leaf_count)
            return sheaf_json_fail(
                self->stages[i].place,
                "before dp a stage may have no state, which would learn from "
                "the clients without noise; dp's own clip can follow a quantile");
    return SHEAF_OK;
}

/* (SERVER -> SERVER), with <> for what no client needs. */
static sheaf_node *define_share(const sheaf_aggregation *self) {
    sheaf_builder *builder = self->builder;
    sheaf_node *server = sheaf_build_parameter(builder, self->server);
    sheaf_node *nothing = sheaf_build_nothing(builder), *weights = nothing;
    sheaf_node **states = sheaf_builder_allocate(builder, self->count, sizeof *states);
    for (size_t i = 0; states && i < self->count; i++) {
        const sheaf_stage_kind *kind = self->stages[i].kind;
        states[i] = kind->transform
                        ? sheaf_build_item(builder, sheaf_build_field(builder, server, "state"), i)
                        : nothing;
        if (kind->transform && kind->reads_weights)
            weights = sheaf_build_field(builder, server, "weights");
    }
    return sheaf_build_lambda(
        builder, SHEAF_RECORD(builder, {"state", sheaf_build_tuple(builder, self->count, states)},
                              {"weights", weights}));
}

/* (sum, upload -> sum) */
static sheaf_node *define_add(sheaf_builder *builder, sheaf_node *weigh) {
    sheaf_node *pair[2];
    sheaf_build_pair_parameter(builder, sheaf_result_type(weigh), sheaf_type_parameter(weigh->type),
                               pair);
    return sheaf_build_lambda(
        builder, SHEAF_APPLY(builder, "add", pair[0], sheaf_build_call(builder, weigh, pair[1])));
}

/* The aggregation takes the codes themselves, and decodes each as it adds it. */
static sheaf_node *sum_streamed(sheaf_builder *builder, sheaf_node *uploads, sheaf_node *weigh) {
    const sheaf_type *sum_type = sheaf_result_type(weigh);
    sheaf_node *add = define_add(builder, weigh), *pair[2];
    sheaf_build_pair_parameter(builder, sum_type, sum_type, pair);
    sheaf_node *join = sheaf_build_lambda(builder, SHEAF_APPLY(builder, "add", pair[0], pair[1]));
    sheaf_node *keep = sheaf_build_lambda(builder, sheaf_build_parameter(builder, sum_type));
    return SHEAF_APPLY(builder, "federated_aggregate", uploads,
                       sheaf_build_zeros(builder, sum_type), add, join, keep);
}

/* The codes go all the way to the server, whatever stacks lie between. */
static sheaf_node *sum_at_server(sheaf_builder *builder, sheaf_node *uploads, sheaf_node *weigh) {
    sheaf_node *add = define_add(builder, weigh);
    sheaf_node *collected = SHEAF_APPLY(builder, "federated_collect", uploads);
    sheaf_node *all = sheaf_build_parameter(builder, member_of(collected));
    sheaf_node *sum = SHEAF_APPLY(builder, "sequence_reduce", all,
                                  sheaf_build_zeros(builder, sheaf_result_type(weigh)), add);
    return SHEAF_MAP(builder, sheaf_build_function(builder, "sum_codes", sum), collected);
}

static sheaf_node *gather_updates(const sheaf_aggregation *self, sheaf_node *uploads) {
    sheaf_builder *builder = self->builder;
    if (self->last && self->last->kind->combine)
        return SHEAF_APPLY(builder, "federated_collect", uploads);
    sheaf_node *weigh = sheaf_define_weigh(self, member_of(uploads));
    if (weigh && self->codec)
        return (self->codec->kind->streams ? sum_streamed : sum_at_server)(builder, uploads, weigh);
    return SHEAF_APPLY(builder, "federated_sum", SHEAF_MAP(builder, weigh, uploads));
}

/* The aggregator with each stage's chosen kind, in the builder's memory. */
static sheaf_aggregator choose_kinds(const sheaf_aggregation *self, const sheaf_aggregator *given) {
    sheaf_aggregator chosen = {
        given->count, sheaf_builder_allocate(self->builder, given->count, sizeof *given->stages)};
    for (size_t i = 0; i < chosen.count && !sheaf_builder_status(self->builder); i++) {
        sheaf_stage_step step = {self->builder, &given->stages[i], self->update,
                                 .model = self->model};
        chosen.stages[i] = given->stages[i];
        if (step.stage->kind->choose)
            chosen.stages[i].kind = step.stage->kind->choose(&step);
    }
    return chosen;
}

static sheaf_status arrange(sheaf_aggregation *self, const sheaf_aggregator *given) {
    sheaf_aggregator chosen = choose_kinds(self, given);
    SHEAF_TRY(sheaf_retain(sheaf_builder_status(self->builder)));
    SHEAF_TRY(sheaf_check_stage_order(&chosen));
    self->stages = chosen.stages;
    self->count = chosen.count;
    self->last = sheaf_last_stage(&chosen);
    self->leading = self->count - (self->last != NULL);
    if (self->leading && self->stages[self->leading - 1].kind->decode)
        self->codec = &self->stages[self->leading - 1];
    self->is_private = self->last && self->last->kind->release;
    return self->is_private ? check_nothing_escapes(self) : SHEAF_OK;
}

static sheaf_node *zip_server(sheaf_builder *builder, const sheaf_aggregator_inputs *inputs) {
    sheaf_node *weights = inputs->weights;
    if (!weights)
        weights = SHEAF_APPLY(builder, "federated_value_at_server", sheaf_build_nothing(builder));
    return SHEAF_APPLY(builder, "federated_zip",
                       SHEAF_RECORD(builder, {"state", inputs->state}, {"weights", weights}));
}

sheaf_node *sheaf_build_aggregate(sheaf_builder *builder, const sheaf_aggregator *aggregator,
                                  const sheaf_aggregator_inputs *inputs, sheaf_node **kept) {
    sheaf_node *server = zip_server(builder, inputs);
    if (!server)
        return NULL;
    sheaf_aggregation self = {
        .builder = builder,
        .model = inputs->model,
        .server = member_of(server),
        .round = member_of(inputs->round),
        .report = member_of(inputs->reports),
        .update = sheaf_type_item(member_of(inputs->reports), 0),
        .sent = inputs->sent,
    };
    sheaf_status refusal = arrange(&self, aggregator);
    if (refusal)
        return sheaf_builder_fail(builder, refusal);
    sheaf_node *shared = SHEAF_MAP(builder, define_share(&self), server);
    sheaf_node *send = sheaf_define_send(&self, member_of(shared));
    sheaf_node *messages = sheaf_build_let(
        builder, "messages",
        SHEAF_MAP(builder, send, SHEAF_APPLY(builder, "federated_broadcast", shared),
                  SHEAF_APPLY(builder, "federated_broadcast", inputs->round), inputs->ids,
                  inputs->reports));
    if (!messages)
        return NULL;
    self.message = member_of(messages);
    sheaf_node *uploads = sheaf_build_field(builder, messages, "upload");
    *kept = sheaf_build_field(builder, uploads, "kept");
    sheaf_node *updates = gather_updates(&self, uploads);
    sheaf_node *tally =
        SHEAF_APPLY(builder, "federated_sum", sheaf_build_field(builder, messages, "tally"));
    sheaf_node *merge = sheaf_define_merge(&self, member_of(updates), member_of(tally));
    return SHEAF_MAP(builder, merge, server, inputs->round, updates, tally);
}
