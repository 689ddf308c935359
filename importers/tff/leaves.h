/* The first pass over a computation's message. It imports the graphs, and finds everything that is
 * not supported, so that one error can list it. */
#ifndef SHEAF_IMPORTERS_TFF_LEAVES_H
#define SHEAF_IMPORTERS_TFF_LEAVES_H

#include "base/index.h"
#include "importers/tff/convert.h"

/* Starts as {.library = ...}, and ends with sheaf_leaves_clear. */
typedef struct sheaf_leaves {
    const sheaf_library *library;
    sheaf_arena arena;
    sheaf_index by_address;
    sheaf_unsupported_list unsupported;
    size_t graph_count;
} sheaf_leaves;

/* `message` may be NULL. */
SHEAF_MUST_USE sheaf_status sheaf_leaves_collect(sheaf_leaves *leaves,
                                                 const Sheaf__Computation *message);

/* What a message that is a graph, or has Sheaf's own form, stands for; and else NULL. */
const sheaf_computation *sheaf_leaves_find(const sheaf_leaves *leaves,
                                           const Sheaf__Computation *message);

void sheaf_leaves_clear(sheaf_leaves *leaves);

#endif
