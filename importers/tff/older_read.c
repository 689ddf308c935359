/* Reads the values of older releases, or gives the functions that make them. */
#include <string.h>

#include "importers/tensorflow/attributes.h"
#include "importers/tensorflow/bindings.h"
#include "importers/tff/older_values.h"
#include "serialization/protobuf/array.h"

static sheaf_status unpack_tensor(const Sheaf__Any *message, Sheaf__TensorProto **out) {
    const char *name = strrchr(message->type_url, '/');
    if (!name || strcmp(name, "/tensorflow.TensorProto") != 0)
        return sheaf_fail(SHEAF_INVALID, "expected a TensorProto as a tensor, found \"%.100s\"",
                          message->type_url);
    return sheaf_message_read(&sheaf__tensor_proto__descriptor, message->value.data,
                              message->value.len, out);
}

static sheaf_status read_if_whole(const Sheaf__TensorProto *message, sheaf_value **out) {
    tf_constant constant;
    SHEAF_TRY(sheaf_tf_constant_read(message, &constant));
    if (constant.given < constant.count)
        return SHEAF_OK;
    return sheaf_tensor_from_proto(constant.dtype, constant.rank, constant.sizes, constant.elements,
                                   out);
}

sheaf_status sheaf_older_tensor_read(const Sheaf__Any *message, sheaf_value **out) {
    SHEAF_SCOPED Sheaf__TensorProto *tensor = NULL;
    SHEAF_TRY(unpack_tensor(message, &tensor));
    return read_if_whole(tensor, out);
}

typedef struct search {
    unsigned forms;
    sheaf_unsupported_list unsupported;
    SHEAF_VECTOR(sheaf_value *) makers;
} search;

static sheaf_status add_maker(search *self, const sheaf_computation *maker) {
    SHEAF_TRY(SHEAF_RESERVE(&self->makers, 1));
    SHEAF_TRY(sheaf_value_function(maker, self->makers.items + self->makers.count));
    self->makers.count++;
    return SHEAF_OK;
}

static sheaf_status visit_tensor(search *self, const Sheaf__Any *message) {
    SHEAF_SCOPED Sheaf__TensorProto *tensor = NULL;
    tf_constant constant;
    self->forms |= SHEAF_SENT_TENSOR_PROTO;
    SHEAF_TRY(unpack_tensor(message, &tensor));
    SHEAF_TRY(sheaf_tf_constant_read(tensor, &constant));
    if (constant.given >= constant.count)
        return SHEAF_OK;
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_SCOPED sheaf_engine *engine = NULL;
    SHEAF_SCOPED sheaf_computation *maker = NULL;
    SHEAF_TRY(sheaf_builder_create(&builder));
    sheaf_build_parameter(builder, NULL);
    sheaf_node *whole =
        sheaf_tf_build_constant(&(sheaf_lowering){builder, .engine = &engine}, &constant);
    SHEAF_TRY(sheaf_builder_finish(builder, sheaf_build_lambda(builder, whole), &maker));
    return add_maker(self, maker);
}

static sheaf_status visit_sequence(search *self, const Sheaf__Value__Sequence *message) {
    const ProtobufCBinaryData *graph = &message->serialized_graph_def;
    self->forms |= graph->len && !message->n_element ? SHEAF_SENT_GRAPH : SHEAF_SENT_ELEMENTS;
    if (!graph->len || message->n_element)
        return SHEAF_OK;
    SHEAF_SCOPED sheaf_type *element = NULL;
    SHEAF_SCOPED sheaf_computation *maker = NULL;
    sheaf_status status = sheaf_type_from_proto(message->element_type, &element);
    if (!status)
        status = sheaf_import_dataset(graph->data, graph->len, element, &self->unsupported, &maker);
    SHEAF_TRY(sheaf_annotate(status, "a dataset"));
    return maker ? add_maker(self, maker) : SHEAF_OK;
}

static sheaf_status visit(search *self, const Sheaf__Value *message) {
    switch (message ? message->kind_case : SHEAF__VALUE__KIND_CLOSURE) {
    case SHEAF__VALUE__KIND__NOT_SET:
        return message->tensor ? visit_tensor(self, message->tensor) : SHEAF_OK;
    case SHEAF__VALUE__KIND_ARRAY:
        self->forms |= SHEAF_SENT_ARRAY;
        return SHEAF_OK;
    case SHEAF__VALUE__KIND_SEQUENCE:
        return visit_sequence(self, message->sequence);
    case SHEAF__VALUE__KIND_STRUCT:
        for (size_t i = 0; i < message->struct_->n_element; i++)
            SHEAF_TRY(visit(self, message->struct_->element[i]->value));
        return SHEAF_OK;
    case SHEAF__VALUE__KIND_FEDERATED:
        for (size_t i = 0; i < message->federated->n_value; i++)
            SHEAF_TRY(visit(self, message->federated->value[i]));
        return SHEAF_OK;
    default:
        return SHEAF_OK;
    }
}

sheaf_status sheaf_value_makers(const Sheaf__Value *message, unsigned *forms, sheaf_list **out) {
    search self = {0};
    sheaf_status status = sheaf_unsupported_finish(&self.unsupported, visit(&self, message));
    sheaf_list *makers = status ? NULL : sheaf_list_create(self.makers.count);
    for (size_t i = 0; makers && i < makers->count; i++)
        makers->items[i] = sheaf_retain(self.makers.items[i]);
    sheaf_values_clear(self.makers.items, self.makers.count);
    sheaf_free(self.makers.items);
    if (!makers)
        return status ? status : sheaf_no_memory();
    *forms |= self.forms;
    *out = makers;
    return SHEAF_OK;
}
