/* A sorted record of the clients that a call went on without. */
#include "executors/runtime/client_failures.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/vector.h"

typedef struct failure {
    size_t client;
    sheaf_status error;
} failure;

typedef struct lost_child {
    char *name;
    sheaf_status error;
} lost_child;

struct sheaf_client_failures {
    sheaf_client_failures *whole; /* or NULL */
    size_t first, limit;
    sheaf_rows *positions; /* NULL if clients have the same numbers in `whole` */

    pthread_mutex_t lock; /* for the rest */
    SHEAF_VECTOR(failure) sorted;
    SHEAF_VECTOR(lost_child) children;
    size_t failed, abandoned;
};

static void destroy_client_failures(void *object) {
    sheaf_client_failures *failures = object;
    for (size_t i = 0; i < failures->sorted.count; i++)
        sheaf_release(failures->sorted.items[i].error);
    for (size_t i = 0; i < failures->children.count; i++) {
        sheaf_release(failures->children.items[i].name);
        sheaf_release(failures->children.items[i].error);
    }
    sheaf_free(failures->sorted.items);
    sheaf_free(failures->children.items);
    sheaf_release(failures->positions);
    sheaf_release(failures->whole);
}

sheaf_client_failures *sheaf_client_failures_create(sheaf_client_failures *whole, size_t limit) {
    sheaf_client_failures *failures =
        sheaf_object_create(sizeof *failures, destroy_client_failures);
    if (failures)
        *failures = (sheaf_client_failures){sheaf_retain(whole), .limit = limit,
                                            .lock = PTHREAD_MUTEX_INITIALIZER};
    return failures;
}

static size_t number_in_whole(const sheaf_client_failures *failures, size_t client) {
    return failures->positions ? failures->first + failures->positions->numbers[client] : client;
}

/* How many of the first `high` failures come before `client`. */
static size_t count_below(const sheaf_client_failures *failures, size_t high, size_t client) {
    size_t low = 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (failures->sorted.items[middle].client < client)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static sheaf_status error_of(const sheaf_client_failures *failures, size_t high, size_t client) {
    size_t place = count_below(failures, high, client);
    bool found = place < high && failures->sorted.items[place].client == client;
    return found ? failures->sorted.items[place].error : SHEAF_OK;
}

static sheaf_status inherit(sheaf_client_failures *part) {
    const sheaf_client_failures *whole = part->whole;
    for (size_t i = 0; whole->sorted.count && i < part->positions->count; i++) {
        sheaf_status error = error_of(whole, whole->sorted.count, number_in_whole(part, i));
        if (error)
            SHEAF_TRY(SHEAF_PUSH(&part->sorted, ((failure){i, sheaf_retain(error)})));
    }
    return SHEAF_OK;
}

sheaf_status sheaf_client_failures_part(sheaf_client_failures *whole, size_t first,
                                        const sheaf_rows *positions, sheaf_client_failures **out) {
    SHEAF_SCOPED sheaf_client_failures *part = sheaf_client_failures_create(whole, SIZE_MAX);
    if (!part)
        return sheaf_no_memory();
    part->first = first;
    part->positions = sheaf_retain(positions);
    pthread_mutex_lock(&whole->lock);
    sheaf_status status = inherit(part);
    pthread_mutex_unlock(&whole->lock);
    if (!status)
        *out = SHEAF_TAKE(part);
    return status;
}

/* Failures come nearly in order, so inserting moves few. */
static sheaf_status insert(sheaf_client_failures *failures, size_t client, sheaf_status error) {
    if (failures->failed == failures->limit)
        return sheaf_annotate_safe(sheaf_retain(error), "more clients failed than the %zu allowed",
                                   failures->limit);
    SHEAF_TRY(SHEAF_RESERVE(&failures->sorted, 1));
    size_t place = count_below(failures, failures->sorted.count, client + 1);
    failure *slot = &failures->sorted.items[place];
    memmove(slot + 1, slot, (failures->sorted.count++ - place) * sizeof *slot);
    *slot = (failure){client, sheaf_retain(error)};
    failures->failed++;
    return SHEAF_OK;
}

sheaf_status sheaf_client_failures_add(sheaf_client_failures *failures, size_t client,
                                       sheaf_status error) {
    for (; failures; client = number_in_whole(failures, client), failures = failures->whole) {
        pthread_mutex_lock(&failures->lock);
        sheaf_status status = insert(failures, client, error);
        pthread_mutex_unlock(&failures->lock);
        SHEAF_TRY(status);
    }
    return SHEAF_OK;
}

static sheaf_status name_child(sheaf_client_failures *failures, const char *name,
                               sheaf_status error) {
    for (size_t i = 0; i < failures->children.count; i++)
        if (!strcmp(failures->children.items[i].name, name))
            return SHEAF_OK;
    return SHEAF_PUSH(&failures->children, ((lost_child){sheaf_retain(name), sheaf_retain(error)}));
}

static int compare_clients(const void *a, const void *b) {
    size_t x = ((const failure *)a)->client, y = ((const failure *)b)->client;
    return (x > y) - (x < y);
}

static sheaf_status insert_all(sheaf_client_failures *failures, const sheaf_rows *clients,
                               const char *child, sheaf_status error) {
    SHEAF_TRY(child ? name_child(failures, child, error) : SHEAF_OK);
    SHEAF_TRY(SHEAF_RESERVE(&failures->sorted, clients->count));
    size_t before = failures->sorted.count;
    for (size_t i = 0; i < clients->count; i++)
        if (!error_of(failures, before, clients->numbers[i]))
            failures->sorted.items[failures->sorted.count++] =
                (failure){clients->numbers[i], sheaf_retain(error)};
    failures->abandoned += failures->sorted.count - before;
    failure *all = failures->sorted.items;
    if (before && failures->sorted.count > before && all[before].client < all[before - 1].client)
        qsort(all, failures->sorted.count, sizeof *all, compare_clients);
    return SHEAF_OK;
}

sheaf_status sheaf_client_failures_abandon(sheaf_client_failures *failures, size_t first,
                                           size_t count, const char *child, sheaf_status error) {
    SHEAF_SCOPED sheaf_rows *clients = sheaf_rows_create(count);
    if (!clients)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        clients->numbers[i] += first;
    for (; failures; failures = failures->whole) {
        pthread_mutex_lock(&failures->lock);
        sheaf_status status = insert_all(failures, clients, child, error);
        pthread_mutex_unlock(&failures->lock);
        SHEAF_TRY(status);
        for (size_t i = 0; i < count; i++)
            clients->numbers[i] = number_in_whole(failures, clients->numbers[i]);
    }
    return SHEAF_OK;
}

size_t sheaf_client_failures_among(sheaf_client_failures *failures, size_t first, size_t count) {
    if (!failures)
        return 0;
    pthread_mutex_lock(&failures->lock);
    size_t all = failures->sorted.count;
    size_t found = count_below(failures, all, first + count) - count_below(failures, all, first);
    pthread_mutex_unlock(&failures->lock);
    return found;
}

size_t sheaf_client_failures_abandoned(sheaf_client_failures *failures) {
    if (!failures)
        return 0;
    pthread_mutex_lock(&failures->lock);
    size_t abandoned = failures->abandoned;
    pthread_mutex_unlock(&failures->lock);
    return abandoned;
}

bool sheaf_client_failures_at(sheaf_client_failures *failures, size_t index, size_t *client,
                              sheaf_status *error) {
    if (!failures)
        return false;
    pthread_mutex_lock(&failures->lock);
    bool found = index < failures->sorted.count;
    if (found) {
        *client = failures->sorted.items[index].client;
        *error = failures->sorted.items[index].error;
    }
    pthread_mutex_unlock(&failures->lock);
    return found;
}

bool sheaf_client_failures_child(sheaf_client_failures *failures, size_t index, const char **name,
                                 sheaf_status *error) {
    if (!failures)
        return false;
    pthread_mutex_lock(&failures->lock);
    bool found = index < failures->children.count;
    if (found) {
        *name = failures->children.items[index].name;
        *error = failures->children.items[index].error;
    }
    pthread_mutex_unlock(&failures->lock);
    return found;
}
