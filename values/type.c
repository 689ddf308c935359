/* Making types, and walking their leaves. */
#include "values/type.h"

#include <string.h>

#include "base/index.h"
#include "base/limits.h"
#include "values/path.h"

sheaf_status sheaf_check_extent(const char *what, size_t depth, size_t parts) {
    if (depth > SHEAF_MAX_DEPTH)
        return sheaf_fail(SHEAF_INVALID, "the %s is nested deeper than the limit of %d levels",
                          what, SHEAF_MAX_DEPTH);
    if (parts > SHEAF_MAX_TYPE_PARTS)
        return sheaf_fail(SHEAF_INVALID, "the %s is larger than the limit of %d parts", what,
                          SHEAF_MAX_TYPE_PARTS);
    return SHEAF_OK;
}

sheaf_status sheaf_shape_check(sheaf_dtype dtype, size_t rank, const int64_t *sizes,
                               int64_t least_size, size_t *count) {
    if ((unsigned)dtype >= SHEAF_DTYPE_COUNT)
        return sheaf_fail(SHEAF_INVALID, "%d is not a dtype", (int)dtype);
    if (rank > SHEAF_MAX_RANK)
        return sheaf_fail(SHEAF_INVALID, "a rank of %zu is above the limit of %d", rank,
                          SHEAF_MAX_RANK);
    /* Sizes of zero are skipped and not multiplied in, so no product of some of the sizes can
     * overflow. */
    uint64_t bytes = sheaf_dtypes[dtype].size, elements = 1;
    for (size_t i = 0; i < rank; i++) {
        if (sizes[i] < least_size)
            return sheaf_fail(SHEAF_INVALID, "a tensor cannot have the negative size %lld",
                              (long long)sizes[i]);
        if (sizes[i] > 0 &&
            (__builtin_mul_overflow(bytes, sizes[i], &bytes) || bytes > SHEAF_MAX_TENSOR_BYTES))
            return sheaf_fail(SHEAF_INVALID, "%s is larger than the limit of %llu bytes",
                              sheaf_tensor_label(dtype, rank, sizes).text, SHEAF_MAX_TENSOR_BYTES);
        elements *= (uint64_t)sizes[i];
    }
    *count = elements;
    return SHEAF_OK;
}

static void destroy_type(void *object) {
    sheaf_type *type = object;
    if (type->kind == SHEAF_STRUCT) {
        for (size_t i = 0; i < type->fields.count; i++)
            sheaf_release(type->fields.types[i]);
        sheaf_release(type->fields.names);
    } else if (type->kind == SHEAF_SEQUENCE) {
        sheaf_release(type->element);
    } else if (type->kind == SHEAF_FUNCTION) {
        sheaf_release(type->function.parameter);
        sheaf_release(type->function.result);
    } else if (type->kind == SHEAF_FEDERATED) {
        sheaf_release(type->federated.member);
    }
}

/* A type with no parts yet, followed by `extra` bytes. */
static sheaf_type *create_type(sheaf_kind kind, size_t extra) {
    sheaf_type *type = sheaf_object_create(sizeof *type + extra, destroy_type);
    if (!type)
        return NULL;
    type->kind = kind;
    type->hash = kind;
    type->holds = SHEAF_HOLDS(kind);
    type->depth = type->parts = 1;
    type->leaf_count = kind != SHEAF_STRUCT;
    return type;
}

/* Accounts for `part` in `whole`, and returns a new reference to it. */
static sheaf_type *adopt(sheaf_type *whole, const sheaf_type *part) {
    whole->hash = sheaf_hash_word(whole->hash, part->hash);
    whole->holds |= part->holds;
    whole->parts += part->parts;
    if (whole->depth <= part->depth)
        whole->depth = part->depth + 1;
    return sheaf_retain(part);
}

/* Takes `type`, and hands it over if it is within the limits. */
static sheaf_status finish_type(sheaf_type *type, sheaf_type **out) {
    sheaf_status status = sheaf_check_extent("type", type->depth, type->parts);
    if (status)
        sheaf_release(type);
    else
        *out = type;
    return status;
}

sheaf_status sheaf_type_tensor(sheaf_dtype dtype, size_t rank, const int64_t *sizes,
                               sheaf_type **out) {
    size_t count;
    SHEAF_TRY(sheaf_shape_check(dtype, rank, sizes, SHEAF_ANY_SIZE, &count));
    sheaf_type *type = create_type(SHEAF_TENSOR, rank * sizeof *sizes);
    if (!type)
        return sheaf_no_memory();
    if (rank)
        memcpy(type + 1, sizes, rank * sizeof *sizes);
    type->hash = sheaf_hash_bytes(dtype, sizes, rank * sizeof *sizes);
    type->tensor.dtype = dtype;
    type->tensor.rank = rank;
    type->tensor.sizes = (const int64_t *)(type + 1);
    *out = type;
    return SHEAF_OK;
}

sheaf_status sheaf_type_struct_with(size_t count, const sheaf_names *names,
                                    sheaf_type *const *fields, sheaf_type **out) {
    SHEAF_TRY(sheaf_check_extent("type", 1, count));
    sheaf_type *type = create_type(SHEAF_STRUCT, count * (sizeof *fields + sizeof(size_t)));
    if (!type)
        return sheaf_no_memory();
    type->fields.count = count;
    type->fields.names = sheaf_retain(names);
    type->fields.types = (sheaf_type **)(type + 1);
    type->fields.first_leaf = (size_t *)(type->fields.types + count);
    for (size_t i = 0; i < count; i++) {
        const char *name = sheaf_names_at(names, i);
        if (name)
            type->hash = sheaf_hash_bytes(type->hash, name, strlen(name));
        type->fields.types[i] = adopt(type, fields[i]);
        type->fields.first_leaf[i] = type->leaf_count;
        type->leaf_count += fields[i]->leaf_count;
    }
    return finish_type(type, out);
}

sheaf_status sheaf_type_struct(size_t count, const char *const *names, sheaf_type *const *fields,
                               sheaf_type **out) {
    SHEAF_SCOPED sheaf_names *shared = NULL;
    SHEAF_TRY(sheaf_names_create(count, names, &shared));
    return sheaf_type_struct_with(count, shared, fields, out);
}

sheaf_status sheaf_type_expect_plain(const sheaf_type *type, const char *role) {
    if (sheaf_type_is_plain(type))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "%s may hold neither placements nor functions, but is %s",
                      role, sheaf_label(type).text);
}

sheaf_status sheaf_type_sequence(const sheaf_type *element, sheaf_type **out) {
    SHEAF_TRY(sheaf_type_expect_plain(element, "a sequence's element"));
    sheaf_type *type = create_type(SHEAF_SEQUENCE, 0);
    if (!type)
        return sheaf_no_memory();
    type->element = adopt(type, element);
    return finish_type(type, out);
}

sheaf_status sheaf_type_function(const sheaf_type *parameter, const sheaf_type *result,
                                 sheaf_type **out) {
    sheaf_type *type = create_type(SHEAF_FUNCTION, 0);
    if (!type)
        return sheaf_no_memory();
    type->function.parameter = parameter ? adopt(type, parameter) : NULL;
    type->function.result = adopt(type, result);
    return finish_type(type, out);
}

sheaf_status sheaf_type_federated(const sheaf_type *member, sheaf_placement placement,
                                  sheaf_type **out) {
    if ((unsigned)placement > SHEAF_AT_ALL_CLIENTS)
        return sheaf_fail(SHEAF_INVALID, "%d is not a placement", (int)placement);
    SHEAF_TRY(sheaf_type_expect_plain(member, "a federated value's member"));
    sheaf_type *type = create_type(SHEAF_FEDERATED, 0);
    if (!type)
        return sheaf_no_memory();
    type->federated.member = adopt(type, member);
    type->federated.placement = placement;
    type->hash = sheaf_hash_word(type->hash, placement);
    return finish_type(type, out);
}

sheaf_kind sheaf_type_kind(const sheaf_type *type) {
    return type->kind;
}

sheaf_type *sheaf_type_parameter(const sheaf_type *type) {
    return type->kind == SHEAF_FUNCTION ? type->function.parameter : NULL;
}

sheaf_type *sheaf_type_result(const sheaf_type *type) {
    return type->kind == SHEAF_FUNCTION ? type->function.result : NULL;
}

size_t sheaf_type_count(const sheaf_type *type) {
    return type->kind == SHEAF_STRUCT ? type->fields.count : 0;
}

sheaf_type *sheaf_type_item(const sheaf_type *type, size_t index) {
    return index < sheaf_type_count(type) ? type->fields.types[index] : NULL;
}

const char *sheaf_type_name(const sheaf_type *type, size_t index) {
    return index < sheaf_type_count(type) ? sheaf_names_at(type->fields.names, index) : NULL;
}

sheaf_type *sheaf_type_element(const sheaf_type *type) {
    return type->kind == SHEAF_SEQUENCE ? type->element : NULL;
}

sheaf_dtype sheaf_type_dtype(const sheaf_type *tensor) {
    return tensor->tensor.dtype;
}

size_t sheaf_type_rank(const sheaf_type *tensor) {
    return tensor->tensor.rank;
}

const int64_t *sheaf_type_sizes(const sheaf_type *tensor) {
    return tensor->tensor.sizes;
}

sheaf_type *sheaf_type_member(const sheaf_type *federated) {
    return federated->federated.member;
}

sheaf_placement sheaf_type_placement(const sheaf_type *federated) {
    return federated->federated.placement;
}

void sheaf_type_leaves(const sheaf_type *type, sheaf_type **leaves) {
    if (type->kind != SHEAF_STRUCT) {
        *leaves = (sheaf_type *)type;
        return;
    }
    for (size_t i = 0; type->leaf_count && i < type->fields.count; i++)
        sheaf_type_leaves(type->fields.types[i], leaves + type->fields.first_leaf[i]);
}

static sheaf_status map_leaves(const sheaf_type *type, const sheaf_path *path, sheaf_type_map map,
                               void *state, sheaf_type **out) {
    if (type->kind != SHEAF_STRUCT)
        return sheaf_annotate_path(map(state, (sheaf_type *)type, out), path);
    if (!type->leaf_count) {
        *out = sheaf_retain(type);
        return SHEAF_OK;
    }
    SHEAF_SCOPED sheaf_list *mapped = sheaf_list_create(type->fields.count);
    if (!mapped)
        return sheaf_no_memory();
    sheaf_type **fields = (sheaf_type **)mapped->items;
    for (size_t i = 0; i < mapped->count; i++) {
        sheaf_path step = {path, sheaf_names_at(type->fields.names, i), i};
        SHEAF_TRY(map_leaves(type->fields.types[i], &step, map, state, &fields[i]));
    }
    return sheaf_type_struct_with(mapped->count, type->fields.names, fields, out);
}

sheaf_status sheaf_type_map_leaves(const sheaf_type *type, sheaf_type_map map, void *state,
                                   sheaf_type **out) {
    return map_leaves(type, NULL, map, state, out);
}
