/* Divides an axis of a convolution's result into stretches whose members all read the same taps. So
 * no padding is ever stored or multiplied, and neither are the gaps that a stride leaves. */
#ifndef SHEAF_KERNELS_SIMD_STRETCHES_H
#define SHEAF_KERNELS_SIMD_STRETCHES_H

#include "kernels/simd/carve.h"
#include "kernels/windows.h"

/* The members are windows, which read pixels; or for an input's gradient pixels, which read
 * windows. */
typedef struct stretch {
    size_t first, count;
    tap_range taps; /* of the first member */
} stretch;

typedef struct stretch_list {
    size_t members, places;         /* along the axis */
    size_t member_step, place_step; /* from one member of a stretch to the next */
    ptrdiff_t tap_step;             /* from one tap of a member to the next, */
    size_t tap_distance;            /* and from what the one reads to what the other does */
    stretch *items;
    size_t count;
} stretch_list;

/* The windows in which one tap lies inside the image. */
static stretch windows_of_tap(const sheaf_window_axis *axis, size_t tap) {
    size_t offset = tap * axis->dilation, end = axis->padding + axis->size;
    size_t first = offset < axis->padding ? divide_up(axis->padding - offset, axis->stride) : 0;
    size_t after = offset < end ? least(divide_up(end - offset, axis->stride), axis->windows) : 0;
    if (first >= after)
        return (stretch){.taps = {tap, 1, 0}};
    return (stretch){first, after - first, {tap, 1, first * axis->stride + offset - axis->padding}};
}

/* The least range that has every tap which meets the image, or else the first tap. */
static tap_range taps_in_use(const sheaf_window_axis *axis) {
    size_t first = 0, end = axis->taps;
    while (end > 1 && !windows_of_tap(axis, end - 1).count)
        end--;
    while (first + 1 < end && !windows_of_tap(axis, first).count)
        first++;
    return (tap_range){first, end - first, 0};
}

/* The taps that meet a pixel, from the last, which is that of the first window. */
static tap_range taps_meeting(const sheaf_window_axis *axis, size_t tap_step, size_t pixel) {
    size_t at = pixel + axis->padding, last_start = (axis->windows - 1) * axis->stride;
    size_t first = at > last_start ? divide_up(at - last_start, axis->dilation) : 0;
    for (size_t end = least(axis->taps, at / axis->dilation + 1); end > first;) {
        size_t tap = end - 1, start = at - tap * axis->dilation, past = start % axis->stride;
        if (!past)
            return (tap_range){tap, (tap - first) / tap_step + 1, start / axis->stride};
        end -= least(end, divide_up(axis->stride - past, axis->dilation)); /* to the next window */
    }
    return (tap_range){0};
}

static size_t common_divisor(size_t a, size_t b) {
    while (b) {
        size_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* From one member to the next, each tap comes into use once and goes out of it once. */
static stretch_list carve_stretches(const sheaf_window_axis *axis, bool of_pixels, carver *from) {
    size_t shared = common_divisor(axis->stride, axis->dilation);
    stretch_list list = {axis->windows, axis->size, 1,
                         axis->stride,  1,          .tap_distance = axis->dilation};
    if (of_pixels)
        list = (stretch_list){axis->size,
                              axis->windows,
                              axis->stride,
                              1,
                              -(ptrdiff_t)(axis->stride / shared),
                              .tap_distance = axis->dilation / shared};
    size_t phases = least(list.member_step, list.members);
    list.items = carve(from, 2 * axis->taps + phases, sizeof(stretch));
    for (size_t phase = 0, done = 0; list.items && phase < phases; phase++) {
        stretch *last = NULL;
        for (size_t i = phase; i < list.members; i += list.member_step) {
            tap_range taps =
                of_pixels ? taps_meeting(axis, (size_t)-list.tap_step, i) : taps_inside(axis, i);
            if (last && taps.first == last->taps.first && taps.count == last->taps.count)
                last->count++;
            else
                *(last = &list.items[list.count++]) = (stretch){i, 1, taps};
            sheaf_pace(done++, 1);
        }
    }
    return list;
}

/* A stretch for each tap, so that they overlap. */
static stretch_list carve_stretches_by_tap(const sheaf_window_axis *axis, carver *from) {
    stretch_list list = {axis->windows,
                         axis->size,
                         1,
                         axis->stride,
                         1,
                         axis->dilation,
                         carve(from, axis->taps, sizeof(stretch)),
                         axis->taps};
    for (size_t tap = 0; list.items && tap < axis->taps; tap++)
        list.items[tap] = windows_of_tap(axis, tap);
    return list;
}

#define EACH_STRETCH(at, list)                                                                     \
    for (const stretch *(at) = (list).items; (at) < (list).items + (list).count; (at)++)

/* The number of a stretch's tap `index`. */
INLINE size_t tap_at(const stretch_list *list, const stretch *of, size_t index) {
    return (size_t)((ptrdiff_t)of->taps.first + (ptrdiff_t)index * list->tap_step);
}

#endif
