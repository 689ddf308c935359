/* Checks that a model suits a training configuration, and opens a builder for the two. */
#include "learning/algorithms/task.h"

#include "learning/algorithms/averaging.h"

/* A GAN and its algorithm need each other. */
static sheaf_status check_generator(const sheaf_model *model, const sheaf_train_config *config) {
    bool trains_generator = config->variant->trains_generator;
    sheaf_json algorithm = sheaf_json_optional(config->place, "algorithm");
    if (trains_generator && !model->gan)
        return sheaf_json_fail(algorithm,
                               "the model is no GAN: it needs a generator and a discriminator");
    if (!trains_generator && model->gan && !config->round)
        return sheaf_json_fail(
            algorithm, "the model is a GAN, whose generator only {\"name\": \"gan\"} trains");
    if (!trains_generator && config->generator.value)
        return sheaf_json_fail(config->generator,
                               "only the algorithm gan has a generator; leave this out");
    return SHEAF_OK;
}

sheaf_status sheaf_task_check(const sheaf_model *model, const sheaf_train_config *config) {
    SHEAF_TRY(sheaf_subset_check(config->personal, model->weights_type));
    SHEAF_TRY(sheaf_subset_check_fitted(config->rebuilt, model->weights_type));
    SHEAF_TRY(sheaf_subset_check_fitted(config->evaluation.tuned, model->weights_type));
    return check_generator(model, config);
}

sheaf_task sheaf_task_open(sheaf_builder *builder, const sheaf_model *model,
                           const sheaf_train_config *config) {
    sheaf_task task = {.builder = builder, .config = config, .model = model};
    task.client_type = sheaf_build_client_type(builder, model->batch_type);
    task.round_type = sheaf_build_round_type(builder);
    task.nodes = sheaf_define_model(builder, model);
    return task;
}

sheaf_status sheaf_task_compose(const sheaf_model *model, const sheaf_train_config *config,
                                sheaf_task_program program, sheaf_computation **out) {
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_TRY(sheaf_task_check(model, config));
    SHEAF_TRY(sheaf_builder_create(&builder));
    sheaf_task task = sheaf_task_open(builder, model, config);
    return sheaf_builder_finish(builder, sheaf_builder_status(builder) ? NULL : program(&task),
                                out);
}
