/* Reads the two networks of a job's GAN, and makes its model. */
#include "learning/models/gan_networks.h"

#include <string.h>

#include "learning/models/gan_model.h"
#include "learning/programs/program.h"
#include "values/fields.h"

#define DEFAULT_PENALTY 10

bool sheaf_is_gan(sheaf_json model) {
    return json_object_get(model.value, "generator") ||
           json_object_get(model.value, "discriminator");
}

static sheaf_node *no_loss(const sheaf_labelled_batch *batch, const sheaf_loss_options *options) {
    (void)options;
    return sheaf_build_scalar(batch->builder, SHEAF_FLOAT32, 0);
}

/* A GAN needs no labels, but its examples may have them, for a partition to use. */
static const sheaf_label_rule any_labels = {"gan", .sparse = true};
static const sheaf_loss unlabelled = {&any_labels, .each = no_loss};

static sheaf_status read_network(sheaf_json place, sheaf_network *network, sheaf_program **loss) {
    *network = (sheaf_network){.place = place, .scale = 1, .loss = &unlabelled};
    bool has_program = sheaf_is_program(place);
    SHEAF_TRY(sheaf_json_job_object(place, has_program ? "gan network of a program"
                                                       : "gan network of layers"));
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

/* Adds either the trainable weights of one network or the others, with `prefix` before their names.
 * The generator's all become non-trainable, since clients leave them alone. */
static sheaf_status add_weights(sheaf_weight_list *list, const char *prefix,
                                const sheaf_network *member, bool trainable) {
    for (size_t i = 0; i < member->weights.count; i++) {
        sheaf_weight weight = member->weights.items[i];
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

/* The generator's tensors come first among the GAN's: the trainable ones, and then the others. */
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
    return SHEAF_FORMULA(builder, "unit, samples: unit * samples", pair->unit, samples);
}

static void destroy_networks(void *object) {
    sheaf_gan_networks *pair = object;
    sheaf_network_clear(&pair->generator);
    sheaf_network_clear(&pair->discriminator);
    sheaf_release(pair->generator_loss);
    sheaf_release(pair->discriminator_loss);
}

static sheaf_status read_pair(sheaf_json place, sheaf_gan_networks *pair) {
    SHEAF_TRY(sheaf_json_job_object(place, "gan"));
    SHEAF_TRY(read_network(sheaf_json_required(place, "generator"), &pair->generator,
                           &pair->generator_loss));
    SHEAF_TRY(read_network(sheaf_json_required(place, "discriminator"), &pair->discriminator,
                           &pair->discriminator_loss));
    const sheaf_shape *made = &pair->generator.output, *taken = &pair->discriminator.input;
    if (sheaf_shape_elements(made) != sheaf_shape_elements(taken))
        return sheaf_json_fail(place,
                               "the generator gives %s, but the discriminator takes %s; change the "
                               "generator's last layer",
                               sheaf_shape_label(made).text, sheaf_shape_label(taken).text);
    pair->penalty = pair->discriminator_loss ? 0 : DEFAULT_PENALTY;
    return sheaf_json_factor(sheaf_json_optional(place, "penalty"), &pair->penalty);
}

sheaf_status sheaf_network_read_gan(sheaf_network *network) {
    sheaf_gan_networks *pair = network->gan = sheaf_object_create(sizeof *pair, destroy_networks);
    if (!pair)
        return sheaf_no_memory();
    SHEAF_TRY(read_pair(network->place, pair));
    SHEAF_TRY(sheaf_network_freeze(&pair->generator, network->place, SHEAF_GENERATOR_PREFIX));
    SHEAF_TRY(
        sheaf_network_freeze(&pair->discriminator, network->place, SHEAF_DISCRIMINATOR_PREFIX));
    SHEAF_TRY(add_weights(&network->weights, SHEAF_GENERATOR_PREFIX, &pair->generator, true));
    SHEAF_TRY(add_weights(&network->weights, SHEAF_GENERATOR_PREFIX, &pair->generator, false));
    SHEAF_TRY(
        add_weights(&network->weights, SHEAF_DISCRIMINATOR_PREFIX, &pair->discriminator, true));
    SHEAF_TRY(
        add_weights(&network->weights, SHEAF_DISCRIMINATOR_PREFIX, &pair->discriminator, false));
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

static sheaf_status program_loss(void *state, const sheaf_gan_batch *batch, sheaf_node **loss) {
    const sheaf_gan_networks *pair = state;
    sheaf_builder *builder = batch->builder;
    const sheaf_program *program = batch->real ? pair->discriminator_loss : pair->generator_loss;
    const sheaf_definition definitions[] = {{"Samples", .type = batch->fake->type},
                                            {"discriminator", .node = batch->discriminator},
                                            {0}};
    const sheaf_named_node available[] = {{"fake", batch->fake},
                                          {"seed", batch->seed},
                                          {batch->real ? "real" : NULL, batch->real},
                                          {0}};
    sheaf_user_function function = {builder, program, "a loss",
                                    sheaf_build_program(builder, program, definitions)};
    sheaf_result_slot given[] = {
        {"loss", sheaf_scalar_type(builder, SHEAF_FLOAT32), .required = true}, {0}};
    sheaf_user_function_unpack(&function, sheaf_user_function_call(&function, available), given);
    *loss = given->node;
    return SHEAF_OK;
}

/* A part of one network's own WEIGHTS, from the tensors of `part` that start at `next`. */
static sheaf_status take_part(const sheaf_network *member, bool trainable, const sheaf_value *part,
                              size_t *next, sheaf_value **out) {
    sheaf_fields fields = {0};
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < member->weights.count && !status; i++)
        if (member->weights.items[i].trainable == trainable)
            status = sheaf_fields_take(&fields, member->weights.items[i].name,
                                       sheaf_retain(sheaf_value_item(part, (*next)++)));
    return sheaf_fields_finish(&fields, status, out);
}

/* The model of one network. `next` is where its tensors start among the GAN's non-trainable ones,
 * and moves past them. */
static sheaf_status model_of(const sheaf_network *member, bool is_discriminator,
                             const sheaf_value *gan_weights, size_t *next, sheaf_model **out) {
    const sheaf_value *frozen = sheaf_value_field(gan_weights, "non_trainable");
    SHEAF_SCOPED sheaf_value *trainable = NULL;
    SHEAF_SCOPED sheaf_value *non_trainable = NULL;
    SHEAF_SCOPED sheaf_value *weights = NULL;
    SHEAF_SCOPED sheaf_type *x = NULL;
    SHEAF_SCOPED sheaf_type *batch = NULL;
    if (is_discriminator)
        SHEAF_TRY(take_part(member, true, sheaf_value_field(gan_weights, "trainable"), &(size_t){0},
                            &trainable));
    else
        SHEAF_TRY(take_part(member, true, frozen, next, &trainable));
    SHEAF_TRY(take_part(member, false, frozen, next, &non_trainable));
    SHEAF_TRY(sheaf_value_struct(2, SHEAF_WORDS("trainable", "non_trainable"),
                                 (sheaf_value *[]){trainable, non_trainable}, &weights));
    SHEAF_TRY(sheaf_shape_batch_type(&member->input, SHEAF_FLOAT32, &x));
    SHEAF_TRY(sheaf_type_struct(2, SHEAF_WORDS("x", "y"), (sheaf_type *[]){x, x}, &batch));
    return sheaf_network_model(member, weights, batch, out);
}

sheaf_status sheaf_gan_model(const sheaf_network *network, const sheaf_value *weights,
                             const sheaf_type *batch, sheaf_model **out) {
    sheaf_gan_networks *pair = network->gan;
    SHEAF_SCOPED sheaf_model *generator = NULL;
    SHEAF_SCOPED sheaf_model *discriminator = NULL;
    size_t next = 0;
    SHEAF_TRY(model_of(&pair->generator, false, weights, &next, &generator));
    SHEAF_TRY(model_of(&pair->discriminator, true, weights, &next, &discriminator));
    sheaf_gan_options options = {.generator = generator,
                                 .discriminator = discriminator,
                                 .generator_loss = pair->generator_loss ? program_loss : NULL,
                                 .discriminator_loss =
                                     pair->discriminator_loss ? program_loss : NULL,
                                 .user_data = pair,
                                 .penalty = pair->penalty};
    return sheaf_gan_assemble(&options, batch, network->scale, out);
}
