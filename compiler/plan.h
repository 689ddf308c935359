/* A plan is a segment for one set of shapes: tasks in order, on buffers whose places are known. */
#ifndef SHEAF_COMPILER_PLAN_H
#define SHEAF_COMPILER_PLAN_H

#include "base/arena.h"
#include "compiler/broadcast.h"
#include "compiler/segment.h"
#include "kernels/fused.h"
#include "kernels/images.h"

/* The elements that a loop takes at a time: few enough to stay in the first cache. It also fixes
 * the order of a whole-tensor reduction, which is therefore the same whatever is fused into it. */
#define SHEAF_CHUNK 1024

/* Where elements are: at an offset from one of the plan's addresses, which are those of the
 * scratch, the inputs, the results and the constants, in that order. */
typedef struct sheaf_port {
    uint32_t address;
    uint16_t stride; /* in a loop, the bytes from one chunk to the next */
    bool is_local;   /* it holds the current chunk, so each thread has one in its own scratch */
    uint8_t cycle;   /* after how many chunks it starts over; 0 for never */
    size_t offset;
} sheaf_port;

/* One operation of a loop, on each chunk in turn. Exactly one of the first three is set. */
typedef struct sheaf_loop_stage {
    sheaf_elementwise_kernel map;
    sheaf_reduction_kernel reduce;
    const sheaf_broadcaster *broadcaster;
    unsigned scalar_mask, input_count;
    unsigned fetch_mask; /* the inputs that it is the first to read from memory */
    size_t row;          /* how many elements `reduce` makes one of; 0 for the whole chunk */
    sheaf_port out, in[SHEAF_MOST_FUSED_INPUTS];

    /* If each of several chunks gives one element, this reduces those to `total`. */
    sheaf_reduction_kernel reduce_chunks;
    sheaf_port total;
} sheaf_loop_stage;

typedef struct sheaf_loop_task {
    size_t count, stage_count;
    sheaf_loop_stage *stages;
    size_t locals_end; /* the offset after its last local port */
    size_t cost;
    bool is_one_map;  /* with no tiles, so that one call can take several chunks */
    bool is_streamed; /* it has only maps, and tensors too large for the nearer caches */
} sheaf_loop_task;

typedef struct sheaf_product_task {
    sheaf_product kernel;
    bool has_addend, has_bias, has_factor, negated, relu;
    sheaf_port out, workspace, a, b, addend, bias, factor;
} sheaf_product_task;

typedef struct sheaf_pooled_task {
    sheaf_convolution kernel;
    bool has_bias, relu;
    sheaf_port tensors[SHEAF_CONVOLUTION_TENSORS], workspace, bias, winners;
} sheaf_pooled_task;

typedef struct sheaf_kernel_task {
    sheaf_op_call call;
    sheaf_operand *tensors; /* the result, and then the operands */
    sheaf_port *ports;      /* likewise */
    sheaf_port workspace;
} sheaf_kernel_task;

typedef struct sheaf_plan_task sheaf_plan_task;
struct sheaf_plan_task {
    sheaf_status (*run)(sheaf_plan_task *task, char *const *addresses, sheaf_parallel_pool *pool);
    union {
        sheaf_loop_task loop;
        sheaf_product_task product;
        sheaf_pooled_task pooled;
        sheaf_kernel_task kernel;
    };
};

sheaf_status sheaf_run_short_loop(sheaf_plan_task *task, char *const *addresses,
                                  sheaf_parallel_pool *pool); /* of one chunk */
sheaf_status sheaf_run_long_loop(sheaf_plan_task *task, char *const *addresses,
                                 sheaf_parallel_pool *pool);
sheaf_status sheaf_run_product(sheaf_plan_task *task, char *const *addresses,
                               sheaf_parallel_pool *pool);
sheaf_status sheaf_run_pooled(sheaf_plan_task *task, char *const *addresses,
                              sheaf_parallel_pool *pool);
sheaf_status sheaf_run_kernel(sheaf_plan_task *task, char *const *addresses,
                              sheaf_parallel_pool *pool);

#define SHEAF_MAX_DONATED 3

typedef struct sheaf_plan_result {
    /* If it is not computed, it is `constant`, or else what register `source` holds. */
    bool computed;
    sheaf_value *constant;
    size_t source;

    size_t donated_count;
    size_t donated[SHEAF_MAX_DONATED]; /* registers whose tensors could hold it, best first */
    sheaf_operand tensor;
    size_t count; /* of its elements */
} sheaf_plan_result;

/* An object that belongs to one engine. */
typedef struct sheaf_plan {
    int64_t *key; /* the sizes of the segment's varying inputs, end to end */
    size_t task_count;
    sheaf_plan_task *tasks;
    sheaf_plan_result *results;
    bool has_strings; /* among its results */
    SHEAF_VECTOR(char *) addresses;
    size_t scratch_size;
    int64_t cost;        /* in fuel */
    unsigned brief_runs; /* that were timed */
    int64_t least_time;  /* of those, in nanoseconds */
    sheaf_arena arena;
} sheaf_plan;

/* A plan for the tensors that `registers` hold now. */
SHEAF_MUST_USE sheaf_status sheaf_plan_create(const sheaf_segment *segment,
                                              const sheaf_kernels *kernels,
                                              sheaf_value *const *registers, sheaf_plan **out);

bool sheaf_plan_fits(const sheaf_plan *plan, const sheaf_segment *segment,
                     sheaf_value *const *registers);

#endif
