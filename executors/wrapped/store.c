#include "executors/wrapped/store.h"

#include <pthread.h>
#include <string.h>

struct sheaf_store {
    pthread_mutex_t lock; /* guards the cells' two containers */
    SHEAF_VECTOR(sheaf_cell *) cells;
    sheaf_index by_name;
    _Atomic(sheaf_future *) last_turn;
    atomic_size_t turns; /* that have not finished */
};

static void destroy_store(void *object) {
    sheaf_store *store = object;
    for (size_t i = 0; i < store->cells.count; i++)
        sheaf_release(store->cells.items[i]);
    sheaf_free(store->cells.items);
    sheaf_index_clear(&store->by_name);
    sheaf_release(atomic_load(&store->last_turn));
    pthread_mutex_destroy(&store->lock);
}

sheaf_status sheaf_store_create(sheaf_store **out) {
    sheaf_store *store = sheaf_object_create(sizeof *store, destroy_store);
    if (!store)
        return sheaf_no_memory();
    pthread_mutex_init(&store->lock, NULL);
    *out = store;
    return SHEAF_OK;
}

static void destroy_cell(void *object) {
    sheaf_cell *cell = object;
    sheaf_release(cell->type);
    sheaf_release(cell->value);
    sheaf_release(cell->failure);
}

static bool has_name(const void *cell, const void *name) {
    return !strcmp(((const sheaf_cell *)cell)->name, name);
}

static sheaf_status find_cell(const sheaf_store *store, const sheaf_variable *variable,
                              void **out) {
    const sheaf_cell *cell = sheaf_index_find(&store->by_name, sheaf_hash_name(variable->name),
                                              has_name, variable->name);
    *out = sheaf_retain(cell);
    return cell ? sheaf_variable_matches(variable, cell->kind, cell->type) : SHEAF_OK;
}

static sheaf_status add_cell(sheaf_store *store, const sheaf_variable *variable, void **out) {
    size_t size = strlen(variable->name) + 1;
    sheaf_cell *cell = *out = sheaf_object_create(sizeof *cell + size, destroy_cell);
    if (!cell)
        return sheaf_no_memory();
    cell->kind = variable->kind;
    cell->type = sheaf_retain(sheaf_variable_type(variable));
    cell->failure = sheaf_no_memory(); /* nothing else keeps its initializer from being tried */
    memcpy(cell->name, variable->name, size);
    SHEAF_TRY(SHEAF_PUSH(&store->cells, sheaf_retain(cell)));
    return sheaf_index_add(&store->by_name, sheaf_hash_name(cell->name), cell);
}

/* Looks before it adds, so that a function which is refused leaves no names behind. */
static sheaf_status declare(sheaf_store *store, const sheaf_tracer *tracer, sheaf_list *cells) {
    for (size_t i = 0; i < cells->count; i++)
        SHEAF_TRY(find_cell(store, tracer->variables.items[i], &cells->items[i]));
    for (size_t i = 0; i < cells->count; i++)
        if (!cells->items[i])
            SHEAF_TRY(add_cell(store, tracer->variables.items[i], &cells->items[i]));
    return SHEAF_OK;
}

sheaf_status sheaf_store_declare(sheaf_store *store, const sheaf_tracer *tracer, sheaf_list **out) {
    sheaf_list *cells = sheaf_list_create(tracer->variables.count);
    if (!cells)
        return sheaf_no_memory();
    pthread_mutex_lock(&store->lock);
    sheaf_status status = declare(store, tracer, cells);
    pthread_mutex_unlock(&store->lock);
    if (status)
        sheaf_release(cells);
    else
        *out = cells;
    return status;
}

/* Its own future and its own listener, so that nothing can fail once it has a place in line. It
 * listens to the turn before it, and then to its work. */
typedef struct turn {
    sheaf_future future;
    sheaf_listener listener; /* holds a reference to the whole */
    sheaf_store *store;
    sheaf_future *awaited;
    const sheaf_turn_class *methods;
    void *state;
} turn;

static turn *turn_of(sheaf_message *message) {
    return SHEAF_CONTAINER(message, turn, listener);
}

static void finish_turn(sheaf_message *message) {
    turn *self = turn_of(message);
    void *result = NULL;
    sheaf_status status = self->methods->finish(self->state, self->awaited, &result);
    sheaf_release(self->awaited);
    sheaf_release(self->state);
    self->store->turns--;
    sheaf_release(self->store);
    sheaf_future_settle(&self->future, status, result);
    sheaf_release(self);
}

static void start_turn(sheaf_message *message) {
    turn *self = turn_of(message);
    sheaf_release(self->awaited);
    self->awaited = self->methods->start(self->state);
    self->listener = (sheaf_listener){.message.deliver = finish_turn};
    sheaf_future_listen(self->awaited, &self->listener);
}

sheaf_future *sheaf_store_take_turn(sheaf_store *store, const sheaf_turn_class *methods,
                                    void *state) {
    turn *self = state ? (turn *)sheaf_future_create(sizeof *self) : NULL;
    if (!self) {
        sheaf_release(state);
        return sheaf_future_failed(sheaf_no_memory());
    }
    if (store->turns++ >= SHEAF_MAX_TURNS) {
        store->turns--;
        sheaf_release(self);
        return sheaf_future_of(sheaf_fail(SHEAF_BUSY,
                                          "%d uses of these variables are waiting; try again later",
                                          SHEAF_MAX_TURNS),
                               state);
    }
    self->store = sheaf_retain(store);
    self->methods = methods;
    self->state = state;
    self->listener.message.deliver = start_turn;
    sheaf_retain(self);
    self->awaited = atomic_exchange(&store->last_turn, sheaf_retain(self));
    if (self->awaited)
        sheaf_future_listen(self->awaited, &self->listener);
    else
        start_turn(&self->listener.message);
    return &self->future;
}
