#include "learning/models/gan_networks.h"

#include <string.h>

#include "learning/arithmetic.h"
#include "learning/models/gan.h"
#include "learning/programs/signature.h"
#include "values/fields.h"

#define USUAL_PENALTY 10

bool sheaf_is_gan(sheaf_json model) {
    return json_object_get(model.value, "generator") ||
           json_object_get(model.value, "discriminator");
}

static sheaf_node *no_loss(sheaf_builder *builder, sheaf_node *output, sheaf_node *y) {
    (void)output, (void)y;
    return sheaf_build_scalar(builder, SHEAF_FLOAT32, 0);
}

/* Examples may have a label each, for a partition to go by. */
static const sheaf_label_rule any_labels = {"gan", .sparse = true};
static const sheaf_loss unlabelled = {&any_labels, .mean = no_loss};

static sheaf_status read_half(sheaf_json place, sheaf_network *network, sheaf_program **loss) {
    *network = (sheaf_network){.place = place, .scale = 1, .loss = &unlabelled};
    bool has_program = sheaf_is_program(place);
    SHEAF_TRY(sheaf_json_object(
        place, SHEAF_WORDS("input", "loss", "program", has_program ? "tensors" : "layers")));
    sheaf_json input = sheaf_json_required(place, "input");
    SHEAF_TRY(sheaf_shape_read(input, 1, &network->input));
    SHEAF_TRY(sheaf_shape_check_size(input, "input", &network->input));
    SHEAF_TRY(has_program ? sheaf_network_read_program(network)
                          : sheaf_network_read_layers(network));
    if (network->vocabulary)
        return sheaf_json_fail(place,
                               "an embedding takes indexes, but a GAN's networks take reals");
    if (!network->weights.count)
        return sheaf_json_fail(place, "no layer has weights to train; add one such as dense");
    return sheaf_program_open(sheaf_json_nullable(place, "loss"), loss);
}

/* Adds the weights of `half` that are `trainable` or not, under longer names. */
static sheaf_status adopt(sheaf_weight_list *list, const char *prefix, const sheaf_network *half,
                          bool trainable) {
    for (size_t i = 0; i < half->weights.count; i++) {
        sheaf_weight weight = half->weights.items[i];
        sheaf_text name = {0};
        if (weight.trainable != trainable)
            continue;
        SHEAF_TRY(SHEAF_RESERVE(list, 1));
        sheaf_text_printf(&name, "%s%s", prefix, weight.name);
        SHEAF_TRY(sheaf_text_finish(&name, &weight.name));
        weight.trainable &= strcmp(prefix, SHEAF_GENERATOR_PREFIX) != 0;
        list->items[list->count++] = weight;
    }
    return SHEAF_OK;
}

/* The generator's tensors come first among the whole's: the trainable ones, and then the others. */
static sheaf_node *build_samples(const sheaf_network *sampler, const sheaf_pass *pass,
                                 sheaf_node **tensors, sheaf_node *noise) {
    sheaf_builder *builder = pass->builder;
    const sheaf_gan_networks *pair =
        (const void *)((const char *)sampler - offsetof(sheaf_gan_networks, sampler));
    const sheaf_weight_list *weights = &pair->generator.weights;
    sheaf_node **own = sheaf_builder_allocate(builder, weights->count, sizeof *own);
    if (!own)
        return NULL;
    for (int trainable = 1; trainable >= 0; trainable--)
        for (size_t i = 0; i < weights->count; i++)
            if (weights->items[i].trainable == trainable)
                own[i] = *tensors++;
    sheaf_node *samples = pair->generator.build(&pair->generator, pass, own, noise);
    samples = sheaf_build_reshaped(builder, samples, sampler->output.rank, sampler->output.sizes);
    return sheaf_build_times(builder, pair->unit, samples);
}

static void destroy_networks(void *object) {
    sheaf_gan_networks *pair = object;
    sheaf_network_clear(&pair->generator);
    sheaf_network_clear(&pair->discriminator);
    sheaf_release(pair->generator_loss);
    sheaf_release(pair->discriminator_loss);
}

static sheaf_status read_pair(sheaf_json place, sheaf_gan_networks *pair) {
    SHEAF_TRY(
        sheaf_json_object(place, SHEAF_WORDS("generator", "discriminator", "penalty", "weights")));
    SHEAF_TRY(read_half(sheaf_json_required(place, "generator"), &pair->generator,
                        &pair->generator_loss));
    SHEAF_TRY(read_half(sheaf_json_required(place, "discriminator"), &pair->discriminator,
                        &pair->discriminator_loss));
    const sheaf_shape *made = &pair->generator.output, *judged = &pair->discriminator.input;
    if (sheaf_shape_elements(made) != sheaf_shape_elements(judged))
        return sheaf_json_fail(place,
                               "the generator gives %s, but the discriminator takes %s; change the "
                               "generator's last layer",
                               sheaf_shape_label(made).text, sheaf_shape_label(judged).text);
    pair->penalty = pair->discriminator_loss ? 0 : USUAL_PENALTY;
    return sheaf_json_factor(sheaf_json_optional(place, "penalty"), &pair->penalty);
}

sheaf_status sheaf_network_read_gan(sheaf_network *network) {
    sheaf_gan_networks *pair = network->gan = sheaf_object_create(sizeof *pair, destroy_networks);
    if (!pair)
        return sheaf_no_memory();
    SHEAF_TRY(read_pair(network->place, pair));
    SHEAF_TRY(adopt(&network->weights, SHEAF_GENERATOR_PREFIX, &pair->generator, true));
    SHEAF_TRY(adopt(&network->weights, SHEAF_GENERATOR_PREFIX, &pair->generator, false));
    SHEAF_TRY(adopt(&network->weights, SHEAF_DISCRIMINATOR_PREFIX, &pair->discriminator, true));
    SHEAF_TRY(adopt(&network->weights, SHEAF_DISCRIMINATOR_PREFIX, &pair->discriminator, false));
    network->input = pair->discriminator.input;
    network->output = (sheaf_shape){1, {1}};
    network->loss = &unlabelled;
    network->labels_optional = true;
    network->predictor = &pair->sampler;
    pair->unit = 1 / network->scale;
    pair->sampler = (sheaf_network){.place = pair->generator.place,
                                    .scale = 1,
                                    .input = pair->generator.input,
                                    .output = network->input,
                                    .weights = network->weights,
                                    .loss = &unlabelled,
                                    .build = build_samples};
    return SHEAF_OK;
}

static sheaf_status own_loss(void *state, const sheaf_gan_batch *batch, sheaf_node **loss) {
    const sheaf_gan_networks *pair = state;
    sheaf_builder *builder = batch->builder;
    const sheaf_program *program = batch->real ? pair->discriminator_loss : pair->generator_loss;
    const sheaf_definition words[] = {{"Samples", .type = batch->fake->type},
                                      {"discriminator", .node = batch->discriminator},
                                      {0}};
    const sheaf_named_node offers[] = {{"fake", batch->fake},
                                       {"seed", batch->seed},
                                       {batch->real ? "real" : NULL, batch->real},
                                       {0}};
    sheaf_user_routine routine = {builder, program, "a loss",
                                  sheaf_build_program(builder, program, words)};
    sheaf_result_slot given[] = {
        {"loss", sheaf_scalar_type(builder, SHEAF_FLOAT32), .required = true}, {0}};
    sheaf_user_routine_unpack(&routine, sheaf_user_routine_call(&routine, offers), given);
    *loss = given->node;
    return SHEAF_OK;
}

/* A part of a half's own WEIGHTS, from the tensors of `part` that start at `next`. */
static sheaf_status take_part(const sheaf_network *half, bool trainable, const sheaf_value *part,
                              size_t *next, sheaf_value **out) {
    sheaf_fields fields = {0};
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < half->weights.count && !status; i++)
        if (half->weights.items[i].trainable == trainable)
            status = sheaf_fields_take(&fields, half->weights.items[i].name,
                                       sheaf_retain(sheaf_value_item(part, (*next)++)));
    return sheaf_fields_finish(&fields, status, out);
}

static sheaf_status batch_of(const sheaf_network *half, sheaf_type **out) {
    sheaf_type *x;
    SHEAF_TRY(sheaf_shape_batch_type(&half->input, SHEAF_FLOAT32, &x));
    sheaf_status status = sheaf_type_struct(2, SHEAF_WORDS("x", "y"), (sheaf_type *[]){x, x}, out);
    sheaf_release(x);
    return status;
}

/* `next` is where the half's tensors start among the non-trainable ones, and moves past them. */
static sheaf_status model_of(const sheaf_network *half, bool moves_at_clients,
                             const sheaf_value *whole, size_t *next, sheaf_model **out) {
    const sheaf_value *held = sheaf_value_field(whole, "non_trainable");
    sheaf_value *parts[2] = {0}, *weights = NULL;
    sheaf_type *batch = NULL;
    sheaf_status status =
        moves_at_clients
            ? take_part(half, true, sheaf_value_field(whole, "trainable"), &(size_t){0}, &parts[0])
            : take_part(half, true, held, next, &parts[0]);
    if (!status)
        status = take_part(half, false, held, next, &parts[1]);
    if (!status)
        status = sheaf_value_struct(2, SHEAF_WORDS("trainable", "non_trainable"), parts, &weights);
    if (!status)
        status = batch_of(half, &batch);
    if (!status)
        status = sheaf_network_model(half, weights, batch, out);
    sheaf_values_clear(parts, 2);
    sheaf_release(weights);
    sheaf_release(batch);
    return status;
}

sheaf_status sheaf_gan_model(const sheaf_network *network, const sheaf_value *weights,
                             const sheaf_type *batch, sheaf_model **out) {
    sheaf_gan_networks *pair = network->gan;
    sheaf_model *generator = NULL, *discriminator = NULL;
    size_t next = 0;
    sheaf_status status = model_of(&pair->generator, false, weights, &next, &generator);
    if (!status)
        status = model_of(&pair->discriminator, true, weights, &next, &discriminator);
    sheaf_gan_options options = {.generator = generator,
                                 .discriminator = discriminator,
                                 .generator_loss = pair->generator_loss ? own_loss : NULL,
                                 .discriminator_loss = pair->discriminator_loss ? own_loss : NULL,
                                 .user_data = pair,
                                 .penalty = pair->penalty};
    if (!status)
        status = sheaf_gan_assemble(&options, batch, network->scale, out);
    sheaf_release(generator);
    sheaf_release(discriminator);
    return status;
}
