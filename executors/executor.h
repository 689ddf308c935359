/* The interface of an executor: an actor with one concern, which passes all else to the executor
 * below.
 *
 * A handle holds "content": a value whose structs are visible, but whose leaves mean something only
 * to the stack that made them. So structs and selections work the same in every executor, and a
 * class needs just three methods. A stack accepts its own content wherever it accepts a value. */
#ifndef SHEAF_EXECUTORS_EXECUTOR_H
#define SHEAF_EXECUTORS_EXECUTOR_H

#include "actors/future.h"
#include "compiler/machine.h"
#include "executors/runtime/context.h"
#include "sheaf/executor.h"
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
    bool is_remote; /* another process does its work */

    /* The keys that its entry may have, "executor" among them; it ends in NULL. Without it,
     * `configure` checks them, and without that too there are no options. */
    const char *const *keys;

    /* Reads the options, and sets the executor's state. */
    sheaf_status (*configure)(sheaf_executor *executor, const sheaf_executor_config *config);

    sheaf_method embed;   /* a value becomes content */
    sheaf_method call;    /* content is called on content, and gives content */
    sheaf_method compute; /* content becomes a value */

    /* SHEAF_HOLDS bits (values/value.h). A value with none of them goes straight below. */
    unsigned embeds, computes;

    /* Optional, on any thread: passes on the news of a replica (executors/data/replicas.h) to the
     * stacks that would read it. `at_clients`: those take federated functions. */
    void (*announce)(sheaf_executor *executor, const char *replica, bool at_clients);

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

/* Calls `announce` on the first executor, from this one down, that has it. */
void sheaf_announce(sheaf_executor *executor, const char *replica, bool at_clients);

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

/* `function` with a handler for `capability`, if it is a closure that needs one. With a capability
 * of 0, any closure gets a handler that only keeps `state` alive. */
SHEAF_MUST_USE sheaf_status sheaf_attach_handler(const sheaf_value *function,
                                                 sheaf_capability capability,
                                                 sheaf_status (*run)(sheaf_step *step),
                                                 const void *state, sheaf_value **out);

/* What a step makes of one leaf. It sets one of the two: a leaf that is ready needs no future. */
typedef struct sheaf_leaf_outcome {
    sheaf_value *ready;
    sheaf_future *later;
} sheaf_leaf_outcome;

typedef sheaf_status (*sheaf_leaf_step)(sheaf_request *request, sheaf_value *leaf,
                                        sheaf_leaf_outcome *out);

/* The future `value` in which `step` has replaced, all at once, each leaf that is one of `wanted`,
 * a set of SHEAF_HOLDS bits. It looks inside structs, and inside the lists and federated values
 * that are not wanted themselves. */
sheaf_future *sheaf_gather_leaves(sheaf_request *request, const sheaf_value *value, unsigned wanted,
                                  sheaf_leaf_step step);

/* An `embed` method: `step` on the leaves that the class `embeds`, and then the stack below. */
sheaf_future *sheaf_embed_leaves(sheaf_request *request, sheaf_leaf_step step);

/* A task is long work on an executor's lane, run a slice at a time so that the lane can serve
 * others. A slice does what the machine's fuel allows: it gives the result, fails, or returns
 * sheaf_suspended(). */
typedef sheaf_status (*sheaf_task_slice)(void *state, sheaf_machine *machine, sheaf_value **out);

/* Runs slices until one gives the future's value, or the request is
 * cancelled. Takes `state`, an object; NULL stands for one that there was no memory for. */
sheaf_future *sheaf_task_start(const sheaf_request *request, sheaf_task_slice slice, void *state);

/* A handle's future content, which settles when the work that makes it has ended. */
sheaf_future *sheaf_handle_content(const sheaf_handle *handle);

#endif
