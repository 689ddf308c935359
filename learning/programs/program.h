/* A part of a job that its user wrote in the notation: {"program": PATH, "options": {...}}. The
 * file is read with the job, and parsed into each computation that needs it, once there is a model
 * to say what its types are. docs/algorithms.md has the signatures. */
#ifndef SHEAF_LEARNING_PROGRAMS_PROGRAM_H
#define SHEAF_LEARNING_PROGRAMS_PROGRAM_H

#include "learning/building.h"
#include "serialization/file.h"
#include "serialization/json/job_keys.h"
#include "serialization/notation/part.h"

/* A counted object. It borrows the document that it was read from. */
typedef struct sheaf_program {
    sheaf_json place;
    char *path;
    char *name; /* the file's, without folders and extension */
    sheaf_bytes *text;
} sheaf_program;

static inline bool sheaf_is_program(sheaf_json place) {
    return json_object_get(place.value, "program");
}

/* Leaves `out` alone if `place` is optional and absent. `object` is its row of job_keys.c. */
SHEAF_MUST_USE sheaf_status sheaf_program_open_as(sheaf_json place, const char *object,
                                                  sheaf_program **out);

static inline sheaf_status sheaf_program_open(sheaf_json place, sheaf_program **out) {
    return sheaf_program_open_as(place, "program", out);
}

/* Parses the program into the open function. It may use `definitions`, which end with a
 * NULL name. */
sheaf_node *sheaf_build_program(sheaf_builder *builder, const sheaf_program *program,
                                const sheaf_definition *definitions);

/* Takes `status`, adds the program's place and path, and fails the builder. Returns NULL. */
sheaf_node *sheaf_program_fail(sheaf_builder *builder, const sheaf_program *program,
                               sheaf_status status);
#define SHEAF_PROGRAM_FAIL(builder, program, ...)                                                  \
    sheaf_program_fail(builder, program, sheaf_fail(SHEAF_INVALID, __VA_ARGS__))

/* A function of a program. It declares, by name and in any order, whichever of the available
 * parameters it wants, and gives its results by name too. Like the builder's own functions, those
 * below accept NULL and leave their errors with the builder. */
typedef struct sheaf_user_function {
    sheaf_builder *builder;
    const sheaf_program *program;
    const char *role; /* what an error calls it */
    sheaf_node *node; /* NULL if the program has none */
} sheaf_user_function;

/* The type that the function declares for this parameter, or NULL if it has none. */
const sheaf_type *sheaf_user_function_parameter(const sheaf_user_function *function,
                                                const char *name);

/* Passes the function what it declares of `available`, which ends with a NULL name. */
sheaf_node *sheaf_user_function_call(const sheaf_user_function *function,
                                     const sheaf_named_node *available);

/* A field of a struct that a program gives. */
typedef struct sheaf_result_slot {
    const char *name;
    const sheaf_type *type; /* or NULL for any */
    bool required;
    sheaf_node *node; /* is filled in, with exactly that type, if the field is there */
} sheaf_result_slot;

/* Fills `slots`, which end with a NULL name, from the `result` of a call. A result that is not a
 * struct of such fields fills the first slot. Says whether the builder is still free of errors. */
bool sheaf_user_function_unpack(const sheaf_user_function *function, sheaf_node *result,
                                sheaf_result_slot *slots);

/* The same for a whole program, which is either its main function, for `slots[0]`, or a struct. */
bool sheaf_program_unpack(sheaf_builder *builder, const sheaf_program *program,
                          const sheaf_definition *definitions, sheaf_result_slot *slots);

/* Whether `type`, which an error calls `what`, holds only tensors of known sizes. */
bool sheaf_user_function_check_tensors(const sheaf_user_function *function, const char *what,
                                       const sheaf_type *type);

/* Whether `type` is a struct of real numbers, all with names, as a line of metrics needs. */
bool sheaf_user_function_check_metrics(const sheaf_user_function *function, const sheaf_type *type);

/* The initial value of the parameter `state`: `start`, or `start(weights)` if that is a function,
 * or zeros if it is NULL. <> if the function takes no state. */
sheaf_node *sheaf_user_function_initial_state(const sheaf_user_function *function,
                                              sheaf_node *start, sheaf_node *weights);

#endif
