/* A network that is an ONNX file: see docs/onnx.md. */
#include "computations/op.h"
#include "computations/shorthand.h"
#include "importers/onnx/onnx.h"
#include "importers/xla/model.h"
#include "learning/building.h"
#include "learning/models/network.h"
#include "learning/models/patterns.h"
#include "serialization/file.h"

/* An object. */
struct sheaf_onnx_network {
    sheaf_onnx *model;
    sheaf_type *x;       /* the struct of the inputs, each of which has only its first size open */
    bool has_class_axis; /* the job gives one */
    int64_t class_axis;
};

static void destroy(void *object) {
    sheaf_onnx_network *self = object;
    sheaf_release(self->model);
    sheaf_release(self->x);
}

/* `given` is the job's `input`, which only a single input can take its open sizes from. */
static sheaf_status batch_type(const sheaf_type *declared, const sheaf_shape *given,
                               sheaf_type **out) {
    int64_t sizes[SHEAF_MAX_RANK] = {SHEAF_ANY_SIZE};
    size_t rank = declared->tensor.rank;
    if (!rank)
        return sheaf_fail(SHEAF_INVALID, "it is a scalar, but its first axis must be the batch");
    for (size_t axis = 1; axis < rank; axis++) {
        sizes[axis] = declared->tensor.sizes[axis];
        if (given && given->rank == rank - 1 && sizes[axis] == SHEAF_ANY_SIZE)
            sizes[axis] = given->sizes[axis - 1];
        if (sizes[axis] == SHEAF_ANY_SIZE)
            return sheaf_fail(SHEAF_INVALID, "axis %zu of %s is open; %s", axis,
                              sheaf_label(declared).text,
                              given ? "give an example's shape as model.input"
                                    : "export the model with only its batch dynamic");
        if (given && rank > 2 && given->rank == rank - 1 && sizes[axis] != given->sizes[axis - 1])
            return sheaf_fail(SHEAF_INVALID, "model.input does not fit %s",
                              sheaf_label(declared).text);
    }
    return sheaf_type_tensor(declared->tensor.dtype, rank, sizes, out);
}

static sheaf_shape shape_after_batch(const sheaf_type *type) {
    sheaf_shape shape = {.rank = type->tensor.rank - 1};
    memcpy(shape.sizes, type->tensor.sizes + 1, shape.rank * sizeof *shape.sizes);
    return shape;
}

/* Without `input`, an example has the shape of the only input, or the numbers of all in a row. */
static sheaf_status read_inputs(sheaf_network *network) {
    const sheaf_type *declared = network->onnx->model->inputs;
    size_t count = declared->fields.count, total = 0;
    SHEAF_SCOPED sheaf_list *types = sheaf_list_create(count);
    SHEAF_SCOPED_MEMORY const char **names = sheaf_allocate(count, sizeof *names);
    if (!types || !names)
        return sheaf_no_memory();
    if (!count)
        return sheaf_fail(SHEAF_INVALID, "the graph has no inputs");
    for (size_t i = 0; i < count; i++) {
        sheaf_type *type = NULL;
        names[i] = sheaf_names_at(declared->fields.names, i);
        SHEAF_TRY(sheaf_annotate(
            batch_type(declared->fields.types[i], count == 1 ? &network->input : NULL, &type),
            "input \"%.200s\"", names[i]));
        types->items[i] = type;
        sheaf_shape shape = type ? shape_after_batch(type) : (sheaf_shape){0};
        total += sheaf_shape_elements(&shape) & INT32_MAX; /* a larger one is refused below */
    }
    SHEAF_TRY(sheaf_type_struct(count, names, (void *)types->items, &network->onnx->x));
    if (!json_object_get(network->place.value, "input")) {
        sheaf_shape first = shape_after_batch(types->items[0]);
        network->input = count == 1 && first.rank ? first : (sheaf_shape){1, {(int64_t)total}};
    }
    return sheaf_network_take_inputs(network, network->onnx->x);
}

static bool can_be_weight(const sheaf_value *tensor) {
    return tensor && tensor->tensor.dtype == SHEAF_FLOAT32 && tensor->tensor.count &&
           tensor->tensor.count <= INT32_MAX && tensor->tensor.rank < SHEAF_MAX_RANK;
}

/* The last pattern that matches decides, and without one the importer's guess. */
static bool is_trained(const json_t *patterns, const sheaf_onnx_initializer *one) {
    if (one->role == SHEAF_ONNX_STATISTIC)
        return false;
    for (size_t i = 0; i < json_array_size(patterns); i++)
        if (sheaf_pattern_matches(json_string_value(json_array_get(patterns, i)), one->name))
            return sheaf_patterns_choose(patterns, one->name);
    return one->role == SHEAF_ONNX_PARAMETER;
}

static sheaf_status check_pattern(sheaf_json place, const sheaf_onnx *model) {
    const char *example = NULL;
    for (size_t i = 0; i < model->initializer_count; i++) {
        if (!can_be_weight(model->initializers[i].value))
            continue;
        example = model->initializers[i].name;
        if (sheaf_pattern_matches(json_string_value(place.value), example))
            return SHEAF_OK;
    }
    return example ? sheaf_pattern_refuse(place, example) : SHEAF_OK;
}

/* Constants are not weights, so the compiler sees their values. */
static sheaf_status declare_weights(sheaf_network *network) {
    const sheaf_onnx *model = network->onnx->model;
    sheaf_json patterns = sheaf_json_nullable(network->place, "trainable");
    SHEAF_TRY(sheaf_patterns_read(patterns, 0));
    for (size_t i = 0; i < json_array_size(patterns.value); i++)
        SHEAF_TRY(check_pattern(sheaf_json_item(patterns, i), model));
    for (size_t i = 0; i < model->initializer_count; i++) {
        const sheaf_onnx_initializer *one = &model->initializers[i];
        sheaf_weight weight = {.start = one->value, .trainable = is_trained(patterns.value, one)};
        if (!can_be_weight(one->value) || (!weight.trainable && one->role == SHEAF_ONNX_CONSTANT))
            continue;
        weight.shape.rank = one->value->tensor.rank;
        for (size_t axis = 0; axis < weight.shape.rank; axis++)
            weight.shape.sizes[axis] = one->value->tensor.sizes[axis];
        SHEAF_TRY(SHEAF_RESERVE(&network->weights, 1));
        if (!(weight.name = sheaf_text_copy(one->name, strlen(one->name))))
            return sheaf_no_memory();
        network->weights.items[network->weights.count++] = weight;
    }
    return SHEAF_OK;
}

static bool applies(const sheaf_node *node, const char *op) {
    return node && op && sheaf_node_is_op(node, op);
}

/* By default the classes are on axis 1 if the graph has just moved them there from the end, as a
 * convolution's channels are. Otherwise they are last, unless the labels could fit either. */
static sheaf_node *with_classes_last(sheaf_builder *builder, const sheaf_network *network,
                                     sheaf_node *y) {
    int64_t rank = (int64_t)y->type->tensor.rank, axis = network->onnx->class_axis,
            order[SHEAF_MAX_RANK];
    if (!network->onnx->has_class_axis) {
        sheaf_onnx_order(y, order);
        bool has_choice = network->loss->labels->sparse && rank > 2;
        const int64_t *sizes = y->type->tensor.sizes;
        axis = has_choice && order[1] == rank - 1 ? 1 : -1;
        if (has_choice && axis < 0 && sizes[1] > 1 && sizes[1] == sizes[rank - 1])
            return sheaf_builder_fail(
                builder, sheaf_fail(SHEAF_INVALID,
                                    "the classes of %s may be on axis 1 or on the last; set "
                                    "model.class_axis to 1 or -1",
                                    sheaf_label(y->type).text));
    }
    axis += axis < 0 ? rank : 0;
    if (axis < 1 || axis >= rank)
        return sheaf_builder_fail(
            builder,
            sheaf_fail(SHEAF_INVALID, "model.class_axis is not an axis after the batch of %s",
                       sheaf_label(y->type).text));
    for (int64_t i = 0; i < rank; i++)
        order[i] = i == rank - 1 ? axis : i + (i >= axis);
    return sheaf_onnx_transpose(builder, y, order);
}

/* The graph's first output, without the activation that the loss applies itself. */
static sheaf_node *build_output(sheaf_builder *builder, const sheaf_network *network,
                                sheaf_node *outputs) {
    sheaf_node *y = sheaf_build_item(builder, outputs, 0);
    if (!y || y->type->kind != SHEAF_TENSOR || !y->type->tensor.rank)
        return y;
    if (applies(y, "squeeze") && y->type->tensor.rank == 1 &&
        y->operands[0]->type->tensor.rank == 2 && y->operands[0]->type->tensor.sizes[1] == 1)
        y = y->operands[0];
    bool is_vector = y->type->tensor.rank == 1;
    y = is_vector ? y : with_classes_last(builder, network, y);
    y = applies(y, network->loss->folds) ? y->operands[0] : y;
    return is_vector ? SHEAF_FORMULA(builder, "y: expand_dims(y, 1)", y) : y;
}

/* `tensors` has a node for each weight, as it is held, and those of statistics are replaced. */
static sheaf_node *build_graph(const sheaf_network *network, sheaf_onnx_pass pass,
                               sheaf_node **tensors) {
    const sheaf_onnx *model = network->onnx->model;
    const sheaf_weight *weights = network->weights.items;
    pass.weights =
        sheaf_builder_allocate(pass.builder, model->initializer_count, sizeof *pass.weights);
    pass.is_frozen = sheaf_builder_allocate(pass.builder, model->initializer_count, sizeof(bool));
    for (size_t i = 0, w = 0; pass.weights && pass.is_frozen && w < network->weights.count; i++) {
        int64_t back[SHEAF_MAX_RANK];
        if (model->initializers[i].value != weights[w].start)
            continue;
        for (size_t axis = 0; axis < weights[w].shape.rank; axis++)
            back[sheaf_weight_axis(&weights[w], axis)] = (int64_t)axis;
        pass.is_frozen[i] = weights[w].is_frozen;
        pass.weights[i] = sheaf_onnx_transpose(pass.builder, tensors[w++], back);
    }
    if (!pass.weights || sheaf_builder_status(pass.builder))
        return NULL;
    sheaf_node *outputs = sheaf_onnx_build(model, &pass);
    for (size_t i = 0, w = 0; w < network->weights.count; i++) {
        if (model->initializers[i].value != weights[w].start)
            continue;
        if (model->initializers[i].role == SHEAF_ONNX_STATISTIC)
            tensors[w] = pass.weights[i];
        w++;
    }
    return build_output(pass.builder, network, outputs);
}

static sheaf_node *build(const sheaf_network *network, const sheaf_pass *pass, sheaf_node **tensors,
                         sheaf_node *x) {
    sheaf_onnx_pass own = {pass->builder,
                           pass->training ? SHEAF_ONNX_TRAINING : SHEAF_ONNX_INFERENCE,
                           sheaf_network_build_inputs(pass->builder, network, network->onnx->x, x),
                           .seed = pass->seed};
    return build_graph(network, own, tensors);
}

/* A weight that is read only through one transpose, as a convolution's kernel is, is held so. Then
 * no step transposes it or its gradient. Slices and concatenations keep any layout. */
static void choose_orders(sheaf_builder *builder, sheaf_network *network,
                          sheaf_node *const *tensors, const sheaf_node *output) {
    size_t count;
    sheaf_node *const *nodes = sheaf_builder_nodes(builder, &count);
    /* For each node: the transpose that reads it, itself if anything else does, or NULL if nothing.
     */
    const sheaf_node **readers = sheaf_builder_allocate(builder, count, sizeof *readers);
    if (!readers)
        return;
    readers[output->position] = output;
    for (size_t i = count; i--;) {
        const sheaf_node *node = nodes[i],
                         *reader =
                             applies(node, "transpose") && node->operand_count == 2 ? node : NULL;
        if (readers[i] != node && (applies(node, "slice") || applies(node, "concatenate")))
            reader = readers[i];
        for (size_t j = 0; readers[i] && j < node->operand_count; j++) {
            const sheaf_node *operand = node->operands[j], **known = &readers[operand->position];
            if (node->form == SHEAF_FORM_OP && !sheaf_op_reads(node->detail.op, j))
                continue;
            bool agrees = reader && *known != operand &&
                          (!*known || (*known)->operands[1] == reader->operands[1]);
            *known = agrees ? reader : operand;
        }
    }
    for (size_t i = 0; i < network->weights.count; i++) {
        sheaf_weight *weight = &network->weights.items[i];
        const sheaf_node *only = readers[tensors[i]->position];
        if ((weight->is_reordered = weight->shape.rank > 1 && applies(only, "transpose")))
            sheaf_onnx_order(only, weight->order);
    }
}

/* Builds the graph once, to check it and to find its output and how it reads its weights. */
static sheaf_status examine(sheaf_network *network) {
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_TRY(sheaf_builder_create(&builder));
    size_t count = network->weights.count;
    const sheaf_type **types = sheaf_builder_allocate(builder, count + 1, sizeof *types);
    sheaf_node **tensors = sheaf_builder_allocate(builder, count, sizeof *tensors);
    if (!types || !tensors)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++) {
        sheaf_type *type = NULL;
        types[i] = sheaf_keep_type(builder,
                                   sheaf_value_type(network->weights.items[i].start, &type), &type);
    }
    types[count] = network->onnx->x;
    sheaf_node *given = sheaf_build_parameter(builder, sheaf_tuple_type(builder, count + 1, types));
    for (size_t i = 0; i < count; i++)
        tensors[i] = sheaf_build_item(builder, given, i);
    sheaf_onnx_pass pass = {builder, SHEAF_ONNX_INFERENCE,
                            .inputs = sheaf_build_item(builder, given, count)};
    sheaf_node *output = build_graph(network, pass, tensors);
    if (output)
        choose_orders(builder, network, tensors, output);
    SHEAF_TRY(
        sheaf_builder_finish(builder, sheaf_build_lambda(builder, output), &network->program));
    return sheaf_network_take_output(network,
                                     sheaf_type_result(sheaf_computation_type(network->program)),
                                     "float32[?,...] of known sizes, with a dynamic batch first");
}

static sheaf_status load(sheaf_network *network, const char *path) {
    SHEAF_SCOPED sheaf_bytes *bytes = NULL;
    SHEAF_TRY(sheaf_file_read(path, &bytes));
    SHEAF_TRY(sheaf_annotate(sheaf_onnx_read_file(path, bytes, &network->onnx->model), "%s", path));
    return sheaf_annotate(read_inputs(network), "%s", path);
}

sheaf_status sheaf_network_read_onnx(sheaf_network *network) {
    sheaf_json place = sheaf_json_required(network->place, "onnx");
    sheaf_json axis = sheaf_json_nullable(network->place, "class_axis");
    if (!(network->onnx = sheaf_object_create(sizeof *network->onnx, destroy)))
        return sheaf_no_memory();
    network->build = build;
    if ((network->onnx->has_class_axis = axis.value))
        SHEAF_TRY(
            sheaf_json_integer(axis, -SHEAF_MAX_RANK, SHEAF_MAX_RANK, &network->onnx->class_axis));
    SHEAF_TRY(sheaf_json_path(place, &network->onnx_path));
    const char *path = network->onnx_path;
    if (place.defaults && sheaf_file_is_special(path))
        return sheaf_json_fail(place, "a pipe cannot be read twice");
    SHEAF_TRY(sheaf_json_annotate(place, load(network, path)));
    SHEAF_TRY(declare_weights(network));
    SHEAF_TRY(sheaf_json_annotate(place, sheaf_annotate(examine(network), "%s", path)));
    return network->weights.count
               ? SHEAF_OK
               : sheaf_json_fail(place, "it has no float32 initializer that looks "
                                        "like a parameter; name some in model.trainable");
}

void sheaf_network_list_constants(const sheaf_network *network, sheaf_text *text) {
    const sheaf_onnx *model = network->onnx->model;
    for (size_t i = 0, w = 0, listed = 0; i < model->initializer_count; i++) {
        const sheaf_onnx_initializer *one = &model->initializers[i];
        if (w < network->weights.count && network->weights.items[w].start == one->value)
            w++;
        else if (can_be_weight(one->value))
            sheaf_text_printf(text, "%s%s",
                              listed++ ? ", " : "\nthese are taken for constants: ", one->name);
    }
}

bool sheaf_network_external_data(const sheaf_network *network, size_t index, const char **location,
                                 sheaf_string *data) {
    if (!network->onnx || index >= network->onnx->model->initializer_count)
        return false;
    *location = network->onnx->model->initializers[index].location;
    *data = network->onnx->model->initializers[index].external;
    return true;
}

sheaf_status sheaf_network_write_onnx(const sheaf_network *network, const sheaf_value *weights,
                                      sheaf_destination file) {
    SHEAF_SCOPED sheaf_value *tensors = NULL;
    SHEAF_SCOPED sheaf_bytes *bytes = NULL;
    SHEAF_TRY(sheaf_weights_to_tensors(&network->weights, weights, &tensors));
    SHEAF_TRY(sheaf_onnx_write(network->onnx->model, tensors, &bytes));
    return sheaf_file_write(file, bytes->data, bytes->size);
}

sheaf_status sheaf_network_load_module(const char *path, sheaf_computation **out) {
    SHEAF_SCOPED sheaf_bytes *bytes = NULL;
    SHEAF_TRY(sheaf_file_read(path, &bytes));
    return sheaf_annotate(sheaf_import_module_as_model(bytes->data, bytes->size, out), "%s", path);
}
