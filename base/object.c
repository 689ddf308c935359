/* Reference counting, and lists of objects. */
#include "base/object.h"

#include <string.h>

void *sheaf_allocate(size_t count, size_t size) {
    void *block = sheaf_reallocate(NULL, count, size);
    return block ? memset(block, 0, count * size) : NULL;
}

void *sheaf_object_create_raw(size_t size, sheaf_destructor destroy) {
    if (size > PTRDIFF_MAX)
        return NULL;
    sheaf_object_header *header = sheaf_reallocate(NULL, 1, sizeof *header + size);
    if (!header)
        return NULL;
    atomic_init(&header->references, 1);
    header->destroy = destroy;
    return header + 1;
}

void *sheaf_object_create(size_t size, sheaf_destructor destroy) {
    void *object = sheaf_object_create_raw(size, destroy);
    return object ? memset(object, 0, size) : NULL;
}

void *sheaf_retain(const void *object) {
    if (!object)
        return NULL;
    atomic_size_t *references = &sheaf_header_of(object)->references;
    if (atomic_load_explicit(references, memory_order_relaxed))
        atomic_fetch_add_explicit(references, 1, memory_order_relaxed);
    return (void *)object;
}

/* Destructors release other objects, in chains as long as a user's program. Objects that die while
 * a destructor runs wait here, so the stack stays flat. It is empty between calls into Sheaf. */
static _Thread_local struct {
    sheaf_object_header *waiting;
    bool is_draining;
} deferred;

static void destroy_iteratively(sheaf_object_header *header) {
    header->next_dead = deferred.waiting;
    deferred.waiting = header;
    if (deferred.is_draining)
        return;
    deferred.is_draining = true;
    while ((header = deferred.waiting)) {
        deferred.waiting = header->next_dead;
        header->destroy(header + 1);
        sheaf_free(header);
    }
    deferred.is_draining = false;
}

void sheaf_release(const void *object) {
    if (!object)
        return;
    sheaf_object_header *header = sheaf_header_of(object);
    size_t references = atomic_load_explicit(&header->references, memory_order_acquire);
    /* Nobody can race with a sole owner, which spares most objects the locked instruction. */
    if (references > 1)
        references = atomic_fetch_sub_explicit(&header->references, 1, memory_order_acq_rel);
    if (references != 1)
        return;
    if (header->destroy)
        destroy_iteratively(header);
    else
        sheaf_free(header);
}

static void destroy_list(void *object) {
    sheaf_list *list = object;
    for (size_t i = 0; i < list->count; i++)
        sheaf_release(list->items[i]);
}

sheaf_list *sheaf_list_create(size_t count) {
    if (count > PTRDIFF_MAX / sizeof(void *))
        return NULL;
    sheaf_list *list = sheaf_object_create(sizeof *list + count * sizeof(void *), destroy_list);
    if (list)
        list->count = count;
    return list;
}

size_t sheaf_list_count(const sheaf_list *list) {
    return list->count;
}

void *sheaf_list_item(const sheaf_list *list, size_t index) {
    return index < list->count ? list->items[index] : NULL;
}
