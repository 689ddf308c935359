/* Objects by number, which it retains. Adding is quickest when the numbers rise. */
#ifndef SHEAF_TRANSPORTS_SERVICE_ID_MAP_H
#define SHEAF_TRANSPORTS_SERVICE_ID_MAP_H

#include "base/vector.h"

typedef struct sheaf_shelved {
    uint64_t number;
    void *object;
} sheaf_shelved;

/* Starts as {0}, and ends with sheaf_shelf_clear. In order of number. */
typedef SHEAF_VECTOR(sheaf_shelved) sheaf_shelf;

void *sheaf_shelf_find(const sheaf_shelf *shelf, uint64_t number); /* borrowed; or NULL */

/* In place of what had the number. */
SHEAF_MUST_USE sheaf_status sheaf_shelf_put(sheaf_shelf *shelf, uint64_t number,
                                            const void *object);

/* Whether it was there. */
bool sheaf_shelf_remove(sheaf_shelf *shelf, uint64_t number);

void sheaf_shelf_clear(sheaf_shelf *shelf);

#endif
