/* Finds models that cannot learn from any data: see docs/models.md for the cases. */
#include "learning/models/network.h"

#include <string.h>

#include "computations/op.h"
#include "learning/models/gan_networks.h"

static bool is_among(const char *name, const char *const *names) {
    for (; name && *names; names++)
        if (!strcmp(name, *names))
            return true;
    return false;
}

#define IS(name, ...) is_among(name, SHEAF_WORDS(__VA_ARGS__))

static sheaf_json place_of(const sheaf_network *network, const sheaf_layer *layer) {
    return sheaf_json_item(sheaf_json_required(network->place, "layers"),
                           (size_t)(layer - network->layers));
}

static sheaf_status check_softmax(sheaf_json place, const char *function, int64_t size) {
    if (!IS(function, "softmax", "log_softmax") || size != 1)
        return SHEAF_OK;
    return sheaf_json_fail(place,
                           "a %s over one unit is constant, so the model cannot learn; give it a "
                           "unit for each class, or use sigmoid with binary_crossentropy",
                           function);
}

static sheaf_status check_normalization(sheaf_json place, const sheaf_layer *layer,
                                        size_t batch_size) {
    const sheaf_layer_kind *kind = layer->kind;
    const char *fix =
        kind->check_normalization ? kind->check_normalization(layer, batch_size) : NULL;
    if (!fix)
        return SHEAF_OK;
    return sheaf_json_fail(place,
                           "%s over one number gives zero whatever it is, so the model cannot "
                           "learn; %s, or remove the layer",
                           kind->name, fix);
}

/* The first of the layer's tensors that has one of these roles, or NULL. */
static const sheaf_weight *weight_of(const sheaf_network *network, const sheaf_layer *layer,
                                     const char *const *roles) {
    const sheaf_weight *own = network->weights.items + layer->first_weight;
    for (size_t i = 0; i < layer->weight_count; i++)
        if (is_among(sheaf_weight_role(&own[i]), roles))
            return &own[i];
    return NULL;
}

static bool starts_at_zero(const sheaf_weight *weight) {
    return weight->initializer.center == 0 && weight->initializer.spread == 0 &&
           !weight->initializer.ones;
}

static sheaf_status refuse_zeros(const sheaf_network *network, const sheaf_layer *layer,
                                 const char *reason) {
    const char *role =
        sheaf_weight_role(weight_of(network, layer, SHEAF_WORDS("kernel", "gamma", "embeddings")));
    return sheaf_json_fail(place_of(network, layer),
                           "its %s starts as zeros and %s, so the model cannot learn; choose "
                           "another %s_initializer",
                           role, reason, role);
}

/* A kernel of zeros passes no gradient back, so no earlier layer learns until it changes. It never
 * changes if it is frozen, if its input is zeros too, or if its output goes to a relu. */
static sheaf_status check_zeros(const sheaf_network *network) {
    const sheaf_layer *zeros = NULL; /* the layer whose zeros reach this one */
    for (size_t i = 0; i < network->layer_count; i++) {
        const sheaf_layer *layer = &network->layers[i];
        const sheaf_weight *factor =
            weight_of(network, layer, SHEAF_WORDS("kernel", "gamma", "embeddings"));
        const sheaf_weight *shift = weight_of(network, layer, SHEAF_WORDS("bias", "beta"));
        const sheaf_weight *mean = weight_of(network, layer, SHEAF_WORDS("moving_mean"));
        if (mean && !layer->trainable && !starts_at_zero(mean))
            zeros = NULL;
        if (factor && starts_at_zero(factor)) {
            if (!factor->trainable)
                return refuse_zeros(network, layer, "is not trainable");
            if (zeros && !layer->vocabulary)
                return refuse_zeros(network, zeros, "so does that of a later layer");
            zeros = layer;
        }
        if ((shift && !starts_at_zero(shift)) || layer->kind->is_recurrent ||
            IS(layer->activation, "sigmoid", "hard_sigmoid", "softmax", "log_softmax", "softplus",
               "exponential"))
            zeros = NULL;
        if (zeros && IS(layer->activation, "relu", "relu6"))
            return refuse_zeros(network, zeros, "a relu has no gradient there");
    }
    return SHEAF_OK;
}

/* `function` is the last that the output passes through. A cross-entropy expects logits. */
static sheaf_status check_logits(sheaf_json place, const char *function,
                                 const sheaf_network *network) {
    const sheaf_loss *loss = network->loss;
    if (!loss->folds)
        return SHEAF_OK;
    const char *name =
        network->loss_options.program ? "a loss with these \"labels\"" : loss->labels->loss;
    if (IS(function, loss->folds))
        return sheaf_json_fail(place, "%s would apply this %s again; remove it", name, function);
    bool is_negative = IS(function, "log_softmax");
    if (loss->labels->sparse || !(is_negative || IS(function, "relu", "relu6", "hard_sigmoid",
                                                    "softplus", "exponential", "softmax")))
        return SHEAF_OK;
    return sheaf_json_fail(place,
                           "%s takes logits, and after %s no probability could be %s 0.5; remove "
                           "this activation",
                           name, function, is_negative ? "above" : "below");
}

static sheaf_status check_layers(const sheaf_network *network, bool may_stay_zero,
                                 size_t batch_size) {
    const sheaf_layer *last = NULL; /* whose activation reaches the output */
    for (size_t i = 0; i < network->layer_count; i++) {
        const sheaf_layer *layer = &network->layers[i];
        sheaf_json place = place_of(network, layer);
        SHEAF_TRY(check_softmax(place, layer->activation, sheaf_shape_last(&layer->output)));
        SHEAF_TRY(check_normalization(place, layer, batch_size));
        if (layer->activation && !IS(layer->activation, "linear"))
            last = layer;
        else if (layer->weight_count || layer->has_branches || layer->kind->check_normalization)
            last = NULL;
        /* Another use may move a shared tensor, and another branch may pass the gradient. */
        may_stay_zero &= !layer->shares && !layer->has_branches;
    }
    if (last)
        SHEAF_TRY(check_logits(place_of(network, last), last->activation, network));
    return may_stay_zero ? check_zeros(network) : SHEAF_OK;
}

/* Only a program's last op is checked, since other paths may bypass any earlier one. */
static sheaf_status check_program(const sheaf_network *network) {
    const sheaf_instruction *steps = network->program->instructions;
    const sheaf_instruction *last = &steps[network->program->count - 1];
    size_t field;
    if (last->form == SHEAF_FORM_STRUCT &&
        sheaf_names_find(last->type->fields.names, "output", strlen("output"), &field))
        last = &steps[last->operands[field]];
    if (last->form != SHEAF_FORM_OP)
        return SHEAF_OK;
    sheaf_json place = sheaf_json_required(network->place, network->onnx ? "onnx" : "program");
    SHEAF_TRY(check_softmax(place, last->detail.op->name, sheaf_shape_last(&network->output)));
    return check_logits(place, last->detail.op->name, network);
}

static sheaf_status check_network(const sheaf_network *network, bool may_stay_zero,
                                  size_t batch_size) {
    if (network->loss->folds && network->loss->labels->sparse &&
        sheaf_shape_last(&network->output) == 1)
        return sheaf_json_fail(sheaf_json_required(network->place, "loss"),
                               "its softmax over one output is constant, so the model cannot "
                               "learn; a model with one output needs binary_crossentropy");
    return network->program ? check_program(network)
                            : check_layers(network, may_stay_zero, batch_size);
}

/* LoRA freezes a layer's kernels, which are of use only if they come from a file. */
static sheaf_status check_adapters(const sheaf_network *network) {
    for (size_t i = 0; i < network->layer_count; i++) {
        const sheaf_layer *layer = &network->layers[i];
        const sheaf_weight *kernel = weight_of(network, layer, SHEAF_WORDS("kernel"));
        if (!weight_of(network, layer, SHEAF_WORDS("lora_kernel_a")))
            continue;
        if (!network->weights_path || (kernel && sheaf_network_skips(network, kernel->name)))
            return sheaf_json_fail(
                place_of(network, layer),
                "LoRA would freeze this layer as it starts, untrained; %s, or remove \"lora_rank\"",
                network->weights_path ? "do not skip it in model.weights"
                                      : "name a trained model in model.weights");
    }
    return SHEAF_OK;
}

/* A program that returns weights can learn statistics, even if nothing is trainable. */
static bool can_change(const sheaf_network *network) {
    for (size_t i = 0; i < network->weights.count; i++)
        if (network->weights.items[i].trainable)
            return true;
    return network->program && network->program->type->function.result->kind == SHEAF_STRUCT;
}

sheaf_status sheaf_network_expect_learnable(const sheaf_network *network, size_t batch_size,
                                            bool has_noise) {
    const sheaf_gan_networks *pair = network->gan;
    bool may_stay_zero = batch_size && !has_noise && !network->weights_path;
    if (batch_size && !can_change(network) && !(pair && can_change(&pair->generator)))
        return sheaf_json_fail(network->place, "no tensor is trainable, so the model cannot learn; "
                                               "remove a \"trainable\": false, or freeze less");
    SHEAF_TRY(check_adapters(network));
    if (!pair)
        return check_network(network, may_stay_zero, batch_size);
    SHEAF_TRY(check_network(&pair->generator, may_stay_zero, 0));
    return check_network(&pair->discriminator, may_stay_zero, 0);
}
