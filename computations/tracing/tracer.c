/* Running a traced callback, and the marks that it leaves. */
#include "computations/tracing/tracer.h"

#include <string.h>

#include "computations/tracing/slice.h"

static void destroy_tracer(void *object) {
    sheaf_tracer *tracer = object;
    sheaf_index_clear(&tracer->variables_by_name);
    sheaf_index_clear(&tracer->marks_by_name);
    sheaf_free(tracer->variables.items);
    sheaf_free(tracer->marks.items);
    sheaf_release(tracer->builder);
}

sheaf_builder *sheaf_tracer_builder(const sheaf_tracer *tracer) {
    return tracer->builder;
}

bool sheaf_tracer_at_top(sheaf_tracer *tracer, const char *action, const char *name) {
    if (tracer->builder->scope != tracer->function)
        SHEAF_REFUSE(tracer->builder,
                     "cannot %s \"%s\" in an inner function, which is pure: have it return the "
                     "value, and do this outside",
                     action, name);
    return !tracer->builder->status;
}

sheaf_mark *sheaf_tracer_mark(sheaf_tracer *tracer, sheaf_node *value) {
    sheaf_builder *builder = tracer->builder;
    sheaf_node *id = sheaf_build_scalar(builder, SHEAF_INT64, (double)tracer->marks.count);
    sheaf_node *pair = sheaf_build_struct(builder, 2, NULL, (sheaf_node *[]){value, id});
    sheaf_node **operands = sheaf_builder_gather(builder, 1, &pair);
    sheaf_mark *mark = sheaf_builder_allocate(builder, 1, sizeof *mark);
    if (!operands || !mark)
        return NULL;
    mark->node = sheaf_builder_add(builder, (sheaf_node){.form = SHEAF_FORM_SELECTION,
                                                         .type = pair->operands[0]->type,
                                                         .operand_count = 1,
                                                         .operands = operands});
    return sheaf_builder_check(builder, SHEAF_PUSH(&tracer->marks, mark)) ? mark : NULL;
}

const sheaf_mark *sheaf_mark_of(const sheaf_tracer *tracer, const sheaf_node *node) {
    if (node->form != SHEAF_FORM_SELECTION || node->operands[0]->form != SHEAF_FORM_STRUCT)
        return NULL;
    const int64_t *id = node->operands[0]->operands[1]->detail.value->tensor.elements;
    return tracer->marks.items[*id];
}

uint64_t sheaf_hash_name(const char *name) {
    return sheaf_hash_bytes(0, name, strlen(name));
}

static bool has_name(const void *mark, const void *name) {
    return !strcmp(((const sheaf_mark *)mark)->name, name);
}

const sheaf_mark *sheaf_mark_named(const sheaf_tracer *tracer, const char *name) {
    return sheaf_index_find(&tracer->marks_by_name, sheaf_hash_name(name), has_name, name);
}

sheaf_node *sheaf_tracer_name(sheaf_tracer *tracer, const char *name, sheaf_node *node) {
    name = sheaf_tracer_qualify(tracer, name);
    if (!name || !sheaf_tracer_at_top(tracer, "name", name))
        return NULL;
    if (sheaf_mark_named(tracer, name))
        return SHEAF_REFUSE(tracer->builder, "two tensors are named \"%s\"", name);
    sheaf_mark *mark = sheaf_tracer_mark(tracer, node);
    if (!mark)
        return NULL;
    mark->name = name;
    sheaf_status status = sheaf_index_add(&tracer->marks_by_name, sheaf_hash_name(name), mark);
    return sheaf_builder_check(tracer->builder, status) ? mark->node : NULL;
}

static sheaf_status run(sheaf_tracer *tracer, const sheaf_type *parameter, sheaf_trace_body body,
                        void *state) {
    SHEAF_TRY(sheaf_builder_create(&tracer->builder));
    sheaf_builder *builder = tracer->builder;
    sheaf_node *given = sheaf_build_parameter(builder, parameter), *result = NULL;
    tracer->function = builder->scope;
    if (given)
        tracer->argument = sheaf_tracer_name(tracer, "argument", given);
    if (!builder->status)
        sheaf_builder_check(builder, body(state, tracer, tracer->argument, &result));
    if (builder->scope != tracer->function || tracer->scope)
        SHEAF_REFUSE(builder, "a traced body must close the functions and the scopes that it "
                              "opens, and no others");
    tracer->result = sheaf_tracer_name(tracer, "result", result);
    tracer->finished = true;
    return sheaf_retain(builder->status);
}

sheaf_status sheaf_tracer_run(const sheaf_type *parameter, sheaf_trace_body body, void *state,
                              sheaf_tracer **out) {
    SHEAF_SCOPED sheaf_tracer *tracer = sheaf_object_create(sizeof *tracer, destroy_tracer);
    if (!tracer)
        return sheaf_no_memory();
    SHEAF_TRY(run(tracer, parameter, body, state));
    *out = SHEAF_TAKE(tracer);
    return SHEAF_OK;
}

static sheaf_node *define_whole(sheaf_slice *slice, void *state) {
    (void)state;
    const sheaf_tracer *tracer = slice->tracer;
    sheaf_node *given = sheaf_build_parameter(slice->builder, sheaf_node_type(tracer->argument));
    if (given)
        sheaf_slice_feed(slice, tracer->argument, given);
    return sheaf_build_lambda(slice->builder, sheaf_slice_copy(slice, tracer->result));
}

sheaf_status sheaf_computation_trace(const sheaf_type *parameter, sheaf_trace_body body,
                                     void *user_data, sheaf_computation **out) {
    SHEAF_SCOPED sheaf_tracer *tracer = NULL;
    SHEAF_TRY(sheaf_tracer_run(parameter, body, user_data, &tracer));
    return sheaf_slice_compose(tracer, define_whole, NULL, out);
}

static sheaf_node *define_initializer(sheaf_slice *slice, void *state) {
    (void)state;
    sheaf_builder *builder = slice->builder;
    size_t count = slice->tracer->variables.count;
    sheaf_node **values = sheaf_builder_allocate(builder, count, sizeof *values);
    sheaf_build_parameter(builder, NULL);
    for (size_t i = 0; i < count && !builder->status; i++) {
        const sheaf_variable *variable = slice->tracer->variables.items[i];
        values[i] = sheaf_slice_copy(slice, variable->start);
        builder->status =
            sheaf_annotate(builder->status, "the initial value of \"%s\"", variable->name);
    }
    return sheaf_build_lambda(builder, sheaf_build_struct(builder, count, NULL, values));
}

sheaf_status sheaf_tracer_initializer(const sheaf_tracer *tracer, sheaf_computation **out) {
    return sheaf_slice_compose(tracer, define_initializer, NULL, out);
}
