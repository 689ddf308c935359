/* The algorithm `gan`: clients train the discriminator as they would any model, and then the server
 * trains the generator.
 *
 * Its server state is <rounds, generator=<examples, optimizer>, discriminator=<examples,
 * optimizer>>. Only the variant fedadam keeps the discriminator's optimizer there, and broadcasts
 * the state. */
#include "learning/algorithms/algorithm.h"

#include "learning/algorithms/local_training.h"
#include "learning/arithmetic.h"
#include "learning/models/gan_model.h"

/* The stream of the round's seed that the generator uses. Those from 0 up are the clients'. */
#define GENERATOR_STREAM (-0x6A4)

typedef struct gan_options {
    sheaf_variant variant;
    const sheaf_variant *inner; /* what clients would do without it */
    sheaf_optimizer optimizer;  /* the generator's */
    size_t steps, batch_size;
    bool shares_optimizers;
} gan_options;

static const gan_options *options_of(const sheaf_task *task) {
    return task->config->options;
}

static sheaf_node *subfield(sheaf_builder *builder, sheaf_node *record, const char *outer,
                            const char *name) {
    return sheaf_build_field(builder, sheaf_build_field(builder, record, outer), name);
}

static sheaf_node *initial_server_state(const sheaf_task *task, sheaf_node *weights) {
    sheaf_builder *builder = task->builder;
    const gan_options *gan = options_of(task);
    sheaf_node *generator = sheaf_build_generator_weights(builder, task->model->gan, weights);
    sheaf_node *g = sheaf_build_optimizer_state(builder, &gan->optimizer,
                                                sheaf_build_field(builder, generator, "trainable"));
    sheaf_node *d = sheaf_build_nothing(builder);
    if (gan->shares_optimizers)
        d = sheaf_build_optimizer_state(builder, &task->config->client.optimizer,
                                        sheaf_build_field(builder, weights, "trainable"));
    return SHEAF_FORMULA(
        builder,
        "g, d: <rounds=zeros(int64), generator=<examples=zeros(int64), optimizer=g>,"
        "       discriminator=<examples=zeros(int64), optimizer=d>>",
        g, d);
}

/* Trains from the broadcast optimizer state. The extra is the change in both optimizers' states,
 * times the examples; the generator's is always zero. */
static void fedadam_client(sheaf_client_update *client) {
    sheaf_builder *builder = client->task->builder;
    sheaf_node *generator = subfield(builder, client->server_state, "generator", "optimizer");
    sheaf_local_training training = sheaf_local_training_of(client);
    training.optimizer = subfield(builder, client->server_state, "discriminator", "optimizer");
    sheaf_node *last =
        sheaf_build_field(builder, sheaf_client_update_train(client, &training), "optimizer");
    sheaf_node *change = SHEAF_FORMULA(
        builder, "g, first, last: <generator=zeros_like(g), discriminator=last - first>", generator,
        training.optimizer, last);
    client->extra =
        sheaf_build_with_scalar(builder, "multiply", sheaf_build_as_floats(builder, change),
                                sheaf_build_field(builder, client->totals, "examples"));
}

static sheaf_node *add_mean_change(const sheaf_server_update *server, sheaf_node *state) {
    sheaf_builder *builder = server->task->builder;
    sheaf_node *change = sheaf_build_with_scalar(
        builder, "divide", subfield(builder, server->merged, "extra", "discriminator"),
        subfield(builder, server->merged, "totals", "examples"));
    state = sheaf_build_rounded_like(
        builder, SHEAF_APPLY(builder, "add", sheaf_build_as_floats(builder, state), change), state);
    if (!sheaf_field_type(sheaf_node_type(state), "squares"))
        return state;
    /* Where the squares have decayed to nothing, rounding could leave them below zero. */
    return sheaf_build_with_field(builder, state, "squares",
                                  SHEAF_FORMULA(builder, "s: maximum(s.squares, 0)", state));
}

static sheaf_node *build_noise(const sheaf_task *task, sheaf_node *seed) {
    sheaf_builder *builder = task->builder;
    const sheaf_type *type = sheaf_input_type(task->model->gan->generator);
    int64_t sizes[SHEAF_MAX_RANK] = {(int64_t)options_of(task)->batch_size};
    for (size_t axis = 1; axis < type->tensor.rank; axis++)
        sizes[axis] = type->tensor.sizes[axis];
    sheaf_node *noise = SHEAF_APPLY(builder, "random_normal", seed,
                                    sheaf_build_sizes(builder, type->tensor.rank, sizes));
    return sheaf_build_let(builder, "noise", sheaf_build_cast(builder, noise, type->tensor.dtype));
}

/* (progress, step -> progress), where PROGRESS is <weights, optimizer, losses>. */
static sheaf_node *define_train_generator(const sheaf_server_update *server, const sheaf_type *type,
                                          sheaf_node *discriminator, sheaf_node *seed) {
    const sheaf_task *task = server->task;
    sheaf_builder *builder = task->builder;
    const sheaf_computation *generator_pass = task->model->gan->generator_pass;
    sheaf_node *forward =
        sheaf_build_let(builder, "contest", sheaf_build_computation(builder, generator_pass));
    sheaf_node *pass = sheaf_build_call(
        builder, forward, sheaf_build_parameter(builder, generator_pass->type->function.parameter));
    sheaf_node *loss =
        sheaf_build_function(builder, "generator_loss", sheaf_build_field(builder, pass, "loss"));

    sheaf_node *given = SHEAF_PARAMETERS(builder, {"progress", type},
                                         {"step", sheaf_scalar_type(builder, SHEAF_INT32)});
    sheaf_node *weights = subfield(builder, given, "progress", "weights");
    sheaf_node *state = subfield(builder, given, "progress", "optimizer");
    seed = SHEAF_APPLY(builder, "random_split", seed, sheaf_build_field(builder, given, "step"));
    sheaf_node *noise = build_noise(task, sheaf_build_subseed(builder, seed, -1));
    sheaf_node *arguments = SHEAF_TUPLE(builder, weights, discriminator, noise, seed);
    pass = sheaf_build_call(builder, forward, arguments);
    sheaf_node *gradients =
        sheaf_build_call(builder, SHEAF_APPLY(builder, "grad", loss), arguments);
    sheaf_node *stepped = sheaf_build_step(
        builder, &options_of(task)->optimizer, sheaf_build_field(builder, server->round, "number"),
        sheaf_build_field(builder, weights, "trainable"),
        subfield(builder, gradients, "generator", "trainable"), &state);
    weights = sheaf_build_with_field(builder, weights, "non_trainable",
                                     sheaf_build_field(builder, pass, "non_trainable"));
    sheaf_node *losses =
        sheaf_build_with_scalar(builder, "add", subfield(builder, given, "progress", "losses"),
                                sheaf_build_field(builder, pass, "loss"));
    return sheaf_build_function(
        builder, "train_generator",
        SHEAF_RECORD(builder, {"weights", sheaf_build_weights(builder, stepped, weights)},
                     {"optimizer", state}, {"losses", losses}));
}

/* Trains it against the discriminator that the round has just updated. Gives the last PROGRESS. */
static sheaf_node *train_generator(sheaf_server_update *server) {
    const sheaf_task *task = server->task;
    sheaf_builder *builder = task->builder;
    const sheaf_gan *gan = task->model->gan;
    sheaf_node *discriminator = sheaf_build_discriminator_weights(builder, gan, server->weights);
    sheaf_node *seed = sheaf_build_subseed(
        builder, sheaf_build_field(builder, server->round, "seed"), GENERATOR_STREAM);
    sheaf_node *start = SHEAF_RECORD(
        builder, {"weights", sheaf_build_generator_weights(builder, gan, server->weights)},
        {"optimizer", subfield(builder, server->server_state, "generator", "optimizer")},
        {"losses", sheaf_build_scalar(builder, SHEAF_FLOAT64, 0)});
    sheaf_node *step = define_train_generator(server, sheaf_node_type(start), discriminator, seed);
    sheaf_node *progress =
        SHEAF_APPLY(builder, "iterate",
                    sheaf_build_integer(builder, (int64_t)options_of(task)->steps), start, step);
    sheaf_node *held = sheaf_build_gan_non_trainable(
        builder, sheaf_field_type(task->model->weights_type, "non_trainable"),
        sheaf_build_field(builder, progress, "weights"), discriminator);
    server->weights = sheaf_build_with_field(builder, server->weights, "non_trainable", held);
    return progress;
}

/* The L2 norm of the change in the trainable tensors of two WEIGHTS. */
static sheaf_node *weight_change(sheaf_builder *builder, sheaf_node *applied, sheaf_node *before,
                                 sheaf_node *after) {
    sheaf_node *change = SHEAF_FORMULA(builder, "a, b: a.trainable - b.trainable", after, before);
    return SHEAF_FORMULA(builder, "applied, norm: where(applied, cast(norm, float32), 0)", applied,
                         sheaf_build_norm(builder, change));
}

/* A private job leaves out the discriminator's examples, since that count is not public. */
static void add_metrics(sheaf_server_update *server, sheaf_node *progress) {
    const sheaf_task *task = server->task;
    sheaf_builder *builder = task->builder;
    sheaf_node *before = sheaf_build_generator_weights(builder, task->model->gan, server->before);
    sheaf_node *change = weight_change(builder, server->applied, before,
                                       sheaf_build_field(builder, progress, "weights"));
    sheaf_node *generator =
        SHEAF_FORMULA(builder,
                      "s, progress, scale, change:"
                      "  <rounds=s.rounds, examples=s.generator.examples,"
                      "   loss=scale * cast(progress.losses, float32), weight_change=change>",
                      server->server_state, progress, 1 / (double)options_of(task)->steps, change);
    sheaf_node *discriminator =
        SHEAF_RECORD(builder,
                     {sheaf_name_if(!sheaf_train_config_privacy(task->config), "examples"),
                      subfield(builder, server->server_state, "discriminator", "examples")},
                     {"weight_change",
                      weight_change(builder, server->applied, server->before, server->weights)});
    server->metrics = sheaf_build_joined(
        builder, server->metrics,
        SHEAF_RECORD(builder, {"generator", generator}, {"discriminator", discriminator}));
}

static void gan_server(sheaf_server_update *server) {
    const gan_options *gan = options_of(server->task);
    sheaf_builder *builder = server->task->builder;
    if (gan->inner->update_server)
        gan->inner->update_server(server);
    sheaf_node *progress = train_generator(server), *server_state = server->server_state;
    sheaf_node *state = subfield(builder, server_state, "discriminator", "optimizer");
    server->server_state =
        SHEAF_FORMULA(builder,
                      "s, g, d, applied, merged, fakes, g_optimizer, d_optimizer:"
                      "  <rounds=where(applied, s.rounds + 1, s.rounds),"
                      "   generator=<examples=where(applied, g + fakes, g), optimizer=g_optimizer>,"
                      "   discriminator=<examples=where(applied, d + merged.totals.examples, d),"
                      "                  optimizer=d_optimizer>>",
                      server_state, subfield(builder, server_state, "generator", "examples"),
                      subfield(builder, server_state, "discriminator", "examples"), server->applied,
                      server->merged, gan->steps * gan->batch_size,
                      sheaf_build_field(builder, progress, "optimizer"),
                      gan->shares_optimizers ? add_mean_change(server, state) : state);
    add_metrics(server, progress);
}

static sheaf_status read_options(sheaf_train_config *config, bool shares_optimizers) {
    gan_options *gan = config->options = sheaf_object_create(sizeof *gan, NULL);
    if (!gan)
        return sheaf_no_memory();
    *gan = (gan_options){.variant = *config->variant,
                         .inner = config->variant,
                         .steps = 1,
                         .batch_size = config->client.batch_size,
                         .shares_optimizers = shares_optimizers};
    gan->variant.update_client = shares_optimizers ? fedadam_client : gan->inner->update_client;
    gan->variant.update_server = gan_server;
    gan->variant.initial_server_state = initial_server_state;
    gan->variant.trains_generator = true;
    gan->variant.hides_server_state = !shares_optimizers;
    config->variant = &gan->variant;

    sheaf_json place = config->generator;
    if (!place.value)
        return sheaf_json_fail(place, "a GAN needs this, with the generator's optimizer");
    SHEAF_TRY(sheaf_json_job_object(place, "server.generator"));
    SHEAF_TRY(sheaf_optimizer_read(sheaf_json_required(place, "optimizer"), &gan->optimizer));
    SHEAF_TRY(sheaf_json_count(sheaf_json_optional(place, "steps"), 1, &gan->steps));
    return sheaf_json_count(sheaf_json_optional(place, "batch_size"), 1, &gan->batch_size);
}

sheaf_status sheaf_read_gan(sheaf_json place, sheaf_train_config *config) {
    static const char *const variants[] = {"fedavg", "fedadam"};
    sheaf_json variant = sheaf_json_optional(place, "variant");
    size_t is_fedadam = 0;
    SHEAF_TRY(SHEAF_JSON_CHOICE(variant, variants, &is_fedadam));
    if (config->personal.value)
        return sheaf_json_fail(config->personal,
                               "the server trains a GAN's generator against the "
                               "whole discriminator, so no layer can be personal");
    if (is_fedadam && config->update)
        return sheaf_json_fail(variant, "fedadam shares the state of client.optimizer, which "
                                        "client.update does not use; take the variant fedavg");
    if (is_fedadam && sheaf_aggregator_is_private(&config->aggregator))
        return sheaf_json_fail(variant,
                               "under fedadam the changes in the optimizers would reach the "
                               "server without noise; with dp, take the variant fedavg");
    return read_options(config, is_fedadam);
}

sheaf_status sheaf_read_gan_start(sheaf_train_config *config) {
    return read_options(config, true);
}
