/* Reads the attributes of a node. */
#include "importers/tensorflow/attributes.h"

#include <string.h>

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

#define LIST(field)                                                                                \
    { true, .count = tensor->n_##field, .items = tensor->field }

static sheaf_proto_elements elements_of(const Sheaf__TensorProto *tensor, sheaf_dtype dtype) {
    if (tensor->tensor_content.len)
        return (sheaf_proto_elements){false, dtype == SHEAF_STR, tensor->tensor_content.len,
                                      tensor->tensor_content.data};
    const sheaf_proto_elements lists[SHEAF_DTYPE_COUNT] = {
        [SHEAF_BOOL] = LIST(bool_val),           [SHEAF_INT8] = LIST(int_val),
        [SHEAF_INT16] = LIST(int_val),           [SHEAF_INT32] = LIST(int_val),
        [SHEAF_INT64] = LIST(int64_val),         [SHEAF_UINT8] = LIST(int_val),
        [SHEAF_UINT16] = LIST(int_val),          [SHEAF_UINT32] = LIST(uint32_val),
        [SHEAF_UINT64] = LIST(uint64_val),       [SHEAF_FLOAT16] = LIST(half_val),
        [SHEAF_BFLOAT16] = LIST(half_val),       [SHEAF_FLOAT32] = LIST(float_val),
        [SHEAF_FLOAT64] = LIST(double_val),      [SHEAF_COMPLEX64] = LIST(scomplex_val),
        [SHEAF_COMPLEX128] = LIST(dcomplex_val), [SHEAF_STR] = LIST(string_val),
    };
    return lists[dtype];
}

sheaf_status sheaf_tf_constant_read(const Sheaf__TensorProto *tensor, tf_constant *out) {
    *out = (tf_constant){.elements = {.is_list = true}};
    SHEAF_TRY(sheaf_dtype_from_proto(tensor->dtype, &out->dtype));
    SHEAF_TRY(sheaf_tf_shape_read(tensor->tensor_shape, out->sizes, &out->rank));
    SHEAF_TRY(sheaf_shape_count(out->dtype, out->rank, out->sizes, &out->count));
    if (out->count)
        out->elements = elements_of(tensor, out->dtype);
    size_t numbers = sheaf_dtype_in(out->dtype, SHEAF_COMPLEXES) ? 2 : 1;
    out->given = out->elements.is_list ? out->elements.count / numbers : out->count;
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
