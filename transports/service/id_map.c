/* A map from ids to objects, as a sorted array. */
#include "transports/service/id_map.h"

#include <string.h>

/* Sets `place` to where the number is, or else would go. */
static bool locate(const sheaf_id_map *map, uint64_t number, size_t *place) {
    size_t low = 0, high = map->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (map->items[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    *place = low;
    return low < map->count && map->items[low].number == number;
}

void *sheaf_id_map_find(const sheaf_id_map *map, uint64_t number) {
    size_t place;
    return locate(map, number, &place) ? map->items[place].object : NULL;
}

sheaf_status sheaf_id_map_put(sheaf_id_map *map, uint64_t number, const void *object) {
    size_t place;
    void *before = NULL;
    if (locate(map, number, &place)) {
        before = map->items[place].object;
    } else {
        SHEAF_TRY(SHEAF_RESERVE(map, 1));
        sheaf_id_entry *slot = &map->items[place];
        memmove(slot + 1, slot, (map->count++ - place) * sizeof *slot);
    }
    map->items[place] = (sheaf_id_entry){number, sheaf_retain(object)};
    sheaf_release(before);
    return SHEAF_OK;
}

bool sheaf_id_map_remove(sheaf_id_map *map, uint64_t number) {
    size_t place;
    if (!locate(map, number, &place))
        return false;
    sheaf_id_entry *slot = &map->items[place];
    void *object = slot->object;
    memmove(slot, slot + 1, (--map->count - place) * sizeof *slot);
    sheaf_release(object);
    return true;
}

void sheaf_id_map_clear(sheaf_id_map *map) {
    for (size_t i = 0; i < map->count; i++)
        sheaf_release(map->items[i].object);
    sheaf_free(map->items);
    *map = (sheaf_id_map){0};
}
