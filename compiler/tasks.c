/* Runs each kind of task. */
#include "compiler/plan.h"
#include "kernels/parallel_images.h"

enum {
    PACED_CHUNKS = 16,
    PIECE = SHEAF_CHUNK / 4,
    LINE_BYTES = 64,
    LOOP_SLOWNESS = 31 /* a loop's cost is that of adding floats, and it may take sines instead */
};

/* So that a loop of one chunk, or with no local ports, tests for neither. */
#define INLINED static inline __attribute__((always_inline))

static char *locate(char *const *addresses, sheaf_port port, size_t chunk) {
    return addresses[port.address] + port.offset + chunk * port.stride;
}

/* `locals` is NULL in the plan's own scratch. */
INLINED char *locate_in_loop(char *const *addresses, char *locals, sheaf_port port, size_t chunk) {
    if (chunk && port.cycle)
        chunk %= port.cycle;
    return locals && port.is_local ? locals + port.offset : locate(addresses, port, chunk);
}

INLINED void run_stage(const sheaf_loop_stage *stage, char *const *addresses, char *locals,
                       size_t chunk, size_t count) {
    char *out = locate_in_loop(addresses, locals, stage->out, chunk);
    const void *inputs[SHEAF_MOST_FUSED_INPUTS];
    inputs[0] = locate_in_loop(addresses, locals, stage->in[0], chunk);
    inputs[1] = locate_in_loop(addresses, locals, stage->in[1], chunk);
    for (size_t i = 2; i < stage->input_count; i++)
        inputs[i] = locate_in_loop(addresses, locals, stage->in[i], chunk);
    if (stage->map)
        stage->map(count, out, inputs, stage->scalar_mask);
    else if (stage->reduce)
        stage->reduce(stage->row ? count / stage->row : 1, stage->row ? stage->row : count, 1, out,
                      inputs[0]);
    else
        sheaf_broadcaster_copy(stage->broadcaster, chunk * SHEAF_CHUNK, count, out, inputs[0]);
}

sheaf_status sheaf_run_short_loop(sheaf_plan_task *task, char *const *addresses,
                                  sheaf_parallel_pool *pool) {
    (void)pool;
    const sheaf_loop_task *loop = &task->loop;
    for (size_t i = 0; i < loop->stage_count; i++)
        run_stage(&loop->stages[i], addresses, NULL, 0, loop->count);
    return SHEAF_OK;
}

typedef struct running_loop {
    const sheaf_loop_task *loop;
    char *const *addresses;
} running_loop;

/* Runs a map on the piece at element `at` of a chunk, and fetches that piece of the next chunk. */
INLINED void run_piece(const sheaf_loop_stage *stage, char *const *addresses, char *locals,
                       size_t chunk, size_t at) {
    const void *inputs[SHEAF_MOST_FUSED_INPUTS] = {0};
    for (size_t i = 0; i < stage->input_count; i++) {
        size_t stride = stage->in[i].stride, size = stride / SHEAF_CHUNK;
        const char *input = locate_in_loop(addresses, locals, stage->in[i], chunk) + at * size;
        inputs[i] = input;
        for (size_t line = 0; stage->fetch_mask >> i & 1 && line < PIECE * size; line += LINE_BYTES)
            __builtin_prefetch(input + stride + line);
    }
    char *out = locate_in_loop(addresses, locals, stage->out, chunk);
    stage->map(PIECE, out + at * (stage->out.stride / SHEAF_CHUNK), inputs, stage->scalar_mask);
}

INLINED void run_chunks_in(const running_loop *running, size_t first, size_t end, char *locals) {
    const sheaf_loop_task *loop = running->loop;
    char *const *addresses = running->addresses;
    const sheaf_loop_stage *last = loop->stages + loop->stage_count;
    for (size_t chunk = first, taken; chunk < end; chunk += taken) {
        taken = loop->is_one_map ? least(end - chunk, PACED_CHUNKS - chunk % PACED_CHUNKS) : 1;
        size_t count = least(loop->count - chunk * SHEAF_CHUNK, taken * SHEAF_CHUNK);
        /* With whole chunks, memory would be idle while a stage computes, and the reverse. */
        if (loop->is_streamed && (chunk + 2) * SHEAF_CHUNK <= loop->count)
            for (size_t at = 0; at < SHEAF_CHUNK; at += PIECE)
                for (const sheaf_loop_stage *stage = loop->stages; stage < last; stage++)
                    run_piece(stage, addresses, locals, chunk, at);
        else
            for (const sheaf_loop_stage *stage = loop->stages; stage < last; stage++)
                run_stage(stage, addresses, locals, chunk, count);
        if ((chunk + taken) % PACED_CHUNKS == 0)
            sheaf_spend(SHEAF_PACE_WORK);
    }
}

/* The plan's own thread gets a copy of the loop that looks for no local ports. */
static void run_chunks(const void *state, size_t first, size_t end, void *scratch) {
    const running_loop *running = state;
    if (scratch == running->addresses[0])
        run_chunks_in(running, first, end, NULL);
    else
        run_chunks_in(running, first, end, scratch);
}

sheaf_status sheaf_run_long_loop(sheaf_plan_task *task, char *const *addresses,
                                 sheaf_parallel_pool *pool) {
    const sheaf_loop_task *loop = &task->loop;
    size_t chunks = (loop->count + SHEAF_CHUNK - 1) / SHEAF_CHUNK;
    running_loop running = {loop, addresses};
    sheaf_parallel_for parallel = {run_chunks,           &running,   chunks,
                                   loop->locals_end,     loop->cost, .slowness = LOOP_SLOWNESS,
                                   .pacing = SHEAF_PACED};
    sheaf_parallel_for_run(pool, &parallel, addresses[0]);
    for (const sheaf_loop_stage *stage = loop->stages; stage < loop->stages + loop->stage_count;
         stage++)
        if (stage->reduce_chunks)
            stage->reduce_chunks(1, chunks, 1, locate(addresses, stage->total, 0),
                                 locate(addresses, stage->out, 0));
    return SHEAF_OK;
}

sheaf_status sheaf_run_product(sheaf_plan_task *task, char *const *addresses,
                               sheaf_parallel_pool *pool) {
    const sheaf_product_task *product = &task->product;
    double factor = 1;
    if (product->has_factor)
        factor =
            sheaf_real_at(product->kernel.shape.dtype, locate(addresses, product->factor, 0), 0);
    sheaf_product_operands operands = {
        .out = locate(addresses, product->out, 0),
        .a = locate(addresses, product->a, 0),
        .b = locate(addresses, product->b, 0),
        .addend = product->has_addend ? locate(addresses, product->addend, 0) : NULL,
        .bias = product->has_bias ? locate(addresses, product->bias, 0) : NULL,
        .alpha = product->negated ? -factor : factor,
        .relu = product->relu,
        .scratch = locate(addresses, product->workspace, 0),
        .pool = pool,
    };
    product->kernel.run(&product->kernel, &operands);
    return SHEAF_OK;
}

sheaf_status sheaf_run_pooled(sheaf_plan_task *task, char *const *addresses,
                              sheaf_parallel_pool *pool) {
    const sheaf_pooled_task *pooled = &task->pooled;
    sheaf_convolution_operands operands = {
        .bias = pooled->has_bias ? locate(addresses, pooled->bias, 0) : NULL,
        .relu = pooled->relu,
        .winners = locate(addresses, pooled->winners, 0),
        .scratch = locate(addresses, pooled->workspace, 0),
    };
    for (size_t i = 0; i < SHEAF_CONVOLUTION_TENSORS; i++)
        operands.tensors[i] = locate(addresses, pooled->tensors[i], 0);
    sheaf_convolve(pool, &pooled->kernel, &operands);
    return SHEAF_OK;
}

sheaf_status sheaf_run_kernel(sheaf_plan_task *task, char *const *addresses,
                              sheaf_parallel_pool *pool) {
    sheaf_kernel_task *kernel = &task->kernel;
    for (size_t i = 0; i <= kernel->call.count; i++)
        kernel->tensors[i].elements = locate(addresses, kernel->ports[i], 0);
    kernel->call.scratch = locate(addresses, kernel->workspace, 0);
    kernel->call.pool = pool;
    return kernel->call.op->kernel(&kernel->call);
}
