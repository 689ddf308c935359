/* Selects and replaces the tensors that a job's lists of names refer to. */
#include "learning/algorithms/subset.h"

#include <string.h>

/* Each name is compared with each tensor's, so a list is bounded. */
enum {
    MOST_NAMES = 1024
};

static bool matches(const char *name, const char *field) {
    size_t length = strlen(name);
    return field && !strncmp(field, name, length) && (!field[length] || field[length] == '/');
}

static const char *field_name(const sheaf_type *type, size_t index) {
    return sheaf_names_at(type->fields.names, index);
}

static bool matches_any(const char *name, const sheaf_type *part) {
    for (size_t i = 0; part->kind == SHEAF_STRUCT && i < part->fields.count; i++)
        if (matches(name, field_name(part, i)))
            return true;
    return false;
}

static sheaf_status refuse_name(sheaf_json place, const char *name, const sheaf_type *trainable) {
    const char *example = trainable->kind == SHEAF_STRUCT && trainable->fields.count
                              ? field_name(trainable, trainable->fields.count - 1)
                              : NULL;
    if (!example)
        return sheaf_json_fail(place, "the model's weights have no names");
    return sheaf_json_fail(place,
                           "\"%s\" is neither a layer with weights nor a tensor; write a name "
                           "such as \"%.*s\"",
                           name, (int)strcspn(example, "/"), example);
}

sheaf_status sheaf_subset_check(sheaf_json list, const sheaf_type *weights) {
    size_t count = 0;
    if (!list.value)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_json_array(list, 1, MOST_NAMES, &count));
    for (size_t i = 0; i < count; i++) {
        const char *name = "";
        SHEAF_TRY(sheaf_json_string(sheaf_json_item(list, i), &name));
        if (!matches_any(name, weights->fields.types[0]) &&
            !matches_any(name, weights->fields.types[1]))
            return refuse_name(sheaf_json_item(list, i), name, weights->fields.types[0]);
    }
    return SHEAF_OK;
}

sheaf_status sheaf_subset_check_fitted(sheaf_json list, const sheaf_type *weights) {
    if (!list.value)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_subset_check(list, weights));
    for (size_t i = 0; i < json_array_size(list.value); i++)
        if (matches_any(json_string_value(json_array_get(list.value, i)), weights->fields.types[0]))
            return SHEAF_OK;
    return sheaf_json_fail(list, "none of these is trainable, so there is nothing to fit");
}

bool sheaf_subset_has(sheaf_subset subset, const char *field) {
    for (size_t list = 0; list < SHEAF_COUNT(subset.lists); list++)
        for (size_t i = 0; i < json_array_size(subset.lists[list]); i++)
            if (matches(json_string_value(json_array_get(subset.lists[list], i)), field))
                return !subset.inverted;
    return subset.inverted;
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
