/* Comparing types while building. A large one may be used at every step of a program, and its parts
 * may be shared many times over, so each pair of large types is compared once. */
#include "computations/scope.h"

enum {
    FEW_PARTS = 64
};

typedef struct comparison {
    const sheaf_type *target, *source;
    sheaf_fit fit;
} comparison;

static sheaf_fit compare_plainly(const sheaf_type *target, const sheaf_type *source) {
    if (sheaf_type_equal(target, source))
        return SHEAF_SAME_TYPE;
    return sheaf_type_accepts(target, source) ? SHEAF_NARROWER_TYPE : SHEAF_OTHER_TYPE;
}

static sheaf_fit compare_fields(sheaf_builder *builder, const sheaf_type *target,
                                const sheaf_type *source) {
    size_t count = target->fields.count;
    const sheaf_names *wanted = target->fields.names, *given = source->fields.names;
    if (count != source->fields.count || !sheaf_names_accept(wanted, given, count))
        return SHEAF_OTHER_TYPE;
    sheaf_fit fit = sheaf_names_equal(wanted, given, count) ? SHEAF_SAME_TYPE : SHEAF_NARROWER_TYPE;
    for (size_t i = 0; fit && i < count; i++) {
        sheaf_fit own =
            sheaf_builder_fit(builder, target->fields.types[i], source->fields.types[i]);
        fit = own < fit ? own : fit;
    }
    return fit;
}

static bool is_of_pair(const void *item, const void *key) {
    const comparison *a = item, *b = key;
    return a->target == b->target && a->source == b->source;
}

/* Holding the types keeps others from getting their addresses. */
static void remember(sheaf_builder *builder, uint64_t hash, comparison found) {
    comparison *kept = sheaf_builder_allocate(builder, 1, sizeof *kept);
    if (!kept || !sheaf_builder_hold(builder, found.target) ||
        !sheaf_builder_hold(builder, found.source))
        return;
    *kept = found;
    sheaf_builder_check(builder, sheaf_index_add(&builder->comparisons, hash, kept));
}

sheaf_fit sheaf_builder_fit(sheaf_builder *builder, const sheaf_type *target,
                            const sheaf_type *source) {
    if (target == source || target->parts <= FEW_PARTS || target->kind != source->kind)
        return compare_plainly(target, source);
    comparison pair = {.target = target, .source = source};
    uint64_t hash = sheaf_hash_word(sheaf_hash_word(0, (uintptr_t)target), (uintptr_t)source);
    const comparison *known = sheaf_index_find(&builder->comparisons, hash, is_of_pair, &pair);
    if (known)
        return known->fit;
    bool is_struct = target->kind == SHEAF_STRUCT;
    if (!sheaf_builder_spend_on_parts(builder, is_struct ? target->fields.count : target->parts))
        return SHEAF_OTHER_TYPE;
    pair.fit =
        is_struct ? compare_fields(builder, target, source) : compare_plainly(target, source);
    remember(builder, hash, pair);
    return pair.fit;
}
