/* Sequences are replayable: each reader opens its own cursor. Lists and tables live here; the
 * sequence executor and data backends implement the lazy kinds. */
#ifndef SHEAF_VALUES_SEQUENCE_H
#define SHEAF_VALUES_SEQUENCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/least.h"
#include "values/tensor_pool.h"

/* Memory that a lane will soon read. Fetched all at once, it would stall the core almost as long as
 * reading it does, so it is fetched a little at a time between other work. */

enum {
    SHEAF_PREFETCH_RANGES = 32,
    SHEAF_PREFETCH_BYTES = 32 << 10, /* of a range; by then the CPU has seen the pattern */
    SHEAF_CACHE_LINE = 64
};

/* These are only ever hints, so the memory may have been freed. */
typedef struct sheaf_prefetch {
    size_t count;
    struct sheaf_prefetch_range {
        uintptr_t next, end;
    } ranges[SHEAF_PREFETCH_RANGES];
} sheaf_prefetch;

static inline bool sheaf_prefetch_is_full(const sheaf_prefetch *prefetch) {
    return prefetch->count == SHEAF_PREFETCH_RANGES;
}

static inline void sheaf_prefetch_add(sheaf_prefetch *prefetch, const void *start, size_t bytes) {
    if (!sheaf_prefetch_is_full(prefetch))
        prefetch->ranges[prefetch->count++] = (struct sheaf_prefetch_range){
            (uintptr_t)start, (uintptr_t)start + least(bytes, SHEAF_PREFETCH_BYTES)};
}

/* Starts a few lines of the last range on their way to the cache. */
static inline void sheaf_prefetch_advance(sheaf_prefetch *prefetch) {
    if (!prefetch->count)
        return;
    struct sheaf_prefetch_range *range = &prefetch->ranges[prefetch->count - 1];
    uintptr_t next = range->next;
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++, next += SHEAF_CACHE_LINE)
        __builtin_prefetch((const void *)next, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
    range->next = next;
    prefetch->count -= next >= range->end;
}

/* Runs functions on the reader's lane: see compiler/machine.h. Lists and tables accept NULL. */
typedef struct sheaf_machine sheaf_machine;

/* An object that belongs to one reader. An implementation puts this first in a larger struct. */
typedef struct sheaf_cursor sheaf_cursor;
struct sheaf_cursor {
    /* Writes a new reference for each leaf of the next element, or sets `ended`. Elements travel
     * as leaves so that a loop packs no structs. On failure it writes nothing; after
     * sheaf_suspended() it may be called again, and carries on. */
    sheaf_status (*next)(sheaf_cursor *cursor, sheaf_machine *machine, sheaf_value **leaves);
    bool ended;

    /* Adds the memory that the next element is read from; or is NULL. */
    void (*prefetch)(const sheaf_cursor *cursor, sheaf_prefetch *prefetch);

    sheaf_tensor_pool *tensor_pool; /* where it may get tensors, if its reader has set this */
};

typedef struct sheaf_sequence_class {
    sheaf_status (*open)(const sheaf_value *sequence, sheaf_cursor **out);
} sheaf_sequence_class;

/* A lazy sequence. `depth` is that of the deepest value it reads from, or 0; cursors call their
 * sources, so this fails at SHEAF_MAX_DEPTH. */
SHEAF_MUST_USE sheaf_status sheaf_sequence_create(const sheaf_type *element,
                                                  const sheaf_sequence_class *methods,
                                                  const void *state, size_t depth,
                                                  sheaf_value **out);

/* The same with no state yet, as the start of an object of `size` bytes that the caller fills in.
 */
SHEAF_MUST_USE sheaf_status sheaf_sequence_begin(const sheaf_type *element,
                                                 const sheaf_sequence_class *methods, size_t size,
                                                 sheaf_destructor destroy, sheaf_value **out);

/* What its `destroy` must call. */
void sheaf_sequence_destroy(void *object);

static inline sheaf_status sheaf_sequence_open(const sheaf_value *sequence, sheaf_cursor **out) {
    return sequence->sequence.methods->open(sequence, out);
}

/* A list: items `first` up to `first + count` of `items`, which are values that are known to fit
 * `element`. Several lists may share one run of items. A list that holds data references cannot be
 * opened: they must be fetched first. */
SHEAF_MUST_USE sheaf_status sheaf_sequence_list(const sheaf_type *element, const sheaf_list *items,
                                                size_t first, size_t count, sheaf_value **out);
bool sheaf_sequence_is_list(const sheaf_value *sequence); /* false for other kinds of value */

/* The elements of a list, borrowed from it. */
typedef struct sheaf_items {
    sheaf_value *const *values;
    size_t count;
} sheaf_items;

sheaf_items sheaf_list_items(const sheaf_value *list);

/* Elements `first` up to `first + count` of a list, as a list. */
SHEAF_MUST_USE sheaf_status sheaf_list_slice(const sheaf_value *list, size_t first, size_t count,
                                             sheaf_value **out);

/* Row numbers, as an object. */
typedef struct sheaf_rows {
    size_t count;
    size_t numbers[];
} sheaf_rows;

sheaf_rows *sheaf_rows_create(size_t count); /* 0, 1, 2, ...; NULL if there is no memory */

/* A sequence of rows that stay in the tensors they were loaded into. Shuffling one permutes row
 * numbers, and batching one copies each row once. */
typedef struct sheaf_table {
    sheaf_value *columns; /* a tensor, or a struct of them, with a row for each first index */
    sheaf_rows *order;    /* if not NULL, `first` and `count` choose among these rows */
    size_t first, count;
    size_t batch; /* 0: an element is a row; else it is a stack of up to this many */
} sheaf_table;

/* Retains the table's parts. `element` is the type of a row, or of a batch of them. */
SHEAF_MUST_USE sheaf_status sheaf_sequence_table(const sheaf_type *element,
                                                 const sheaf_table *table, sheaf_value **out);
const sheaf_table *sheaf_table_of(const sheaf_value *sequence); /* NULL for another kind */

/* The columns of `source`, which is a table without batches: with the rows `order`, or in batches.
 * On success these take the references to `source` and `order`, and leave NULL. */
SHEAF_MUST_USE sheaf_status sheaf_table_reorder(sheaf_value **source, const sheaf_type *element,
                                                sheaf_rows **order, sheaf_value **out);
SHEAF_MUST_USE sheaf_status sheaf_table_batch(sheaf_value **source, const sheaf_type *element,
                                              size_t batch, sheaf_value **out);

/* Adds the rows of the tables among the leaves of `value` to `prefetch`. */
void sheaf_tables_prefetch(const sheaf_value *value, sheaf_prefetch *prefetch);

/* The items of a struct, a list or a federated value, borrowed. Other kinds of value have none. */
static inline sheaf_items sheaf_items_of(const sheaf_value *container) {
    if (container->kind == SHEAF_STRUCT)
        return (sheaf_items){container->fields.values, container->fields.count};
    if (container->kind == SHEAF_FEDERATED)
        return sheaf_list_items(container->federated.members);
    return sheaf_sequence_is_list(container) ? sheaf_list_items(container) : (sheaf_items){0};
}

#endif
