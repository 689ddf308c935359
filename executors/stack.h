/* Making stacks from their description, for executors that have stacks of their own. */
#ifndef SHEAF_EXECUTORS_STACK_H
#define SHEAF_EXECUTORS_STACK_H

#include "executors/executor.h"
#include "serialization/json/document.h"
#include "sheaf/stack.h"

/* The keys at the top of a stack file. It ends in NULL. */
extern const char *const sheaf_stack_file_keys[];

/* A config from a document, which it takes, and in which "$env" has been replaced already. `path`
 * may be NULL. */
SHEAF_MUST_USE sheaf_status sheaf_stack_config_of(json_t *document, const char *path,
                                                  sheaf_stack_config **out);

/* From now on, the runtime's errors and log leave out what `config` read from the environment.
 * `config` may be NULL. */
SHEAF_MUST_USE sheaf_status sheaf_stack_config_protect(const sheaf_stack_config *config,
                                                       sheaf_runtime *runtime);

/* These accept NULL, for the defaults. The list is a new reference, or NULL without memory. */
json_t *sheaf_stack_config_entries(const sheaf_stack_config *config);
const char *sheaf_stack_config_path(const sheaf_stack_config *config);
sheaf_json sheaf_stack_config_plugins(const sheaf_stack_config *config);

/* Refuses a config that names a plug-in which the host has not loaded. */
SHEAF_MUST_USE sheaf_status sheaf_expect_plugins(sheaf_runtime *runtime,
                                                 const sheaf_stack_config *config);

/* An object that a whole stack shares. */
typedef struct sheaf_traffic {
    bool measured;
    bool has_remote, has_children;
    atomic_uint_least64_t broadcast, aggregated;
} sheaf_traffic;

/* Where an executor stands in the description of its stack. */
struct sheaf_executor_config {
    struct sheaf_assembly *assembly;
    sheaf_json list; /* of entries */
    size_t position;
    sheaf_json entry;  /* an object; it has no value if the entry is just a name */
    const char *file;  /* that paths are relative to; or NULL */
    const char *child; /* the label of the child of `composing` that it is part of; or NULL */
};

/* A slot for one object that all instances of this entry share; `federating` makes an instance on
 * each lane. It is released when the stack has been assembled. NULL if there is no memory. */
void **sheaf_executor_config_shared(const sheaf_executor_config *config);

/* The stack that `list` describes from `position` on, with its actors on `lane`. */
SHEAF_MUST_USE sheaf_status sheaf_stack_assemble(const sheaf_executor_config *parent,
                                                 sheaf_json list, size_t position, size_t lane,
                                                 sheaf_executor **out);

#endif
