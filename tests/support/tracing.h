/* Shorthand for traced bodies. These only fail the builder, so they may run short of memory. */
#ifndef SHEAF_TESTS_TRACING_H
#define SHEAF_TESTS_TRACING_H

#include "sheaf/tracing.h"

/* An expression in the notation. */
sheaf_node *written(sheaf_builder *builder, const char *expression);

/* A variable that starts as such an expression. */
sheaf_variable *variable_of(sheaf_tracer *tracer, const char *name, sheaf_trainability kind,
                            const char *initial);

/* Assigns the sum of a variable and `amount` to it. */
sheaf_node *increase(sheaf_builder *builder, sheaf_variable *variable, sheaf_node *amount);

sheaf_type *parsed_type(const char *text);

/* Reads JSON in which a single quote stands for a double one. */
sheaf_value *json_as(const sheaf_type *type, const char *json);

#endif
