/* Two networks and their losses as one model. */
#include <math.h>

#include "base/options.h"
#include "computations/scope.h"
#include "learning/arithmetic.h"
#include "learning/models/gan.h"

/* The streams of a step's seed. */
enum {
    NOISE,
    GENERATOR,
    DISCRIMINATOR,
    LOSS,
    PENALTY
};

typedef struct assembly {
    sheaf_gan_options options;
    sheaf_gan *gan;
    double scale;
} assembly;

const sheaf_type *sheaf_input_type(const sheaf_model *network) {
    const sheaf_type *x = sheaf_field_type(network->batch_type, "x");
    return x ? x : network->batch_type;
}

/* One pass of the two networks, while it is being built. */
typedef struct contest {
    sheaf_builder *builder;
    const sheaf_gan *gan;
    bool training;
    sheaf_node *generator, *discriminator; /* their WEIGHTS */
    sheaf_node *seed;
} contest;

/* A network's forward pass. Its predictions need no more of a batch than the input. */
static sheaf_node *run(const contest *self, int who, sheaf_node *x) {
    sheaf_builder *builder = self->builder;
    const sheaf_model *network = who == GENERATOR ? self->gan->generator : self->gan->discriminator;
    if (sheaf_field_type(network->batch_type, "x"))
        x = sheaf_build_with_field(builder, sheaf_build_zeros(builder, network->batch_type), "x",
                                   x);
    sheaf_node *forward = sheaf_build_let(
        builder, who == GENERATOR ? "generate" : "discriminate",
        sheaf_build_computation(builder, sheaf_model_forward(network, self->training)));
    return SHEAF_CALL(builder, forward, who == GENERATOR ? self->generator : self->discriminator, x,
                      sheaf_build_stream(builder, self->seed, who));
}

static sheaf_node *as_samples(sheaf_builder *builder, const sheaf_gan *gan, sheaf_node *x) {
    const sheaf_type *type = sheaf_input_type(gan->discriminator);
    x = sheaf_build_reshaped(builder, x, type->tensor.rank - 1, type->tensor.sizes + 1);
    return sheaf_build_widened(builder, sheaf_build_cast(builder, x, type->tensor.dtype), type);
}

static sheaf_gan_batch open_batch(const contest *self, sheaf_node *generated) {
    sheaf_builder *builder = self->builder;
    sheaf_node *x = sheaf_build_parameter(builder, sheaf_input_type(self->gan->discriminator));
    sheaf_node *scores = sheaf_build_field(builder, run(self, DISCRIMINATOR, x), "predictions");
    sheaf_gan_batch batch = {builder, .discriminator =
                                          sheaf_build_function(builder, "discriminator", scores)};
    batch.fake = sheaf_build_let(
        builder, "fake",
        as_samples(builder, self->gan, sheaf_build_field(builder, generated, "predictions")));
    batch.seed = sheaf_build_stream(builder, self->seed, LOSS);
    return batch;
}

static sheaf_node *build_loss(const assembly *whole, const sheaf_gan_batch *batch) {
    sheaf_builder *builder = batch->builder;
    sheaf_gan_loss own =
        batch->real ? whole->options.discriminator_loss : whole->options.generator_loss;
    sheaf_node *loss = NULL;
    if (sheaf_builder_status(builder) ||
        !sheaf_builder_check(
            builder, (own ? own : sheaf_wasserstein_loss)(whole->options.user_data, batch, &loss)))
        return NULL;
    const sheaf_type *type = sheaf_node_type(loss);
    if (type && type->kind == SHEAF_TENSOR && !type->tensor.rank &&
        sheaf_dtype_in(type->tensor.dtype, SHEAF_FLOATS))
        return loss;
    return SHEAF_REFUSE(builder, "the %s's loss: expected a float scalar, found %s",
                        batch->real ? "discriminator" : "generator",
                        type ? sheaf_label(type).text : "nothing");
}

static sheaf_node *build_real(const assembly *whole, const sheaf_pass *pass) {
    sheaf_builder *builder = pass->builder;
    bool has_x = sheaf_field_type(pass->batch->type, "x");
    sheaf_node *real = as_samples(
        builder, whole->gan, has_x ? sheaf_build_field(builder, pass->batch, "x") : pass->batch);
    return sheaf_build_let(
        builder, "real", whole->scale == 1 ? real : sheaf_build_times(builder, whole->scale, real));
}

/* There are as many fake samples as real ones, also in a client's last, short batch. Only the real
 * ones move the discriminator's statistics. */
static sheaf_status discriminator_pass(void *state, sheaf_pass *pass) {
    const assembly *whole = state;
    sheaf_builder *builder = pass->builder;
    sheaf_node *weights =
        SHEAF_RECORD(builder, {"trainable", pass->trainable},
                     {"non_trainable", pass->non_trainable}, {"local", pass->local});
    contest self = {builder,
                    whole->gan,
                    pass->training,
                    sheaf_build_generator_weights(builder, whole->gan, weights),
                    sheaf_build_discriminator_weights(builder, whole->gan, weights),
                    pass->seed};
    const sheaf_type *input = sheaf_input_type(whole->gan->generator);
    sheaf_node *real = build_real(whole, pass);
    sheaf_node *noise = sheaf_build_draws(builder, "random_normal_like",
                                          sheaf_build_stream(builder, pass->seed, NOISE), real,
                                          input->tensor.rank - 1, input->tensor.sizes + 1);
    noise =
        sheaf_build_let(builder, "noise", sheaf_build_cast(builder, noise, input->tensor.dtype));
    sheaf_gan_batch batch = open_batch(&self, run(&self, GENERATOR, noise));
    batch.real = real;
    pass->loss = build_loss(whole, &batch);
    if (pass->loss && whole->options.penalty > 0) {
        sheaf_node *penalty =
            sheaf_build_gradient_penalty(&batch, sheaf_build_stream(builder, pass->seed, PENALTY));
        pass->loss =
            sheaf_build_with_scalar(builder, "add", pass->loss,
                                    sheaf_build_times(builder, whole->options.penalty, penalty));
    }
    sheaf_pass_mean(pass, "distance", sheaf_build_distance(&batch), NULL);
    sheaf_node *judged = run(&self, DISCRIMINATOR, real);
    pass->predictions = sheaf_build_field(builder, judged, "predictions");
    pass->examples = SHEAF_APPLY(builder, "size", real, sheaf_build_integer(builder, 0));
    pass->non_trainable =
        sheaf_build_gan_non_trainable(builder, pass->non_trainable->type, self.generator, judged);
    return SHEAF_OK;
}

static sheaf_node *define_generator_pass(sheaf_builder *builder, const assembly *whole) {
    const sheaf_gan *gan = whole->gan;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"generator", gan->generator->weights_type},
                                         {"discriminator", gan->discriminator->weights_type},
                                         {"noise", sheaf_input_type(gan->generator)},
                                         {"seed", sheaf_scalar_type(builder, SHEAF_INT64)});
    contest self = {builder,
                    gan,
                    true,
                    sheaf_build_field(builder, given, "generator"),
                    sheaf_build_field(builder, given, "discriminator"),
                    sheaf_build_field(builder, given, "seed")};
    sheaf_node *generated = run(&self, GENERATOR, sheaf_build_field(builder, given, "noise"));
    sheaf_gan_batch batch = open_batch(&self, generated);
    return sheaf_build_lambda(
        builder,
        SHEAF_RECORD(builder, {"loss", build_loss(whole, &batch)},
                     {"non_trainable", sheaf_build_field(builder, generated, "non_trainable")}));
}

static sheaf_node *define_sample(sheaf_builder *builder, const sheaf_model *model) {
    const sheaf_gan *gan = model->gan;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"weights", model->weights_type},
                                         {"x", sheaf_input_type(gan->generator)});
    sheaf_node *samples = SHEAF_CALL(
        builder, sheaf_build_computation(builder, gan->generator->predict),
        sheaf_build_generator_weights(builder, gan, sheaf_build_field(builder, given, "weights")),
        sheaf_build_field(builder, given, "x"));
    return sheaf_build_lambda(builder, as_samples(builder, gan, samples));
}

/* The count of numbers in a row, or 0 unless `type` is floats whose first size alone is open. */
static int64_t row_size(const sheaf_type *type) {
    if (type->kind != SHEAF_TENSOR || !sheaf_dtype_in(type->tensor.dtype, SHEAF_FLOATS) ||
        !type->tensor.rank || type->tensor.sizes[0] != SHEAF_ANY_SIZE)
        return 0;
    int64_t count = 1;
    for (size_t axis = 1; axis < type->tensor.rank; axis++)
        count *= type->tensor.sizes[axis] > 0 ? type->tensor.sizes[axis] : 0;
    return count;
}

static const sheaf_type *output_type(const sheaf_model *network) {
    return network->predict->type->function.result;
}

static sheaf_status check_network(const sheaf_model *network) {
    sheaf_type *const *parts = network->weights_type->fields.types;
    if (parts[0]->kind != SHEAF_STRUCT || parts[1]->kind != SHEAF_STRUCT || parts[2]->leaf_count)
        return sheaf_fail(SHEAF_INVALID, "expected structs of weights, and no local ones, found %s",
                          sheaf_label(network->weights_type).text);
    if (!row_size(sheaf_input_type(network)) || !row_size(output_type(network)))
        return sheaf_fail(SHEAF_INVALID,
                          "expected floats whose first size alone is ? as its input and its "
                          "predictions, found %s and %s",
                          sheaf_label(sheaf_input_type(network)).text,
                          sheaf_label(output_type(network)).text);
    return SHEAF_OK;
}

static sheaf_status check_options(const sheaf_gan_options *options) {
    SHEAF_TRY(sheaf_annotate(check_network(options->generator), "generator"));
    SHEAF_TRY(sheaf_annotate(check_network(options->discriminator), "discriminator"));
    const sheaf_type *made = output_type(options->generator);
    const sheaf_type *judged = sheaf_input_type(options->discriminator);
    if (row_size(made) != row_size(judged))
        return sheaf_fail(SHEAF_INVALID, "the generator gives %s, but the discriminator takes %s",
                          sheaf_label(made).text, sheaf_label(judged).text);
    if (!isfinite(options->penalty) || options->penalty < 0)
        return sheaf_fail(SHEAF_INVALID, "penalty: expected a number of at least 0, found %g",
                          options->penalty);
    return SHEAF_OK;
}

static void destroy_gan(void *object) {
    sheaf_gan *gan = object;
    sheaf_release(gan->generator);
    sheaf_release(gan->discriminator);
    sheaf_release(gan->generator_pass);
}

static sheaf_status complete(assembly *whole, sheaf_builder *builder, sheaf_model *model) {
    sheaf_computation *sample;
    model->gan = sheaf_retain(whole->gan);
    SHEAF_TRY(sheaf_builder_finish(builder, define_generator_pass(builder, whole),
                                   &whole->gan->generator_pass));
    SHEAF_TRY(sheaf_builder_finish(builder, define_sample(builder, model), &sample));
    sheaf_release(model->predict);
    model->predict = sample;
    return SHEAF_OK;
}

sheaf_status sheaf_gan_assemble(const sheaf_gan_options *options, const sheaf_type *batch,
                                double scale, sheaf_model **out) {
    SHEAF_TRY(check_options(options));
    assembly whole = {*options, sheaf_object_create(sizeof(sheaf_gan), destroy_gan), scale};
    if (!whole.gan)
        return sheaf_no_memory();
    whole.gan->generator = sheaf_retain(options->generator);
    whole.gan->discriminator = sheaf_retain(options->discriminator);
    sheaf_value *weights = NULL;
    sheaf_model *model = NULL;
    sheaf_builder *builder = NULL;
    sheaf_status status = sheaf_gan_weights(whole.gan, &weights);
    if (!status)
        status = sheaf_model_create(weights, batch, discriminator_pass, &whole, &model);
    if (!status)
        status = sheaf_builder_create(&builder);
    if (!status)
        status = complete(&whole, builder, model);
    if (!status)
        *out = sheaf_retain(model);
    sheaf_release(builder);
    sheaf_release(model);
    sheaf_release(weights);
    sheaf_release(whole.gan);
    return status;
}

sheaf_status sheaf_gan_create(const sheaf_gan_options *given, sheaf_model **out) {
    sheaf_gan_options options;
    SHEAF_TRY(SHEAF_READ_OPTIONS(given, &options));
    if (!options.generator || !options.discriminator)
        return sheaf_fail(SHEAF_INVALID, "a GAN needs both a generator and a discriminator");
    return sheaf_gan_assemble(&options, options.discriminator->batch_type, 1, out);
}
