#include "learning/models/metrics.h"

#include <stdio.h>
#include <string.h>

#include "computations/scope.h"

static sheaf_status read_item(sheaf_json place, sheaf_metrics *out) {
    if (!json_is_object(place.value))
        return sheaf_classifier_choose(&out->classifier, place, &out->chosen);
    SHEAF_TRY(SHEAF_RESERVE(&out->programs, 1));
    SHEAF_TRY(sheaf_program_open(place, &out->programs.items[out->programs.count]));
    out->programs.count++;
    return SHEAF_OK;
}

sheaf_status sheaf_metrics_read(sheaf_json place, const sheaf_loss *loss, const sheaf_shape *output,
                                sheaf_metrics *out) {
    out->classifier = sheaf_classifier_of(loss, output);
    if (!place.value) {
        out->in_test = sheaf_classifier_defaults(&out->classifier);
        return SHEAF_OK;
    }
    if (!json_is_array(place.value))
        SHEAF_TRY(read_item(place, out));
    for (size_t i = 0; i < json_array_size(place.value); i++)
        SHEAF_TRY(read_item(sheaf_json_item(place, i), out));
    if (loss->decide && (!json_is_array(place.value) || json_array_size(place.value)))
        out->chosen |= SHEAF_MAJORITY_SHARE;
    out->in_test = out->chosen;
    return SHEAF_OK;
}

void sheaf_metrics_clear(sheaf_metrics *metrics) {
    for (size_t i = 0; i < metrics->programs.count; i++)
        sheaf_release(metrics->programs.items[i]);
    sheaf_free(metrics->programs.items);
}

/* A program is one function that gives means, or `next` for sums and `conclude` for their use. */
typedef struct metric_program {
    sheaf_user_function next, conclude;
    char prefix[32]; /* of its names among the totals */
} metric_program;

static bool parse(sheaf_builder *builder, const sheaf_metrics_draft *draft, size_t index,
                  metric_program *out) {
    const sheaf_program *program = draft->metrics->programs.items[index];
    sheaf_result_slot slots[] = {{"next", .required = true}, {.name = "conclude"}, {0}};
    if (!draft->types ||
        !sheaf_program_unpack(builder, program, sheaf_prelude_of(draft->types).definitions, slots))
        return false;
    *out = (metric_program){.next = {builder, program, "metrics", slots[0].node},
                            .conclude = {builder, program, "conclude", slots[1].node}};
    snprintf(out->prefix, sizeof out->prefix, "program_%zu/", index);
    return true;
}

static void declare_program(const metric_program *self, const sheaf_labelled_batch *batch) {
    sheaf_builder *builder = batch->builder;
    sheaf_node *given = sheaf_call_on_batch(&self->next, batch);
    if (!given)
        return;
    if (given->type->kind != SHEAF_STRUCT || !given->type->fields.count ||
        !sheaf_names_complete(given->type->fields.names))
        SHEAF_PROGRAM_FAIL(builder, self->next.program,
                           "metrics: expected to be given a struct of named numbers, found %s",
                           sheaf_label(given->type).text);
    for (size_t i = 0; !sheaf_builder_status(builder) && i < given->type->fields.count; i++) {
        const char *field = sheaf_type_name(given->type, i);
        sheaf_node *value = sheaf_build_materialized(builder, sheaf_build_item(builder, given, i));
        size_t size = strlen(self->prefix) + strlen(field) + 1;
        char *name = sheaf_builder_allocate(builder, size, 1);
        if (!name || !value)
            return;
        snprintf(name, size, "%s%s", self->prefix, field);
        if (!self->conclude.node)
            sheaf_declare_label_mean(batch, name,
                                     sheaf_expect_by_label(&self->next, batch, field, value));
        else if (sheaf_expect_mask(&self->next, batch, field) &&
                 sheaf_user_function_check_tensors(&self->next, field, value->type))
            sheaf_pass_sum(batch->pass, name, value);
    }
}

void sheaf_metrics_declare(sheaf_metrics_draft *draft, const sheaf_labelled_batch *batch) {
    const sheaf_metrics *metrics = draft->metrics;
    sheaf_classifier_declare(&metrics->classifier, metrics->chosen, batch);
    if (metrics->programs.count && !draft->types)
        draft->types = sheaf_retain(sheaf_batch_types(batch));
    metric_program program;
    for (size_t i = 0; i < metrics->programs.count && parse(batch->builder, draft, i, &program);
         i++)
        declare_program(&program, batch);
}

/* The fields of `all` that are the program's, under the names that it gave them. */
static sheaf_node *fields_of(sheaf_builder *builder, const metric_program *self, sheaf_node *all) {
    size_t count = 0, room = all->type->fields.count, length = strlen(self->prefix);
    const char **names = sheaf_builder_allocate(builder, room, sizeof *names);
    sheaf_node **fields = sheaf_builder_allocate(builder, room, sizeof *fields);
    for (size_t i = 0; names && fields && i < room; i++) {
        if (strncmp(sheaf_type_name(all->type, i), self->prefix, length) != 0)
            continue;
        names[count] = sheaf_type_name(all->type, i) + length;
        fields[count++] = sheaf_build_item(builder, all, i);
    }
    return sheaf_build_struct(builder, count, names, fields);
}

/* `so_far`, and then the program's metrics. A test adds fields of its own. */
static sheaf_node *add_program(sheaf_builder *builder, const metric_program *self, sheaf_node *all,
                               sheaf_node *so_far) {
    sheaf_node *own = fields_of(builder, self, all);
    if (own && self->conclude.node)
        own = sheaf_user_function_call(&self->conclude, (sheaf_named_node[]){{"totals", own}, {0}});
    if (!own || !so_far || !sheaf_user_function_check_metrics(&self->conclude, own->type))
        return NULL;
    static const char *const reserved[] = {"id", "name", "kept", "lost", "baseline"};
    for (size_t i = 0; i < own->type->fields.count; i++) {
        const char *name = sheaf_type_name(own->type, i);
        bool is_taken = sheaf_field_type(so_far->type, name);
        for (size_t j = 0; j < SHEAF_COUNT(reserved); j++)
            is_taken |= !strcmp(name, reserved[j]);
        if (is_taken)
            return SHEAF_PROGRAM_FAIL(builder, self->next.program,
                                      "the name %s is taken; give this metric another", name);
    }
    return sheaf_build_joined(builder, so_far, own);
}

/* (totals -> METRICS) */
static sheaf_node *define_metrics(sheaf_builder *builder, const sheaf_metrics_draft *draft,
                                  const sheaf_model *model, unsigned shown) {
    const sheaf_metrics *metrics = draft->metrics;
    sheaf_node *totals =
        sheaf_build_let(builder, "totals", sheaf_build_parameter(builder, model->totals_type));
    sheaf_node *all =
        sheaf_build_inlined(builder, sheaf_build_computation(builder, model->metrics), totals);
    sheaf_node *result = sheaf_build_joined(
        builder, SHEAF_FORMULA(builder, "m: <examples=m.examples, loss=m.loss>", all),
        sheaf_classifier_conclude(builder, &metrics->classifier, shown, all));
    metric_program program;
    for (size_t i = 0; result && i < metrics->programs.count && parse(builder, draft, i, &program);
         i++)
        result = add_program(builder, &program, all, result);
    return sheaf_build_lambda(builder, result);
}

sheaf_status sheaf_metrics_conclude(const sheaf_metrics_draft *draft, sheaf_model *model) {
    unsigned chosen = draft->metrics->chosen;
    if (!chosen && !draft->metrics->programs.count)
        return SHEAF_OK;
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_SCOPED sheaf_computation *whole = NULL;
    SHEAF_TRY(sheaf_builder_create(&builder));
    SHEAF_TRY(sheaf_builder_finish(builder, define_metrics(builder, draft, model, chosen), &whole));
    if (chosen & SHEAF_CONFUSION_MATRIX)
        SHEAF_TRY(sheaf_builder_finish(
            builder, define_metrics(builder, draft, model, chosen ^ SHEAF_CONFUSION_MATRIX),
            &model->client_metrics));
    sheaf_release(model->metrics);
    model->metrics = SHEAF_TAKE(whole);
    model->totals_type = model->metrics->type->function.parameter;
    return SHEAF_OK;
}
