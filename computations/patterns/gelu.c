/* GELU, spelled out with `erf`, `tanh` or `sigmoid`. */
#include "computations/patterns/pattern.h"

static sheaf_node *build_exact(sheaf_builder *builder, const sheaf_match *match) {
    return SHEAF_APPLY(builder, "gelu", sheaf_matched(match, "x"));
}

static sheaf_node *build_by_tanh(sheaf_builder *builder, const sheaf_match *match) {
    return SHEAF_APPLY(builder, "gelu_tanh", sheaf_matched(match, "x"));
}

/* The constants are the roots of 2 and of 2 / pi, and the latter's multiples. */
const sheaf_pattern_family sheaf_gelu_patterns = {
    .keys = (const char *const[]){"erf", "tanh", "sigmoid", NULL},
    .definitions =
        (const char *const[]){
            "error = erf(x / 1.414213562373095)",
            "cubic = x + 0.044715 * x * x * x",
            "cubic = x * (1 + 0.044715 * x * x)",
            "angle = 0.7978845608028654 * cubic",
            "angle = 0.7978845608028654 * x * (1 + 0.044715 * x * x)",
            "angle = 0.7978845608028654 * x + 0.03567740813630012 * x * x * x",
            "angle = x * (0.7978845608028654 + 0.03567740813630012 * x * x)",
            NULL,
        },
    .patterns =
        (const sheaf_pattern[]){
            {"0.5 * x * (1 + error)", build_exact},
            {"x * (0.5 + 0.5 * error)", build_exact},
            {"0.5 * x * (1 + tanh(angle))", build_by_tanh},
            {"x * (0.5 + 0.5 * tanh(angle))", build_by_tanh},
            {"x * sigmoid(2 * angle)", build_by_tanh},
            {"x * sigmoid(1.595769121605731 * cubic)", build_by_tanh},
            {0},
        },
};
