/* Turns the branches and loops of TensorFlow 1 back into structured ones. Grappler also lowers `If`
 * and `While` to them.
 *
 * A Switch sends a value to one of its outputs, and whatever depends on the other does not run,
 * until a Merge joins the two. Enter and Exit bound the frame of a loop, and NextIteration leads
 * back to a Merge. So each node has a guard: the conditions under which it runs. The nodes without
 * one run as usual. When only guarded nodes are ready, those that share a condition become a branch
 * or a loop. */
#include "importers/tensorflow/control_flow.h"
#include "importers/tensorflow/ops/ops.h"

enum {
    MOST_CONDITIONS = 16,
    EDGES_PER_STEP = 8 /* of the builder's limit */
};

/* That a predicate has this value; or, if `on` is the first Enter of a frame, being in it. */
typedef struct condition {
    tf_edge on;
    bool value, is_frame;
} condition;

/* Each condition follows those under which its predicate is computed. */
typedef struct guard {
    size_t count;
    condition *items;
} guard;

typedef struct dataflow {
    const tf_activation *run;
    sheaf_builder *builder;
    tf_schedule nodes;
    guard *guards; /* of each vertex */
    bool *is_done;
    size_t edge_count, frame_count;
    tf_vertex **frames;
} dataflow;

static size_t index_of(const dataflow *self, const tf_vertex *vertex) {
    return (size_t)(vertex - self->run->body->vertices);
}

static guard guard_of(const dataflow *self, const tf_vertex *vertex) {
    return self->guards[index_of(self, vertex)];
}

static tf_flow flow_of(const tf_vertex *vertex) {
    return vertex->op ? vertex->op->flow : TF_COMPUTES;
}

static bool is_loop_merge(const tf_vertex *node) {
    return flow_of(node) == TF_MERGE && node->input_count == 2 &&
           sheaf_tf_is_back_edge(node, node->edges[1]) &&
           flow_of(node->edges[0].source) == TF_ENTER;
}

static void refuse(const dataflow *self, const tf_vertex *node, const char *what) {
    if (!self->builder->status)
        sheaf_builder_fail(self->builder, sheaf_annotate(sheaf_unsupported("%s", what),
                                                         "node \"%.200s\"", node->name));
}

/* Guards. */

static bool same_subject(condition a, condition b) {
    return a.on.source == b.on.source && a.on.output == b.on.output && a.is_frame == b.is_frame;
}

/* The condition on the same predicate or frame, or NULL. */
static const condition *find(guard known, condition wanted) {
    for (size_t i = 0; i < known.count; i++)
        if (same_subject(known.items[i], wanted))
            return &known.items[i];
    return NULL;
}

static bool has(guard known, condition wanted) {
    const condition *found = find(known, wanted);
    return found && found->value == wanted.value;
}

static const condition *first_missing(guard known, guard wanted) {
    for (size_t i = 0; i < wanted.count; i++)
        if (!has(known, wanted.items[i]))
            return &wanted.items[i];
    return NULL;
}

static guard with(const dataflow *self, const tf_vertex *node, guard known, condition more) {
    if (has(known, more))
        return known;
    if (find(known, more))
        refuse(self, node, "a node that needs both outputs of a Switch");
    if (known.count == MOST_CONDITIONS)
        refuse(self, node, "Switch and Enter nested so deeply");
    condition *items = sheaf_builder_allocate(self->builder, known.count + 1, sizeof *items);
    if (!items)
        return known;
    for (size_t i = 0; i <= known.count; i++)
        items[i] = i < known.count ? known.items[i] : more;
    return (guard){known.count + 1, items};
}

/* `known` with those of `more` that are not on the subject of `except`. */
static guard joined(const dataflow *self, const tf_vertex *node, guard known, guard more,
                    const condition *except) {
    if (!known.count && !except)
        return more;
    for (size_t i = 0; i < more.count; i++)
        if (!except || !same_subject(more.items[i], *except))
            known = with(self, node, known, more.items[i]);
    return known;
}

static tf_edge before_identities(const dataflow *self, tf_edge edge) {
    while (flow_of(edge.source) == TF_PASSES && edge.source->input_count == 1 && !edge.output &&
           sheaf_builder_spend(self->builder, 1))
        edge = edge.source->edges[0];
    return edge;
}

static guard edge_guard(const dataflow *self, tf_edge edge) {
    const tf_vertex *source = edge.source;
    if (flow_of(source) != TF_SWITCH || source->input_count != 2 || edge.output == TF_CONTROL)
        return guard_of(self, source);
    return with(self, source, guard_of(self, source),
                (condition){before_identities(self, source->edges[1]), .value = edge.output});
}

/* The condition under which a Merge gives its first input and not its second, or NULL. */
static const condition *choice_of(const dataflow *self, const tf_vertex *merge) {
    if (merge->input_count != 2)
        return NULL;
    guard first = edge_guard(self, merge->edges[0]), second = edge_guard(self, merge->edges[1]);
    for (size_t i = 0; i < first.count; i++)
        if (find(second, first.items[i]) && !has(second, first.items[i]))
            return &first.items[i];
    return NULL;
}

/* Its control inputs only delay it. */
static guard merge_guard(const dataflow *self, const tf_vertex *node) {
    if (node->input_count == 1 || is_loop_merge(node))
        return edge_guard(self, node->edges[0]);
    const condition *choice = choice_of(self, node);
    if (!choice)
        refuse(self, node, "a Merge of anything but the two sides of one predicate");
    guard all = {0};
    for (size_t i = 0; choice && i < node->input_count; i++)
        all = joined(self, node, all, edge_guard(self, node->edges[i]), choice);
    return all;
}

static sheaf_string frame_name(const dataflow *self, const tf_vertex *enter) {
    tf_call call = {.lowering = {.builder = self->builder}, .def = enter->def};
    return sheaf_tf_string(&call.lowering, "frame_name");
}

static condition frame_of(dataflow *self, tf_vertex *enter) {
    sheaf_string name = frame_name(self, enter);
    size_t i = 0;
    while (i < self->frame_count && !same_text(frame_name(self, self->frames[i]), name))
        i++;
    sheaf_builder_spend(self->builder, i);
    if (i == self->frame_count)
        self->frames[self->frame_count++] = enter;
    return (condition){{self->frames[i], 0}, .is_frame = true};
}

/* The conditions before the innermost frame. */
static guard outside_frame(guard inside) {
    while (inside.count && !inside.items[--inside.count].is_frame)
        continue;
    return inside;
}

static guard find_guard(dataflow *self, tf_vertex *node) {
    if (flow_of(node) == TF_MERGE)
        return merge_guard(self, node);
    guard all = {0};
    for (size_t i = 0; i < node->edge_count; i++)
        all = joined(self, node, all, edge_guard(self, node->edges[i]), NULL);
    if (flow_of(node) == TF_ENTER)
        return with(self, node, all, frame_of(self, node));
    return flow_of(node) == TF_EXIT ? outside_frame(all) : all;
}

/* Branches. */

static void run_ready(const dataflow *self, guard assumed);

static bool is_ready(const dataflow *self, const tf_vertex *node) {
    for (size_t i = 0; i < node->edge_count; i++)
        if (!self->is_done[index_of(self, node->edges[i].source)] &&
            !sheaf_tf_is_back_edge(node, node->edges[i]))
            return false;
    return !self->is_done[index_of(self, node)];
}

static tf_value value_at(const dataflow *self, tf_edge edge) {
    tf_values one = sheaf_tf_values_at(self->run, 1, &edge);
    return one.count ? one.items[0] : (tf_value){0};
}

static sheaf_node *predicate_of(const dataflow *self, condition subject) {
    sheaf_node *node = sheaf_tf_node_of(self->run->importer, value_at(self, subject.on));
    if (node && !sheaf_type_accepts_tensor(node->type, SHEAF_BOOL, 0, NULL))
        return SHEAF_REFUSE(self->builder,
                            "node \"%.200s\": expected a bool for a Switch, found %s",
                            subject.on.source->name, sheaf_label(node->type).text);
    return node;
}

static void set_outputs(const dataflow *self, const tf_vertex *node, size_t count,
                        tf_value *values) {
    self->run->outputs[index_of(self, node)] =
        sheaf_tf_joined(self->builder, (tf_values){count, values}, (tf_values){0});
    self->is_done[index_of(self, node)] = true;
}

/* An input that a node of the branch may have to give to a node after it. */
typedef struct crossing {
    tf_edge edge;
    const tf_vertex *user;
} crossing;

typedef struct branch {
    const dataflow *flow;
    guard assumed;
    condition subject;
    size_t count;
    crossing *crossings;
} branch;

static bool is_awaited(const dataflow *self, crossing each) {
    size_t source = index_of(self, each.edge.source);
    return self->is_done[source] && !self->is_done[index_of(self, each.user)] &&
           each.edge.output < self->run->outputs[source].count;
}

static tf_values run_side(tf_importer *importer, const void *state, bool taken) {
    const branch *self = state;
    const dataflow *flow = self->flow;
    condition side = {self->subject.on, .value = taken};
    run_ready(flow, with(flow, side.on.source, self->assumed, side));
    tf_values given = sheaf_tf_values(importer->builder, self->count);
    for (size_t i = 0; i < given.count; i++)
        if (is_awaited(flow, self->crossings[i]) &&
            has(guard_of(flow, self->crossings[i].edge.source), side))
            given.items[i] = value_at(flow, self->crossings[i].edge);
    return given;
}

static void find_crossings(const dataflow *self, branch *region) {
    for (size_t pass = 0; pass < 2 && !self->builder->status; pass++) {
        for (size_t i = 0; i < self->nodes.count; i++) {
            const tf_vertex *user = self->nodes.nodes[i];
            for (size_t j = 0; j < user->input_count; j++) {
                const tf_vertex *source = user->edges[j].source;
                if (self->is_done[index_of(self, source)] ||
                    !find(guard_of(self, source), region->subject))
                    continue;
                if (region->crossings)
                    region->crossings[region->count] = (crossing){user->edges[j], user};
                region->count++;
            }
        }
        if (!region->crossings) {
            region->crossings =
                sheaf_builder_allocate(self->builder, region->count, sizeof(crossing));
            region->count = 0;
        }
    }
}

/* A constant predicate has one side, and the nodes of the other never run. */
static void skip_other_side(const dataflow *self, guard assumed, condition side) {
    guard inside = with(self, side.on.source, assumed, side);
    side.value = !side.value;
    for (size_t i = 0; i < self->nodes.count; i++)
        if (has(guard_of(self, self->nodes.nodes[i]), side))
            self->is_done[index_of(self, self->nodes.nodes[i])] = true;
    run_ready(self, inside);
}

/* What one side gives to later nodes is zeros on the other side, where they do not read it. */
static void run_branch(const dataflow *self, guard assumed, condition subject) {
    sheaf_node *predicate = predicate_of(self, subject);
    if (is_literal(predicate)) {
        subject.value = *(const bool *)predicate->detail.value->tensor.elements;
        skip_other_side(self, assumed, subject);
        return;
    }
    branch region = {self, assumed, .subject = subject};
    find_crossings(self, &region);
    tf_values given = sheaf_tf_branch(self->run->importer, predicate, run_side, &region);
    for (size_t i = 0; i < given.count && !self->builder->status; i++) {
        tf_edge edge = region.crossings[i].edge;
        if (!is_awaited(self, region.crossings[i]))
            continue;
        tf_values *outputs = &self->run->outputs[index_of(self, edge.source)];
        if ((*outputs = sheaf_tf_joined(self->builder, *outputs, (tf_values){0})).count)
            outputs->items[edge.output] = given.items[i];
    }
}

typedef struct merging {
    const dataflow *flow;
    const tf_vertex *node;
    bool first; /* the predicate's value for the first input */
} merging;

static tf_values take_input(tf_importer *importer, const void *state, bool taken) {
    const merging *self = state;
    size_t index = taken != self->first;
    tf_value both[] = {value_at(self->flow, self->node->edges[index]),
                       {.node = sheaf_build_scalar(importer->builder, SHEAF_INT32, (double)index)}};
    return sheaf_tf_joined(importer->builder, (tf_values){2, both}, (tf_values){0});
}

static void run_merge(const dataflow *self, tf_vertex *node) {
    for (size_t i = 0; i < node->input_count; i++)
        node->is_refused |= node->edges[i].source->is_refused;
    const condition *choice = choice_of(self, node);
    merging merge = {self, node, !choice || choice->value};
    sheaf_node *predicate =
        choice ? predicate_of(self, *choice) : sheaf_build_scalar(self->builder, SHEAF_BOOL, 1);
    if (!node->is_refused)
        self->run->outputs[index_of(self, node)] =
            sheaf_tf_branch(self->run->importer, predicate, take_input, &merge);
}

/* Loops. The state is whether to go on, and then a value for each Merge. The last step runs only
 * the test. */

typedef struct frame {
    const dataflow *flow;
    guard inside;
    condition test;
    size_t count;
    const tf_vertex **merges;
    bool *is_fixed, *was_done;
    tf_values values; /* of the step that is being traced */
} frame;

/* The Merge whose value `edge` carries, if it does. */
static const tf_vertex *merge_behind(const dataflow *self, tf_edge edge) {
    edge = before_identities(self, edge);
    if (flow_of(edge.source) == TF_SWITCH && edge.source->input_count)
        edge = before_identities(self, edge.source->edges[0]);
    return edge.output ? NULL : edge.source;
}

static tf_values run_body(tf_importer *importer, const void *state, bool taken) {
    const frame *self = state;
    tf_values next = sheaf_tf_joined(importer->builder, self->values, (tf_values){0});
    if (taken)
        run_ready(self->flow, with(self->flow, self->test.on.source, self->inside, self->test));
    for (size_t i = 1; taken && i < next.count; i++) {
        tf_edge back = self->merges[i - 1]->edges[1];
        if (!self->flow->is_done[index_of(self->flow, back.source)])
            refuse(self->flow, back.source, "a loop whose nodes are under different conditions");
        else if (!self->is_fixed[i])
            next.items[i] = value_at(self->flow, back);
    }
    return next;
}

static tf_values run_step(tf_importer *importer, const void *state, tf_values values,
                          sheaf_node *unused) {
    (void)unused;
    frame self = *(const frame *)state;
    const dataflow *flow = self.flow;
    memcpy(flow->is_done, self.was_done, flow->run->body->count * sizeof *flow->is_done);
    self.values = values;
    for (size_t i = 1; i < values.count; i++)
        set_outputs(flow, self.merges[i - 1], 1, &values.items[i]);
    run_ready(flow, self.inside);
    if (!flow->is_done[index_of(flow, self.test.on.source)])
        refuse(flow, self.test.on.source, "a loop whose nodes are under different conditions");
    sheaf_node *continues = predicate_of(flow, self.test);
    tf_values next = sheaf_tf_branch(importer, continues, run_body, &self);
    if (next.count)
        next.items[0].node = continues;
    return next;
}

static bool is_directly_in(const dataflow *self, const tf_vertex *node, condition subject) {
    guard own = guard_of(self, node);
    return has(own, subject) && same_subject(own.items[outside_frame(own).count], subject);
}

/* Finds the Merges and the test. Returns false while an input of the loop has not been made. */
static bool find_frame(const dataflow *self, condition subject, frame *loop) {
    for (size_t i = 0; i < self->nodes.count; i++) {
        tf_vertex *node = self->nodes.nodes[i];
        if (!is_directly_in(self, node, subject))
            continue;
        if (flow_of(node) == TF_ENTER && !self->is_done[index_of(self, node)])
            return false;
        if (flow_of(node) == TF_LOOP_TEST)
            loop->test = (condition){{node, 0}, .value = true};
        if (is_loop_merge(node) && loop->merges)
            loop->merges[loop->count] = node;
        loop->count += is_loop_merge(node);
    }
    return true;
}

static void leave_frame(const frame *loop, condition subject, tf_values last) {
    const dataflow *self = loop->flow;
    for (size_t i = 0; i < self->nodes.count && !self->builder->status; i++) {
        const tf_vertex *node = self->nodes.nodes[i];
        self->is_done[index_of(self, node)] |= has(guard_of(self, node), subject);
        if (flow_of(node) != TF_EXIT || node->input_count != 1 ||
            !is_directly_in(self, node->edges[0].source, subject))
            continue;
        const tf_vertex *merge = merge_behind(self, node->edges[0]);
        size_t at = 0;
        while (at < loop->count && loop->merges[at] != merge)
            at++;
        sheaf_builder_spend(self->builder, at / EDGES_PER_STEP);
        if (at + 1 < last.count)
            set_outputs(self, node, 1, &last.items[at + 1]);
        else
            refuse(self, node, "an Exit of anything but a variable of its loop");
    }
}

static bool run_loop(const dataflow *self, guard assumed, condition subject) {
    sheaf_builder *builder = self->builder;
    frame loop = {self, .inside = with(self, subject.on.source, assumed, subject)};
    if (!find_frame(self, subject, &loop))
        return false;
    if (!loop.test.on.source)
        refuse(self, subject.on.source, "a frame without a LoopCond");
    tf_values initial = sheaf_tf_values(builder, loop.count + 1);
    loop.merges = sheaf_builder_allocate(builder, loop.count, sizeof *loop.merges);
    loop.is_fixed = sheaf_builder_allocate(builder, loop.count + 1, sizeof *loop.is_fixed);
    loop.was_done = sheaf_builder_allocate(builder, self->run->body->count, sizeof *loop.was_done);
    if (builder->status)
        return true;
    loop.count = 0;
    find_frame(self, subject, &loop);
    memcpy(loop.was_done, self->is_done, self->run->body->count * sizeof *loop.was_done);
    initial.items[0].node = sheaf_build_scalar(builder, SHEAF_BOOL, 1);
    for (size_t i = 0; i < loop.count; i++) {
        const tf_vertex *merge = loop.merges[i], *back = merge->edges[1].source;
        initial.items[i + 1] = value_at(self, merge->edges[0]);
        loop.is_fixed[i + 1] = back->input_count && merge_behind(self, back->edges[0]) == merge;
    }
    tf_loop steps = {initial, loop.is_fixed, run_step, &loop};
    leave_frame(&loop, subject, sheaf_tf_while(self->run->importer, &steps));
    return true;
}

/* The order of it all. */

/* Nodes that only pass a value on run as early as they can, so that constants stay constants. */
static bool can_run(const dataflow *self, guard assumed, const tf_vertex *node) {
    tf_flow flow = flow_of(node);
    if (flow == TF_EXIT || is_loop_merge(node))
        return false;
    return flow == TF_PASSES || flow == TF_SWITCH || flow == TF_ENTER ||
           !first_missing(assumed, guard_of(self, node));
}

static bool is_next(const dataflow *self, guard assumed, const tf_vertex *node) {
    return is_ready(self, node) && !first_missing(guard_of(self, node), assumed);
}

/* Runs the branch or the loop of the first node that waits for nothing else, if there is one. */
static bool run_region(const dataflow *self, guard assumed) {
    for (size_t i = 0; i < self->nodes.count && !self->builder->status; i++) {
        const tf_vertex *node = self->nodes.nodes[i];
        const condition *missing =
            is_next(self, assumed, node) ? first_missing(assumed, guard_of(self, node)) : NULL;
        if (!missing || flow_of(missing->on.source) == TF_LOOP_TEST)
            continue;
        sheaf_builder_spend(self->builder, self->edge_count / EDGES_PER_STEP + 1);
        if (!missing->is_frame)
            run_branch(self, assumed, *missing);
        if (!missing->is_frame || run_loop(self, assumed, *missing))
            return true;
    }
    return false;
}

/* Runs all that it can of the nodes that are under the `assumed` conditions. */
static void run_ready(const dataflow *self, guard assumed) {
    do {
        sheaf_builder_spend(self->builder, self->edge_count / EDGES_PER_STEP + 1);
        for (size_t i = 0; i < self->nodes.count && !self->builder->status; i++) {
            tf_vertex *node = self->nodes.nodes[i];
            if (!is_next(self, assumed, node) || !can_run(self, assumed, node))
                continue;
            if (flow_of(node) == TF_MERGE)
                run_merge(self, node);
            else
                sheaf_tf_run_node(self->run, node);
            self->is_done[index_of(self, node)] = true;
        }
    } while (run_region(self, assumed));
}

void sheaf_tf_run_dataflow(const tf_activation *run, tf_schedule nodes, size_t count,
                           const tf_edge *results) {
    sheaf_builder *builder = run->importer->builder;
    dataflow self = {run, builder, .nodes = nodes};
    self.guards = sheaf_builder_allocate(builder, run->body->count, sizeof *self.guards);
    self.is_done = sheaf_builder_allocate(builder, run->body->count, sizeof *self.is_done);
    self.frames = sheaf_builder_allocate(builder, nodes.count, sizeof *self.frames);
    for (size_t i = 0; i < run->body->argument_count && !builder->status; i++)
        self.is_done[i] = true;
    for (size_t i = 0; i < nodes.count && !builder->status; i++) {
        self.guards[index_of(&self, nodes.nodes[i])] = find_guard(&self, nodes.nodes[i]);
        self.edge_count += nodes.nodes[i]->edge_count + 1;
    }
    for (size_t i = 0; i < count && !builder->status; i++)
        if (edge_guard(&self, results[i]).count)
            refuse(&self, results[i].source, "a result that is on one side of a Switch");
    run_ready(&self, (guard){0});
    for (size_t i = 0; i < nodes.count && !builder->status; i++)
        if (!self.is_done[index_of(&self, nodes.nodes[i])])
            refuse(&self, nodes.nodes[i], "a loop whose nodes are under different conditions");
}
