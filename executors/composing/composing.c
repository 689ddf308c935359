/* The composing executor: a tree of stacks. Each child gets some of the clients, and a pass as a
 * federated function. Only partial aggregates come back; what a pass keeps stays with the child
 * until someone computes it. */
#include <stdio.h>
#include <string.h>

#include "executors/builtin.h"
#include "executors/composing/fanout.h"
#include "executors/federated/per_client.h"
#include "executors/runtime/runtime.h"
#include "executors/stack.h"
#include "values/containers.h"

/* An object. */
typedef struct member_fetch {
    sheaf_fanout *fanout;
    sheaf_type *member;
} member_fetch;

static void destroy_member_fetch(void *object) {
    member_fetch *self = object;
    sheaf_release(self->fanout);
    sheaf_release(self->member);
}

static sheaf_future *join(void *state, void *parts) {
    const member_fetch *self = state;
    sheaf_value *joined;
    SHEAF_TRY_ASYNC(sheaf_join_members(self->fanout->assigned, self->member, parts, &joined));
    return sheaf_future_of(SHEAF_OK, joined);
}

static sheaf_future *fetch_part(const sheaf_fanout *fanout, size_t index,
                                const sheaf_value *content) {
    const sheaf_child *child = &fanout->children[index];
    const sheaf_shards *shards = sheaf_shards_of(content);
    if (!sheaf_child_takes_part(child) || (shards && !shards->contents->items[index]))
        return NULL;
    SHEAF_SCOPED sheaf_value *part = NULL;
    SHEAF_TRY_ASYNC(sheaf_fanout_cut(fanout, index, content, &part));
    sheaf_future *embedded = sheaf_embed(child->stack, child->context, part);
    return sheaf_compute_when_ready(child->stack, child->context, embedded);
}

static sheaf_future *fetch(sheaf_fanout *fanout, size_t quorum, const sheaf_value *content) {
    SHEAF_SCOPED member_fetch *self = sheaf_object_create(sizeof *self, destroy_member_fetch);
    if (!self)
        return sheaf_future_failed(sheaf_no_memory());
    *self = (member_fetch){sheaf_retain(fanout),
                           sheaf_retain(sheaf_shards_of(content)
                                            ? sheaf_unplaced(content->function.type)
                                            : sheaf_member_type(content))};
    sheaf_list *parts = sheaf_list_create(fanout->config->count);
    for (size_t i = 0; parts && i < parts->count; i++)
        parts->items[i] = fetch_part(fanout, i, content);
    return sheaf_future_then(sheaf_fanout_gather(fanout, quorum, parts), NULL, join, self);
}

/* Fetches outside any call. What an earlier call left at a child is part of that call's result, so
 * losing it now is an error whatever the quorum. */
static sheaf_future *fetch_alone(sheaf_executor *executor, const sheaf_context *context,
                                 const sheaf_value *content) {
    sheaf_cohort cohort = {.first = context->cohort.first};
    SHEAF_TRY_ASYNC(sheaf_count_clients(content, &cohort));
    SHEAF_SCOPED sheaf_context *own = NULL;
    SHEAF_TRY_ASYNC(sheaf_context_begin(context, cohort, &own));
    SHEAF_SCOPED sheaf_fanout *fanout = NULL;
    SHEAF_TRY_ASYNC(sheaf_fanout_create(executor, own, 1, (sheaf_value *const *)&content, &fanout));
    const sheaf_children_config *config = fanout->config;
    return fetch(fanout, sheaf_shards_of(content) ? config->count : fanout->quorum, content);
}

static sheaf_future *fetch_from_children(sheaf_executor *executor, const sheaf_context *context,
                                         sheaf_fanout *fanout, const sheaf_value *content) {
    const sheaf_shards *shards = sheaf_shards_of(content);
    if (shards && shards->copy)
        return sheaf_future_ready(shards->copy);
    if (!shards && !(content->holds & (SHEAF_HOLDS(SHEAF_DATA) | SHEAF_HOLDS_LAZY)))
        return sheaf_future_ready(content);
    return fanout ? fetch(fanout, fanout->quorum, content)
                  : fetch_alone(executor, context, content);
}

enum {
    MAX_CHILDREN = 4096,
    MAX_SHARE = 1 << 20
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

static void destroy_children_config(void *object) {
    sheaf_children_config *config = object;
    sheaf_release(config->names);
    sheaf_release(config->labels);
    sheaf_release(config->shares);
}

static sheaf_status name_child(const sheaf_executor_config *spec, const char *name, size_t index,
                               sheaf_children_config *config) {
    if (!(config->names->items[index] = sheaf_text_copy(name, strlen(name))))
        return sheaf_no_memory();
    sheaf_text label = {0};
    if (spec->child)
        sheaf_text_printf(&label, "%s/", spec->child);
    sheaf_text_put(&label, name);
    return sheaf_text_finish(&label, (char **)&config->labels->items[index]);
}

/* The children of a list are named by their index. */
static sheaf_status read_names(const sheaf_executor_config *spec, sheaf_json children,
                               sheaf_children_config *config) {
    void *named = json_object_iter(children.value);
    for (size_t i = 0; i < config->count; i++) {
        char number[24];
        snprintf(number, sizeof number, "%zu", i);
        const char *name = named ? json_object_iter_key(named) : number;
        if (!*name || strchr(name, '/'))
            return sheaf_json_fail(children, "\"%s\": a child's name is not empty, and has no /",
                                   name);
        SHEAF_TRY(name_child(spec, name, i, config));
        named = json_object_iter_next(children.value, named);
    }
    return SHEAF_OK;
}

static sheaf_status read_shares(sheaf_json place, sheaf_children_config *config) {
    size_t given;
    SHEAF_TRY(sheaf_json_array(place, config->count, config->count, &given));
    for (size_t i = 0; i < config->count; i++) {
        int64_t share = 1;
        if (place.value)
            SHEAF_TRY(sheaf_json_integer(sheaf_json_item(place, i), 1, MAX_SHARE, &share));
        config->shares->numbers[i] = (size_t)share;
    }
    return SHEAF_OK;
}

static sheaf_status read_children_config(const sheaf_executor_config *spec, sheaf_json children,
                                         size_t count, sheaf_coordinator *self) {
    int64_t quorum = (int64_t)count;
    SHEAF_TRY(sheaf_json_integer(sheaf_json_optional(spec->entry, "quorum"), 1, quorum, &quorum));
    sheaf_children_config *config = self->config =
        sheaf_object_create(sizeof *config, destroy_children_config);
    if (config)
        *config = (sheaf_children_config){count, (size_t)quorum, sheaf_list_create(count),
                                          sheaf_list_create(count), sheaf_rows_create(count)};
    if (!config || !config->names || !config->labels || !config->shares)
        return sheaf_no_memory();
    SHEAF_TRY(read_names(spec, children, config));
    return read_shares(sheaf_json_optional(spec->entry, "shares"), config);
}

static bool is_in_place(const sheaf_fanout *fanout, const sheaf_shards *shards) {
    return sheaf_client_assignments_equal(shards->assignment, fanout->assigned);
}

/* Only the children read clients' data. The stack below does the server's work. */
static void announce(sheaf_executor *executor, const char *replica, bool at_clients) {
    (void)at_clients;
    const sheaf_list *children = sheaf_workers_of(executor);
    for (size_t i = 0; i < children->count; i++)
        sheaf_announce(children->items[i], replica, true);
}

static sheaf_status configure(sheaf_executor *executor, const sheaf_executor_config *spec) {
    static const sheaf_dispatch dispatch = {
        .form = {child_inputs, build_child_pass, .is_distant = true},
        .run_pass = sheaf_run_children,
        .fetch = fetch_from_children,
        .create_fanout = sheaf_fanout_create,
        .is_in_place = is_in_place,
    };
    sheaf_json children = sheaf_json_required(spec->entry, "children");
    size_t count = json_object_size(children.value);
    if (count > MAX_CHILDREN)
        return sheaf_json_fail(children,
                               "%zu children are more than the limit of %d; group them under "
                               "further composing executors",
                               count, MAX_CHILDREN);
    if (!count)
        SHEAF_TRY(sheaf_json_array(children, 1, MAX_CHILDREN, &count));
    SHEAF_TRY(sheaf_coordinator_create(executor, &dispatch, count));
    sheaf_coordinator *self = executor->state;
    executor->traffic->has_children = true;
    SHEAF_TRY(read_children_config(spec, children, count, self));
    for (size_t i = 0; i < count; i++) {
        sheaf_json list = json_is_object(children.value)
                              ? sheaf_json_required(children, self->config->names->items[i])
                              : sheaf_json_item(children, i);
        sheaf_executor_config own = *spec;
        own.child = self->config->labels->items[i];
        SHEAF_TRY(sheaf_stack_assemble(&own, list, 0,
                                       (executor->lane + i) % executor->runtime->lanes->count,
                                       (sheaf_executor **)&self->workers->items[i]));
    }
    return SHEAF_OK;
}

const sheaf_executor_class sheaf_composing_executor = {
    .name = "composing",
    .keys = SHEAF_WORDS("executor", "children", "quorum", "shares"),
    .configure = configure,
    .announce = announce,
    SHEAF_COORDINATOR_METHODS,
};
