/* The composing executor: a tree of stacks. Each child gets a consecutive share of the clients, and
 * a pass as a federated function. Only partial aggregates come back; what a pass keeps stays with
 * the child until someone computes it. */
#include "executors/builtin.h"
#include "executors/federated/coordinator.h"
#include "executors/federated/members.h"
#include "executors/items.h"
#include "executors/runtime.h"
#include "executors/stack.h"

enum {
    MAX_CHILDREN = 4096
};

static const sheaf_type *child_inputs(sheaf_builder *builder, const sheaf_type *members) {
    size_t count = members->fields.count;
    const sheaf_type **placed = sheaf_builder_allocate(builder, count, sizeof *placed);
    for (size_t i = 0; placed && i < count; i++)
        placed[i] = sheaf_placed_type(builder, members->fields.types[i], SHEAF_AT_CLIENTS);
    return sheaf_tuple_type(builder, count, placed);
}

static sheaf_node *build_child_pass(sheaf_builder *builder, sheaf_node *inputs,
                                    const sheaf_pass_parts *parts) {
    sheaf_node *members = inputs->type->fields.count
                              ? SHEAF_APPLY(builder, "federated_zip_at_clients", inputs)
                              : SHEAF_APPLY(builder, "federated_value_at_clients",
                                            sheaf_build_tuple(builder, 0, NULL));
    /* A child that has lost all its clients is left out, and must not fail as a mean of none would.
     */
    sheaf_build_parameter(builder, NULL);
    const sheaf_type *partial = parts->start->type->function.result;
    sheaf_node *unused = sheaf_build_lambda(
        builder, sheaf_build_widened(builder, sheaf_build_zeros(builder, partial), partial));
    sheaf_node *done = SHEAF_APPLY(builder, "federated_map", parts->work, members);
    sheaf_node *partials =
        SHEAF_APPLY(builder, "federated_fold", sheaf_build_item(builder, done, 0), unused,
                    parts->start, parts->add, parts->merge);
    size_t count = parts->work->type->function.result->fields.types[1]->fields.count;
    sheaf_node **kept = sheaf_builder_allocate(builder, count, sizeof *kept);
    for (size_t i = 0; kept && i < count; i++)
        kept[i] = sheaf_build_item(builder, sheaf_build_item(builder, done, 1), i);
    return SHEAF_TUPLE(builder, partials, sheaf_build_tuple(builder, count, kept));
}

/* One child's clients. */
typedef struct share {
    size_t child, first, count;
} share;

static share share_of(const sheaf_executor *executor, size_t child, size_t clients) {
    size_t children = sheaf_workers_of(executor)->count, first = child * clients / children;
    return (share){child, first, (child + 1) * clients / children - first};
}

static sheaf_status context_of(const sheaf_context *whole, share own, sheaf_context **out) {
    sheaf_cohort cohort = {
        .known = true, .count = own.count, .first = whole->cohort.first + own.first};
    return sheaf_context_derive(whole, cohort, out);
}

static sheaf_status cut_share(void *state, size_t index, sheaf_value *content, sheaf_value **out) {
    (void)index;
    const share *own = state;
    const sheaf_shards *shards = sheaf_shards_of(content);
    if (shards) {
        *out = sheaf_retain(shards->contents->items[own->child]);
        return SHEAF_OK;
    }
    sheaf_value *members;
    SHEAF_TRY(sheaf_list_slice(content->federated.members, own->first, own->count, &members));
    sheaf_status status = sheaf_federated_of(SHEAF_AT_CLIENTS, members, out);
    sheaf_release(members);
    return status;
}

/* The future content of the child's <partials@SERVER, kept>. */
static sheaf_future *call_child(const sheaf_pass_call *call, share own) {
    sheaf_value *inputs;
    SHEAF_TRY_ASYNC(sheaf_map_items(call->members, NULL, cut_share, &own, &inputs));
    sheaf_context *context = NULL;
    sheaf_status status = context_of(call->context, own, &context);
    sheaf_future *content =
        status
            ? sheaf_future_failed(status)
            : sheaf_pass_invoke(call, sheaf_workers_of(call->executor)->items[own.child], context,
                                call->pass->share, inputs->fields.count, inputs->fields.values);
    sheaf_release(context);
    sheaf_release(inputs);
    return content;
}

/* An object: a pass whose children have answered. */
typedef struct merger {
    sheaf_pass_call *call;
    sheaf_value *kept;
    sheaf_list *partials; /* at the children's servers; NULL where a child had no clients */
    size_t next;
} merger;

static void destroy_merger(void *object) {
    merger *self = object;
    sheaf_release(self->call);
    sheaf_release(self->kept);
    sheaf_release(self->partials);
}

/* Merges from left to right. `total` starts as NULL. */
static sheaf_future *merge_next(void *state, void *total) {
    merger *self = state;
    const sheaf_pass_call *call = self->call;
    while (self->next < self->partials->count) {
        const sheaf_value *partial = self->partials->items[self->next++];
        sheaf_value *pair[] = {total, partial ? sheaf_value_item(partial, 0) : NULL};
        if (pair[0] && pair[1])
            return sheaf_future_then(sheaf_pass_invoke(call, call->executor->below, call->context,
                                                       call->pass->merge, 2, pair),
                                     NULL, merge_next, self);
        total = total ? total : pair[1];
    }
    return sheaf_pass_finish(call, total, self->kept);
}

static sheaf_future *begin_merging(void *state, void *partials) {
    merger *self = state;
    self->partials = sheaf_retain(partials);
    return merge_next(self, NULL);
}

static sheaf_status shard_kept(const sheaf_pass_call *call, const sheaf_list *answers, size_t index,
                               sheaf_value **out) {
    sheaf_shards shards = {call->context->cohort.count, sheaf_list_create(answers->count)};
    if (!shards.contents)
        return sheaf_no_memory();
    for (size_t i = 0; i < answers->count; i++)
        if (answers->items[i])
            shards.contents->items[i] =
                sheaf_retain(sheaf_value_item(sheaf_value_item(answers->items[i], 1), index));
    const sheaf_type *type =
        call->schedule->function->instructions[call->pass->kept.items[index]].type;
    sheaf_status status = sheaf_shards_create(type, shards, out);
    sheaf_release(shards.contents);
    return status;
}

static sheaf_future *take_answers(void *state, void *result) {
    merger *self = state;
    const sheaf_pass_call *call = self->call;
    const sheaf_list *answers = result;
    sheaf_value *kept;
    SHEAF_TRY_ASYNC(sheaf_struct_begin(call->pass->kept.count, NULL, &kept));
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < kept->fields.count && !status; i++)
        status = shard_kept(call, answers, i, &kept->fields.values[i]);
    SHEAF_TRY_ASYNC(sheaf_struct_finish(kept, status, &self->kept));
    sheaf_list *partials = sheaf_list_create(answers->count);
    const sheaf_context *context = call->context;
    for (size_t i = 0; partials && i < answers->count; i++) {
        share own = share_of(call->executor, i, context->cohort.count);
        if (sheaf_losses_among(context->losses, context->cohort.first + own.first, own.count) <
            own.count)
            partials->items[i] = sheaf_compute(sheaf_workers_of(call->executor)->items[i], context,
                                               sheaf_value_item(answers->items[i], 0));
    }
    return sheaf_future_then(sheaf_future_gather_list(partials), NULL, begin_merging, self);
}

static sheaf_future *run_pass(sheaf_pass_call *call) {
    merger *self = sheaf_object_create(sizeof *self, destroy_merger);
    if (!self)
        return sheaf_future_failed(sheaf_no_memory());
    self->call = sheaf_retain(call);
    sheaf_list *answers = sheaf_list_create(sheaf_workers_of(call->executor)->count);
    for (size_t i = 0; answers && i < answers->count; i++) {
        share own = share_of(call->executor, i, call->context->cohort.count);
        answers->items[i] = own.count ? call_child(call, own) : NULL;
    }
    sheaf_future *outputs =
        sheaf_future_then(sheaf_future_gather_list(answers), NULL, take_answers, self);
    sheaf_release(self);
    return outputs;
}

static sheaf_future *fetch_share(sheaf_executor *executor, const sheaf_context *context,
                                 const sheaf_value *content, share own) {
    sheaf_executor *child = sheaf_workers_of(executor)->items[own.child];
    sheaf_value *part;
    SHEAF_TRY_ASYNC(cut_share(&own, 0, (sheaf_value *)content, &part));
    sheaf_future *embedded = sheaf_embed(child, context, part);
    sheaf_release(part);
    return sheaf_compute_when_ready(child, context, embedded);
}

static size_t clients_in(const sheaf_value *content) {
    const sheaf_shards *shards = sheaf_shards_of(content);
    return shards ? shards->clients : sheaf_value_count(content);
}

static sheaf_future *join_shares(void *content, void *result) {
    const sheaf_value *whole = content;
    const sheaf_list *shares = result;
    sheaf_list *members = sheaf_list_create(clients_in(whole));
    if (!members)
        return sheaf_future_failed(sheaf_no_memory());
    for (size_t i = 0, next = 0; i < shares->count; i++)
        for (size_t j = 0; shares->items[i] && j < sheaf_value_count(shares->items[i]); j++)
            members->items[next++] = sheaf_retain(sheaf_value_item(shares->items[i], j));
    const sheaf_type *member =
        sheaf_shards_of(whole) ? sheaf_unplaced(whole->function.type) : sheaf_member_type(whole);
    sheaf_value *joined = NULL;
    sheaf_status status = sheaf_place(member, SHEAF_AT_CLIENTS, members, &joined);
    sheaf_release(members);
    return sheaf_future_of(status, joined);
}

static sheaf_future *fetch(sheaf_executor *executor, const sheaf_context *context,
                           const sheaf_value *content) {
    sheaf_list *shares = sheaf_list_create(sheaf_workers_of(executor)->count);
    for (size_t i = 0; shares && i < shares->count; i++) {
        share own = share_of(executor, i, clients_in(content));
        shares->items[i] = own.count ? fetch_share(executor, context, content, own) : NULL;
    }
    return sheaf_future_then(sheaf_future_gather_list(shares), NULL, join_shares, content);
}

static sheaf_status configure(sheaf_executor *executor, const sheaf_blueprint *blueprint) {
    static const sheaf_dispatch dispatch = {{child_inputs, build_child_pass}, run_pass, fetch};
    SHEAF_TRY(sheaf_json_object(blueprint->entry, SHEAF_WORDS("executor", "children", "quorum")));
    sheaf_json children = sheaf_json_required(blueprint->entry, "children");
    size_t count = json_object_size(children.value);
    if (!count || count > MAX_CHILDREN)
        SHEAF_TRY(sheaf_json_array(children, 1, MAX_CHILDREN, &count));
    /* A child in this process is never lost, so any quorum that can be met always is. */
    int64_t quorum;
    SHEAF_TRY(sheaf_json_integer(sheaf_json_optional(blueprint->entry, "quorum"), 1, (int64_t)count,
                                 &quorum));
    SHEAF_TRY(sheaf_coordinator_create(executor, &dispatch, count));
    void *named = json_object_iter(children.value);
    for (size_t i = 0; i < count; i++, named = json_object_iter_next(children.value, named)) {
        sheaf_json list = named ? sheaf_json_required(children, json_object_iter_key(named))
                                : sheaf_json_item(children, i);
        sheaf_executor *child;
        SHEAF_TRY(sheaf_stack_assemble(
            blueprint, list, 0, (executor->lane + i) % executor->runtime->lanes->count, &child));
        sheaf_workers_of(executor)->items[i] = child;
    }
    return SHEAF_OK;
}

const sheaf_executor_class sheaf_composing_executor = {
    .name = "composing",
    .configure = configure,
    SHEAF_COORDINATOR_METHODS,
};
