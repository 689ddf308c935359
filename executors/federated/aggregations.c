/* Lowers each aggregation (sum, mean, min, ...) to a fold. Each member is lifted to a partial
 * result, partial results are combined, and the server reports on the last. A fold starts from its
 * first client and not from a zero, whose shape a `?` would leave open. */
#include <float.h>
#include <stdio.h>

#include "executors/federated/lower.h"

typedef struct site {
    sheaf_builder *builder;
    sheaf_node *const *operands;
    const sheaf_type *result; /* its member */
    const char *name;         /* of the intrinsic */
} site;

typedef struct aggregation {
    size_t inputs; /* how many of the first operands are at the clients */
    sheaf_node *(*lift)(const site *at, sheaf_node *member);
    sheaf_node *(*combine)(const site *at, sheaf_node *partial, sheaf_node *lifted);
    sheaf_node *(*report)(const site *at, sheaf_node *partial);
    const char *without_clients; /* the error; NULL if the result is then zero */
    sheaf_node *(*start)(const site *at, sheaf_node *lifted); /* NULL if that is a partial result */
} aggregation;

typedef sheaf_node *(*leaf_rule)(const site *at, sheaf_node *leaf, sheaf_node *other);

/* `rule` on each leaf of `node`, beside that leaf of the struct `other`, or else beside `other`. */
static sheaf_node *each_leaf(const site *at, sheaf_node *node, sheaf_node *other, leaf_rule rule) {
    if (sheaf_builder_status(at->builder))
        return NULL;
    size_t count = node->type->leaf_count;
    bool paired = other && other->type->kind == SHEAF_STRUCT;
    sheaf_node **leaves = sheaf_build_leaves(at->builder, node);
    sheaf_node **others = paired ? sheaf_build_leaves(at->builder, other) : NULL;
    sheaf_node **results = sheaf_builder_allocate(at->builder, count, sizeof *results);
    for (size_t i = 0; i < count && !sheaf_builder_status(at->builder); i++)
        results[i] = rule(at, leaves[i], paired ? others[i] : other);
    return sheaf_build_packed(at->builder, node->type, results);
}

static sheaf_node *build_error_message(const site *at, const char *message) {
    char text[160];
    snprintf(text, sizeof text, "%s: %s", at->name, message);
    return sheaf_build_string(at->builder, text);
}

static bool is_integer(const sheaf_node *leaf) {
    return sheaf_dtype_in(leaf->type->tensor.dtype, SHEAF_INTEGERS);
}

/* Integers are summed in limbs, which cannot overflow, so that only the total must fit. */
static sheaf_node *widen_leaf(const site *at, sheaf_node *leaf, sheaf_node *unused) {
    (void)unused;
    return is_integer(leaf) ? SHEAF_APPLY(at->builder, "to_limbs", leaf) : leaf;
}

static sheaf_node *narrow_leaf(const site *at, sheaf_node *leaf, sheaf_node *like) {
    if (!is_integer(leaf))
        return leaf;
    sheaf_node *dtype = sheaf_build_scalar(at->builder, like->type->tensor.dtype, 0);
    return SHEAF_APPLY(at->builder, "from_limbs", leaf, dtype);
}

static sheaf_node *keep(const site *at, sheaf_node *node) {
    (void)at;
    return node;
}

static sheaf_node *lift_sum(const site *at, sheaf_node *member) {
    return each_leaf(at, member, NULL, widen_leaf);
}

static sheaf_node *report_sum(const site *at, sheaf_node *partial) {
    return each_leaf(at, partial, sheaf_build_zeros(at->builder, at->result), narrow_leaf);
}

static sheaf_node *check_bound(const site *at, sheaf_node *leaf, sheaf_node *bound) {
    return SHEAF_APPLY(at->builder, "require_between", leaf, sheaf_build_integer(at->builder, 0),
                       bound, sheaf_build_string(at->builder, "a secure sum's input"));
}

static sheaf_node *check_width(const site *at, sheaf_node *leaf, sheaf_node *width) {
    return SHEAF_APPLY(at->builder, "require_bits", leaf, width,
                       sheaf_build_string(at->builder, "a secure sum's input"));
}

/* `bound` as a struct with a scalar for each leaf of `member`. */
static sheaf_node *spread(const site *at, sheaf_node *bound, const sheaf_type *member) {
    if (!bound || !member || member->kind != SHEAF_STRUCT)
        return bound;
    size_t count = member->fields.count;
    bool is_split = bound->type->kind == SHEAF_STRUCT;
    sheaf_node **fields = sheaf_builder_allocate(at->builder, count, sizeof *fields);
    for (size_t i = 0; fields && i < count; i++)
        fields[i] = spread(at, is_split ? sheaf_build_item(at->builder, bound, i) : bound,
                           member->fields.types[i]);
    return sheaf_build_tuple(at->builder, count, fields);
}

static sheaf_node *lift_checked(const site *at, sheaf_node *member, leaf_rule check) {
    sheaf_node *bounds = spread(at, at->operands[1], sheaf_node_type(member));
    return lift_sum(at, each_leaf(at, member, bounds, check));
}

static sheaf_node *lift_bounded(const site *at, sheaf_node *member) {
    return lift_checked(at, member, check_bound);
}

static sheaf_node *lift_bits(const site *at, sheaf_node *member) {
    return lift_checked(at, member, check_width);
}

/* Members whose `?` sizes differ are an error, where an op alone would broadcast them. */
static sheaf_node *match_leaf(const site *at, sheaf_node *leaf, sheaf_node *model) {
    return SHEAF_APPLY(at->builder, "require_shape", leaf, model,
                       build_error_message(at, "two clients' members"));
}

static sheaf_node *combine_sums(const site *at, sheaf_node *a, sheaf_node *b) {
    return SHEAF_APPLY(at->builder, "add", a, each_leaf(at, b, a, match_leaf));
}

static sheaf_node *combine_minima(const site *at, sheaf_node *a, sheaf_node *b) {
    return SHEAF_APPLY(at->builder, "minimum", a, each_leaf(at, b, a, match_leaf));
}

static sheaf_node *combine_maxima(const site *at, sheaf_node *a, sheaf_node *b) {
    return SHEAF_APPLY(at->builder, "maximum", a, each_leaf(at, b, a, match_leaf));
}

/* A mean's member is lifted to itself and its weight. A partial result has the scaled sums of both.
 */
static sheaf_node *lift_mean(const site *at, sheaf_node *member) {
    return SHEAF_TUPLE(at->builder, member, sheaf_build_scalar(at->builder, SHEAF_FLOAT64, 1));
}

static sheaf_node *lift_weighted(const site *at, sheaf_node *pair) {
    sheaf_node *weight = sheaf_build_item(at->builder, pair, 1);
    return SHEAF_TUPLE(at->builder, sheaf_build_item(at->builder, pair, 0),
                       sheaf_build_cast(at->builder, weight, SHEAF_FLOAT64));
}

static sheaf_node *weigh_leaf(const site *at, sheaf_node *leaf, sheaf_node *weight) {
    return SHEAF_APPLY(at->builder, "add_weighted", leaf, weight);
}

static sheaf_node *start_mean(const site *at, sheaf_node *lifted) {
    sheaf_node *weight = sheaf_build_item(at->builder, lifted, 1);
    return SHEAF_TUPLE(at->builder,
                       each_leaf(at, sheaf_build_item(at->builder, lifted, 0), weight, weigh_leaf),
                       SHEAF_APPLY(at->builder, "add_weights", weight));
}

static sheaf_node *combine_means(const site *at, sheaf_node *a, sheaf_node *b) {
    sheaf_builder *builder = at->builder;
    sheaf_node *sums = sheaf_build_item(builder, a, 0);
    sheaf_node *of_a = sheaf_build_item(builder, a, 1), *of_b = sheaf_build_item(builder, b, 1);
    sheaf_node **leaves = sheaf_build_leaves(builder, sums);
    sheaf_node **addends = sheaf_build_leaves(builder, sheaf_build_item(builder, b, 0));
    if (!leaves || !addends)
        return NULL;
    for (size_t i = 0; i < sums->type->leaf_count; i++)
        leaves[i] = SHEAF_APPLY(builder, "add_weighted", leaves[i], of_a,
                                match_leaf(at, addends[i], leaves[i]), of_b);
    return SHEAF_TUPLE(builder, sheaf_build_packed(builder, sums->type, leaves),
                       SHEAF_APPLY(builder, "add_weights", of_a, of_b));
}

/* With weights of one sign, only rounding takes a mean of finite terms past the largest float. */
static sheaf_node *divide_leaf(const site *at, sheaf_node *sum, sheaf_node *weights) {
    sheaf_builder *builder = at->builder;
    sheaf_dtype dtype = sum->type->tensor.dtype;
    sheaf_node *weight = SHEAF_APPLY(builder, "gather", weights, sheaf_build_integer(builder, 0));
    sheaf_node *magnitude =
        SHEAF_APPLY(builder, "gather", weights, sheaf_build_integer(builder, 1));
    sheaf_node *mean =
        SHEAF_APPLY(builder, "divide", sum, sheaf_build_cast(builder, weight, dtype));
    sheaf_node *fits =
        SHEAF_APPLY(builder, "logical_and", SHEAF_APPLY(builder, "isfinite", sum),
                    SHEAF_APPLY(builder, "equal", SHEAF_APPLY(builder, "abs", weight), magnitude));
    double most = dtype == SHEAF_FLOAT32 ? FLT_MAX : DBL_MAX;
    sheaf_node *clipped = SHEAF_APPLY(builder, "clip", mean, sheaf_build_real(builder, -most),
                                      sheaf_build_real(builder, most));
    return SHEAF_APPLY(builder, "where", fits, clipped, mean);
}

static sheaf_node *report_mean(const site *at, sheaf_node *partial) {
    sheaf_builder *builder = at->builder;
    sheaf_node *weights = sheaf_build_item(builder, partial, 1);
    sheaf_node *weight = SHEAF_APPLY(builder, "gather", weights, sheaf_build_integer(builder, 0));
    weights = SHEAF_APPLY(builder, "require", weights,
                          SHEAF_APPLY(builder, "not_equal", weight, sheaf_build_real(builder, 0)),
                          sheaf_build_string(builder, "the weights of a mean add up to zero"));
    return each_leaf(at, sheaf_build_item(builder, partial, 0), weights, divide_leaf);
}

static sheaf_node *join_leaf(const site *at, sheaf_node *a, sheaf_node *b) {
    return SHEAF_APPLY(at->builder, "concatenate", a, b, sheaf_build_integer(at->builder, 0));
}

static sheaf_node *combine_keyed(const site *at, sheaf_node *a, sheaf_node *b) {
    sheaf_node *both = each_leaf(at, a, b, join_leaf);
    return SHEAF_APPLY(at->builder, "sum_by_key", sheaf_build_item(at->builder, both, 0),
                       sheaf_build_item(at->builder, both, 1));
}

static sheaf_node *lift_keyed(const site *at, sheaf_node *pair) {
    return SHEAF_APPLY(at->builder, "sum_by_key", sheaf_build_item(at->builder, pair, 0),
                       lift_sum(at, sheaf_build_item(at->builder, pair, 1)));
}

static sheaf_node *report_keyed(const site *at, sheaf_node *partial) {
    site values = {at->builder, at->operands, at->result->fields.types[1], at->name};
    return SHEAF_TUPLE(at->builder, sheaf_build_item(at->builder, partial, 0),
                       report_sum(&values, sheaf_build_item(at->builder, partial, 1)));
}

#define NO_CLIENTS(what) what " over no clients; pass at least one client"

static const aggregation aggregations[SHEAF_INTRINSIC_COUNT] = {
    [SHEAF_FEDERATED_SUM] = {1, lift_sum, combine_sums, report_sum, NULL, NULL},
    [SHEAF_FEDERATED_SECURE_SUM] = {1, lift_bounded, combine_sums, report_sum, NULL, NULL},
    [SHEAF_FEDERATED_SECURE_SUM_BITWIDTH] = {1, lift_bits, combine_sums, report_sum, NULL, NULL},
    [SHEAF_FEDERATED_SUM_BY_KEY] = {2, lift_keyed, combine_keyed, report_keyed, NULL, NULL},
    [SHEAF_FEDERATED_MEAN] = {1, lift_mean, combine_means, report_mean, NO_CLIENTS("a mean"),
                              start_mean},
    [SHEAF_FEDERATED_WEIGHTED_MEAN] = {2, lift_weighted, combine_means, report_mean,
                                       NO_CLIENTS("a mean"), start_mean},
    [SHEAF_FEDERATED_MIN] = {1, keep, combine_minima, keep, NO_CLIENTS("a minimum"), NULL},
    [SHEAF_FEDERATED_MAX] = {1, keep, combine_maxima, keep, NO_CLIENTS("a maximum"), NULL},
};

bool sheaf_is_aggregation(sheaf_intrinsic_id id) {
    return aggregations[id].lift || id == SHEAF_FEDERATED_AGGREGATE;
}

static sheaf_node *refuse_leaf(const site *at, sheaf_node *leaf, sheaf_node *message) {
    return SHEAF_APPLY(at->builder, "require", leaf, sheaf_build_scalar(at->builder, SHEAF_BOOL, 0),
                       message);
}

static sheaf_node *build_empty(const site *at, const aggregation *row, const sheaf_type *partial) {
    sheaf_build_parameter(at->builder, NULL);
    sheaf_node *zeros = sheaf_build_zeros(at->builder, partial);
    if (row->without_clients)
        zeros = each_leaf(at, zeros, build_error_message(at, row->without_clients), refuse_leaf);
    return sheaf_build_lambda(at->builder, sheaf_build_widened(at->builder, zeros, partial));
}

static sheaf_node *build_row(const site *at, const aggregation *row) {
    sheaf_builder *builder = at->builder;
    sheaf_node *members = at->operands[0], *pair[2];
    if (row->inputs == 2)
        members = SHEAF_APPLY(builder, "federated_zip_at_clients",
                              SHEAF_TUPLE(builder, members, at->operands[1]));
    const sheaf_type *member = sheaf_unplaced(sheaf_node_type(members));
    sheaf_node *first = row->lift(at, sheaf_build_parameter(builder, member));
    sheaf_node *start = sheaf_build_lambda(builder, row->start ? row->start(at, first) : first);
    if (!start)
        return NULL;
    const sheaf_type *partial = start->type->function.result;
    sheaf_build_pair_parameter(builder, partial, member, pair);
    sheaf_node *add =
        sheaf_build_lambda(builder, row->combine(at, pair[0], row->lift(at, pair[1])));
    sheaf_build_pair_parameter(builder, partial, partial, pair);
    sheaf_node *merge = sheaf_build_lambda(builder, row->combine(at, pair[0], pair[1]));
    sheaf_node *total = SHEAF_APPLY(builder, "federated_fold", members,
                                    build_empty(at, row, partial), start, add, merge);
    sheaf_node *report =
        sheaf_build_lambda(builder, row->report(at, sheaf_build_parameter(builder, partial)));
    return SHEAF_APPLY(builder, "federated_apply", report, total);
}

/* Operands: the members, zero, accumulate, merge, report. */
static sheaf_node *build_aggregate(sheaf_builder *builder, sheaf_node *const *operands) {
    const sheaf_type *partial = operands[2]->type->function.parameter->fields.types[0];
    sheaf_build_parameter(builder, NULL);
    sheaf_node *empty =
        sheaf_build_lambda(builder, sheaf_build_widened(builder, operands[1], partial));
    sheaf_node *member = sheaf_build_parameter(builder, sheaf_unplaced(operands[0]->type));
    sheaf_node *start =
        sheaf_build_lambda(builder, sheaf_build_inlined(builder, operands[2],
                                                        SHEAF_TUPLE(builder, operands[1], member)));
    sheaf_node *total =
        SHEAF_APPLY(builder, "federated_fold", operands[0], empty, start, operands[2], operands[3]);
    return SHEAF_APPLY(builder, "federated_apply", operands[4], total);
}

sheaf_node *sheaf_build_aggregation(sheaf_builder *builder, const sheaf_instruction *instruction,
                                    sheaf_node *const *operands) {
    sheaf_intrinsic_id id = instruction->detail.intrinsic->id;
    if (id == SHEAF_FEDERATED_AGGREGATE)
        return build_aggregate(builder, operands);
    return build_row(&(site){builder, operands, sheaf_unplaced(instruction->type),
                             instruction->detail.intrinsic->name},
                     &aggregations[id]);
}
