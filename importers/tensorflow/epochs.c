/* Makes a random dataset again for each time that it is read. */
#include "importers/tensorflow/epochs.h"

#include <string.h>

#include "importers/tensorflow/control_flow.h"

/* Only the run tells how often a function reads a dataset that it has captured. So each reading of
 * the function's own dataset leaves it this many epochs. */
#define EPOCHS_OF_A_FUNCTION 0x1p24

static void count_epochs(sheaf_builder *builder, tf_value dataset, sheaf_node *times);

/* The first inputs are datasets that the op reads itself. The others are for its function. */
static size_t count_sources(const tf_recipe *recipe) {
    return strchr(recipe->node->op->inputs, 'a') ? 1 : recipe->inputs.count;
}

static void count_captured(sheaf_builder *builder, const tf_recipe *recipe, sheaf_node *times) {
    sheaf_node *each = sheaf_build_scalar(builder, SHEAF_INT64, EPOCHS_OF_A_FUNCTION);
    for (size_t i = count_sources(recipe); i < recipe->inputs.count; i++)
        count_epochs(builder, recipe->inputs.items[i],
                     times ? SHEAF_APPLY(builder, "multiply", times, each) : each);
}

tf_value sheaf_tf_remake(tf_importer *importer, tf_value dataset) {
    tf_recipe *recipe = dataset.recipe;
    if (!recipe)
        return dataset;
    tf_values inputs = sheaf_tf_joined(importer->builder, recipe->inputs, (tf_values){0});
    for (size_t i = 0; !recipe->repeats && i < inputs.count && i < count_sources(recipe); i++)
        inputs.items[i] = sheaf_tf_remake(importer, inputs.items[i]);
    tf_values made = sheaf_tf_lower_node(importer, recipe->node, inputs, recipe);
    count_captured(importer->builder, recipe, NULL);
    return made.count ? made.items[0] : (tf_value){0};
}

/* TensorFlow's repeat ends by opening its input once more, which uses up the next seeds of a
 * shuffle. It does not if that is the shuffle itself, since it fuses the two. */
static void count_openings(sheaf_builder *builder, tf_value dataset, sheaf_node *times) {
    const tf_recipe *recipe = dataset.recipe;
    if (!recipe || !sheaf_builder_spend(builder, recipe->inputs.count))
        return;
    if (recipe->epochs) {
        recipe->epochs->value = SHEAF_APPLY(builder, "add", recipe->epochs->value, times);
        return;
    }
    bool opens_all = recipe->node->op != sheaf_tf_op_named("ConcatenateDataset");
    for (size_t i = 0; i < (opens_all ? count_sources(recipe) : 1); i++)
        count_openings(builder, recipe->inputs.items[i], times);
}

static void count_repeats(sheaf_builder *builder, const tf_recipe *repeat, sheaf_node *times) {
    tf_value input = repeat->inputs.items[0];
    count_epochs(builder, input, SHEAF_APPLY(builder, "multiply", times, repeat->repeats));
    if (input.recipe && !input.recipe->epochs)
        count_openings(builder, input, times);
}

/* Counts `times` readings of `dataset` in the shuffles that it is made of. */
static void count_epochs(sheaf_builder *builder, tf_value dataset, sheaf_node *times) {
    const tf_recipe *recipe = dataset.recipe;
    if (!recipe || !sheaf_builder_spend(builder, recipe->inputs.count))
        return;
    if (recipe->epochs)
        recipe->epochs->value = SHEAF_APPLY(builder, "add", recipe->epochs->value, times);
    if (recipe->repeats)
        count_repeats(builder, recipe, times);
    for (size_t i = 0; !recipe->repeats && i < count_sources(recipe); i++)
        count_epochs(builder, recipe->inputs.items[i], times);
    count_captured(builder, recipe, times);
}

static void restart_epochs(sheaf_builder *builder, tf_value dataset) {
    const tf_recipe *recipe = dataset.recipe;
    if (!recipe || !sheaf_builder_spend(builder, recipe->inputs.count))
        return;
    if (recipe->first_epoch)
        recipe->epochs->value = recipe->first_epoch;
    for (size_t i = 0; i < recipe->inputs.count; i++)
        restart_epochs(builder, recipe->inputs.items[i]);
}

tf_value sheaf_tf_open_dataset(tf_importer *importer, tf_value dataset) {
    tf_value opened = sheaf_tf_remake(importer, dataset);
    restart_epochs(importer->builder, dataset);
    return opened;
}

/* The epochs are lazy, and cannot count for each other. So each counts those before it. */
sheaf_node *sheaf_tf_repeat_epochs(tf_call *call, sheaf_node *count) {
    tf_importer *importer = call->importer;
    sheaf_builder *builder = importer->builder;
    tf_value dataset = call->recipe->inputs.items[0];
    if (!call->is_remade)
        call->recipe->repeats = count;
    tf_values before = sheaf_tf_snapshot(importer);
    count_epochs(builder, dataset,
                 sheaf_build_parameter(builder, sheaf_scalar_type(builder, SHEAF_INT64)));
    sheaf_node *epoch =
        sheaf_build_lambda(builder, sheaf_tf_node_of(importer, sheaf_tf_remake(importer, dataset)));
    sheaf_tf_restore(importer, before);
    if (call->is_remade && call->recipe->repeats)
        count_repeats(builder, call->recipe, sheaf_build_scalar(builder, SHEAF_INT64, 1));
    sheaf_node *epochs =
        SHEAF_APPLY(builder, "sequence_map", epoch, SHEAF_APPLY(builder, "sequence_range", count));
    return SHEAF_APPLY(builder, "sequence_flatten", epochs);
}
