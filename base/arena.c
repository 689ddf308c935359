/* A bump allocator over a list of blocks. */
#include "base/arena.h"

#include <stdalign.h>

enum {
    BLOCK_BYTES = 4096
};

struct sheaf_arena_block {
    struct sheaf_arena_block *next;
    alignas(max_align_t) char bytes[];
};

void *sheaf_arena_allocate(sheaf_arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX)
        return NULL;
    bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (!arena->blocks || bytes > arena->room) {
        size_t room = bytes > BLOCK_BYTES ? bytes : BLOCK_BYTES;
        struct sheaf_arena_block *block = sheaf_allocate(1, sizeof *block + room);
        if (!block)
            return NULL;
        block->next = arena->blocks;
        arena->blocks = block;
        arena->room = room;
    }
    arena->room -= bytes;
    return arena->blocks->bytes + arena->room;
}

sheaf_status sheaf_arena_hold(sheaf_arena *arena, const void *object) {
    sheaf_status status = SHEAF_PUSH(&arena->held, object);
    if (status)
        sheaf_release(object);
    return status;
}

void sheaf_arena_clear(sheaf_arena *arena) {
    for (size_t i = 0; i < arena->held.count; i++)
        sheaf_release(arena->held.items[i]);
    sheaf_free(arena->held.items);
    while (arena->blocks) {
        struct sheaf_arena_block *block = arena->blocks;
        arena->blocks = block->next;
        sheaf_free(block);
    }
    *arena = (sheaf_arena){0};
}
