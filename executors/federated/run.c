/* One call of a schedule, stage by stage. Each step waits for the last, on the coordinator's actor.
 *
 * Once a child is lost, whatever its clients went into is wrong. So the call goes back to its first
 * contact with the clients. If that was a pass, the survivors' answers to it still stand. */
#include "executors/federated/call_setup.h"
#include "executors/federated/members.h"
#include "executors/items.h"

typedef struct run {
    sheaf_executor *executor;
    sheaf_context *context;
    sheaf_schedule *schedule;
    sheaf_type *result;
    sheaf_list *values; /* per-client content, or the content of a member below */
    size_t stage;

    sheaf_fanout *fanout; /* NULL unless the workers are children */
    size_t contacts;      /* since the call began, or began again */
    size_t abandoned;     /* clients, as of the last contact */
    struct {
        size_t stage;
        sheaf_list *values;
        sheaf_pass_call *pass; /* NULL if it was to collect */
    } first_contact;
} run;

static void destroy_run(void *object) {
    run *self = object;
    sheaf_release(self->executor);
    sheaf_release(self->context);
    sheaf_release(self->schedule);
    sheaf_release(self->result);
    sheaf_release(self->values);
    sheaf_release(self->fanout);
    sheaf_release(self->first_contact.values);
    sheaf_release(self->first_contact.pass);
}

static sheaf_future *then(run *self, sheaf_future *source, sheaf_continuation next) {
    return sheaf_future_then(source, self->executor->actor, next, self);
}

static const sheaf_stage *stage_of(const run *self) {
    return &self->schedule->stages[self->stage];
}

static const sheaf_dispatch *dispatch_of(const run *self) {
    return ((const sheaf_coordinator *)self->executor->state)->dispatch;
}

/* NULL if there is no memory. */
static sheaf_list *load(const run *self, sheaf_indexes indexes) {
    sheaf_list *values = sheaf_list_create(indexes.count);
    for (size_t i = 0; values && i < indexes.count; i++)
        values->items[i] = sheaf_retain(self->values->items[indexes.items[i]]);
    return values;
}

static sheaf_status load_struct(const run *self, sheaf_indexes indexes, sheaf_value **out) {
    sheaf_list *values = load(self, indexes);
    sheaf_status status = sheaf_struct_of(values, out);
    sheaf_release(values);
    return status;
}

static void store(run *self, sheaf_indexes indexes, const sheaf_value *fields) {
    for (size_t i = 0; i < indexes.count; i++)
        self->values->items[indexes.items[i]] = sheaf_retain(sheaf_value_item(fields, i));
}

static sheaf_status place_result(const run *self, size_t index, sheaf_value **out) {
    const sheaf_type *type = self->schedule->function->instructions[index].type;
    const sheaf_value *value = self->values->items[index];
    if (type->kind == SHEAF_FEDERATED && !sheaf_is_per_client(type))
        return sheaf_place_copies(type->federated.member, type->federated.placement, value, 1, out);
    const sheaf_shards *shards = sheaf_shards_of(value);
    *out = sheaf_retain(shards && shards->copy ? shards->copy : value);
    return SHEAF_OK;
}

static sheaf_future *finish(const run *self) {
    const sheaf_instruction *results = sheaf_results_of(self->schedule);
    sheaf_list *leaves = sheaf_list_create(results->operand_count);
    if (!leaves)
        return sheaf_future_failed(sheaf_no_memory());
    sheaf_status status = SHEAF_OK;
    sheaf_value **values = (sheaf_value **)leaves->items, *packed = NULL;
    for (size_t i = 0; i < leaves->count && !status; i++)
        status = place_result(self, results->operands[i], &values[i]);
    if (!status)
        status = sheaf_value_pack(self->result, leaves->count, values, &packed);
    sheaf_release(leaves);
    return sheaf_future_of(status, packed);
}

static sheaf_future *begin_stage(run *self);
static sheaf_future *dispatch_pass(run *self, sheaf_pass_call *call);

/* NULL if there is no memory. */
static sheaf_list *copy_list(const sheaf_list *list) {
    sheaf_list *copy = sheaf_list_create(list->count);
    for (size_t i = 0; copy && i < list->count; i++)
        copy->items[i] = sheaf_retain(list->items[i]);
    return copy;
}

static sheaf_status begin_contact(run *self, const sheaf_pass_call *pass) {
    if (self->contacts++ || !self->fanout || self->first_contact.values ||
        self->schedule->contacts < 2)
        return SHEAF_OK;
    self->first_contact.stage = self->stage;
    self->first_contact.pass = sheaf_retain(pass);
    self->first_contact.values = copy_list(self->values);
    return self->first_contact.values ? SHEAF_OK : sheaf_no_memory();
}

/* Whether the contact that has just ended lost clients who took part in an earlier one. */
static bool end_contact(run *self) {
    size_t before = self->abandoned;
    self->abandoned = self->fanout ? sheaf_client_failures_abandoned(self->context->failures) : 0;
    return self->contacts > 1 && self->abandoned != before;
}

static sheaf_future *begin_again(run *self) {
    sheaf_release(self->values);
    if (!(self->values = copy_list(self->first_contact.values)))
        return sheaf_future_failed(sheaf_no_memory());
    self->stage = self->first_contact.stage;
    self->contacts = 0;
    return self->first_contact.pass ? dispatch_pass(self, self->first_contact.pass)
                                    : begin_stage(self);
}

static sheaf_future *end_stage(void *state, void *outputs) {
    run *self = state;
    const sheaf_stage *stage = stage_of(self);
    if (outputs) {
        if (end_contact(self))
            return begin_again(self);
        store(self, stage->pass.folds, sheaf_value_item(outputs, 0));
        store(self, stage->pass.kept, sheaf_value_item(outputs, 1));
    }
    for (size_t i = 0; i < stage->spent.count; i++)
        sheaf_values_clear((sheaf_value **)&self->values->items[stage->spent.items[i]], 1);
    return ++self->stage < self->schedule->stage_count ? begin_stage(self) : finish(self);
}

static void destroy_pass_call(void *object) {
    sheaf_pass_call *call = object;
    sheaf_release(call->executor);
    sheaf_release(call->context);
    sheaf_release(call->schedule);
    sheaf_release(call->shared);
    sheaf_release(call->members);
    sheaf_release(call->fanout);
    sheaf_release(call->answers);
}

static sheaf_future *pass_over_nobody(const sheaf_pass_call *call) {
    sheaf_value *kept;
    SHEAF_TRY_ASYNC(sheaf_struct_begin(call->pass->kept.count, NULL, &kept));
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < kept->fields.count && !status; i++)
        status = sheaf_place_copies(sheaf_member_of(call->schedule, call->pass->kept.items[i]),
                                    SHEAF_AT_CLIENTS, NULL, 0, &kept->fields.values[i]);
    SHEAF_TRY_ASYNC(sheaf_struct_finish(kept, status, &kept));
    sheaf_future *outputs = sheaf_pass_finish(call, NULL, kept);
    sheaf_release(kept);
    return outputs;
}

static sheaf_future *dispatch_pass(run *self, sheaf_pass_call *call) {
    SHEAF_TRY_ASYNC(begin_contact(self, call));
    bool has_clients = self->context->cohort.count;
    return then(self, has_clients ? dispatch_of(self)->run_pass(call) : pass_over_nobody(call),
                end_stage);
}

static sheaf_future *run_pass(void *state, void *shared) {
    run *self = state;
    sheaf_pass_call *call = sheaf_object_create(sizeof *call, destroy_pass_call);
    if (!call)
        return sheaf_future_failed(sheaf_no_memory());
    *call = (sheaf_pass_call){sheaf_retain(self->executor),
                              sheaf_retain(self->context),
                              sheaf_retain(self->schedule),
                              self->stage,
                              &stage_of(self)->pass,
                              .shared = sheaf_retain(shared),
                              .fanout = sheaf_retain(self->fanout)};
    sheaf_status status = load_struct(self, call->pass->members, &call->members);
    sheaf_future *rest = status ? sheaf_future_failed(status) : dispatch_pass(self, call);
    sheaf_release(call);
    return rest;
}

static sheaf_future *begin_pass(void *state, void *server_outputs) {
    run *self = state;
    const sheaf_stage *stage = stage_of(self);
    store(self, stage->server.outputs, server_outputs);
    if (!stage->pass.share)
        return then(self, sheaf_future_ready(NULL), end_stage);
    SHEAF_TRY_ASYNC(sheaf_cohort_expect_known(self->context->cohort));
    sheaf_value *shared;
    SHEAF_TRY_ASYNC(load_struct(self, stage->pass.shared, &shared));
    sheaf_future *computed = sheaf_compute(self->executor->below, self->context, shared);
    sheaf_release(shared);
    return then(self, computed, run_pass);
}

static sheaf_future *deal(void *context, void *sequence) {
    sheaf_value *dealt;
    SHEAF_TRY_ASYNC(sheaf_deal_members(context, sequence, &dealt));
    return sheaf_future_of(SHEAF_OK, dealt);
}

static sheaf_future *begin_pass_with_list(void *state, void *list) {
    sheaf_value *outputs;
    SHEAF_TRY_ASYNC(sheaf_struct_of(list, &outputs));
    sheaf_future *rest = begin_pass(state, outputs);
    sheaf_release(outputs);
    return rest;
}

static sheaf_future *deal_outputs(void *state, void *outputs) {
    run *self = state;
    sheaf_indexes indexes = stage_of(self)->server.outputs;
    sheaf_list *dealt = sheaf_list_create(indexes.count);
    for (size_t i = 0; dealt && i < indexes.count; i++) {
        const sheaf_value *output = sheaf_value_item(outputs, i);
        dealt->items[i] =
            self->schedule->slots[indexes.items[i]].at_clients
                ? sheaf_future_then(sheaf_compute(self->executor->below, self->context, output),
                                    NULL, deal, self->context)
                : sheaf_retain(output);
    }
    return then(self, sheaf_future_gather_list(dealt), begin_pass_with_list);
}

static sheaf_status collect(void *context, size_t index, sheaf_value *input, sheaf_value **out) {
    (void)index;
    if (input->kind == SHEAF_FEDERATED)
        return sheaf_collect_members(context, input, out);
    *out = sheaf_retain(input);
    return SHEAF_OK;
}

static sheaf_future *run_server_work(void *state, void *inputs) {
    run *self = state;
    bool has_collected = stage_of(self)->server.collects;
    if (has_collected && end_contact(self))
        return begin_again(self);
    sheaf_value *fetched, *argument = NULL;
    SHEAF_TRY_ASYNC(sheaf_struct_of(inputs, &fetched));
    sheaf_status status = sheaf_map_items(fetched, NULL, collect, self->context, &argument);
    sheaf_release(fetched);
    SHEAF_TRY_ASYNC(status);
    sheaf_future *outputs = sheaf_invoke(self->executor->below, self->context,
                                         stage_of(self)->server.function, argument);
    sheaf_release(argument);
    return then(self, outputs, has_collected ? deal_outputs : begin_pass);
}

static sheaf_future *begin_stage(run *self) {
    const sheaf_server_work *work = &stage_of(self)->server;
    if (!work->function)
        return begin_pass(self, NULL);
    if (work->collects)
        SHEAF_TRY_ASYNC(begin_contact(self, NULL));
    sheaf_list *inputs = load(self, work->inputs);
    for (size_t i = 0; inputs && i < inputs->count; i++) {
        if (!self->schedule->slots[work->inputs.items[i]].at_clients)
            continue;
        sheaf_future *members =
            dispatch_of(self)->fetch(self->executor, self->context, self->fanout, inputs->items[i]);
        sheaf_release(inputs->items[i]);
        inputs->items[i] = members;
    }
    return then(self, sheaf_future_gather_list(inputs), run_server_work);
}

static sheaf_future *begin_run(void *state, void *sources) {
    run *self = state;
    self->values = sheaf_retain(sources);
    return begin_stage(self);
}

static sheaf_future *start(run *self, const sheaf_context *context, const sheaf_value *leaves) {
    sheaf_call_setup setup = {self->executor, self->schedule, leaves};
    SHEAF_TRY_ASYNC(sheaf_call_setup_meet_clients(&setup, context, &self->context, &self->fanout));
    return then(self, sheaf_call_setup_sources(&setup, self->context, self->fanout), begin_run);
}

sheaf_future *sheaf_schedule_run(const sheaf_request *request, const sheaf_schedule *schedule) {
    sheaf_value *leaves = NULL;
    if (request->argument)
        SHEAF_TRY_ASYNC(sheaf_value_flatten(request->argument, &leaves));
    run *self = sheaf_object_create(sizeof *self, destroy_run);
    if (self)
        *self = (run){.executor = sheaf_retain(request->executor),
                      .schedule = sheaf_retain(schedule),
                      .result = sheaf_retain(request->value->function.type->function.result)};
    sheaf_future *result =
        self ? start(self, request->context, leaves) : sheaf_future_failed(sheaf_no_memory());
    sheaf_release(self);
    sheaf_release(leaves);
    return result;
}
