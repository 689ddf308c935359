/* Reading a tensor as if it had been broadcast to a larger shape. */
#ifndef SHEAF_COMPILER_WALK_H
#define SHEAF_COMPILER_WALK_H

#include "computations/op.h"

/* The axes of the larger shape, innermost first, with neighbours merged where they can be. So they
 * take turns: one repeats the source, and the next moves through it. */
typedef struct sheaf_walk {
    size_t element_size, rank;
    struct sheaf_walk_axis {
        size_t size, stride; /* the stride is in bytes of the source, and 0 where it repeats */
    } axes[SHEAF_MAX_RANK];
} sheaf_walk;

/* A source with one element, or with as many as `shape`, may have any rank.
 */
sheaf_walk sheaf_walk_of(const sheaf_operand *source, const sheaf_operand *shape);

/* Copies elements `first` up to `first + count` of the broadcast tensor. */
void sheaf_walk_copy(const sheaf_walk *walk, size_t first, size_t count, char *out,
                     const char *source);

#endif
