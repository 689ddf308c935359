/* Builds an aggregation: one pass over the clients, and then the server's work. Each client is sent
 * its part of SERVER = <state, weights>, and makes a MESSAGE = <upload, tally>:
 *
 *     UPLOAD = <update, id, examples, kept=bool, state>
 *     TALLY  = <statistics, totals, extra, kept=int64, clients=int64, measures>
 *
 * An upload has the update, or its code, after the stages before the last; `state` is the last
 * stage's, if that transforms. Tallies are summed, and a private aggregator has none. */
#include "learning/aggregation/aggregator.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "learning/aggregation/stage.h"
#include "learning/arithmetic.h"

/* The stream of the round's seed that the stages use. Those from 0 up are the clients'. */
#define STAGES_STREAM (-0xA66)

typedef struct aggregation {
    sheaf_builder *builder;
    const sheaf_aggregator_stage *stages;
    size_t count, before_last;                  /* of all stages, and of those before `last` */
    const sheaf_aggregator_stage *last, *codec; /* either may be NULL */
    bool is_private;
    const sheaf_model *model;
    const sheaf_type *server, *round, *report, *update, *sent;
    const sheaf_type *message; /* once there is one */
} aggregation;

/* A call of `stage`, with its part of a SERVER, and with the server's seed for `round`. */
static sheaf_stage_call stage_call_of(const aggregation *self, const sheaf_aggregator_stage *stage,
                                      sheaf_node *server, sheaf_node *round) {
    sheaf_builder *builder = self->builder;
    size_t index = (size_t)(stage - self->stages);
    sheaf_node *seed =
        SHEAF_FORMULA(builder, "r, stages, i: random_split(random_split(r.seed, stages), i)", round,
                      STAGES_STREAM, index);
    return (sheaf_stage_call){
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

/* At each client. */

static sheaf_node *measures_of(const sheaf_stage_call *call) {
    return call->measures ? call->measures : sheaf_build_tuple(call->builder, 0, NULL);
}

/* A client's weight in a mean: its examples times 2^-24, as float64. A power of two changes no bit
 * of the mean. This one keeps the sum of finite terms finite for 2^24 examples, and costs precision
 * only in terms below 1e-31. */
static sheaf_node *build_weight(sheaf_builder *builder, sheaf_node *examples) {
    return SHEAF_FORMULA(builder, "scale, n: scale * cast(n, float64)", 0x1p-24, examples);
}

/* One client on its way through the stages. */
typedef struct sender {
    sheaf_node *server, *round, *id, *report;
    sheaf_node *update, *examples, *kept, **measures;
} sender;

/* Whether the client saw examples, and all that it would change is finite. A norm that the
 * first stage takes anyway tells that of the update, and saves a pass over it. */
static sheaf_node *is_usable(const aggregation *self, sheaf_node *report) {
    sheaf_builder *builder = self->builder;
    sheaf_node *update = sheaf_build_field(builder, report, "update");
    if (self->count && self->stages->kind->takes_norm)
        update = sheaf_build_norm(builder, update);
    sheaf_node *changes =
        SHEAF_FORMULA(builder, "x, r: <x, r.statistics, r.extra>", update, report);
    sheaf_node *trained = SHEAF_FORMULA(builder, "r: greater(r.totals.examples, 0)", report);
    return sheaf_build_let(builder, "kept", sheaf_build_all_finite(builder, changes, trained));
}

static void apply_stage(const aggregation *self, size_t index, sender *client) {
    const sheaf_aggregator_stage *stage = &self->stages[index];
    sheaf_stage_call call = stage_call_of(self, stage, client->server, client->round);
    call.seed = SHEAF_APPLY(self->builder, "random_split", call.seed, client->id);
    call.id = client->id;
    call.examples = client->examples;
    call.kept = client->kept;
    if (stage->kind->transform)
        client->update = stage->kind->transform(&call, client->update);
    client->kept = call.kept;
    client->measures[index] = measures_of(&call);
}

/* A client that is not kept adds zeros. A weight of zero would not do: NaN times zero is NaN. */
static sheaf_node *build_tally(const aggregation *self, const sender *client) {
    sheaf_builder *builder = self->builder;
    sheaf_node *nothing = sheaf_build_nothing(builder);
    if (self->is_private)
        return nothing;
    sheaf_node *statistics = sheaf_build_with_scalar(
        builder, "multiply", sheaf_build_field(builder, client->report, "statistics"),
        build_weight(builder, client->examples));
    return SHEAF_FORMULA(
        builder,
        "kept, statistics, r, clients, measures:"
        "  <statistics=where(kept, statistics, 0), totals=where(kept, r.totals, 0),"
        "   extra=where(kept, r.extra, 0), kept=cast(kept, int64), clients=clients,"
        "   measures=where(kept, measures, 0)>",
        client->kept, statistics, client->report,
        self->codec ? sheaf_build_scalar(builder, SHEAF_INT64, 1) : nothing,
        sheaf_build_tuple(builder, self->before_last, client->measures));
}

/* (server, round, id, report -> MESSAGE) */
static sheaf_node *define_send(const aggregation *self, const sheaf_type *server_type) {
    sheaf_builder *builder = self->builder;
    sheaf_node *given =
        SHEAF_PARAMETERS(builder, {"server", server_type}, {"round", self->round},
                         {"id", sheaf_scalar_type(builder, SHEAF_INT64)}, {"report", self->report});
    sender client = {
        .server = sheaf_build_field(builder, given, "server"),
        .round = sheaf_build_field(builder, given, "round"),
        .id = sheaf_build_field(builder, given, "id"),
        .report = sheaf_build_field(builder, given, "report"),
        .measures = sheaf_builder_allocate(builder, self->before_last, sizeof(sheaf_node *)),
    };
    if (!client.measures)
        return NULL;
    client.update = sheaf_build_field(builder, client.report, "update");
    client.examples = SHEAF_FORMULA(builder, "report: report.totals.examples", client.report);
    client.kept = is_usable(self, client.report);
    for (size_t i = 0; i < self->before_last; i++)
        apply_stage(self, i, &client);
    sheaf_node *state = self->last
                            ? stage_call_of(self, self->last, client.server, client.round).state
                            : sheaf_build_nothing(builder);
    sheaf_node *upload =
        SHEAF_RECORD(builder, {"update", client.update}, {"id", client.id},
                     {"examples", client.examples}, {"kept", client.kept}, {"state", state});
    return sheaf_build_function(
        builder, "send",
        SHEAF_RECORD(builder, {"upload", upload}, {"tally", build_tally(self, &client)}));
}

/* The update in an UPLOAD, decoded if need be. */
static sheaf_node *received_update(const aggregation *self, sheaf_node *upload) {
    sheaf_node *update = sheaf_build_field(self->builder, upload, "update");
    if (!self->codec)
        return update;
    sheaf_stage_call call = {self->builder, self->codec, .update_type = self->update};
    return self->codec->kind->decode(&call, update);
}

/* (UPLOAD -> <update, measures>): a client's term of the sum, and the last stage's measures. */
static sheaf_node *define_weigh(const aggregation *self, const sheaf_type *upload_type) {
    sheaf_builder *builder = self->builder;
    sheaf_node *upload =
        sheaf_build_let(builder, "upload", sheaf_build_parameter(builder, upload_type));
    sheaf_stage_call call = {builder, self->last, self->update,
                             .state = sheaf_build_field(builder, upload, "state"),
                             .kept = sheaf_build_field(builder, upload, "kept")};
    sheaf_node *update = received_update(self, upload);
    if (self->is_private)
        update = self->last->kind->transform(&call, update);
    else
        update = sheaf_build_with_scalar(
            builder, "multiply", update,
            build_weight(builder, sheaf_build_field(builder, upload, "examples")));
    sheaf_node *terms = SHEAF_FORMULA(builder, "kept, u, m: where(kept, <update=u, measures=m>, 0)",
                                      call.kept, update, measures_of(&call));
    return sheaf_build_function(builder, "weigh", terms);
}

/* The metrics: those of the stages, and the bytes moved. */

/* A stage's name, with its index if an earlier stage has the same. */
static const char *label_of(const aggregation *self, size_t index) {
    const char *name = self->stages[index].name;
    size_t first = 0, room = strlen(name) + sizeof "_18446744073709551615";
    while (strcmp(self->stages[first].name, name) != 0)
        first++;
    char *label = first < index ? sheaf_builder_allocate(self->builder, room, 1) : NULL;
    if (label)
        snprintf(label, room, "%s_%zu", name, index);
    return label ? label : name;
}

static sheaf_node *stages_metrics(const aggregation *self, const sheaf_stage_call *calls) {
    const char **names = sheaf_builder_allocate(self->builder, self->count, sizeof *names);
    sheaf_node **fields = sheaf_builder_allocate(self->builder, self->count, sizeof *fields);
    size_t count = 0;
    for (size_t i = 0; names && fields && i < self->count; i++) {
        sheaf_node *metrics = calls[i].metrics;
        if (!metrics || !metrics->type->leaf_count)
            continue;
        names[count] = label_of(self, i);
        fields[count++] = metrics;
    }
    return count ? sheaf_build_struct(self->builder, count, names, fields) : NULL;
}

/* A `?` counts as no elements. */
static double bytes_in(sheaf_builder *builder, const sheaf_type *type) {
    sheaf_type **leaves = sheaf_builder_allocate(builder, type->leaf_count, sizeof *leaves);
    if (!leaves)
        return 0;
    sheaf_type_leaves(type, leaves);
    double total = 0;
    for (size_t i = 0; i < type->leaf_count; i++) {
        if (leaves[i]->kind != SHEAF_TENSOR)
            continue;
        double bytes = (double)sheaf_dtypes[leaves[i]->tensor.dtype].size;
        for (size_t axis = 0; axis < leaves[i]->tensor.rank; axis++)
            bytes *= fmax(0, (double)leaves[i]->tensor.sizes[axis]);
        total += bytes;
    }
    return total;
}

static sheaf_node *build_metrics(const aggregation *self, const sheaf_stage_call *calls,
                                 sheaf_node *tally) {
    sheaf_builder *builder = self->builder;
    sheaf_node *stages = stages_metrics(self, calls), *bytes = NULL;
    if (self->codec && !self->is_private)
        bytes = SHEAF_FORMULA(
            builder, "t, up, down: <up=t.clients * up, down=t.clients * down>", tally,
            sheaf_build_scalar(builder, SHEAF_INT64, bytes_in(builder, self->message)),
            sheaf_build_scalar(builder, SHEAF_INT64, bytes_in(builder, self->sent)));
    return SHEAF_RECORD(builder, {sheaf_name_if(stages, "aggregator"), stages},
                        {sheaf_name_if(bytes, "bytes"), bytes});
}

/* At the server. */

typedef struct merger {
    const aggregation *self;
    sheaf_node *updates, *tally;
    sheaf_node *apply;
    sheaf_stage_call *calls; /* one for each stage */
} merger;

static sheaf_node *tallied(const merger *server, const char *name) {
    return sheaf_build_field(server->self->builder, server->tally, name);
}

static sheaf_node *weighted_mean(const merger *server, sheaf_node *sum) {
    sheaf_builder *builder = server->self->builder;
    sheaf_node *examples = sheaf_build_field(builder, tallied(server, "totals"), "examples");
    return sheaf_build_with_scalar(builder, "divide", sum, build_weight(builder, examples));
}

/* <id, examples, update>* for the kept ones of some uploads. */
static sheaf_node *kept_clients(const aggregation *self, sheaf_node *uploads) {
    sheaf_builder *builder = self->builder;
    const sheaf_type *type = sheaf_type_item(self->message, 0);
    sheaf_node *upload = sheaf_build_parameter(builder, type);
    sheaf_node *is_kept = sheaf_build_lambda(builder, sheaf_build_field(builder, upload, "kept"));
    upload = sheaf_build_parameter(builder, type);
    sheaf_node *receive = sheaf_build_function(
        builder, "receive",
        SHEAF_FORMULA(builder, "u, update: <id=u.id, examples=u.examples, update=update>", upload,
                      received_update(self, upload)));
    return SHEAF_APPLY(builder, "sequence_map", receive,
                       SHEAF_APPLY(builder, "sequence_filter", is_kept, uploads));
}

/* The stage's `combine` runs only if a client was kept. */
static sheaf_node *combine(const merger *server, sheaf_stage_call *call) {
    sheaf_builder *builder = call->builder;
    sheaf_node *before = call->state;
    sheaf_build_parameter(builder, NULL);
    sheaf_node *update =
        call->stage->kind->combine(call, kept_clients(server->self, server->updates));
    sheaf_node *metrics = call->metrics ? call->metrics : sheaf_build_nothing(builder);
    const sheaf_type *metrics_type = sheaf_node_type(metrics);
    sheaf_node *some = sheaf_build_function(builder, "combine",
                                            SHEAF_TUPLE(builder, update, call->state, metrics));
    sheaf_build_parameter(builder, NULL);
    sheaf_node *none = sheaf_build_lambda(
        builder, SHEAF_TUPLE(builder, sheaf_build_zeros(builder, call->update_type), before,
                             sheaf_build_zeros(builder, metrics_type)));
    sheaf_node *outcome = SHEAF_APPLY(builder, "cond", server->apply, some, none);
    call->state = sheaf_build_item(builder, outcome, 1);
    call->metrics = sheaf_build_item(builder, outcome, 2);
    return sheaf_build_item(builder, outcome, 0);
}

static sheaf_node *merge_without_noise(merger *server) {
    const aggregation *self = server->self;
    sheaf_builder *builder = self->builder;
    sheaf_node *kept = tallied(server, "kept");
    server->apply =
        SHEAF_FORMULA(builder, "kept: let any_kept = greater(kept, 0) in any_kept", kept);
    for (size_t i = 0; i < self->count; i++)
        server->calls[i].count = kept;
    for (size_t i = 0; i < self->before_last; i++) {
        sheaf_stage_call *call = &server->calls[i];
        sheaf_node *before = call->state;
        call->measures = sheaf_build_item(builder, tallied(server, "measures"), i);
        if (call->stage->kind->conclude)
            call->stage->kind->conclude(call);
        if (call->state != before)
            call->state = SHEAF_APPLY(builder, "where", server->apply, call->state, before);
    }
    sheaf_node *update =
        self->last ? combine(server, &server->calls[self->before_last])
                   : weighted_mean(server, sheaf_build_field(builder, server->updates, "update"));
    return SHEAF_RECORD(builder, {"update", update},
                        {"statistics", weighted_mean(server, tallied(server, "statistics"))},
                        {"totals", tallied(server, "totals")}, {"extra", tallied(server, "extra")},
                        {"kept", kept});
}

static sheaf_node *merge_with_noise(merger *server) {
    const aggregation *self = server->self;
    sheaf_builder *builder = self->builder;
    sheaf_stage_call *call = &server->calls[self->before_last];
    server->apply = sheaf_build_scalar(builder, SHEAF_BOOL, true);
    call->measures = sheaf_build_field(builder, server->updates, "measures");
    sheaf_node *update =
        call->stage->kind->release(call, sheaf_build_field(builder, server->updates, "update"));
    return SHEAF_FORMULA(
        builder,
        "update, zero: <update=update, statistics=zero.statistics, totals=zero.totals,"
        "               extra=zero.extra, kept=zeros(int64)>",
        update, sheaf_build_zeros(builder, self->report));
}

/* (server, round, updates, tally -> <state, merged, apply, metrics>), where `updates` is the sum of
 * the clients' terms, or for a stage that combines a sequence of the uploads. */
static sheaf_node *define_merge(const aggregation *self, const sheaf_type *updates_type,
                                const sheaf_type *tally_type) {
    sheaf_builder *builder = self->builder;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"server", self->server}, {"round", self->round},
                                         {"updates", updates_type}, {"tally", tally_type});
    merger server = {
        .self = self,
        .updates = sheaf_build_field(builder, given, "updates"),
        .tally = sheaf_build_field(builder, given, "tally"),
        .calls = sheaf_builder_allocate(builder, self->count, sizeof(sheaf_stage_call)),
    };
    sheaf_node **states = sheaf_builder_allocate(builder, self->count, sizeof *states);
    if (sheaf_builder_status(builder))
        return NULL;
    for (size_t i = 0; i < self->count; i++)
        server.calls[i] =
            stage_call_of(self, &self->stages[i], sheaf_build_field(builder, given, "server"),
                          sheaf_build_field(builder, given, "round"));
    sheaf_node *merged =
        self->is_private ? merge_with_noise(&server) : merge_without_noise(&server);
    for (size_t i = 0; i < self->count; i++)
        states[i] = server.calls[i].state;
    return sheaf_build_function(
        builder, "merge",
        SHEAF_RECORD(builder, {"state", sheaf_build_tuple(builder, self->count, states)},
                     {"merged", merged}, {"apply", server.apply},
                     {"metrics", build_metrics(self, server.calls, server.tally)}));
}

/* The federated steps between the two. */

sheaf_node *sheaf_build_aggregator_state(sheaf_builder *builder, const sheaf_aggregator *aggregator,
                                         const sheaf_type *update_type, const sheaf_model *model,
                                         sheaf_node *weights) {
    sheaf_node **states = sheaf_builder_allocate(builder, aggregator->count, sizeof *states);
    if (sheaf_builder_status(builder))
        return NULL;
    for (size_t i = 0; i < aggregator->count; i++) {
        sheaf_stage_call call = {builder, &aggregator->stages[i], update_type, model,
                                 .weights = weights};
        const sheaf_stage_kind *kind = call.stage->kind;
        states[i] = kind->start ? kind->start(&call) : sheaf_build_nothing(builder);
    }
    return sheaf_build_tuple(builder, aggregator->count, states);
}

static const sheaf_type *member_of(const sheaf_node *placed) {
    return placed ? sheaf_type_member(placed->type) : NULL;
}

static sheaf_status check_all_gets_noise(const aggregation *self) {
    if (sheaf_type_item(self->report, 1)->leaf_count)
        return sheaf_json_fail(self->last->place,
                               "the model's statistics, such as those of batch_normalization, "
                               "would reach the server without noise; use group_normalization or "
                               "layer_normalization, or put that layer in client.personal");
    if (sheaf_type_item(self->report, 3)->leaf_count)
        return sheaf_json_fail(self->last->place,
                               "the algorithm sends more than its update, and that would reach "
                               "the server without noise; choose another, such as fedavg");
    for (size_t i = 0; i < self->before_last; i++)
        if (sheaf_type_item(sheaf_type_item(self->server, 0), i)->leaf_count)
            return sheaf_json_fail(
                self->stages[i].place,
                "before dp a stage may have no state, which would learn from "
                "the clients without noise; dp's own clip can follow a quantile");
    return SHEAF_OK;
}

/* (SERVER -> SERVER), with <> for what no client needs. */
static sheaf_node *define_share(const aggregation *self) {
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
    sheaf_node *pair =
        sheaf_open_pair(builder, sheaf_result_type(weigh), sheaf_type_parameter(weigh->type));
    return sheaf_build_lambda(builder,
                              SHEAF_FORMULA(builder, "p, weigh: p[0] + weigh(p[1])", pair, weigh));
}

/* Each code is decoded and added where it was made, so that none is held. */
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

static sheaf_node *gather_updates(const aggregation *self, sheaf_node *uploads) {
    sheaf_builder *builder = self->builder;
    if (self->last && self->last->kind->combine)
        return SHEAF_APPLY(builder, "federated_collect", uploads);
    sheaf_node *weigh = define_weigh(self, member_of(uploads));
    if (weigh && self->codec)
        return (self->codec->kind->streams ? sum_streamed : sum_at_server)(builder, uploads, weigh);
    return SHEAF_APPLY(builder, "federated_sum", SHEAF_MAP(builder, weigh, uploads));
}

/* The aggregator with each stage's chosen kind, in the builder's memory. */
static sheaf_aggregator choose_kinds(const aggregation *self, const sheaf_aggregator *given) {
    sheaf_aggregator chosen = {
        given->count, sheaf_builder_allocate(self->builder, given->count, sizeof *given->stages)};
    for (size_t i = 0; i < chosen.count && !sheaf_builder_status(self->builder); i++) {
        sheaf_stage_call call = {self->builder, &given->stages[i], self->update,
                                 .model = self->model};
        chosen.stages[i] = given->stages[i];
        if (call.stage->kind->choose)
            chosen.stages[i].kind = call.stage->kind->choose(&call);
    }
    return chosen;
}

static sheaf_status resolve_stages(aggregation *self, const sheaf_aggregator *given) {
    sheaf_aggregator chosen = choose_kinds(self, given);
    SHEAF_TRY(sheaf_retain(sheaf_builder_status(self->builder)));
    SHEAF_TRY(sheaf_check_stage_order(&chosen));
    self->stages = chosen.stages;
    self->count = chosen.count;
    self->last = sheaf_last_stage(&chosen);
    self->before_last = self->count - (self->last != NULL);
    if (self->before_last && self->stages[self->before_last - 1].kind->decode)
        self->codec = &self->stages[self->before_last - 1];
    self->is_private = self->last && self->last->kind->release;
    return self->is_private ? check_all_gets_noise(self) : SHEAF_OK;
}

sheaf_node *sheaf_build_aggregate(sheaf_builder *builder, const sheaf_aggregator *aggregator,
                                  const sheaf_aggregator_inputs *inputs, sheaf_node **kept) {
    sheaf_node *server = SHEAF_FORMULA(builder, "s, w: federated_zip(<state=s, weights=w>)",
                                       inputs->state, inputs->weights);
    if (!server)
        return NULL;
    aggregation self = {
        .builder = builder,
        .model = inputs->model,
        .server = member_of(server),
        .round = member_of(inputs->round),
        .report = member_of(inputs->reports),
        .update = sheaf_type_item(member_of(inputs->reports), 0),
        .sent = inputs->sent,
    };
    sheaf_status status = resolve_stages(&self, aggregator);
    if (status)
        return sheaf_builder_fail(builder, status);
    sheaf_node *shared = SHEAF_MAP(builder, define_share(&self), server);
    sheaf_node *send = define_send(&self, member_of(shared));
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
    sheaf_node *merge = define_merge(&self, member_of(updates), member_of(tally));
    return SHEAF_MAP(builder, merge, server, inputs->round, updates, tally);
}
