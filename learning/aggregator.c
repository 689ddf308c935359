#include "learning/aggregator.h"

sheaf_status sheaf_aggregator_check(sheaf_json place) {
    size_t count = 0;
    SHEAF_TRY(sheaf_json_array(place, 0, SIZE_MAX, &count));
    if (!count)
        return SHEAF_OK;
    sheaf_json stage = sheaf_json_item(place, 0), name = sheaf_json_required(stage, "name");
    SHEAF_TRY(sheaf_json_object(stage, NULL));
    SHEAF_TRY(sheaf_refuse_keys(stage, SHEAF_WORDS("program")));
    SHEAF_TRY(sheaf_refuse_word(name, SHEAF_WORDS("clip", "zero", "median", "trimmed_mean", "dp")));
    return sheaf_json_expected(name, "the name of a stage");
}

/* Of a report, or of a sum of reports. */
static sheaf_node *examples_of(sheaf_builder *builder, sheaf_node *report) {
    return sheaf_build_field(builder, sheaf_build_field(builder, report, "totals"), "examples");
}

static sheaf_node *weight_of(sheaf_builder *builder, sheaf_node *report) {
    return sheaf_build_let(builder, "weight",
                           sheaf_build_cast(builder, examples_of(builder, report), SHEAF_FLOAT32));
}

static sheaf_node *is_kept(sheaf_builder *builder, sheaf_node *report) {
    sheaf_node *update = sheaf_build_field(builder, report, "update");
    sheaf_node **tensors = sheaf_build_leaves(builder, update);
    sheaf_node *kept = SHEAF_APPLY(builder, "greater", examples_of(builder, report),
                                   sheaf_build_integer(builder, 0));
    for (size_t i = 0; kept && i < update->type->leaf_count; i++) {
        sheaf_node *finite =
            SHEAF_APPLY(builder, "all", SHEAF_APPLY(builder, "isfinite", tensors[i]));
        kept = SHEAF_APPLY(builder, "logical_and", kept, finite);
    }
    return sheaf_build_let(builder, "kept", kept);
}

/* A client that is not kept adds zeros. A weight of zero would not do: NaN times zero is NaN. */
static sheaf_node *define_weigh(sheaf_builder *builder, const sheaf_type *report_type) {
    sheaf_node *report =
        sheaf_build_let(builder, "report", sheaf_build_parameter(builder, report_type));
    sheaf_node *kept = is_kept(builder, report);
    sheaf_node *update =
        SHEAF_APPLY(builder, "multiply", sheaf_build_field(builder, report, "update"),
                    weight_of(builder, report));
    sheaf_node *totals = sheaf_build_field(builder, report, "totals");
    sheaf_node *zero = sheaf_build_integer(builder, 0);
    return sheaf_build_function(
        builder, "weigh",
        SHEAF_RECORD(builder, {"update", SHEAF_APPLY(builder, "where", kept, update, zero)},
                     {"totals", SHEAF_APPLY(builder, "where", kept, totals, zero)},
                     {"kept", sheaf_build_cast(builder, kept, SHEAF_INT64)}));
}

static sheaf_node *define_average(sheaf_builder *builder, const sheaf_type *sum_type) {
    sheaf_node *sum = sheaf_build_let(builder, "sums", sheaf_build_parameter(builder, sum_type));
    sheaf_node *update = SHEAF_APPLY(builder, "divide", sheaf_build_field(builder, sum, "update"),
                                     weight_of(builder, sum));
    return sheaf_build_function(builder, "average",
                                SHEAF_RECORD(builder, {"update", update},
                                             {"totals", sheaf_build_field(builder, sum, "totals")},
                                             {"kept", sheaf_build_field(builder, sum, "kept")}));
}

sheaf_node *sheaf_define_aggregator(sheaf_builder *builder, const sheaf_type *report_type) {
    sheaf_node *weigh = define_weigh(builder, report_type);
    sheaf_node *average = define_average(builder, sheaf_result_type(weigh));
    sheaf_node *reports = sheaf_build_let(
        builder, "reports",
        sheaf_build_parameter(builder, sheaf_placed_type(builder, report_type, SHEAF_AT_CLIENTS)));
    sheaf_node *sum = SHEAF_APPLY(builder, "federated_sum", SHEAF_MAP(builder, weigh, reports));
    return sheaf_build_function(builder, "aggregate", SHEAF_MAP(builder, average, sum));
}
