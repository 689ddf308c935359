#include "compiler/walk.h"

#include <string.h>

#include "base/least.h"

static size_t count_of(const sheaf_operand *tensor) {
    size_t count = 1;
    for (size_t i = 0; i < tensor->rank; i++)
        count *= (size_t)tensor->sizes[i];
    return count;
}

sheaf_walk sheaf_walk_of(const sheaf_operand *source, const sheaf_operand *shape) {
    sheaf_walk walk = {.element_size = sheaf_dtypes[source->dtype].size};
    size_t stride = walk.element_size, count = count_of(shape);
    if (count_of(source) == count)
        return (sheaf_walk){stride, 1, {{count, stride}}};
    for (size_t i = 1; i <= shape->rank; i++) {
        size_t size = (size_t)shape->sizes[shape->rank - i];
        if (size == 1)
            continue;
        bool moves = i <= source->rank && source->sizes[source->rank - i] != 1;
        if (walk.rank && moves == (walk.axes[walk.rank - 1].stride != 0))
            walk.axes[walk.rank - 1].size *= size;
        else
            walk.axes[walk.rank++] = (struct sheaf_walk_axis){size, moves ? stride : 0};
        stride *= moves ? size : 1;
    }
    return walk;
}

/* Continues the first `filled` bytes periodically, doubling them with each copy. */
static void repeat(char *out, size_t filled, size_t total) {
    for (; filled < total; filled *= 2)
        memcpy(out + filled, out, least(filled, total - filled));
}

static void fill(char *out, const char *element, size_t size, size_t total) {
    enum {
        PATTERN = 16, /* a multiple of every element's size */
        SHORT = 16 * PATTERN
    };
    char pattern[PATTERN];
    if (size == sizeof(float))
        for (size_t at = 0; at < PATTERN; at += sizeof(float))
            memcpy(pattern + at, element, sizeof(float));
    else
        for (size_t at = 0; at < PATTERN; at++)
            pattern[at] = element[at & (size - 1)];
    if (total < PATTERN) {
        memcpy(out, pattern, total);
        return;
    }
    size_t seed = least(total, SHORT);
    for (size_t at = 0; at + PATTERN < seed; at += PATTERN)
        memcpy(out + at, pattern, PATTERN);
    memcpy(out + seed - PATTERN, pattern, PATTERN);
    repeat(out, seed, total);
}

/* Moves to the start of the next run of the innermost axis, and returns its offset. */
static size_t next_run(const sheaf_walk *walk, size_t *position, size_t offset) {
    for (size_t i = 1; i < walk->rank; i++) {
        const struct sheaf_walk_axis *axis = &walk->axes[i];
        if (++position[i] < axis->size)
            return offset + axis->stride;
        offset -= (axis->size - 1) * axis->stride;
        position[i] = 0;
    }
    return offset;
}

static void copy_runs(const sheaf_walk *walk, size_t first, size_t count, char *out,
                      const char *source) {
    size_t position[SHEAF_MAX_RANK], offset = 0, size = walk->element_size;
    size_t run = walk->axes[0].size, skipped = first % run;
    first /= run;
    for (size_t i = 1; i < walk->rank; i++) {
        position[i] = first % walk->axes[i].size;
        first /= walk->axes[i].size;
        offset += position[i] * walk->axes[i].stride;
    }
    for (; count; skipped = 0) {
        size_t length = least(run - skipped, count);
        if (walk->axes[0].stride)
            memcpy(out, source + offset + skipped * size, length * size);
        else
            fill(out, source + offset, size, length * size);
        out += length * size;
        count -= length;
        offset = next_run(walk, position, offset);
    }
}

void sheaf_walk_copy(const sheaf_walk *walk, size_t first, size_t count, char *out,
                     const char *source) {
    if (!count)
        return;
    bool is_row = walk->rank == 2 && walk->axes[0].stride;
    size_t period = is_row ? least(walk->axes[0].size, count) : count;
    copy_runs(walk, first, period, out, source);
    repeat(out, period * walk->element_size, count * walk->element_size);
}
