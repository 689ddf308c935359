#include "transports/service/id_map.h"

#include <string.h>

/* Sets `place` to where the number is, or else would go. */
static bool locate(const sheaf_shelf *shelf, uint64_t number, size_t *place) {
    size_t low = 0, high = shelf->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (shelf->items[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    *place = low;
    return low < shelf->count && shelf->items[low].number == number;
}

void *sheaf_shelf_find(const sheaf_shelf *shelf, uint64_t number) {
    size_t place;
    return locate(shelf, number, &place) ? shelf->items[place].object : NULL;
}

sheaf_status sheaf_shelf_put(sheaf_shelf *shelf, uint64_t number, const void *object) {
    size_t place;
    void *before = NULL;
    if (locate(shelf, number, &place)) {
        before = shelf->items[place].object;
    } else {
        SHEAF_TRY(SHEAF_RESERVE(shelf, 1));
        sheaf_shelved *slot = &shelf->items[place];
        memmove(slot + 1, slot, (shelf->count++ - place) * sizeof *slot);
    }
    shelf->items[place] = (sheaf_shelved){number, sheaf_retain(object)};
    sheaf_release(before);
    return SHEAF_OK;
}

bool sheaf_shelf_remove(sheaf_shelf *shelf, uint64_t number) {
    size_t place;
    if (!locate(shelf, number, &place))
        return false;
    sheaf_shelved *slot = &shelf->items[place];
    void *object = slot->object;
    memmove(slot, slot + 1, (--shelf->count - place) * sizeof *slot);
    sheaf_release(object);
    return true;
}

void sheaf_shelf_clear(sheaf_shelf *shelf) {
    for (size_t i = 0; i < shelf->count; i++)
        sheaf_release(shelf->items[i].object);
    sheaf_free(shelf->items);
    *shelf = (sheaf_shelf){0};
}
