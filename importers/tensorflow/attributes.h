/* The attributes of the node that is being translated. One that is missing has the default that the
 * caller gives, and one of the wrong kind fails the builder. */
#ifndef SHEAF_IMPORTERS_TENSORFLOW_ATTRIBUTES_H
#define SHEAF_IMPORTERS_TENSORFLOW_ATTRIBUTES_H

#include "importers/tensorflow/importer.h"
#include "serialization/protobuf/array.h"

bool sheaf_tf_flag(sheaf_lowering *call, const char *name, bool fallback);
int64_t sheaf_tf_integer(sheaf_lowering *call, const char *name, int64_t fallback);
double sheaf_tf_real(sheaf_lowering *call, const char *name, double fallback);
sheaf_dtype sheaf_tf_dtype(sheaf_lowering *call, const char *name, sheaf_dtype fallback);

/* These are empty if they are missing. */
sheaf_string sheaf_tf_string(sheaf_lowering *call, const char *name);
const Sheaf__AttrList *sheaf_tf_list(sheaf_lowering *call, const char *name);

/* These must be there. */
const tf_body *sheaf_tf_function(sheaf_lowering *call, const char *name);
const Sheaf__TensorProto *sheaf_tf_tensor(sheaf_lowering *call, const char *name);

/* Writes a shape's sizes, and gives its rank. */
SHEAF_MUST_USE sheaf_status sheaf_tf_shape_read(const Sheaf__TensorShapeProto *shape,
                                                int64_t sizes[SHEAF_MAX_RANK], size_t *rank);

/* A TensorProto, of whose `count` elements only the first may be given. */
typedef struct tf_constant {
    sheaf_dtype dtype;
    size_t rank, count, given;
    int64_t sizes[SHEAF_MAX_RANK];
    sheaf_proto_elements elements;
} tf_constant;

SHEAF_MUST_USE sheaf_status sheaf_tf_constant_read(const Sheaf__TensorProto *tensor,
                                                   tf_constant *out);
sheaf_node *sheaf_tf_build_constant(sheaf_lowering *call, const tf_constant *constant);

/* The attribute `shape`, unless it is missing or its rank is unknown. */
const Sheaf__TensorShapeProto *sheaf_tf_declared_shape(const Sheaf__NodeDef *def);

/* That with the attribute `dtype`, as a placeholder or a variable has them. */
SHEAF_MUST_USE sheaf_status sheaf_tf_declared_type(const Sheaf__NodeDef *def, sheaf_type **out);

#endif
