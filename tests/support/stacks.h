/* Runtimes, stacks and programs in one call. Each ends the test if it fails. */
#ifndef SHEAF_TESTS_STACKS_H
#define SHEAF_TESTS_STACKS_H

#include "sheaf/sheaf.h"
#include "tests/support/values.h"

/* Stack files. A single quote in them stands for a double one. */
#define LOCAL_ENTRIES "'resolving', 'sequence', 'data', 'eager'"
#define DEFAULT_LIST "['resolving', 'federating', " LOCAL_ENTRIES "]"
#define DEFAULT_STACK "{'stack': " DEFAULT_LIST "}"
#define COMPOSING_OVER(child)                                                                      \
    "['resolving', {'executor': 'composing', 'children': [" child ", " child ", " child            \
    "]}, " LOCAL_ENTRIES "]"
#define COMPOSING_STACK "{'stack': " COMPOSING_OVER(DEFAULT_LIST) "}"

sheaf_runtime *runtime_with(size_t threads);

SHEAF_MUST_USE sheaf_status create_stack(sheaf_runtime *runtime, const char *config,
                                         sheaf_executor **out);
sheaf_executor *stack_of(sheaf_runtime *runtime, const char *config);

#define EVERY_SCHEME ((const char *const[]){"*"})

/* Runs a program in the notation. `argument` is JSON with single quotes, or NULL. Without a
 * `context`, its references have leave. */
sheaf_future *start_program(sheaf_executor *stack, const sheaf_context *context,
                            const char *program, const char *argument);
SHEAF_MUST_USE sheaf_status run_program(sheaf_executor *stack, const char *program,
                                        const char *argument, sheaf_value **out);

/* Takes `future`, whose value must print as `expected`, which is JSON with single quotes. */
void check_gives(sheaf_future *future, const char *expected, const char *file, int line);
#define assert_gives(future, expected) check_gives(future, expected, __FILE__, __LINE__)
#define assert_runs(stack, program, argument, expected)                                            \
    assert_gives(start_program(stack, NULL, program, argument), expected)

#endif
