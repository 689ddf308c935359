/* Joins a generator and a discriminator into one model, by default with the Wasserstein losses and
 * the gradient penalty of Gulrajani et al. (2017). */
#include "learning/models/gan_model.h"

#include <math.h>

#include "base/options.h"
#include "computations/scope.h"
#include "learning/arithmetic.h"
#include "values/fields.h"

enum {
    TRAINABLE,
    NON_TRAINABLE
};

/* Adds the tensors of one part of a network's WEIGHTS, with `prefix` before their names. */
static sheaf_status add_part(sheaf_fields *fields, const char *prefix, const sheaf_model *network,
                             size_t index) {
    const sheaf_value *part = sheaf_value_item(network->weights, index);
    for (size_t i = 0; i < sheaf_value_count(part); i++) {
        sheaf_text text = {0};
        char *name;
        if (sheaf_value_name(part, i))
            sheaf_text_printf(&text, "%s%s", prefix, sheaf_value_name(part, i));
        else
            sheaf_text_printf(&text, "%s%zu", prefix, fields->values.count);
        SHEAF_TRY(sheaf_text_finish(&text, &name));
        SHEAF_TRY(sheaf_arena_hold(&fields->held, name));
        SHEAF_TRY(sheaf_fields_take(fields, name, sheaf_retain(sheaf_value_item(part, i))));
    }
    return SHEAF_OK;
}

static sheaf_status add_non_trainable(sheaf_fields *fields, const sheaf_gan *gan) {
    SHEAF_TRY(add_part(fields, SHEAF_GENERATOR_PREFIX, gan->generator, TRAINABLE));
    SHEAF_TRY(add_part(fields, SHEAF_GENERATOR_PREFIX, gan->generator, NON_TRAINABLE));
    return add_part(fields, SHEAF_DISCRIMINATOR_PREFIX, gan->discriminator, NON_TRAINABLE);
}

/* The GAN's initial WEIGHTS. */
static sheaf_status join_weights(const sheaf_gan *gan, sheaf_value **out) {
    sheaf_fields first = {0}, second = {0};
    SHEAF_SCOPED sheaf_value *trainable = NULL;
    SHEAF_SCOPED sheaf_value *non_trainable = NULL;
    SHEAF_TRY(sheaf_fields_finish(
        &first, add_part(&first, SHEAF_DISCRIMINATOR_PREFIX, gan->discriminator, TRAINABLE),
        &trainable));
    SHEAF_TRY(sheaf_fields_finish(&second, add_non_trainable(&second, gan), &non_trainable));
    return sheaf_value_struct(2, (const char *[]){"trainable", "non_trainable"},
                              (sheaf_value *[]){trainable, non_trainable}, out);
}

static const sheaf_type *part_type(const sheaf_model *network, size_t index) {
    return network->weights_type->fields.types[index];
}

/* The leaves of a part of `weights` from `first` on, as a struct of this type. */
static sheaf_node *slice_weights(sheaf_builder *builder, sheaf_node *weights, size_t index,
                                 size_t first, const sheaf_type *type) {
    sheaf_node **leaves = sheaf_build_leaves(builder, sheaf_build_item(builder, weights, index));
    return leaves ? sheaf_build_packed(builder, type, leaves + first) : NULL;
}

sheaf_node *sheaf_build_generator_weights(sheaf_builder *builder, const sheaf_gan *gan,
                                          sheaf_node *weights) {
    return slice_weights(builder, weights, NON_TRAINABLE, 0, gan->generator->weights_type);
}

sheaf_node *sheaf_build_discriminator_weights(sheaf_builder *builder, const sheaf_gan *gan,
                                              sheaf_node *weights) {
    const sheaf_model *network = gan->discriminator;
    return SHEAF_RECORD(
        builder,
        {"trainable", slice_weights(builder, weights, TRAINABLE, 0, part_type(network, TRAINABLE))},
        {"non_trainable",
         slice_weights(builder, weights, NON_TRAINABLE, gan->generator->weights_type->leaf_count,
                       part_type(network, NON_TRAINABLE))},
        {"local", sheaf_build_field(builder, weights, "local")});
}

sheaf_node *sheaf_build_gan_non_trainable(sheaf_builder *builder, const sheaf_type *type,
                                          sheaf_node *generator, sheaf_node *discriminator) {
    sheaf_node *both =
        SHEAF_TUPLE(builder, generator, sheaf_build_field(builder, discriminator, "non_trainable"));
    return sheaf_build_packed(builder, type, sheaf_build_leaves(builder, both));
}

/* The mean score of the real samples less that of the fake ones. */
static sheaf_node *build_distance(const sheaf_gan_batch *batch) {
    return SHEAF_FORMULA(batch->builder,
                         "D, real, fake: let distance = mean(D(real)) - mean(D(fake)) in distance",
                         batch->discriminator, batch->real, batch->fake);
}

/* The discriminator's loss if the batch has real samples, and else the generator's. */
static sheaf_status wasserstein_loss(void *unused, const sheaf_gan_batch *batch,
                                     sheaf_node **loss) {
    (void)unused;
    sheaf_builder *builder = batch->builder;
    if (batch->real)
        *loss = SHEAF_APPLY(builder, "negative", build_distance(batch));
    else
        *loss =
            SHEAF_FORMULA(builder, "D, fake: -mean(D(fake))", batch->discriminator, batch->fake);
    return SHEAF_OK;
}

/* The sum over all axes but the batch's. */
static sheaf_node *sum_each(sheaf_builder *builder, sheaf_node *samples) {
    if (!samples || samples->type->tensor.rank == 1)
        return samples;
    int64_t axes[SHEAF_MAX_RANK];
    size_t count = samples->type->tensor.rank - 1;
    for (size_t i = 0; i < count; i++)
        axes[i] = (int64_t)i + 1;
    return SHEAF_APPLY(builder, "sum", samples, sheaf_build_sizes(builder, count, axes));
}

static void fill_ones(int64_t sizes[SHEAF_MAX_RANK]) {
    for (size_t i = 0; i < SHEAF_MAX_RANK; i++)
        sizes[i] = 1;
}

/* Draws of the random function `name`: a row of these sizes for each of `samples`. Only the shape
 * of that function's operand counts, so the sums in it are never computed. */
static sheaf_node *build_draws(sheaf_builder *builder, const char *name, sheaf_node *seed,
                               sheaf_node *samples, size_t rank, const int64_t *sizes) {
    int64_t ones[SHEAF_MAX_RANK];
    fill_ones(ones);
    sheaf_node *column = sheaf_build_reshaped(builder, sum_each(builder, samples), rank, ones);
    if (!column)
        return NULL;
    sheaf_node *like =
        SHEAF_FORMULA(builder, "column, zero, sizes: column + broadcast_to(zero, sizes)", column,
                      sheaf_build_scalar(builder, column->type->tensor.dtype, 0),
                      sheaf_build_sizes(builder, rank, sizes));
    return SHEAF_APPLY(builder, name, seed, like);
}

/* The mean of (|gradient| - 1)², for the discriminator at points between real and fake samples. */
static sheaf_node *build_penalty(const sheaf_gan_batch *batch, sheaf_node *seed) {
    sheaf_builder *builder = batch->builder;
    if (sheaf_builder_status(builder))
        return NULL;
    int64_t ones[SHEAF_MAX_RANK];
    fill_ones(ones);
    const sheaf_type *type = batch->real->type;
    sheaf_node *share =
        build_draws(builder, "random_uniform_like", seed, batch->real, type->tensor.rank - 1, ones);
    sheaf_node *between = SHEAF_FORMULA(builder, "real, fake, share: real + share * (fake - real)",
                                        batch->real, batch->fake, share);

    /* A sample's score depends on that sample alone, so their sum has each one's gradient. */
    sheaf_node *scores =
        sheaf_build_call(builder, batch->discriminator, sheaf_build_parameter(builder, type));
    sheaf_node *total =
        sheaf_build_function(builder, "total_score", SHEAF_APPLY(builder, "sum", scores));
    sheaf_node *slopes = sheaf_build_call(builder, SHEAF_APPLY(builder, "grad", total),
                                          sheaf_build_let(builder, "between", between));
    sheaf_node *squares = sum_each(builder, SHEAF_APPLY(builder, "square", slopes));
    /* The 1e-12 keeps the norm's own gradient finite where the discriminator is flat. */
    return sheaf_build_let(
        builder, "penalty",
        SHEAF_FORMULA(builder, "squares: mean(square(sqrt(squares + 1e-12) + -1))", squares));
}

/* The streams of a step's seed. */
enum {
    NOISE,
    GENERATOR,
    DISCRIMINATOR,
    LOSS,
    PENALTY
};

typedef struct gan_spec {
    sheaf_gan_options options;
    sheaf_gan *gan;
    double scale;
} gan_spec;

const sheaf_type *sheaf_input_type(const sheaf_model *network) {
    const sheaf_type *x = sheaf_field_type(network->batch_type, "x");
    return x ? x : network->batch_type;
}

/* One pass of the two networks, while it is being built. */
typedef struct gan_pass {
    sheaf_builder *builder;
    const sheaf_gan *gan;
    bool training;
    sheaf_node *generator, *discriminator; /* their WEIGHTS */
    sheaf_node *seed;
} gan_pass;

/* A network's forward pass. Its predictions read only the field x, so the rest of the batch is
 * zeros. */
static sheaf_node *run_network(const gan_pass *self, int which, sheaf_node *x) {
    sheaf_builder *builder = self->builder;
    const sheaf_model *network =
        which == GENERATOR ? self->gan->generator : self->gan->discriminator;
    if (sheaf_field_type(network->batch_type, "x"))
        x = sheaf_build_with_field(builder, sheaf_build_zeros(builder, network->batch_type), "x",
                                   x);
    sheaf_node *forward = sheaf_build_let(
        builder, which == GENERATOR ? "generate" : "discriminate",
        sheaf_build_computation(builder, sheaf_model_forward(network, self->training)));
    return SHEAF_CALL(builder, forward, which == GENERATOR ? self->generator : self->discriminator,
                      x, sheaf_build_subseed(builder, self->seed, which));
}

static sheaf_node *as_samples(sheaf_builder *builder, const sheaf_gan *gan, sheaf_node *x) {
    const sheaf_type *type = sheaf_input_type(gan->discriminator);
    x = sheaf_build_reshaped(builder, x, type->tensor.rank - 1, type->tensor.sizes + 1);
    return sheaf_build_widened(builder, sheaf_build_cast(builder, x, type->tensor.dtype), type);
}

static sheaf_gan_batch open_batch(const gan_pass *self, sheaf_node *generated) {
    sheaf_builder *builder = self->builder;
    sheaf_node *x = sheaf_build_parameter(builder, sheaf_input_type(self->gan->discriminator));
    sheaf_node *scores =
        sheaf_build_field(builder, run_network(self, DISCRIMINATOR, x), "predictions");
    sheaf_gan_batch batch = {builder, .discriminator =
                                          sheaf_build_function(builder, "discriminator", scores)};
    batch.fake = sheaf_build_let(
        builder, "fake",
        as_samples(builder, self->gan, sheaf_build_field(builder, generated, "predictions")));
    batch.seed = sheaf_build_subseed(builder, self->seed, LOSS);
    return batch;
}

static sheaf_node *build_loss(const gan_spec *spec, const sheaf_gan_batch *batch) {
    sheaf_builder *builder = batch->builder;
    sheaf_gan_loss custom =
        batch->real ? spec->options.discriminator_loss : spec->options.generator_loss;
    sheaf_node *loss = NULL;
    if (sheaf_builder_status(builder) ||
        !sheaf_builder_check(
            builder, (custom ? custom : wasserstein_loss)(spec->options.user_data, batch, &loss)))
        return NULL;
    const sheaf_type *type = sheaf_node_type(loss);
    if (type && type->kind == SHEAF_TENSOR && !type->tensor.rank &&
        sheaf_dtype_in(type->tensor.dtype, SHEAF_FLOATS))
        return loss;
    return SHEAF_REFUSE(builder, "the %s's loss: expected a float scalar, found %s",
                        batch->real ? "discriminator" : "generator",
                        type ? sheaf_label(type).text : "nothing");
}

static sheaf_node *build_real(const gan_spec *spec, const sheaf_pass *pass) {
    sheaf_builder *builder = pass->builder;
    bool has_x = sheaf_field_type(pass->batch->type, "x");
    sheaf_node *real = as_samples(
        builder, spec->gan, has_x ? sheaf_build_field(builder, pass->batch, "x") : pass->batch);
    if (spec->scale != 1)
        real = SHEAF_FORMULA(builder, "scale, real: scale * real", spec->scale, real);
    return sheaf_build_let(builder, "real", real);
}

/* There are as many fake samples as real ones, also in a client's last, short batch. Only the real
 * ones move the discriminator's statistics. */
static sheaf_status discriminator_pass(void *state, sheaf_pass *pass) {
    const gan_spec *spec = state;
    sheaf_builder *builder = pass->builder;
    sheaf_node *weights =
        SHEAF_RECORD(builder, {"trainable", pass->trainable},
                     {"non_trainable", pass->non_trainable}, {"local", pass->local});
    gan_pass self = {.builder = builder,
                     .gan = spec->gan,
                     .training = pass->training,
                     .generator = sheaf_build_generator_weights(builder, spec->gan, weights),
                     .discriminator =
                         sheaf_build_discriminator_weights(builder, spec->gan, weights),
                     .seed = pass->seed};
    const sheaf_type *input = sheaf_input_type(spec->gan->generator);
    sheaf_node *real = build_real(spec, pass);
    sheaf_node *noise =
        build_draws(builder, "random_normal_like", sheaf_build_subseed(builder, pass->seed, NOISE),
                    real, input->tensor.rank - 1, input->tensor.sizes + 1);
    noise =
        sheaf_build_let(builder, "noise", sheaf_build_cast(builder, noise, input->tensor.dtype));
    sheaf_gan_batch batch = open_batch(&self, run_network(&self, GENERATOR, noise));
    batch.real = real;
    pass->loss = build_loss(spec, &batch);
    if (pass->loss && spec->options.penalty > 0) {
        sheaf_node *penalty =
            build_penalty(&batch, sheaf_build_subseed(builder, pass->seed, PENALTY));
        penalty = SHEAF_FORMULA(builder, "weight, x: weight * x", spec->options.penalty, penalty);
        pass->loss = sheaf_build_with_scalar(builder, "add", pass->loss, penalty);
    }
    sheaf_pass_mean(pass, "distance", build_distance(&batch), NULL);
    sheaf_node *scored = run_network(&self, DISCRIMINATOR, real);
    pass->predictions = sheaf_build_field(builder, scored, "predictions");
    pass->examples = SHEAF_APPLY(builder, "size", real, sheaf_build_integer(builder, 0));
    pass->non_trainable =
        sheaf_build_gan_non_trainable(builder, pass->non_trainable->type, self.generator, scored);
    return SHEAF_OK;
}

static sheaf_node *define_generator_pass(sheaf_builder *builder, const gan_spec *spec) {
    const sheaf_gan *gan = spec->gan;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"generator", gan->generator->weights_type},
                                         {"discriminator", gan->discriminator->weights_type},
                                         {"noise", sheaf_input_type(gan->generator)},
                                         {"seed", sheaf_scalar_type(builder, SHEAF_INT64)});
    gan_pass self = {.builder = builder,
                     .gan = gan,
                     .training = true,
                     .generator = sheaf_build_field(builder, given, "generator"),
                     .discriminator = sheaf_build_field(builder, given, "discriminator"),
                     .seed = sheaf_build_field(builder, given, "seed")};
    sheaf_node *generated =
        run_network(&self, GENERATOR, sheaf_build_field(builder, given, "noise"));
    sheaf_gan_batch batch = open_batch(&self, generated);
    return sheaf_build_lambda(
        builder,
        SHEAF_RECORD(builder, {"loss", build_loss(spec, &batch)},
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
    const sheaf_type *scored = sheaf_input_type(options->discriminator);
    if (row_size(made) != row_size(scored))
        return sheaf_fail(SHEAF_INVALID, "the generator gives %s, but the discriminator takes %s",
                          sheaf_label(made).text, sheaf_label(scored).text);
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

sheaf_status sheaf_gan_assemble(const sheaf_gan_options *options, const sheaf_type *batch,
                                double scale, sheaf_model **out) {
    SHEAF_TRY(check_options(options));
    SHEAF_SCOPED sheaf_gan *gan = sheaf_object_create(sizeof *gan, destroy_gan);
    SHEAF_SCOPED sheaf_value *weights = NULL;
    SHEAF_SCOPED sheaf_model *model = NULL;
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    if (!gan)
        return sheaf_no_memory();
    gan->generator = sheaf_retain(options->generator);
    gan->discriminator = sheaf_retain(options->discriminator);
    gan_spec spec = {.options = *options, .gan = gan, .scale = scale};
    SHEAF_TRY(join_weights(gan, &weights));
    SHEAF_TRY(sheaf_model_create(weights, batch, discriminator_pass, &spec, &model));
    model->gan = sheaf_retain(gan);
    SHEAF_TRY(sheaf_builder_create(&builder));
    SHEAF_TRY(
        sheaf_builder_finish(builder, define_generator_pass(builder, &spec), &gan->generator_pass));

    /* A GAN predicts samples from noise, and not the discriminator's scores. */
    sheaf_release(SHEAF_TAKE(model->predict));
    SHEAF_TRY(sheaf_builder_finish(builder, define_sample(builder, model), &model->predict));
    *out = SHEAF_TAKE(model);
    return SHEAF_OK;
}

sheaf_status sheaf_gan_create(const sheaf_gan_options *given, sheaf_model **out) {
    sheaf_gan_options options;
    SHEAF_TRY(SHEAF_READ_OPTIONS(given, &options));
    if (!options.generator || !options.discriminator)
        return sheaf_fail(SHEAF_INVALID, "a GAN needs both a generator and a discriminator");
    return sheaf_gan_assemble(&options, options.discriminator->batch_type, 1, out);
}
