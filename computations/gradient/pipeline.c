/* Takes a sequence that depends on the parameter apart into a source and a step. */
#include "computations/gradient/pipeline.h"

#include "base/limits.h"
#include "computations/scan.h"
#include "computations/scope.h"
#include "computations/shorthand.h"

typedef struct sheaf_pipeline_stage {
    sheaf_node *node;   /* an intrinsic; or NULL, if the elements are the source's own */
    sheaf_node *source; /* of this stage and those before it */
    size_t count;       /* of the stages that it reads */
    struct sheaf_pipeline_stage *inputs;
    size_t state; /* of a scan: its place in the pipeline's */
} stage;

typedef struct search {
    backward_pass *pass;
    size_t stages, scans;
    sheaf_node **initial;
} search;

static void find_stage(search *self, const backward_pass *owner, sheaf_node *sequence, stage *out);

static bool find_inputs(search *self, const backward_pass *owner, size_t count,
                        sheaf_node *const *sequences, stage *out) {
    out->count = count;
    out->inputs = sheaf_builder_allocate(self->pass->builder, count, sizeof *out->inputs);
    for (size_t i = 0; out->inputs && i < count; i++)
        find_stage(self, owner, sequences[i], &out->inputs[i]);
    if (!out->inputs || sheaf_builder_status(self->pass->builder))
        return false;
    out->source = out->inputs->source;
    return true;
}

static void find_scan(search *self, const backward_pass *owner, stage *out) {
    sheaf_node *const *operands = out->node->operands;
    const sheaf_type *state = sheaf_state_of_step(operands[2]->type);
    if (!sheaf_backward_can_carry(self->pass, state) || !find_inputs(self, owner, 1, operands, out))
        return;
    out->state = self->scans++;
    self->initial[out->state] = sheaf_build_widened(self->pass->builder, operands[1], state);
}

static void find_zip(search *self, const backward_pass *owner, stage *out) {
    sheaf_builder *builder = self->pass->builder;
    sheaf_node *parts = out->node->operands[0];
    for (; parts->outer && owner->outer; parts = parts->outer)
        owner = owner->outer;
    if (parts->form != SHEAF_FORM_STRUCT) {
        sheaf_backward_refuse(self->pass, "sequence_zip");
        return;
    }
    sheaf_node **sources = sheaf_builder_allocate(builder, parts->operand_count, sizeof *sources);
    if (!find_inputs(self, owner, parts->operand_count, parts->operands, out))
        return;
    for (size_t i = 0; i < out->count; i++)
        sources[i] = out->inputs[i].source;
    out->source =
        SHEAF_APPLY(builder, "sequence_zip", sheaf_build_tuple(builder, out->count, sources));
}

/* The source has each row's number. It keeps the tensors, which must be checked to be as long. */
static void find_rows(const search *self, stage *out) {
    sheaf_builder *builder = self->pass->builder;
    out->source = SHEAF_APPLY(builder, "sequence_rows",
                              sheaf_build_numbered_rows(builder, out->node->operands[0]));
}

/* What only chooses elements can choose the source's instead, unless a scan lies between and would
 * see others. */
static void find_choice(search *self, const backward_pass *owner, stage *out) {
    const sheaf_node *node = out->node;
    size_t scans = self->scans;
    if (!find_inputs(self, owner, 1, node->operands, out))
        return;
    if (scans != self->scans && node->detail.intrinsic->id != SHEAF_SEQUENCE_TAKE)
        SHEAF_REFUSE(self->pass->builder,
                     "grad: cannot differentiate through %s after a sequence_scan; use scan, whose "
                     "outputs are tensors",
                     node->detail.intrinsic->name);
    out->source =
        sheaf_build_apply(self->pass->builder, node->detail.intrinsic->name, node->operand_count,
                          (sheaf_node *[]){out->source, node->operands[node->operand_count - 1]});
}

static void find_stage(search *self, const backward_pass *owner, sheaf_node *sequence, stage *out) {
    out->source = sequence;
    if (sheaf_dependence_of(owner, sequence) == INDEPENDENT)
        return;
    while (sequence->outer || sequence->form == SHEAF_FORM_WIDENING) {
        owner = sequence->outer ? owner->outer : owner;
        sequence = sequence->outer ? sequence->outer : sequence->operands[0];
    }
    if (sequence->form != SHEAF_FORM_INTRINSIC || ++self->stages > SHEAF_MAX_DEPTH) {
        sheaf_backward_refuse(self->pass, "a sequence that depends on the parameter");
        return;
    }
    out->node = sequence;
    switch (sequence->detail.intrinsic->id) {
    case SHEAF_SEQUENCE_MAP:
        find_inputs(self, owner, 1, &sequence->operands[1], out);
        break;
    case SHEAF_SEQUENCE_SCAN:
        find_scan(self, owner, out);
        break;
    case SHEAF_SEQUENCE_ZIP:
        find_zip(self, owner, out);
        break;
    case SHEAF_SEQUENCE_ROWS:
        find_rows(self, out);
        break;
    case SHEAF_SEQUENCE_REPEAT:
    case SHEAF_SEQUENCE_REVERSE:
    case SHEAF_SEQUENCE_SHUFFLE:
    case SHEAF_SEQUENCE_TAKE:
        find_choice(self, owner, out);
        break;
    case SHEAF_SEQUENCE_BATCH:
        SHEAF_REFUSE(self->pass->builder,
                     "grad: cannot differentiate through sequence_batch; to stack the outputs of a "
                     "loop, use scan");
        break;
    default:
        sheaf_backward_refuse(self->pass, sequence->detail.intrinsic->name);
    }
}

bool sheaf_pipeline_find(backward_pass *pass, sheaf_node *sequence, sheaf_pipeline *out) {
    sheaf_builder *builder = pass->builder;
    search self = {
        pass, .initial = sheaf_builder_allocate(builder, SHEAF_MAX_DEPTH, sizeof(sheaf_node *))};
    stage *last = sheaf_builder_allocate(builder, 1, sizeof *last);
    if (!last)
        return false;
    find_stage(&self, pass, sequence, last);
    *out = (sheaf_pipeline){builder, last->source,
                            sheaf_build_tuple(builder, self.scans, self.initial), last};
    return out->initial;
}

/* Each row is gathered, so that its gradient is added to its tensor's in place. */
static sheaf_node *gathered_row(sheaf_builder *builder, sheaf_node *rows, sheaf_node *numbered) {
    sheaf_node **columns = sheaf_build_leaves(builder, rows);
    for (size_t i = 0; columns && i < rows->type->leaf_count; i++)
        columns[i] =
            SHEAF_APPLY(builder, "gather", columns[i], sheaf_build_item(builder, numbered, 1));
    return sheaf_build_packed(builder, rows->type, columns);
}

static sheaf_node *element_of(sheaf_builder *builder, const stage *self, sheaf_node *element,
                              sheaf_node **states) {
    if (!self->node)
        return element;
    sheaf_node *const *operands = self->node->operands;
    sheaf_intrinsic_id id = self->node->detail.intrinsic->id;
    if (id == SHEAF_SEQUENCE_ROWS)
        return gathered_row(builder, operands[0], element);
    if (id == SHEAF_SEQUENCE_ZIP) {
        sheaf_node **parts = sheaf_builder_allocate(builder, self->count, sizeof *parts);
        for (size_t i = 0; parts && i < self->count; i++)
            parts[i] = element_of(builder, &self->inputs[i], sheaf_build_item(builder, element, i),
                                  states);
        return sheaf_build_struct_with(builder, self->count, operands[0]->type->fields.names,
                                       parts);
    }
    element = element_of(builder, self->inputs, element, states);
    if (id == SHEAF_SEQUENCE_MAP)
        return sheaf_build_inlined(builder, operands[0], element);
    if (id != SHEAF_SEQUENCE_SCAN)
        return element;
    sheaf_node *result = sheaf_build_inlined(builder, operands[2],
                                             SHEAF_TUPLE(builder, states[self->state], element));
    states[self->state] = sheaf_build_item(builder, result, 0);
    return sheaf_build_item(builder, result, 1);
}

sheaf_node *sheaf_pipeline_step(const sheaf_pipeline *pipeline, sheaf_node *element,
                                sheaf_node **state) {
    sheaf_builder *builder = pipeline->builder;
    size_t count = pipeline->initial->type->fields.count;
    sheaf_node **states = sheaf_builder_allocate(builder, count, sizeof *states);
    if (!states)
        return NULL;
    for (size_t i = 0; i < count; i++)
        states[i] = sheaf_build_item(builder, *state, i);
    element = element_of(builder, pipeline->last, element, states);
    *state = sheaf_build_tuple(builder, count, states);
    return element;
}
