/* Copies a range of a tensor's elements as if it had been broadcast to a larger shape. */
#include "compiler/broadcast.h"

#include <string.h>

#include "base/least.h"

static size_t count_of(const sheaf_operand *tensor) {
    size_t count = 1;
    for (size_t i = 0; i < tensor->rank; i++)
        count *= (size_t)tensor->sizes[i];
    return count;
}

sheaf_broadcaster sheaf_broadcaster_of(const sheaf_operand *source, const sheaf_operand *shape) {
    sheaf_broadcaster broadcaster = {.element_size = sheaf_dtypes[source->dtype].size};
    size_t stride = broadcaster.element_size, count = count_of(shape);
    if (count_of(source) == count)
        return (sheaf_broadcaster){stride, 1, {{count, stride}}};
    for (size_t i = 1; i <= shape->rank; i++) {
        size_t size = (size_t)shape->sizes[shape->rank - i];
        if (size == 1)
            continue;
        bool moves = i <= source->rank && source->sizes[source->rank - i] != 1;
        if (broadcaster.rank && moves == (broadcaster.axes[broadcaster.rank - 1].stride != 0))
            broadcaster.axes[broadcaster.rank - 1].size *= size;
        else
            broadcaster.axes[broadcaster.rank++] =
                (struct sheaf_broadcaster_axis){size, moves ? stride : 0};
        stride *= moves ? size : 1;
    }
    return broadcaster;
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
static size_t next_run(const sheaf_broadcaster *broadcaster, size_t *position, size_t offset) {
    for (size_t i = 1; i < broadcaster->rank; i++) {
        const struct sheaf_broadcaster_axis *axis = &broadcaster->axes[i];
        if (++position[i] < axis->size)
            return offset + axis->stride;
        offset -= (axis->size - 1) * axis->stride;
        position[i] = 0;
    }
    return offset;
}

static void copy_runs(const sheaf_broadcaster *broadcaster, size_t first, size_t count, char *out,
                      const char *source) {
    size_t position[SHEAF_MAX_RANK], offset = 0, size = broadcaster->element_size;
    size_t run = broadcaster->axes[0].size, skipped = first % run;
    first /= run;
    for (size_t i = 1; i < broadcaster->rank; i++) {
        position[i] = first % broadcaster->axes[i].size;
        first /= broadcaster->axes[i].size;
        offset += position[i] * broadcaster->axes[i].stride;
    }
    for (; count; skipped = 0) {
        size_t length = least(run - skipped, count);
        if (broadcaster->axes[0].stride)
            memcpy(out, source + offset + skipped * size, length * size);
        else
            fill(out, source + offset, size, length * size);
        out += length * size;
        count -= length;
        offset = next_run(broadcaster, position, offset);
    }
}

void sheaf_broadcaster_copy(const sheaf_broadcaster *broadcaster, size_t first, size_t count,
                            char *out, const char *source) {
    if (!count)
        return;
    bool is_row = broadcaster->rank == 2 && broadcaster->axes[0].stride;
    size_t period = is_row ? least(broadcaster->axes[0].size, count) : count;
    copy_runs(broadcaster, first, period, out, source);
    repeat(out, period * broadcaster->element_size, count * broadcaster->element_size);
}
