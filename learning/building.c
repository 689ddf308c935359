/* Shorthand for building records, functions and calls. */
#include "learning/building.h"

#include <string.h>

#include "datasets/clients.h"

enum {
    MOST_FIELDS = 8
};

static sheaf_node *too_many_fields(sheaf_builder *builder) {
    return sheaf_builder_fail(
        builder, sheaf_fail(SHEAF_FAILED, "a record has more than %d fields", MOST_FIELDS));
}

sheaf_node *sheaf_build_record(sheaf_builder *builder, const sheaf_named_node *fields) {
    const char *names[MOST_FIELDS];
    sheaf_node *nodes[MOST_FIELDS];
    size_t count = 0;
    for (; fields->name; fields++) {
        if (count == MOST_FIELDS)
            return too_many_fields(builder);
        names[count] = fields->name;
        nodes[count] = fields->node;
        count += *fields->name != 0;
    }
    return sheaf_build_struct(builder, count, names, nodes);
}

sheaf_type *sheaf_record_type(sheaf_builder *builder, const sheaf_named_type *fields) {
    const char *names[MOST_FIELDS];
    sheaf_type *types[MOST_FIELDS], *record = NULL;
    size_t count = 0;
    for (; fields->name && count < MOST_FIELDS; fields++) {
        names[count] = fields->name;
        types[count] = (sheaf_type *)fields->type;
        count += *fields->name != 0;
    }
    if (fields->name)
        too_many_fields(builder);
    if (sheaf_builder_status(builder))
        return NULL;
    return sheaf_keep_type(builder, sheaf_type_struct(count, names, types, &record), &record);
}

sheaf_node *sheaf_build_nothing(sheaf_builder *builder) {
    return sheaf_build_struct(builder, 0, NULL, NULL);
}

sheaf_node *sheaf_build_joined(sheaf_builder *builder, sheaf_node *first, sheaf_node *second) {
    if (!first || !second)
        return NULL;
    size_t before = first->type->fields.count, count = before + second->type->fields.count;
    const char **names = sheaf_builder_allocate(builder, count, sizeof *names);
    sheaf_node **fields = sheaf_builder_allocate(builder, count, sizeof *fields);
    for (size_t i = 0; names && fields && i < count; i++) {
        sheaf_node *source = i < before ? first : second;
        size_t index = i < before ? i : i - before;
        names[i] = sheaf_names_at(source->type->fields.names, index);
        fields[i] = sheaf_build_item(builder, source, index);
    }
    return sheaf_build_struct(builder, count, names, fields);
}

static bool find_field(const sheaf_type *type, const char *name, size_t *out) {
    return type && type->kind == SHEAF_STRUCT &&
           sheaf_names_find(type->fields.names, name, strlen(name), out);
}

sheaf_node *sheaf_build_with_field(sheaf_builder *builder, sheaf_node *record, const char *name,
                                   sheaf_node *node) {
    size_t index;
    if (!find_field(sheaf_node_type(record), name, &index))
        return sheaf_build_field(builder, record, name); /* which fails, and says why */
    size_t count = record->type->fields.count;
    sheaf_node **fields = sheaf_builder_allocate(builder, count, sizeof *fields);
    for (size_t i = 0; fields && i < count; i++)
        fields[i] = i == index ? node : sheaf_build_item(builder, record, i);
    return sheaf_build_struct_with(builder, count, record->type->fields.names, fields);
}

const sheaf_type *sheaf_field_type(const sheaf_type *type, const char *name) {
    size_t index;
    return find_field(type, name, &index) ? type->fields.types[index] : NULL;
}

sheaf_node *sheaf_build_broadcast(sheaf_builder *builder, sheaf_node *record, const char *name) {
    return SHEAF_APPLY(builder, "federated_broadcast", sheaf_build_field(builder, record, name));
}

sheaf_node *sheaf_build_empty_at_clients(sheaf_builder *builder, const sheaf_type *type) {
    return SHEAF_APPLY(builder, "federated_value_at_clients", sheaf_build_zeros(builder, type));
}

sheaf_type *sheaf_result_type(const sheaf_node *function) {
    return function ? sheaf_type_result(function->type) : NULL;
}

sheaf_node *sheaf_build_let(sheaf_builder *builder, const char *name, sheaf_node *node) {
    return sheaf_build_named(builder, node, name, strlen(name));
}

sheaf_node *sheaf_build_function(sheaf_builder *builder, const char *name, sheaf_node *result) {
    return sheaf_build_let(builder, name, sheaf_build_lambda(builder, result));
}

sheaf_node *sheaf_build_reshaped(sheaf_builder *builder, sheaf_node *batch, size_t rank,
                                 const int64_t *sizes) {
    if (!batch)
        return NULL;
    if (batch->type->tensor.rank == rank + 1 &&
        !memcmp(batch->type->tensor.sizes + 1, sizes, rank * sizeof *sizes))
        return batch;
    int64_t target[SHEAF_MAX_RANK] = {-1};
    memcpy(target + 1, sizes, rank * sizeof *sizes);
    return SHEAF_APPLY(builder, "reshape", batch, sheaf_build_sizes(builder, rank + 1, target));
}

sheaf_node *sheaf_build_call_with(sheaf_builder *builder, sheaf_node *function, size_t count,
                                  sheaf_node *const *arguments) {
    return sheaf_build_call(builder, function, sheaf_build_struct(builder, count, NULL, arguments));
}

sheaf_node *sheaf_build_map_with(sheaf_builder *builder, sheaf_node *function, size_t count,
                                 sheaf_node *const *arguments) {
    sheaf_node *zipped = count == 1
                             ? arguments[0]
                             : SHEAF_APPLY(builder, "federated_zip",
                                           sheaf_build_struct(builder, count, NULL, arguments));
    return SHEAF_APPLY(builder, "federated_map", function, zipped);
}

/* One batch holds them all, and the reduction only takes it out of its sequence. */
sheaf_node *sheaf_build_stacked(sheaf_builder *builder, sheaf_node *sequence) {
    sheaf_node *batches =
        SHEAF_APPLY(builder, "sequence_batch", sequence, sheaf_build_integer(builder, INT32_MAX));
    const sheaf_type *rows = batches ? batches->type->element : NULL;
    sheaf_node *none = sheaf_build_zeros(builder, rows), *pair[2];
    sheaf_build_pair_parameter(builder, rows, rows, pair);
    sheaf_node *take = sheaf_build_lambda(builder, pair[1]);
    return SHEAF_APPLY(builder, "sequence_reduce", batches, none, take);
}

sheaf_node *sheaf_build_subseed(sheaf_builder *builder, sheaf_node *seed, int64_t number) {
    return SHEAF_APPLY(builder, "random_split", seed, sheaf_build_integer(builder, number));
}

sheaf_node *sheaf_build_columns(sheaf_builder *builder, sheaf_node *matrix, int64_t first,
                                int64_t count) {
    if (matrix && matrix->type->tensor.sizes[1] == count)
        return matrix;
    return SHEAF_APPLY(builder, "slice", matrix,
                       sheaf_build_sizes(builder, 2, (int64_t[]){0, first}),
                       sheaf_build_sizes(builder, 2, (int64_t[]){-1, count}));
}

const sheaf_type *sheaf_build_client_type(sheaf_builder *builder, const sheaf_type *batch) {
    sheaf_type *client = NULL;
    return sheaf_keep_type(builder, sheaf_client_type(batch, &client), &client);
}

const sheaf_type *sheaf_build_round_type(sheaf_builder *builder) {
    const sheaf_type *count = sheaf_scalar_type(builder, SHEAF_INT64);
    return sheaf_record_type(
        builder,
        (sheaf_named_type[]){
            {"number", count}, {"seed", count}, {"population", count}, {"cohort", count}, {0}});
}
