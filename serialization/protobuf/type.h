/* Types as TensorFlow Federated's messages. One that is written lives in `arena`. */
#ifndef SHEAF_SERIALIZATION_PROTOBUF_TYPE_H
#define SHEAF_SERIALIZATION_PROTOBUF_TYPE_H

#include "serialization/protobuf/message.h"
#include "serialization/protobuf/type.pb-c.h"
#include "serialization/unsupported.h"
#include "sheaf/type.h"

SHEAF_MUST_USE sheaf_status sheaf_type_from_proto(const Sheaf__Type *message, sheaf_type **out);
SHEAF_MUST_USE sheaf_status sheaf_type_to_proto(sheaf_arena *arena, const sheaf_type *type,
                                                Sheaf__Type **out);

/* The parts of a federated type, for a federated value. Reading leaves out the member. */
SHEAF_MUST_USE sheaf_status sheaf_placement_from_proto(const Sheaf__FederatedType *message,
                                                       sheaf_placement *out);
SHEAF_MUST_USE sheaf_status sheaf_placement_to_proto(sheaf_arena *arena, sheaf_placement placement,
                                                     const sheaf_type *member,
                                                     Sheaf__FederatedType **out);

#endif
