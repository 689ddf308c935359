#include "learning/algorithms/halves.h"

sheaf_node *sheaf_build_half(sheaf_builder *builder, sheaf_node *examples, sheaf_half half) {
    sheaf_node *positions =
        SHEAF_APPLY(builder, "sequence_range", sheaf_build_scalar(builder, SHEAF_INT64, 0x1p53));
    sheaf_node *numbered =
        SHEAF_APPLY(builder, "sequence_zip", SHEAF_TUPLE(builder, positions, examples));
    if (!numbered)
        return NULL;

    sheaf_node *pair = sheaf_build_parameter(builder, numbered->type->element);
    sheaf_node *parity = SHEAF_APPLY(builder, "remainder", sheaf_build_item(builder, pair, 0),
                                     sheaf_build_integer(builder, 2));
    sheaf_node *belongs = sheaf_build_lambda(
        builder, SHEAF_APPLY(builder, "equal", parity, sheaf_build_integer(builder, half)));

    pair = sheaf_build_parameter(builder, numbered->type->element);
    sheaf_node *row_of = sheaf_build_lambda(builder, sheaf_build_item(builder, pair, 1));
    return sheaf_build_let(builder, half == SHEAF_QUERY ? "query" : "support",
                           SHEAF_APPLY(builder, "sequence_map", row_of,
                                       SHEAF_APPLY(builder, "sequence_filter", belongs, numbered)));
}
