/* Reads an ONNX file with its tensors, and writes it again with other weights. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "importers/onnx/call.h"
#include "serialization/open_beneath_root.h"
#include "serialization/protobuf/array.h"

enum {
    EXTERNAL = 1 /* a tensor's data_location */
};

static bool has_name(const void *named, const void *name) {
    return !strcmp(*(const char *const *)named, name);
}

void *sheaf_onnx_find(const sheaf_index *index, const char *name) {
    return sheaf_index_find(index, sheaf_hash_bytes(0, name, strlen(name)), has_name, name);
}

sheaf_status sheaf_onnx_define(sheaf_index *index, const void *named) {
    const char *name = *(const char *const *)named;
    if (sheaf_onnx_find(index, name))
        return sheaf_fail(SHEAF_INVALID, "\"%.200s\" is defined twice", name);
    return sheaf_index_add(index, sheaf_hash_bytes(0, name, strlen(name)), named);
}

sheaf_status sheaf_onnx_dtype(int64_t number, sheaf_dtype *out) {
    static const sheaf_dtype from_one[] = {
        SHEAF_FLOAT32, SHEAF_UINT8,     SHEAF_INT8,       SHEAF_UINT16,
        SHEAF_INT16,   SHEAF_INT32,     SHEAF_INT64,      SHEAF_STR,
        SHEAF_BOOL,    SHEAF_FLOAT16,   SHEAF_FLOAT64,    SHEAF_UINT32,
        SHEAF_UINT64,  SHEAF_COMPLEX64, SHEAF_COMPLEX128, SHEAF_BFLOAT16};
    if (number < 1)
        return sheaf_fail(SHEAF_INVALID, "a dtype is missing");
    if (number > (int64_t)SHEAF_COUNT(from_one))
        return sheaf_unsupported("ONNX's data type %" PRId64, number);
    *out = from_one[number - 1];
    return SHEAF_OK;
}

#define LIST(field)                                                                                \
    ((sheaf_proto_elements){true, .count = message->n_##field, .items = message->field})

static sheaf_proto_elements elements_of(const Sheaf__OnnxTensor *message, sheaf_dtype dtype) {
    if (message->has_raw_data)
        return (sheaf_proto_elements){.count = message->raw_data.len,
                                      .items = message->raw_data.data};
    if (dtype == SHEAF_FLOAT32 || dtype == SHEAF_COMPLEX64)
        return LIST(float_data);
    if (dtype == SHEAF_FLOAT64 || dtype == SHEAF_COMPLEX128)
        return LIST(double_data);
    if (dtype == SHEAF_UINT32 || dtype == SHEAF_UINT64)
        return LIST(uint64_data);
    if (dtype == SHEAF_STR)
        return LIST(string_data);
    return dtype == SHEAF_INT64 ? LIST(int64_data) : LIST(int32_data);
}

/* A list holds each uint32 in 64 bits. */
static sheaf_status narrow_words(const Sheaf__OnnxTensor *message, sheaf_value **out) {
    SHEAF_SCOPED sheaf_value *wide = NULL;
    SHEAF_TRY(sheaf_tensor_from_proto(SHEAF_UINT64, message->n_dims, message->dims,
                                      LIST(uint64_data), &wide));
    for (size_t i = 0; i < wide->tensor.count; i++)
        if (message->uint64_data[i] > UINT32_MAX)
            return sheaf_fail(SHEAF_INVALID, "element %zu does not fit in uint32", i);
    SHEAF_TRY(sheaf_tensor_create(SHEAF_UINT32, message->n_dims, message->dims, out));
    for (size_t i = 0; i < wide->tensor.count; i++)
        ((uint32_t *)(*out)->tensor.elements)[i] = (uint32_t)message->uint64_data[i];
    return SHEAF_OK;
}

sheaf_status sheaf_onnx_tensor(const Sheaf__OnnxTensor *message, sheaf_value **out) {
    sheaf_dtype dtype = SHEAF_BOOL;
    if (!message)
        return sheaf_fail(SHEAF_INVALID, "a tensor is missing");
    if (message->data_location)
        return sheaf_unsupported("external data in an attribute");
    SHEAF_TRY(sheaf_onnx_dtype(message->data_type, &dtype));
    if (dtype == SHEAF_UINT32 && !message->has_raw_data)
        return narrow_words(message, out);
    return sheaf_tensor_from_proto(dtype, message->n_dims, message->dims,
                                   elements_of(message, dtype), out);
}

static const char *entry_of(const Sheaf__OnnxTensor *tensor, const char *key) {
    for (size_t i = 0; i < tensor->n_external_data; i++)
        if (!strcmp(tensor->external_data[i]->key, key))
            return tensor->external_data[i]->value;
    return NULL;
}

/* Leaves `count` as it is if there is no such entry. */
static sheaf_status read_count(const Sheaf__OnnxTensor *tensor, const char *key, uint64_t *count) {
    const char *text = entry_of(tensor, key);
    if (text && (!*text || strlen(text) > 18 || text[strspn(text, "0123456789")]))
        return sheaf_fail(SHEAF_INVALID, "its %s is not a count of bytes", key);
    *count = text ? strtoull(text, NULL, 10) : *count;
    return SHEAF_OK;
}

/* Many tensors may name the same bytes, so `room` bounds their sum. */
static sheaf_status read_range(int descriptor, Sheaf__OnnxTensor *tensor, size_t *room) {
    struct stat facts;
    uint64_t offset = 0;
    if (fstat(descriptor, &facts))
        return sheaf_file_error(SHEAF_INVALID, "its size", errno);
    SHEAF_TRY(read_count(tensor, "offset", &offset));
    uint64_t size = (uint64_t)facts.st_size, length = offset < size ? size - offset : 0;
    SHEAF_TRY(read_count(tensor, "length", &length));
    if (offset + length > size)
        return sheaf_fail(SHEAF_INVALID, "the tensor ends at byte %" PRIu64 " of %" PRIu64,
                          offset + length, size);
    if (length > *room)
        return sheaf_fail(SHEAF_INVALID, "the model is above the limit of %d bytes",
                          SHEAF_MAX_MESSAGE_BYTES);
    *room -= length;
    uint8_t *bytes = sheaf_object_create_raw(length, NULL);
    if (!bytes)
        return sheaf_no_memory();
    tensor->raw_data = (ProtobufCBinaryData){length, bytes};
    tensor->has_raw_data = true;
    for (size_t done = 0; done < length;) {
        ssize_t got = pread(descriptor, bytes + done, length - done, (off_t)(offset + done));
        if (got <= 0 && !(got && errno == EINTR))
            return sheaf_file_error(SHEAF_INVALID, "reading it", got ? errno : ENODATA);
        done += got > 0 ? (size_t)got : 0;
    }
    return SHEAF_OK;
}

/* Moves the data into the message, which then owns it. */
static sheaf_status read_external(Sheaf__OnnxTensor *tensor, const char *folder, size_t *room) {
    const char *location = entry_of(tensor, "location");
    SHEAF_SCOPED char *root = NULL;
    int descriptor = -1;
    if (tensor->data_location != EXTERNAL || !location || tensor->has_raw_data)
        return sheaf_fail(SHEAF_INVALID, "it must have either data or a location");
    if (!folder)
        return sheaf_fail(SHEAF_INVALID,
                          "its data is in another file, but the model has no folder");
    SHEAF_TRY(sheaf_find_root(folder, &root));
    sheaf_status status = sheaf_open_beneath(root, location, false, &descriptor);
    if (status && status->code == SHEAF_INVALID) {
        sheaf_release(status);
        return sheaf_fail(SHEAF_INVALID,
                          "its data must be in a readable file beneath the model's folder, "
                          "which \"%.200s\" is not",
                          location);
    }
    SHEAF_TRY(status);
    status = read_range(descriptor, tensor, room);
    close(descriptor);
    tensor->data_location = 0;
    return sheaf_annotate(status, "%.200s", location);
}

static sheaf_status read_initializer(Sheaf__OnnxTensor *tensor, const char *folder, size_t *room,
                                     sheaf_onnx_initializer *out) {
    out->name = tensor->name;
    if (!*tensor->name)
        return sheaf_fail(SHEAF_INVALID, "it has no name");
    if (tensor->data_location) {
        SHEAF_TRY(read_external(tensor, folder, room));
        out->location = entry_of(tensor, "location");
        out->external = (sheaf_string){(const char *)tensor->raw_data.data, tensor->raw_data.len};
    }
    return sheaf_onnx_tensor(tensor, &out->value);
}

static sheaf_status read_input(const Sheaf__OnnxValue *input, sheaf_type **out) {
    const Sheaf__OnnxTensorType *type = input->type ? input->type->tensor_type : NULL;
    int64_t sizes[SHEAF_MAX_RANK];
    sheaf_dtype dtype = SHEAF_BOOL;
    if (!type || !type->shape)
        return sheaf_unsupported("an input %s", type ? "of unknown rank" : "that is not a tensor");
    if (type->shape->n_dim > SHEAF_MAX_RANK)
        return sheaf_fail(SHEAF_INVALID, "a tensor has at most %d axes", SHEAF_MAX_RANK);
    SHEAF_TRY(sheaf_onnx_dtype(type->elem_type, &dtype));
    for (size_t axis = 0; axis < type->shape->n_dim; axis++) {
        const Sheaf__OnnxSize *size = type->shape->dim[axis];
        sizes[axis] =
            size->has_dim_value && size->dim_value >= 0 ? size->dim_value : SHEAF_ANY_SIZE;
    }
    return sheaf_type_tensor(dtype, type->shape->n_dim, sizes, out);
}

static sheaf_status read_inputs(sheaf_onnx *model, const sheaf_index *initializers) {
    const Sheaf__OnnxGraph *graph = model->message->graph;
    SHEAF_SCOPED sheaf_list *types = sheaf_list_create(graph->n_input);
    SHEAF_SCOPED_MEMORY const char **names = sheaf_allocate(graph->n_input, sizeof *names);
    size_t count = 0;
    if (!types || !names)
        return sheaf_no_memory();
    for (size_t i = 0; i < graph->n_input; i++) {
        sheaf_type *type = NULL;
        names[count] = graph->input[i]->name;
        if (sheaf_onnx_find(initializers, names[count]))
            continue;
        if (!*names[count])
            return sheaf_fail(SHEAF_INVALID, "input %zu has no name", i);
        SHEAF_TRY(
            sheaf_annotate(read_input(graph->input[i], &type), "input \"%.200s\"", names[count]));
        types->items[count++] = type;
    }
    return sheaf_type_struct(count, names, (void *)types->items, &model->inputs);
}

/* An unsupported dtype is left for the lowering, which lists all of it. */
static sheaf_status read_graph(sheaf_onnx *model, const char *folder, size_t room) {
    const Sheaf__OnnxGraph *graph = model->message->graph;
    SHEAF_SCOPED_WITH(sheaf_index_clear) sheaf_index names = {0};
    if (graph->n_sparse_initializer)
        return sheaf_unsupported("sparse initializers");
    model->initializers = sheaf_allocate(graph->n_initializer, sizeof *model->initializers);
    if (!model->initializers)
        return sheaf_no_memory();
    model->initializer_count = graph->n_initializer;
    for (size_t i = 0; i < graph->n_initializer; i++) {
        sheaf_onnx_initializer *one = &model->initializers[i];
        sheaf_status status = read_initializer(graph->initializer[i], folder, &room, one);
        if (!sheaf_status_is_unsupported(status))
            SHEAF_TRY(sheaf_annotate(status, "initializer \"%.200s\"", one->name));
        sheaf_release(status);
        SHEAF_TRY(sheaf_onnx_define(&names, one));
    }
    SHEAF_TRY(read_inputs(model, &names));
    return sheaf_onnx_guess_roles(model);
}

static void destroy_model(void *object) {
    sheaf_onnx *model = object;
    for (size_t i = 0; i < model->initializer_count; i++)
        sheaf_release(model->initializers[i].value);
    sheaf_free(model->initializers);
    sheaf_release(model->inputs);
    sheaf_release(model->message);
}

sheaf_status sheaf_onnx_read(const void *bytes, size_t size, const char *folder, sheaf_onnx **out) {
    SHEAF_SCOPED sheaf_onnx *model = sheaf_object_create(sizeof *model, destroy_model);
    if (!model)
        return sheaf_no_memory();
    SHEAF_TRY(sheaf_message_read(&sheaf__onnx_model__descriptor, bytes, size, &model->message));
    const Sheaf__OnnxModel *message = model->message;
    if (!message->graph || !message->n_opset_import)
        return sheaf_fail(SHEAF_INVALID, "it is not an ONNX model, since it has no %s",
                          message->graph ? "opset" : "graph");
    for (size_t i = 0; i < message->n_opset_import; i++)
        if (sheaf_onnx_is_standard(message->opset_import[i]->domain))
            model->opset = message->opset_import[i]->version;
    SHEAF_TRY(read_graph(model, folder, SHEAF_MAX_MESSAGE_BYTES - size));
    *out = SHEAF_TAKE(model);
    return SHEAF_OK;
}

sheaf_status sheaf_onnx_read_file(const char *path, const sheaf_bytes *bytes, sheaf_onnx **out) {
    SHEAF_SCOPED char *folder = NULL;
    SHEAF_TRY(sheaf_file_resolve(path, ".", &folder));
    return sheaf_onnx_read(bytes->data, bytes->size, folder, out);
}

/* The copies are shallow, so the model stays as it is. */
sheaf_status sheaf_onnx_write(const sheaf_onnx *model, const sheaf_value *tensors,
                              sheaf_bytes **out) {
    size_t count = model->initializer_count;
    Sheaf__OnnxModel message = *model->message;
    Sheaf__OnnxGraph graph = *message.graph;
    SHEAF_SCOPED_MEMORY Sheaf__OnnxTensor *copies = sheaf_allocate(count, sizeof *copies);
    SHEAF_SCOPED_MEMORY Sheaf__OnnxTensor **list = sheaf_allocate(count, sizeof *list);
    if (!copies || !list)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++) {
        Sheaf__OnnxTensor *copy = list[i] = &copies[i];
        *copy = *graph.initializer[i];
        copy->n_external_data = 0;
        const sheaf_value *tensor = sheaf_value_field(tensors, copy->name);
        if (!tensor)
            continue;
        copy->n_float_data = 0;
        copy->has_raw_data = true;
        copy->raw_data = (ProtobufCBinaryData){sheaf_tensor_bytes(tensor), tensor->tensor.elements};
    }
    graph.initializer = list;
    message.graph = &graph;
    return sheaf_message_write(&message.base, 0, out);
}
