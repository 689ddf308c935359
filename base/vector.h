/* A growing array of any type. It starts as {0}, and ends with sheaf_free(vector.items). */
#ifndef SHEAF_BASE_VECTOR_H
#define SHEAF_BASE_VECTOR_H

#include "base/status.h"

#define SHEAF_VECTOR(type)                                                                         \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t count, capacity;                                                                    \
    }

/* Makes room for `wanted` items in all. `items` points to the array's pointer. */
SHEAF_MUST_USE bool sheaf_vector_grow(void *items, size_t *capacity, size_t wanted, size_t size);

#define SHEAF_HAS_ROOM(vector, more)                                                               \
    ((vector)->count + (more) <= (vector)->capacity ||                                             \
     sheaf_vector_grow(&(vector)->items, &(vector)->capacity, (vector)->count + (more),            \
                       sizeof *(vector)->items))

/* These yield a status, and evaluate `vector` more than once. */
#define SHEAF_RESERVE(vector, more) (SHEAF_HAS_ROOM(vector, more) ? SHEAF_OK : sheaf_no_memory())
#define SHEAF_PUSH(vector, item)                                                                   \
    (SHEAF_HAS_ROOM(vector, 1)                                                                     \
         ? ((vector)->items[(vector)->count] = (item), (vector)->count++, SHEAF_OK)                \
         : sheaf_no_memory())

#endif
