/* Builds an expression, written in the notation, in a builder that is already open:
 *
 *     SHEAF_FORMULA(builder, "x, squares, epsilon: x / (sqrt(squares) + epsilon)", x, v, 1e-7)
 *
 * The names before the colon stand for the operands, in order. An operand is a node or a C number,
 * which becomes a bare number and so takes the dtype of what it meets. The result is exactly what
 * the same builder calls would give, from left to right: an operand's name is not kept, and only a
 * `let` names a node. As with the builder's own functions, a NULL node or any other error fails the
 * builder, and the result is NULL. */
#ifndef SHEAF_SERIALIZATION_NOTATION_FORMULA_H
#define SHEAF_SERIALIZATION_NOTATION_FORMULA_H

#include "computations/builder.h"

sheaf_node *sheaf_build_formula(sheaf_builder *builder, const char *formula, size_t count,
                                sheaf_node *const *operands);

/* Takes up to ten operands, and evaluates each once. `builder` is evaluated several times. */
#define SHEAF_FORMULA(builder, formula, ...)                                                       \
    sheaf_build_formula(builder, formula, SHEAF_NODES(SHEAF_OPERANDS(builder, __VA_ARGS__)))

static inline sheaf_node *sheaf_node_operand(sheaf_builder *builder, sheaf_node *node) {
    (void)builder;
    return node;
}

#define SHEAF_OPERAND(builder, x)                                                                  \
    _Generic((x),                                                                                  \
        sheaf_node *: sheaf_node_operand,                                                          \
        void *: sheaf_node_operand,                                                                \
        float: sheaf_build_real,                                                                   \
        double: sheaf_build_real,                                                                  \
        default: sheaf_build_integer)(builder, x)

/* Applies SHEAF_OPERAND to each of its arguments after the first. */
#define SHEAF_OPERANDS(b, ...)                                                                     \
    SHEAF_OPERANDS_FOR(__VA_ARGS__, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)(b, __VA_ARGS__)
#define SHEAF_OPERANDS_FOR(a, b, c, d, e, f, g, h, i, j, count, ...) SHEAF_OPERANDS_##count
#define SHEAF_OPERANDS_1(b, x) SHEAF_OPERAND(b, x)
#define SHEAF_OPERANDS_2(b, x, ...) SHEAF_OPERAND(b, x), SHEAF_OPERANDS_1(b, __VA_ARGS__)
#define SHEAF_OPERANDS_3(b, x, ...) SHEAF_OPERAND(b, x), SHEAF_OPERANDS_2(b, __VA_ARGS__)
#define SHEAF_OPERANDS_4(b, x, ...) SHEAF_OPERAND(b, x), SHEAF_OPERANDS_3(b, __VA_ARGS__)
#define SHEAF_OPERANDS_5(b, x, ...) SHEAF_OPERAND(b, x), SHEAF_OPERANDS_4(b, __VA_ARGS__)
#define SHEAF_OPERANDS_6(b, x, ...) SHEAF_OPERAND(b, x), SHEAF_OPERANDS_5(b, __VA_ARGS__)
#define SHEAF_OPERANDS_7(b, x, ...) SHEAF_OPERAND(b, x), SHEAF_OPERANDS_6(b, __VA_ARGS__)
#define SHEAF_OPERANDS_8(b, x, ...) SHEAF_OPERAND(b, x), SHEAF_OPERANDS_7(b, __VA_ARGS__)
#define SHEAF_OPERANDS_9(b, x, ...) SHEAF_OPERAND(b, x), SHEAF_OPERANDS_8(b, __VA_ARGS__)
#define SHEAF_OPERANDS_10(b, x, ...) SHEAF_OPERAND(b, x), SHEAF_OPERANDS_9(b, __VA_ARGS__)

#endif
