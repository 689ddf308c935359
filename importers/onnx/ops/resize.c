/* Resize, one axis at a time: each new element is a weighted sum of a few old ones, whose places
 * and weights are worked out here. */
#include <math.h>

#include "base/limits.h"
#include "importers/onnx/call.h"

enum {
    NEAREST,
    LINEAR,
    CUBIC
};
enum {
    HALF_PIXEL,
    SYMMETRIC,
    PYTORCH,
    ALIGN_CORNERS,
    ASYMMETRIC,
    CROP
};
enum {
    PREFER_FLOOR,
    PREFER_CEIL,
    FLOOR,
    CEIL
};
enum {
    STRETCH,
    NOT_LARGER,
    NOT_SMALLER
};

typedef struct method {
    size_t mode, coordinates, rounding;
    bool antialiases, excludes_outside;
    double cubic;
} method;

typedef struct resized_axis {
    size_t axis;
    double from, to, scale; /* `from` is 0 for an axis that stays as it is */
    double start, end;      /* of the region, as fractions */
} resized_axis;

/* Where new element `i` lies among the old ones. */
static double source_of(const method *how, const resized_axis *axis, double i) {
    double exact = axis->scale * axis->from, last = axis->from - 1;
    double centered = (i + 0.5) / axis->scale - 0.5;
    switch (how->coordinates) {
    case SYMMETRIC:
        return axis->from / 2 * (1 - axis->to / exact) + centered;
    case PYTORCH:
        return axis->to > 1 ? centered : 0;
    case ALIGN_CORNERS:
        return axis->to > 1 ? i * last / (exact - 1) : 0;
    case ASYMMETRIC:
        return i / axis->scale;
    case CROP:
        return axis->to > 1
                   ? axis->start * last + i * (axis->end - axis->start) * last / (exact - 1)
                   : (axis->start + axis->end) * last / 2;
    default:
        return centered;
    }
}

static double nearest(const method *how, double place) {
    double whole = round(place);
    place = fabs(place - whole) < 1e-9 ? whole : place;
    return how->rounding == PREFER_FLOOR  ? ceil(place - 0.5)
           : how->rounding == PREFER_CEIL ? floor(place + 0.5)
           : how->rounding == FLOOR       ? floor(place)
                                          : ceil(place);
}

static double weight_at(const method *how, double distance) {
    double d = fabs(distance), a = how->cubic;
    if (how->mode != CUBIC)
        return how->mode == NEAREST ? 1 : fmax(1 - d, 0);
    return d <= 1  ? ((a + 2) * d - (a + 3)) * d * d + 1
           : d < 2 ? a * (((d - 5) * d + 8) * d - 4)
                   : 0;
}

/* Antialiasing widens the filter by this divisor. */
static double sharpness_of(const method *how, const resized_axis *axis) {
    return how->antialiases ? fmin(axis->scale, 1) : 1;
}

static void fill_taps(const method *how, const resized_axis *axis, double place, size_t taps,
                      int64_t *places, double *weights) {
    double first = taps == 1 ? nearest(how, place) : floor(place) + 1 - (double)taps / 2, total = 0;
    for (size_t tap = 0; tap < taps; tap++) {
        double own = first + (double)tap, inside = fmin(fmax(own, 0), axis->from - 1);
        places[tap] = (int64_t)inside;
        total += weights[tap] = how->excludes_outside && own != inside
                                    ? 0
                                    : weight_at(how, (own - place) * sharpness_of(how, axis));
    }
    for (size_t tap = 0; total != 0 && tap < taps; tap++)
        weights[tap] /= total;
}

static sheaf_node *resize_axis(sheaf_lowering *call, const method *how, const resized_axis *axis,
                               sheaf_node *x) {
    double width = how->mode == NEAREST ? 1 : 2 * ceil((double)how->mode / sharpness_of(how, axis));
    if (!(axis->to >= 1 && axis->to * width <= SHEAF_MAX_NODES))
        return SHEAF_REFUSE(call->builder, "an axis cannot be resized to %g elements", axis->to);
    size_t count = (size_t)axis->to, taps = (size_t)width, later = rank_of(x) - 1 - axis->axis;
    SHEAF_SCOPED_MEMORY int64_t *places = sheaf_allocate(count * taps, sizeof *places);
    SHEAF_SCOPED_MEMORY double *weights = sheaf_allocate(count * taps, sizeof *weights);
    SHEAF_SCOPED_MEMORY bool *inside = sheaf_allocate(count, sizeof *inside);
    if (!places || !weights || !inside)
        return sheaf_builder_fail(call->builder, sheaf_no_memory());
    sheaf_builder_spend(call->builder, count * taps / 8);
    for (size_t i = 0; i < count; i++) {
        double place = source_of(how, axis, (double)i);
        inside[i] = place >= 0 && place <= axis->from - 1;
        fill_taps(how, axis, place, taps, places + i * taps, weights + i * taps);
    }
    int64_t sizes[] = {(int64_t)count, (int64_t)taps};
    x = APPLY(call, "gather", x,
              sheaf_onnx_literal(call, SHEAF_INT64, taps > 1 ? 2 : 1, sizes, places),
              number(call, (int64_t)axis->axis));
    if (taps > 1) {
        sheaf_node *factors =
            cast(call, sheaf_onnx_literal(call, SHEAF_FLOAT64, 2, sizes, weights), dtype_of(x));
        x = MATH(call, "x, factors, axis: sum(x * factors, axis)", x,
                 sheaf_lower_extend_rank(call, factors, later), axis->axis + 1);
    }
    if (how->coordinates != CROP)
        return x;
    return APPLY(call, "where",
                 sheaf_lower_extend_rank(
                     call, sheaf_onnx_literal(call, SHEAF_BOOL, 1, sizes, inside), later),
                 x, scalar_like(call, sheaf_onnx_real(call, "extrapolation_value", 0), x));
}

static method read_method(sheaf_lowering *call) {
    method how = {
        CHOICE(call, "mode", "nearest", "linear", "cubic"),
        CHOICE(call, "coordinate_transformation_mode", "half_pixel", "half_pixel_symmetric",
               "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"),
        CHOICE(call, "nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        sheaf_onnx_integer(call, "antialias", 0),
        sheaf_onnx_integer(call, "exclude_outside", 0),
        sheaf_onnx_real(call, "cubic_coeff_a", -0.75)};
    if (opset_of(call) < 11)
        return (method){how.mode, ASYMMETRIC, .rounding = FLOOR};
    return how;
}

/* `target` is the input `sizes`, or else `scales`. */
static resized_axis read_axis(sheaf_lowering *call, const method *how, sheaf_node *target,
                              onnx_list axes, size_t i) {
    sheaf_node *x = call->in[0];
    resized_axis axis = {.axis = (size_t)axes.items[i], .scale = 1, .end = 1};
    bool has_sizes = target == call->in[3];
    onnx_size size = has_sizes ? sheaf_onnx_size_at(call, target, i) : fixed_size(0);
    if (how->coordinates == CROP && call->in[1]) {
        axis.start = sheaf_onnx_constant(call, call->in[1], i, "roi");
        axis.end = sheaf_onnx_constant(call, call->in[1], axes.count + i, "roi");
    }
    if (!has_sizes)
        axis.scale = sheaf_onnx_constant(call, target, i, "scale");
    bool is_whole = axis.start == 0 && axis.end == 1;
    if (is_whole &&
        (has_sizes
             ? size.symbols && is_same_size(size, sheaf_onnx_shape_of(call, x).sizes[axis.axis])
             : axis.scale == 1))
        return axis;
    if (size.factor < 0 || size.symbols)
        SHEAF_UNSUPPORTED(call->builder, "Resize to a size that is not fixed");
    axis.from = (double)sheaf_onnx_static_size(call, x, axis.axis);
    if (axis.from == 0)
        SHEAF_REFUSE(call->builder, "an empty axis cannot be resized");
    axis.to = has_sizes ? (double)size.factor : floor(axis.from * axis.scale);
    axis.scale = has_sizes ? axis.to / axis.from : axis.scale;
    return axis;
}

static sheaf_node *lower_resize(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    sheaf_node *target =
        sheaf_static_count(call->in[3]) ? call->in[3] : call->in[opset_of(call) < 11 ? 1 : 2];
    method how = read_method(call);
    onnx_list axes = sheaf_onnx_axes(call, ONNX_NO_INPUT, rank_of(x));
    size_t policy =
        CHOICE(call, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller");
    if (!target || sheaf_static_count(target) != (int64_t)axes.count)
        return SHEAF_REFUSE(call->builder, "it needs %zu scales or sizes", axes.count);
    if (how.mode != NEAREST && !is_in(x, SHEAF_FLOATS))
        return SHEAF_UNSUPPORTED(call->builder, "Resize that interpolates integers");
    resized_axis all[SHEAF_MAX_RANK];
    double common = NAN;
    for (size_t i = 0; i < axes.count; i++) {
        all[i] = read_axis(call, &how, target, axes, i);
        common = (policy == NOT_LARGER ? fmin : fmax)(common, all[i].scale);
    }
    onnx_layout layout = sheaf_onnx_layout_of(x);
    x = sheaf_onnx_stored(call, x, &layout);
    for (resized_axis *axis = all; axis < all + axes.count && !has_failed(call); axis++) {
        if (policy != STRETCH && target == call->in[3]) {
            axis->scale = common;
            axis->to = floor(common * axis->from + 0.5);
        }
        axis->axis = (size_t)layout.order[axis->axis];
        if (axis->from > 0 && (axis->scale != 1 || axis->start != 0 || axis->end != 1))
            x = resize_axis(call, &how, axis, x);
    }
    return sheaf_onnx_restored(call, x, &layout);
}

const onnx_op sheaf_onnx_resize_ops[] = {
    {"Resize", 1, 4, lower_resize,
     .attributes = "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
                   "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
    {0},
};
