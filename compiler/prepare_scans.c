/* Scans that take the same steps become one, as a gradient's does with that of its function. That
 * one stacks only the outputs that are read, each once, and multiplies by packed matrices. */
#include "compiler/prepare_scans.h"

#include <string.h>

#include "compiler/packed_product.h"
#include "computations/rewrite.h"
#include "computations/rules/rules.h"
#include "computations/shorthand.h"

enum {
    LEAST_PACKED_STEPS = 8
};

/* A scan whose step is known. */
typedef struct known_scan {
    size_t index;
    const sheaf_instruction *instruction, *step;
    bool *is_read;            /* for each leaf of its result */
    struct known_scan *later; /* in the function */
    struct known_scan *twin;  /* the next that is merged into the same */
    size_t *places;           /* of each leaf, among the merged scan's outputs */
} known_scan;

static bool is_known_scan(const sheaf_computation *body, const sheaf_instruction *instruction) {
    if (instruction->form != SHEAF_FORM_INTRINSIC ||
        instruction->detail.intrinsic->id != SHEAF_SCAN)
        return false;
    const sheaf_instruction *step = &body->instructions[instruction->operands[SHEAF_SCAN_STEP]];
    return step->form == SHEAF_FORM_LAMBDA && !step->detail.body->reads_keys;
}

static void mark_read(known_scan *const *scans, const sheaf_computation *body,
                      const sheaf_part *parts, size_t index) {
    const known_scan *scan = scans[parts[index].whole];
    if (scan)
        memset(scan->is_read + parts[index].first_leaf, true,
               body->instructions[index].type->leaf_count);
}

/* The known scan of each instruction, or NULL. */
static known_scan **find_scans(sheaf_builder *builder, const sheaf_computation *body) {
    const sheaf_part *parts = sheaf_find_parts(builder, body);
    known_scan **scans = sheaf_builder_allocate(builder, body->count, sizeof *scans), *last = NULL;
    for (size_t i = 0; scans && i < body->count; i++) {
        const sheaf_instruction *instruction = &body->instructions[i];
        for (size_t j = 0; parts[i].whole == i && j < instruction->operand_count; j++)
            mark_read(scans, body, parts, instruction->operands[j]);
        if (!is_known_scan(body, instruction))
            continue;
        size_t leaves = instruction->type->leaf_count;
        known_scan found = {i, instruction,
                            &body->instructions[instruction->operands[SHEAF_SCAN_STEP]],
                            sheaf_builder_allocate(builder, leaves, sizeof(bool)),
                            .places = sheaf_builder_allocate(builder, leaves, sizeof(size_t))};
        if (!(scans[i] = sheaf_builder_allocate(builder, 1, sizeof found)))
            return NULL;
        *scans[i] = found;
        if (last)
            last->later = scans[i];
        last = scans[i];
    }
    if (scans)
        mark_read(scans, body, parts, body->count - 1);
    return scans;
}

/* Whether `other` starts as `first` does, and all that it captures is there by then. */
static bool may_merge(const known_scan *first, const known_scan *other) {
    for (size_t i = 0; i < SHEAF_SCAN_OPERANDS; i++)
        if (i != SHEAF_SCAN_STEP &&
            first->instruction->operands[i] != other->instruction->operands[i])
            return false;
    for (size_t i = 0; i < other->step->operand_count; i++)
        if (other->step->operands[i] >= first->index)
            return false;
    return sheaf_type_equal(first->step->type->function.parameter,
                            other->step->type->function.parameter);
}

/* The leaves of what the scan's step gives, in the open function. */
static sheaf_node **take_step(const sheaf_rewrite *outer, const known_scan *scan,
                              sheaf_node *given) {
    sheaf_node **captures =
        sheaf_rewrite_operands(outer, scan->instruction->operands[SHEAF_SCAN_STEP]);
    sheaf_rewrite step;
    if (!sheaf_rewrite_begin(outer->builder, scan->step->detail.body, captures, given, &step))
        return NULL;
    return sheaf_build_leaves(outer->builder, sheaf_rewrite_result(&step));
}

typedef SHEAF_VECTOR(sheaf_node *) node_vector;

static void add_outputs(sheaf_builder *builder, known_scan *scan, sheaf_node *const *leaves,
                        node_vector *outputs) {
    const sheaf_type *type = scan->instruction->type;
    for (size_t i = type->fields.first_leaf[1]; i < type->leaf_count; i++) {
        if (!scan->is_read[i])
            continue;
        size_t place = 0;
        while (place < outputs->count && outputs->items[place] != leaves[i])
            place++;
        sheaf_status status = place < outputs->count ? SHEAF_OK : SHEAF_PUSH(outputs, leaves[i]);
        if (status)
            sheaf_builder_fail(builder, status);
        scan->places[i] = place;
    }
}

/* The step of `first` and of its twins, which it finds: equal steps build the same nodes. */
static sheaf_node *merged_step(const sheaf_rewrite *outer, known_scan *first) {
    sheaf_builder *builder = outer->builder;
    const sheaf_type *state = sheaf_state_of_step(first->step->type);
    sheaf_node *given = sheaf_build_parameter(builder, first->step->type->function.parameter);
    sheaf_node **next = take_step(outer, first, given);
    if (!next)
        return NULL;
    node_vector outputs = {0};
    add_outputs(builder, first, next, &outputs);
    for (known_scan *other = first->later, *last = first; other; other = other->later) {
        if (outer->nodes[other->index] || !may_merge(first, other))
            continue;
        sheaf_node **leaves = take_step(outer, other, given);
        if (!leaves || memcmp(leaves, next, state->leaf_count * sizeof *next) != 0)
            continue;
        add_outputs(builder, other, leaves, &outputs);
        last = last->twin = other;
    }
    sheaf_node *result = SHEAF_TUPLE(builder, sheaf_build_packed(builder, state, next),
                                     sheaf_build_tuple(builder, outputs.count, outputs.items));
    sheaf_free(outputs.items);
    return sheaf_build_lambda(builder, result);
}

/* Whether there are known to be too few steps to repay packing a matrix. */
static bool is_short(const sheaf_node *rows) {
    int64_t count = SHEAF_ANY_SIZE;
    return rows && sheaf_has_rows(rows->type, &count) && count >= 0 && count < LEAST_PACKED_STEPS;
}

/* Gives a node to `first` and to each of its twins. An output that nothing reads is left empty. */
static void build_scan(sheaf_rewrite *outer, known_scan *first) {
    sheaf_builder *builder = outer->builder;
    sheaf_node **operands = sheaf_rewrite_operands(outer, first->index);
    if (!operands)
        return;
    operands[SHEAF_SCAN_STEP] = merged_step(outer, first);
    sheaf_node *merged = sheaf_build_hoisted_scan(
        builder, operands, is_short(operands[SHEAF_SCAN_ROWS]) ? NULL : &sheaf_packed_products);
    sheaf_node *outputs = sheaf_build_item(builder, merged, 1);
    for (const known_scan *scan = first; scan; scan = scan->twin) {
        const sheaf_type *type = scan->instruction->type;
        size_t carried = type->fields.first_leaf[1];
        sheaf_node **leaves = sheaf_builder_allocate(builder, type->leaf_count, sizeof *leaves);
        for (size_t i = carried; leaves && i < type->leaf_count; i++)
            leaves[i - carried] = scan->is_read[i]
                                      ? sheaf_build_item(builder, outputs, scan->places[i])
                                      : sheaf_build_tuple(builder, 0, NULL);
        outer->nodes[scan->index] =
            sheaf_build_scan_result(builder, sheaf_build_item(builder, merged, 0),
                                    sheaf_build_packed(builder, type->fields.types[1], leaves));
    }
}

static sheaf_node *build_prepared(sheaf_builder *builder, const sheaf_computation *body) {
    size_t count = body->capture_count;
    const sheaf_type **types = sheaf_builder_allocate(builder, count + 1, sizeof *types);
    sheaf_node **given = sheaf_builder_allocate(builder, count + 1, sizeof *given);
    known_scan **scans = find_scans(builder, body);
    if (!scans)
        return NULL;
    for (size_t i = 0; i < count; i++)
        types[i] = body->capture_types[i];
    types[count] = body->type->function.parameter;
    count += types[count] != NULL;
    sheaf_node *parameter = sheaf_build_parameter(builder, sheaf_tuple_type(builder, count, types));
    for (size_t i = 0; i < count; i++)
        given[i] = sheaf_build_item(builder, parameter, i);
    sheaf_rewrite outer;
    if (!sheaf_rewrite_begin(builder, body, given, given[body->capture_count], &outer))
        return NULL;
    for (size_t i = 0; i < body->count; i++) {
        if (!scans[i])
            sheaf_rewrite_one(&outer, i);
        else if (!outer.nodes[i])
            build_scan(&outer, scans[i]);
    }
    return sheaf_build_lambda(builder, outer.nodes[body->count - 1]);
}

sheaf_status sheaf_prepare_scans(const sheaf_computation *computation, sheaf_computation **out) {
    bool has_scan = false;
    for (size_t i = 0; i < computation->count; i++)
        has_scan |= is_known_scan(computation, &computation->instructions[i]);
    if (has_scan) {
        SHEAF_SCOPED sheaf_builder *builder = NULL;
        SHEAF_TRY(sheaf_builder_create(&builder));
        sheaf_status status =
            sheaf_builder_finish(builder, build_prepared(builder, computation), out);
        if (sheaf_status_code(status) != SHEAF_INVALID)
            return status;
        sheaf_release(status); /* it has met a limit of the builder, and can run as it is */
    }
    *out = sheaf_retain(computation);
    return SHEAF_OK;
}
