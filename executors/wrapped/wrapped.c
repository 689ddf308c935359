/* A wrapped function is a pure one that takes its variables and returns those that change. */
#include "sheaf/wrapped.h"

#include "computations/tracing/tracer.h"
#include "executors/wrapped/store.h"

struct sheaf_wrapped {
    sheaf_executor *stack;
    sheaf_store *store;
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
    sheaf_cell *cell; /* borrowed from the function */
} request;

static void destroy_request(void *object) {
    request *self = object;
    sheaf_release(self->initializer);
    sheaf_release(self->value);
    sheaf_release(self->context);
    sheaf_release(self->function);
}

static sheaf_future *enqueue(const sheaf_wrapped *function, const sheaf_turn_class *methods,
                             request draft) {
    request *self = sheaf_object_create(sizeof *self, destroy_request);
    if (self)
        *self = (request){sheaf_retain(function), sheaf_retain(draft.context),
                          sheaf_retain(draft.value), sheaf_retain(draft.initializer), draft.cell};
    return sheaf_store_take_turn(function->store, methods, self);
}

static sheaf_cell *cell_named(const sheaf_wrapped *function, const char *name) {
    const sheaf_variable *variable = name ? sheaf_variable_named(function->tracer, name) : NULL;
    return variable ? function->cells->items[variable->index] : NULL;
}

static sheaf_status read_cell(const sheaf_cell *cell, sheaf_value **out) {
    if (!cell->value)
        return sheaf_annotate(sheaf_retain(cell->failure), "variable \"%s\" was not initialized",
                              cell->name);
    *out = sheaf_retain(cell->value);
    return SHEAF_OK;
}

static void write_cell(sheaf_cell *cell, const sheaf_value *value) {
    sheaf_value *old = cell->value;
    cell->value = sheaf_retain(value);
    sheaf_release(old);
}

static sheaf_future *start_initializing(void *state) {
    const request *self = state;
    const sheaf_list *cells = self->function->cells;
    for (size_t i = 0; i < cells->count; i++)
        if (!((const sheaf_cell *)cells->items[i])->value)
            return sheaf_executor_run(self->function->stack, NULL, self->initializer, NULL);
    return sheaf_future_ready(NULL);
}

static sheaf_status finish_initializing(void *state, const sheaf_future *work, void **result) {
    (void)result;
    const sheaf_list *cells = ((const request *)state)->function->cells;
    for (size_t i = 0; i < cells->count; i++) {
        sheaf_cell *cell = cells->items[i];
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
    sheaf_computation *lifted;
    sheaf_value *value = NULL;
    SHEAF_TRY(sheaf_tracer_lift(function->tracer, pruning, &lifted));
    sheaf_status status = sheaf_value_function(lifted, &value);
    sheaf_release(lifted);
    SHEAF_TRY(status);
    status = sheaf_executor_create_value(function->stack, NULL, value, NULL, &function->lifted);
    sheaf_release(value);
    SHEAF_TRY(status);
    const sheaf_type *type = sheaf_handle_type(function->lifted), *given = type->function.parameter;
    return sheaf_type_function(given->fields.count > 1 ? given->fields.types[1] : NULL,
                               type->function.result->fields.types[1], &function->type);
}

static sheaf_status declare_variables(sheaf_wrapped *function) {
    static const sheaf_turn_class initializing = {start_initializing, finish_initializing};
    request draft = {0};
    SHEAF_TRY(sheaf_tracer_initializer(function->tracer, &draft.initializer));
    sheaf_status status = sheaf_store_declare(function->store, function->tracer, &function->cells);
    if (!status) {
        /* The turn itself always succeeds, so an error means that it never got in line. */
        sheaf_future *turn = enqueue(function, &initializing, draft);
        status = sheaf_future_is_settled(turn) ? sheaf_future_outcome(turn, NULL) : SHEAF_OK;
        sheaf_release(turn);
    }
    sheaf_release(draft.initializer);
    return status;
}

/* `draft` has a stack, a store and a tracer, and the cells unless they are yet to be declared. */
static sheaf_status create(sheaf_wrapped draft, const sheaf_pruning *pruning, sheaf_wrapped **out) {
    sheaf_wrapped *function = sheaf_object_create(sizeof *function, destroy_wrapped);
    if (!function)
        return sheaf_no_memory();
    *function = (sheaf_wrapped){sheaf_retain(draft.stack), sheaf_retain(draft.store),
                                sheaf_retain(draft.tracer), .cells = sheaf_retain(draft.cells)};
    sheaf_status status = embed(function, pruning);
    if (!status && !function->cells)
        status = declare_variables(function);
    if (status)
        sheaf_release(function);
    else
        *out = function;
    return status;
}

sheaf_status sheaf_wrapped_trace_sharing(const sheaf_wrapped *other, const sheaf_type *parameter,
                                         sheaf_trace_body body, void *user_data,
                                         sheaf_wrapped **out) {
    sheaf_wrapped draft = {.stack = other->stack, .store = other->store};
    SHEAF_TRY(sheaf_tracer_run(parameter, body, user_data, &draft.tracer));
    sheaf_status status = create(draft, NULL, out);
    sheaf_release(draft.tracer);
    return status;
}

sheaf_status sheaf_wrapped_trace(sheaf_executor *stack, const sheaf_type *parameter,
                                 sheaf_trace_body body, void *user_data, sheaf_wrapped **out) {
    sheaf_wrapped empty = {.stack = stack};
    SHEAF_TRY(sheaf_store_create(&empty.store));
    sheaf_status status = sheaf_wrapped_trace_sharing(&empty, parameter, body, user_data, out);
    sheaf_release(empty.store);
    return status;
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
    sheaf_value *begun, *fields[] = {NULL, self->value}, *argument;
    sheaf_status status = SHEAF_OK;
    SHEAF_TRY(sheaf_struct_begin(function->cells->count, NULL, &begun));
    for (size_t i = 0; i < function->cells->count && !status; i++)
        status = read_cell(function->cells->items[i], &begun->fields.values[i]);
    SHEAF_TRY(sheaf_struct_finish(begun, status, &fields[0]));
    status = sheaf_value_struct(self->value ? 2 : 1, NULL, fields, &argument);
    sheaf_release(fields[0]);
    SHEAF_TRY(status);
    const sheaf_type *type = sheaf_type_parameter(sheaf_handle_type(function->lifted));
    status = sheaf_executor_create_value(function->stack, self->context, argument, type, out);
    sheaf_release(argument);
    return status;
}

static sheaf_future *start_call(void *state) {
    const request *self = state;
    sheaf_executor *stack = self->function->stack;
    sheaf_handle *argument = NULL, *call = NULL;
    SHEAF_TRY_ASYNC(embed_argument(self, &argument));
    sheaf_status status =
        sheaf_executor_create_call(stack, self->context, self->function->lifted, argument, &call);
    sheaf_release(argument);
    SHEAF_TRY_ASYNC(status);
    sheaf_future *work = sheaf_executor_compute(stack, self->context, call);
    sheaf_release(call);
    return work;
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
    static const sheaf_turn_class calling = {start_call, finish_call};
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
    static const sheaf_turn_class accessing = {start_access, finish_access};
    sheaf_cell *cell = cell_named(function, name);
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
