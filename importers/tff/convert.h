/* Values and computations as TensorFlow Federated's messages.
 *
 * A message that is read must be part of one from sheaf_message_read; it may be released right
 * afterwards. One that is written lives in `arena`, which retains the tensors that it points into.
 * `library` has the host's own ops, and may be NULL. */
#ifndef SHEAF_IMPORTERS_TFF_CONVERT_H
#define SHEAF_IMPORTERS_TFF_CONVERT_H

#include "serialization/protobuf/type.h"
#include "serialization/protobuf/value.pb-c.h"
#include "sheaf/library.h"

/* A computation becomes a function value, except that data becomes a reference and a literal its
 * tensor. Any other computation of a type T that is not a function becomes `( -> T)`. */
SHEAF_MUST_USE sheaf_status sheaf_value_from_proto(const sheaf_library *library,
                                                   const Sheaf__Value *message, sheaf_value **out);

/* Refuses lazy sequences, and functions that are not closures. A closure's attached handlers are
 * not sent. */
SHEAF_MUST_USE sheaf_status sheaf_value_to_proto(sheaf_arena *arena, const sheaf_value *value,
                                                 Sheaf__Value **out);

/* TensorFlow graphs are imported. One error lists all that is not supported. */
SHEAF_MUST_USE sheaf_status sheaf_computation_from_proto(const sheaf_library *library,
                                                         const Sheaf__Computation *message,
                                                         sheaf_computation **out);
SHEAF_MUST_USE sheaf_status sheaf_computation_to_proto(sheaf_arena *arena,
                                                       const sheaf_computation *computation,
                                                       Sheaf__Computation **out);

/* TFF's C++ executors send intrinsics and lambdas without a type. Such a function has no value
 * until it is called, so a server keeps its message, with `<>` in its place. This gives the
 * computation in `message` if it is of that kind, and else NULL. */
const Sheaf__Computation *sheaf_untyped_function(const Sheaf__Value *message);

/* `function`, typed or not, as a function value that takes an `argument`, which may be NULL. If
 * that is a struct, `untyped` may have an entry for each field: NULL, or the untyped function that
 * the field stands for. */
SHEAF_MUST_USE sheaf_status sheaf_function_from_proto(const sheaf_library *library,
                                                      const Sheaf__Computation *function,
                                                      const sheaf_type *argument,
                                                      const Sheaf__Computation *const *untyped,
                                                      sheaf_value **out);

#endif
