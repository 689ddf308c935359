/* Objects by number, which it retains. Adding is quickest when the numbers rise. */
#ifndef SHEAF_TRANSPORTS_SERVICE_ID_MAP_H
#define SHEAF_TRANSPORTS_SERVICE_ID_MAP_H

#include "base/vector.h"

typedef struct sheaf_id_entry {
    uint64_t number;
    void *object;
} sheaf_id_entry;

/* Starts as {0}, and ends with sheaf_id_map_clear. In order of number. */
typedef SHEAF_VECTOR(sheaf_id_entry) sheaf_id_map;

void *sheaf_id_map_find(const sheaf_id_map *map, uint64_t number); /* borrowed; or NULL */

/* In place of what had the number. */
SHEAF_MUST_USE sheaf_status sheaf_id_map_put(sheaf_id_map *map, uint64_t number,
                                             const void *object);

/* Whether it was there. */
bool sheaf_id_map_remove(sheaf_id_map *map, uint64_t number);

void sheaf_id_map_clear(sheaf_id_map *map);

#endif
