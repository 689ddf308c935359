/* Makes a model's program, as docs/models.md has it, from a function that was exported for one size
 * of batch. */
#ifndef SHEAF_IMPORTERS_COMMON_FORWARD_PASS_H
#define SHEAF_IMPORTERS_COMMON_FORWARD_PASS_H

#include "importers/common/fixed.h"

/* `function` takes a tuple of tensors, each of which has a path such as "params/dense/kernel". The
 * first part of a path is its argument. The argument `x` is the batch, or else the last one is;
 * `training` and `key` are supplied too, and the rest are weights. */
SHEAF_MUST_USE sheaf_status sheaf_forward_pass_from_function(const sheaf_computation *function,
                                                             const char *const *paths,
                                                             sheaf_computation **out);

/* any_batch.c. What `function` gives for `arguments`, of which some have a `?` on their first axis
 * where it has `batch`. NULL, and no error, unless each of its ops plainly treats the rows apart.
 */
sheaf_node *sheaf_lower_for_any_batch(sheaf_lowering *call, const sheaf_computation *function,
                                      int64_t batch, sheaf_node *const *arguments);

#endif
