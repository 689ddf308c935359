/* Selects and replaces the tensors that a job's lists of names refer to. */
#include "learning/algorithms/subset.h"

#include "learning/models/patterns.h"

static const char *field_name(const sheaf_type *type, size_t index) {
    return sheaf_names_at(type->fields.names, index);
}

static size_t count_fields(const sheaf_type *part) {
    return part->kind == SHEAF_STRUCT ? part->fields.count : 0;
}

static bool matches_any(const char *pattern, const sheaf_type *part) {
    for (size_t i = 0; i < count_fields(part); i++)
        if (sheaf_pattern_matches(pattern, field_name(part, i)))
            return true;
    return false;
}

static bool chooses_any(sheaf_json list, const sheaf_type *part) {
    for (size_t i = 0; i < count_fields(part); i++)
        if (sheaf_patterns_choose(list.value, field_name(part, i)))
            return true;
    return false;
}

sheaf_status sheaf_subset_check(sheaf_json list, const sheaf_type *weights) {
    if (!list.value)
        return SHEAF_OK;
    const sheaf_type *trainable = weights->fields.types[0], *others = weights->fields.types[1];
    size_t count = count_fields(trainable);
    SHEAF_TRY(sheaf_patterns_read(list, 1));
    for (size_t i = 0; i < json_array_size(list.value); i++) {
        const char *pattern = json_string_value(json_array_get(list.value, i));
        if (!matches_any(pattern, trainable) && !matches_any(pattern, others))
            return sheaf_pattern_refuse(sheaf_json_item(list, i),
                                        count ? field_name(trainable, count - 1) : NULL);
    }
    bool chooses = chooses_any(list, trainable) || chooses_any(list, others);
    return chooses ? SHEAF_OK : sheaf_pattern_refuse_list(list);
}

sheaf_status sheaf_subset_check_fitted(sheaf_json list, const sheaf_type *weights) {
    SHEAF_TRY(sheaf_subset_check(list, weights));
    if (!list.value || chooses_any(list, weights->fields.types[0]))
        return SHEAF_OK;
    return sheaf_json_fail(list, "none of these is trainable, so there is nothing to fit");
}

bool sheaf_subset_has(sheaf_subset subset, const char *field) {
    return subset.inverted != (sheaf_patterns_choose(subset.lists[0], field) ||
                               sheaf_patterns_choose(subset.lists[1], field));
}

bool sheaf_subset_has_leaf(sheaf_subset subset, const sheaf_type *type, size_t leaf) {
    if (type->kind != SHEAF_STRUCT)
        return subset.inverted;
    size_t field = 0;
    for (size_t end = type->fields.count; end - field > 1;) {
        size_t middle = field + (end - field) / 2;
        if (type->fields.first_leaf[middle] <= leaf)
            field = middle;
        else
            end = middle;
    }
    return sheaf_subset_has(subset, field_name(type, field));
}

/* Whether the subset is all or nothing of `whole`, as `inverted` says. */
static bool is_trivial(sheaf_subset subset, const sheaf_node *whole) {
    return !whole || whole->type->kind != SHEAF_STRUCT || (!subset.lists[0] && !subset.lists[1]);
}

sheaf_node *sheaf_build_subset(sheaf_builder *builder, sheaf_subset subset, sheaf_node *whole) {
    if (is_trivial(subset, whole))
        return subset.inverted ? whole : sheaf_build_nothing(builder);
    size_t total = whole->type->fields.count, count = 0;
    const char **names = sheaf_builder_allocate(builder, total, sizeof *names);
    sheaf_node **fields = sheaf_builder_allocate(builder, total, sizeof *fields);
    for (size_t i = 0; names && fields && i < total; i++) {
        names[count] = field_name(whole->type, i);
        if (sheaf_subset_has(subset, names[count]))
            fields[count++] = sheaf_build_item(builder, whole, i);
    }
    return sheaf_build_struct(builder, count, names, fields);
}

sheaf_node *sheaf_build_replaced(sheaf_builder *builder, sheaf_subset subset, sheaf_node *whole,
                                 sheaf_node *part) {
    if (is_trivial(subset, whole))
        return subset.inverted ? part : whole;
    size_t count = whole->type->fields.count;
    sheaf_node **fields = sheaf_builder_allocate(builder, count, sizeof *fields);
    for (size_t i = 0, used = 0; fields && i < count; i++)
        fields[i] = sheaf_subset_has(subset, field_name(whole->type, i))
                        ? sheaf_build_item(builder, part, used++)
                        : sheaf_build_item(builder, whole, i);
    return sheaf_build_struct_with(builder, count, whole->type->fields.names, fields);
}
