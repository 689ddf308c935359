#include "executors/losses.h"

#include <pthread.h>
#include <string.h>

#include "base/vector.h"

typedef struct loss {
    size_t client;
    sheaf_status error;
} loss;

struct sheaf_losses {
    pthread_mutex_t lock;
    SHEAF_VECTOR(loss) sorted; /* they come nearly in order, so inserting moves few */
};

static void destroy_losses(void *object) {
    sheaf_losses *losses = object;
    for (size_t i = 0; i < losses->sorted.count; i++)
        sheaf_release(losses->sorted.items[i].error);
    sheaf_free(losses->sorted.items);
}

sheaf_losses *sheaf_losses_create(void) {
    sheaf_losses *losses = sheaf_object_create(sizeof *losses, destroy_losses);
    if (losses)
        pthread_mutex_init(&losses->lock, NULL);
    return losses;
}

static size_t count_below(const sheaf_losses *losses, size_t client) {
    size_t low = 0, high = losses->sorted.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (losses->sorted.items[middle].client < client)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static sheaf_status insert(sheaf_losses *losses, size_t client, sheaf_status error, size_t limit) {
    if (losses->sorted.count == limit)
        return sheaf_annotate(sheaf_retain(error), "more clients failed than the %zu allowed",
                              limit);
    SHEAF_TRY(SHEAF_RESERVE(&losses->sorted, 1));
    size_t place = count_below(losses, client + 1);
    loss *slot = &losses->sorted.items[place];
    memmove(slot + 1, slot, (losses->sorted.count++ - place) * sizeof *slot);
    *slot = (loss){client, sheaf_retain(error)};
    return SHEAF_OK;
}

sheaf_status sheaf_losses_add(sheaf_losses *losses, size_t client, sheaf_status error,
                              size_t limit) {
    pthread_mutex_lock(&losses->lock);
    sheaf_status status = insert(losses, client, error, limit);
    pthread_mutex_unlock(&losses->lock);
    return status;
}

size_t sheaf_losses_among(sheaf_losses *losses, size_t first, size_t count) {
    if (!losses)
        return 0;
    pthread_mutex_lock(&losses->lock);
    size_t found = count_below(losses, first + count) - count_below(losses, first);
    pthread_mutex_unlock(&losses->lock);
    return found;
}

bool sheaf_losses_at(sheaf_losses *losses, size_t index, size_t *client, sheaf_status *error) {
    if (!losses)
        return false;
    pthread_mutex_lock(&losses->lock);
    bool found = index < losses->sorted.count;
    if (found) {
        *client = losses->sorted.items[index].client;
        *error = losses->sorted.items[index].error;
    }
    pthread_mutex_unlock(&losses->lock);
    return found;
}
