/* An aggregation's work at the server. */
#include "learning/aggregation/parts.h"
#include "learning/arithmetic.h"

typedef struct merger {
    const sheaf_aggregation *self;
    sheaf_node *updates, *tally;
    sheaf_node *apply;
    sheaf_stage_step *steps; /* one for each stage */
} merger;

static sheaf_node *tallied(const merger *server, const char *name) {
    return sheaf_build_field(server->self->builder, server->tally, name);
}

static sheaf_node *weighted_mean(const merger *server, sheaf_node *sum) {
    sheaf_builder *builder = server->self->builder;
    sheaf_node *examples = sheaf_build_field(builder, tallied(server, "totals"), "examples");
    return sheaf_build_with_scalar(builder, "divide", sum, sheaf_build_weight(builder, examples));
}

/* <id, examples, update>* for the kept ones of some uploads. */
static sheaf_node *kept_clients(const sheaf_aggregation *self, sheaf_node *uploads) {
    sheaf_builder *builder = self->builder;
    const sheaf_type *type = sheaf_type_item(self->message, 0);
    sheaf_node *upload = sheaf_build_parameter(builder, type);
    sheaf_node *is_kept = sheaf_build_lambda(builder, sheaf_build_field(builder, upload, "kept"));
    upload = sheaf_build_parameter(builder, type);
    sheaf_node *receive = sheaf_build_function(
        builder, "receive",
        SHEAF_RECORD(builder, {"id", sheaf_build_field(builder, upload, "id")},
                     {"examples", sheaf_build_field(builder, upload, "examples")},
                     {"update", sheaf_build_received(self, upload)}));
    return SHEAF_APPLY(builder, "sequence_map", receive,
                       SHEAF_APPLY(builder, "sequence_filter", is_kept, uploads));
}

/* The hook runs only if it has a client. */
static sheaf_node *combine(const merger *server, sheaf_stage_step *step) {
    sheaf_builder *builder = step->builder;
    sheaf_node *before = step->state;
    sheaf_build_parameter(builder, NULL);
    sheaf_node *update =
        step->stage->kind->combine(step, kept_clients(server->self, server->updates));
    sheaf_node *metrics = step->metrics ? step->metrics : sheaf_build_nothing(builder);
    const sheaf_type *metrics_type = sheaf_node_type(metrics);
    sheaf_node *some = sheaf_build_function(builder, "combine",
                                            SHEAF_TUPLE(builder, update, step->state, metrics));
    sheaf_build_parameter(builder, NULL);
    sheaf_node *none = sheaf_build_lambda(
        builder, SHEAF_TUPLE(builder, sheaf_build_zeros(builder, step->update_type), before,
                             sheaf_build_zeros(builder, metrics_type)));
    sheaf_node *outcome = SHEAF_APPLY(builder, "cond", server->apply, some, none);
    step->state = sheaf_build_item(builder, outcome, 1);
    step->metrics = sheaf_build_item(builder, outcome, 2);
    return sheaf_build_item(builder, outcome, 0);
}

static sheaf_node *merge_openly(merger *server) {
    const sheaf_aggregation *self = server->self;
    sheaf_builder *builder = self->builder;
    sheaf_node *kept = tallied(server, "kept");
    server->apply =
        sheaf_build_let(builder, "any_kept",
                        SHEAF_APPLY(builder, "greater", kept, sheaf_build_integer(builder, 0)));
    for (size_t i = 0; i < self->count; i++)
        server->steps[i].count = kept;
    for (size_t i = 0; i < self->leading; i++) {
        sheaf_stage_step *step = &server->steps[i];
        sheaf_node *before = step->state;
        step->measures = sheaf_build_item(builder, tallied(server, "measures"), i);
        if (step->stage->kind->conclude)
            step->stage->kind->conclude(step);
        if (step->state != before)
            step->state = SHEAF_APPLY(builder, "where", server->apply, step->state, before);
    }
    sheaf_node *update =
        self->last ? combine(server, &server->steps[self->leading])
                   : weighted_mean(server, sheaf_build_field(builder, server->updates, "update"));
    return SHEAF_RECORD(builder, {"update", update},
                        {"statistics", weighted_mean(server, tallied(server, "statistics"))},
                        {"totals", tallied(server, "totals")}, {"extra", tallied(server, "extra")},
                        {"kept", kept});
}

static sheaf_node *merge_privately(merger *server) {
    const sheaf_aggregation *self = server->self;
    sheaf_builder *builder = self->builder;
    sheaf_stage_step *step = &server->steps[self->leading];
    server->apply = sheaf_build_scalar(builder, SHEAF_BOOL, true);
    step->measures = sheaf_build_field(builder, server->updates, "measures");
    sheaf_node *update =
        step->stage->kind->release(step, sheaf_build_field(builder, server->updates, "update"));
    sheaf_node *blank = sheaf_build_zeros(builder, self->report);
    return SHEAF_RECORD(builder, {"update", update},
                        {"statistics", sheaf_build_field(builder, blank, "statistics")},
                        {"totals", sheaf_build_field(builder, blank, "totals")},
                        {"extra", sheaf_build_field(builder, blank, "extra")},
                        {"kept", sheaf_build_scalar(builder, SHEAF_INT64, 0)});
}

sheaf_node *sheaf_define_merge(const sheaf_aggregation *self, const sheaf_type *updates_type,
                               const sheaf_type *tally_type) {
    sheaf_builder *builder = self->builder;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"server", self->server}, {"round", self->round},
                                         {"updates", updates_type}, {"tally", tally_type});
    merger server = {
        .self = self,
        .updates = sheaf_build_field(builder, given, "updates"),
        .tally = sheaf_build_field(builder, given, "tally"),
        .steps = sheaf_builder_allocate(builder, self->count, sizeof(sheaf_stage_step)),
    };
    sheaf_node **states = sheaf_builder_allocate(builder, self->count, sizeof *states);
    if (sheaf_builder_status(builder))
        return NULL;
    for (size_t i = 0; i < self->count; i++)
        server.steps[i] =
            sheaf_stage_step_of(self, &self->stages[i], sheaf_build_field(builder, given, "server"),
                                sheaf_build_field(builder, given, "round"));
    sheaf_node *merged = self->is_private ? merge_privately(&server) : merge_openly(&server);
    for (size_t i = 0; i < self->count; i++)
        states[i] = server.steps[i].state;
    return sheaf_build_function(
        builder, "merge",
        SHEAF_RECORD(
            builder, {"state", sheaf_build_tuple(builder, self->count, states)}, {"merged", merged},
            {"apply", server.apply},
            {"metrics", sheaf_build_aggregation_metrics(self, server.steps, server.tally)}));
}
