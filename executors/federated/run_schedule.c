/* Runs one call of a schedule, stage by stage, on the coordinator's actor.
 *
 * A "contact" is a pass, or server work that collects from the clients. If a child is lost in a
 * later contact, the earlier aggregates still include its clients. So the call restarts from its
 * first contact, and if that was a pass, reuses the other children's results from it. */
#include "executors/federated/coordinator_base.h"
#include "executors/federated/per_client.h"
#include "values/containers.h"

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
    SHEAF_SCOPED sheaf_list *values = load(self, indexes);
    return sheaf_struct_of(values, out);
}

static void store(run *self, sheaf_indexes indexes, const sheaf_value *fields) {
    SHEAF_ASSERT(sheaf_is_on_actor(self->executor->actor));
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
    SHEAF_SCOPED sheaf_list *leaves = sheaf_list_create(results->operand_count);
    if (!leaves)
        return sheaf_future_failed(sheaf_no_memory());
    sheaf_value **values = (sheaf_value **)leaves->items, *packed;
    for (size_t i = 0; i < leaves->count; i++)
        SHEAF_TRY_ASYNC(place_result(self, results->operands[i], &values[i]));
    SHEAF_TRY_ASYNC(sheaf_value_pack(self->result, leaves->count, values, &packed));
    return sheaf_future_of(SHEAF_OK, packed);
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

static sheaf_future *restart(run *self) {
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
            return restart(self);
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

static sheaf_future *run_empty_pass(const sheaf_pass_call *call) {
    SHEAF_SCOPED sheaf_list *parts = sheaf_list_create(call->pass->kept.count);
    for (size_t i = 0; parts && i < parts->count; i++)
        SHEAF_TRY_ASYNC(
            sheaf_place_copies(sheaf_member_of(call->schedule, call->pass->kept.items[i]),
                               SHEAF_AT_CLIENTS, NULL, 0, (sheaf_value **)&parts->items[i]));
    return sheaf_pass_finish(call, NULL, parts);
}

static sheaf_future *dispatch_pass(run *self, sheaf_pass_call *call) {
    SHEAF_TRY_ASYNC(begin_contact(self, call));
    bool has_clients = self->context->cohort.count;
    return then(self, has_clients ? dispatch_of(self)->run_pass(call) : run_empty_pass(call),
                end_stage);
}

static sheaf_future *run_pass(void *state, void *shared) {
    run *self = state;
    SHEAF_SCOPED sheaf_pass_call *call = sheaf_object_create(sizeof *call, destroy_pass_call);
    if (!call)
        return sheaf_future_failed(sheaf_no_memory());
    *call = (sheaf_pass_call){.executor = sheaf_retain(self->executor),
                              .context = sheaf_retain(self->context),
                              .schedule = sheaf_retain(self->schedule),
                              .stage = self->stage,
                              .pass = &stage_of(self)->pass,
                              .shared = sheaf_retain(shared),
                              .fanout = sheaf_retain(self->fanout)};
    SHEAF_TRY_ASYNC(load_struct(self, call->pass->members, &call->members));
    return dispatch_pass(self, call);
}

static sheaf_future *begin_pass(void *state, void *server_outputs) {
    run *self = state;
    const sheaf_stage *stage = stage_of(self);
    store(self, stage->server.outputs, server_outputs);
    if (!stage->pass.share)
        return then(self, sheaf_future_ready(NULL), end_stage);
    SHEAF_TRY_ASYNC(sheaf_cohort_expect_known(self->context->cohort));
    SHEAF_SCOPED sheaf_value *shared = NULL;
    SHEAF_TRY_ASYNC(load_struct(self, stage->pass.shared, &shared));
    sheaf_future *computed = sheaf_compute(self->executor->below, self->context, shared);
    return then(self, computed, run_pass);
}

static sheaf_future *scatter(void *context, void *sequence) {
    sheaf_value *scattered;
    SHEAF_TRY_ASYNC(sheaf_scatter_members(context, sequence, &scattered));
    return sheaf_future_of(SHEAF_OK, scattered);
}

static sheaf_future *begin_pass_with_list(void *state, void *list) {
    SHEAF_SCOPED sheaf_value *outputs = NULL;
    SHEAF_TRY_ASYNC(sheaf_struct_of(list, &outputs));
    return begin_pass(state, outputs);
}

static sheaf_future *scatter_outputs(void *state, void *outputs) {
    run *self = state;
    sheaf_indexes indexes = stage_of(self)->server.outputs;
    sheaf_list *scattered = sheaf_list_create(indexes.count);
    for (size_t i = 0; scattered && i < indexes.count; i++) {
        const sheaf_value *output = sheaf_value_item(outputs, i);
        scattered->items[i] =
            self->schedule->slots[indexes.items[i]].at_clients
                ? sheaf_future_then(sheaf_compute(self->executor->below, self->context, output),
                                    NULL, scatter, self->context)
                : sheaf_retain(output);
    }
    return then(self, sheaf_future_gather_list(scattered), begin_pass_with_list);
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
        return restart(self);
    SHEAF_SCOPED sheaf_value *fetched = NULL, *argument = NULL;
    SHEAF_TRY_ASYNC(sheaf_struct_of(inputs, &fetched));
    SHEAF_TRY_ASYNC(sheaf_map_items(fetched, NULL, collect, self->context, &argument));
    sheaf_future *outputs = sheaf_invoke(self->executor->below, self->context,
                                         stage_of(self)->server.function, argument);
    return then(self, outputs, has_collected ? scatter_outputs : begin_pass);
}

static sheaf_future *begin_stage(run *self) {
    SHEAF_ASSERT(sheaf_is_on_actor(self->executor->actor));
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

/* NULL unless instruction `index` is a source with a value of its own. */
static const sheaf_value *source_at(const run *self, const sheaf_value *leaves, size_t index) {
    const sheaf_instruction *instruction = &self->schedule->function->instructions[index];
    if (self->schedule->slots[index].role != SHEAF_ROLE_SOURCE ||
        instruction->form == SHEAF_FORM_PARAMETER)
        return NULL;
    return instruction->form == SHEAF_FORM_LITERAL
               ? instruction->detail.value
               : sheaf_value_item(leaves, instruction->detail.index);
}

/* All the argument's leaves, since even an unused one gives the number of clients, and then the
 * literal sources. NULL if there is no memory. */
static sheaf_list *list_given(const run *self, const sheaf_value *leaves) {
    const sheaf_computation *function = self->schedule->function;
    size_t count = leaves ? leaves->fields.count : 0;
    sheaf_list *all = sheaf_list_create(count + function->count - 1);
    for (size_t i = 0; all && i < count; i++)
        all->items[i] = sheaf_retain(sheaf_value_item(leaves, i));
    for (size_t i = 0; all && i + 1 < function->count; i++)
        if (function->instructions[i].form == SHEAF_FORM_LITERAL)
            all->items[count + i] = sheaf_retain(source_at(self, leaves, i));
    return all;
}

static sheaf_future *copy_to_clients(void *state, void *all_equal) {
    const sheaf_context *context = state;
    sheaf_value *copies;
    SHEAF_TRY_ASYNC(sheaf_cohort_expect_known(context->cohort));
    SHEAF_TRY_ASYNC(sheaf_place_copies(sheaf_member_type(all_equal), SHEAF_AT_CLIENTS,
                                       sheaf_value_item(all_equal, 0), context->cohort.count,
                                       &copies));
    return sheaf_future_of(SHEAF_OK, copies);
}

/* A new reference to the value, or to the future value, of source `index`; or NULL. */
static void *load_source(const run *self, const sheaf_value *leaves, size_t index) {
    const sheaf_context *context = self->context;
    const sheaf_value *leaf = source_at(self, leaves, index);
    const sheaf_shards *shards = leaf ? sheaf_shards_of(leaf) : NULL;
    if (shards && !dispatch_of(self)->is_in_place(self->fanout, shards))
        return sheaf_compute(self->executor, context,
                             leaf); /* fetch it, to send it to the client's new child */
    if (!leaf || leaf->kind != SHEAF_FEDERATED || leaf->federated.placement == SHEAF_AT_CLIENTS)
        return sheaf_retain(leaf);
    if (!self->schedule->slots[index].at_clients)
        return sheaf_retain(sheaf_value_item(leaf, 0));
    return sheaf_future_then(sheaf_compute(self->executor, context, leaf), NULL, copy_to_clients,
                             context);
}

/* Counts the clients, and makes the call's own context and its fanout. */
static sheaf_status set_up_call(run *self, const sheaf_context *context,
                                const sheaf_value *leaves) {
    SHEAF_SCOPED sheaf_list *given = list_given(self, leaves);
    if (!given)
        return sheaf_no_memory();
    sheaf_value *const *values = (sheaf_value *const *)given->items;
    sheaf_cohort cohort = context->cohort;
    for (size_t i = 0; i < given->count; i++)
        SHEAF_TRY(sheaf_count_clients(values[i], &cohort));
    if (!dispatch_of(self)->create_fanout)
        return sheaf_context_derive(context, cohort, &self->context);
    SHEAF_TRY(sheaf_context_begin(context, cohort, &self->context));
    return dispatch_of(self)->create_fanout(self->executor, self->context, given->count, values,
                                            &self->fanout);
}

sheaf_future *sheaf_schedule_run(const sheaf_request *request, const sheaf_schedule *schedule) {
    SHEAF_SCOPED sheaf_value *leaves = NULL;
    if (request->argument)
        SHEAF_TRY_ASYNC(sheaf_value_flatten(request->argument, &leaves));
    SHEAF_SCOPED run *self = sheaf_object_create(sizeof *self, destroy_run);
    if (!self)
        return sheaf_future_failed(sheaf_no_memory());
    *self = (run){.executor = sheaf_retain(request->executor),
                  .schedule = sheaf_retain(schedule),
                  .result = sheaf_retain(request->value->function.type->function.result)};
    SHEAF_TRY_ASYNC(set_up_call(self, request->context, leaves));
    sheaf_list *sources = sheaf_list_create(schedule->function->count - 1);
    for (size_t i = 0; sources && i < sources->count; i++)
        sources->items[i] = load_source(self, leaves, i);
    return then(self, sheaf_future_gather_list(sources), begin_run);
}
