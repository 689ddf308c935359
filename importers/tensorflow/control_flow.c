/* Builds conditionals and loops whose bodies may assign to resources. */
#include "importers/tensorflow/control_flow.h"

#include <string.h>

#include "computations/builder.h"
#include "computations/shorthand.h"
#include "importers/tensorflow/pipeline.h"

/* Conditionals. Each arm is traced once, and its results are then widened to types that both fit.
 */

tf_values sheaf_tf_snapshot(tf_importer *importer) {
    tf_values snapshot = sheaf_tf_values(importer->builder, importer->resources.count);
    for (size_t i = 0; i < snapshot.count; i++) {
        const tf_resource *resource = importer->resources.items[i];
        snapshot.items[i] = (tf_value){resource->value, .reads = resource->reads};
    }
    return snapshot;
}

void sheaf_tf_restore(tf_importer *importer, tf_values snapshot) {
    importer->resources.count = snapshot.count;
    for (size_t i = 0; i < snapshot.count; i++) {
        importer->resources.items[i]->value = snapshot.items[i].node;
        importer->resources.items[i]->reads = snapshot.items[i].reads;
    }
}

const sheaf_type *sheaf_tf_common_type(sheaf_builder *builder, const sheaf_type *a,
                                       const sheaf_type *b) {
    if (!a || !b)
        return a ? a : b;
    if (is_list(a) && is_list(b) && (is_untyped_list(a) || is_untyped_list(b)))
        return is_untyped_list(b) ? a : b;
    sheaf_type *type = NULL;
    sheaf_status status = sheaf_type_join(a, b, &type);
    if (status && status->code == SHEAF_INVALID) {
        sheaf_release(status);
        status = sheaf_unsupported("a value that is %s on one path and %s on another",
                                   sheaf_label(a).text, sheaf_label(b).text);
    }
    return sheaf_keep_type(builder, status, &type);
}

sheaf_node *sheaf_tf_fitted(sheaf_builder *builder, sheaf_node *node, const sheaf_type *type) {
    if (node && is_untyped_list(node->type) && is_list(type))
        return SHEAF_TUPLE(builder, sheaf_build_item(builder, node, 0),
                           sheaf_build_zeros(builder, type->fields.types[1]));
    return node ? sheaf_build_widened(builder, node, type) : sheaf_build_zeros(builder, type);
}

/* An arm's slots are its outputs, and then the resources. */
typedef struct traced_arm {
    tf_values slots;
    sheaf_node
        *function; /* gives a tuple with a field for each slot; `<>` for one made outside the arm */
    bool *is_own;
} traced_arm;

static traced_arm trace_arm(tf_importer *importer, tf_values before, tf_arm arm, const void *state,
                            bool taken) {
    sheaf_builder *builder = importer->builder;
    sheaf_build_parameter(builder, NULL);
    tf_values outputs = arm(importer, state, taken);
    for (size_t i = 0; i < outputs.count; i++)
        if (outputs.items[i].stage_count)
            outputs.items[i] = sheaf_tf_flush_stages(importer, outputs.items[i]);
    traced_arm self = {.slots =
                           sheaf_tf_joined(builder, outputs,
                                           some_of(sheaf_tf_snapshot(importer), 0, before.count))};
    sheaf_node **fields = sheaf_builder_allocate(builder, self.slots.count, sizeof *fields);
    self.is_own = sheaf_builder_allocate(builder, self.slots.count, sizeof *self.is_own);
    for (size_t i = 0; self.is_own && i < self.slots.count; i++) {
        sheaf_node *node = self.slots.items[i].node;
        self.is_own[i] = node && node->scope == builder->scope;
        fields[i] = self.is_own[i] ? node : sheaf_build_tuple(builder, 0, NULL);
    }
    self.function =
        sheaf_build_lambda(builder, sheaf_build_tuple(builder, self.slots.count, fields));
    sheaf_tf_restore(importer, before);
    return self;
}

/* The type of each slot in which the arms differ, and NULL for the others. */
static const sheaf_type **merge_types(sheaf_builder *builder, const traced_arm *arms) {
    size_t count = arms[0].slots.count;
    if (count != arms[1].slots.count)
        SHEAF_REFUSE(builder, "the branches differ in their count of results");
    const sheaf_type **types = sheaf_builder_allocate(builder, count, sizeof *types);
    for (size_t i = 0; types && i < count; i++) {
        const tf_value *a = &arms[0].slots.items[i], *b = &arms[1].slots.items[i];
        if (a->resource != b->resource)
            SHEAF_UNSUPPORTED(builder, "a branch that chooses between resources");
        if (a->node != b->node)
            types[i] =
                sheaf_tf_common_type(builder, sheaf_node_type(a->node), sheaf_node_type(b->node));
    }
    return builder->status ? NULL : types;
}

static sheaf_node *fit_arm(sheaf_builder *builder, const traced_arm *arm,
                           const sheaf_type *const *types) {
    sheaf_build_parameter(builder, NULL);
    sheaf_node *made = sheaf_build_inlined(builder, arm->function, NULL);
    sheaf_node **fields = sheaf_builder_allocate(builder, arm->slots.count, sizeof *fields);
    size_t count = 0;
    for (size_t i = 0; fields && i < arm->slots.count; i++)
        if (types[i])
            fields[count++] = sheaf_tf_fitted(builder,
                                              arm->is_own[i] ? sheaf_build_item(builder, made, i)
                                                             : arm->slots.items[i].node,
                                              types[i]);
    return sheaf_build_lambda(builder, sheaf_build_tuple(builder, count, fields));
}

tf_values sheaf_tf_branch(tf_importer *importer, sheaf_node *predicate, tf_arm arm,
                          const void *state) {
    sheaf_builder *builder = importer->builder;
    if (builder->status)
        return (tf_values){0};
    if (predicate->form == SHEAF_FORM_LITERAL &&
        sheaf_type_accepts_tensor(predicate->type, SHEAF_BOOL, 0, NULL))
        return arm(importer, state, *(const bool *)predicate->detail.value->tensor.elements);
    tf_values before = sheaf_tf_snapshot(importer);
    traced_arm arms[2];
    arms[0] = trace_arm(importer, before, arm, state, true);
    arms[1] = trace_arm(importer, before, arm, state, false);
    const sheaf_type **types = merge_types(builder, arms);
    if (!types)
        return (tf_values){0};
    sheaf_node *if_true = fit_arm(builder, &arms[0], types);
    sheaf_node *chosen =
        SHEAF_APPLY(builder, "cond", predicate, if_true, fit_arm(builder, &arms[1], types));
    tf_values slots = arms[0].slots;
    for (size_t i = 0, next = 0; i < slots.count; i++) {
        tf_value a = slots.items[i], b = arms[1].slots.items[i];
        if (types[i])
            slots.items[i] =
                (tf_value){sheaf_build_item(builder, chosen, next++),
                           .reads = sheaf_tf_merge_reads(builder, a.reads, b.reads),
                           .has_dynamic_rank = a.has_dynamic_rank || b.has_dynamic_rank};
    }
    size_t output_count = slots.count - before.count;
    sheaf_tf_restore(importer, some_of(slots, output_count, SIZE_MAX));
    return builder->status ? (tf_values){0} : some_of(slots, 0, output_count);
}

/* Loops. A step is traced until it assigns to nothing new, and its results fit its state. */

/* A loop's slots are its values, and then the resources. */
typedef struct tracing {
    tf_importer *importer;
    const tf_loop *loop;
    const sheaf_type *item; /* or NULL */
    bool is_lazy;
    tf_values slots;          /* as they are before the loop */
    const sheaf_type **types; /* of those that the state carries, and else NULL */
    bool has_grown, counts_epochs;
} tracing;

static tf_values resources_in(const tracing *self, tf_values slots) {
    return some_of(slots, self->loop->initial.count, SIZE_MAX);
}

static tracing begin(tf_importer *importer, const tf_loop *loop, const sheaf_node *sequence,
                     bool is_lazy) {
    sheaf_builder *builder = importer->builder;
    tracing self = {importer, loop, sequence ? sheaf_type_element(sequence->type) : NULL, is_lazy,
                    .slots = sheaf_tf_joined(builder, loop->initial, sheaf_tf_snapshot(importer))};
    self.types = sheaf_builder_allocate(builder, self.slots.count, sizeof *self.types);
    for (size_t i = 0; self.types && i < loop->initial.count; i++) {
        tf_value *slot = &self.slots.items[i];
        if (slot->resource || (loop->is_fixed && loop->is_fixed[i]))
            continue;
        *slot = sheaf_tf_flush_stages(importer, *slot);
        self.types[i] = sheaf_node_type(slot->node);
    }
    if (!self.types)
        self.slots.count = 0;
    return self;
}

static sheaf_node *pack_state(const tracing *self, tf_values slots) {
    sheaf_builder *builder = self->importer->builder;
    sheaf_node **fields = sheaf_builder_allocate(builder, slots.count, sizeof *fields);
    size_t count = 0;
    for (size_t i = 0; fields && i < slots.count; i++)
        if (self->types[i])
            fields[count++] = sheaf_tf_fitted(builder, slots.items[i].node, self->types[i]);
    return sheaf_build_tuple(builder, count, fields);
}

/* Gives the slots, and the resources, the parts of `state`. */
static tf_values unpack_state(const tracing *self, sheaf_node *state) {
    sheaf_builder *builder = self->importer->builder;
    tf_values slots = sheaf_tf_joined(builder, self->slots, (tf_values){0});
    for (size_t i = 0, next = 0; i < slots.count; i++)
        if (self->types[i])
            slots.items[i] =
                (tf_value){sheaf_build_item(builder, state, next++), .reads = slots.items[i].reads};
    sheaf_tf_restore(self->importer, resources_in(self, slots));
    return builder->status ? (tf_values){0} : slots;
}

/* A dataset in the state also gets the reads of the one that the step gives for it. */
static void merge_step_reads(tracing *self, size_t index, tf_values more) {
    tf_values *reads = &self->slots.items[index].reads, known = *reads;
    *reads = sheaf_tf_merge_reads(self->importer->builder, known, more);
    self->has_grown |= reads->items != known.items;
}

/* Makes room in the state for what the step left in slot `index`. */
static void record_change(tracing *self, size_t index, tf_value before, tf_value *after) {
    sheaf_builder *builder = self->importer->builder;
    if (after->resource != before.resource)
        SHEAF_UNSUPPORTED(builder, "a loop that changes which resource it holds");
    if (after->resource || (after->node == before.node && !self->types[index]))
        return;
    size_t count = self->loop->initial.count;
    if (self->is_lazy && index >= count &&
        !(self->counts_epochs && self->importer->resources.items[index - count]->kind == TF_EPOCHS))
        SHEAF_UNSUPPORTED(builder, "a dataset that assigns to a resource, unless a reduce reads it "
                                   "through nothing but maps, scans, filters and take_while");
    *after = sheaf_tf_flush_stages(self->importer, *after);
    merge_step_reads(self, index, after->reads);
    const sheaf_type *known = self->types[index];
    self->types[index] = sheaf_tf_common_type(builder, known ? known : sheaf_node_type(before.node),
                                              sheaf_node_type(after->node));
    self->has_grown |= self->types[index] != known;
}

/* Runs the step on `state` and gives the next. What a lazy step gives beyond it goes to `extra`.
 * Its assertions go there too, since nothing else outlives it. */
static sheaf_node *run_step(tracing *self, sheaf_node *state, sheaf_node *item,
                            sheaf_node **extra) {
    tf_importer *importer = self->importer;
    sheaf_builder *builder = importer->builder;
    size_t count = self->loop->initial.count;
    tf_values before = unpack_state(self, state);
    sheaf_node *outer_checks = importer->checks.value;
    if (builder->status)
        return NULL;
    tf_values given =
        self->loop->step(importer, self->loop->state, some_of(before, 0, count), item);
    if (self->is_lazy ? given.count < count : given.count != count)
        SHEAF_REFUSE(builder, "a step gives %zu values for a state of %zu", given.count, count);
    if (self->is_lazy) {
        *extra = sheaf_tf_tuple(importer, some_of(given, count, SIZE_MAX));
        if (importer->checks.value != outer_checks)
            *extra = sheaf_tf_checked(importer, *extra);
        importer->checks.value = outer_checks;
    }
    tf_values after =
        sheaf_tf_joined(builder, some_of(given, 0, count), sheaf_tf_snapshot(importer));
    after = some_of(after, 0, before.count);
    for (size_t i = 0; i < after.count; i++)
        record_change(self, i, before.items[i], &after.items[i]);
    return pack_state(self, after);
}

/* The step as a function, and in `initial` the state that it starts from. */
static sheaf_node *trace(tracing *self, sheaf_node **initial) {
    sheaf_builder *builder = self->importer->builder;
    sheaf_node *function;
    do {
        self->has_grown = false;
        *initial = pack_state(self, self->slots);
        sheaf_node *pair[2] = {0}, *extra = NULL;
        if (self->item)
            sheaf_build_pair_parameter(builder, sheaf_node_type(*initial), self->item, pair);
        else
            pair[0] = sheaf_build_parameter(builder, sheaf_node_type(*initial));
        sheaf_node *next = run_step(self, pair[0], pair[1], &extra);
        function = sheaf_build_lambda(builder, extra ? SHEAF_TUPLE(builder, next, extra) : next);
        sheaf_tf_restore(self->importer, resources_in(self, self->slots));
    } while (function && self->has_grown);
    return function;
}

tf_values sheaf_tf_reduce(tf_importer *importer, const tf_loop *loop, sheaf_node *sequence) {
    tracing self = begin(importer, loop, sequence, false);
    sheaf_node *initial, *step = trace(&self, &initial);
    sheaf_node *last = SHEAF_APPLY(importer->builder, "sequence_reduce", sequence, initial, step);
    return some_of(unpack_state(&self, last), 0, loop->initial.count);
}

tf_values sheaf_tf_while(tf_importer *importer, const tf_loop *loop) {
    sheaf_builder *builder = importer->builder;
    tracing self = begin(importer, loop, NULL, false);
    sheaf_node *initial, *step = trace(&self, &initial);
    sheaf_node *state = sheaf_build_parameter(builder, sheaf_node_type(initial));
    sheaf_node *test = sheaf_build_lambda(builder, sheaf_build_item(builder, state, 0));
    sheaf_node *unbounded =
        sheaf_build_number_as(builder, sheaf_number_of_integer(INT64_MAX), SHEAF_INT64);
    sheaf_node *last = SHEAF_APPLY(builder, "while_loop", unbounded, initial, test, step);
    return some_of(unpack_state(&self, last), 0, loop->initial.count);
}

sheaf_node *sheaf_tf_scan(tf_importer *importer, const tf_loop *loop, sheaf_node *sequence) {
    tracing self = begin(importer, loop, sequence, true);
    self.counts_epochs = true;
    sheaf_node *initial, *step = trace(&self, &initial);
    return SHEAF_APPLY(importer->builder, "sequence_scan", sequence, initial, step);
}

sheaf_node *sheaf_tf_map(tf_importer *importer, const char *intrinsic, const tf_loop *loop,
                         sheaf_node *sequence) {
    sheaf_builder *builder = importer->builder;
    tracing self = begin(importer, loop, sequence, true);
    sheaf_node *result = NULL;
    run_step(&self, NULL, sheaf_build_parameter(builder, self.item), &result);
    if (strcmp(intrinsic, "sequence_map") != 0)
        result = sheaf_build_item(builder, result, 0);
    sheaf_node *function = sheaf_build_lambda(builder, result);
    sheaf_tf_restore(importer, self.slots);
    return SHEAF_APPLY(builder, intrinsic, function, sequence);
}
