/* The composing executor: a tree of stacks. Each child gets some of the clients, and a pass as a
 * federated function. Only partial aggregates come back; what a pass keeps stays with the child
 * until someone computes it. */
#include <stdio.h>
#include <string.h>

#include "executors/builtin.h"
#include "executors/composing/fanout.h"
#include "executors/runtime/runtime.h"
#include "executors/stack.h"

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

static sheaf_status name_child(const sheaf_executor_config *executor_config, const char *name,
                               size_t index, sheaf_children_config *config) {
    if (!(config->names->items[index] = sheaf_text_copy(name, strlen(name))))
        return sheaf_no_memory();
    sheaf_text label = {0};
    if (executor_config->child)
        sheaf_text_printf(&label, "%s/", executor_config->child);
    sheaf_text_put(&label, name);
    return sheaf_text_finish(&label, (char **)&config->labels->items[index]);
}

/* The children of a list are named by their index. */
static sheaf_status read_names(const sheaf_executor_config *executor_config, sheaf_json children,
                               sheaf_children_config *config) {
    void *named = json_object_iter(children.value);
    for (size_t i = 0; i < config->count; i++) {
        char number[24];
        snprintf(number, sizeof number, "%zu", i);
        const char *name = named ? json_object_iter_key(named) : number;
        if (!*name || strchr(name, '/'))
            return sheaf_json_fail(children, "\"%s\": a child's name is not empty, and has no /",
                                   name);
        SHEAF_TRY(name_child(executor_config, name, i, config));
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

static sheaf_status read_children_config(const sheaf_executor_config *executor_config,
                                         sheaf_json children, size_t count,
                                         sheaf_coordinator *self) {
    int64_t quorum = (int64_t)count;
    SHEAF_TRY(sheaf_json_integer(sheaf_json_optional(executor_config->entry, "quorum"), 1, quorum,
                                 &quorum));
    sheaf_children_config *config = self->config =
        sheaf_object_create(sizeof *config, destroy_children_config);
    if (config)
        *config = (sheaf_children_config){count, (size_t)quorum, sheaf_list_create(count),
                                          sheaf_list_create(count), sheaf_rows_create(count)};
    if (!config || !config->names || !config->labels || !config->shares)
        return sheaf_no_memory();
    SHEAF_TRY(read_names(executor_config, children, config));
    return read_shares(sheaf_json_optional(executor_config->entry, "shares"), config);
}

static sheaf_status configure(sheaf_executor *executor,
                              const sheaf_executor_config *executor_config) {
    static const sheaf_dispatch dispatch = {
        {child_inputs, build_child_pass, true}, sheaf_run_children, sheaf_fetch_from_children};
    SHEAF_TRY(sheaf_json_object(executor_config->entry,
                                SHEAF_WORDS("executor", "children", "quorum", "shares")));
    sheaf_json children = sheaf_json_required(executor_config->entry, "children");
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
    SHEAF_TRY(read_children_config(executor_config, children, count, self));
    for (size_t i = 0; i < count; i++) {
        sheaf_json list = json_is_object(children.value)
                              ? sheaf_json_required(children, self->config->names->items[i])
                              : sheaf_json_item(children, i);
        sheaf_executor_config own = *executor_config;
        own.child = self->config->labels->items[i];
        SHEAF_TRY(sheaf_stack_assemble(&own, list, 0,
                                       (executor->lane + i) % executor->runtime->lanes->count,
                                       (sheaf_executor **)&self->workers->items[i]));
    }
    return SHEAF_OK;
}

const sheaf_executor_class sheaf_composing_executor = {
    .name = "composing",
    .configure = configure,
    SHEAF_COORDINATOR_METHODS,
};
