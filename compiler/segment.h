/* A segment is a run of tensor ops in a routine. It keeps a plan for each recent set of shapes. */
#ifndef SHEAF_COMPILER_SEGMENT_H
#define SHEAF_COMPILER_SEGMENT_H

#include "compiler/machine.h"
#include "computations/op.h"

/* A read of a register. The last one takes the register's reference, and leaves NULL. */
typedef struct sheaf_register_use {
    size_t index;
    bool last;
} sheaf_register_use;

/* The registers that something reads, and the consecutive ones that it writes. */
typedef struct sheaf_wiring {
    size_t input_count;
    sheaf_register_use *inputs;
    size_t first_output, output_count;
} sheaf_wiring;

/* An op on earlier nodes; or else a literal; or else one of the segment's inputs. */
typedef struct sheaf_segment_node {
    const sheaf_op *op;
    size_t operand_count;
    size_t *operands;
    sheaf_value *literal;
    size_t input;
} sheaf_segment_node;

typedef struct sheaf_segment_result {
    size_t node;
    bool is_shape; /* nothing later reads its elements, so it need have none */
} sheaf_segment_result;

#define SHEAF_MAX_PLANS 32

typedef struct sheaf_segment {
    sheaf_wiring wiring; /* no register is read twice */
    size_t node_count;
    sheaf_segment_node *nodes;
    sheaf_segment_result *results; /* one for each output */
    size_t varying_count;
    size_t *varying; /* the registers of the inputs that have a `?` in their type */

    size_t plan_count;
    struct sheaf_plan *plans[SHEAF_MAX_PLANS]; /* most recently used first */
} sheaf_segment;

/* An object: the progress of a plan that may outlast a slice. */
typedef struct sheaf_plan_run sheaf_plan_run;

/* `*run` is NULL, except from a suspension to the next call. After a failure, the caller releases
 * whatever the registers hold. */
SHEAF_MUST_USE sheaf_status sheaf_segment_run(sheaf_segment *segment, sheaf_machine *machine,
                                              sheaf_value **registers, sheaf_plan_run **run);

/* The plan that was used last, if it fits the registers and needs no pauses; or else NULL. */
struct sheaf_plan *sheaf_segment_brief_plan(const sheaf_segment *segment,
                                            sheaf_value *const *registers);

/* Runs such a plan, whose inputs and results have their addresses. */
SHEAF_MUST_USE sheaf_status sheaf_plan_run_briefly(struct sheaf_plan *plan, sheaf_machine *machine);

void sheaf_segment_forget_plans(sheaf_segment *segment);

#endif
