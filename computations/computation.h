/* The one intermediate form.
 *
 * A computation is a block: instructions in order, each of which refers to earlier ones by index,
 * and the last of which is the result. A lambda's body is a computation of its own, closed by
 * listing what it captures, so it can be cached, sent and run without its surroundings.
 *
 * Only the builder makes computations. Their instructions are all needed, free of repeats, and in
 * the order of a depth-first walk from the result, so equal programs have equal forms. Only what
 * may read a new key can be repeated, since each repeat reads its own. */
#ifndef SHEAF_COMPUTATIONS_COMPUTATION_H
#define SHEAF_COMPUTATIONS_COMPUTATION_H

#include "sheaf/computation.h"
#include "values/value.h"

typedef enum sheaf_form {
    SHEAF_FORM_PARAMETER, /* a reference to this computation's parameter */
    SHEAF_FORM_CAPTURE,   /* a reference to operand `index` of the lambda whose body this is */
    SHEAF_FORM_LITERAL,   /* `value`, which holds no functions and no data references */
    SHEAF_FORM_DATA,      /* `value` is a data reference */
    SHEAF_FORM_LAMBDA,    /* `body`; the operands are what it captures */
    SHEAF_FORM_CALL,      /* operands: the function, and the argument if it takes one */
    SHEAF_FORM_STRUCT,    /* operands: the fields, whose names are in the type */
    SHEAF_FORM_SELECTION, /* field `index` of a struct, or of each member of a federated struct */
    SHEAF_FORM_WIDENING,  /* a leaf, seen as a type that accepts its own */
    SHEAF_FORM_INTRINSIC, /* `intrinsic` applied to the operands */
    SHEAF_FORM_OP,        /* `op` applied to the operands, which are tensors like its result */
} sheaf_form;

/* Which executor must take part for an instruction to run. Bits. */
typedef enum sheaf_capability {
    SHEAF_NEEDS_RESOLVING = 1 << 0,  /* calls and `grad` */
    SHEAF_NEEDS_FEDERATING = 1 << 1, /* anything whose type has a placement */
    SHEAF_NEEDS_SEQUENCE = 1 << 2,
    SHEAF_NEEDS_DATA = 1 << 3,
} sheaf_capability;

typedef union sheaf_detail {
    size_t index;
    sheaf_value *value;
    sheaf_computation *body;
    const struct sheaf_intrinsic *intrinsic;
    const struct sheaf_op *op;
} sheaf_detail;

typedef struct sheaf_instruction {
    sheaf_form form;
    sheaf_type *type;
    sheaf_detail detail;
    size_t operand_count;
    const size_t *operands;
    const char *name; /* what its author called it, for printing only; or NULL */
    uint64_t digest;  /* a hash of the form, the type and the detail; or 0 if nobody took one */
} sheaf_instruction;

struct sheaf_computation {
    sheaf_type *type; /* a function type, or for an expression the type of its value */
    bool is_expression;
    unsigned needs;       /* sheaf_capability bits, of its lambdas' bodies too */
    size_t depth;         /* of bodies within bodies: at most SHEAF_MAX_DEPTH */
    uint64_t hash;        /* equal computations have equal hashes */
    size_t capture_count; /* each has one CAPTURE instruction, and they come in order */
    sheaf_type **capture_types;
    bool touches_placement; /* as it was written: a use that was pruned counts too */
    bool reads_keys;        /* from `entropy:`, here or in one of its lambdas */
    bool spells_out_ops;    /* likewise: a pattern fits one of its instructions */
    size_t count;
    sheaf_instruction *instructions; /* PARAMETER is absent if nothing uses it */
    atomic_size_t routines;          /* how many of its references are its compiled forms' */
};

/* Equal instructions have equal digests, whatever their operands. Never 0. */
uint64_t sheaf_digest(sheaf_form form, const sheaf_type *type, sheaf_detail detail);
bool sheaf_detail_equal(sheaf_form form, sheaf_detail a, sheaf_detail b);

/* The counted object in a detail, or NULL if this form has none. */
const void *sheaf_detail_object(sheaf_form form, sheaf_detail detail);

#endif
