/* `algorithm.program`: the whole round as a program, such as one that `--emit` printed. */
#ifndef SHEAF_LEARNING_ALGORITHMS_ROUND_PROGRAM_H
#define SHEAF_LEARNING_ALGORITHMS_ROUND_PROGRAM_H

#include "learning/algorithms/algorithm.h"

/* Gives the recipe its algorithm and its `round`. It must have a variant, to start as. */
SHEAF_MUST_USE sheaf_status sheaf_read_round_program(sheaf_json place, sheaf_train_config *config);

#endif
