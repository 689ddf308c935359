/* The inside of a type. */
#ifndef SHEAF_VALUES_TYPE_H
#define SHEAF_VALUES_TYPE_H

#include "base/text.h"
#include "sheaf/base.h"
#include "values/dtype.h"

typedef struct sheaf_names sheaf_names;

/* Fails if a name is empty or repeats. Gives NULL if no field is named; the functions below
 * accept that. */
SHEAF_MUST_USE sheaf_status sheaf_names_create(size_t count, const char *const *names,
                                               sheaf_names **out);

const char *sheaf_names_at(const sheaf_names *names, size_t index); /* NULL if unnamed */
bool sheaf_names_find(const sheaf_names *names, const char *name, size_t length, size_t *index);
bool sheaf_names_complete(const sheaf_names *names); /* there are fields, and all are named */

/* Compares the names of `count` fields. Accepting lets an unnamed source fit a named target. */
bool sheaf_names_equal(const sheaf_names *a, const sheaf_names *b, size_t count);
bool sheaf_names_accept(const sheaf_names *target, const sheaf_names *source, size_t count);

/* What a type or a value holds at any depth, itself included: a bit for each sheaf_kind. */
#define SHEAF_HOLDS(kind) (1U << (kind))

struct sheaf_type {
    sheaf_kind kind;
    unsigned holds;
    size_t depth, parts;
    size_t leaf_count; /* 1 for all but structs */
    uint64_t hash;     /* equal types have equal hashes */
    union {
        struct {
            sheaf_dtype dtype;
            size_t rank;
            const int64_t *sizes;
        } tensor;
        struct {
            size_t count;
            sheaf_names *names; /* NULL if no field is named */
            sheaf_type **types;
            size_t *first_leaf; /* of each field, among the leaves of this struct */
        } fields;
        struct {
            sheaf_type *parameter, *result;
        } function;
        struct {
            sheaf_type *member;
            sheaf_placement placement;
        } federated;
        sheaf_type *element;
    };
};

/* Fails beyond SHEAF_MAX_DEPTH or SHEAF_MAX_TYPE_PARTS. `what` is "type" or "value". */
SHEAF_MUST_USE sheaf_status sheaf_check_extent(const char *what, size_t depth, size_t parts);

/* Checks a tensor's dtype and shape against the limits, and counts its elements. Sizes below
 * `least_size` are refused: it is 0, or SHEAF_ANY_SIZE for a type. */
SHEAF_MUST_USE sheaf_status sheaf_shape_check(sheaf_dtype dtype, size_t rank, const int64_t *sizes,
                                              int64_t least_size, size_t *count);

/* Whether the type `target` accepts a tensor of this dtype and shape. */
bool sheaf_type_accepts_tensor(const sheaf_type *target, sheaf_dtype dtype, size_t rank,
                               const int64_t *sizes);

/* Whether a value at `source` may stand where one at `target` is wanted. */
static inline bool sheaf_placement_accepts(sheaf_placement target, sheaf_placement source) {
    return target == source || (target == SHEAF_AT_CLIENTS && source == SHEAF_AT_ALL_CLIENTS);
}

/* Whether the type holds neither placements nor functions, as members, elements and data must. */
static inline bool sheaf_type_is_plain(const sheaf_type *type) {
    return !(type->holds & (SHEAF_HOLDS(SHEAF_FEDERATED) | SHEAF_HOLDS(SHEAF_FUNCTION)));
}

/* SHEAF_OK if the type is plain, and else an error that calls it `role`. */
SHEAF_MUST_USE sheaf_status sheaf_type_expect_plain(const sheaf_type *type, const char *role);

/* sheaf_type_struct with names that exist already. */
SHEAF_MUST_USE sheaf_status sheaf_type_struct_with(size_t count, const sheaf_names *names,
                                                   sheaf_type *const *fields, sheaf_type **out);

/* Writes the type's `leaf_count` leaves, borrowed. */
void sheaf_type_leaves(const sheaf_type *type, sheaf_type **leaves);

/* sheaf_value_map_leaves for types. */
typedef sheaf_status (*sheaf_type_map)(void *state, sheaf_type *leaf, sheaf_type **out);
SHEAF_MUST_USE sheaf_status sheaf_type_map_leaves(const sheaf_type *type, sheaf_type_map map,
                                                  void *state, sheaf_type **out);

void sheaf_type_write(sheaf_text *text, const sheaf_type *type);

/* A type for a message, cut short if it is long: sheaf_fail(..., "%s", sheaf_label(t).text). */
typedef struct sheaf_type_label {
    char text[400];
} sheaf_type_label;

sheaf_type_label sheaf_label(const sheaf_type *type);
sheaf_type_label sheaf_tensor_label(sheaf_dtype dtype, size_t rank, const int64_t *sizes);

/* SHEAF_OK if `target` accepts `source`, and else "expected TARGET, found SOURCE". */
SHEAF_MUST_USE sheaf_status sheaf_type_expect(const sheaf_type *target, const sheaf_type *source);

static inline sheaf_string sheaf_string_of(const char *text) {
    return (sheaf_string){text, strlen(text)};
}

static inline bool sheaf_string_is(sheaf_string string, const char *text) {
    return string.size == strlen(text) && !memcmp(string.bytes, text, string.size);
}

#endif
