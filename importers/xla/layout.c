/* Constants, and the ops that move elements to places which are known beforehand. */
#include "importers/xla/module.h"
#include "serialization/protobuf/array.h"

#define LIST(field)                                                                                \
    ((sheaf_proto_elements){true, .count = literal->n_##field, .items = literal->field})
#define BYTES(field)                                                                               \
    ((sheaf_proto_elements){.count = literal->field.len, .items = literal->field.data})

static sheaf_proto_elements elements_of(const Sheaf__HloLiteral *literal, sheaf_dtype dtype) {
    const sheaf_proto_elements all[] = {
        [SHEAF_BOOL] = LIST(preds),      [SHEAF_INT8] = BYTES(s8s),
        [SHEAF_INT16] = BYTES(s16s),     [SHEAF_INT32] = LIST(s32s),
        [SHEAF_INT64] = LIST(s64s),      [SHEAF_UINT8] = BYTES(u8s),
        [SHEAF_UINT16] = BYTES(u16s),    [SHEAF_UINT32] = LIST(u32s),
        [SHEAF_UINT64] = LIST(u64s),     [SHEAF_FLOAT16] = BYTES(f16s),
        [SHEAF_BFLOAT16] = BYTES(bf16s), [SHEAF_FLOAT32] = LIST(f32s),
        [SHEAF_FLOAT64] = LIST(f64s)};
    return all[dtype];
}

/* The axes from the one whose elements lie furthest apart. Only a literal's layout has a meaning.
 */
static sheaf_dims stored_order(sheaf_lowering *call, const Sheaf__HloShape *shape, size_t rank) {
    sheaf_dims order = sheaf_dims_of_bits(UINT_MAX, rank);
    if (!shape || !shape->layout || !shape->layout->n_minor_to_major)
        return order;
    sheaf_dims axes = AXES(call, shape->layout, minor_to_major, rank);
    for (size_t i = 0;
         i < rank && sheaf_xla_expect(call, axes.count == rank, "a layout of every dimension"); i++)
        order.at[i] = axes.at[rank - 1 - i];
    return order;
}

static sheaf_node *read_literal(sheaf_lowering *call, const Sheaf__HloLiteral *literal,
                                const sheaf_type *type) {
    if (!literal || literal->n_tuple_literals != sheaf_type_count(type))
        return SHEAF_REFUSE(call->builder, "expected a literal of %s", sheaf_label(type).text);
    if (type->kind == SHEAF_STRUCT) {
        sheaf_node **fields =
            sheaf_builder_allocate(call->builder, type->fields.count + 1, sizeof *fields);
        for (size_t i = 0; fields && i < type->fields.count; i++)
            fields[i] = read_literal(call, literal->tuple_literals[i], type->fields.types[i]);
        return sheaf_build_tuple(call->builder, type->fields.count, fields);
    }
    sheaf_dims order = stored_order(call, literal->shape, type->tensor.rank);
    sheaf_dims sizes = sheaf_dims_pick(sheaf_dims_of_type(type), order);
    sheaf_dtype dtype = type->tensor.dtype;
    SHEAF_SCOPED sheaf_value *value = NULL;
    if (!sheaf_builder_check(call->builder,
                             sheaf_tensor_from_proto(dtype, sizes.count, sizes.at,
                                                     elements_of(literal, dtype), &value)))
        return NULL;
    return sheaf_fixed_transpose(call, sheaf_build_literal(call->builder, value),
                                 sheaf_dims_inverse(order));
}

static sheaf_node *lower_constant(sheaf_lowering *call) {
    const xla_instruction *it = instruction_of(call);
    return sheaf_xla_cast(call, read_literal(call, it->message->literal, it->declared), it->held);
}

static sheaf_node *lower_iota(sheaf_lowering *call) {
    sheaf_dims sizes = result_sizes(call);
    size_t axis = sheaf_xla_only_axis(call, sizes.count);
    if (call->builder->status)
        return NULL;
    return sheaf_fixed_broadcast(
        call, sheaf_fixed_iota(call, result_dtype(call), sizes.at[axis], axis, sizes.count), sizes);
}

static sheaf_node *lower_broadcast(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    if (is_lifted(call))
        return x;
    sheaf_dims sizes = result_sizes(call),
               places = AXES(call, message_of(call), dimensions, sizes.count);
    sheaf_xla_expect(call, places.count == rank_of(x), "a dimension for each of the operand's");
    for (size_t i = 0; i < places.count; i++)
        sheaf_xla_expect(call, size_of(x, i) == 1 || size_of(x, i) == sizes.at[places.at[i]],
                         "the operand's sizes in the result");
    if (call->builder->status)
        return NULL;
    return sheaf_fixed_broadcast(call, sheaf_fixed_place(call, x, places, sizes.count), sizes);
}

static sheaf_node *lower_reshape(sheaf_lowering *call) {
    return is_lifted(call) ? call->in[0]
                           : sheaf_fixed_reshape(call, call->in[0], result_sizes(call));
}

static sheaf_node *lower_transpose(sheaf_lowering *call) {
    sheaf_dims order = AXES(call, message_of(call), dimensions, rank_of(call->in[0]));
    sheaf_xla_expect(call, order.count == rank_of(call->in[0]), "an order of every dimension");
    return sheaf_fixed_transpose(call, call->in[0], order);
}

static sheaf_node *lower_reverse(sheaf_lowering *call) {
    sheaf_dims axes = AXES(call, message_of(call), dimensions, rank_of(call->in[0]));
    return sheaf_fixed_flip(call, call->in[0], sheaf_dims_bits(axes));
}

static sheaf_node *lower_slice(sheaf_lowering *call) {
    const xla_message *message = message_of(call);
    sheaf_dims sizes = sizes_of(call->in[0]), starts = sizes, strides = sizes;
    if (!sheaf_xla_expect(call, message->n_slice == sizes.count, "bounds for each dimension"))
        return NULL;
    for (size_t i = 0; i < sizes.count; i++) {
        const Sheaf__HloSlice *axis = message->slice[i];
        if (!sheaf_xla_expect(call,
                              axis->start >= 0 && axis->start < axis->limit &&
                                  axis->limit <= sizes.at[i] && axis->stride > 0,
                              "bounds within the operand, and positive strides"))
            return NULL;
        starts.at[i] = axis->start;
        strides.at[i] = axis->stride;
        sizes.at[i] = (axis->limit - axis->start - 1) / axis->stride + 1;
    }
    return sheaf_fixed_slice(call, call->in[0], starts, sizes, strides);
}

static sheaf_node *lower_pad(sheaf_lowering *call) {
    const Sheaf__HloPadding *padding = message_of(call)->padding;
    size_t rank = rank_of(call->in[0]);
    sheaf_sliding axes[SHEAF_MAX_RANK];
    if (!sheaf_xla_expect(call,
                          (padding ? padding->n_dimensions : 0) == rank && !rank_of(call->in[1]),
                          "a scalar to pad with, and a padding for each dimension"))
        return NULL;
    for (size_t i = 0; padding && i < rank; i++) {
        const Sheaf__HloPaddingAxis *axis = padding->dimensions[i];
        if (!sheaf_xla_expect(call,
                              axis->low == (int32_t)axis->low &&
                                  axis->high == (int32_t)axis->high &&
                                  (uint64_t)axis->interior < INT32_MAX,
                              "paddings that fit 32 bits, and no negative one between elements"))
            return NULL;
        axes[i] = (sheaf_sliding){axis->low, axis->high, .spread = axis->interior + 1};
    }
    return sheaf_fixed_pad(call, call->in[0], call->in[1], axes);
}

static sheaf_node *lower_concatenate(sheaf_lowering *call) {
    size_t axis = sheaf_xla_only_axis(call, rank_of(call->in[0]));
    xla_group parts = sheaf_xla_copy(call, (xla_group){call->count, call->in});
    if (!parts.count)
        return NULL;
    parts.at[parts.count] = number(call, (int64_t)axis);
    return sheaf_lower_apply(call, "concatenate", parts.count + 1, parts.at);
}

static sheaf_node *lower_dimension_size(sheaf_lowering *call) {
    size_t axis = sheaf_xla_only_axis(call, rank_of(call->in[0]));
    return cast(call, int64(call, size_of(call->in[0], axis)), SHEAF_INT32);
}

const xla_op sheaf_xla_layout_ops[] = {
    {"constant", 0, 0, XLA_ON_SCALARS | XLA_TUPLES, .lower = lower_constant},
    {"iota", 0, 0, XLA_ROUNDS, .lower = lower_iota},
    {"broadcast", 1, 1, XLA_ON_SCALARS, .lower = lower_broadcast},
    {"reshape", 1, 1, XLA_ON_SCALARS, .lower = lower_reshape},
    {"transpose", 1, 1, .lower = lower_transpose},
    {"reverse", 1, 1, .lower = lower_reverse},
    {"slice", 1, 1, .lower = lower_slice},
    {"pad", 2, 2, .lower = lower_pad},
    {"concatenate", 1, XLA_ANY, .lower = lower_concatenate},
    {"get-dimension-size", 1, 1, .lower = lower_dimension_size},
    {0},
};
