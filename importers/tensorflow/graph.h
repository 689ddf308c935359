/* A GraphDef with its names resolved: its edges, the order of its nodes, and which are needed. */
#ifndef SHEAF_IMPORTERS_TENSORFLOW_GRAPH_H
#define SHEAF_IMPORTERS_TENSORFLOW_GRAPH_H

#include "base/index.h"
#include "serialization/protobuf/graph.pb-c.h"
#include "serialization/protobuf/message.h"
#include "serialization/unsupported.h"

#define SHEAF_TF_MAX_DEPTH 64          /* of calls in progress, and of a dataset's pending stages */
#define SHEAF_TF_MAX_RESULTS (1 << 14) /* of a function or a node */

#define TF_CONTROL SIZE_MAX /* the output of an edge that only orders its ends */

typedef struct tf_edge {
    struct tf_vertex *source;
    size_t output;
} tf_edge;

/* A node of the graph, or an argument: one of a function, or a tensor that is fed. */
typedef struct tf_vertex {
    const char *name;
    const Sheaf__NodeDef *def;      /* NULL for an argument */
    const struct tf_op *op;         /* NULL if it is not supported */
    size_t input_count, edge_count; /* the control edges follow the inputs */
    tf_edge *edges;
    struct tf_vertex *feed; /* the arguments that replace outputs of a node, as a chain */
    size_t fed_output;      /* of such an argument */
    bool is_refused;        /* it is skipped, in the search for more that is not supported */
    size_t drawn_in;        /* the last translation in which its seeds were used */
} tf_vertex;

/* Whether an input of `node` comes from the step before, in a loop of TensorFlow 1. */
bool sheaf_tf_is_back_edge(const tf_vertex *node, tf_edge edge);

/* Nodes, each after all that it depends on. Those that nothing orders stand as in the file. */
typedef struct tf_schedule {
    size_t count;
    tf_vertex **nodes;
} tf_schedule;

/* The graph itself, or a function of its library. */
typedef struct tf_body {
    const Sheaf__FunctionDef *function; /* NULL for the graph */
    size_t argument_count, count;
    tf_vertex *vertices; /* the arguments first; NULL until a function's support is checked */
    sheaf_index by_name;
    tf_schedule all;

    /* Of a function. */
    size_t result_count;
    tf_edge *results;
    tf_schedule needed;
} tf_body;

/* An object. */
typedef struct tf_graph {
    Sheaf__GraphDef *message;
    sheaf_arena arena;
    tf_body main;
    size_t function_count;
    tf_body *functions;
    sheaf_index functions_by_name;
    bool has_unsupported;
    size_t retries, translations;
    tf_vertex *failed_node; /* the innermost node at which a translation has failed */
} tf_graph;

/* `feeds` name the tensors that become the graph's arguments. Refuses a name that is missing or is
 * given twice, and a cycle. */
SHEAF_MUST_USE sheaf_status sheaf_tf_graph_read(const void *bytes, size_t size, size_t feed_count,
                                                const char *const *feeds, tf_graph **out);

/* Does the same for a function, and finds what its results need. */
SHEAF_MUST_USE sheaf_status sheaf_tf_function_prepare(tf_graph *graph, tf_body *function);

tf_body *sheaf_tf_function_named(const tf_graph *graph, const char *name); /* NULL if none */

/* The nodes of `body` that `roots` need. */
SHEAF_MUST_USE sheaf_status sheaf_tf_select(tf_graph *graph, const tf_body *body, size_t count,
                                            const tf_edge *roots, tf_schedule *out);

/* The same for tensors or nodes of the graph itself, by name. `edges` are the graph's. */
SHEAF_MUST_USE sheaf_status sheaf_tf_fetch(tf_graph *graph, size_t count, const char *const *names,
                                           tf_edge **edges, tf_schedule *out);

/* Prepares every function that the nodes can reach, and notes in `unsupported` each op and
 * attribute that is not supported. */
SHEAF_MUST_USE sheaf_status sheaf_tf_check_support(tf_graph *graph, tf_schedule nodes,
                                                   sheaf_unsupported_list *unsupported);

/* Some unsupported cases depend on shapes, and show only when lowering fails. If `*failure` is one,
 * moves it to `unsupported`, and returns whether to lower again without that node, to find the
 * next. Once nodes are skipped, any other SHEAF_INVALID error may be caused by that, and is
 * dropped. */
bool sheaf_tf_should_retry(tf_graph *graph, sheaf_unsupported_list *unsupported,
                           sheaf_status *failure);

#endif
