/* Equality and assignability: one walk, which is either exact or lenient. */
#include "values/type.h"

static bool matches(const sheaf_type *target, const sheaf_type *source, bool lenient);

static bool tensor_matches(const sheaf_type *target, sheaf_dtype dtype, size_t rank,
                           const int64_t *sizes, bool lenient) {
    if (target->tensor.dtype != dtype || target->tensor.rank != rank)
        return false;
    for (size_t i = 0; i < rank; i++) {
        int64_t wanted = target->tensor.sizes[i];
        if (wanted != sizes[i] && !(lenient && wanted == SHEAF_ANY_SIZE))
            return false;
    }
    return true;
}

static bool struct_matches(const sheaf_type *target, const sheaf_type *source, bool lenient) {
    size_t count = target->fields.count;
    if (count != source->fields.count || !(lenient ? sheaf_names_accept : sheaf_names_equal)(
                                             target->fields.names, source->fields.names, count))
        return false;
    sheaf_type *const *wanted = target->fields.types, *const *given = source->fields.types;
    for (size_t i = 0; i < count; i++) {
        /* Types that double, as <T,T> does, are compared once a level. */
        bool repeats = i && wanted[i] == wanted[i - 1] && given[i] == given[i - 1];
        if (!repeats && !matches(wanted[i], given[i], lenient))
            return false;
    }
    return true;
}

static bool matches(const sheaf_type *target, const sheaf_type *source, bool lenient) {
    if (target == source)
        return true;
    if (!target || !source || target->kind != source->kind || target->parts != source->parts)
        return false;
    switch (target->kind) {
    case SHEAF_TENSOR:
        return tensor_matches(target, source->tensor.dtype, source->tensor.rank,
                              source->tensor.sizes, lenient);
    case SHEAF_STRUCT:
        return struct_matches(target, source, lenient);
    case SHEAF_SEQUENCE:
        return matches(target->element, source->element, lenient);
    case SHEAF_FUNCTION:
        /* The source will be called with whatever the target's callers may pass. */
        return matches(source->function.parameter, target->function.parameter, lenient) &&
               matches(target->function.result, source->function.result, lenient);
    default:
        return (lenient ? sheaf_placement_accepts(target->federated.placement,
                                                  source->federated.placement)
                        : target->federated.placement == source->federated.placement) &&
               matches(target->federated.member, source->federated.member, lenient);
    }
}

bool sheaf_type_equal(const sheaf_type *a, const sheaf_type *b) {
    return matches(a, b, false);
}

bool sheaf_type_accepts(const sheaf_type *target, const sheaf_type *source) {
    return matches(target, source, true);
}

bool sheaf_type_accepts_tensor(const sheaf_type *target, sheaf_dtype dtype, size_t rank,
                               const int64_t *sizes) {
    return target->kind == SHEAF_TENSOR && tensor_matches(target, dtype, rank, sizes, true);
}

sheaf_status sheaf_type_expect(const sheaf_type *target, const sheaf_type *source) {
    if (sheaf_type_accepts(target, source))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "expected %s, found %s", sheaf_label(target).text,
                      sheaf_label(source).text);
}
