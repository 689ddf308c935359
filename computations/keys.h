/* Keys from `entropy:`, the one thing in a program that is new each time. */
#ifndef SHEAF_COMPUTATIONS_KEYS_H
#define SHEAF_COMPUTATIONS_KEYS_H

#include "computations/intrinsic.h"

bool sheaf_is_new_key(sheaf_form form, sheaf_detail detail);

/* The intrinsic on these operands, whose functions have been resolved. A branch or a step may run
 * more than once: for a gradient, or as a sequence is read again. So one that reads new keys
 * derives them instead from a key that is read outside, and from the number of the step. */
sheaf_node *sheaf_build_with_derived_keys(sheaf_builder *builder,
                                          const sheaf_instruction *instruction,
                                          sheaf_node **operands);

#endif
