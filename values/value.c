/* Federated values and functions, and what all kinds of value have in common. */
#include "values/value.h"

#include <string.h>

#include "base/limits.h"
#include "values/sequence.h"

static void destroy_value(void *object) {
    sheaf_value *value = object;
    if (value->kind == SHEAF_FEDERATED) {
        sheaf_release(value->federated.members);
    } else {
        sheaf_release(value->function.type);
        sheaf_release(value->function.state);
    }
}

static sheaf_value *create_value(sheaf_kind kind) {
    sheaf_value *value = sheaf_object_create_raw(sizeof *value, destroy_value);
    if (value)
        *value = (sheaf_value){.kind = kind, .holds = SHEAF_HOLDS(kind), .depth = 1};
    return value;
}

sheaf_status sheaf_federated_of(sheaf_placement placement, const sheaf_value *members,
                                sheaf_value **out) {
    size_t count = sheaf_value_count(members);
    if ((unsigned)placement > SHEAF_AT_ALL_CLIENTS)
        return sheaf_fail(SHEAF_INVALID, "%d is not a placement", (int)placement);
    if (placement != SHEAF_AT_CLIENTS && count != 1)
        return sheaf_fail(SHEAF_INVALID, "a value %s has one member, not %zu",
                          placement == SHEAF_AT_SERVER ? "at the server" : "equal at all clients",
                          count);
    if (count > SHEAF_MAX_CLIENTS)
        return sheaf_fail(SHEAF_INVALID, "%zu clients are more than the limit of %d", count,
                          SHEAF_MAX_CLIENTS);
    sheaf_value *value = create_value(SHEAF_FEDERATED);
    if (!value)
        return sheaf_no_memory();
    /* That the members are kept in a list does not make this a value that holds a sequence. */
    value->holds |=
        (members->holds & ~SHEAF_HOLDS(SHEAF_SEQUENCE)) | members->sequence.element->holds;
    value->depth = members->depth;
    value->federated.placement = placement;
    value->federated.members = sheaf_retain(members);
    *out = value;
    return SHEAF_OK;
}

sheaf_status sheaf_value_federated(const sheaf_type *member, sheaf_placement placement,
                                   size_t count, sheaf_value *const *members, sheaf_value **out) {
    SHEAF_TRY(sheaf_type_expect_plain(member, "a federated value's member"));
    SHEAF_SCOPED sheaf_value *list = NULL;
    SHEAF_TRY(sheaf_value_sequence(member, count, members, &list));
    return sheaf_federated_of(placement, list, out);
}

sheaf_status sheaf_function_create(const sheaf_type *type, const sheaf_function_class *methods,
                                   const void *state, sheaf_value **out) {
    sheaf_value *value = create_value(SHEAF_FUNCTION);
    if (!value)
        return sheaf_no_memory();
    value->function.type = sheaf_retain(type);
    value->function.methods = methods;
    value->function.state = sheaf_retain(state);
    *out = value;
    return SHEAF_OK;
}

sheaf_kind sheaf_value_kind(const sheaf_value *value) {
    return value->kind;
}

size_t sheaf_value_count(const sheaf_value *value) {
    return sheaf_items_of(value).count;
}

sheaf_value *sheaf_value_item(const sheaf_value *value, size_t index) {
    sheaf_items items = sheaf_items_of(value);
    return index < items.count ? items.values[index] : NULL;
}

static bool same_strings(const sheaf_string *a, const sheaf_string *b, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (a[i].size != b[i].size || (a[i].size && memcmp(a[i].bytes, b[i].bytes, a[i].size) != 0))
            return false;
    return true;
}

static bool same_tensor(const sheaf_value *a, const sheaf_value *b) {
    if (a->tensor.dtype != b->tensor.dtype || a->tensor.rank != b->tensor.rank ||
        memcmp(a->tensor.sizes, b->tensor.sizes, a->tensor.rank * sizeof(int64_t)) != 0)
        return false;
    if (a->tensor.dtype == SHEAF_STR)
        return same_strings(a->tensor.elements, b->tensor.elements, a->tensor.count);
    return !a->tensor.count ||
           !memcmp(a->tensor.elements, b->tensor.elements, sheaf_tensor_bytes(a));
}

static bool same_items(sheaf_items a, sheaf_items b) {
    if (a.count != b.count)
        return false;
    for (size_t i = 0; i < a.count; i++)
        if (!sheaf_value_equal(a.values[i], b.values[i]))
            return false;
    return true;
}

bool sheaf_value_equal(const sheaf_value *a, const sheaf_value *b) {
    if (a == b)
        return true;
    if (a->kind != b->kind)
        return false;
    switch (a->kind) {
    case SHEAF_TENSOR:
        return same_tensor(a, b);
    case SHEAF_STRUCT:
        return same_items(sheaf_items_of(a), sheaf_items_of(b)) &&
               sheaf_names_equal(a->fields.names, b->fields.names, a->fields.count);
    case SHEAF_SEQUENCE:
        return sheaf_sequence_is_list(a) && sheaf_sequence_is_list(b) &&
               same_items(sheaf_items_of(a), sheaf_items_of(b));
    case SHEAF_FEDERATED:
        return a->federated.placement == b->federated.placement &&
               same_items(sheaf_items_of(a), sheaf_items_of(b));
    case SHEAF_DATA:
        return !strcmp(a->data.uri, b->data.uri) && sheaf_type_equal(a->data.type, b->data.type);
    default:
        return false;
    }
}

static uint64_t content_bytes(const sheaf_value *tensor) {
    if (tensor->tensor.dtype != SHEAF_STR)
        return sheaf_tensor_bytes(tensor);
    const sheaf_string *strings = tensor->tensor.elements;
    uint64_t bytes = 0;
    for (size_t i = 0; i < tensor->tensor.count; i++)
        bytes += strings[i].size;
    return bytes;
}

uint64_t sheaf_value_bytes(const sheaf_value *value) {
    if (value->kind == SHEAF_TENSOR)
        return content_bytes(value);
    sheaf_items items = sheaf_items_of(value);
    uint64_t bytes = 0;
    for (size_t i = 0; i < items.count; i++)
        bytes += sheaf_value_bytes(items.values[i]);
    return bytes;
}
