/* Writes the finished graph down as a plan. */
#include "compiler/graph.h"
#include "kernels/parallel_images.h"

/* Rough rates, for the cost in fuel. */
enum {
    FUEL_PER_CALL = 4,
    LOOP_ELEMENTS_PER_FUEL = 8,
    LEAST_STREAMED = 128 * SHEAF_CHUNK, /* elements */
    MOST_STREAMED_STAGES = 32,          /* a longer loop does not wait for memory */
    MOST_COST = 1 << 30
};

static void *keep(sheaf_plan *plan, size_t count, size_t size) {
    return sheaf_arena_allocate(&plan->arena, count, size);
}

static void charge(sheaf_plan *plan, double fuel) {
    fuel += FUEL_PER_CALL + (double)plan->cost;
    plan->cost = fuel < MOST_COST ? (int64_t)fuel : MOST_COST;
}

static sheaf_port port_of(const sheaf_term *operand) {
    return operand ? operand->storage->port : (sheaf_port){0};
}

/* A port that moves on with each chunk, unless the tensor is repeated or exists a chunk at a time.
 */
static sheaf_port streaming_port(const sheaf_term *operand, const sheaf_group *loop) {
    const sheaf_term *term = operand->storage;
    sheaf_port port = term->port;
    if (term->count != loop->count && !term->cycle)
        return port;
    port.cycle = (uint8_t)term->cycle;
    port.is_local = term->group && !term->stored && !term->output;
    if (!port.is_local)
        port.stride = (uint16_t)(SHEAF_CHUNK * sheaf_element_size(term));
    return port;
}

static void emit_reduction(const sheaf_term *term, sheaf_loop_stage *stage) {
    stage->map = term->fused ? term->map : NULL;
    stage->reduce = term->fused ? NULL : term->reduce;
    stage->row = term->row;
    if (term->row)
        stage->out.stride = (uint16_t)(SHEAF_CHUNK / term->row * sheaf_element_size(term));
    if (!term->workspace)
        return;
    stage->reduce_chunks = term->reduce;
    stage->total = stage->out;
    stage->out = (sheaf_port){.stride = (uint16_t)sheaf_element_size(term),
                              .offset = term->workspace_offset};
}

static sheaf_status emit_stage(sheaf_plan *plan, const sheaf_term *term, sheaf_loop_stage *stage) {
    const sheaf_group *loop = term->group;
    stage->out = streaming_port(term, loop);
    stage->input_count = (unsigned)term->operand_count;
    for (size_t i = 0; i < term->operand_count; i++) {
        stage->in[i] = streaming_port(term->operands[i], loop);
        stage->scalar_mask |= (unsigned)(term->operands[i]->count == 1) << i;
    }
    if (term->role == SHEAF_ROLE_MAP) {
        stage->map = term->map;
    } else if (term->role == SHEAF_ROLE_REDUCTION) {
        emit_reduction(term, stage);
    } else {
        sheaf_broadcaster *broadcaster = keep(plan, 1, sizeof *broadcaster);
        if (!broadcaster)
            return sheaf_no_memory();
        *broadcaster = sheaf_broadcaster_of(&term->operands[0]->tensor, &term->tensor);
        stage->broadcaster = broadcaster;
        stage->in[0].stride = 0;
    }
    return SHEAF_OK;
}

static bool is_one_map(const sheaf_group *loop) {
    const sheaf_term *term = loop->first;
    bool is_plain = !term->next && term->role == SHEAF_ROLE_MAP && (term->stored || term->output);
    for (size_t i = 0; is_plain && i < term->operand_count; i++)
        is_plain = !term->operands[i]->storage->cycle;
    return is_plain;
}

static bool is_streamed(const sheaf_loop_task *loop, const sheaf_group *group) {
    for (const sheaf_term *term = group->first; term; term = term->next)
        if (term->role != SHEAF_ROLE_MAP)
            return false;
    return loop->count >= LEAST_STREAMED && loop->stage_count > 1 &&
           loop->stage_count <= MOST_STREAMED_STAGES;
}

/* Whether the loop has had no use for operand `index` of `reader` before. */
static bool is_first_use(const sheaf_term *reader, size_t index) {
    const sheaf_term *source = sheaf_term_source(reader, index);
    for (const sheaf_term *term = reader->group->first; term != reader; term = term->next)
        for (size_t i = 0; i < term->operand_count; i++)
            if (sheaf_term_source(term, i) == source)
                return false;
    return source->group != reader->group && source->count == reader->count;
}

static sheaf_status emit_loop(sheaf_plan *plan, const sheaf_group *group, sheaf_plan_task *task) {
    sheaf_loop_task *loop = &task->loop;
    task->run = group->count > SHEAF_CHUNK ? sheaf_run_long_loop : sheaf_run_short_loop;
    loop->count = group->count;
    loop->is_one_map = is_one_map(group);
    for (const sheaf_term *term = group->first; term; term = term->next)
        loop->stage_count++;
    loop->is_streamed = is_streamed(loop, group);
    sheaf_loop_stage *stage = loop->stages = keep(plan, loop->stage_count, sizeof *stage);
    if (!stage)
        return sheaf_no_memory();
    for (const sheaf_term *term = group->first; term; term = term->next, stage++) {
        SHEAF_TRY(emit_stage(plan, term, stage));
        for (size_t i = 0; loop->is_streamed && i < term->operand_count; i++)
            stage->fetch_mask |= (unsigned)is_first_use(term, i) << i;
        charge(plan, (double)group->count / LOOP_ELEMENTS_PER_FUEL);
        size_t end = stage->out.offset + SHEAF_CHUNK * sheaf_element_size(term);
        if (stage->out.is_local && end > loop->locals_end)
            loop->locals_end = end;
    }
    loop->cost = loop->count / LOOP_ELEMENTS_PER_FUEL * loop->stage_count;
    return SHEAF_OK;
}

static void emit_product(sheaf_plan *plan, const sheaf_term *term, sheaf_plan_task *task) {
    sheaf_term *const *operands = term->operands;
    task->run = sheaf_run_product;
    task->product = (sheaf_product_task){
        .kernel = term->product.kernel,
        .has_addend = operands[SHEAF_PRODUCT_ADDEND],
        .has_bias = operands[SHEAF_PRODUCT_BIAS],
        .has_factor = operands[SHEAF_PRODUCT_FACTOR],
        .negated = term->product.negated,
        .relu = term->product.relu,
        .out = term->port,
        .workspace = {.offset = term->workspace_offset},
        .a = port_of(operands[SHEAF_PRODUCT_A]),
        .b = port_of(operands[SHEAF_PRODUCT_B]),
        .addend = port_of(operands[SHEAF_PRODUCT_ADDEND]),
        .bias = port_of(operands[SHEAF_PRODUCT_BIAS]),
        .factor = port_of(operands[SHEAF_PRODUCT_FACTOR]),
    };
    charge(plan, (double)term->count * (double)term->product.kernel.shape.depth /
                     SHEAF_MULTIPLY_ADDS_PER_COST);
}

static void emit_pooled(sheaf_plan *plan, const sheaf_term *term, sheaf_plan_task *task) {
    sheaf_term *const *operands = term->operands;
    const sheaf_term *output =
        operands[SHEAF_POOLED_WINNERS] ? operands[SHEAF_POOLED_WINNERS] : term;
    const sheaf_convolution *kernel = &term->pooled.kernel;
    task->run = sheaf_run_pooled;
    task->pooled = (sheaf_pooled_task){
        .kernel = *kernel,
        .has_bias = operands[SHEAF_POOLED_BIAS],
        .relu = term->pooled.relu,
        .workspace = {.offset = term->workspace_offset},
        .bias = port_of(operands[SHEAF_POOLED_BIAS]),
        .winners = {.offset = output->port.offset + output->count * sheaf_element_size(output)},
    };
    for (size_t i = 0; i < SHEAF_CONVOLUTION_TENSORS; i++)
        task->pooled.tensors[i] = i == kernel->result ? term->port : port_of(operands[i]);
    charge(plan, (double)sheaf_convolution_cost(kernel));
}

static sheaf_status emit_kernel(const sheaf_graph *graph, sheaf_plan *plan, const sheaf_term *term,
                                sheaf_plan_task *task) {
    sheaf_operand *tensors = keep(plan, 1 + term->operand_count, sizeof *tensors);
    sheaf_port *ports = keep(plan, 1 + term->operand_count, sizeof *ports);
    if (!tensors || !ports)
        return sheaf_no_memory();
    tensors[0] = term->tensor;
    ports[0] = term->port;
    charge(plan, (double)term->count);
    for (size_t i = 0; i < term->operand_count; i++) {
        const sheaf_term *source = sheaf_term_source(term, i);
        tensors[1 + i] = term->operands[i]->tensor;
        ports[1 + i] = port_of(source);
        charge(plan, source ? (double)source->count : 0);
    }
    task->run = sheaf_run_kernel;
    task->kernel = (sheaf_kernel_task){
        {term->op, graph->kernels, term->operand_count, tensors + 1, tensors, NULL, NULL},
        tensors,
        ports,
        {.offset = term->workspace_offset}};
    return SHEAF_OK;
}

static sheaf_status emit_tasks(const sheaf_graph *graph, sheaf_plan *plan) {
    plan->tasks = keep(plan, graph->group_count, sizeof *plan->tasks);
    if (!plan->tasks)
        return sheaf_no_memory();
    for (const sheaf_group *group = graph->schedule; group; group = group->next) {
        sheaf_plan_task *task = &plan->tasks[plan->task_count++];
        if (sheaf_is_looped(group->first))
            SHEAF_TRY(emit_loop(plan, group, task));
        else if (group->first->role == SHEAF_ROLE_PRODUCT)
            emit_product(plan, group->first, task);
        else if (group->first->role == SHEAF_ROLE_POOLED)
            emit_pooled(plan, group->first, task);
        else
            SHEAF_TRY(emit_kernel(graph, plan, group->first, task));
    }
    return SHEAF_OK;
}

static size_t register_of(const sheaf_graph *graph, const sheaf_term *input) {
    return graph->segment->wiring.inputs[input->input.index].index;
}

static sheaf_plan_result result_of(const sheaf_graph *graph, const sheaf_graph_output *output) {
    const sheaf_term *term = output->term->storage;
    sheaf_plan_result result = {sheaf_is_computed(term), .tensor = output->term->tensor,
                                .count = term->count};
    if (term->role == SHEAF_ROLE_CONSTANT)
        result.constant = term->constant;
    if (term->role == SHEAF_ROLE_INPUT)
        result.source = register_of(graph, term);
    if (result.computed && term->output != output) {
        result.computed = false;
        result.source =
            graph->segment->wiring.first_output + (size_t)(term->output - graph->outputs);
    }
    for (const sheaf_term *donated = output->donated;
         donated && result.donated_count < SHEAF_MAX_DONATED; donated = donated->input.older)
        result.donated[result.donated_count++] = register_of(graph, donated);
    return result;
}

static sheaf_status emit_results(const sheaf_graph *graph, sheaf_plan *plan) {
    plan->results = keep(plan, graph->output_count, sizeof *plan->results);
    if (!plan->results)
        return sheaf_no_memory();
    for (size_t i = 0; i < graph->output_count; i++) {
        plan->results[i] = result_of(graph, &graph->outputs[i]);
        plan->has_strings |= plan->results[i].tensor.dtype == SHEAF_STR;
    }
    return SHEAF_OK;
}

/* Whatever gets no address here is in the scratch. */
static sheaf_status assign_addresses(sheaf_graph *graph, sheaf_plan *plan) {
    size_t first_result = 1 + graph->segment->wiring.input_count;
    for (size_t i = 0; i < first_result + graph->output_count; i++)
        SHEAF_TRY(SHEAF_PUSH(&plan->addresses, NULL));
    for (sheaf_term *term = graph->terms; term < graph->terms + graph->term_count; term++) {
        if (term->role == SHEAF_ROLE_INPUT) {
            term->port.address = (uint32_t)(1 + term->input.index);
        } else if (term->role == SHEAF_ROLE_CONSTANT && term->readers) {
            term->port.address = (uint32_t)plan->addresses.count;
            SHEAF_TRY(SHEAF_PUSH(&plan->addresses, term->tensor.elements));
            SHEAF_TRY(sheaf_arena_hold(&plan->arena, sheaf_retain(term->constant)));
        } else if (term->output) {
            term->port.address = (uint32_t)(first_result + (size_t)(term->output - graph->outputs));
        }
    }
    return SHEAF_OK;
}

sheaf_status sheaf_graph_emit(sheaf_graph *graph, sheaf_plan *plan) {
    plan->scratch_size = graph->scratch_size;
    SHEAF_TRY(assign_addresses(graph, plan));
    SHEAF_TRY(emit_results(graph, plan));
    return emit_tasks(graph, plan);
}
