/* JAX writes some functions as polynomials for several ranges, and selects among them. The gradient
 * of that is NaN wherever one that was not selected overflows, as erfc's does near 0. So such a
 * function keeps its value, and takes its gradient from a formula that is safe. */
#include <math.h>
#include <string.h>

#include "computations/patterns/pattern.h"
#include "importers/xla/module.h"
#include "serialization/notation/formula.h"

typedef struct expansion {
    const char *prefix;     /* of the names of its instructions */
    const char *opcodes[4]; /* from its last instruction to its argument, by first operands */
    const char *formula;    /* of its argument and its result, with the same gradient */
} expansion;

static const expansion expansions[] = {
    {"erfc.", {"select", "compare", "abs"}, "x, r: -erf(x)"},
    /* Taylor's series at x itself, up to the second derivative. */
    {"erf_inv.",
     {"select", "compare", "abs"},
     "x, r: let y = stop_gradient(r) in "
     "let d = (x - stop_gradient(x)) * 0.886226925452758 * exp(y * y) in d + y * d * d"},
    {"asinh.",
     {"multiply", "sign"},
     "x, r: let s = where(less(x, 0), -ones_like(x), ones_like(x)) in "
     "s * log(s * x + sqrt(x * x + 1))"},
    /* Stirling's series, four steps on, and reflected below a half. */
    {"lgamma.",
     {"select", "compare", "abs"},
     "x, r: let low = less(x, 0.5) in let z = where(low, 1 - x, x) in let w = z + 4 in "
     "let y = (w - 0.5) * log(w) - w + (1 - (1 - 2 / (7 * w * w)) / (30 * w * w)) / (12 * w) - "
     "log(z) - log(z + 1) - log(z + 2) - log(z + 3) in "
     "where(low, -y - log(abs(sin(3.141592653589793 * minimum(x, 0.5)))), y)"},
};

/* Its argument if `it` ends the expansion. An instruction inside may match too, which does no harm,
 * since no gradient reaches it. */
static const xla_instruction *argument_of(const xla_instruction *it, const expansion *row) {
    if (strncmp(it->message->name, row->prefix, strlen(row->prefix)) != 0)
        return NULL;
    for (const char *const *opcode = row->opcodes; it && *opcode; opcode++)
        it = is_opcode(it, *opcode) ? it->operands[0] : NULL;
    return it;
}

static sheaf_node *value_of(const xla_call *self, sheaf_node *const *values,
                            const xla_instruction *it) {
    return values[it - self->computation->instructions];
}

/* The first factor, if `it` is a product with this constant. */
static const xla_instruction *scaled(const xla_call *self, sheaf_node *const *values,
                                     const xla_instruction *it, double factor) {
    double found;
    if (!it || !is_opcode(it, "multiply") ||
        !sheaf_constant_of(sheaf_node_origin(value_of(self, values, it->operands[1])), &found))
        return NULL;
    bool is_single = it->declared->tensor.dtype == SHEAF_FLOAT32;
    return found == (is_single ? (float)factor : factor) ? it->operands[0] : NULL;
}

/* `x` if the instruction is x / 2 * erfc(-x / sqrt(2)). */
static const xla_instruction *gelu_argument(const xla_call *self, sheaf_node *const *values) {
    const xla_instruction *it = self->instruction;
    if (!is_opcode(it, "multiply"))
        return NULL;
    const xla_instruction *x = scaled(self, values, it->operands[0], 0.5);
    const xla_instruction *negated =
        scaled(self, values, argument_of(it->operands[1], &expansions[0]), M_SQRT1_2);
    return negated && is_opcode(negated, "negate") && negated->operands[0] == x ? x : NULL;
}

sheaf_node *sheaf_xla_recognized(xla_call *self, sheaf_node *const *values, sheaf_node *result) {
    sheaf_lowering *call = &self->lowering;
    const xla_instruction *it = self->instruction;
    if (!result || it->held->kind != SHEAF_TENSOR || !is_in(result, SHEAF_FLOATS))
        return result;
    const xla_instruction *x = gelu_argument(self, values);
    if (x && sheaf_type_equal(x->declared, it->held))
        return APPLY(call, "gelu", value_of(self, values, x));
    for (size_t i = 0; i < SHEAF_COUNT(expansions); i++)
        if ((x = argument_of(it, &expansions[i])) && sheaf_type_equal(x->held, it->held))
            return SHEAF_FORMULA(
                call->builder,
                "r, y: stop_gradient(r) - where(isfinite(y), stop_gradient(y) - y, zeros_like(y))",
                result,
                SHEAF_FORMULA(call->builder, expansions[i].formula, value_of(self, values, x),
                              result));
    return result;
}
