/* Memory for many small things that all end together. */
#ifndef SHEAF_BASE_ARENA_H
#define SHEAF_BASE_ARENA_H

#include "base/vector.h"

/* Starts as {0}. */
typedef struct sheaf_arena {
    struct sheaf_arena_block *blocks;
    size_t room; /* left in the newest block */
    SHEAF_VECTOR(const void *) held;
} sheaf_arena;

/* Zeroed memory, or NULL if there is none. */
void *sheaf_arena_allocate(sheaf_arena *arena, size_t count, size_t size);

/* Takes the caller's reference to `object`, even on failure, and releases it with the arena. */
SHEAF_MUST_USE sheaf_status sheaf_arena_hold(sheaf_arena *arena, const void *object);

void sheaf_arena_clear(sheaf_arena *arena);

#endif
