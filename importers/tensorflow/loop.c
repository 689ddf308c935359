/* Loops. A step is traced until it assigns to nothing new, and its results fit its state. */
#include <string.h>

#include "computations/shorthand.h"
#include "importers/tensorflow/flow.h"
#include "importers/tensorflow/seen.h"

/* A loop's slots are its values, and then the resources. */
typedef struct tracing {
    tf_importer *importer;
    const tf_loop *loop;
    const sheaf_type *item; /* or NULL */
    bool is_lazy;
    tf_values slots;          /* as they are before the loop */
    const sheaf_type **types; /* of those that the state carries, and else NULL */
    bool has_grown;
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
        *slot = sheaf_tf_drained(importer, *slot);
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
                (tf_value){sheaf_build_item(builder, state, next++), .seen = slots.items[i].seen};
    sheaf_tf_restore(self->importer, resources_in(self, slots));
    return builder->status ? (tf_values){0} : slots;
}

/* A dataset in the state has also seen what the step's own have. */
static void admit_seen(tracing *self, size_t index, tf_values more) {
    tf_values *seen = &self->slots.items[index].seen, known = *seen;
    *seen = sheaf_tf_seen_too(self->importer->builder, known, more);
    self->has_grown |= seen->items != known.items;
}

/* Makes room in the state for what the step left in slot `index`. */
static void admit_change(tracing *self, size_t index, tf_value before, tf_value *after) {
    sheaf_builder *builder = self->importer->builder;
    if (after->resource != before.resource)
        TF_UNSUPPORTED(builder, "a loop that changes which resource it holds");
    if (after->resource || (after->node == before.node && !self->types[index]))
        return;
    if (self->is_lazy && index >= self->loop->initial.count)
        TF_UNSUPPORTED(builder, "a dataset that assigns to a resource, unless a reduce reads it "
                                "through nothing but maps, scans, filters and take_while");
    *after = sheaf_tf_drained(self->importer, *after);
    admit_seen(self, index, after->seen);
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
        admit_change(self, i, before.items[i], &after.items[i]);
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
