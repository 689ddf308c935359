/* Checks the strides, padding and dilations of a convolution or a pooling, and counts its windows.
 */
#include "computations/ops/image_windows.h"

sheaf_status sheaf_check_images(const sheaf_operand *images) {
    return images->rank == IMAGE_RANK
               ? SHEAF_OK
               : sheaf_unexpected("images [n, height, width, channels]", images);
}

sheaf_status sheaf_check_option(const sheaf_operand *list, const char *name, int64_t count,
                                int64_t least) {
    if (list->rank != 1 || list->sizes[0] != count || !list->elements ||
        !sheaf_dtype_in(list->dtype, SHEAF_INTEGERS))
        return sheaf_fail(SHEAF_INVALID,
                          "expected %" PRId64 " literal integers as the %s, found %s", count, name,
                          sheaf_operand_label(list).text);
    for (size_t i = 0; i < (size_t)count; i++)
        if (integer_at(list, i) < least || integer_at(list, i) > INT32_MAX)
            return sheaf_fail(SHEAF_INVALID, "%s in the %s is outside [%" PRId64 ", %d]",
                              sheaf_integer_label(integer_at(list, i)).text, name, least,
                              INT32_MAX);
    return SHEAF_OK;
}

static wide_integer dilation_of(const sheaf_window_options *options, size_t axis) {
    return options->dilations ? integer_at(options->dilations, axis) : 1;
}

static wide_integer span_of(const sheaf_window_options *options, size_t axis) {
    return (options->taps[axis] - 1) * dilation_of(options, axis) + 1;
}

static wide_integer padding_of(const sheaf_window_options *options, size_t axis) {
    return integer_at(options->padding, 2 * axis) + integer_at(options->padding, 2 * axis + 1);
}

/* Zero or less if not even one fits. Axis 0 is the height. */
static wide_integer windows_along(const sheaf_window_options *options, size_t axis, int64_t size) {
    wide_integer stride = integer_at(options->strides, axis);
    return (size + padding_of(options, axis) - span_of(options, axis) + stride) / stride;
}

static sheaf_status check_options(const sheaf_window_options *options, int64_t least_padding) {
    SHEAF_TRY(sheaf_check_option(options->strides, "strides", 2, 1));
    SHEAF_TRY(sheaf_check_option(options->padding, "padding", 4, least_padding));
    return options->dilations ? sheaf_check_option(options->dilations, "dilations", 2, 1)
                              : SHEAF_OK;
}

sheaf_status sheaf_count_windows(const sheaf_window_options *options, sheaf_operand *images) {
    SHEAF_TRY(check_options(options, 0));
    sheaf_operand counted = *images;
    counted.rank = HEIGHT;
    for (size_t axis = 0; axis < 2; axis++) {
        int64_t size = images->sizes[HEIGHT + axis], taps = options->taps[axis];
        bool known = size != SHEAF_ANY_SIZE && taps != SHEAF_ANY_SIZE;
        wide_integer windows = known ? windows_along(options, axis, size) : SHEAF_ANY_SIZE;
        if (known && (windows < 1 || taps < 1))
            return sheaf_fail(SHEAF_INVALID, "a window of %" PRId64 " does not fit the %s of %s",
                              taps, axis ? "width" : "height", sheaf_operand_label(images).text);
        SHEAF_TRY(sheaf_append_size(&counted, windows));
    }
    counted.rank = IMAGE_RANK;
    *images = counted;
    return SHEAF_OK;
}

sheaf_status sheaf_count_pixels(const sheaf_window_options *options, sheaf_operand *windows) {
    SHEAF_TRY(check_options(options, -INT32_MAX));
    sheaf_operand counted = *windows;
    counted.rank = HEIGHT;
    for (size_t axis = 0; axis < 2; axis++) {
        wide_integer stride = integer_at(options->strides, axis);
        if (integer_at(options->padding, 2 * axis) < 0 ||
            integer_at(options->padding, 2 * axis + 1) <= -stride)
            return sheaf_fail(SHEAF_INVALID, "the padding may be negative only at the end of an "
                                             "axis, and by less than its stride");
        int64_t count = windows->sizes[HEIGHT + axis], taps = options->taps[axis];
        bool known = count != SHEAF_ANY_SIZE && taps != SHEAF_ANY_SIZE;
        wide_integer size =
            (count - 1) * stride + span_of(options, axis) - padding_of(options, axis);
        if (known && (size < 1 || count < 1 || taps < 1))
            return sheaf_fail(SHEAF_INVALID,
                              "a window of %" PRId64
                              " and the padding leave nothing of the %s of %s",
                              taps, axis ? "width" : "height", sheaf_operand_label(windows).text);
        SHEAF_TRY(sheaf_append_size(&counted, known ? size : SHEAF_ANY_SIZE));
    }
    counted.rank = IMAGE_RANK;
    *windows = counted;
    return SHEAF_OK;
}

static sheaf_window_axis window_axis_of(const sheaf_window_options *options, size_t axis,
                                        int64_t size) {
    return (sheaf_window_axis){.size = (size_t)size,
                               .windows = (size_t)windows_along(options, axis, size),
                               .taps = (size_t)options->taps[axis],
                               .stride = (size_t)integer_at(options->strides, axis),
                               .dilation = (size_t)dilation_of(options, axis),
                               .padding = (size_t)integer_at(options->padding, 2 * axis)};
}

sheaf_windows sheaf_windows_of(const sheaf_window_options *options, const sheaf_operand *images,
                               int64_t filters) {
    return (sheaf_windows){.dtype = images->dtype,
                           .images = (size_t)images->sizes[IMAGE],
                           .down = window_axis_of(options, 0, images->sizes[HEIGHT]),
                           .across = window_axis_of(options, 1, images->sizes[WIDTH]),
                           .channels = (size_t)images->sizes[CHANNEL],
                           .filters = (size_t)filters,
                           .groups = 1};
}
