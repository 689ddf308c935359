/* Reading a tensor as if it had been broadcast to a larger shape. */
#ifndef SHEAF_COMPILER_BROADCAST_H
#define SHEAF_COMPILER_BROADCAST_H

#include "computations/op.h"

/* The axes of the larger shape, innermost first, with neighbours merged where they can be. So they
 * take turns: one repeats the source, and the next moves through it. */
typedef struct sheaf_broadcaster {
    size_t element_size, rank;
    struct sheaf_broadcaster_axis {
        size_t size, stride; /* the stride is in bytes of the source, and 0 where it repeats */
    } axes[SHEAF_MAX_RANK];
} sheaf_broadcaster;

/* A source with one element, or with as many as `shape`, may have any rank.
 */
sheaf_broadcaster sheaf_broadcaster_of(const sheaf_operand *source, const sheaf_operand *shape);

/* Copies elements `first` up to `first + count` of the broadcast tensor. */
void sheaf_broadcaster_copy(const sheaf_broadcaster *broadcaster, size_t first, size_t count,
                            char *out, const char *source);

#endif
