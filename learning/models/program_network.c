/* A network that is written as a function in the notation: see docs/models.md. */
#include <string.h>

#include "learning/building.h"
#include "learning/models/network.h"
#include "serialization/load.h"

/* Whether `type` is a tensor whose sizes are known and positive, after a batch's `?` if it
 * has one. */
static bool has_shape(const sheaf_type *type, bool batched, sheaf_shape *out) {
    if (type->kind != SHEAF_TENSOR || type->tensor.rank - batched > SHEAF_COUNT(out->sizes) ||
        (batched && type->tensor.sizes[0] != SHEAF_ANY_SIZE))
        return false;
    out->rank = type->tensor.rank - batched;
    for (size_t axis = 0; axis < out->rank; axis++) {
        out->sizes[axis] = type->tensor.sizes[axis + batched];
        if (out->sizes[axis] < 1)
            return false;
    }
    return sheaf_shape_elements(out) <= INT32_MAX;
}

static sheaf_status refuse(const char *what, const char *wanted, const sheaf_type *found) {
    return sheaf_fail(SHEAF_INVALID, "%s: expected %s, found %s", what, wanted,
                      sheaf_label(found).text);
}

/* Adds a weight for each leaf, named by its path. `path` is that of `type`, or NULL at the top. */
static sheaf_status declare(const sheaf_type *type, const char *path, sheaf_weight_list *weights) {
    for (size_t i = 0; type->kind == SHEAF_STRUCT && i < type->fields.count; i++) {
        const char *name = sheaf_names_at(type->fields.names, i);
        if (!name || !*name || strchr(name, '/'))
            return refuse("weights", "fields that have names without \"/\"", type);
        sheaf_text text = {0};
        SHEAF_SCOPED char *longer = NULL;
        sheaf_text_printf(&text, "%s%s%s", path ? path : "", path ? "/" : "", name);
        SHEAF_TRY(sheaf_text_finish(&text, &longer));
        SHEAF_TRY(declare(type->fields.types[i], longer, weights));
    }
    if (type->kind == SHEAF_STRUCT)
        return SHEAF_OK;
    sheaf_weight weight = {.trainable = true};
    if (!path)
        return refuse("weights", "a struct", type);
    if (!has_shape(type, false, &weight.shape) || type->tensor.dtype != SHEAF_FLOAT32)
        return refuse(path, "a float32 tensor of known sizes", type);
    SHEAF_TRY(SHEAF_RESERVE(weights, 1));
    weight.name = sheaf_retain(path);
    weights->items[weights->count++] = weight;
    return SHEAF_OK;
}

/* Adds up the numbers that each leaf takes from an example. */
static sheaf_status count_inputs(const sheaf_type *type, size_t *total) {
    sheaf_shape shape;
    if (type->kind == SHEAF_STRUCT) {
        for (size_t i = 0; i < type->fields.count; i++)
            SHEAF_TRY(count_inputs(type->fields.types[i], total));
        return SHEAF_OK;
    }
    if (!has_shape(type, true, &shape) || !sheaf_dtype_in(type->tensor.dtype, SHEAF_NUMBERS))
        return refuse("x", "numbers whose first size alone is ?", type);
    *total += sheaf_shape_elements(&shape);
    return SHEAF_OK;
}

static sheaf_status note_dtypes(const sheaf_type *x, sheaf_network *network) {
    SHEAF_SCOPED_MEMORY sheaf_type **leaves = sheaf_allocate(x->leaf_count, sizeof *leaves);
    SHEAF_SCOPED sheaf_input_dtypes *dtypes = sheaf_input_dtypes_create(x->leaf_count);
    if (!leaves || !dtypes)
        return sheaf_no_memory();
    sheaf_type_leaves(x, leaves);
    for (size_t i = 0; i < x->leaf_count; i++) {
        dtypes->runs[i].dtype = leaves[i]->tensor.dtype;
        SHEAF_TRY(count_inputs(leaves[i], &dtypes->runs[i].length));
        if (!network->dtypes && dtypes->runs[i].dtype != SHEAF_FLOAT32)
            network->dtypes = sheaf_retain(dtypes);
    }
    if (network->scale == 1 || sheaf_input_dtypes_have(network->dtypes, SHEAF_FLOATS))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "x has only integers, which data.divide_by does not scale; "
                                     "leave it out, and divide in the program");
}

sheaf_status sheaf_network_take_inputs(sheaf_network *network, const sheaf_type *x) {
    size_t inputs = 0;
    SHEAF_TRY(count_inputs(x, &inputs));
    if (inputs != sheaf_shape_elements(&network->input))
        return sheaf_fail(SHEAF_INVALID, "x has %zu numbers an example, but model.input has %zu",
                          inputs, sheaf_shape_elements(&network->input));
    return note_dtypes(x, network);
}

sheaf_status sheaf_network_take_output(sheaf_network *network, const sheaf_type *output,
                                       const char *wanted) {
    if (!has_shape(output, true, &network->output) || !network->output.rank ||
        output->tensor.dtype != SHEAF_FLOAT32)
        return refuse("the result", wanted, output);
    return SHEAF_OK;
}

static sheaf_status check_parameters(const sheaf_type *function, sheaf_network *network) {
    const sheaf_type *all = sheaf_type_parameter(function), *x = sheaf_field_type(all, "x");
    const sheaf_type *weights = sheaf_field_type(all, "weights");
    size_t optional =
        (size_t) !!sheaf_field_type(all, "training") + !!sheaf_field_type(all, "seed");
    if (!weights || !x || all->fields.count != 2 + optional)
        return refuse("the program", "a function of weights, x, and perhaps training and seed",
                      function);
    SHEAF_TRY(declare(weights, NULL, &network->weights));
    return sheaf_network_take_inputs(network, x);
}

static sheaf_status check_signature(sheaf_network *network) {
    const sheaf_type *function = sheaf_computation_type(network->program);
    SHEAF_TRY(check_parameters(function, network));
    const sheaf_type *output = sheaf_type_result(function);
    const sheaf_type *moved = sheaf_field_type(output, "weights");
    if (moved && output->fields.count == 2 && sheaf_field_type(output, "output")) {
        const sheaf_type *weights = sheaf_field_type(sheaf_type_parameter(function), "weights");
        SHEAF_TRY(sheaf_annotate(sheaf_type_expect(weights, moved), "the result's weights"));
        output = sheaf_field_type(output, "output");
    }
    return sheaf_network_take_output(network, output,
                                     "float32[?,N,...] of known sizes, or <output, weights>");
}

/* The defaults are Keras's, as far as the tensor's name and shape show what it is. */
static sheaf_status read_tensor(sheaf_json place, sheaf_weight *weight) {
    const char *role = sheaf_weight_role(weight);
    bool scales = !strcmp(role, "gamma") || !strcmp(role, "moving_variance");
    const char *fallback = weight->shape.rank >= 2 ? "glorot_uniform" : "zeros";
    weight->trainable = strcmp(role, "moving_mean") != 0 && strcmp(role, "moving_variance") != 0;
    SHEAF_TRY(sheaf_json_job_object(place, "tensor"));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(place, "trainable"), &weight->trainable));
    return sheaf_initializer_read(sheaf_json_nullable(place, "initializer"),
                                  scales ? "ones" : fallback, &weight->shape, &weight->initializer);
}

static sheaf_status read_tensors(sheaf_json place, const sheaf_weight_list *weights) {
    SHEAF_SCOPED_MEMORY const char **names = sheaf_allocate(weights->count + 1, sizeof *names);
    if (!names)
        return sheaf_no_memory();
    for (size_t i = 0; i < weights->count; i++)
        names[i] = weights->items[i].name;
    SHEAF_TRY(sheaf_json_object(place, names));
    for (size_t i = 0; i < weights->count; i++)
        SHEAF_TRY(read_tensor(sheaf_json_optional(place, names[i]), &weights->items[i]));
    return SHEAF_OK;
}

static sheaf_node *take_columns(sheaf_builder *builder, sheaf_node *x, int64_t *next,
                                const sheaf_type *type) {
    sheaf_shape shape = {0};
    has_shape(type, true, &shape);
    int64_t first = *next, count = (int64_t)sheaf_shape_elements(&shape);
    *next += count;
    sheaf_node *own = sheaf_build_reshaped(builder, sheaf_build_columns(builder, x, first, count),
                                           shape.rank, shape.sizes);
    return sheaf_build_cast(builder, own, type->tensor.dtype);
}

sheaf_node *sheaf_network_build_inputs(sheaf_builder *builder, const sheaf_network *network,
                                       const sheaf_type *type, sheaf_node *x) {
    sheaf_type **types = sheaf_builder_allocate(builder, type->leaf_count, sizeof *types);
    sheaf_node **inputs = sheaf_builder_allocate(builder, type->leaf_count, sizeof *inputs);
    if (!types || !inputs || !x)
        return NULL;
    sheaf_type_leaves(type, types);
    int64_t next = 0, total = (int64_t)sheaf_shape_elements(&network->input), next_low = total;
    bool has_low_bits = x->type->tensor.rank == 2 && x->type->tensor.sizes[1] > total;
    x = has_low_bits ? x : sheaf_build_reshaped(builder, x, 1, &total);
    for (size_t i = 0; i < type->leaf_count; i++) {
        sheaf_dtype dtype = types[i]->tensor.dtype;
        inputs[i] = take_columns(builder, x, &next, types[i]);
        if (has_low_bits && sheaf_is_long_integer(dtype))
            inputs[i] = SHEAF_APPLY(builder, "add", inputs[i],
                                    take_columns(builder, x, &next_low, types[i]));
        if (network->dtypes && network->scale != 1 && sheaf_dtype_in(dtype, SHEAF_FLOATS))
            inputs[i] = SHEAF_FORMULA(builder, "scale, x: scale * x", network->scale, inputs[i]);
    }
    return sheaf_build_packed(builder, type, inputs);
}

static sheaf_node *build_program(const sheaf_network *network, const sheaf_pass *pass,
                                 sheaf_node **tensors, sheaf_node *x) {
    sheaf_builder *builder = pass->builder;
    const sheaf_type *all = sheaf_type_parameter(sheaf_computation_type(network->program));
    const sheaf_named_node offered[] = {
        {"weights", sheaf_build_packed(builder, sheaf_field_type(all, "weights"), tensors)},
        {"x", sheaf_network_build_inputs(builder, network, sheaf_field_type(all, "x"), x)},
        {"training", sheaf_build_scalar(builder, SHEAF_BOOL, pass->training)},
        {"seed", pass->seed},
    };
    sheaf_named_node arguments[SHEAF_COUNT(offered) + 1] = {0};
    for (size_t i = 0; i < all->fields.count; i++)
        for (size_t j = 0; j < SHEAF_COUNT(offered); j++)
            if (!strcmp(sheaf_names_at(all->fields.names, i), offered[j].name))
                arguments[i] = offered[j];
    sheaf_node *result =
        sheaf_build_inlined(builder, sheaf_build_computation(builder, network->program),
                            sheaf_build_record(builder, arguments));
    if (!result || result->type->kind != SHEAF_STRUCT)
        return result;
    sheaf_node **moved = sheaf_build_leaves(builder, sheaf_build_field(builder, result, "weights"));
    if (moved && pass->training)
        memcpy(tensors, moved, network->weights.count * sizeof *tensors);
    return sheaf_build_field(builder, result, "output");
}

static sheaf_status load(const char *path, sheaf_json options, sheaf_computation **out) {
    if (!sheaf_file_has_extension(path, ".hlo.pb"))
        return sheaf_program_load(path, options, out);
    if (options.value)
        return sheaf_fail(SHEAF_INVALID, "%s: only a program in the notation takes options", path);
    return sheaf_network_load_module(path, out);
}

sheaf_status sheaf_network_read_program(sheaf_network *network) {
    sheaf_json place = sheaf_json_required(network->place, "program");
    sheaf_json options = sheaf_json_nullable(network->place, "options");
    SHEAF_SCOPED char *path = NULL;
    network->build = build_program;
    SHEAF_TRY(sheaf_json_path(place, &path));
    if (place.defaults && sheaf_file_is_special(path))
        return sheaf_json_fail(place, "a pipe cannot be read twice");
    SHEAF_TRY(sheaf_json_object(options, NULL));
    SHEAF_TRY(sheaf_json_annotate(place, load(path, options, &network->program)));
    SHEAF_TRY(sheaf_json_annotate(place, sheaf_annotate(check_signature(network), "%s", path)));
    return read_tensors(sheaf_json_optional(network->place, "tensors"), &network->weights);
}
