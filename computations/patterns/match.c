/* Fits a formula to a node, by a search that backtracks.
 *
 * The search works through a list of goals, each a phrase and the node that it must fit. The lists
 * live on the stack, and the pattern's `build` runs when one is empty. */
#include <math.h>
#include <stdlib.h>

#include "computations/ops/ops.h"
#include "computations/patterns/formula.h"

enum {
    MOST_BINDINGS = 24,
    MOST_STEPS = 20000,
    DEEPEST = 200,
    MOST_OPERANDS = 3, /* of a sum or a product: a cube has three */
    NOWHERE = 0xFF
};

typedef struct binding {
    const char *name;
    sheaf_node *node;
    unsigned axes;
} binding;

struct sheaf_match {
    sheaf_builder *builder;
    const sheaf_pattern *pattern;
    sheaf_node *root, *result;
    size_t steps, depth, count;
    binding bindings[MOST_BINDINGS];
};

/* The search passes through views and broadcasts, so it tracks where a node's axes end up in the
 * `frame`: the root, or the operand of the nearest op above that is not elementwise. Axes are
 * counted from the last, as broadcasting lines them up. */
typedef struct goal {
    const sheaf_phrase *phrase;
    unsigned items, inverted; /* of a sum or a product: those that the node must account for */
    sheaf_node *node;
    const sheaf_node *frame;
    uint8_t places[SHEAF_MAX_RANK];
    bool gives_shape; /* to an operand's frame, which would be smaller without a broadcast here */
    const struct goal *next;
} goal;

static bool solve(sheaf_match *match, const goal *first);

static const binding *find(const sheaf_match *match, const char *name) {
    for (size_t i = 0; i < match->count; i++)
        if (!strcmp(match->bindings[i].name, name))
            return &match->bindings[i];
    return NULL;
}

sheaf_node *sheaf_matched(const sheaf_match *match, const char *variable) {
    const binding *found = find(match, variable);
    return found ? found->node : NULL;
}

unsigned sheaf_matched_axes(const sheaf_match *match, const char *variable) {
    const binding *found = find(match, variable);
    return found ? found->axes : 0;
}

static bool bind(sheaf_match *match, binding wanted, const goal *next) {
    const binding *found = find(match, wanted.name);
    if (found)
        return found->node == wanted.node && found->axes == wanted.axes && solve(match, next);
    if (match->count == MOST_BINDINGS)
        return false;
    match->bindings[match->count++] = wanted;
    bool solved = solve(match, next);
    match->count--;
    return solved;
}

/* A size that is known only while running must be taken from the pattern's `x`. */
static bool bind_x(sheaf_match *match, sheaf_node *node, const goal *next) {
    return bind(match, (binding){"x", sheaf_node_unwidened(node), 0}, next);
}

/* Goals. */

static goal with_phrase(goal parent, const sheaf_phrase *phrase) {
    parent.phrase = phrase;
    parent.items = (1U << phrase->count) - 1;
    parent.inverted = phrase->inverted;
    return parent;
}

static goal with_node(goal parent, sheaf_node *node) {
    parent.node = sheaf_node_unwidened(node);
    return parent;
}

static bool is_broadcast(const sheaf_node *node) {
    return node->form == SHEAF_FORM_OP && node->detail.op->kind == SHEAF_OP_BROADCAST;
}

/* Of an elementwise op. One operand that has the whole shape leaves the others free. */
static goal with_operand(goal parent, sheaf_node *operand) {
    const sheaf_node *node = parent.node;
    for (size_t i = 0; i < node->operand_count; i++) {
        if (!is_broadcast(sheaf_node_unwidened(node->operands[i])) &&
            sheaf_type_equal(node->operands[i]->type, node->type)) {
            parent.gives_shape &= node->operands[i] == operand;
            break;
        }
    }
    return with_node(parent, operand);
}

static goal in_own_frame(const sheaf_phrase *phrase, sheaf_node *node, const goal *next) {
    goal made = {.node = sheaf_node_unwidened(node), .gives_shape = true, .next = next};
    made.frame = made.node;
    for (size_t back = 0; back < SHEAF_MAX_RANK; back++)
        made.places[back] = (uint8_t)back;
    return with_phrase(made, phrase);
}

/* Shapes. */

static int64_t size_at(const sheaf_node *node, size_t back) {
    return back < rank_of(node) ? node->type->tensor.sizes[rank_of(node) - 1 - back] : 1;
}

static bool is_in_place(const goal *at) {
    for (size_t back = 0; back < rank_of(at->node); back++)
        if (size_at(at->node, back) != 1 && at->places[back] != back)
            return false;
    return true;
}

/* Whether the types show that the node is broadcast no further than its frame is. */
static bool is_within_frame(const goal *at) {
    for (size_t back = 0; back < rank_of(at->node); back++) {
        int64_t size = size_at(at->node, back);
        if (size != 1 && (size == SHEAF_ANY_SIZE || size != size_at(at->frame, at->places[back])))
            return false;
    }
    return true;
}

/* Moves to the operand of a view that only adds or removes axes of size 1. */
static bool enter_view(goal *at) {
    sheaf_node *view = at->node;
    bool reshapes = sheaf_node_is_op(view, "reshape") || sheaf_node_is_op(view, "reshape_like");
    if (!reshapes && !sheaf_node_is_op(view, "expand_dims") && !sheaf_node_is_op(view, "squeeze"))
        return false;
    goal inner = with_node(*at, view->operands[0]);
    size_t outer = 0, unknown = 0;
    for (size_t back = 0; back < SHEAF_MAX_RANK; back++) {
        int64_t size = size_at(view->operands[0], back);
        inner.places[back] = NOWHERE;
        if (size == 1)
            continue;
        while (outer < rank_of(view) && size_at(view, outer) == 1)
            outer++;
        unknown += size == SHEAF_ANY_SIZE;
        if (size != size_at(view, outer) || (reshapes && unknown > 1))
            return false;
        inner.places[back] = at->places[outer++];
    }
    for (; outer < rank_of(view); outer++)
        if (size_at(view, outer) != 1)
            return false;
    *at = inner;
    return true;
}

static bool solve_behind_view(sheaf_match *match, const goal *at) {
    goal inner = *at;
    if (enter_view(&inner))
        return solve(match, &inner);
    if (!is_broadcast(at->node) || at->gives_shape)
        return false;
    inner = with_node(*at, at->node->operands[0]);
    if (is_within_frame(at))
        return solve(match, &inner);
    return sheaf_node_is_op(at->node, "broadcast_like") && is_in_place(at) &&
           bind_x(match, at->node->operands[1], &inner);
}

/* Numbers. */

/* A float32 may be a few roundings away, as a constant that is written with seven digits is. */
static bool is_number(const goal *at, double number) {
    double found;
    if (!sheaf_constant_of(at->node, &found) || !is_within_frame(at))
        return false;
    double tolerance = at->node->type->tensor.dtype == SHEAF_FLOAT32 ? 6e-7 : 1e-15;
    return found == number ||
           (isfinite(number) && fabs(found - number) <= tolerance * fabs(number));
}

static bool operand_is_number(const goal *at, size_t index, double number) {
    goal operand = with_node(*at, at->node->operands[index]);
    return is_number(&operand, number);
}

/* Reductions. */

/* Of a reduction or a `size`. */
static unsigned axes_of(const sheaf_node *node) {
    sheaf_operand list = sheaf_operand_of_node(node->operands[node->operand_count - 1]);
    size_t rank = rank_of(node->operands[0]);
    unsigned from_first = sheaf_axis_bits(node->operand_count > 1 ? &list : NULL, rank), axes = 0;
    for (size_t back = 0; back < rank; back++)
        axes |= (from_first >> (rank - 1 - back) & 1) << back;
    return axes;
}

/* The result must lie along the axes that it kept. `like`, unless NULL, must be the pattern's x. */
static bool solve_reduction(sheaf_match *match, const goal *at, sheaf_node *like) {
    sheaf_node *operand = at->node->operands[0];
    unsigned axes = axes_of(at->node);
    for (size_t back = 0, kept = 0; back < rank_of(operand); back++)
        if (!(axes >> back & 1) && at->places[kept++] != back && size_at(operand, back) != 1)
            return false;
    static const sheaf_phrase x = {SHEAF_PHRASE_VARIABLE, .name = "x"};
    goal inner = in_own_frame(at->phrase->items[0], operand, at->next);
    goal shaped = like ? in_own_frame(&x, like, &inner) : inner;
    return bind(match, (binding){at->phrase->items[1]->name, NULL, axes}, &shaped);
}

/* A mean is a sum over its count of elements, or times the reciprocal of that. */
static bool solve_mean(sheaf_match *match, const goal *at, size_t side, bool divides) {
    goal sum = with_node(*at, at->node->operands[side]);
    for (size_t i = 0; i < SHEAF_MAX_RANK && enter_view(&sum); i++)
        continue;
    if (!sheaf_node_is_op(sum.node, "sum"))
        return false;
    sheaf_node *summed = sheaf_node_unwidened(sum.node->operands[0]);
    unsigned axes = axes_of(sum.node);
    double count = 1;
    for (size_t back = 0; back < rank_of(summed); back++)
        if (axes >> back & 1)
            count *= size_at(summed, back) == SHEAF_ANY_SIZE ? NAN : (double)size_at(summed, back);
    if (operand_is_number(at, !side, divides ? count : 1 / count))
        return solve_reduction(match, &sum, NULL);
    const sheaf_node *cast = at->node->operands[!side];
    if (!divides || !sheaf_node_is_op(cast, "cast") ||
        !sheaf_node_is_op(cast->operands[0], "size") || axes_of(cast->operands[0]) != axes)
        return false;
    sheaf_node *counted = sheaf_node_unwidened(cast->operands[0]->operands[0]);
    return solve_reduction(match, &sum, counted == summed ? NULL : counted);
}

/* Calls. */

/* A product treats a vector and a matrix of one row differently, though a view makes one of the
 * other. */
static bool multiplies_vector(const sheaf_node *node) {
    return node->detail.op->kind == SHEAF_OP_PRODUCT &&
           (rank_of(node->operands[0]) < 2 || rank_of(node->operands[1]) < 2);
}

static bool solve_operands(sheaf_match *match, const goal *at, bool swapped) {
    const sheaf_node *node = at->node;
    bool keeps_axes =
        node->detail.op->kind == SHEAF_OP_ELEMENTWISE || sheaf_node_is_op(node, "stop_gradient");
    if (node->operand_count != at->phrase->count || (!keeps_axes && !is_in_place(at)) ||
        multiplies_vector(node))
        return false;
    goal goals[SHEAF_MOST_PHRASE_ITEMS];
    const goal *next = at->next;
    for (size_t i = node->operand_count; i-- > 0; next = &goals[i]) {
        sheaf_node *operand = node->operands[i ^ swapped];
        goals[i] = keeps_axes ? with_phrase(with_operand(*at, operand), at->phrase->items[i])
                              : in_own_frame(at->phrase->items[i], operand, NULL);
        goals[i].next = next;
    }
    return solve(match, next);
}

/* sqrt(a) as power(a, 0.5), or its reciprocal as power(a, -0.5). */
static bool solve_root(sheaf_match *match, const goal *at, const sheaf_phrase *root, double power) {
    if (root->kind != SHEAF_PHRASE_CALL || strcmp(root->name, "sqrt") != 0 ||
        !sheaf_node_is_op(at->node, "power") || !operand_is_number(at, 1, power))
        return false;
    goal base = with_phrase(with_node(*at, at->node->operands[0]), root->items[0]);
    return solve(match, &base);
}

static bool solve_call(sheaf_match *match, const goal *at) {
    const char *name = at->phrase->name;
    if (!strcmp(name, "mean") && sheaf_node_is_op(at->node, "divide"))
        return solve_mean(match, at, 0, true);
    if (!strcmp(name, "mean") && sheaf_node_is_op(at->node, "multiply"))
        return solve_mean(match, at, 0, false) || solve_mean(match, at, 1, false);
    if (!sheaf_node_is_op(at->node, name))
        return solve_root(match, at, at->phrase, 0.5);
    if (at->node->detail.op->kind == SHEAF_OP_REDUCTION)
        return at->phrase->count == 2 && solve_reduction(match, at, NULL);
    bool commutes = !strcmp(name, "maximum") || !strcmp(name, "minimum");
    return solve_operands(match, at, false) || (commutes && solve_operands(match, at, true));
}

/* Sums and products, in any order and grouping. */

/* What a node adds or multiplies. Only the last of them can be inverted. */
typedef struct chain {
    size_t count;
    sheaf_node *operands[MOST_OPERANDS];
    bool inverts;
} chain;

static chain chain_of(const goal *at) {
    const sheaf_node *node = at->node;
    if (node->form != SHEAF_FORM_OP || node->detail.op->kind != SHEAF_OP_ELEMENTWISE)
        return (chain){0};
    int operation = node->detail.op->operation;
    sheaf_node *a = node->operands[0], *b = node->operands[node->operand_count - 1];
    if (at->phrase->kind == SHEAF_PHRASE_SUM)
        return operation == SHEAF_ADD || operation == SHEAF_SUBTRACT || operation == SHEAF_NEGATIVE
                   ? (chain){node->operand_count, {a, b}, operation != SHEAF_ADD}
                   : (chain){0};
    if (operation == SHEAF_MULTIPLY || operation == SHEAF_DIVIDE || operation == SHEAF_SQUARE)
        return (chain){2, {a, b}, operation == SHEAF_DIVIDE};
    for (int power = -1; operation == SHEAF_POWER && power <= MOST_OPERANDS; power++)
        if (power && operand_is_number(at, 1, power))
            return (chain){(size_t)abs(power), {a, a, a}, power < 0};
    return (chain){0};
}

/* Gives each item to the operand that its digit of `way` names. Only the 1 in 1 / a, or the 0 in
 * 0 - a, may be left with none. */
static bool solve_shares(sheaf_match *match, const goal *at, const chain *operands, size_t way) {
    unsigned shares[MOST_OPERANDS] = {0};
    for (unsigned rest = at->items; rest; rest &= rest - 1, way /= operands->count)
        shares[way % operands->count] |= rest & -rest;
    goal goals[MOST_OPERANDS];
    const goal *next = at->next;
    for (size_t i = operands->count; i-- > 0; next = &goals[i]) {
        bool is_inverted = operands->inverts && i + 1 == operands->count;
        if (!shares[i] && (!operands->inverts || is_inverted))
            return false;
        goals[i] = with_operand(*at, operands->operands[i]);
        goals[i].items = shares[i];
        goals[i].inverted ^= is_inverted ? shares[i] : 0;
        goals[i].next = next;
    }
    return solve(match, next);
}

/* The one item that is left, which is subtracted or divided by. */
static bool solve_inverse(sheaf_match *match, const goal *at, const sheaf_phrase *item) {
    bool is_sum = at->phrase->kind == SHEAF_PHRASE_SUM;
    if (item->kind == SHEAF_PHRASE_NUMBER)
        return is_number(at, is_sum ? -item->number : 1 / item->number) && solve(match, at->next);
    return !is_sum && solve_root(match, at, item, -0.5);
}

static bool solve_chain(sheaf_match *match, const goal *at) {
    if (!at->items)
        return is_number(at, at->phrase->kind == SHEAF_PHRASE_PRODUCT) && solve(match, at->next);
    if (!(at->items & (at->items - 1)) &&
        solve_inverse(match, at, at->phrase->items[__builtin_ctz(at->items)]))
        return true;
    chain operands = chain_of(at);
    size_t ways = 1;
    for (unsigned rest = at->items; rest; rest &= rest - 1)
        ways *= operands.count;
    for (size_t way = 0; way < ways; way++)
        if (solve_shares(match, at, &operands, way))
            return true;
    return false;
}

/* The search. */

static bool solve_variable(sheaf_match *match, const goal *at) {
    double number;
    if (!is_in_place(at) && !sheaf_constant_of(at->node, &number))
        return false;
    return bind(match, (binding){at->phrase->name, at->node, 0}, at->next);
}

static bool solve_choice(sheaf_match *match, const goal *at) {
    for (size_t i = 0; i < at->phrase->count; i++) {
        goal alternative = with_phrase(*at, at->phrase->items[i]);
        if (solve(match, &alternative))
            return true;
    }
    return false;
}

static bool solve_first(sheaf_match *match, const goal *at) {
    switch (at->phrase->kind) {
    case SHEAF_PHRASE_NUMBER:
        return is_number(at, at->phrase->number) && solve(match, at->next);
    case SHEAF_PHRASE_CHOICE:
        return solve_choice(match, at);
    case SHEAF_PHRASE_VARIABLE:
        return solve_variable(match, at) || solve_behind_view(match, at);
    case SHEAF_PHRASE_CALL:
        return solve_call(match, at) || solve_behind_view(match, at);
    default:
        break;
    }
    if (!at->items || at->items & (at->items - 1) || at->items & at->inverted)
        return solve_chain(match, at) || solve_behind_view(match, at);
    goal only = with_phrase(*at, at->phrase->items[__builtin_ctz(at->items)]);
    return solve(match, &only);
}

/* The types differ if something that was passed through made the root larger. */
static bool finish(sheaf_match *match) {
    sheaf_node *built = match->pattern ? match->pattern->build(match->builder, match) : match->root;
    if (built && sheaf_type_accepts(match->root->type, built->type))
        match->result = built;
    return match->result;
}

static bool solve(sheaf_match *match, const goal *first) {
    if (match->steps == MOST_STEPS || match->depth == DEEPEST)
        return false;
    match->steps++;
    match->depth++;
    bool solved = first ? solve_first(match, first) : finish(match);
    match->depth--;
    return solved;
}

sheaf_node *sheaf_fit_pattern(sheaf_builder *builder, const sheaf_pattern *pattern,
                              const sheaf_phrase *phrase, sheaf_node *node, size_t *steps) {
    sheaf_match match = {builder, pattern, .root = node};
    goal whole = in_own_frame(phrase, node, NULL);
    whole.gives_shape = false; /* `finish` checks the root's */
    solve(&match, &whole);
    *steps += match.steps;
    return match.result;
}
