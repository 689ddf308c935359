/* Wrapped functions (sheaf/wrapped.h), which have variables. Each is a pure function that takes its
 * variables and returns those that change. Functions can share a store of variables, whose uses run
 * one at a time, in order. */
#include <pthread.h>
#include <string.h>

#include "actors/future.h"
#include "computations/tracing/tracer.h"
#include "sheaf/wrapped.h"
#include "values/containers.h"

/* An object: one variable of a store. Only the turn in progress touches `value` and `failure`. */
typedef struct variable_cell {
    sheaf_trainability kind;
    sheaf_type *type;
    sheaf_value *value;
    sheaf_status failure; /* why there is no value */
    char name[];
} variable_cell;

/* One use of the variables. Both functions run on any thread, and take only a moment. */
typedef struct turn_class {
    sheaf_future *(*start)(void *state);

    /* Is given what `start` led to, once that has settled, and gives the turn's outcome. */
    sheaf_status (*finish)(void *state, const sheaf_future *work, void **result);
} turn_class;

#define MAX_TURNS 65536 /* in line at once; more get SHEAF_BUSY */

/* An object: the variables that some functions share. Any thread may use it. */
typedef struct variable_store {
    pthread_mutex_t lock; /* guards the cells' two containers */
    SHEAF_VECTOR(variable_cell *) cells;
    sheaf_index by_name;
    _Atomic(sheaf_future *) last_turn;
    atomic_size_t turns; /* that have not finished */
} variable_store;

static void destroy_store(void *object) {
    variable_store *store = object;
    for (size_t i = 0; i < store->cells.count; i++)
        sheaf_release(store->cells.items[i]);
    sheaf_free(store->cells.items);
    sheaf_index_clear(&store->by_name);
    sheaf_release(atomic_load(&store->last_turn));
    pthread_mutex_destroy(&store->lock);
}

static void destroy_cell(void *object) {
    variable_cell *cell = object;
    sheaf_release(cell->type);
    sheaf_release(cell->value);
    sheaf_release(cell->failure);
}

static bool has_name(const void *cell, const void *name) {
    return !strcmp(((const variable_cell *)cell)->name, name);
}

static sheaf_status find_cell(const variable_store *store, const sheaf_variable *variable,
                              void **out) {
    const variable_cell *cell = sheaf_index_find(&store->by_name, sheaf_hash_name(variable->name),
                                                 has_name, variable->name);
    *out = sheaf_retain(cell);
    return cell ? sheaf_variable_matches(variable, cell->kind, cell->type) : SHEAF_OK;
}

static sheaf_status add_cell(variable_store *store, const sheaf_variable *variable, void **out) {
    size_t size = strlen(variable->name) + 1;
    variable_cell *cell = *out = sheaf_object_create(sizeof *cell + size, destroy_cell);
    if (!cell)
        return sheaf_no_memory();
    cell->kind = variable->kind;
    cell->type = sheaf_retain(sheaf_variable_type(variable));
    cell->failure = sheaf_no_memory(); /* only that can keep its initializer from running */
    memcpy(cell->name, variable->name, size);
    SHEAF_TRY(SHEAF_PUSH(&store->cells, sheaf_retain(cell)));
    return sheaf_index_add(&store->by_name, sheaf_hash_name(cell->name), cell);
}

/* Looks before it adds, so that a function which is refused leaves no names behind. */
static sheaf_status declare(variable_store *store, const sheaf_tracer *tracer, sheaf_list *cells) {
    for (size_t i = 0; i < cells->count; i++)
        SHEAF_TRY(find_cell(store, tracer->variables.items[i], &cells->items[i]));
    for (size_t i = 0; i < cells->count; i++)
        if (!cells->items[i])
            SHEAF_TRY(add_cell(store, tracer->variables.items[i], &cells->items[i]));
    return SHEAF_OK;
}

/* The list of the cells for a tracer's variables. Those that are new have no value. */
static sheaf_status declare_cells(variable_store *store, const sheaf_tracer *tracer,
                                  sheaf_list **out) {
    SHEAF_SCOPED sheaf_list *cells = sheaf_list_create(tracer->variables.count);
    if (!cells)
        return sheaf_no_memory();
    pthread_mutex_lock(&store->lock);
    sheaf_status status = declare(store, tracer, cells);
    pthread_mutex_unlock(&store->lock);
    if (!status)
        *out = SHEAF_TAKE(cells);
    return status;
}

/* A queued use of the store. It is its own future and listener, so nothing can fail once it is
 * queued. It listens to the turn before it, and then to its work. */
typedef struct turn {
    sheaf_future future;
    sheaf_listener listener; /* holds a reference to the whole */
    variable_store *store;
    sheaf_future *awaited;
    const turn_class *methods;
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

/* Starts when every earlier turn has finished. Takes `state`, where NULL is an object that there
 * was no memory for. */
static sheaf_future *take_turn(variable_store *store, const turn_class *methods, void *state) {
    turn *self = state ? (turn *)sheaf_future_create(sizeof *self) : NULL;
    if (!self)
        return sheaf_future_of(sheaf_no_memory(), state);
    if (store->turns++ >= MAX_TURNS) {
        store->turns--;
        sheaf_release(self);
        return sheaf_future_of(sheaf_fail(SHEAF_BUSY,
                                          "%d uses of these variables are waiting; try again later",
                                          MAX_TURNS),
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

struct sheaf_wrapped {
    sheaf_executor *stack;
    variable_store *store;
    sheaf_tracer *tracer;
    sheaf_list *cells; /* one for each of the tracer's variables */
    sheaf_handle *lifted;
    sheaf_type *type;
};

static void destroy_wrapped(void *object) {
    sheaf_wrapped *function = object;
    sheaf_release(function->type);
    sheaf_release(function->lifted);
    sheaf_release(function->cells);
    sheaf_release(function->tracer);
    sheaf_release(function->store);
    sheaf_release(function->stack);
}

/* An object: the state of a turn. Each kind of turn uses some of it. */
typedef struct request {
    sheaf_wrapped *function;
    sheaf_context *context;
    sheaf_value *value;
    sheaf_computation *initializer;
    variable_cell *cell; /* borrowed from the function */
} request;

static void destroy_request(void *object) {
    request *self = object;
    sheaf_release(self->initializer);
    sheaf_release(self->value);
    sheaf_release(self->context);
    sheaf_release(self->function);
}

static sheaf_future *enqueue(const sheaf_wrapped *function, const turn_class *methods,
                             request draft) {
    request *self = sheaf_object_create(sizeof *self, destroy_request);
    if (self)
        *self = (request){sheaf_retain(function), sheaf_retain(draft.context),
                          sheaf_retain(draft.value), sheaf_retain(draft.initializer), draft.cell};
    return take_turn(function->store, methods, self);
}

static variable_cell *cell_named(const sheaf_wrapped *function, const char *name) {
    const sheaf_variable *variable = name ? sheaf_variable_named(function->tracer, name) : NULL;
    return variable ? function->cells->items[variable->index] : NULL;
}

static sheaf_status read_cell(const variable_cell *cell, sheaf_value **out) {
    if (!cell->value)
        return sheaf_annotate(sheaf_retain(cell->failure), "variable \"%s\" was not initialized",
                              cell->name);
    *out = sheaf_retain(cell->value);
    return SHEAF_OK;
}

static void write_cell(variable_cell *cell, const sheaf_value *value) {
    sheaf_value *old = cell->value;
    cell->value = sheaf_retain(value);
    sheaf_release(old);
}

static sheaf_future *start_initializing(void *state) {
    const request *self = state;
    const sheaf_list *cells = self->function->cells;
    for (size_t i = 0; i < cells->count; i++)
        if (!((const variable_cell *)cells->items[i])->value)
            return sheaf_executor_run(self->function->stack, NULL, self->initializer, NULL);
    return sheaf_future_ready(NULL);
}

static sheaf_status finish_initializing(void *state, const sheaf_future *work, void **result) {
    (void)result;
    const sheaf_list *cells = ((const request *)state)->function->cells;
    for (size_t i = 0; i < cells->count; i++) {
        variable_cell *cell = cells->items[i];
        if (cell->value)
            continue;
        sheaf_release(cell->failure);
        cell->failure = sheaf_retain(work->error);
        if (!work->error)
            write_cell(cell, sheaf_value_item(work->result, i));
    }
    return SHEAF_OK;
}

static sheaf_status embed(sheaf_wrapped *function, const sheaf_pruning *pruning) {
    SHEAF_SCOPED sheaf_computation *lifted = NULL;
    SHEAF_SCOPED sheaf_value *value = NULL;
    SHEAF_TRY(sheaf_tracer_lift(function->tracer, pruning, &lifted));
    SHEAF_TRY(sheaf_value_function(lifted, &value));
    SHEAF_TRY(sheaf_executor_create_value(function->stack, NULL, value, NULL, &function->lifted));
    const sheaf_type *type = sheaf_handle_type(function->lifted), *given = type->function.parameter;
    return sheaf_type_function(given->fields.count > 1 ? given->fields.types[1] : NULL,
                               type->function.result->fields.types[1], &function->type);
}

static sheaf_status declare_variables(sheaf_wrapped *function) {
    static const turn_class initializing = {start_initializing, finish_initializing};
    SHEAF_SCOPED sheaf_computation *initializer = NULL;
    SHEAF_TRY(sheaf_tracer_initializer(function->tracer, &initializer));
    SHEAF_TRY(declare_cells(function->store, function->tracer, &function->cells));
    /* The turn itself always succeeds, so an error means that it was never queued. */
    SHEAF_SCOPED sheaf_future *queued =
        enqueue(function, &initializing, (request){.initializer = initializer});
    return sheaf_future_is_settled(queued) ? sheaf_future_outcome(queued, NULL) : SHEAF_OK;
}

/* `draft` has a stack, a store and a tracer, and the cells unless they are yet to be declared. */
static sheaf_status create(sheaf_wrapped draft, const sheaf_pruning *pruning, sheaf_wrapped **out) {
    SHEAF_SCOPED sheaf_wrapped *function = sheaf_object_create(sizeof *function, destroy_wrapped);
    if (!function)
        return sheaf_no_memory();
    *function = (sheaf_wrapped){sheaf_retain(draft.stack), sheaf_retain(draft.store),
                                sheaf_retain(draft.tracer), .cells = sheaf_retain(draft.cells)};
    SHEAF_TRY(embed(function, pruning));
    if (!function->cells)
        SHEAF_TRY(declare_variables(function));
    *out = SHEAF_TAKE(function);
    return SHEAF_OK;
}

sheaf_status sheaf_wrapped_trace_sharing(const sheaf_wrapped *other, const sheaf_type *parameter,
                                         sheaf_trace_body body, void *user_data,
                                         sheaf_wrapped **out) {
    SHEAF_SCOPED sheaf_tracer *tracer = NULL;
    SHEAF_TRY(sheaf_tracer_run(parameter, body, user_data, &tracer));
    return create((sheaf_wrapped){other->stack, other->store, .tracer = tracer}, NULL, out);
}

sheaf_status sheaf_wrapped_trace(sheaf_executor *stack, const sheaf_type *parameter,
                                 sheaf_trace_body body, void *user_data, sheaf_wrapped **out) {
    SHEAF_SCOPED variable_store *store = sheaf_object_create(sizeof *store, destroy_store);
    if (!store)
        return sheaf_no_memory();
    pthread_mutex_init(&store->lock, NULL);
    sheaf_wrapped empty = {.stack = stack, .store = store};
    return sheaf_wrapped_trace_sharing(&empty, parameter, body, user_data, out);
}

sheaf_status sheaf_wrapped_prune(const sheaf_wrapped *function, size_t feed_count,
                                 const char *const *feeds, size_t fetch_count,
                                 const char *const *fetches, sheaf_wrapped **out) {
    return create(*function, &(sheaf_pruning){feed_count, fetch_count, feeds, fetches}, out);
}

sheaf_type *sheaf_wrapped_type(const sheaf_wrapped *function) {
    return function->type;
}

const sheaf_variable *sheaf_wrapped_variable(const sheaf_wrapped *function, size_t index) {
    return index < function->cells->count ? function->tracer->variables.items[index] : NULL;
}

/* <variables, argument>, as the variables are now. */
static sheaf_status embed_argument(const request *self, sheaf_handle **out) {
    const sheaf_wrapped *function = self->function;
    SHEAF_SCOPED sheaf_list *values = sheaf_list_create(function->cells->count);
    for (size_t i = 0; values && i < values->count; i++)
        SHEAF_TRY(read_cell(function->cells->items[i], (sheaf_value **)&values->items[i]));
    SHEAF_SCOPED sheaf_value *variables = NULL, *argument = NULL;
    SHEAF_TRY(sheaf_struct_of(values, &variables));
    SHEAF_TRY(sheaf_pair_of(variables, self->value, &argument));
    const sheaf_type *type = sheaf_type_parameter(sheaf_handle_type(function->lifted));
    return sheaf_executor_create_value(function->stack, self->context, argument, type, out);
}

static sheaf_future *start_call(void *state) {
    const request *self = state;
    sheaf_executor *stack = self->function->stack;
    SHEAF_SCOPED sheaf_handle *argument = NULL, *call = NULL;
    SHEAF_TRY_ASYNC(embed_argument(self, &argument));
    SHEAF_TRY_ASYNC(
        sheaf_executor_create_call(stack, self->context, self->function->lifted, argument, &call));
    return sheaf_executor_compute(stack, self->context, call);
}

static sheaf_status finish_call(void *state, const sheaf_future *work, void **result) {
    const request *self = state;
    if (work->error)
        return sheaf_retain(work->error);
    const sheaf_value *assigned = sheaf_value_item(work->result, 0);
    for (size_t i = 0; i < sheaf_value_count(assigned); i++)
        write_cell(cell_named(self->function, sheaf_value_name(assigned, i)),
                   sheaf_value_item(assigned, i));
    *result = sheaf_retain(sheaf_value_item(work->result, 1));
    return SHEAF_OK;
}

sheaf_future *sheaf_wrapped_call(const sheaf_wrapped *function, const sheaf_context *context,
                                 const sheaf_value *argument) {
    static const turn_class calling = {start_call, finish_call};
    const sheaf_type *parameter = function->type->function.parameter;
    if (!argument)
        SHEAF_TRY_ASYNC(sheaf_check_call(function->type, NULL));
    else if (parameter)
        SHEAF_TRY_ASYNC(sheaf_annotate(sheaf_value_check(argument, parameter), "the argument"));
    else
        return sheaf_future_failed(sheaf_fail(SHEAF_INVALID, "the function takes no argument"));
    request draft = {.context = (sheaf_context *)context, .value = (sheaf_value *)argument};
    return enqueue(function, &calling, draft);
}

/* A request with a value writes it, and one without reads. */
static sheaf_future *start_access(void *state) {
    const request *self = state;
    if (self->value)
        return sheaf_future_ready(self->value);
    sheaf_value *value = NULL;
    sheaf_status status = read_cell(self->cell, &value);
    return sheaf_future_of(status, value);
}

static sheaf_status finish_access(void *state, const sheaf_future *work, void **result) {
    const request *self = state;
    if (self->value && !work->error)
        write_cell(self->cell, self->value);
    return sheaf_future_outcome(work, result);
}

static sheaf_future *access_variable(const sheaf_wrapped *function, const char *name,
                                     const sheaf_value *value) {
    static const turn_class accessing = {start_access, finish_access};
    variable_cell *cell = cell_named(function, name);
    if (!cell)
        return sheaf_future_failed(
            sheaf_fail(SHEAF_INVALID, "the function has no variable \"%s\"", name ? name : ""));
    if (value)
        SHEAF_TRY_ASYNC(
            sheaf_annotate(sheaf_value_check(value, cell->type), "variable \"%s\"", name));
    return enqueue(function, &accessing, (request){.value = (sheaf_value *)value, .cell = cell});
}

sheaf_future *sheaf_wrapped_read(const sheaf_wrapped *function, const char *name) {
    return access_variable(function, name, NULL);
}

sheaf_future *sheaf_wrapped_write(const sheaf_wrapped *function, const char *name,
                                  const sheaf_value *value) {
    if (!value)
        return sheaf_future_failed(sheaf_fail(SHEAF_INVALID, "the value to write is missing"));
    return access_variable(function, name, value);
}
