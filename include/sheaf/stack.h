/* Stacks of executors, composed as docs/stacks.md describes. */
#ifndef SHEAF_STACK_H
#define SHEAF_STACK_H

#include "sheaf/executor.h"
#include "sheaf/runtime.h"

typedef struct sheaf_stack_config sheaf_stack_config;

/* From a stack file ("-" is standard input), or from its text. Paths in the text are relative to
 * the working directory. Both read the environment variables that "$env" names, so neither is for
 * text that you do not trust. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_stack_config_load(const char *path,
                                                              sheaf_stack_config **out);
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_stack_config_from_json(const char *text,
                                                                   sheaf_stack_config **out);

/* The threads that it asks of the runtime; 0 if it does not say, or is NULL. */
SHEAF_API size_t sheaf_stack_config_threads(const sheaf_stack_config *config);

/* Gives the stack's top executor. A NULL `config` is the default stack. It looks at the files and
 * folders that `config` names. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_stack_create(sheaf_runtime *runtime,
                                                         const sheaf_stack_config *config,
                                                         sheaf_executor **out);

/* The bytes that the stack's `sizing` executors have counted so far. False if it has none. */
SHEAF_API bool sheaf_stack_traffic(const sheaf_executor *stack, uint64_t *broadcast,
                                   uint64_t *aggregated);

#endif
