/* A plan while it is compiled: a segment's tensors at their real sizes, and the passes over them.
 */
#ifndef SHEAF_COMPILER_GRAPH_H
#define SHEAF_COMPILER_GRAPH_H

#include "base/arena.h"
#include "compiler/plan.h"

typedef enum sheaf_term_role {
    SHEAF_ROLE_INPUT,
    SHEAF_ROLE_CONSTANT,
    SHEAF_ROLE_VIEW, /* the elements of its `storage`, under another shape */

    /* These three can share a loop. */
    SHEAF_ROLE_MAP,       /* `map`, over its broadcast operands */
    SHEAF_ROLE_EXPANSION, /* its one operand, broadcast or just copied */
    SHEAF_ROLE_REDUCTION, /* `reduce` of its whole operand, or of what `map` makes of each chunk */

    SHEAF_ROLE_PRODUCT, /* its operands are those below; the last three may be NULL */
    SHEAF_ROLE_POOLED,  /* a pooled convolution or its gradient; see below, too */
    SHEAF_ROLE_KERNEL,  /* the kernel of `op` */
} sheaf_term_role;

enum {
    SHEAF_PRODUCT_A,
    SHEAF_PRODUCT_B,
    SHEAF_PRODUCT_ADDEND,
    SHEAF_PRODUCT_BIAS,
    SHEAF_PRODUCT_FACTOR,
    SHEAF_PRODUCT_OPERANDS
};

/* These follow a convolution's three tensors. What is computed or not needed is NULL. */
enum {
    SHEAF_POOLED_BIAS = SHEAF_CONVOLUTION_TENSORS,
    SHEAF_POOLED_WINNERS, /* the pooled output, whose `extra_bytes` hold them */
    SHEAF_POOLED_OPERANDS
};

typedef struct sheaf_term sheaf_term;
typedef struct sheaf_group sheaf_group;

struct sheaf_term {
    sheaf_term_role role;
    const sheaf_op *op; /* NULL for one that a pass has added */
    size_t operand_count;
    sheaf_term **operands;
    sheaf_operand tensor; /* with `elements` if they are constant */
    size_t count;         /* of elements */
    size_t workspace;     /* bytes of scratch that computing it takes */
    size_t extra_bytes;   /* bytes of scratch that follow its elements, and last as long */
    bool accumulates;     /* it is a kernel whose result may take the place of operand 0 */
    sheaf_term *storage;  /* itself, unless it is a view */
    union {
        struct {
            size_t index;
            struct sheaf_term_reader *readers; /* for the schedule */
            sheaf_term *older; /* for donation: one of its shape that ended earlier */
        } input;
        sheaf_value *constant;
        struct {
            sheaf_elementwise_kernel map;
            sheaf_reduction_kernel reduce;
        };
        struct {
            sheaf_product kernel;
            bool negated, relu;
        } product;
        struct {
            sheaf_convolution kernel;
            bool relu;
        } pooled;
    };

    size_t readers; /* terms and results that need its elements; with none, it is dead */
    size_t height;  /* of the longest path to it */
    struct sheaf_graph_output *output; /* a result that holds its elements, or NULL */

    /* Map fusion. */
    const struct sheaf_fusion *fused; /* what `map` does, in place of `op`; or NULL */
    size_t absorbing_readers;         /* readers that could compute it for themselves */

    /* Loop fusion. */
    size_t level;            /* how many tasks must follow its own, one after another */
    sheaf_term *leader;      /* towards the one term that stands for its group; or NULL */
    sheaf_term *latest_copy; /* the latest repeat of it in another loop */
    bool repeatable;         /* each loop that needs it computes it afresh */
    bool stored;             /* something outside its group reads it */
    size_t row;              /* of a reduction: how many elements give one; 0 for all */
    size_t cycle;            /* of a tile: its chunks, which a longer loop reads over and over */
    sheaf_group *group;
    sheaf_term *next; /* in its group */

    /* Buffer assignment. */
    const sheaf_term *last_reader;
    struct sheaf_scratch_block *block;
    sheaf_port port;
    size_t workspace_offset;
};

/* What becomes one task: a loop's terms in order, or a single other term. */
struct sheaf_group {
    sheaf_term *first, *last;
    size_t count; /* of the elements that a loop runs over */
    bool feeds_others, opened, scheduled;
    sheaf_group *next; /* in the schedule */
};

typedef struct sheaf_graph_output {
    sheaf_term *term;
    sheaf_term *donated; /* an input that can hold it, as can those `older` than that; or NULL */
} sheaf_graph_output;

typedef struct sheaf_graph {
    const sheaf_segment *segment;
    const sheaf_kernels *kernels;
    size_t term_count, output_count;
    sheaf_term *terms; /* operands come before their readers */
    sheaf_graph_output *outputs;
    size_t group_count;
    sheaf_group *schedule;
    size_t scratch_size;
    sheaf_arena arena;
} sheaf_graph;

/* The passes, in order. */

/* Applies the type rules to the tensors in `registers`, folds constants, and sees through views. */
SHEAF_MUST_USE sheaf_status sheaf_graph_specialize(sheaf_graph *graph,
                                                   sheaf_value *const *registers);

/* Computes a cross-entropy over many classes and its gradient straight from the logits. */
SHEAF_MUST_USE sheaf_status sheaf_graph_fuse_softmax(sheaf_graph *graph);

/* Counts readers, and moves the work around each product into it. */
void sheaf_graph_fuse_products(sheaf_graph *graph);

/* Moves a scale, an offset, an addend and a relu into a normalization, and likewise backwards. */
SHEAF_MUST_USE sheaf_status sheaf_graph_fuse_norms(sheaf_graph *graph);

/* Moves a bias, a relu or its gradient into a convolution or a pooling. */
void sheaf_graph_fuse_kernels(sheaf_graph *graph);

/* Adds a multiple of a convolution's kernel gradient to the kernel, without storing it. */
void sheaf_graph_fuse_updates(sheaf_graph *graph);

/* Turns a sum of windows that fill a tensor into their concatenation. */
SHEAF_MUST_USE sheaf_status sheaf_graph_fuse_windows(sheaf_graph *graph);

/* Adds the gradient of a gather or a slice where it is not zero, and nowhere else. */
void sheaf_graph_fuse_sparse(sheaf_graph *graph);

/* Has a float64 product of float32 matrices read them without their casts. */
void sheaf_graph_fuse_casts(sheaf_graph *graph);

/* Joins a convolution with the max pooling after it, and their gradients likewise. */
SHEAF_MUST_USE sheaf_status sheaf_graph_fuse_poolings(sheaf_graph *graph);

/* Gives a few cheap elementwise ops in a row one kernel. */
void sheaf_graph_fuse_maps(sheaf_graph *graph);

/* Puts each live term that is computed into a group. In a loop, a map's operands then have
 * the loop's count of elements or one, or are tiles. */
SHEAF_MUST_USE sheaf_status sheaf_graph_fuse_loops(sheaf_graph *graph);

/* Orders the groups, and finds each term's last reader. */
SHEAF_MUST_USE sheaf_status sheaf_graph_schedule(sheaf_graph *graph);

/* Buffer donation: finds the inputs that results may overwrite. */
SHEAF_MUST_USE sheaf_status sheaf_graph_donate_buffers(sheaf_graph *graph);

/* Gives a place in the scratch to each computed term that is not a result, and to each workspace.
 */
SHEAF_MUST_USE sheaf_status sheaf_graph_assign_buffers(sheaf_graph *graph);

/* Fills in an empty plan. */
SHEAF_MUST_USE sheaf_status sheaf_graph_emit(sheaf_graph *graph, sheaf_plan *plan);

/* The term whose elements operand `index` reads, or NULL if it reads none. */
static inline sheaf_term *sheaf_term_source(const sheaf_term *term, size_t index) {
    bool shape_only = term->role == SHEAF_ROLE_KERNEL && !sheaf_op_reads(term->op, index);
    return shape_only || !term->operands[index] ? NULL : term->operands[index]->storage;
}

static inline bool sheaf_is_computed(const sheaf_term *term) {
    return term->role >= SHEAF_ROLE_MAP;
}

static inline bool sheaf_is_looped(const sheaf_term *term) {
    return sheaf_is_computed(term) && term->role <= SHEAF_ROLE_REDUCTION;
}

static inline bool sheaf_is_map_of(const sheaf_term *term, sheaf_elementwise operation) {
    return term->role == SHEAF_ROLE_MAP && !term->fused && term->op->kind == SHEAF_OP_ELEMENTWISE &&
           term->op->operation == (int)operation;
}

/* Whether it casts a whole tensor from float32 to float64. */
static inline bool sheaf_is_widening(const sheaf_term *term) {
    return term->role == SHEAF_ROLE_MAP && !term->fused && term->op->kind == SHEAF_OP_CAST &&
           term->tensor.dtype == SHEAF_FLOAT64 && term->operands[0]->count == term->count &&
           term->operands[0]->tensor.dtype == SHEAF_FLOAT32;
}

/* Notes that one reader of a map now reads the map's only operand instead. */
static inline void sheaf_read_past(sheaf_term *map) {
    if (--map->readers)
        sheaf_term_source(map, 0)->readers++;
}

/* Whether it is a single constant, and zero. */
static inline bool sheaf_is_zero(const sheaf_term *term) {
    return term->count == 1 && term->tensor.elements &&
           sheaf_real_at(term->tensor.dtype, term->tensor.elements, 0) == 0;
}

static inline size_t sheaf_element_size(const sheaf_term *term) {
    return sheaf_dtypes[term->tensor.dtype].size;
}

/* Whether it is an input whose reference the plan takes, and does not hand on as a result. */
static inline bool sheaf_ends_here(const sheaf_graph *graph, const sheaf_term *term) {
    return term->role == SHEAF_ROLE_INPUT && !term->output &&
           graph->segment->wiring.inputs[term->input.index].last;
}

/* Whether `term` may be written over its operand `index`, if that has its shape and dtype. */
static inline bool sheaf_works_in_place(const sheaf_term *term, size_t index) {
    return term->role == SHEAF_ROLE_MAP || (term->accumulates && index == 0) ||
           (term->role == SHEAF_ROLE_PRODUCT && index == SHEAF_PRODUCT_ADDEND);
}

/* Whether that holds wherever `term` reads `source`. */
static inline bool sheaf_can_overwrite(const sheaf_term *term, const sheaf_term *source) {
    if (term->role == SHEAF_ROLE_KERNEL && !term->accumulates)
        return false;
    for (size_t i = 0; i < term->operand_count; i++)
        if (sheaf_term_source(term, i) == source && !sheaf_works_in_place(term, i))
            return false;
    return true;
}

bool sheaf_same_shape(const sheaf_operand *a, const sheaf_operand *b);

#endif
