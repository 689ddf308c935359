/* Writes values for older releases. A sequence's graph has a TensorSliceDataset for each run of
 * elements with the same shapes, and a balanced tree of ConcatenateDataset over those. */
#include <stdio.h>
#include <string.h>

#include "importers/tensorflow/bindings.h"
#include "importers/tff/older_values.h"
#include "serialization/protobuf/array.h"
#include "serialization/protobuf/graph.pb-c.h"
#include "values/containers.h"
#include "values/sequence.h"

enum {
    NAME_BYTES = 24,
    TENSOR_BYTES = 256,  /* of a message, beside its elements */
    NODE_BYTES = 4096,   /* likewise */
    COPIES = 3,          /* of the elements: stacked, packed, and packed again in the reply */
    MOST_ATTRIBUTES = 2, /* of the nodes that are written */
};

static bool wants_tensor_proto(unsigned forms) {
    return forms & SHEAF_SENT_TENSOR_PROTO || !(forms & (SHEAF_SENT_ARRAY | SHEAF_SENT_ELEMENTS));
}

static bool wants_graph(const sheaf_value *sequence, unsigned forms) {
    const sheaf_type *element = sequence->sequence.element;
    return element->leaf_count &&
           !(element->holds & ~(SHEAF_HOLDS(SHEAF_TENSOR) | SHEAF_HOLDS(SHEAF_STRUCT))) &&
           (forms & SHEAF_SENT_GRAPH || !(forms & SHEAF_SENT_ELEMENTS));
}

/* Of two values of one type. */
static bool have_same_shapes(const sheaf_value *a, const sheaf_value *b) {
    for (size_t axis = 0; a->kind == SHEAF_TENSOR && axis < a->tensor.rank; axis++)
        if (a->tensor.sizes[axis] != b->tensor.sizes[axis])
            return false;
    for (size_t i = 0; a->kind == SHEAF_STRUCT && i < a->fields.count; i++)
        if (!have_same_shapes(a->fields.values[i], b->fields.values[i]))
            return false;
    return true;
}

/* Each change of the shapes halves at most one range on each level of the tree. */
static size_t most_runs(sheaf_items elements) {
    size_t runs = 1, levels = 1;
    while (elements.count >> levels)
        levels++;
    for (size_t i = 1; i < elements.count && runs < elements.count; i++)
        runs += have_same_shapes(elements.values[i - 1], elements.values[i]) ? 0 : levels;
    return runs;
}

static void add_size(const sheaf_value *value, unsigned forms, bool is_element, size_t most,
                     size_t *size) {
    *size += sizeof value;
    if (value->kind == SHEAF_TENSOR && (is_element || wants_tensor_proto(forms)))
        *size += (is_element ? 0 : TENSOR_BYTES) + COPIES * sheaf_value_bytes(value);
    if (value->kind == SHEAF_SEQUENCE && !wants_graph(value, forms))
        return;
    sheaf_items parts = sheaf_items_of(value);
    if (value->kind == SHEAF_SEQUENCE) {
        is_element = true;
        *size += NODE_BYTES * most_runs(parts) * value->sequence.element->leaf_count;
    }
    for (size_t i = 0; i < parts.count && *size <= most; i++)
        add_size(parts.values[i], forms, is_element, most, size);
}

size_t sheaf_older_forms_size(const sheaf_value *value, unsigned forms, size_t most) {
    size_t size = 0;
    add_size(value, forms, false, most, &size);
    return size;
}

static sheaf_status write_shape(sheaf_arena *arena, size_t rank, const int64_t *sizes,
                                Sheaf__TensorShapeProto **out) {
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, *out, tensor_shape_proto));
    SHEAF_TRY(SHEAF_NEW_LIST(arena, *out, dim, rank));
    for (size_t i = 0; i < rank; i++) {
        SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, (*out)->dim[i], tensor_shape_proto__dim));
        (*out)->dim[i]->size = sizes[i];
    }
    return SHEAF_OK;
}

/* One tensor of this shape, whose elements are those of `count` parts that lie `stride` apart. */
typedef struct joined_tensor {
    sheaf_dtype dtype;
    size_t rank;
    const int64_t *sizes;
    size_t count, stride;
    const sheaf_value *const *parts;
} joined_tensor;

static sheaf_status write_tensor(sheaf_arena *arena, joined_tensor whole,
                                 Sheaf__TensorProto **out) {
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, *out, tensor_proto));
    Sheaf__TensorProto *tensor = *out;
    tensor->dtype = sheaf_dtype_to_proto(whole.dtype);
    SHEAF_TRY(write_shape(arena, whole.rank, whole.sizes, &tensor->tensor_shape));
    size_t length = whole.count ? whole.parts[0]->tensor.count : 0;
    if (whole.dtype == SHEAF_STR) {
        SHEAF_TRY(SHEAF_NEW_LIST(arena, tensor, string_val, whole.count * length));
        for (size_t i = 0; i < tensor->n_string_val; i++) {
            const sheaf_string *strings = whole.parts[i / length * whole.stride]->tensor.elements;
            tensor->string_val[i] = (ProtobufCBinaryData){strings[i % length].size,
                                                          (uint8_t *)strings[i % length].bytes};
        }
        return SHEAF_OK;
    }
    size_t bytes = length * sheaf_dtypes[whole.dtype].size;
    uint8_t *content = sheaf_arena_allocate(arena, whole.count, bytes);
    for (size_t i = 0; content && bytes && i < whole.count; i++)
        memcpy(content + i * bytes, whole.parts[i * whole.stride]->tensor.elements, bytes);
    tensor->tensor_content = (ProtobufCBinaryData){whole.count * bytes, content};
    return content ? SHEAF_OK : sheaf_no_memory();
}

static sheaf_status pack(sheaf_arena *arena, const ProtobufCMessage *message,
                         ProtobufCBinaryData *out) {
    sheaf_bytes *bytes;
    SHEAF_TRY(sheaf_message_write(message, 0, &bytes));
    *out = (ProtobufCBinaryData){bytes->size, (uint8_t *)bytes->data};
    return sheaf_arena_hold(arena, bytes);
}

static sheaf_status add_tensor_proto(sheaf_arena *arena, const sheaf_value *value,
                                     Sheaf__Value *message) {
    SHEAF_SCOPED_WITH(sheaf_arena_clear) sheaf_arena scratch = {0};
    Sheaf__TensorProto *tensor;
    joined_tensor whole = {
        value->tensor.dtype, value->tensor.rank, value->tensor.sizes, 1, 1, &value};
    SHEAF_TRY(write_tensor(&scratch, whole, &tensor));
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, message->tensor, any));
    message->tensor->type_url = (char *)"type.googleapis.com/tensorflow.TensorProto";
    return pack(arena, &tensor->base, &message->tensor->value);
}

typedef struct dataset_writer {
    sheaf_arena arena;
    SHEAF_VECTOR(Sheaf__NodeDef *) nodes;
    size_t width;
    size_t *order;        /* of the leaves, as components */
    sheaf_type **types;   /* of the leaves */
    sheaf_value **leaves; /* of all the elements */
} dataset_writer;

static void clear_writer(dataset_writer *self) {
    sheaf_arena_clear(&self->arena);
    sheaf_free(self->nodes.items);
}

static sheaf_status add_node(dataset_writer *self, const char *op, size_t count, char **inputs,
                             Sheaf__NodeDef **out) {
    SHEAF_TRY(SHEAF_NEW_MESSAGE(&self->arena, *out, node_def));
    Sheaf__NodeDef *node = *out;
    SHEAF_TRY(SHEAF_NEW_LIST(&self->arena, node, attr, MOST_ATTRIBUTES));
    SHEAF_TRY(SHEAF_NEW_LIST(&self->arena, node, input, count));
    if (!(node->name = sheaf_arena_allocate(&self->arena, NAME_BYTES, 1)))
        return sheaf_no_memory();
    snprintf(node->name, NAME_BYTES, "n%zu", self->nodes.count);
    for (size_t i = 0; i < count; i++)
        node->input[i] = inputs[i];
    node->op = (char *)op;
    node->n_attr = 0;
    return SHEAF_PUSH(&self->nodes, node);
}

static sheaf_status set(dataset_writer *self, Sheaf__NodeDef *node, const char *key,
                        Sheaf__AttrValue value) {
    Sheaf__Attr *attribute;
    SHEAF_TRY(SHEAF_NEW_MESSAGE(&self->arena, attribute, attr));
    SHEAF_TRY(SHEAF_NEW_MESSAGE(&self->arena, attribute->value, attr_value));
    value.base = attribute->value->base;
    *attribute->value = value;
    attribute->key = (char *)key;
    node->attr[node->n_attr++] = attribute;
    return SHEAF_OK;
}

#define VALUE(kind, ...)                                                                           \
    ((Sheaf__AttrValue){.kind_case = SHEAF__ATTR_VALUE__KIND_##kind, __VA_ARGS__})

/* Gives the attributes that every dataset op has. */
static sheaf_status describe(dataset_writer *self, Sheaf__NodeDef *node, const char *types_key) {
    Sheaf__AttrList *dtypes, *shapes;
    SHEAF_TRY(SHEAF_NEW_MESSAGE(&self->arena, dtypes, attr_list));
    SHEAF_TRY(SHEAF_NEW_MESSAGE(&self->arena, shapes, attr_list));
    SHEAF_TRY(SHEAF_NEW_LIST(&self->arena, dtypes, type, self->width));
    SHEAF_TRY(SHEAF_NEW_LIST(&self->arena, shapes, shape, self->width));
    for (size_t i = 0; i < self->width; i++) {
        const sheaf_type *type = self->types[self->order[i]];
        dtypes->type[i] = sheaf_dtype_to_proto(type->tensor.dtype);
        SHEAF_TRY(
            write_shape(&self->arena, type->tensor.rank, type->tensor.sizes, &shapes->shape[i]));
    }
    SHEAF_TRY(set(self, node, types_key, VALUE(LIST, .list = dtypes)));
    return set(self, node, "output_shapes", VALUE(LIST, .list = shapes));
}

/* One leaf of `count` elements from `first`, stacked. */
static sheaf_status write_column(dataset_writer *self, size_t leaf, size_t first, size_t count,
                                 char **name) {
    const sheaf_type *type = self->types[leaf];
    sheaf_value **parts = self->leaves + first * self->width + leaf;
    int64_t sizes[SHEAF_MAX_RANK + 1] = {(int64_t)count};
    for (size_t i = 0; i < type->tensor.rank; i++) {
        int64_t size = count ? (*parts)->tensor.sizes[i] : type->tensor.sizes[i];
        sizes[i + 1] = size == SHEAF_ANY_SIZE ? 0 : size;
    }
    joined_tensor whole = {type->tensor.dtype,
                           type->tensor.rank + 1,
                           sizes,
                           count,
                           self->width,
                           (const sheaf_value *const *)parts};
    Sheaf__TensorProto *tensor;
    Sheaf__NodeDef *node;
    SHEAF_TRY(write_tensor(&self->arena, whole, &tensor));
    SHEAF_TRY(add_node(self, "Const", 0, NULL, &node));
    *name = node->name;
    SHEAF_TRY(set(self, node, "dtype", VALUE(TYPE, .type = tensor->dtype)));
    return set(self, node, "value", VALUE(TENSOR, .tensor = tensor));
}

static sheaf_status write_elements(dataset_writer *self, size_t first, size_t count, char **name) {
    bool is_run = true;
    for (size_t i = (first + 1) * self->width; is_run && i < (first + count) * self->width; i++)
        is_run = have_same_shapes(self->leaves[i - self->width], self->leaves[i]);
    char **inputs = sheaf_arena_allocate(&self->arena, self->width + 1, sizeof *inputs);
    if (!inputs)
        return sheaf_no_memory();
    for (size_t i = 0; is_run && i < self->width; i++)
        SHEAF_TRY(write_column(self, self->order[i], first, count, &inputs[i]));
    if (!is_run) {
        SHEAF_TRY(write_elements(self, first, count / 2, &inputs[0]));
        SHEAF_TRY(write_elements(self, first + count / 2, count - count / 2, &inputs[1]));
    }
    Sheaf__NodeDef *node;
    SHEAF_TRY(add_node(self, is_run ? "TensorSliceDataset" : "ConcatenateDataset",
                       is_run ? self->width : 2, inputs, &node));
    *name = node->name;
    return describe(self, node, is_run ? "Toutput_types" : "output_types");
}

static sheaf_status add_graph(sheaf_arena *arena, const sheaf_value *value,
                              Sheaf__Value__Sequence *message) {
    const sheaf_type *element = value->sequence.element;
    sheaf_items items = sheaf_list_items(value);
    SHEAF_SCOPED_WITH(clear_writer) dataset_writer self = {.width = element->leaf_count};
    self.types = sheaf_arena_allocate(&self.arena, self.width, sizeof *self.types);
    self.leaves =
        sheaf_arena_allocate(&self.arena, items.count + 1, self.width * sizeof *self.leaves);
    self.order = sheaf_arena_allocate(&self.arena, self.width, sizeof *self.order);
    if (!self.types || !self.leaves || !self.order)
        return sheaf_no_memory();
    SHEAF_TRY(sheaf_tf_order_leaves(element, 0, self.order));
    sheaf_type_leaves(element, self.types);
    for (size_t i = 0; i < items.count; i++)
        sheaf_value_leaves(items.values[i], self.leaves + i * self.width);
    char *root;
    Sheaf__NodeDef *result;
    SHEAF_TRY(write_elements(&self, 0, items.count, &root));
    SHEAF_TRY(add_node(&self, "_Retval", 1, &root, &result));
    SHEAF_TRY(set(&self, result, "T", VALUE(TYPE, .type = SHEAF__DATA_TYPE__DT_VARIANT)));
    SHEAF_TRY(set(&self, result, "index", VALUE(I, .i = 0)));
    Sheaf__GraphDef graph = SHEAF__GRAPH_DEF__INIT;
    graph.n_node = self.nodes.count;
    graph.node = self.nodes.items;
    return pack(arena, &graph.base, &message->serialized_graph_def);
}

sheaf_status sheaf_older_forms_write(sheaf_arena *arena, const sheaf_value *value, unsigned forms,
                                     Sheaf__Value *message) {
    bool is_older =
        !(forms & SHEAF_SENT_ELEMENTS) && forms & (SHEAF_SENT_TENSOR_PROTO | SHEAF_SENT_GRAPH);
    if (value->kind == SHEAF_TENSOR && wants_tensor_proto(forms)) {
        if (forms & SHEAF_SENT_TENSOR_PROTO && !(forms & SHEAF_SENT_ARRAY))
            message->kind_case = SHEAF__VALUE__KIND__NOT_SET;
        return add_tensor_proto(arena, value, message);
    }
    if (value->kind == SHEAF_SEQUENCE && wants_graph(value, forms)) {
        if (is_older)
            message->sequence->n_element = 0;
        return add_graph(arena, value, message->sequence);
    }
    sheaf_items parts = sheaf_items_of(value);
    for (size_t i = 0; value->kind != SHEAF_SEQUENCE && i < parts.count; i++)
        SHEAF_TRY(sheaf_older_forms_write(arena, parts.values[i], forms,
                                          value->kind == SHEAF_STRUCT
                                              ? message->struct_->element[i]->value
                                              : message->federated->value[i]));
    return SHEAF_OK;
}
