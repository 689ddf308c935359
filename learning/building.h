/* Shorthand for building records, functions of named parameters, and calls. Like the builder's own
 * functions, these accept NULL, and return NULL once it has failed. The types that they return
 * belong to the builder. Arithmetic is written with SHEAF_FORMULA. */
#ifndef SHEAF_LEARNING_BUILDING_H
#define SHEAF_LEARNING_BUILDING_H

#include "computations/shorthand.h"
#include "serialization/notation/formula.h"

/* A field of a record. A list of them ends with a NULL name. A field with an empty name is left
 * out: see sheaf_name_if. */
typedef struct sheaf_named_node {
    const char *name;
    sheaf_node *node;
} sheaf_named_node;

typedef struct sheaf_named_type {
    const char *name;
    const sheaf_type *type;
} sheaf_named_type;

sheaf_node *sheaf_build_record(sheaf_builder *builder, const sheaf_named_node *fields);
sheaf_type *sheaf_record_type(sheaf_builder *builder, const sheaf_named_type *fields);

static inline const char *sheaf_name_if(bool present, const char *name) {
    return present ? name : "";
}

/* The empty struct. */
sheaf_node *sheaf_build_nothing(sheaf_builder *builder);

/* The fields of one struct, and then those of another. */
sheaf_node *sheaf_build_joined(sheaf_builder *builder, sheaf_node *first, sheaf_node *second);

/* `record` with `node` as its field `name`. */
sheaf_node *sheaf_build_with_field(sheaf_builder *builder, sheaf_node *record, const char *name,
                                   sheaf_node *node);

/* NULL if `type` is NULL, or no struct with such a field. */
const sheaf_type *sheaf_field_type(const sheaf_type *type, const char *name);

static inline sheaf_type *sheaf_at_server(sheaf_builder *builder, const sheaf_type *member) {
    return sheaf_placed_type(builder, member, SHEAF_AT_SERVER);
}

static inline sheaf_type *sheaf_at_clients(sheaf_builder *builder, const sheaf_type *member) {
    return sheaf_placed_type(builder, member, SHEAF_AT_CLIENTS);
}

/* The types that the host passes to every round: CLIENT = <id=int64, examples=ROW*>, and
 * ROUND = <number, seed, population, cohort>, all int64. */
const sheaf_type *sheaf_build_client_type(sheaf_builder *builder, const sheaf_type *batch);
const sheaf_type *sheaf_build_round_type(sheaf_builder *builder);

/* Broadcasts a field of `record`, which is at the server. */
sheaf_node *sheaf_build_broadcast(sheaf_builder *builder, sheaf_node *record, const char *name);

/* The one value of a type that has no leaves, at every client. */
sheaf_node *sheaf_build_empty_at_clients(sheaf_builder *builder, const sheaf_type *type);

/* The type of what a function returns. */
sheaf_type *sheaf_result_type(const sheaf_node *function);

/* Gives a node its name in the printed program, unless it has one. */
sheaf_node *sheaf_build_let(sheaf_builder *builder, const char *name, sheaf_node *node);

/* Closes the innermost function, and names it. */
sheaf_node *sheaf_build_function(sheaf_builder *builder, const char *name, sheaf_node *result);

/* `batch`, with each row reshaped to these sizes. */
sheaf_node *sheaf_build_reshaped(sheaf_builder *builder, sheaf_node *batch, size_t rank,
                                 const int64_t *sizes);

/* Columns `first` up to `first + count` of a matrix. */
sheaf_node *sheaf_build_columns(sheaf_builder *builder, sheaf_node *matrix, int64_t first,
                                int64_t count);

/* The rows of all the elements of a sequence, as tensors whose first size is `?`. */
sheaf_node *sheaf_build_stacked(sheaf_builder *builder, sheaf_node *sequence);

/* The seed of an independent stream of random numbers. */
sheaf_node *sheaf_build_subseed(sheaf_builder *builder, sheaf_node *seed, int64_t number);

/* SHEAF_RECORD(builder, {"x", x}, {"y", y}) */
#define SHEAF_RECORD(builder, ...)                                                                 \
    sheaf_build_record(builder, (sheaf_named_node[]){__VA_ARGS__, {0}})

/* Opens a function: SHEAF_PARAMETERS(builder, {"x", x_type}, {"y", y_type}) */
#define SHEAF_PARAMETERS(builder, ...)                                                             \
    sheaf_build_parameter(builder,                                                                 \
                          sheaf_record_type(builder, (sheaf_named_type[]){__VA_ARGS__, {0}}))

/* Calls a function from SHEAF_PARAMETERS, with an argument for each. */
sheaf_node *sheaf_build_call_with(sheaf_builder *builder, sheaf_node *function, size_t count,
                                  sheaf_node *const *arguments);
#define SHEAF_CALL(builder, function, ...)                                                         \
    sheaf_build_call_with(builder, function, SHEAF_NODES(__VA_ARGS__))

/* The same for placed arguments: a federated_map over their zip. A single argument is
 * not zipped. */
sheaf_node *sheaf_build_map_with(sheaf_builder *builder, sheaf_node *function, size_t count,
                                 sheaf_node *const *arguments);
#define SHEAF_MAP(builder, function, ...)                                                          \
    sheaf_build_map_with(builder, function, SHEAF_NODES(__VA_ARGS__))

#endif
