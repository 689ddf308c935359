/* Allocation, and the counted objects that are built on it. */
#ifndef SHEAF_BASE_OBJECT_H
#define SHEAF_BASE_OBJECT_H

#include <stdatomic.h>
#include <string.h>

#include "sheaf/base.h"

#define SHEAF_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Plain memory with a single owner. All of Sheaf's memory comes from sheaf_reallocate, which sits
 * in a file of its own so that tests can make it fail. Each returns NULL if there is no memory,
 * and never for a count of zero. */
void *sheaf_reallocate(void *block, size_t count, size_t size);
void *sheaf_allocate(size_t count, size_t size); /* zeroed */
void sheaf_free(void *block);

/* Marks a local that is cleaned up wherever its scope ends. It needs an initial value.
 *
 *     SHEAF_SCOPED sheaf_type *type = NULL;                       an object, which is released
 *     SHEAF_SCOPED_MEMORY size_t *counts = sheaf_allocate(...);   plain memory, which is freed
 *     SHEAF_SCOPED_WITH(sheaf_arena_clear) sheaf_arena arena = {0};
 *     *out = SHEAF_TAKE(type);                                    hands it over, and leaves NULL */
#define SHEAF_SCOPED_WITH(clear) __attribute__((cleanup(clear), unused))
#define SHEAF_SCOPED SHEAF_SCOPED_WITH(sheaf_release_local)
#define SHEAF_SCOPED_MEMORY SHEAF_SCOPED_WITH(sheaf_free_local)
#define SHEAF_TAKE(local) ((__typeof__(local))sheaf_take_local(&(local)))

/* `local` points to a pointer of any type. */
static inline void *sheaf_take_local(void *local) {
    void *taken, *none = NULL;
    memcpy(&taken, local, sizeof taken);
    memcpy(local, &none, sizeof none);
    return taken;
}

static inline void sheaf_release_local(void *local) {
    sheaf_release(sheaf_take_local(local));
}

static inline void sheaf_free_local(void *local) {
    sheaf_free(sheaf_take_local(local));
}

/* Stands just before each object. A count of zero marks a constant, which is never freed. */
typedef struct sheaf_object_header {
    union {
        atomic_size_t references;
        struct sheaf_object_header *next_dead;
    };
    sheaf_destructor destroy;
} sheaf_object_header;

/* sheaf_object_create without the zeroing. */
void *sheaf_object_create_raw(size_t size, sheaf_destructor destroy);

static inline sheaf_object_header *sheaf_header_of(const void *object) {
    return (sheaf_object_header *)object - 1;
}

/* Whether the caller holds the only reference, and so may change the object unseen. */
static inline bool sheaf_object_is_unique(const void *object) {
    return atomic_load_explicit(&sheaf_header_of(object)->references, memory_order_acquire) == 1;
}

/* Starts fetching the count of an object that will soon be retained, and which another core may
 * have changed last. A fetch for reading would leave the line with that core too. */
static inline void sheaf_object_prefetch(const void *object) {
#ifdef __x86_64__ /* GCC uses this only if told to, though the oldest CPUs just ignore it */
    __asm__("prefetchw %0" : : "m"(*(const char *)sheaf_header_of(object)));
#else
    __builtin_prefetch(sheaf_header_of(object), 1);
#endif
}

/* Its items start as NULL, and are released with it. */
struct sheaf_list {
    size_t count;
    void *items[];
};

sheaf_list *sheaf_list_create(size_t count); /* NULL if there is no memory */

#endif
