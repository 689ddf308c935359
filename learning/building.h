/* Shorthand for building functions of named parameters. Like the builder's own functions, these
 * accept NULL, and return NULL once it has failed. The types that they return are the builder's. */
#ifndef SHEAF_LEARNING_BUILDING_H
#define SHEAF_LEARNING_BUILDING_H

#include "computations/shorthand.h"

/* The lists of these that the functions below take end with a NULL name. One whose name is
 * empty is left out. */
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

/* A field of `record`, which is at the server, at every client. */
sheaf_node *sheaf_build_broadcast(sheaf_builder *builder, sheaf_node *record, const char *name);

/* The one value of a type that has no leaves, at every client. */
sheaf_node *sheaf_build_empty_at_clients(sheaf_builder *builder, const sheaf_type *type);

/* The type of what a function returns. */
sheaf_type *sheaf_result_type(const sheaf_node *function);

/* Names a node for whoever reads the program. */
sheaf_node *sheaf_build_let(sheaf_builder *builder, const char *name, sheaf_node *node);

/* Closes the innermost function, and names it. */
sheaf_node *sheaf_build_function(sheaf_builder *builder, const char *name, sheaf_node *result);

/* The elements of a batch, in rows of these sizes. */
sheaf_node *sheaf_build_reshaped(sheaf_builder *builder, sheaf_node *batch, size_t rank,
                                 const int64_t *sizes);

/* The rows of all the elements of a sequence, as tensors whose first size is `?`. */
sheaf_node *sheaf_build_stacked(sheaf_builder *builder, sheaf_node *sequence);

/* The seed of an independent stream of random numbers. */
sheaf_node *sheaf_build_stream(sheaf_builder *builder, sheaf_node *seed, int64_t number);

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

/* The same, where its arguments are placed. One that is alone is passed as it is. */
sheaf_node *sheaf_build_map_with(sheaf_builder *builder, sheaf_node *function, size_t count,
                                 sheaf_node *const *arguments);
#define SHEAF_MAP(builder, function, ...)                                                          \
    sheaf_build_map_with(builder, function, SHEAF_NODES(__VA_ARGS__))

#endif
