/* An executor is an actor with one concern, which passes all else to the executor below.
 *
 * What a handle holds is its content: a value whose structs are in plain view, but whose leaves
 * mean something only to the stack that made them. So structs and selections are the same for
 * every executor, and a class has just three methods. A stack takes its own content wherever it
 * takes a value. */
#ifndef SHEAF_EXECUTORS_EXECUTOR_H
#define SHEAF_EXECUTORS_EXECUTOR_H

#include "actors/future.h"
#include "compiler/machine.h"
#include "executors/runtime/context.h"
#include "sheaf/extension.h"

typedef enum sheaf_verb {
    SHEAF_EMBED,
    SHEAF_CALL,
    SHEAF_COMPUTE
} sheaf_verb;

struct sheaf_request {
    sheaf_executor *executor;
    sheaf_context *context;
    sheaf_value *value;    /* what to embed or compute, or the function to call */
    sheaf_value *argument; /* of a call; or NULL */
    sheaf_verb verb;
};

/* Runs on the executor's actor. Gives a future value. */
typedef sheaf_future *(*sheaf_method)(sheaf_request *request);

typedef struct sheaf_executor_config sheaf_executor_config; /* see executors/stack.h */

/* A request goes straight past an executor that has no method for it. */
typedef struct sheaf_executor_class {
    const char *name;
    bool ends_stack;
    bool is_elsewhere; /* another process does its work */

    /* Reads the options, and sets the executor's state. Without it there are no options. */
    sheaf_status (*configure)(sheaf_executor *executor,
                              const sheaf_executor_config *executor_config);

    sheaf_method embed;   /* a value becomes content */
    sheaf_method call;    /* content is called on content, and gives content */
    sheaf_method compute; /* content becomes a value */

    /* SHEAF_HOLDS bits. Embedding or computing a value that holds none of them goes past too. */
    unsigned embeds, computes;

    sheaf_executor_definition definition; /* if the executor is the host's */
} sheaf_executor_class;

/* Lets stacks name a copy of `methods`, in place of any executor that had its name. */
SHEAF_MUST_USE sheaf_status sheaf_runtime_add_class(sheaf_runtime *runtime,
                                                    const sheaf_executor_class *methods);

struct sheaf_executor {
    sheaf_executor_class methods;
    sheaf_runtime *runtime;
    size_t lane;
    sheaf_actor *actor;
    sheaf_executor *below;
    struct sheaf_traffic *traffic; /* shared by the whole stack */
    void *state;                   /* an object, or NULL */
};

/* Any thread. Each gives a future value. */
sheaf_future *sheaf_embed(sheaf_executor *executor, const sheaf_context *context,
                          const sheaf_value *value);
sheaf_future *sheaf_call(sheaf_executor *executor, const sheaf_context *context,
                         const sheaf_value *function, const sheaf_value *argument);
sheaf_future *sheaf_compute(sheaf_executor *executor, const sheaf_context *context,
                            const sheaf_value *content);

/* Embeds a function and its argument, and calls the one on the other. */
sheaf_future *sheaf_invoke(sheaf_executor *executor, const sheaf_context *context,
                           const sheaf_value *function, const sheaf_value *argument);

/* sheaf_embed and sheaf_compute on a future value, which they take. */
sheaf_future *sheaf_embed_when_ready(sheaf_executor *executor, const sheaf_context *context,
                                     sheaf_future *value);
sheaf_future *sheaf_compute_when_ready(sheaf_executor *executor, const sheaf_context *context,
                                       sheaf_future *content);

/* NULL if there is no memory. */
sheaf_request *sheaf_request_create(sheaf_executor *executor, const sheaf_context *context,
                                    const sheaf_value *value, const sheaf_value *argument);

/* `function` with a service for `capability`, if it is a closure that needs one. With no concern,
 * any closure just keeps `state` alive. */
SHEAF_MUST_USE sheaf_status sheaf_attach_handler(const sheaf_value *function,
                                                 sheaf_capability capability,
                                                 sheaf_status (*run)(sheaf_step *step),
                                                 const void *state, sheaf_value **out);

#endif
