/* A list that its members can leave in constant time. Each carries its own link. */
#ifndef SHEAF_ACTORS_RING_H
#define SHEAF_ACTORS_RING_H

#include <stdbool.h>

/* Both the head of a list and a member's link. One that is alone points to itself. */
typedef struct sheaf_ring {
    struct sheaf_ring *next, *previous;
} sheaf_ring;

static inline void sheaf_ring_init(sheaf_ring *ring) {
    ring->next = ring->previous = ring;
}

static inline bool sheaf_ring_is_alone(const sheaf_ring *ring) {
    return ring->next == ring;
}

static inline void sheaf_ring_append(sheaf_ring *head, sheaf_ring *link) {
    *link = (sheaf_ring){head, head->previous};
    head->previous->next = link;
    head->previous = link;
}

/* Does nothing to a link that is alone. */
static inline void sheaf_ring_leave(sheaf_ring *link) {
    link->previous->next = link->next;
    link->next->previous = link->previous;
    sheaf_ring_init(link);
}

#endif
