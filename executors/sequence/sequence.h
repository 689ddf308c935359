/* The sequence intrinsics, as steps of the machine, and what the lazy ones share: each is a spec
 * whose `next` function reads it. */
#ifndef SHEAF_EXECUTORS_SEQUENCE_SEQUENCE_H
#define SHEAF_EXECUTORS_SEQUENCE_SEQUENCE_H

#include "compiler/machine.h"
#include "values/account.h"

/* These read a sequence to its end. */
sheaf_status sheaf_sequence_reduce(sheaf_step *step);
sheaf_status sheaf_sequence_sum(sheaf_step *step);
sheaf_status sheaf_sequence_sum_by_key(sheaf_step *step);

/* This reads one element. */
sheaf_status sheaf_sequence_next(sheaf_step *step);

/* These make one, and read nothing yet. */
sheaf_status sheaf_sequence_batch(sheaf_step *step);
sheaf_status sheaf_sequence_filter(sheaf_step *step);
sheaf_status sheaf_sequence_flatten(sheaf_step *step);
sheaf_status sheaf_sequence_map(sheaf_step *step);
sheaf_status sheaf_sequence_range(sheaf_step *step);
sheaf_status sheaf_sequence_repeat(sheaf_step *step);
sheaf_status sheaf_sequence_reverse(sheaf_step *step);
sheaf_status sheaf_sequence_rows(sheaf_step *step);
sheaf_status sheaf_sequence_scan(sheaf_step *step);
sheaf_status sheaf_sequence_shuffle(sheaf_step *step);
sheaf_status sheaf_sequence_shuffle_buffer(sheaf_step *step);
sheaf_status sheaf_sequence_take(sheaf_step *step);
sheaf_status sheaf_sequence_take_while(sheaf_step *step);
sheaf_status sheaf_sequence_zip(sheaf_step *step);

/* What the budget has been charged for a growing list. Its elements may all be one tensor, and so
 * cost nothing themselves. Starts as {0}. */
typedef struct sheaf_memory_charge {
    sheaf_account *account;
    size_t bytes;
} sheaf_memory_charge;

/* Brings the charge up to about `bytes`, if it is less. */
SHEAF_MUST_USE sheaf_status sheaf_memory_charge_add(sheaf_memory_charge *charge, size_t bytes);
void sheaf_memory_charge_release(sheaf_memory_charge *charge);

typedef struct sheaf_reader sheaf_reader;

typedef struct sheaf_lazy_spec {
    /* As sheaf_cursor's `next`. */
    sheaf_status (*next)(sheaf_reader *reader, sheaf_machine *machine, sheaf_value **leaves);
    sheaf_value *source; /* a sequence, a struct of them, or NULL */
    sheaf_value *function;
    uint64_t number;      /* a count or a seed */
    sheaf_value *initial; /* a struct of the leaves of a first state, seeds, or NULL */
} sheaf_lazy_spec;

struct sheaf_reader {
    sheaf_cursor cursor;
    sheaf_value *sequence;
    const sheaf_lazy_spec *spec;
    size_t width;                     /* the leaves of an element */
    sheaf_cursor *source;             /* opened by the first sheaf_reader_pull */
    SHEAF_VECTOR(sheaf_value *) held; /* leaves that were read and not yet given; NULL is fine */
    sheaf_memory_charge charge;       /* for those */
    void *helper;                     /* an object */
    uint64_t position;
    uint64_t start; /* for sheaf_machine_step */
    bool busy;      /* with an element, when it suspended */
};

/* Gives `step` its result: a sequence that follows a copy of `spec`. */
SHEAF_MUST_USE sheaf_status sheaf_give_lazy(sheaf_step *step, sheaf_lazy_spec spec);

/* The next element of the spec's source, unless that sets reader->source->ended. */
SHEAF_MUST_USE sheaf_status sheaf_reader_pull(sheaf_reader *reader, sheaf_machine *machine,
                                              sheaf_value **leaves);

/* The same, onto the end of `held`. */
SHEAF_MUST_USE sheaf_status sheaf_reader_hold(sheaf_reader *reader, sheaf_machine *machine);

/* Moves an element from `held`, where it starts at `first`, to `leaves`. */
void sheaf_reader_give(sheaf_reader *reader, size_t first, sheaf_value **leaves);

/* Operand `index` of `step`, an integer that must be at least `least`. */
SHEAF_MUST_USE sheaf_status sheaf_read_count(const sheaf_step *step, size_t index, int64_t least,
                                             uint64_t *out);

/* Writes a new reference to each leaf of the zero of `element`. */
SHEAF_MUST_USE sheaf_status sheaf_zero_leaves(const sheaf_type *element, sheaf_value **leaves);

#endif
