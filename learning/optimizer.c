#include "learning/optimizer.h"

#include <float.h>

#include "learning/building.h"

/* These work on whole structs of weights, leaf by leaf. */
typedef struct sheaf_optimizer_kind {
    sheaf_entry entry;
    sheaf_status (*read)(sheaf_json place, sheaf_optimizer *optimizer);
    /* The state before any step. */
    sheaf_node *(*start)(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                         sheaf_node *weights);
    /* The next weights. Replaces `state`. */
    sheaf_node *(*step)(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                        sheaf_node *weights, sheaf_node *gradient, sheaf_node **state);
} sheaf_optimizer_kind;

static sheaf_node *times(sheaf_builder *builder, double factor, sheaf_node *node) {
    return SHEAF_APPLY(builder, "multiply", sheaf_build_real(builder, factor), node);
}

static sheaf_status read_rate(sheaf_json place, double *out) {
    SHEAF_TRY(sheaf_json_real(place, SHEAF_NOT_NEGATIVE, out));
    return *out <= FLT_MAX ? SHEAF_OK : sheaf_json_expected(place, "a rate that float32 can hold");
}

static sheaf_status read_sgd(sheaf_json place, sheaf_optimizer *sgd) {
    sgd->learning_rate = place.value ? 0.01 : 1;
    SHEAF_TRY(read_rate(sheaf_json_optional(place, "learning_rate"), &sgd->learning_rate));
    SHEAF_TRY(sheaf_json_real(sheaf_json_nullable(place, "momentum"),
                              (sheaf_interval){.least = 0, .most = 1}, &sgd->momentum));
    return sheaf_json_boolean(sheaf_json_optional(place, "nesterov"), &sgd->nesterov);
}

static sheaf_node *start_sgd(sheaf_builder *builder, const sheaf_optimizer *sgd,
                             sheaf_node *weights) {
    if (sgd->momentum == 0)
        return sheaf_build_struct(builder, 0, NULL, NULL);
    return SHEAF_RECORD(builder,
                        {"velocity", sheaf_build_zeros(builder, sheaf_node_type(weights))});
}

static sheaf_node *step_sgd(sheaf_builder *builder, const sheaf_optimizer *sgd, sheaf_node *weights,
                            sheaf_node *gradient, sheaf_node **state) {
    sheaf_node *direction = gradient;
    if (sgd->momentum != 0) {
        sheaf_node *carried =
            times(builder, sgd->momentum, sheaf_build_field(builder, *state, "velocity"));
        sheaf_node *velocity = SHEAF_APPLY(builder, "add", carried, gradient);
        *state = SHEAF_RECORD(builder, {"velocity", velocity});
        direction = sgd->nesterov ? SHEAF_APPLY(builder, "add", gradient,
                                                times(builder, sgd->momentum, velocity))
                                  : velocity;
    }
    return SHEAF_APPLY(builder, "subtract", weights, times(builder, sgd->learning_rate, direction));
}

static const sheaf_optimizer_kind kinds[] = {
    {{"sgd", SHEAF_WORDS("name", "learning_rate", "momentum", "nesterov")},
     read_sgd,
     start_sgd,
     step_sgd},
};

sheaf_status sheaf_optimizer_read(sheaf_json place, sheaf_optimizer *out) {
    const char *const *unbuilt = SHEAF_WORDS("adam", "adamw", "adagrad", "rmsprop", "yogi");
    size_t row;
    SHEAF_TRY(sheaf_catalog_find(SHEAF_CATALOG("name", kinds, unbuilt), place, &row));
    *out = (sheaf_optimizer){.kind = &kinds[row]};
    return out->kind->read(place, out);
}

sheaf_node *sheaf_build_learner(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                                sheaf_node *weights) {
    return SHEAF_RECORD(builder, {"weights", weights},
                        {"optimizer", optimizer->kind->start(builder, optimizer, weights)});
}

sheaf_node *sheaf_build_step(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                             sheaf_node *learner, sheaf_node *gradient) {
    sheaf_node *weights = sheaf_build_field(builder, learner, "weights");
    sheaf_node *state = sheaf_build_field(builder, learner, "optimizer");
    weights = optimizer->kind->step(builder, optimizer, weights, gradient, &state);
    return SHEAF_RECORD(builder, {"weights", weights}, {"optimizer", state});
}
