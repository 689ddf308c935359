#include "importers/tff/locals.h"

#include <string.h>

#include "computations/scope.h"

enum {
    PASSED_PER_STEP = 8 /* passing this many blocks or hidden names is one of the builder's steps */
};

struct sheaf_local {
    const char *name;
    const void *meaning;
    const sheaf_local *first, *outer; /* of its block, and the scope around that */
    size_t position;                  /* in the block */
    const sheaf_local *hidden;        /* the block's last before it that has the same name */
    const sheaf_local *newest;        /* of those; kept in the oldest, which is in the index */
};

static uint64_t hash_of(const sheaf_local *local) {
    return sheaf_hash_bytes(sheaf_hash_word(0, (uintptr_t)local->first), local->name,
                            strlen(local->name));
}

static bool is_namesake(const void *item, const void *key) {
    const sheaf_local *a = item, *b = key;
    return a->first == b->first && !strcmp(a->name, b->name);
}

const sheaf_local *sheaf_local_bind(sheaf_builder *builder, sheaf_index *index,
                                    const sheaf_local *scope, bool continues, const char *name,
                                    const void *meaning) {
    sheaf_local *local = sheaf_builder_allocate(builder, 1, sizeof *local);
    if (!local)
        return NULL;
    *local = continues ? (sheaf_local){name, meaning, scope->first, scope->outer,
                                       .position = scope->position + 1}
                       : (sheaf_local){name, meaning, .first = local, .outer = scope};
    sheaf_local *oldest = sheaf_index_find(index, hash_of(local), is_namesake, local);
    if (oldest)
        local->hidden = oldest->newest;
    else
        sheaf_builder_check(builder, sheaf_index_add(index, hash_of(local), oldest = local));
    return oldest->newest = local;
}

const void *sheaf_local_find(sheaf_builder *builder, const sheaf_index *index,
                             const sheaf_local *scope, const char *name) {
    const sheaf_local *found = NULL;
    size_t passed = 0;
    for (; scope && !found; scope = scope->outer, passed++) {
        sheaf_local key = {.name = name, .first = scope->first};
        const sheaf_local *oldest = sheaf_index_find(index, hash_of(&key), is_namesake, &key);
        for (found = oldest ? oldest->newest : NULL; found && found->position > scope->position;
             passed++)
            found = found->hidden;
    }
    sheaf_builder_spend(builder, passed / PASSED_PER_STEP);
    if (!found)
        SHEAF_REFUSE(builder, "the name \"%.200s\" is not defined", name);
    return found ? found->meaning : NULL;
}
