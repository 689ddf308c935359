/* How a long kernel lets its thread do something else.
 *
 * Every loop that can run long reports its work here, in rough numbers of elements. That decides
 * only how often the clock is read. If the thread has a pacer, the kernel may be paused inside any
 * of these calls, and may never be resumed. So it must hold no lock and own no memory. */
#ifndef SHEAF_KERNELS_PACE_H
#define SHEAF_KERNELS_PACE_H

#include <stddef.h>

/* Its implementation puts this first in a larger struct. */
typedef struct sheaf_pacer sheaf_pacer;
struct sheaf_pacer {
    void (*check)(sheaf_pacer *pacer); /* pauses the caller if its slice is over */
    size_t work;                       /* since the last check */
};

/* The work between two checks. */
#define SHEAF_PACE_WORK ((size_t)8192)

/* Sets this thread's pacer, which may be NULL. Returns the one before. */
sheaf_pacer *sheaf_pacer_enter(sheaf_pacer *pacer);

void sheaf_spend(size_t work);

/* For step `index` of a loop whose steps each do `work`. A short loop of light steps makes no call,
 * so a loop around it must count those steps too. */
static inline void sheaf_pace(size_t index, size_t work) {
    enum {
        STEPS = 256,
        HEAVY = 1024
    };
    if (__builtin_expect(work >= HEAVY, 0))
        sheaf_spend(work);
    else if (__builtin_expect(index % STEPS == STEPS - 1, 0))
        sheaf_spend(STEPS * (work + 1));
}

/* A paced loop of `index` from 0 up to `count`. */
#define SHEAF_EACH_PACED(index, count, work)                                                       \
    for (size_t index = 0, index##_end = (count); (index) < index##_end;                           \
         sheaf_pace(index, work), (index)++)

/* A paced loop over `count` elements, in runs of `length` that start at `first`. */
#define SHEAF_EACH_RUN(first, length, count)                                                       \
    for (size_t first = 0, length, first##_end = (count);                                          \
         ((length) = first##_end - (first) < SHEAF_PACE_WORK ? first##_end - (first)               \
                                                             : SHEAF_PACE_WORK);                   \
         (first) += (length), sheaf_pace(0, (first) < first##_end ? (length) : 0))

/* memcpy, and memset to zero. */
void sheaf_paced_copy(void *to, const void *from, size_t size);
void sheaf_paced_clear(void *bytes, size_t size);

#endif
