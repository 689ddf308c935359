/* Applies the ops' type rules again, without the widenings, and follows them through scans. */
#include "learning/privacy/shapes.h"

#include <string.h>

#include "computations/scan.h"
#include "learning/building.h"

enum {
    MOST_OPERANDS = 8 /* of an op whose shape is followed */
};

typedef struct finder {
    sheaf_builder *builder;
    SHEAF_VECTOR(sheaf_operand) shapes;
} finder;

static sheaf_operand *shape_of(const finder *self, const sheaf_node *node) {
    return &self->shapes.items[node->position];
}

static void follow_op(const finder *self, const sheaf_node *node) {
    sheaf_operand operands[MOST_OPERANDS], result;
    for (size_t i = 0; i < node->operand_count; i++)
        operands[i] = *shape_of(self, node->operands[i]);
    sheaf_status failure = sheaf_op_infer(node->detail.op, node->operand_count, operands, &result);
    result.elements = NULL;
    if (!failure)
        *shape_of(self, node) = result;
    sheaf_release(failure);
}

/* The result of a scan's first step, in the open function. Nothing will use these nodes. */
static sheaf_node *first_step(sheaf_builder *builder, const sheaf_node *scan) {
    sheaf_node *rows = scan->operands[SHEAF_SCAN_ROWS], *step = scan->operands[SHEAF_SCAN_STEP];
    sheaf_node **row = sheaf_build_leaves(builder, rows);
    if (!row)
        return NULL;
    for (size_t i = 0; i < rows->type->leaf_count; i++)
        row[i] = SHEAF_FORMULA(builder, "x: gather(x, 0)", row[i]);
    sheaf_node *argument = SHEAF_TUPLE(builder, scan->operands[SHEAF_SCAN_INITIAL],
                                       sheaf_build_packed(builder, rows->type, row));
    return sheaf_build_inlined(
        builder, step, sheaf_build_conformed(builder, argument, step->type->function.parameter));
}

static bool follow_new_nodes(finder *self);

/* If the first step keeps the state's shapes, every step is like it. */
static void follow_scan(finder *self, sheaf_node *scan) {
    sheaf_builder *builder = self->builder;
    sheaf_node *initial = scan->operands[SHEAF_SCAN_INITIAL];
    sheaf_node **rows = sheaf_build_leaves(builder, scan->operands[SHEAF_SCAN_ROWS]);
    sheaf_node **before = sheaf_build_leaves(builder, initial);
    sheaf_node **after = sheaf_build_leaves(builder, first_step(builder, scan));
    sheaf_node **results = sheaf_build_leaves(builder, scan);
    if (!follow_new_nodes(self))
        return;
    size_t states = initial->type->leaf_count;
    for (size_t i = 0; i < states; i++)
        if (memcmp(shape_of(self, before[i])->sizes, shape_of(self, after[i])->sizes,
                   shape_of(self, before[i])->rank * sizeof(int64_t)) != 0)
            return;
    for (size_t i = 0; i < scan->type->leaf_count; i++) {
        const sheaf_operand *row = shape_of(self, after[i]);
        int64_t *sizes = shape_of(self, results[i])->sizes;
        if (i >= states)
            *sizes++ = shape_of(self, rows[0])->sizes[0];
        memcpy(sizes, row->sizes, row->rank * sizeof *sizes);
    }
}

/* Those that have been built since it last ran. False once the builder has failed. */
static bool follow_new_nodes(finder *self) {
    if (sheaf_builder_status(self->builder))
        return false;
    size_t first = self->shapes.count, end;
    sheaf_node *const *nodes = sheaf_builder_nodes(self->builder, &end);
    if (!SHEAF_HAS_ROOM(&self->shapes, end - first))
        return sheaf_builder_fail(self->builder, sheaf_no_memory());
    for (size_t i = first; i < end; i++)
        self->shapes.items[self->shapes.count++] = nodes[i]->type->kind == SHEAF_TENSOR
                                                       ? sheaf_operand_of_node(nodes[i])
                                                       : (sheaf_operand){0};
    for (size_t i = first, count; i < end && !sheaf_builder_status(self->builder); i++) {
        sheaf_node *node = sheaf_builder_nodes(self->builder, &count)[i];
        if (node->form == SHEAF_FORM_WIDENING)
            *shape_of(self, node) = *shape_of(self, node->operands[0]);
        else if (node->form == SHEAF_FORM_OP && node->operand_count <= MOST_OPERANDS)
            follow_op(self, node);
        else if (node->form == SHEAF_FORM_INTRINSIC && node->detail.intrinsic->id == SHEAF_SCAN)
            follow_scan(self, node);
    }
    return !sheaf_builder_status(self->builder);
}

const sheaf_operand *sheaf_find_shapes(sheaf_builder *builder) {
    finder self = {.builder = builder};
    sheaf_operand *shapes = follow_new_nodes(&self)
                                ? sheaf_builder_allocate(builder, self.shapes.count, sizeof *shapes)
                                : NULL;
    for (size_t i = 0; shapes && i < self.shapes.count; i++)
        shapes[i] = self.shapes.items[i];
    sheaf_free(self.shapes.items);
    return shapes;
}
