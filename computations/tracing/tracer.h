/* The inside of a tracer.
 *
 * The builder makes one node of equal things, yet two variables that both start at zero must stay
 * apart, as must two named tensors. So each stands behind a mark: the node `<value, id>[0]`, which
 * the builder would never make itself. Marks disappear when a slice of the trace is copied. */
#ifndef SHEAF_COMPUTATIONS_TRACING_TRACER_H
#define SHEAF_COMPUTATIONS_TRACING_TRACER_H

#include "computations/scope.h"
#include "sheaf/tracing.h"

struct sheaf_variable {
    sheaf_tracer *tracer;
    const char *name;
    sheaf_trainability kind;
    size_t index;                /* among the tracer's */
    sheaf_node *start, *current; /* marked */
    size_t slot; /* while a gradient is taken, its place among those asked for, from 1 */
};

typedef struct sheaf_mark {
    sheaf_node *node;
    sheaf_variable *variable; /* if it is one of that variable's values */
    const char *name;         /* if it is a named tensor */

    /* If it is a gradient: the named tensors that it flows through. */
    size_t crossed_count;
    const struct sheaf_mark **crossed;
} sheaf_mark;

/* An object. Its function stays open in its builder; once `finished`, any thread may read it. */
struct sheaf_tracer {
    sheaf_builder *builder;
    const sheaf_scope *function;
    sheaf_node *argument, *result; /* marked; there may be no argument */
    SHEAF_VECTOR(sheaf_variable *) variables;
    SHEAF_VECTOR(sheaf_mark *) marks;
    sheaf_index variables_by_name, marks_by_name;
    struct sheaf_variable_scope *scope; /* the innermost, or NULL */
    bool finished;
};

SHEAF_MUST_USE sheaf_status sheaf_tracer_run(const sheaf_type *parameter, sheaf_trace_body body,
                                             void *state, sheaf_tracer **out);

/* Whether the builder is free of errors, and in no inner function. If it is in one, fails it with
 * a message that starts with `action` and `name`. */
bool sheaf_tracer_at_top(sheaf_tracer *tracer, const char *action, const char *name);

/* A new mark on `value`, which says nothing yet; or NULL. */
sheaf_mark *sheaf_tracer_mark(sheaf_tracer *tracer, sheaf_node *value);

/* These give NULL if there is none. */
const sheaf_mark *sheaf_mark_of(const sheaf_tracer *tracer, const sheaf_node *node);
const sheaf_mark *sheaf_mark_named(const sheaf_tracer *tracer, const char *name);
sheaf_variable *sheaf_variable_named(const sheaf_tracer *tracer, const char *name);

/* `name` with the prefixes of the open scopes, in the builder's memory; or NULL. */
const char *sheaf_tracer_qualify(sheaf_tracer *tracer, const char *name);

/* SHEAF_OK if `variable` may be shared with one of its name that has this kind and type. */
SHEAF_MUST_USE sheaf_status sheaf_variable_matches(const sheaf_variable *variable,
                                                   sheaf_trainability kind, const sheaf_type *type);

/* The function ( -> the initial value of each variable, as an unnamed struct). */
SHEAF_MUST_USE sheaf_status sheaf_tracer_initializer(const sheaf_tracer *tracer,
                                                     sheaf_computation **out);

uint64_t sheaf_hash_name(const char *name);

typedef struct sheaf_pruning {
    size_t feed_count, fetch_count;
    const char *const *feeds, *const *fetches;
} sheaf_pruning;

/* The function (<variables, argument> -> <assigned, result>), without `argument` if there is none.
 * `variables` has the value of each in order, and `assigned` the new values of those that change,
 * under their names. A NULL `pruning` keeps the trace's argument, result and every assignment. */
SHEAF_MUST_USE sheaf_status sheaf_tracer_lift(const sheaf_tracer *tracer,
                                              const sheaf_pruning *pruning,
                                              sheaf_computation **out);

#endif
