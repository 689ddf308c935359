/* The layers that join several inputs. */
#include "learning/layers/layer.h"

static const char *input_name(const sheaf_layer *layer, size_t index) {
    return layer->inputs[index] ? layer->inputs[index]->name : "input";
}

static sheaf_status refuse_shapes(const sheaf_layer_reader *reader, size_t other,
                                  const char *wanted) {
    const sheaf_layer *layer = reader->layer;
    const sheaf_shape *shape = sheaf_layer_input(reader, other);
    sheaf_status status =
        sheaf_json_fail(sheaf_json_required(reader->place, "inputs"),
                        "%s takes %s, but \"%s\" gives %s and \"%s\" gives %s", layer->kind->name,
                        wanted, input_name(layer, 0), sheaf_shape_label(&layer->input).text,
                        input_name(layer, other), sheaf_shape_label(shape).text);
    if (shape->rank == layer->input.rank)
        return status;
    const char *advice = sheaf_layer_recurrent_advice(layer->inputs[0]);
    return sheaf_advise(status,
                        advice ? advice : sheaf_layer_recurrent_advice(layer->inputs[other]));
}

/* The sequences that are joined step by step must all run one way. */
static sheaf_status check_directions(const sheaf_layer_reader *reader) {
    sheaf_layer *layer = reader->layer;
    const char *by_direction[2] = {0};
    for (size_t i = 0; i < layer->input_count; i++) {
        const sheaf_shape *shape = sheaf_layer_input(reader, i);
        if (shape->rank == 2 && shape->sizes[0] > 1 && shape->sizes[0] == layer->output.sizes[0])
            by_direction[layer->inputs[i] && layer->inputs[i]->is_reversed] = input_name(layer, i);
    }
    layer->is_reversed = by_direction[true];
    if (!by_direction[false] || !by_direction[true])
        return SHEAF_OK;
    return sheaf_json_fail(
        sheaf_json_required(reader->place, "inputs"),
        "after go_backwards \"%s\" has its last step first, so its steps do not line up with those "
        "of \"%s\"; give one recurrent layer \"bidirectional\": true",
        by_direction[true], by_direction[false]);
}

static sheaf_status read_merging(const sheaf_layer_reader *reader) {
    if (reader->layer->input_count < 2)
        return sheaf_json_fail(
            sheaf_json_required(reader->place, "inputs"),
            "%s joins two or more layers, but has only \"%s\"; list the names of all",
            reader->layer->kind->name, input_name(reader->layer, 0));
    SHEAF_TRY(check_directions(reader));
    return sheaf_activation_read(sheaf_json_optional(reader->place, "activation"),
                                 &reader->layer->activation);
}

static sheaf_status read_add(const sheaf_layer_reader *reader) {
    for (size_t i = 1; i < reader->layer->input_count; i++)
        if (!sheaf_shape_equal(&reader->layer->input, sheaf_layer_input(reader, i)))
            return refuse_shapes(reader, i, "inputs of one shape");
    return read_merging(reader);
}

static sheaf_node *build_add(const sheaf_layer_call *call, sheaf_node *x) {
    for (size_t i = 1; i < call->layer->input_count; i++)
        x = SHEAF_APPLY(call->builder, "add", x, call->inputs[i].value);
    return x;
}

const sheaf_layer_kind sheaf_add_layer = {
    .name = "add",
    .read = read_add,
    .build = build_add,
    .most_inputs = SIZE_MAX,
};

/* `shape`, after as many axes of 1 as bring it to `rank`. */
static sheaf_shape with_rank(sheaf_shape shape, size_t rank) {
    sheaf_shape result = {.rank = rank};
    for (size_t axis = 0; axis < rank; axis++)
        result.sizes[axis] = axis + shape.rank < rank ? 1 : shape.sizes[axis + shape.rank - rank];
    return result;
}

/* Its options are the shape of the model's input, which is no layer's output. */
static sheaf_status read_multiply(const sheaf_layer_reader *reader) {
    sheaf_shape *output = &reader->layer->output;
    *(sheaf_shape *)reader->layer->options = *reader->graph->input;
    for (size_t i = 1; i < reader->layer->input_count; i++) {
        sheaf_shape other = *sheaf_layer_input(reader, i);
        *output = with_rank(*output, other.rank > output->rank ? other.rank : output->rank);
        other = with_rank(other, output->rank);
        for (size_t axis = 0; axis < other.rank; axis++) {
            if (output->sizes[axis] == 1)
                output->sizes[axis] = other.sizes[axis];
            else if (other.sizes[axis] != 1 && other.sizes[axis] != output->sizes[axis])
                return refuse_shapes(reader, i,
                                     "inputs whose sizes, from the last, are equal or 1");
        }
    }
    return read_merging(reader);
}

static sheaf_node *build_multiply(const sheaf_layer_call *call, sheaf_node *x) {
    const sheaf_layer *layer = call->layer;
    for (size_t i = 0; i < layer->input_count; i++) {
        const sheaf_shape *own = layer->inputs[i] ? &layer->inputs[i]->output : layer->options;
        sheaf_shape shape = with_rank(*own, layer->output.rank);
        sheaf_node *factor = call->inputs[i].value;
        if (own->rank < shape.rank)
            factor = sheaf_build_reshaped(call->builder, factor, shape.rank, shape.sizes);
        x = i ? SHEAF_APPLY(call->builder, "multiply", x, factor) : factor;
    }
    return x;
}

const sheaf_layer_kind sheaf_multiply_layer = {
    .name = "multiply",
    .options_size = sizeof(sheaf_shape),
    .read = read_multiply,
    .build = build_multiply,
    .most_inputs = SIZE_MAX,
};

/* Its options are the axis alone, counted in an example. */
static sheaf_status read_concatenate(const sheaf_layer_reader *reader) {
    sheaf_layer *layer = reader->layer;
    size_t *axis = layer->options;
    SHEAF_TRY(sheaf_layer_axis(sheaf_json_optional(reader->place, "axis"), layer, axis));
    for (size_t i = 1; i < layer->input_count; i++) {
        sheaf_shape other = *sheaf_layer_input(reader, i);
        layer->output.sizes[*axis] += other.sizes[*axis];
        other.sizes[*axis] = layer->input.sizes[*axis];
        if (!sheaf_shape_equal(&layer->input, &other))
            return refuse_shapes(reader, i, "inputs that differ only along its axis");
    }
    return read_merging(reader);
}

/* An input without a mask has no padding. */
static sheaf_node *mask_of(sheaf_builder *builder, const sheaf_layer_output *input) {
    return input->mask
               ? input->mask
               : SHEAF_FORMULA(builder, "x: cast(ones_like(sum(x, 2)), bool)", input->value);
}

static sheaf_node *join(const sheaf_layer_call *call, bool masks) {
    sheaf_builder *builder = call->builder;
    size_t count = call->layer->input_count, axis = *(const size_t *)call->layer->options;
    sheaf_node **operands = sheaf_builder_allocate(builder, count + 1, sizeof *operands);
    if (!operands)
        return NULL;
    for (size_t i = 0; i < count; i++)
        operands[i] = masks ? mask_of(builder, &call->inputs[i]) : call->inputs[i].value;
    operands[count] = sheaf_build_integer(builder, (int64_t)axis + 1);
    return sheaf_build_apply(builder, "concatenate", count + 1, operands);
}

static sheaf_node *build_concatenate(const sheaf_layer_call *call, sheaf_node *x) {
    (void)x;
    if (*call->mask && call->layer->output.rank == 2 && *(const size_t *)call->layer->options == 0)
        *call->mask = join(call, true);
    return join(call, false);
}

const sheaf_layer_kind sheaf_concatenate_layer = {
    .name = "concatenate",
    .options_size = sizeof(size_t),
    .read = read_concatenate,
    .build = build_concatenate,
    .most_inputs = SIZE_MAX,
};
