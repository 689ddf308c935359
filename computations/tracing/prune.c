/* Turns a trace into a pure function of its variables, whole or pruned. */
#include "computations/shorthand.h"
#include "computations/tracing/slice.h"

/* The tensors of these names, in an array of the builder's; or NULL. */
static sheaf_node **find_all(const sheaf_slice *slice, const char *use, size_t count,
                             const char *const *names) {
    sheaf_node **nodes = sheaf_builder_allocate(slice->builder, count, sizeof *nodes);
    for (size_t i = 0; nodes && i < count; i++) {
        const sheaf_mark *mark = names[i] ? sheaf_mark_named(slice->tracer, names[i]) : NULL;
        if (!mark) {
            SHEAF_REFUSE(slice->builder, "cannot %s \"%s\": no tensor has that name", use,
                         names[i] ? names[i] : "");
            return NULL;
        }
        nodes[i] = mark->node;
    }
    return nodes;
}

/* The type of a struct of these nodes, which may be another builder's; or NULL. */
static sheaf_type *type_of_all(sheaf_builder *builder, size_t count, const char *const *names,
                               sheaf_node *const *nodes) {
    sheaf_type **types = sheaf_builder_allocate(builder, count, sizeof *types), *type = NULL;
    if (!types)
        return NULL;
    for (size_t i = 0; i < count; i++)
        types[i] = nodes[i]->type;
    return sheaf_keep_type(builder, sheaf_type_struct(count, names, types, &type), &type);
}

static void feed_all(sheaf_slice *slice, size_t count, sheaf_node *const *nodes,
                     sheaf_node *images) {
    for (size_t i = 0; images && i < count; i++)
        sheaf_slice_feed(slice, nodes[i], sheaf_build_item(slice->builder, images, i));
}

/* Opens the function, feeds the variables, and gives the argument if it has a type. */
static sheaf_node *open_function(sheaf_slice *slice, sheaf_type *argument) {
    sheaf_builder *builder = slice->builder;
    size_t count = slice->tracer->variables.count;
    sheaf_node **starts = sheaf_builder_allocate(builder, count, sizeof *starts);
    if (!starts)
        return NULL;
    for (size_t i = 0; i < count; i++)
        starts[i] = slice->tracer->variables.items[i]->start;
    const sheaf_type *fields[] = {type_of_all(builder, count, NULL, starts), argument};
    sheaf_node *given =
        sheaf_build_parameter(builder, sheaf_tuple_type(builder, argument ? 2 : 1, fields));
    feed_all(slice, count, starts, sheaf_build_item(builder, given, 0));
    return argument ? sheaf_build_item(builder, given, 1) : NULL;
}

/* For each variable, the last of its assignments that the slice has reached, if any. */
static sheaf_node *build_assigned(sheaf_slice *slice) {
    sheaf_builder *builder = slice->builder;
    const sheaf_tracer *tracer = slice->tracer;
    sheaf_node **last = sheaf_builder_allocate(builder, tracer->variables.count, sizeof *last);
    const char **names = sheaf_builder_allocate(builder, tracer->variables.count, sizeof *names);
    if (!last || !names)
        return NULL;
    for (size_t i = 0; i < slice->reached.count; i++) {
        sheaf_node *node = slice->reached.items[i]->node;
        const sheaf_mark *mark = sheaf_mark_of(tracer, node);
        sheaf_node **known = mark && mark->variable ? &last[mark->variable->index] : NULL;
        if (known && (!*known || (*known)->position < node->position))
            *known = node;
    }
    size_t count = 0;
    for (size_t i = 0; i < tracer->variables.count; i++) {
        if (!last[i])
            continue;
        names[count] = tracer->variables.items[i]->name;
        last[count++] = sheaf_slice_copy(slice, last[i]);
    }
    return sheaf_build_struct(builder, count, names, last);
}

static sheaf_node *close_function(sheaf_slice *slice, sheaf_node *result) {
    sheaf_node *fields[] = {build_assigned(slice), result};
    return sheaf_build_lambda(slice->builder, sheaf_build_struct(slice->builder, 2, NULL, fields));
}

static sheaf_node *define_whole(sheaf_slice *slice, void *state) {
    (void)state;
    const sheaf_tracer *tracer = slice->tracer;
    sheaf_node *argument = open_function(slice, sheaf_node_type(tracer->argument));
    if (argument)
        sheaf_slice_feed(slice, tracer->argument, argument);
    for (size_t i = 0; i < tracer->variables.count; i++)
        sheaf_slice_reach(slice, tracer->variables.items[i]->current);
    return close_function(slice, sheaf_slice_copy(slice, tracer->result));
}

static sheaf_node *define_pruned(sheaf_slice *slice, void *state) {
    const sheaf_pruning *pruning = state;
    sheaf_builder *builder = slice->builder;
    size_t count = pruning->feed_count;
    sheaf_node **feeds = find_all(slice, "feed", count, pruning->feeds);
    sheaf_node **fetches = find_all(slice, "fetch", pruning->fetch_count, pruning->fetches);
    if (!feeds || !fetches)
        return NULL;
    sheaf_type *type = count ? type_of_all(builder, count, pruning->feeds, feeds) : NULL;
    feed_all(slice, count, feeds, open_function(slice, type));
    for (size_t i = 0; i < pruning->fetch_count && !builder->status; i++) {
        fetches[i] = sheaf_slice_copy(slice, fetches[i]);
        builder->status = sheaf_annotate(builder->status, "fetching \"%s\"", pruning->fetches[i]);
    }
    return close_function(
        slice, sheaf_build_struct(builder, pruning->fetch_count, pruning->fetches, fetches));
}

sheaf_status sheaf_tracer_lift(const sheaf_tracer *tracer, const sheaf_pruning *pruning,
                               sheaf_computation **out) {
    return sheaf_slice_compose(tracer, pruning ? define_pruned : define_whole, (void *)pruning,
                               out);
}
