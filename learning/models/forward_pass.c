/* Builds one forward pass: checks what a model's callback gives, and adds up the metrics that it
 * declares. */
#include <string.h>

#include "computations/scope.h"
#include "learning/models/model.h"

/* The fields that all totals start with. */
enum {
    EXAMPLES,
    LOSS,
    FIRST_DECLARED
};

typedef struct metric {
    const char *name;
    sheaf_node *value, *weight;
    bool is_mean;
} metric;

/* Every sheaf_pass that a callback sees is the start of one of these. */
typedef struct open_pass {
    sheaf_pass pass;
    SHEAF_VECTOR(metric) metrics;
    sheaf_node *loss_terms; /* or NULL: see sheaf_pass_weigh_loss */
} open_pass;

static void declare(sheaf_pass *pass, metric declared) {
    sheaf_builder *builder = pass->builder;
    if (!declared.name) {
        SHEAF_REFUSE(builder, "a metric needs a name");
        return;
    }
    size_t size = strlen(declared.name) + 1;
    char *name = sheaf_builder_allocate(builder, size, 1);
    if (!name)
        return;
    declared.name = memcpy(name, declared.name, size);
    sheaf_builder_check(builder, SHEAF_PUSH(&((open_pass *)pass)->metrics, declared));
}

void sheaf_pass_sum(sheaf_pass *pass, const char *name, sheaf_node *value) {
    declare(pass, (metric){.name = name, .value = value});
}

void sheaf_pass_mean(sheaf_pass *pass, const char *name, sheaf_node *value, sheaf_node *weight) {
    declare(pass, (metric){.name = name, .value = value, .weight = weight, .is_mean = true});
}

void sheaf_pass_weigh_loss(sheaf_pass *pass, sheaf_node *total, sheaf_node *weight) {
    ((open_pass *)pass)->loss_terms = SHEAF_FORMULA(
        pass->builder, "total, weight: <total=cast(total, float64), weight=cast(weight, float64)>",
        total, weight);
}

/* `node`, if it is a scalar of one of these families. */
static sheaf_node *expect_scalar(sheaf_builder *builder, const char *what, sheaf_node *node,
                                 unsigned families, const char *wanted) {
    if (!node)
        return SHEAF_REFUSE(builder, "%s: expected %s, found nothing", what, wanted);
    const sheaf_type *type = node->type;
    if (type->kind == SHEAF_TENSOR && !type->tensor.rank &&
        sheaf_dtype_in(type->tensor.dtype, families))
        return sheaf_build_materialized(builder, node);
    return SHEAF_REFUSE(builder, "%s: expected %s, found %s", what, wanted, sheaf_label(type).text);
}

static sheaf_node *count_examples(const sheaf_pass *pass) {
    sheaf_builder *builder = pass->builder;
    sheaf_node *count = pass->examples;
    if (!count) {
        sheaf_node **leaves = sheaf_build_leaves(builder, pass->batch);
        if (!leaves || !pass->batch->type->leaf_count || leaves[0]->type->kind != SHEAF_TENSOR ||
            !leaves[0]->type->tensor.rank)
            return SHEAF_REFUSE(builder, "examples: the batch has no rows to count, so set them");
        count = SHEAF_APPLY(builder, "size", leaves[0], sheaf_build_integer(builder, 0));
    }
    count = expect_scalar(builder, "examples", count, SHEAF_INTEGERS, "an integer scalar");
    return sheaf_build_let(builder, "examples", sheaf_build_cast(builder, count, SHEAF_INT64));
}

/* The mean of an empty batch is NaN, which multiplying by zero would keep. */
static sheaf_node *weighted(sheaf_builder *builder, sheaf_node *value, sheaf_node *weight) {
    return SHEAF_FORMULA(builder,
                         "x, weight: where(equal(weight, 0), 0, cast(x, float64) * weight)", value,
                         sheaf_build_cast(builder, weight, SHEAF_FLOAT64));
}

static bool can_be_added_up(const sheaf_type *type) {
    if (type->kind != SHEAF_TENSOR)
        return false;
    for (size_t i = 0; i < type->tensor.rank; i++)
        if (type->tensor.sizes[i] == SHEAF_ANY_SIZE)
            return false;
    return sheaf_dtype_in(type->tensor.dtype, SHEAF_NUMBERS | SHEAF_BOOLEANS);
}

static sheaf_node *total_of(sheaf_builder *builder, const metric *declared, sheaf_node *examples) {
    sheaf_node *value = sheaf_build_materialized(builder, declared->value);
    if (!value)
        return NULL;
    if (!can_be_added_up(value->type))
        return SHEAF_REFUSE(builder, "metric \"%s\": expected numbers of a fixed shape, found %s",
                            declared->name, sheaf_label(value->type).text);
    if (!declared->is_mean) {
        bool is_float = sheaf_dtype_in(value->type->tensor.dtype, SHEAF_FLOATS);
        return sheaf_build_cast(builder, value, is_float ? SHEAF_FLOAT64 : SHEAF_INT64);
    }
    sheaf_node *weight =
        expect_scalar(builder, declared->name, declared->weight ? declared->weight : examples,
                      SHEAF_NUMBERS, "a scalar weight");
    return SHEAF_RECORD(builder, {"total", weighted(builder, value, weight)},
                        {"weight", sheaf_build_cast(builder, weight, SHEAF_FLOAT64)});
}

static sheaf_node *build_totals(const open_pass *self, sheaf_node *loss, sheaf_node *examples) {
    sheaf_builder *builder = self->pass.builder;
    size_t count = FIRST_DECLARED + self->metrics.count;
    const char **names = sheaf_builder_allocate(builder, count, sizeof *names);
    sheaf_node **totals = sheaf_builder_allocate(builder, count, sizeof *totals);
    if (!names || !totals)
        return NULL;
    names[EXAMPLES] = "examples";
    totals[EXAMPLES] = examples;
    names[LOSS] = "loss";
    totals[LOSS] = self->loss_terms ? self->loss_terms : weighted(builder, loss, examples);
    for (size_t i = 0; i < self->metrics.count; i++) {
        names[FIRST_DECLARED + i] = self->metrics.items[i].name;
        totals[FIRST_DECLARED + i] = total_of(builder, &self->metrics.items[i], examples);
    }
    return sheaf_build_let(builder, "totals", sheaf_build_struct(builder, count, names, totals));
}

/* Checks the weights that a pass has replaced, and widens them to the type of the old ones. */
static sheaf_node *expect_like(sheaf_builder *builder, const char *part, const sheaf_node *old,
                               sheaf_node *weights) {
    if (!sheaf_builder_validate(builder, 1, &weights))
        return NULL;
    sheaf_builder_check(builder,
                        sheaf_annotate(sheaf_type_expect(old->type, weights->type), "%s", part));
    return sheaf_build_widened(builder, weights, old->type);
}

static sheaf_node *close_pass(const open_pass *self, const sheaf_pass *start) {
    const sheaf_pass *pass = &self->pass;
    sheaf_builder *builder = start->builder;
    sheaf_node *loss = expect_scalar(builder, "loss", pass->loss, SHEAF_FLOATS, "a float scalar");
    if (!pass->predictions)
        return SHEAF_REFUSE(builder, "predictions: the pass has given none");
    if (pass->trainable != start->trainable)
        return SHEAF_REFUSE(builder, "trainable: a pass cannot change these weights");
    sheaf_node *examples = count_examples(pass);
    sheaf_node *non_trainable =
        expect_like(builder, "non_trainable", start->non_trainable, pass->non_trainable);
    sheaf_node *local = expect_like(builder, "local", start->local, pass->local);
    return SHEAF_RECORD(builder, {"loss", loss}, {"predictions", pass->predictions},
                        {"examples", examples}, {"non_trainable", non_trainable}, {"local", local},
                        {"totals", build_totals(self, loss, examples)});
}

sheaf_node *sheaf_build_pass(const sheaf_pass *start, sheaf_forward forward, void *state) {
    sheaf_builder *builder = start->builder;
    open_pass self = {.pass = *start};
    sheaf_node *result = NULL;
    if (!sheaf_builder_status(builder) && sheaf_builder_check(builder, forward(state, &self.pass)))
        result = close_pass(&self, start);
    sheaf_free(self.metrics.items);
    return result;
}

static sheaf_node *ratio(sheaf_builder *builder, sheaf_node *total, sheaf_node *weight) {
    return SHEAF_FORMULA(builder, "total, weight: cast(total / cast(weight, float64), float32)",
                         total, weight);
}

sheaf_node *sheaf_define_metrics(sheaf_builder *builder, const sheaf_type *totals_type) {
    size_t count = totals_type->fields.count;
    sheaf_node *totals =
        sheaf_build_let(builder, "totals", sheaf_build_parameter(builder, totals_type));
    sheaf_node **metrics = sheaf_builder_allocate(builder, count, sizeof *metrics);
    for (size_t i = 0; metrics && i < count; i++) {
        sheaf_node *total = metrics[i] = sheaf_build_item(builder, totals, i);
        if (i == LOSS && totals_type->fields.types[i]->kind == SHEAF_STRUCT)
            metrics[i] = SHEAF_FORMULA(
                builder, "loss: cast(divide_or_zero(loss.total, loss.weight), float32)", total);
        else if (i == LOSS)
            metrics[i] = ratio(builder, total, metrics[EXAMPLES]);
        else if (totals_type->fields.types[i]->kind == SHEAF_STRUCT)
            metrics[i] = ratio(builder, sheaf_build_field(builder, total, "total"),
                               sheaf_build_field(builder, total, "weight"));
    }
    return sheaf_build_lambda(
        builder, sheaf_build_struct_with(builder, count, totals_type->fields.names, metrics));
}
