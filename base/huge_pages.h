/* Faulting in a large block and freeing it take many times as long in small pages. */
#ifndef SHEAF_BASE_HUGE_PAGES_H
#define SHEAF_BASE_HUGE_PAGES_H

#include <stdint.h>
#include <sys/mman.h>

#define SHEAF_HUGE_PAGE ((size_t)2 << 20)
#define SHEAF_LEAST_HUGE_BLOCK ((size_t)8 << 20)

/* For a block that will be written in full. The system is free to ignore it. */
static inline void sheaf_ask_for_huge_pages(char *block, size_t size) {
    if (size < SHEAF_LEAST_HUGE_BLOCK)
        return;
    size_t skipped = -(uintptr_t)block % SHEAF_HUGE_PAGE;
    madvise(block + skipped, (size - skipped) / SHEAF_HUGE_PAGE * SHEAF_HUGE_PAGE, MADV_HUGEPAGE);
}

#endif
