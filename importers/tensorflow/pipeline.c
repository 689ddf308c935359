/* Applies the stages of a dataset, and tracks the variables that they read. */
#include "importers/tensorflow/pipeline.h"

#include "importers/tensorflow/control_flow.h"
#include "importers/tensorflow/epochs.h"

static tf_values add_read(sheaf_builder *builder, tf_values reads, tf_value reading) {
    size_t at = 0;
    while (at < reads.count && reads.items[at].resource != reading.resource)
        at++;
    sheaf_builder_spend(builder, at);
    if (at == reads.count)
        return sheaf_tf_joined(builder, reads, (tf_values){1, &reading});
    if (!reads.items[at].node || reads.items[at].node == reading.node)
        return reads;
    reads = sheaf_tf_joined(builder, reads, (tf_values){0});
    if (reads.count)
        reads.items[at].node = NULL;
    return reads;
}

tf_values sheaf_tf_merge_reads(sheaf_builder *builder, tf_values reads, tf_values more) {
    if (!reads.count || reads.items == more.items)
        return more.count ? more : reads;
    for (size_t i = 0; i < more.count && !builder->status; i++)
        reads = add_read(builder, reads, more.items[i]);
    return reads;
}

tf_values sheaf_tf_reads_of(sheaf_builder *builder, tf_value dataset) {
    tf_values reads = dataset.reads;
    for (size_t i = 0; i < dataset.stage_count; i++) {
        tf_values captured = dataset.stages[i].captured;
        for (size_t j = 0; j < captured.count; j++) {
            tf_resource *read = captured.items[j].resource;
            if (read && read->kind == TF_VARIABLE)
                reads = add_read(builder, reads, (tf_value){read->value, .resource = read});
        }
    }
    return reads;
}

tf_value sheaf_tf_flush_stages(tf_importer *importer, tf_value value) {
    tf_values reads = sheaf_tf_reads_of(importer->builder, value);
    return (tf_value){sheaf_tf_node_of(importer, value), .reads = reads};
}

void sheaf_tf_expect_unchanged(sheaf_builder *builder, tf_values reads) {
    for (size_t i = 0; i < reads.count; i++)
        if (reads.items[i].node != reads.items[i].resource->value)
            SHEAF_UNSUPPORTED(builder,
                              "a dataset that reads a variable which then changes, unless a reduce "
                              "reads it through nothing but maps, scans, filters and take_while");
}

static tf_values call_stage(tf_importer *importer, const tf_stage *stage, tf_values state,
                            tf_values element) {
    sheaf_builder *builder = importer->builder;
    sheaf_tf_expect_unchanged(builder, stage->reads);
    tf_values own = sheaf_tf_joined(builder, state, element);
    return sheaf_tf_call(importer, stage->function, sheaf_tf_joined(builder, own, stage->captured));
}

static tf_values step_alone(tf_importer *importer, const void *stage, tf_values state,
                            sheaf_node *item) {
    tf_values given = call_stage(importer, stage, state, sheaf_tf_fields(importer->builder, item));
    for (size_t i = 0; i < given.count; i++)
        given.items[i] = sheaf_tf_remake(importer, given.items[i]);
    return given;
}

/* A map that has captured a random dataset counts that one's epochs as its state. */
static bool has_state(const tf_stage *stage) {
    for (size_t i = 0; stage->kind == TF_MAP && i < stage->captured.count; i++)
        if (stage->captured.items[i].recipe)
            return true;
    return stage->kind == TF_SCAN;
}

sheaf_node *sheaf_tf_as_sequence(tf_importer *importer, tf_value dataset) {
    static const char *const intrinsics[] = {[TF_MAP] = "sequence_map",
                                             [TF_FILTER] = "sequence_filter",
                                             [TF_TAKE_WHILE] = "sequence_take_while"};
    sheaf_node *sequence = dataset.node;
    for (size_t i = 0; sequence && i < dataset.stage_count; i++) {
        const tf_stage *stage = &dataset.stages[i];
        tf_loop loop = {stage->initial, .step = step_alone, .state = stage};
        sequence = has_state(stage)
                       ? sheaf_tf_scan(importer, &loop, sequence)
                       : sheaf_tf_map(importer, intrinsics[stage->kind], &loop, sequence);
    }
    return sequence;
}

static tf_value append(sheaf_builder *builder, tf_value dataset, tf_stage stage) {
    if (dataset.stage_count == SHEAF_TF_MAX_DEPTH)
        SHEAF_REFUSE(builder, "a dataset that uses resources has more than the limit of %d stages",
                     SHEAF_TF_MAX_DEPTH);
    tf_stage *stages = sheaf_builder_allocate(builder, dataset.stage_count + 1, sizeof *stages);
    if (!stages)
        return (tf_value){0};
    for (size_t i = 0; i < dataset.stage_count; i++)
        stages[i] = dataset.stages[i];
    stages[dataset.stage_count] = stage;
    return (tf_value){dataset.node, .stage_count = dataset.stage_count + 1, .stages = stages};
}

tf_value sheaf_tf_extend(tf_importer *importer, tf_value dataset, tf_stage stage) {
    bool waits = dataset.stage_count;
    for (size_t i = 0; i < stage.captured.count; i++)
        waits |= stage.captured.items[i].resource != NULL;
    dataset = append(importer->builder, dataset, stage);
    return waits ? dataset : (tf_value){.node = sheaf_tf_as_sequence(importer, dataset)};
}

/* The values of a loop over all the stages: these two, and then the state of each stage. The two
 * change only where a take_while can end the loop early. */
enum {
    CONTINUES,
    UNREAD,
    FIRST_STATE
};

/* An element on its way through the stages. */
typedef struct element_cursor {
    const tf_stage *stage;
    size_t offset; /* of the stage's state */
    tf_values values, element;
    bool stops; /* whether the loop ends if the element gets no further */
} element_cursor;

static tf_values pass_on(tf_importer *importer, const void *state, bool taken);

static tf_values pass_through(tf_importer *importer, element_cursor self) {
    sheaf_builder *builder = importer->builder;
    for (;; self.stage++) {
        size_t count = self.stage->initial.count;
        tf_values given = call_stage(importer, self.stage, some_of(self.values, self.offset, count),
                                     self.element);
        bool tests = self.stage->kind == TF_FILTER || self.stage->kind == TF_TAKE_WHILE;
        if (given.count < count + tests)
            SHEAF_REFUSE(builder, "a dataset's function gives too few values");
        if (builder->status)
            return (tf_values){0};
        if (tests) {
            self.stops = self.stage++->kind == TF_TAKE_WHILE;
            return sheaf_tf_branch(importer, sheaf_tf_node_of(importer, given.items[0]), pass_on,
                                   &self);
        }
        for (size_t i = 0; i < count; i++)
            self.values.items[self.offset++] = given.items[i];
        if (self.stage->kind == TF_REDUCE)
            return self.values;
        self.element = some_of(given, count, SIZE_MAX);
    }
}

static tf_values pass_on(tf_importer *importer, const void *state, bool taken) {
    element_cursor self = *(const element_cursor *)state;
    self.values = sheaf_tf_joined(importer->builder, self.values, (tf_values){0});
    if (taken)
        return pass_through(importer, self);
    if (self.stops && self.values.count)
        self.values.items[CONTINUES].node = sheaf_build_scalar(importer->builder, SHEAF_BOOL, 0);
    return self.values;
}

static tf_values step_on_item(tf_importer *importer, const void *stages, tf_values values,
                              sheaf_node *item) {
    element_cursor start = {stages, FIRST_STATE, values,
                            .element = sheaf_tf_fields(importer->builder, item)};
    return pass_on(importer, &start, true);
}

static tf_values step_on_next(tf_importer *importer, const void *stages, tf_values values,
                              sheaf_node *unused) {
    (void)unused;
    sheaf_builder *builder = importer->builder;
    sheaf_node *next = SHEAF_APPLY(builder, "sequence_next", values.items[UNREAD].node);
    element_cursor start = {stages, FIRST_STATE, sheaf_tf_joined(builder, values, (tf_values){0}),
                            sheaf_tf_fields(builder, sheaf_build_field(builder, next, "element")),
                            true};
    if (start.values.count)
        start.values.items[UNREAD].node = sheaf_build_field(builder, next, "rest");
    return sheaf_tf_branch(importer, sheaf_build_field(builder, next, "found"), pass_on, &start);
}

tf_values sheaf_tf_consume(tf_importer *importer, tf_value dataset, tf_stage reduce) {
    sheaf_builder *builder = importer->builder;
    reduce.reads = dataset.reads;
    dataset = append(builder, dataset, reduce);
    tf_value first[] = {[CONTINUES] = {.node = sheaf_build_scalar(builder, SHEAF_BOOL, 1)},
                        [UNREAD] = {.node = dataset.node}};
    tf_loop loop = {{FIRST_STATE, first}, .state = dataset.stages};
    bool may_stop = false;
    for (size_t i = 0; i < dataset.stage_count; i++) {
        loop.initial = sheaf_tf_joined(builder, loop.initial, dataset.stages[i].initial);
        may_stop |= dataset.stages[i].kind == TF_TAKE_WHILE;
    }
    bool *is_fixed = sheaf_builder_allocate(builder, loop.initial.count, sizeof *is_fixed);
    if (!is_fixed)
        return (tf_values){0};
    is_fixed[CONTINUES] = is_fixed[UNREAD] = !may_stop;
    loop.is_fixed = is_fixed;
    loop.step = may_stop ? step_on_next : step_on_item;
    tf_values last =
        may_stop ? sheaf_tf_while(importer, &loop) : sheaf_tf_reduce(importer, &loop, dataset.node);
    return some_of(last, loop.initial.count - reduce.initial.count, SIZE_MAX);
}
