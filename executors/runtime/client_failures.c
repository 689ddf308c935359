#include "executors/runtime/client_failures.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/vector.h"

typedef struct loss {
    size_t client;
    sheaf_status error;
} loss;

typedef struct lost_child {
    char *name;
    sheaf_status error;
} lost_child;

struct sheaf_losses {
    sheaf_losses *whole; /* or NULL */
    size_t first, limit;
    sheaf_rows *positions; /* NULL if clients have the same numbers in `whole` */

    pthread_mutex_t lock; /* for the rest */
    SHEAF_VECTOR(loss) sorted;
    SHEAF_VECTOR(lost_child) children;
    size_t failed, abandoned;
};

static void destroy_losses(void *object) {
    sheaf_losses *losses = object;
    for (size_t i = 0; i < losses->sorted.count; i++)
        sheaf_release(losses->sorted.items[i].error);
    for (size_t i = 0; i < losses->children.count; i++) {
        sheaf_release(losses->children.items[i].name);
        sheaf_release(losses->children.items[i].error);
    }
    sheaf_free(losses->sorted.items);
    sheaf_free(losses->children.items);
    sheaf_release(losses->positions);
    sheaf_release(losses->whole);
}

sheaf_losses *sheaf_losses_create(sheaf_losses *whole, size_t limit) {
    sheaf_losses *losses = sheaf_object_create(sizeof *losses, destroy_losses);
    if (losses)
        *losses =
            (sheaf_losses){sheaf_retain(whole), .limit = limit, .lock = PTHREAD_MUTEX_INITIALIZER};
    return losses;
}

static size_t number_in_whole(const sheaf_losses *losses, size_t client) {
    return losses->positions ? losses->first + losses->positions->numbers[client] : client;
}

/* How many of the first `high` losses come before `client`. */
static size_t count_below(const sheaf_losses *losses, size_t high, size_t client) {
    size_t low = 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (losses->sorted.items[middle].client < client)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static sheaf_status error_of(const sheaf_losses *losses, size_t high, size_t client) {
    size_t place = count_below(losses, high, client);
    bool found = place < high && losses->sorted.items[place].client == client;
    return found ? losses->sorted.items[place].error : SHEAF_OK;
}

static sheaf_status inherit(sheaf_losses *part) {
    const sheaf_losses *whole = part->whole;
    for (size_t i = 0; whole->sorted.count && i < part->positions->count; i++) {
        sheaf_status error = error_of(whole, whole->sorted.count, number_in_whole(part, i));
        if (error)
            SHEAF_TRY(SHEAF_PUSH(&part->sorted, ((loss){i, sheaf_retain(error)})));
    }
    return SHEAF_OK;
}

sheaf_status sheaf_losses_part(sheaf_losses *whole, size_t first, const sheaf_rows *positions,
                               sheaf_losses **out) {
    sheaf_losses *part = sheaf_losses_create(whole, SIZE_MAX);
    if (!part)
        return sheaf_no_memory();
    part->first = first;
    part->positions = sheaf_retain(positions);
    pthread_mutex_lock(&whole->lock);
    sheaf_status status = inherit(part);
    pthread_mutex_unlock(&whole->lock);
    if (status)
        sheaf_release(part);
    else
        *out = part;
    return status;
}

/* Failures come nearly in order, so inserting moves few. */
static sheaf_status insert(sheaf_losses *losses, size_t client, sheaf_status error) {
    if (losses->failed == losses->limit)
        return sheaf_annotate_safe(sheaf_retain(error), "more clients failed than the %zu allowed",
                                   losses->limit);
    SHEAF_TRY(SHEAF_RESERVE(&losses->sorted, 1));
    size_t place = count_below(losses, losses->sorted.count, client + 1);
    loss *slot = &losses->sorted.items[place];
    memmove(slot + 1, slot, (losses->sorted.count++ - place) * sizeof *slot);
    *slot = (loss){client, sheaf_retain(error)};
    losses->failed++;
    return SHEAF_OK;
}

sheaf_status sheaf_losses_add(sheaf_losses *losses, size_t client, sheaf_status error) {
    for (; losses; client = number_in_whole(losses, client), losses = losses->whole) {
        pthread_mutex_lock(&losses->lock);
        sheaf_status status = insert(losses, client, error);
        pthread_mutex_unlock(&losses->lock);
        SHEAF_TRY(status);
    }
    return SHEAF_OK;
}

static sheaf_status name_child(sheaf_losses *losses, const char *name, sheaf_status error) {
    for (size_t i = 0; i < losses->children.count; i++)
        if (!strcmp(losses->children.items[i].name, name))
            return SHEAF_OK;
    return SHEAF_PUSH(&losses->children, ((lost_child){sheaf_retain(name), sheaf_retain(error)}));
}

static int compare_losses(const void *a, const void *b) {
    size_t x = ((const loss *)a)->client, y = ((const loss *)b)->client;
    return (x > y) - (x < y);
}

static sheaf_status insert_all(sheaf_losses *losses, const sheaf_rows *clients, const char *child,
                               sheaf_status error) {
    SHEAF_TRY(child ? name_child(losses, child, error) : SHEAF_OK);
    SHEAF_TRY(SHEAF_RESERVE(&losses->sorted, clients->count));
    size_t before = losses->sorted.count;
    for (size_t i = 0; i < clients->count; i++)
        if (!error_of(losses, before, clients->numbers[i]))
            losses->sorted.items[losses->sorted.count++] =
                (loss){clients->numbers[i], sheaf_retain(error)};
    losses->abandoned += losses->sorted.count - before;
    loss *all = losses->sorted.items;
    if (before && losses->sorted.count > before && all[before].client < all[before - 1].client)
        qsort(all, losses->sorted.count, sizeof *all, compare_losses);
    return SHEAF_OK;
}

sheaf_status sheaf_losses_abandon(sheaf_losses *losses, size_t first, size_t count,
                                  const char *child, sheaf_status error) {
    sheaf_rows *clients = sheaf_rows_create(count);
    sheaf_status status = clients ? SHEAF_OK : sheaf_no_memory();
    for (size_t i = 0; clients && i < count; i++)
        clients->numbers[i] += first;
    for (; clients && losses && !status; losses = losses->whole) {
        pthread_mutex_lock(&losses->lock);
        status = insert_all(losses, clients, child, error);
        pthread_mutex_unlock(&losses->lock);
        for (size_t i = 0; i < count; i++)
            clients->numbers[i] = number_in_whole(losses, clients->numbers[i]);
    }
    sheaf_release(clients);
    return status;
}

size_t sheaf_losses_among(sheaf_losses *losses, size_t first, size_t count) {
    if (!losses)
        return 0;
    pthread_mutex_lock(&losses->lock);
    size_t all = losses->sorted.count;
    size_t found = count_below(losses, all, first + count) - count_below(losses, all, first);
    pthread_mutex_unlock(&losses->lock);
    return found;
}

size_t sheaf_losses_abandoned(sheaf_losses *losses) {
    if (!losses)
        return 0;
    pthread_mutex_lock(&losses->lock);
    size_t abandoned = losses->abandoned;
    pthread_mutex_unlock(&losses->lock);
    return abandoned;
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

bool sheaf_losses_child(sheaf_losses *losses, size_t index, const char **name,
                        sheaf_status *error) {
    if (!losses)
        return false;
    pthread_mutex_lock(&losses->lock);
    bool found = index < losses->children.count;
    if (found) {
        *name = losses->children.items[index].name;
        *error = losses->children.items[index].error;
    }
    pthread_mutex_unlock(&losses->lock);
    return found;
}
