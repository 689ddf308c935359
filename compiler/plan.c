/* Compiles a segment into a plan by running the passes in order, and checks whether a plan fits. */
#include "compiler/graph.h"

static void destroy_plan(void *object) {
    sheaf_plan *plan = object;
    sheaf_free(plan->addresses.items);
    sheaf_arena_clear(&plan->arena);
}

static sheaf_status record_key(sheaf_plan *plan, const sheaf_segment *segment,
                               sheaf_value *const *registers) {
    size_t length = 0;
    for (size_t i = 0; i < segment->varying_count; i++)
        length += registers[segment->varying[i]]->tensor.rank;
    int64_t *key = plan->key = sheaf_arena_allocate(&plan->arena, length, sizeof *key);
    if (!key)
        return sheaf_no_memory();
    for (size_t i = 0; i < segment->varying_count; i++) {
        const sheaf_value *input = registers[segment->varying[i]];
        for (size_t axis = 0; axis < input->tensor.rank; axis++)
            *key++ = input->tensor.sizes[axis];
    }
    return SHEAF_OK;
}

bool sheaf_plan_fits(const sheaf_plan *plan, const sheaf_segment *segment,
                     sheaf_value *const *registers) {
    const int64_t *key = plan->key;
    for (size_t i = 0; i < segment->varying_count; i++) {
        const sheaf_value *input = registers[segment->varying[i]];
        for (size_t axis = 0; axis < input->tensor.rank; axis++)
            if (*key++ != input->tensor.sizes[axis])
                return false;
    }
    return true;
}

static sheaf_status run_passes(sheaf_graph *graph, sheaf_value *const *registers,
                               sheaf_plan *plan) {
    SHEAF_TRY(sheaf_graph_specialize(graph, registers));
    SHEAF_TRY(sheaf_graph_fuse_softmax(graph));
    sheaf_graph_fuse_products(graph);
    SHEAF_TRY(sheaf_graph_fuse_norms(graph));
    sheaf_graph_fuse_kernels(graph);
    SHEAF_TRY(sheaf_graph_fuse_windows(graph));
    sheaf_graph_fuse_sparse(graph);
    sheaf_graph_fuse_casts(graph);
    SHEAF_TRY(sheaf_graph_fuse_poolings(graph));
    sheaf_graph_fuse_updates(graph);
    sheaf_graph_fuse_maps(graph);
    SHEAF_TRY(sheaf_graph_fuse_loops(graph));
    SHEAF_TRY(sheaf_graph_schedule(graph));
    SHEAF_TRY(sheaf_graph_donate_buffers(graph));
    SHEAF_TRY(sheaf_graph_assign_buffers(graph));
    SHEAF_TRY(sheaf_graph_emit(graph, plan));
    return record_key(plan, graph->segment, registers);
}

sheaf_status sheaf_plan_create(const sheaf_segment *segment, const sheaf_kernels *kernels,
                               sheaf_value *const *registers, sheaf_plan **out) {
    SHEAF_SCOPED sheaf_plan *plan = sheaf_object_create(sizeof *plan, destroy_plan);
    if (!plan)
        return sheaf_no_memory();
    sheaf_graph graph = {.segment = segment, .kernels = kernels};
    sheaf_status status = run_passes(&graph, registers, plan);
    sheaf_arena_clear(&graph.arena);
    /* The program's types were sound, so it is these sizes that cannot be run. */
    if (status)
        return sheaf_recode(status, SHEAF_FAILED);
    *out = SHEAF_TAKE(plan);
    return SHEAF_OK;
}
