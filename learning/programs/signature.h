/* How Sheaf and a program's function meet. The function takes, by name and in any order, whichever
 * parameters it wants of those on offer, and gives whichever fields it has. Like the builder's own
 * functions, these accept NULL and leave their errors with the builder. */
#ifndef SHEAF_LEARNING_PROGRAMS_SIGNATURE_H
#define SHEAF_LEARNING_PROGRAMS_SIGNATURE_H

#include "learning/programs/program.h"

typedef struct sheaf_user_routine {
    sheaf_builder *builder;
    const sheaf_program *program;
    const char *role; /* what an error calls it */
    sheaf_node *node; /* NULL if the program has none */
} sheaf_user_routine;

/* The type that the function declares for this parameter, or NULL if it has no such. */
const sheaf_type *sheaf_user_routine_parameter(const sheaf_user_routine *routine, const char *name);

/* `offers` end with a NULL name. */
sheaf_node *sheaf_user_routine_call(const sheaf_user_routine *routine,
                                    const sheaf_named_node *offers);

/* A field of a struct that a program gives. */
typedef struct sheaf_result_slot {
    const char *name;
    const sheaf_type *type; /* or NULL for any */
    bool required;
    sheaf_node *node; /* is filled in, with exactly that type, if the field is there */
} sheaf_result_slot;

/* Fills `slots`, which end with a NULL name, from the `result` of a call. The first may also be all
 * of the result. Says whether the builder is still free of errors. */
bool sheaf_user_routine_unpack(const sheaf_user_routine *routine, sheaf_node *result,
                               sheaf_result_slot *slots);

/* The same for a whole program, which is its main function or a struct with that in `slots[0]`. */
bool sheaf_program_unpack(sheaf_builder *builder, const sheaf_program *program,
                          const sheaf_definition *definitions, sheaf_result_slot *slots);

/* Whether `type`, which an error calls `what`, holds only tensors of known sizes. */
bool sheaf_user_routine_check_tensors(const sheaf_user_routine *routine, const char *what,
                                      const sheaf_type *type);

/* Whether `type` is a struct of real numbers, all with names, as a line of metrics needs. */
bool sheaf_user_routine_check_metrics(const sheaf_user_routine *routine, const sheaf_type *type);

/* The first value of the parameter `state`: what `start` is or makes of `weights`, and without a
 * `start` zeros. <> if the function takes no state. */
sheaf_node *sheaf_user_routine_first_state(const sheaf_user_routine *routine, sheaf_node *start,
                                           sheaf_node *weights);

#endif
