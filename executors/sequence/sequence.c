/* The sequence executor. It gives each function a handler for the sequence intrinsics, so a whole
 * pipeline goes down the stack as one call and runs as a loop. It also reads the lazy sequences in
 * a result to their end. Nothing is read before its reader asks for it, which is the
 * backpressure. */
#include "executors/sequence/sequence.h"
#include "computations/intrinsic.h"
#include "executors/builtin.h"
#include "executors/executor.h"

static sheaf_status run_intrinsic(sheaf_step *step) {
    static sheaf_status (*const steps[SHEAF_INTRINSIC_COUNT])(sheaf_step *) = {
        [SHEAF_SEQUENCE_BATCH] = sheaf_sequence_batch,
        [SHEAF_SEQUENCE_FILTER] = sheaf_sequence_filter,
        [SHEAF_SEQUENCE_FLATTEN] = sheaf_sequence_flatten,
        [SHEAF_SEQUENCE_MAP] = sheaf_sequence_map,
        [SHEAF_SEQUENCE_NEXT] = sheaf_sequence_next,
        [SHEAF_SEQUENCE_RANGE] = sheaf_sequence_range,
        [SHEAF_SEQUENCE_REDUCE] = sheaf_sequence_reduce,
        [SHEAF_SEQUENCE_REPEAT] = sheaf_sequence_repeat,
        [SHEAF_SEQUENCE_REVERSE] = sheaf_sequence_reverse,
        [SHEAF_SEQUENCE_ROWS] = sheaf_sequence_rows,
        [SHEAF_SEQUENCE_SCAN] = sheaf_sequence_scan,
        [SHEAF_SEQUENCE_SHUFFLE] = sheaf_sequence_shuffle,
        [SHEAF_SEQUENCE_SHUFFLE_BUFFER] = sheaf_sequence_shuffle_buffer,
        [SHEAF_SEQUENCE_SUM] = sheaf_sequence_sum,
        [SHEAF_SEQUENCE_SUM_BY_KEY] = sheaf_sequence_sum_by_key,
        [SHEAF_SEQUENCE_TAKE] = sheaf_sequence_take,
        [SHEAF_SEQUENCE_TAKE_WHILE] = sheaf_sequence_take_while,
        [SHEAF_SEQUENCE_ZIP] = sheaf_sequence_zip,
    };
    return steps[step->instruction->detail.intrinsic->id](step);
}

static sheaf_status embed_function(sheaf_request *request, sheaf_value *leaf,
                                   sheaf_leaf_outcome *out) {
    (void)request;
    return sheaf_attach_handler(leaf, SHEAF_NEEDS_SEQUENCE, run_intrinsic, NULL, &out->ready);
}

static sheaf_future *embed(sheaf_request *request) {
    return sheaf_embed_leaves(request, embed_function);
}

typedef struct reading {
    sheaf_value *sequence;
    sheaf_cursor *cursor;
    SHEAF_VECTOR(sheaf_value *) elements;
    sheaf_memory_charge charge;
    sheaf_value *leaves[];
} reading;

static void destroy_reading(void *object) {
    reading *self = object;
    sheaf_values_clear(self->elements.items, self->elements.count);
    sheaf_free(self->elements.items);
    sheaf_memory_charge_release(&self->charge);
    sheaf_release(self->cursor);
    sheaf_release(self->sequence);
}

static sheaf_status read_to_end(void *state, sheaf_machine *machine, sheaf_value **out) {
    reading *self = state;
    const sheaf_type *type = self->sequence->sequence.element;
    if (!self->cursor)
        SHEAF_TRY(sheaf_sequence_open(self->sequence, &self->cursor));
    size_t element_bytes = (type->leaf_count + 1) * sizeof(sheaf_value *) +
                           (type->kind == SHEAF_STRUCT ? sizeof(sheaf_value) : 0);
    for (;; self->elements.count++) {
        SHEAF_TRY(sheaf_machine_tick(machine));
        SHEAF_TRY(sheaf_memory_charge_add(&self->charge, self->elements.count * element_bytes));
        SHEAF_TRY(SHEAF_RESERVE(&self->elements, 1));
        SHEAF_TRY(self->cursor->next(self->cursor, machine, self->leaves));
        if (self->cursor->ended)
            return sheaf_value_sequence(type, self->elements.count, self->elements.items, out);
        sheaf_status status = sheaf_value_pack(type, type->leaf_count, self->leaves,
                                               &self->elements.items[self->elements.count]);
        sheaf_values_clear(self->leaves, type->leaf_count);
        SHEAF_TRY(status);
    }
}

static sheaf_status read_leaf(sheaf_request *request, sheaf_value *leaf, sheaf_leaf_outcome *out) {
    size_t leaves = leaf->sequence.element->leaf_count * sizeof(sheaf_value *);
    reading *state = sheaf_object_create(sizeof *state + leaves, destroy_reading);
    if (state)
        state->sequence = sheaf_retain(leaf);
    out->later = sheaf_task_start(request, read_to_end, state);
    return SHEAF_OK;
}

/* Goes round again while the elements that were read hold lazy sequences of their own. */
static sheaf_future *read_leaves(void *state, void *result) {
    sheaf_request *request = state;
    const sheaf_value *value = result;
    if (!(value->holds & SHEAF_HOLDS_LAZY))
        return sheaf_future_ready(value);
    return sheaf_future_then(sheaf_gather_leaves(request, value, SHEAF_HOLDS_LAZY, read_leaf),
                             request->executor->actor, read_leaves, request);
}

static sheaf_future *compute(sheaf_request *request) {
    sheaf_executor *executor = request->executor;
    return sheaf_future_then(sheaf_compute(executor->below, request->context, request->value),
                             executor->actor, read_leaves, request);
}

const sheaf_executor_class sheaf_sequence_executor = {
    .name = "sequence",
    .embed = embed,
    .embeds = SHEAF_HOLDS(SHEAF_FUNCTION),
    .compute = compute,
    .computes = SHEAF_HOLDS_LAZY,
};
