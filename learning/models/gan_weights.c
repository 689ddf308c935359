/* Between the WEIGHTS of a GAN and those of its two networks: see gan.h. */
#include "learning/models/gan.h"
#include "values/fields.h"

enum {
    TRAINABLE,
    NON_TRAINABLE
};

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

sheaf_status sheaf_gan_weights(const sheaf_gan *gan, sheaf_value **out) {
    sheaf_fields moving = {0}, held = {0};
    sheaf_value *parts[2] = {0};
    sheaf_status status = sheaf_fields_finish(
        &moving, add_part(&moving, SHEAF_DISCRIMINATOR_PREFIX, gan->discriminator, TRAINABLE),
        &parts[TRAINABLE]);
    if (!status)
        status = sheaf_fields_finish(&held, add_non_trainable(&held, gan), &parts[NON_TRAINABLE]);
    if (!status)
        status = sheaf_value_struct(2, (const char *[]){"trainable", "non_trainable"}, parts, out);
    sheaf_values_clear(parts, 2);
    return status;
}

static const sheaf_type *part_type(const sheaf_model *network, size_t index) {
    return network->weights_type->fields.types[index];
}

/* The leaves of a part of `weights` from `first` on, as a struct of this type. */
static sheaf_node *cut(sheaf_builder *builder, sheaf_node *weights, size_t index, size_t first,
                       const sheaf_type *type) {
    sheaf_node **leaves = sheaf_build_leaves(builder, sheaf_build_item(builder, weights, index));
    return leaves ? sheaf_build_packed(builder, type, leaves + first) : NULL;
}

sheaf_node *sheaf_build_generator_weights(sheaf_builder *builder, const sheaf_gan *gan,
                                          sheaf_node *weights) {
    return cut(builder, weights, NON_TRAINABLE, 0, gan->generator->weights_type);
}

sheaf_node *sheaf_build_discriminator_weights(sheaf_builder *builder, const sheaf_gan *gan,
                                              sheaf_node *weights) {
    const sheaf_model *network = gan->discriminator;
    return SHEAF_RECORD(
        builder, {"trainable", cut(builder, weights, TRAINABLE, 0, part_type(network, TRAINABLE))},
        {"non_trainable",
         cut(builder, weights, NON_TRAINABLE, gan->generator->weights_type->leaf_count,
             part_type(network, NON_TRAINABLE))},
        {"local", sheaf_build_field(builder, weights, "local")});
}

sheaf_node *sheaf_build_gan_non_trainable(sheaf_builder *builder, const sheaf_type *type,
                                          sheaf_node *generator, sheaf_node *discriminator) {
    sheaf_node *both =
        SHEAF_TUPLE(builder, generator, sheaf_build_field(builder, discriminator, "non_trainable"));
    return sheaf_build_packed(builder, type, sheaf_build_leaves(builder, both));
}
