/* Resolves the names in a graph and in its functions, and sorts their nodes. */
#include "importers/tensorflow/graph.h"

#include <string.h>

#include "importers/tensorflow/ops/table.h"
#include "importers/tensorflow/words.h"

enum {
    MOST_INDEX_DIGITS = 9
};

/* What the walk knows of a vertex. The `user` links are its stack. */
typedef struct walk_state {
    tf_vertex *user;
    size_t next_edge;
    bool begun, done;
} walk_state;

bool sheaf_tf_is_back_edge(const tf_vertex *node, tf_edge edge) {
    return node->op && node->op->flow == TF_MERGE && edge.source->op &&
           edge.source->op->flow == TF_NEXT_ITERATION;
}

static sheaf_status walk(tf_body *body, walk_state *states, tf_vertex *node) {
    while (node) {
        walk_state *here = &states[node - body->vertices];
        here->begun = true;
        if (here->next_edge == node->edge_count) {
            here->done = true;
            if (node->def)
                body->all.nodes[body->all.count++] = node;
            node = here->user;
            continue;
        }
        tf_edge edge = node->edges[here->next_edge++];
        if (sheaf_tf_is_back_edge(node, edge))
            continue;
        tf_vertex *source = edge.source;
        walk_state *there = &states[source - body->vertices];
        if (there->begun && !there->done)
            return sheaf_fail(SHEAF_INVALID, "node \"%.200s\" depends on itself", source->name);
        if (!there->begun) {
            there->user = node;
            node = source;
        }
    }
    return SHEAF_OK;
}

/* Fills in `body->all`, or names a node that depends on itself. */
static sheaf_status sort_nodes(tf_graph *graph, tf_body *body) {
    SHEAF_SCOPED_MEMORY walk_state *states = sheaf_allocate(body->count, sizeof *states);
    body->all.nodes = sheaf_arena_allocate(&graph->arena, body->count, sizeof *body->all.nodes);
    if (!states || !body->all.nodes)
        return sheaf_no_memory();
    for (size_t i = 0; i < body->count; i++)
        if (!states[i].begun)
            SHEAF_TRY(walk(body, states, &body->vertices[i]));
    return SHEAF_OK;
}

/* Adds those that are newly needed to the end of `found`. */
static void mark_sources(const tf_body *body, size_t count, const tf_edge *edges, bool *needed,
                         tf_schedule *found) {
    for (size_t i = 0; i < count; i++) {
        bool *mark = &needed[edges[i].source - body->vertices];
        if (!*mark && edges[i].source->def)
            found->nodes[found->count++] = edges[i].source;
        *mark = true;
    }
}

sheaf_status sheaf_tf_select(tf_graph *graph, const tf_body *body, size_t count,
                             const tf_edge *roots, tf_schedule *out) {
    bool *needed = sheaf_arena_allocate(&graph->arena, body->count, sizeof *needed);
    *out = (tf_schedule){
        .nodes = sheaf_arena_allocate(&graph->arena, body->all.count, sizeof *out->nodes)};
    if (!needed || !out->nodes)
        return sheaf_no_memory();
    mark_sources(body, count, roots, needed, out);
    for (size_t i = 0; i < out->count; i++)
        mark_sources(body, out->nodes[i]->edge_count, out->nodes[i]->edges, needed, out);
    for (size_t i = 0, next = 0; i < body->all.count; i++)
        if (needed[body->all.nodes[i] - body->vertices])
            out->nodes[next++] = body->all.nodes[i];
    return SHEAF_OK;
}

static uint64_t hash_name(sheaf_string name) {
    return sheaf_hash_bytes(0, name.bytes, name.size);
}

static bool is_vertex_named(const void *vertex, const void *name) {
    return sheaf_string_is(*(const sheaf_string *)name, ((const tf_vertex *)vertex)->name);
}

static tf_vertex *vertex_named(const tf_body *body, sheaf_string name) {
    return sheaf_index_find(&body->by_name, hash_name(name), is_vertex_named, &name);
}

static bool is_function_named(const void *body, const void *name) {
    return !strcmp(((const tf_body *)body)->function->signature->name, name);
}

tf_body *sheaf_tf_function_named(const tf_graph *graph, const char *name) {
    return sheaf_index_find(&graph->functions_by_name, hash_name(text_of(name)), is_function_named,
                            name);
}

static bool read_index(sheaf_string digits, size_t *out) {
    *out = 0;
    for (size_t i = 0; i < digits.size; i++) {
        if (digits.bytes[i] < '0' || digits.bytes[i] > '9')
            return false;
        *out = *out * 10 + (size_t)(digits.bytes[i] - '0');
    }
    return digits.size && digits.size <= MOST_INDEX_DIGITS;
}

/* Where a node's named output starts. Only an op's last output is ever a list. */
static bool find_output(const tf_graph *graph, const tf_vertex *node, sheaf_string name,
                        size_t *out) {
    const tf_body *callee = node->def ? sheaf_tf_function_named(graph, node->def->op) : NULL;
    *out = 0;
    if (callee) {
        const Sheaf__OpDef *signature = callee->function->signature;
        while (*out < signature->n_output_arg &&
               !sheaf_string_is(name, signature->output_arg[*out]->name))
            ++*out;
        return *out < signature->n_output_arg;
    }
    if (!node->op || !node->op->outputs)
        return true;
    return find_word(text_of(node->op->outputs), ' ', name, out);
}

/* Reads "^NODE", "NODE", "NODE:INDEX", or in a function "NODE:OUTPUT:INDEX". */
static sheaf_status edge_named(const tf_graph *graph, const tf_body *body, const char *name,
                               tf_edge *out) {
    bool is_control = *name == '^';
    sheaf_string rest = text_of(name + is_control);
    tf_edge edge = {vertex_named(body, take_word(&rest, ':')), is_control ? TF_CONTROL : 0};
    if (!edge.source)
        return sheaf_fail(SHEAF_INVALID, "there is no node for \"%.200s\"", name);
    size_t first = 0, index = 0;
    bool is_named = body->function && memchr(rest.bytes, ':', rest.size);
    if ((is_named && !find_output(graph, edge.source, take_word(&rest, ':'), &first)) ||
        (strchr(name, ':') && (is_control || !read_index(rest, &index))))
        return sheaf_fail(SHEAF_INVALID, "\"%.200s\" names no output of its node", name);
    edge.output += first + index;
    for (tf_vertex *feed = edge.source->feed; feed; feed = feed->feed) {
        if (is_control || feed->fed_output == edge.output) {
            edge = (tf_edge){feed, is_control ? TF_CONTROL : 0};
            break;
        }
    }
    *out = edge;
    return SHEAF_OK;
}

static sheaf_status add_vertex(tf_body *body, tf_vertex *vertex) {
    sheaf_string name = text_of(vertex->name);
    if (vertex_named(body, name))
        return sheaf_fail(SHEAF_INVALID, "two nodes are named \"%.200s\"", vertex->name);
    return sheaf_index_add(&body->by_name, hash_name(name), vertex);
}

static sheaf_status add_nodes(tf_graph *graph, tf_body *body, size_t argument_count,
                              size_t node_count, Sheaf__NodeDef *const *defs) {
    body->argument_count = argument_count;
    body->count = argument_count + node_count;
    body->vertices = sheaf_arena_allocate(&graph->arena, body->count, sizeof *body->vertices);
    if (!body->vertices)
        return sheaf_no_memory();
    for (size_t i = 0; i < node_count; i++) {
        tf_vertex *node = &body->vertices[argument_count + i];
        bool is_call = sheaf_tf_function_named(graph, defs[i]->op);
        *node = (tf_vertex){defs[i]->name, defs[i],
                            .op = is_call ? &sheaf_tf_direct_call : sheaf_tf_op_named(defs[i]->op)};
        SHEAF_TRY(add_vertex(body, node));
    }
    return SHEAF_OK;
}

static sheaf_status link_node(tf_graph *graph, const tf_body *body, tf_vertex *node) {
    node->edges = sheaf_arena_allocate(&graph->arena, node->def->n_input, sizeof *node->edges);
    if (!node->edges)
        return sheaf_no_memory();
    for (; node->edge_count < node->def->n_input; node->edge_count++) {
        tf_edge *edge = &node->edges[node->edge_count];
        SHEAF_TRY(edge_named(graph, body, node->def->input[node->edge_count], edge));
        if (edge->output != TF_CONTROL && node->input_count++ != node->edge_count)
            return sheaf_fail(SHEAF_INVALID, "an input follows a control input");
    }
    return SHEAF_OK;
}

static sheaf_status link_nodes(tf_graph *graph, tf_body *body) {
    for (size_t i = body->argument_count; i < body->count; i++)
        SHEAF_TRY(sheaf_annotate(link_node(graph, body, &body->vertices[i]), "node \"%.200s\"",
                                 body->vertices[i].name));
    return sort_nodes(graph, body);
}

static const char *find_entry(size_t count, Sheaf__FunctionDef__Entry *const *entries,
                              const char *key) {
    for (size_t i = 0; i < count; i++)
        if (!strcmp(entries[i]->key, key))
            return entries[i]->value;
    return NULL;
}

/* After the results come the nodes that run for their effects. */
static sheaf_status link_results(tf_graph *graph, tf_body *body) {
    const Sheaf__FunctionDef *def = body->function;
    body->result_count = def->signature->n_output_arg;
    size_t count = body->result_count + def->n_control_ret;
    if (body->result_count > SHEAF_TF_MAX_RESULTS || def->n_ret > SHEAF_TF_MAX_RESULTS)
        return sheaf_fail(SHEAF_INVALID, "it has more than the limit of %d results",
                          SHEAF_TF_MAX_RESULTS);
    if (!(body->results = sheaf_arena_allocate(&graph->arena, count, sizeof *body->results)))
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++) {
        const char *name = i < body->result_count ? find_entry(def->n_ret, def->ret,
                                                               def->signature->output_arg[i]->name)
                                                  : def->control_ret[i - body->result_count]->value;
        if (!name)
            return sheaf_fail(SHEAF_INVALID, "result %zu is not bound to a node", i);
        SHEAF_TRY(edge_named(graph, body, name, &body->results[i]));
    }
    return sheaf_tf_select(graph, body, count, body->results, &body->needed);
}

sheaf_status sheaf_tf_function_prepare(tf_graph *graph, tf_body *function) {
    const Sheaf__FunctionDef *def = function->function;
    SHEAF_TRY(
        add_nodes(graph, function, def->signature->n_input_arg, def->n_node_def, def->node_def));
    for (size_t i = 0; i < function->argument_count; i++) {
        function->vertices[i].name = def->signature->input_arg[i]->name;
        SHEAF_TRY(add_vertex(function, &function->vertices[i]));
    }
    SHEAF_TRY(link_nodes(graph, function));
    return link_results(graph, function);
}

static sheaf_status index_functions(tf_graph *graph) {
    const Sheaf__FunctionDefLibrary *library = graph->message->library;
    size_t count = library ? library->n_function : 0;
    if (!(graph->functions = sheaf_arena_allocate(&graph->arena, count, sizeof *graph->functions)))
        return sheaf_no_memory();
    for (; graph->function_count < count; graph->function_count++) {
        tf_body *body = &graph->functions[graph->function_count];
        body->function = library->function[graph->function_count];
        if (!body->function->signature)
            return sheaf_fail(SHEAF_INVALID, "a function has no signature");
        const char *name = body->function->signature->name;
        if (sheaf_tf_function_named(graph, name))
            return sheaf_fail(SHEAF_INVALID, "two functions are named \"%.200s\"", name);
        SHEAF_TRY(sheaf_index_add(&graph->functions_by_name, hash_name(text_of(name)), body));
    }
    return SHEAF_OK;
}

static sheaf_status add_feed(tf_graph *graph, tf_vertex *argument, const char *name) {
    tf_edge edge = {0};
    SHEAF_TRY(edge_named(graph, &graph->main, name, &edge));
    if (!edge.source || !edge.source->def || edge.output == TF_CONTROL)
        return sheaf_fail(SHEAF_INVALID, "\"%.200s\" is fed twice, or is no tensor", name);
    *argument =
        (tf_vertex){edge.source->name, .feed = edge.source->feed, .fed_output = edge.output};
    edge.source->feed = argument;
    return SHEAF_OK;
}

static void destroy_graph(void *object) {
    tf_graph *graph = object;
    for (size_t i = 0; i < graph->function_count; i++)
        sheaf_index_clear(&graph->functions[i].by_name);
    sheaf_index_clear(&graph->main.by_name);
    sheaf_index_clear(&graph->functions_by_name);
    sheaf_arena_clear(&graph->arena);
    sheaf_release(graph->message);
}

sheaf_status sheaf_tf_graph_read(const void *bytes, size_t size, size_t feed_count,
                                 const char *const *feeds, tf_graph **out) {
    SHEAF_SCOPED tf_graph *graph = sheaf_object_create(sizeof *graph, destroy_graph);
    if (!graph)
        return sheaf_no_memory();
    SHEAF_TRY(sheaf_message_read(&sheaf__graph_def__descriptor, bytes, size, &graph->message));
    SHEAF_TRY(index_functions(graph));
    SHEAF_TRY(
        add_nodes(graph, &graph->main, feed_count, graph->message->n_node, graph->message->node));
    for (size_t i = 0; i < feed_count; i++)
        SHEAF_TRY(add_feed(graph, &graph->main.vertices[i], feeds[i]));
    SHEAF_TRY(link_nodes(graph, &graph->main));
    *out = SHEAF_TAKE(graph);
    return SHEAF_OK;
}

sheaf_status sheaf_tf_fetch(tf_graph *graph, size_t count, const char *const *names,
                            tf_edge **edges, tf_schedule *out) {
    if (!(*edges = sheaf_arena_allocate(&graph->arena, count, sizeof **edges)))
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(edge_named(graph, &graph->main, names[i], *edges + i));
    return sheaf_tf_select(graph, &graph->main, count, *edges, out);
}
