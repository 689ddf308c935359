/* An aggregation's work on one client's report. */
#include "learning/aggregation/parts.h"
#include "learning/aggregation/screening.h"
#include "learning/arithmetic.h"

static sheaf_node *measures_of(const sheaf_stage_step *step) {
    return step->measures ? step->measures : sheaf_build_tuple(step->builder, 0, NULL);
}

/* A client that is not kept adds zeros. A weight of zero would not do: NaN times zero is NaN. */
static sheaf_node *if_kept(sheaf_builder *builder, sheaf_node *kept, sheaf_node *terms) {
    return SHEAF_APPLY(builder, "where", kept, terms, sheaf_build_integer(builder, 0));
}

/* A power of two changes no bit of a mean. This one keeps the sum of finite terms finite for 2^24
 * examples, and costs precision only in terms below 1e-31. */
sheaf_node *sheaf_build_weight(sheaf_builder *builder, sheaf_node *examples) {
    return sheaf_build_times(builder, 0x1p-24, sheaf_build_cast(builder, examples, SHEAF_FLOAT64));
}

/* One client on its way through the stages. */
typedef struct sender {
    sheaf_node *server, *round, *id, *report;
    sheaf_node *update, *examples, *kept, **measures;
} sender;

static sheaf_node *examples_of(sheaf_builder *builder, sheaf_node *report) {
    return sheaf_build_field(builder, sheaf_build_field(builder, report, "totals"), "examples");
}

static sheaf_node *is_sound(sheaf_builder *builder, sheaf_node *report) {
    sheaf_node *changes = SHEAF_TUPLE(builder, sheaf_build_field(builder, report, "update"),
                                      sheaf_build_field(builder, report, "statistics"),
                                      sheaf_build_field(builder, report, "extra"));
    sheaf_node *trained = SHEAF_APPLY(builder, "greater", examples_of(builder, report),
                                      sheaf_build_integer(builder, 0));
    return sheaf_build_let(builder, "kept", sheaf_build_all_finite(builder, changes, trained));
}

static void pass_stage(const sheaf_aggregation *self, size_t index, sender *client) {
    const sheaf_aggregator_stage *stage = &self->stages[index];
    sheaf_stage_step step = sheaf_stage_step_of(self, stage, client->server, client->round);
    step.seed = SHEAF_APPLY(self->builder, "random_split", step.seed, client->id);
    step.id = client->id;
    step.examples = client->examples;
    step.kept = client->kept;
    if (stage->kind->transform)
        client->update = stage->kind->transform(&step, client->update);
    client->kept = step.kept;
    client->measures[index] = measures_of(&step);
}

static sheaf_node *build_tally(const sheaf_aggregation *self, const sender *client) {
    sheaf_builder *builder = self->builder;
    if (self->is_private)
        return sheaf_build_nothing(builder);
    sheaf_node *kept = client->kept, *report = client->report;
    sheaf_node *statistics = sheaf_build_with_scalar(
        builder, "multiply", sheaf_build_field(builder, report, "statistics"),
        sheaf_build_weight(builder, client->examples));
    sheaf_node *measures = sheaf_build_tuple(builder, self->leading, client->measures);
    return SHEAF_RECORD(
        builder, {"statistics", if_kept(builder, kept, statistics)},
        {"totals", if_kept(builder, kept, sheaf_build_field(builder, report, "totals"))},
        {"extra", if_kept(builder, kept, sheaf_build_field(builder, report, "extra"))},
        {"kept", sheaf_build_cast(builder, kept, SHEAF_INT64)},
        {"clients",
         self->codec ? sheaf_build_scalar(builder, SHEAF_INT64, 1) : sheaf_build_nothing(builder)},
        {"measures", if_kept(builder, kept, measures)});
}

sheaf_node *sheaf_define_send(const sheaf_aggregation *self, const sheaf_type *server_type) {
    sheaf_builder *builder = self->builder;
    sheaf_node *given =
        SHEAF_PARAMETERS(builder, {"server", server_type}, {"round", self->round},
                         {"id", sheaf_scalar_type(builder, SHEAF_INT64)}, {"report", self->report});
    sender client = {
        .server = sheaf_build_field(builder, given, "server"),
        .round = sheaf_build_field(builder, given, "round"),
        .id = sheaf_build_field(builder, given, "id"),
        .report = sheaf_build_field(builder, given, "report"),
        .measures = sheaf_builder_allocate(builder, self->leading, sizeof(sheaf_node *)),
    };
    if (!client.measures)
        return NULL;
    client.update = sheaf_build_field(builder, client.report, "update");
    client.examples = examples_of(builder, client.report);
    client.kept = is_sound(builder, client.report);
    for (size_t i = 0; i < self->leading; i++)
        pass_stage(self, i, &client);
    sheaf_node *state =
        self->last ? sheaf_stage_step_of(self, self->last, client.server, client.round).state
                   : sheaf_build_nothing(builder);
    sheaf_node *upload =
        SHEAF_RECORD(builder, {"update", client.update}, {"id", client.id},
                     {"examples", client.examples}, {"kept", client.kept}, {"state", state});
    return sheaf_build_function(
        builder, "send",
        SHEAF_RECORD(builder, {"upload", upload}, {"tally", build_tally(self, &client)}));
}

sheaf_node *sheaf_build_received(const sheaf_aggregation *self, sheaf_node *upload) {
    sheaf_node *update = sheaf_build_field(self->builder, upload, "update");
    if (!self->codec)
        return update;
    sheaf_stage_step step = {self->builder, self->codec, .update_type = self->update};
    return self->codec->kind->decode(&step, update);
}

sheaf_node *sheaf_define_weigh(const sheaf_aggregation *self, const sheaf_type *upload_type) {
    sheaf_builder *builder = self->builder;
    sheaf_node *upload =
        sheaf_build_let(builder, "upload", sheaf_build_parameter(builder, upload_type));
    sheaf_stage_step step = {builder, self->last, self->update,
                             .state = sheaf_build_field(builder, upload, "state"),
                             .kept = sheaf_build_field(builder, upload, "kept")};
    sheaf_node *update = sheaf_build_received(self, upload);
    if (self->is_private)
        update = self->last->kind->transform(&step, update);
    else
        update = sheaf_build_with_scalar(
            builder, "multiply", update,
            sheaf_build_weight(builder, sheaf_build_field(builder, upload, "examples")));
    sheaf_node *terms = SHEAF_RECORD(builder, {"update", update}, {"measures", measures_of(&step)});
    return sheaf_build_function(builder, "weigh", if_kept(builder, step.kept, terms));
}
