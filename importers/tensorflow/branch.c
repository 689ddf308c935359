/* Conditionals. Each arm is traced once, and then fitted to what the other gives. */
#include "computations/conform.h"
#include "computations/shorthand.h"
#include "importers/tensorflow/flow.h"
#include "importers/tensorflow/seen.h"

tf_values sheaf_tf_snapshot(tf_importer *importer) {
    tf_values snapshot = sheaf_tf_values(importer->builder, importer->resources.count);
    for (size_t i = 0; i < snapshot.count; i++) {
        const tf_resource *resource = importer->resources.items[i];
        snapshot.items[i] = (tf_value){resource->value, .seen = resource->seen};
    }
    return snapshot;
}

void sheaf_tf_restore(tf_importer *importer, tf_values snapshot) {
    importer->resources.count = snapshot.count;
    for (size_t i = 0; i < snapshot.count; i++) {
        importer->resources.items[i]->value = snapshot.items[i].node;
        importer->resources.items[i]->seen = snapshot.items[i].seen;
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
    sheaf_node *function; /* gives a tuple with a field for each slot; `<>` unless it made it */
    bool *is_own;
} traced_arm;

static traced_arm trace_arm(tf_importer *importer, tf_values before, tf_arm arm, const void *state,
                            bool taken) {
    sheaf_builder *builder = importer->builder;
    sheaf_build_parameter(builder, NULL);
    tf_values outputs = arm(importer, state, taken);
    for (size_t i = 0; i < outputs.count; i++)
        if (outputs.items[i].stage_count)
            outputs.items[i] = sheaf_tf_drained(importer, outputs.items[i]);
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
            TF_UNSUPPORTED(builder, "a branch that chooses between resources");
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
            slots.items[i] = (tf_value){sheaf_build_item(builder, chosen, next++),
                                        .seen = sheaf_tf_seen_too(builder, a.seen, b.seen),
                                        .is_loose = a.is_loose || b.is_loose};
    }
    size_t output_count = slots.count - before.count;
    sheaf_tf_restore(importer, some_of(slots, output_count, SIZE_MAX));
    return builder->status ? (tf_values){0} : some_of(slots, 0, output_count);
}
