/* Structs, and the three things that executors do with them: flatten, pack and map. */
#include <string.h>

#include "values/path.h"
#include "values/value.h"

void sheaf_values_clear(sheaf_value **values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        sheaf_release(values[i]);
        values[i] = NULL;
    }
}

static void destroy_struct(void *object) {
    sheaf_value *value = object;
    sheaf_values_clear(value->fields.values, value->fields.count);
    sheaf_release(value->fields.names);
}

sheaf_status sheaf_struct_begin(size_t count, const sheaf_names *names, sheaf_value **out) {
    SHEAF_TRY(sheaf_check_extent("value", 1, count));
    sheaf_value *value =
        sheaf_object_create(sizeof *value + count * sizeof(sheaf_value *), destroy_struct);
    if (!value)
        return sheaf_no_memory();
    value->kind = SHEAF_STRUCT;
    value->fields.count = count;
    value->fields.names = sheaf_retain(names);
    value->fields.values = (sheaf_value **)(value + 1);
    *out = value;
    return SHEAF_OK;
}

static sheaf_status measure(sheaf_value *value) {
    unsigned holds = SHEAF_HOLDS(SHEAF_STRUCT);
    size_t deepest = 0, leaf_count = 0, parts = 1;
    for (size_t i = 0; i < value->fields.count; i++) {
        const sheaf_value *field = value->fields.values[i];
        holds |= field->holds;
        deepest = field->depth > deepest ? field->depth : deepest;
        leaf_count += sheaf_value_leaf_count(field);
        parts += field->kind == SHEAF_STRUCT ? field->fields.parts : 1;
    }
    value->holds = (unsigned short)holds;
    value->depth = (unsigned short)(deepest + 1);
    value->fields.leaf_count = leaf_count;
    value->fields.parts = parts;
    return sheaf_check_extent("value", value->depth, parts);
}

sheaf_status sheaf_struct_finish(sheaf_value *begun, sheaf_status status, sheaf_value **out) {
    return sheaf_value_finish(begun, status ? status : measure(begun), out);
}

sheaf_status sheaf_value_struct_with(size_t count, const sheaf_names *names,
                                     sheaf_value *const *fields, sheaf_value **out) {
    sheaf_value *value;
    SHEAF_TRY(sheaf_struct_begin(count, names, &value));
    for (size_t i = 0; i < count; i++)
        value->fields.values[i] = sheaf_retain(fields[i]);
    return sheaf_struct_finish(value, SHEAF_OK, out);
}

sheaf_status sheaf_value_struct(size_t count, const char *const *names, sheaf_value *const *fields,
                                sheaf_value **out) {
    SHEAF_SCOPED sheaf_names *shared = NULL;
    SHEAF_TRY(sheaf_names_create(count, names, &shared));
    return sheaf_value_struct_with(count, shared, fields, out);
}

sheaf_value *sheaf_value_field(const sheaf_value *value, const char *name) {
    size_t index;
    bool found = value->kind == SHEAF_STRUCT &&
                 sheaf_names_find(value->fields.names, name, strlen(name), &index);
    return found ? value->fields.values[index] : NULL;
}

const char *sheaf_value_name(const sheaf_value *value, size_t index) {
    return value->kind == SHEAF_STRUCT ? sheaf_names_at(value->fields.names, index) : NULL;
}

size_t sheaf_value_leaf_count(const sheaf_value *value) {
    return value->kind == SHEAF_STRUCT ? value->fields.leaf_count : 1;
}

void sheaf_value_leaves(const sheaf_value *value, sheaf_value **leaves) {
    if (value->kind != SHEAF_STRUCT) {
        *leaves = (sheaf_value *)value;
        return;
    }
    for (size_t i = 0; value->fields.leaf_count && i < value->fields.count; i++) {
        sheaf_value_leaves(value->fields.values[i], leaves);
        leaves += sheaf_value_leaf_count(value->fields.values[i]);
    }
}

sheaf_status sheaf_value_flatten(const sheaf_value *value, sheaf_value **out) {
    sheaf_value *flat;
    SHEAF_TRY(sheaf_struct_begin(sheaf_value_leaf_count(value), NULL, &flat));
    sheaf_value_share_leaves(value, flat->fields.values);
    return sheaf_struct_finish(flat, SHEAF_OK, out);
}

static sheaf_status pack(const sheaf_type *type, sheaf_value *const *leaves, size_t first,
                         sheaf_value **out) {
    if (type->kind != SHEAF_STRUCT) {
        *out = sheaf_retain(leaves[first]);
        return SHEAF_OK;
    }
    sheaf_value *value;
    SHEAF_TRY(sheaf_struct_begin(type->fields.count, type->fields.names, &value));
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; !status && i < type->fields.count; i++)
        status = pack(type->fields.types[i], leaves, first + type->fields.first_leaf[i],
                      &value->fields.values[i]);
    return sheaf_struct_finish(value, status, out);
}

sheaf_status sheaf_value_pack(const sheaf_type *type, size_t count, sheaf_value *const *leaves,
                              sheaf_value **out) {
    if (count != type->leaf_count)
        return sheaf_fail(SHEAF_INVALID, "too %s leaves to pack as %s: expected %zu, found %zu",
                          count < type->leaf_count ? "few" : "many", sheaf_label(type).text,
                          type->leaf_count, count);
    return pack(type, leaves, 0, out);
}

static sheaf_status map_leaves(const sheaf_value *value, const sheaf_path *path, sheaf_leaf_map map,
                               void *state, sheaf_value **out) {
    if (value->kind != SHEAF_STRUCT)
        return sheaf_annotate_path(map(state, (sheaf_value *)value, out), path);
    sheaf_value *mapped;
    SHEAF_TRY(sheaf_struct_begin(value->fields.count, value->fields.names, &mapped));
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; !status && i < value->fields.count; i++) {
        sheaf_path step = {path, sheaf_names_at(value->fields.names, i), i};
        status = map_leaves(value->fields.values[i], &step, map, state, &mapped->fields.values[i]);
    }
    return sheaf_struct_finish(mapped, status, out);
}

sheaf_status sheaf_value_map_leaves(const sheaf_value *value, sheaf_leaf_map map, void *user_data,
                                    sheaf_value **out) {
    return map_leaves(value, NULL, map, user_data, out);
}
