#include "learning/algorithms/usual_start.h"

#include "learning/algorithms/averaging.h"
#include "learning/programs/program.h"

/* The fields that the job's own settings start, where zeros might be wrong. */
static const struct {
    const char *field, *job_key;
} settings[] = {{"optimizer", "server.optimizer"},
                {"aggregator", "aggregator"},
                {"personal", "client.personal"}};

/* What `usual`, which may be NULL, has in the place of the field `index` of `type`. */
static sheaf_node *counterpart(sheaf_builder *builder, const sheaf_type *type, size_t index,
                               sheaf_node *usual) {
    const char *name = sheaf_type_name(type, index);
    if (!usual)
        return NULL;
    if (name)
        return sheaf_field_type(usual->type, name) ? sheaf_build_field(builder, usual, name) : NULL;
    return index < sheaf_type_count(usual->type) ? sheaf_build_item(builder, usual, index) : NULL;
}

/* Adds the count of leaves that had to be zeros to `missing`. */
static sheaf_node *fit(sheaf_builder *builder, const sheaf_type *type, sheaf_node *usual,
                       size_t *missing) {
    if (usual && sheaf_type_equal(type, usual->type))
        return usual;
    if (type->kind != SHEAF_STRUCT) {
        ++*missing;
        return sheaf_build_zeros(builder, type);
    }
    sheaf_node **fields = sheaf_builder_allocate(builder, type->fields.count, sizeof *fields);
    for (size_t i = 0; fields && i < type->fields.count; i++)
        fields[i] =
            fit(builder, type->fields.types[i], counterpart(builder, type, i, usual), missing);
    return sheaf_build_struct_with(builder, type->fields.count, type->fields.names, fields);
}

static void check_settings(const sheaf_task *task, const sheaf_type *type, sheaf_node *usual) {
    sheaf_builder *builder = task->builder;
    for (size_t i = 0; i < SHEAF_COUNT(settings); i++) {
        const char *field = settings[i].field;
        const sheaf_type *declared = sheaf_field_type(type, field);
        const sheaf_type *given = sheaf_field_type(usual->type, field);
        size_t missing = 0;
        if (declared && given)
            fit(builder, declared, sheaf_build_field(builder, usual, field), &missing);
        if (missing)
            SHEAF_PROGRAM_FAIL(
                builder, task->config->round,
                "the state does not fit the job's %s, which starts its field %s as %s and "
                "not as %s: give the job the one that the program was made with, or give "
                "the program an initialize",
                settings[i].job_key, field, sheaf_label(given).text, sheaf_label(declared).text);
    }
}

sheaf_node *sheaf_build_usual_start(const sheaf_task *task, sheaf_node *weights, const char *name,
                                    const sheaf_type *type) {
    sheaf_builder *builder = task->builder;
    sheaf_node *placed = sheaf_build_field(
        builder, SHEAF_CALL(builder, sheaf_averaging_initialize(task), weights), name);
    sheaf_node *usual =
        placed ? sheaf_build_parameter(builder, placed->type->federated.member) : NULL;
    if (!usual)
        return NULL;
    check_settings(task, type, usual);
    sheaf_node *start = fit(builder, type, usual, &(size_t){0});
    return SHEAF_MAP(builder, sheaf_build_lambda(builder, start), placed);
}
