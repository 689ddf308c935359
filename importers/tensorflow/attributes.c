/* Reads the attributes of a node. */
#include "importers/tensorflow/attributes.h"

#include <string.h>

#include "serialization/protobuf/array.h"

#define KIND(name) SHEAF__ATTR_VALUE__KIND_##name

static const Sheaf__AttrValue *find(const Sheaf__NodeDef *def, const char *name) {
    for (size_t i = 0; i < def->n_attr; i++)
        if (!strcmp(def->attr[i]->key, name))
            return def->attr[i]->value;
    return NULL;
}

static const Sheaf__AttrValue *optional(sheaf_lowering *call, const char *name,
                                        Sheaf__AttrValue__KindCase kind) {
    const Sheaf__AttrValue *value = find(tf_call_of(call)->def, name);
    if (!value || value->kind_case == kind)
        return value;
    SHEAF_REFUSE(call->builder, "the attribute %s is of the wrong kind", name);
    return NULL;
}

static const Sheaf__AttrValue *required(sheaf_lowering *call, const char *name,
                                        Sheaf__AttrValue__KindCase kind) {
    const Sheaf__AttrValue *value = optional(call, name, kind);
    if (!value)
        SHEAF_REFUSE(call->builder, "the attribute %s is missing", name);
    return value;
}

bool sheaf_tf_flag(sheaf_lowering *call, const char *name, bool fallback) {
    const Sheaf__AttrValue *value = optional(call, name, KIND(B));
    return value ? value->b : fallback;
}

int64_t sheaf_tf_integer(sheaf_lowering *call, const char *name, int64_t fallback) {
    const Sheaf__AttrValue *value = optional(call, name, KIND(I));
    return value ? value->i : fallback;
}

double sheaf_tf_real(sheaf_lowering *call, const char *name, double fallback) {
    const Sheaf__AttrValue *value = optional(call, name, KIND(F));
    return value ? value->f : fallback;
}

sheaf_dtype sheaf_tf_dtype(sheaf_lowering *call, const char *name, sheaf_dtype fallback) {
    const Sheaf__AttrValue *value = optional(call, name, KIND(TYPE));
    if (value)
        sheaf_builder_check(call->builder, sheaf_dtype_from_proto(value->type, &fallback));
    return fallback;
}

sheaf_string sheaf_tf_string(sheaf_lowering *call, const char *name) {
    const Sheaf__AttrValue *value = optional(call, name, KIND(S));
    if (!value || !value->s.len)
        return (sheaf_string){"", 0};
    return (sheaf_string){(const char *)value->s.data, value->s.len};
}

const Sheaf__AttrList *sheaf_tf_list(sheaf_lowering *call, const char *name) {
    static const Sheaf__AttrList empty = SHEAF__ATTR_LIST__INIT;
    const Sheaf__AttrValue *value = optional(call, name, KIND(LIST));
    return value ? value->list : &empty;
}

const tf_body *sheaf_tf_function(sheaf_lowering *call, const char *name) {
    const Sheaf__AttrValue *value = required(call, name, KIND(FUNC));
    return value ? sheaf_tf_function_named(tf_call_of(call)->importer->graph, value->func->name)
                 : NULL;
}

const Sheaf__TensorProto *sheaf_tf_tensor(sheaf_lowering *call, const char *name) {
    const Sheaf__AttrValue *value = required(call, name, KIND(TENSOR));
    return value ? value->tensor : NULL;
}

sheaf_status sheaf_tf_shape_read(const Sheaf__TensorShapeProto *shape,
                                 int64_t sizes[SHEAF_MAX_RANK], size_t *rank) {
    size_t count = shape ? shape->n_dim : 0;
    if (count > SHEAF_MAX_RANK)
        return sheaf_fail(SHEAF_INVALID, "a tensor has at most %d axes", SHEAF_MAX_RANK);
    for (size_t i = 0; i < count; i++)
        sizes[i] = shape->dim[i]->size;
    *rank = count;
    return SHEAF_OK;
}

const Sheaf__TensorShapeProto *sheaf_tf_declared_shape(const Sheaf__NodeDef *def) {
    const Sheaf__AttrValue *value = find(def, "shape");
    return value && value->kind_case == KIND(SHAPE) && !value->shape->unknown_rank ? value->shape
                                                                                   : NULL;
}

sheaf_status sheaf_tf_declared_type(const Sheaf__NodeDef *def, sheaf_type **out) {
    const Sheaf__AttrValue *number = find(def, "dtype");
    const Sheaf__TensorShapeProto *shape = sheaf_tf_declared_shape(def);
    if (!number || number->kind_case != KIND(TYPE) || !shape)
        return sheaf_fail(SHEAF_INVALID, "its dtype or its rank is not known");
    sheaf_dtype dtype;
    int64_t sizes[SHEAF_MAX_RANK];
    size_t rank = 0;
    SHEAF_TRY(sheaf_dtype_from_proto(number->type, &dtype));
    SHEAF_TRY(sheaf_tf_shape_read(shape, sizes, &rank));
    return sheaf_type_tensor(dtype, rank, sizes, out);
}
