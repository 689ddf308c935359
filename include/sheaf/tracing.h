/* Tracing: a callback that uses tensors and variables becomes a pure computation.
 *
 * Variables exist only while it runs. Reading one gives the node that was last assigned to it. A
 * tracer and its variables belong to the callback's thread, and last until it returns. Errors are
 * held back by the tracer's builder, so whatever returns NULL here also accepts NULL. */
#ifndef SHEAF_TRACING_H
#define SHEAF_TRACING_H

#include "sheaf/computation.h"

typedef struct sheaf_tracer sheaf_tracer;
typedef struct sheaf_variable sheaf_variable;

/* Is called once, and gives the node of its result. `argument` is NULL if it takes nothing. It need
 * not report an error that the builder holds back. */
typedef sheaf_status (*sheaf_trace_body)(void *user_data, sheaf_tracer *tracer,
                                         sheaf_node *argument, sheaf_node **out);

/* The function that `body` describes, whose variables start from their initial values at every
 * call. `parameter` is NULL if it takes nothing. To keep variables, see sheaf/wrapped.h. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_computation_trace(const sheaf_type *parameter,
                                                              sheaf_trace_body body,
                                                              void *user_data,
                                                              sheaf_computation **out);

SHEAF_API sheaf_builder *sheaf_tracer_builder(const sheaf_tracer *tracer);

typedef enum sheaf_trainability {
    SHEAF_TRAINABLE = 0,
    SHEAF_NON_TRAINABLE = 1,
    SHEAF_LOCAL = 2, /* not trained, and in a model never sent from a client */
} sheaf_trainability;

/* The variable `name`, which is created unless there is one: then it must have this trainability,
 * and the type of `initial`, which is a tensor. */
SHEAF_API sheaf_variable *sheaf_tracer_variable(sheaf_tracer *tracer, const char *name,
                                                sheaf_trainability trainability,
                                                sheaf_node *initial);

SHEAF_API const char *sheaf_variable_name(const sheaf_variable *variable);
SHEAF_API sheaf_type *sheaf_variable_type(const sheaf_variable *variable);
SHEAF_API sheaf_trainability sheaf_variable_trainability(const sheaf_variable *variable);

/* Its value at this point of the trace. An inner function may read it too, and keeps that value
 * whenever it is called. */
SHEAF_API sheaf_node *sheaf_variable_read(sheaf_variable *variable);

/* Returns the new value. In an inner function, where it could have no effect, this is an error; so
 * is creating a variable there, naming a tensor, or taking a gradient. */
SHEAF_API sheaf_node *sheaf_variable_assign(sheaf_variable *variable, sheaf_node *value);

/* Scopes nest. Unless `name` is NULL, "NAME/" goes before the names that are given inside. Closing
 * gives the variables that were created inside, at any depth, in order. */
SHEAF_API void sheaf_tracer_open_scope(sheaf_tracer *tracer, const char *name);
SHEAF_API sheaf_variable *const *sheaf_tracer_close_scope(sheaf_tracer *tracer, size_t *count);

/* Names a node for sheaf_wrapped_prune. Use the node that this returns in its place: feeding the
 * name replaces only that one. The names "argument" and "result" are given already. */
SHEAF_API sheaf_node *sheaf_tracer_name(sheaf_tracer *tracer, const char *name, sheaf_node *node);

/* The gradient of a float scalar, as a struct with a field for each variable, under its name. It
 * adds up over all that was read from a variable, and never flows back through an assignment. */
SHEAF_API sheaf_node *sheaf_tracer_gradient(sheaf_tracer *tracer, sheaf_node *scalar, size_t count,
                                            sheaf_variable *const *variables);

#endif
