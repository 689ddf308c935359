/* The stable sort that the sorting ops and sum_by_key share. */
#ifndef SHEAF_COMPUTATIONS_OPS_SORTING_H
#define SHEAF_COMPUTATIONS_OPS_SORTING_H

#include "computations/op.h"

/* Numbers of every dtype are sorted by a rank: an unsigned integer that is ordered as they are. */
typedef struct sheaf_sort_entry {
    union {
        uint64_t rank;
        const sheaf_string *string;
    };
    size_t position;
} sheaf_sort_entry;

/* How many entries a sort of `count` keys needs room for. */
static inline size_t sheaf_sort_room(size_t count) {
    return count + count / 2;
}

/* Sorts `count` of the keys, which lie `stride` apart from `first` on. */
void sheaf_sort_keys(const sheaf_operand *keys, size_t first, size_t stride, size_t count,
                     sheaf_sort_entry *entries);

bool sheaf_sort_precedes(const sheaf_sort_entry *a, const sheaf_sort_entry *b, bool strings);

#endif
