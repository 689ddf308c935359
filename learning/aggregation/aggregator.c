#include "learning/aggregation/aggregator.h"

#include "learning/arithmetic.h"

typedef struct sheaf_aggregator_stage stage;

typedef struct stage_kind {
    sheaf_entry entry;
    /* What becomes of one client's update. */
    sheaf_node *(*build)(sheaf_builder *builder, const stage *stage, sheaf_node *update);
} stage_kind;

struct sheaf_aggregator_stage {
    const stage_kind *kind;
    double norm;
};

/* `start`, joined by `join` with the function `reduce` of each tensor. */
static sheaf_node *fold_tensors(sheaf_builder *builder, sheaf_node *tensors, const char *reduce,
                                const char *join, sheaf_node *start) {
    sheaf_node **leaves = sheaf_build_leaves(builder, tensors);
    for (size_t i = 0; leaves && i < tensors->type->leaf_count; i++)
        start = SHEAF_APPLY(builder, join, start, SHEAF_APPLY(builder, reduce, leaves[i]));
    return start;
}

/* The squares are float64, in which those of a finite float32 update cannot overflow. */
static sheaf_node *clip(sheaf_builder *builder, const stage *stage, sheaf_node *update) {
    sheaf_node **leaves = sheaf_build_leaves(builder, update);
    if (!leaves)
        return NULL;
    for (size_t i = 0; i < update->type->leaf_count; i++)
        leaves[i] =
            SHEAF_APPLY(builder, "square", sheaf_build_as(builder, leaves[i], SHEAF_FLOAT64));
    sheaf_node *total = fold_tensors(builder, sheaf_build_packed(builder, update->type, leaves),
                                     "sum", "add", sheaf_build_scalar(builder, SHEAF_FLOAT64, 0));
    sheaf_node *norm = sheaf_build_let(builder, "norm", SHEAF_APPLY(builder, "sqrt", total));
    sheaf_node *bound = sheaf_build_real(builder, stage->norm);
    sheaf_node *factor =
        SHEAF_APPLY(builder, "divide", bound, SHEAF_APPLY(builder, "maximum", norm, bound));
    return sheaf_build_with_scalar(builder, "multiply", update, factor);
}

static sheaf_node *zero(sheaf_builder *builder, const stage *stage, sheaf_node *update) {
    sheaf_node *beyond = SHEAF_APPLY(builder, "greater", SHEAF_APPLY(builder, "abs", update),
                                     sheaf_build_real(builder, stage->norm));
    sheaf_node *any = fold_tensors(builder, beyond, "any", "logical_or",
                                   sheaf_build_scalar(builder, SHEAF_BOOL, false));
    return SHEAF_APPLY(builder, "where", any, sheaf_build_integer(builder, 0), update);
}

static const stage_kind kinds[] = {
    {{"clip", SHEAF_WORDS("name", "norm")}, clip},
    {{"zero", SHEAF_WORDS("name", "norm")}, zero},
};

static sheaf_status read_stage(sheaf_json place, stage *out) {
    size_t row;
    sheaf_json norm = sheaf_json_required(place, "norm");
    SHEAF_TRY(sheaf_refuse_keys(place, SHEAF_WORDS("program")));
    SHEAF_TRY(sheaf_catalog_find(
        SHEAF_CATALOG("name", kinds, SHEAF_WORDS("median", "trimmed_mean", "dp")), place, &row));
    out->kind = &kinds[row];
    SHEAF_TRY(sheaf_json_real(norm, SHEAF_POSITIVE, &out->norm));
    return sheaf_json_factor(norm, &out->norm);
}

sheaf_status sheaf_aggregator_read(sheaf_json place, sheaf_aggregator *out) {
    SHEAF_TRY(sheaf_json_array(place, 0, SIZE_MAX, &out->count));
    out->stages = sheaf_allocate(out->count, sizeof *out->stages);
    if (!out->stages)
        return sheaf_no_memory();
    for (size_t i = 0; i < out->count; i++)
        SHEAF_TRY(read_stage(sheaf_json_item(place, i), &out->stages[i]));
    return SHEAF_OK;
}

/* Of a report, or of a sum of reports. */
static sheaf_node *examples_of(sheaf_builder *builder, sheaf_node *report) {
    return sheaf_build_field(builder, sheaf_build_field(builder, report, "totals"), "examples");
}

static sheaf_node *changes_of(sheaf_builder *builder, sheaf_node *report, sheaf_node *update) {
    return SHEAF_RECORD(builder, {"update", update},
                        {"statistics", sheaf_build_field(builder, report, "statistics")});
}

static sheaf_node *build_merged(sheaf_builder *builder, sheaf_node *changes, sheaf_node *totals,
                                sheaf_node *kept) {
    return SHEAF_RECORD(builder, {"update", sheaf_build_field(builder, changes, "update")},
                        {"statistics", sheaf_build_field(builder, changes, "statistics")},
                        {"totals", totals}, {"kept", kept});
}

static sheaf_node *is_kept(sheaf_builder *builder, sheaf_node *report) {
    sheaf_node *changes = changes_of(builder, report, sheaf_build_field(builder, report, "update"));
    sheaf_node *trained = SHEAF_APPLY(builder, "greater", examples_of(builder, report),
                                      sheaf_build_integer(builder, 0));
    return sheaf_build_let(builder, "kept",
                           fold_tensors(builder, SHEAF_APPLY(builder, "isfinite", changes), "all",
                                        "logical_and", trained));
}

/* A client that is not kept adds zeros. A weight of zero would not do: NaN times zero is NaN. */
static sheaf_node *define_weigh(sheaf_builder *builder, const sheaf_aggregator *aggregator,
                                const sheaf_type *report_type) {
    sheaf_node *report =
        sheaf_build_let(builder, "report", sheaf_build_parameter(builder, report_type));
    sheaf_node *kept = is_kept(builder, report), *nothing = sheaf_build_integer(builder, 0);
    sheaf_node *update = sheaf_build_field(builder, report, "update");
    for (const stage *next = aggregator->stages; next < aggregator->stages + aggregator->count;
         next++)
        update = next->kind->build(builder, next, update);
    sheaf_node *weighted = sheaf_build_with_scalar(
        builder, "multiply", changes_of(builder, report, update), examples_of(builder, report));
    sheaf_node *totals = sheaf_build_field(builder, report, "totals");
    return sheaf_build_function(builder, "weigh",
                                build_merged(builder,
                                             SHEAF_APPLY(builder, "where", kept, weighted, nothing),
                                             SHEAF_APPLY(builder, "where", kept, totals, nothing),
                                             sheaf_build_cast(builder, kept, SHEAF_INT64)));
}

static sheaf_node *define_average(sheaf_builder *builder, const sheaf_type *sum_type) {
    sheaf_node *sum = sheaf_build_let(builder, "sums", sheaf_build_parameter(builder, sum_type));
    sheaf_node *means = sheaf_build_with_scalar(
        builder, "divide", changes_of(builder, sum, sheaf_build_field(builder, sum, "update")),
        examples_of(builder, sum));
    return sheaf_build_function(builder, "average",
                                build_merged(builder, means,
                                             sheaf_build_field(builder, sum, "totals"),
                                             sheaf_build_field(builder, sum, "kept")));
}

sheaf_node *sheaf_define_aggregator(sheaf_builder *builder, const sheaf_aggregator *aggregator,
                                    const sheaf_type *report_type) {
    sheaf_node *weigh = define_weigh(builder, aggregator, report_type);
    sheaf_node *average = define_average(builder, sheaf_result_type(weigh));
    sheaf_node *reports = sheaf_build_let(
        builder, "reports",
        sheaf_build_parameter(builder, sheaf_placed_type(builder, report_type, SHEAF_AT_CLIENTS)));
    sheaf_node *sum = SHEAF_APPLY(builder, "federated_sum", SHEAF_MAP(builder, weigh, reports));
    return sheaf_build_function(builder, "aggregate", SHEAF_MAP(builder, average, sum));
}
