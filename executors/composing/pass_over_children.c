/* A pass over the children of a composing executor. Each gets its clients as one call, all at once,
 * and answers with its partial results, which merge as a binary tree. */
#include "executors/composing/fanout.h"
#include "executors/federated/per_client.h"
#include "values/containers.h"

/* An object: one child's part in a pass. */
typedef struct child_task {
    sheaf_executor *stack;
    sheaf_context *context;
    sheaf_schedule *schedule;
    const sheaf_client_pass *pass;
    bool may_be_lost;
    sheaf_value *kept;   /* a struct of content at the child */
    sheaf_value *answer; /* <S@SERVER, for each kept value its copy or <>> */
    size_t failures;     /* among its clients, when it answered */
} child_task;

static void destroy_child_task(void *object) {
    child_task *self = object;
    sheaf_release(self->stack);
    sheaf_release(self->context);
    sheaf_release(self->schedule);
    sheaf_release(self->kept);
    sheaf_release(self->answer);
}

static const sheaf_type *kept_type(const sheaf_schedule *schedule, const sheaf_client_pass *pass,
                                   size_t index) {
    return schedule->function->instructions[pass->kept.items[index]].type;
}

/* Whether a kept value comes back with the partial results. One that the server collects does,
 * which saves a round trip. So does a result where children may be lost, or it could go missing
 * after the aggregates have counted it. Sequences are data sets, and stay until they are asked for.
 */
static bool is_copied(const sheaf_schedule *schedule, const sheaf_client_pass *pass,
                      bool may_be_lost, size_t index) {
    const sheaf_use *use = &schedule->uses[pass->kept.items[index]];
    bool is_data = kept_type(schedule, pass, index)->holds & SHEAF_HOLDS(SHEAF_SEQUENCE);
    return use->at_server || (use->is_result && may_be_lost && !is_data);
}

static bool may_lose(const sheaf_fanout *fanout) {
    return fanout->quorum < fanout->config->count;
}

static sheaf_status choose_copy(void *state, size_t index, sheaf_value *kept, sheaf_value **out) {
    const child_task *self = state;
    if (!is_copied(self->schedule, self->pass, self->may_be_lost, index))
        return sheaf_value_struct_with(0, NULL, NULL, out);
    *out = sheaf_retain(kept);
    return SHEAF_OK;
}

static sheaf_future *take_answer(void *state, void *answer) {
    child_task *self = state;
    const sheaf_cohort *cohort = &self->context->cohort;
    self->answer = sheaf_retain(answer);
    self->failures =
        sheaf_client_failures_among(self->context->failures, cohort->first, cohort->count);
    return sheaf_future_ready(self);
}

static sheaf_future *ask_for_answer(void *state, void *content) {
    child_task *self = state;
    self->kept = sheaf_retain(sheaf_value_item(content, 1));
    SHEAF_SCOPED sheaf_value *copies = NULL, *wanted = NULL;
    SHEAF_TRY_ASYNC(sheaf_map_items(self->kept, NULL, choose_copy, self, &copies));
    SHEAF_TRY_ASYNC(sheaf_pair_of(sheaf_value_item(content, 0), copies, &wanted));
    sheaf_future *answer = sheaf_compute(self->stack, self->context, wanted);
    return sheaf_future_then(answer, NULL, take_answer, self);
}

/* `result` has the function, then each shared value, then each input. */
static sheaf_future *call_child(void *state, void *result) {
    child_task *self = state;
    const sheaf_list *list = result;
    sheaf_value *const *parts = (sheaf_value *const *)list->items;
    size_t count = self->pass->shared.count;
    SHEAF_SCOPED sheaf_value *shared = NULL, *members = NULL, *argument = NULL;
    SHEAF_TRY_ASYNC(sheaf_value_struct_with(count, NULL, parts + 1, &shared));
    SHEAF_TRY_ASYNC(
        sheaf_value_struct_with(self->pass->members.count, NULL, parts + 1 + count, &members));
    SHEAF_TRY_ASYNC(sheaf_pair_of(shared, members, &argument));
    sheaf_future *content = sheaf_call(self->stack, self->context, parts[0], argument);
    return sheaf_future_then(content, NULL, ask_for_answer, self);
}

/* A pass's function stays with each child, which then schedules and compiles it only once. */
static sheaf_future *send_function(const sheaf_pass_call *call, size_t index) {
    const sheaf_child *child = &call->fanout->children[index];
    sheaf_list **all = &call->schedule->stages[call->stage].pass.embedded;
    if (!*all && !(*all = sheaf_list_create(call->fanout->config->count)))
        return sheaf_future_failed(sheaf_no_memory());
    sheaf_future *known = (*all)->items[index];
    if (!known || !sheaf_future_is_settled(known) || known->error) {
        sheaf_release(known);
        known = (*all)->items[index] = sheaf_embed(child->stack, child->context, call->pass->share);
    }
    return sheaf_retain(known);
}

static sheaf_future *send_part(const sheaf_pass_call *call, size_t index, size_t instruction,
                               const sheaf_value *value) {
    const sheaf_child *child = &call->fanout->children[index];
    if (!call->schedule->slots[instruction].at_clients)
        return sheaf_embed(child->stack, child->context, value);
    SHEAF_SCOPED sheaf_value *part = NULL;
    SHEAF_TRY_ASYNC(sheaf_fanout_cut(call->fanout, index, value, &part));
    return sheaf_embed(child->stack, child->context, part);
}

/* A value that several passes read is embedded in each child only once. */
static sheaf_future *send_value(const sheaf_pass_call *call, size_t index, size_t instruction,
                                const sheaf_value *value) {
    if (call->schedule->uses[instruction].passes < 2)
        return send_part(call, index, instruction, value);
    sheaf_child *child = &call->fanout->children[index];
    for (size_t i = 0; i < child->sent.count; i++)
        if (child->sent.items[i].instruction == instruction &&
            sheaf_value_equal(child->sent.items[i].value, value))
            return sheaf_retain(child->sent.items[i].content);
    SHEAF_TRY_ASYNC(SHEAF_RESERVE(&child->sent, 1));
    sheaf_future *content = send_part(call, index, instruction, value);
    child->sent.items[child->sent.count++] =
        (sheaf_sent_value){instruction, sheaf_retain(value), sheaf_retain(content)};
    return content;
}

static sheaf_future *send_all(const sheaf_pass_call *call, size_t index) {
    const sheaf_client_pass *pass = call->pass;
    sheaf_list *parts = sheaf_list_create(1 + pass->shared.count + pass->members.count);
    if (parts) {
        void **next = parts->items;
        *next++ = send_function(call, index);
        for (size_t i = 0; i < pass->shared.count; i++)
            *next++ =
                send_value(call, index, pass->shared.items[i], sheaf_value_item(call->shared, i));
        for (size_t i = 0; i < pass->members.count; i++)
            *next++ =
                send_value(call, index, pass->members.items[i], sheaf_value_item(call->members, i));
    }
    return sheaf_future_gather_list(parts);
}

/* The future task of child `index`, once it has answered. A repeated pass asks only the children
 * whose answer would differ. */
static sheaf_future *ask(const sheaf_pass_call *call, size_t index) {
    const sheaf_child *child = &call->fanout->children[index];
    if (!sheaf_child_takes_part(child))
        return NULL;
    const child_task *earlier = call->answers ? call->answers->items[index] : NULL;
    if (earlier && earlier->failures == sheaf_child_client_failures(child))
        return sheaf_future_ready(earlier);
    SHEAF_SCOPED child_task *self = sheaf_object_create(sizeof *self, destroy_child_task);
    if (!self)
        return sheaf_future_failed(sheaf_no_memory());
    *self = (child_task){sheaf_retain(child->stack), sheaf_retain(child->context),
                         sheaf_retain(call->schedule), call->pass,
                         .may_be_lost = may_lose(call->fanout)};
    return sheaf_future_then(send_all(call, index), NULL, call_child, self);
}

static sheaf_future *merge_pair(void *state, void *result) {
    const sheaf_pass_call *call = state;
    sheaf_value *const *pair = (sheaf_value *const *)((const sheaf_list *)result)->items;
    if (!pair[0] || !pair[1])
        return sheaf_future_ready(pair[0] ? pair[0] : pair[1]);
    return sheaf_pass_invoke(call, call->executor->below, call->context, call->pass->merge, 2,
                             pair);
}

/* The future partial results of some children, which are NULL if they have no clients left. */
static sheaf_future *merge(sheaf_pass_call *call, size_t first, size_t count) {
    if (count > 1) {
        size_t left = (count + 1) / 2;
        sheaf_future *halves[] = {merge(call, first, left),
                                  merge(call, first + left, count - left)};
        return sheaf_future_then(sheaf_future_gather(2, halves), NULL, merge_pair, call);
    }
    const child_task *own = call->answers->items[first];
    bool counts = own && sheaf_child_takes_part(&call->fanout->children[first]);
    return sheaf_future_ready(counts ? sheaf_value_item(sheaf_value_item(own->answer, 0), 0)
                                     : NULL);
}

/* Kept value `index` of each child: its content, or its copy. NULL if there is no memory. */
static sheaf_list *list_kept(const sheaf_list *answers, size_t index, bool copies) {
    sheaf_list *parts = sheaf_list_create(answers->count);
    for (size_t i = 0; parts && i < answers->count; i++) {
        const child_task *own = answers->items[i];
        if (own)
            parts->items[i] = sheaf_retain(
                sheaf_value_item(copies ? sheaf_value_item(own->answer, 1) : own->kept, index));
    }
    return parts;
}

static sheaf_status shard_kept(const sheaf_pass_call *call, size_t index, sheaf_value **out) {
    const sheaf_type *type = kept_type(call->schedule, call->pass, index);
    sheaf_client_assignment *assigned = call->fanout->assigned;
    SHEAF_SCOPED sheaf_list *contents = list_kept(call->answers, index, false);
    SHEAF_SCOPED sheaf_value *copy = NULL;
    if (!contents)
        return sheaf_no_memory();
    if (is_copied(call->schedule, call->pass, may_lose(call->fanout), index)) {
        SHEAF_SCOPED sheaf_list *copies = list_kept(call->answers, index, true);
        if (!copies)
            return sheaf_no_memory();
        SHEAF_TRY(sheaf_join_members(assigned, sheaf_unplaced(type), copies, &copy));
    }
    return sheaf_shards_create(type, (sheaf_shards){assigned->clients, assigned, contents, copy},
                               out);
}

static sheaf_future *finish(void *state, void *partials) {
    const sheaf_pass_call *call = state;
    SHEAF_SCOPED sheaf_list *parts = sheaf_list_create(call->pass->kept.count);
    for (size_t i = 0; parts && i < parts->count; i++)
        SHEAF_TRY_ASYNC(shard_kept(call, i, (sheaf_value **)&parts->items[i]));
    return sheaf_pass_finish(call, partials, parts);
}

static sheaf_future *merge_answers(void *state, void *answers) {
    sheaf_pass_call *call = state;
    sheaf_release(call->answers);
    call->answers = sheaf_retain(answers);
    return sheaf_future_then(merge(call, 0, call->answers->count), NULL, finish, call);
}

sheaf_future *sheaf_run_children(sheaf_pass_call *call) {
    SHEAF_ASSERT(sheaf_is_on_actor(call->executor->actor));
    const sheaf_children_config *config = call->fanout->config;
    sheaf_list *requests = sheaf_list_create(config->count);
    for (size_t i = 0; requests && i < requests->count; i++)
        requests->items[i] = ask(call, i);
    return sheaf_future_then(sheaf_fanout_gather(call->fanout, call->fanout->quorum, requests),
                             call->executor->actor, merge_answers, call);
}
