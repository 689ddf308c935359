/* Computes a rank's place in the binomial tree, and writes its stack file. */
#include "transports/mpi/links.h"

#include <stdio.h>
#include <string.h>

sheaf_tree sheaf_tree_at(int rank, int ranks) {
    int reach = rank ? rank & -rank : ranks;
    sheaf_tree tree = {rank, ranks, .parent = rank - reach};
    for (int64_t step = 1; step < reach && rank + step < ranks; step *= 2)
        tree.branches[tree.count++] = rank + (int)step;
    return tree;
}

static bool has_clients(const json_t *entry) {
    const char *name =
        json_string_value(json_is_object(entry) ? json_object_get(entry, "executor") : entry);
    return name && (!strcmp(name, "federating") || !strcmp(name, "composing"));
}

/* Takes `list`. Like jansson, it fails if any part is NULL. */
static bool adopt(json_t *entry, int rank, int ranks, json_t *list) {
    char name[48];
    if (ranks == 1)
        snprintf(name, sizeof name, "rank %d", rank);
    else
        snprintf(name, sizeof name, "ranks %d to %d", rank, rank + ranks - 1);
    return !json_object_set_new(json_object_get(entry, "children"), name, list) &&
           !json_array_append_new(json_object_get(entry, "shares"), json_integer(ranks));
}

static json_t *compose(const sheaf_tree *tree, json_t *entries) {
    json_auto_t *entry =
        json_pack("{s:s, s:{}, s:[]}", "executor", "composing", "children", "shares");
    bool fits = adopt(entry, tree->rank, 1, json_incref(entries));
    for (size_t i = 0; fits && i < tree->count; i++) {
        int branch = tree->branches[i], full = branch - tree->rank, left = tree->ranks - branch;
        fits = adopt(entry, branch, full < left ? full : left,
                     json_pack("[{s:s, s:i}]", "executor", "rank", "number", branch));
    }
    return fits ? json_incref(entry) : NULL;
}

/* The `composing` takes the place of the executor that would have had all the clients. */
json_t *sheaf_tree_stack(const sheaf_tree *tree, json_t *entries) {
    size_t place = 0;
    while (place < json_array_size(entries) && !has_clients(json_array_get(entries, place)))
        place++;
    json_auto_t *list = json_copy(entries), *own = json_copy(entries);
    bool fits = list && own;
    for (size_t i = 0; fits && i < place; i++)
        json_array_remove(own, 0);
    if (fits && json_array_size(own))
        fits = tree->count
                   ? !json_array_insert_new(own, 0, json_string(SHEAF_BUSY_MARKER_EXECUTOR)) &&
                         !json_array_set_new(list, place, compose(tree, own))
                   : !json_array_insert_new(list, place, json_string(SHEAF_BUSY_MARKER_EXECUTOR));
    return fits ? json_pack("{s:O}", "stack", list) : NULL;
}
