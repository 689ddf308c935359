/* Softmax and its logarithm, spelled out. Only the forms that subtract the maximum are taken: the
 * others overflow where the ops do not. */
#include "computations/patterns/pattern.h"

static sheaf_node *along_last_axis(sheaf_builder *builder, const sheaf_match *match,
                                   const char *op) {
    sheaf_node *x = sheaf_matched(match, "x");
    bool fits = x->type->tensor.rank && sheaf_matched_axes(match, "axes") == 1;
    return fits ? SHEAF_APPLY(builder, op, x) : NULL;
}

static sheaf_node *build_softmax(sheaf_builder *builder, const sheaf_match *match) {
    return along_last_axis(builder, match, "softmax");
}

static sheaf_node *build_log_softmax(sheaf_builder *builder, const sheaf_match *match) {
    return along_last_axis(builder, match, "log_softmax");
}

const sheaf_pattern_family sheaf_softmax_patterns = {
    .keys = (const char *const[]){"exp", NULL},
    .definitions =
        (const char *const[]){
            "top = max(x, axes)",
            "top = stop_gradient(top)",
            "top = maximum(top, -inf)",
            "total = sum(exp(x - top), axes)",
            NULL,
        },
    .patterns =
        (const sheaf_pattern[]){
            {"exp(x - top) / total", build_softmax},
            {"x - top - log(total)", build_log_softmax},
            {0},
        },
};
