/* Allocation, and the counted objects that are built on it. */
#ifndef SHEAF_BASE_OBJECT_H
#define SHEAF_BASE_OBJECT_H

#include <stdatomic.h>

#include "sheaf/base.h"

#define SHEAF_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Plain memory with a single owner. All of Sheaf's memory comes from sheaf_reallocate, which sits
 * in a file of its own so that tests can make it fail. Each returns NULL if there is no memory,
 * and never for a count of zero. */
void *sheaf_reallocate(void *block, size_t count, size_t size);
void *sheaf_allocate(size_t count, size_t size); /* zeroed */
void sheaf_free(void *block);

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

/* Its items start as NULL, and are released with it. */
struct sheaf_list {
    size_t count;
    void *items[];
};

sheaf_list *sheaf_list_create(size_t count); /* NULL if there is no memory */

#endif
