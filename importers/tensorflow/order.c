/* The order in which nodes run, and which of them must. */
#include <string.h>

#include "importers/tensorflow/graph.h"

/* What the walk knows of a vertex. The `user` links are its stack. */
typedef struct visit {
    tf_vertex *user;
    size_t next_edge;
    bool begun, done;
} visit;

/* The loops of TensorFlow 1 are cycles. They are refused by their ops, which says more. */
static bool closes_loop(const tf_vertex *node) {
    return node->def && !strcmp(node->def->op, "NextIteration");
}

static sheaf_status walk(tf_body *body, visit *visits, tf_vertex *node) {
    while (node) {
        visit *here = &visits[node - body->vertices];
        here->begun = true;
        if (here->next_edge == node->edge_count || closes_loop(node)) {
            here->done = true;
            if (node->def)
                body->all.nodes[body->all.count++] = node;
            node = here->user;
            continue;
        }
        tf_vertex *source = node->edges[here->next_edge++].source;
        visit *there = &visits[source - body->vertices];
        if (there->begun && !there->done)
            return sheaf_fail(SHEAF_INVALID, "node \"%.200s\" depends on itself", source->name);
        if (!there->begun) {
            there->user = node;
            node = source;
        }
    }
    return SHEAF_OK;
}

sheaf_status sheaf_tf_order(tf_graph *graph, tf_body *body) {
    visit *visits = sheaf_allocate(body->count, sizeof *visits);
    body->all.nodes = sheaf_arena_allocate(&graph->arena, body->count, sizeof *body->all.nodes);
    sheaf_status status = visits && body->all.nodes ? SHEAF_OK : sheaf_no_memory();
    for (size_t i = 0; !status && i < body->count; i++)
        if (!visits[i].begun)
            status = walk(body, visits, &body->vertices[i]);
    sheaf_free(visits);
    return status;
}

static void mark_sources(const tf_body *body, size_t count, const tf_edge *edges, bool *needed) {
    for (size_t i = 0; i < count; i++)
        needed[edges[i].source - body->vertices] = true;
}

sheaf_status sheaf_tf_select(tf_graph *graph, const tf_body *body, size_t count,
                             const tf_edge *roots, tf_schedule *out) {
    bool *needed = sheaf_arena_allocate(&graph->arena, body->count, sizeof *needed);
    tf_vertex **end = sheaf_arena_allocate(&graph->arena, body->all.count, sizeof *end);
    if (!needed || !end)
        return sheaf_no_memory();
    *out = (tf_schedule){.nodes = end + body->all.count};
    mark_sources(body, count, roots, needed);
    for (size_t i = body->all.count; i-- > 0;) {
        tf_vertex *node = body->all.nodes[i];
        if (!needed[node - body->vertices])
            continue;
        mark_sources(body, node->edge_count, node->edges, needed);
        *--out->nodes = node;
        out->count++;
    }
    return SHEAF_OK;
}

sheaf_status sheaf_tf_fetch(tf_graph *graph, size_t count, const char *const *names,
                            tf_edge **edges, tf_schedule *out) {
    if (!(*edges = sheaf_arena_allocate(&graph->arena, count, sizeof **edges)))
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(sheaf_tf_edge_named(graph, &graph->main, names[i], *edges + i));
    return sheaf_tf_select(graph, &graph->main, count, *edges, out);
}
