/* Tensor lists, which TensorArrays, recurrent layers and the gradients of loops are made of.
 *
 * A list is <length, rows>. Its elements are the first rows of one tensor, so they share a shape.
 * Those that the rows do not reach are zeros, and until one is set the rows are `<>`. */
#include "importers/tensorflow/control_flow.h"
#include "importers/tensorflow/ops/ops.h"

typedef struct list {
    sheaf_node *length; /* int64 */
    sheaf_node *rows;   /* NULL if it has no type yet */
} list;

static list open_list(sheaf_lowering *call, sheaf_node *node) {
    sheaf_node *rows = sheaf_build_item(call->builder, node, 1);
    if (node && !is_list(node->type))
        SHEAF_REFUSE(call->builder, "expected a list, found %s", sheaf_label(node->type).text);
    return (list){sheaf_build_item(call->builder, node, 0),
                  rows && rows->type->kind == SHEAF_TENSOR ? rows : NULL};
}

static void sizes_with_open_count(const sheaf_node *rows, int64_t *sizes) {
    for (size_t axis = 0; axis < rank_of(rows); axis++)
        sizes[axis] = axis ? size_of(rows, axis) : SHEAF_ANY_SIZE;
}

/* The count of rows is always a `?`, so that zeros of the type are an empty list. */
static sheaf_node *close_list(sheaf_lowering *call, list self) {
    sheaf_builder *builder = call->builder;
    if (!self.rows || !sheaf_lower_expect_rank(call, self.rows, 1, SHEAF_MAX_RANK))
        return SHEAF_TUPLE(builder, self.length, sheaf_build_tuple(builder, 0, NULL));
    int64_t sizes[SHEAF_MAX_RANK];
    sizes_with_open_count(self.rows, sizes);
    sheaf_type *type = NULL;
    sheaf_status status = sheaf_type_tensor(dtype_of(self.rows), rank_of(self.rows), sizes, &type);
    if (!sheaf_keep_type(builder, status, &type))
        return NULL;
    return SHEAF_TUPLE(builder, self.length, sheaf_build_widened(builder, self.rows, type));
}

static sheaf_node *element_sizes(sheaf_lowering *call, sheaf_node *rows) {
    return sheaf_lower_sizes(call, rows, 1, rank_of(rows));
}

/* Rows that are to reach `count`, with zeros of this dtype and shape. */
typedef struct growth {
    sheaf_lowering *call;
    sheaf_node *rows, *count, *shape;
    sheaf_dtype dtype;
} growth;

static sheaf_node *zero_rows(const growth *self, sheaf_node *count) {
    sheaf_lowering *call = self->call;
    return sheaf_lower_broadcast(call, sheaf_build_scalar(call->builder, self->dtype, 0),
                                 SHAPE(call, count, self->shape));
}

static tf_values one_value(tf_importer *importer, sheaf_node *node) {
    return sheaf_tf_fields(importer->builder, SHEAF_TUPLE(importer->builder, node));
}

/* Without rows, the sizes of the tensor say nothing of the elements. */
static tf_values start_or_extend(tf_importer *importer, const void *state, bool is_empty) {
    const growth *self = state;
    sheaf_lowering *call = self->call;
    if (is_empty)
        return one_value(importer, zero_rows(self, self->count));
    growth own = *self;
    own.shape = element_sizes(call, self->rows);
    sheaf_node *more = APPLY(call, "subtract", self->count, sheaf_lower_size(call, self->rows, 0));
    return one_value(
        importer, APPLY(call, "concatenate", self->rows, zero_rows(&own, more), number(call, 0)));
}

static tf_values keep_or_grow(tf_importer *importer, const void *state, bool has_enough) {
    const growth *self = state;
    sheaf_lowering *call = self->call;
    if (has_enough)
        return one_value(importer, self->rows);
    sheaf_node *is_empty =
        APPLY(call, "equal", sheaf_lower_size(call, self->rows, 0), number(call, 0));
    return sheaf_tf_branch(importer, is_empty, start_or_extend, self);
}

static sheaf_node *grown(growth self) {
    sheaf_lowering *call = self.call;
    if (!self.rows)
        return zero_rows(&self, self.count);
    sheaf_node *has_enough = APPLY(call, "greater_equal", sheaf_lower_size(call, self.rows, 0),
                                   APPLY(call, "maximum", self.count, number(call, 1)));
    tf_values rows = sheaf_tf_branch(tf_call_of(call)->importer, has_enough, keep_or_grow, &self);
    if (!rows.count)
        return NULL;
    int64_t known[SHEAF_MAX_RANK];
    sizes_with_open_count(self.rows, known);
    return APPLY(call, "ensure_shape", rows.items->node,
                 sheaf_build_sizes(call->builder, rank_of(self.rows), known));
}

/* A row for each element. `shape` is that of the elements that were never set: -1 in it is an
 * unknown size, and a scalar -1 an unknown rank. */
static sheaf_node *all_rows(sheaf_lowering *call, list self, sheaf_node *shape) {
    if (!rank_of(shape) && !self.rows)
        return SHEAF_UNSUPPORTED(call->builder, "a list whose elements have an unknown rank");
    sheaf_node *own = self.rows ? element_sizes(call, self.rows) : int64(call, 0);
    shape = cast(call, shape, SHEAF_INT64);
    shape = APPLY(call, "where", APPLY(call, "less", shape, number(call, 0)), own, shape);
    return grown((growth){call, self.rows, self.length, shape,
                          sheaf_tf_dtype(call, "element_dtype", dtype_of(self.rows))});
}

static sheaf_node *checked_index(sheaf_lowering *call, list self, sheaf_node *index) {
    sheaf_lower_expect_rank(call, index, 0, 0);
    index = cast(call, index, SHEAF_INT64);
    sheaf_node *fits = APPLY(call, "logical_and", APPLY(call, "less", index, self.length),
                             APPLY(call, "greater_equal", index, number(call, 0)));
    return sheaf_lower_require(call, index, fits, "the list has no such element");
}

static sheaf_node *with_element(sheaf_lowering *call, list self, sheaf_node *index,
                                sheaf_node *element) {
    size_t rank = rank_of(element);
    sheaf_node *rows =
        grown((growth){call, self.rows, self.length, sheaf_lower_sizes(call, element, 0, rank),
                       dtype_of(element)});
    sheaf_node *places = sheaf_lower_range(call, sheaf_lower_size(call, rows, 0));
    sheaf_node *is_set = APPLY(call, "equal", places, checked_index(call, self, index));
    self.rows =
        FORMULA(call, "is_set, x, rows: where(is_set, same_shape(x, gather(rows, 0)), rows)",
                sheaf_lower_extend_rank(call, is_set, rank), element, rows);
    return close_list(call, self);
}

static sheaf_node *lower_empty(sheaf_lowering *call) {
    return close_list(call, (list){.length = int64(call, 0)});
}

static sheaf_node *lower_reserve(sheaf_lowering *call) {
    sheaf_lower_expect_rank(call, call->in[1], 0, 0);
    return close_list(call, (list){.length = cast(call, call->in[1], SHEAF_INT64)});
}

static sheaf_node *lower_from_tensor(sheaf_lowering *call) {
    return close_list(call, (list){sheaf_lower_size(call, call->in[0], 0), call->in[0]});
}

static sheaf_node *lower_stack(sheaf_lowering *call) {
    list self = open_list(call, call->in[0]);
    int64_t count = sheaf_tf_integer(call, "num_elements", -1);
    sheaf_node *rows = all_rows(call, self, call->in[1]), *length = self.length;
    if (count >= 0) {
        length = int64(call, count);
        rows = sheaf_lower_require(call, rows, APPLY(call, "equal", self.length, length),
                                   "the list does not have num_elements elements");
    }
    return sheaf_lower_slice_axis(call, rows, 0, int64(call, 0), length);
}

static sheaf_node *lower_get(sheaf_lowering *call) {
    list self = open_list(call, call->in[0]);
    return APPLY(call, "gather", all_rows(call, self, call->in[2]),
                 checked_index(call, self, call->in[1]));
}

static sheaf_node *lower_set(sheaf_lowering *call) {
    list self = open_list(call, call->in[0]);
    if (sheaf_tf_flag(call, "resize_if_index_out_of_bounds", false))
        self.length = FORMULA(call, "length, index: maximum(length, cast(index, int64) + 1)",
                              self.length, call->in[1]);
    return with_element(call, self, call->in[1], call->in[2]);
}

static sheaf_node *lower_push(sheaf_lowering *call) {
    if (!call->in[1] || call->in[1]->type->kind != SHEAF_TENSOR ||
        tf_call_of(call)->values[1].has_dynamic_rank)
        return SHEAF_UNSUPPORTED(call->builder, "a list of anything but tensors of known rank");
    list self = open_list(call, call->in[0]);
    list longer = {APPLY(call, "add", self.length, number(call, 1)), self.rows};
    return with_element(call, longer, self.length, call->in[1]);
}

static sheaf_node *lower_pop(sheaf_lowering *call) {
    list self = open_list(call, call->in[0]);
    list shorter = {APPLY(call, "subtract", self.length, number(call, 1)), self.rows};
    return RETURN(call, close_list(call, shorter),
                  APPLY(call, "gather", all_rows(call, self, call->in[1]),
                        checked_index(call, self, shorter.length)));
}

/* Rows that are cut off must not come back when it grows again. */
static sheaf_node *without_extra_rows(sheaf_lowering *call, list self) {
    if (!self.rows)
        return NULL;
    sheaf_node *kept = APPLY(call, "minimum", self.length, sheaf_lower_size(call, self.rows, 0));
    return sheaf_lower_slice_axis(call, self.rows, 0, int64(call, 0), kept);
}

static sheaf_node *lower_resize(sheaf_lowering *call) {
    sheaf_lower_expect_rank(call, call->in[1], 0, 0);
    return close_list(call, (list){cast(call, call->in[1], SHEAF_INT64),
                                   without_extra_rows(call, open_list(call, call->in[0]))});
}

static sheaf_node *lower_length(sheaf_lowering *call) {
    return cast(call, open_list(call, call->in[0]).length, SHEAF_INT32);
}

static sheaf_node *lower_element_shape(sheaf_lowering *call) {
    sheaf_node *rows = open_list(call, call->in[0]).rows;
    sheaf_node *shape =
        rows ? sheaf_build_sizes(call->builder, rank_of(rows) - 1, rows->type->tensor.sizes + 1)
             : number(call, -1);
    return cast(call, shape, sheaf_tf_dtype(call, "shape_type", SHEAF_INT32));
}

sheaf_node *sheaf_tf_add_lists(sheaf_lowering *call, sheaf_node *first, sheaf_node *second) {
    list a = open_list(call, first), b = open_list(call, second);
    if (!a.rows || !b.rows)
        return a.rows ? first : second;
    sheaf_node *own = sheaf_lower_size(call, a.rows, 0);
    sheaf_node *count = APPLY(call, "maximum", own, sheaf_lower_size(call, b.rows, 0));
    sheaf_node *shape = APPLY(call, "where", APPLY(call, "greater", own, number(call, 0)),
                              element_sizes(call, a.rows), element_sizes(call, b.rows));
    sheaf_node *rows = grown((growth){call, a.rows, count, shape, dtype_of(a.rows)});
    a.rows =
        APPLY(call, "add", rows, grown((growth){call, b.rows, count, shape, dtype_of(b.rows)}));
    return close_list(call, a);
}

const tf_op sheaf_tf_list_ops[] = {
    {"EmptyTensorList", "ii", .lower = lower_empty},
    {"TensorListElementShape", "o", .lower = lower_element_shape},
    {"TensorListFromTensor", "ti", .lower = lower_from_tensor},
    {"TensorListGetItem", "oii", .lower = lower_get},
    {"TensorListLength", "o", .lower = lower_length},
    {"TensorListPopBack", "oi", lower_pop, .outputs = "output_handle tensor"},
    {"TensorListPushBack", "oa", .lower = lower_push},
    {"TensorListReserve", "ii", .lower = lower_reserve},
    {"TensorListResize", "oi", .lower = lower_resize},
    {"TensorListSetItem", "oit", lower_set, .attributes = "resize_if_index_out_of_bounds"},
    {"TensorListStack", "oi", lower_stack, .attributes = "num_elements"},
    {0},
};
