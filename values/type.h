/* The inside of a type. */
#ifndef SHEAF_VALUES_TYPE_H
#define SHEAF_VALUES_TYPE_H

#include "base/text.h"
#include "values/dtype.h"
#include "values/names.h"

/* What a type or a value holds at any depth, itself included: a bit for each sheaf_kind. */
#define SHEAF_HOLDS(kind) (1U << (kind))

struct sheaf_type {
    sheaf_kind kind;
    unsigned holds;
    size_t depth, parts;
    size_t leaf_count; /* 1 for all but structs */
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

/* sheaf_type_struct with names that exist already. */
SHEAF_MUST_USE sheaf_status sheaf_type_struct_with(size_t count, const sheaf_names *names,
                                                   sheaf_type *const *fields, sheaf_type **out);

/* Writes the type's `leaf_count` leaves, borrowed. */
void sheaf_type_leaves(const sheaf_type *type, sheaf_type **leaves);

/* sheaf_map_leaves for types. */
typedef sheaf_status (*sheaf_type_map)(void *state, sheaf_type *leaf, sheaf_type **out);
SHEAF_MUST_USE sheaf_status sheaf_type_map_leaves(const sheaf_type *type, sheaf_type_map map,
                                                  void *state, sheaf_type **out);

void sheaf_type_write(sheaf_text *text, const sheaf_type *type);
void sheaf_tensor_type_write(sheaf_text *text, sheaf_dtype dtype, size_t rank,
                             const int64_t *sizes);

/* A type for a message, cut short if it is long: sheaf_fail(..., "%s", sheaf_label(t).text). */
typedef struct sheaf_type_label {
    char text[400];
} sheaf_type_label;

sheaf_type_label sheaf_label(const sheaf_type *type);
sheaf_type_label sheaf_tensor_label(sheaf_dtype dtype, size_t rank, const int64_t *sizes);

/* SHEAF_OK if `target` accepts `source`, and else "expected TARGET, found SOURCE". */
SHEAF_MUST_USE sheaf_status sheaf_type_expect(const sheaf_type *target, const sheaf_type *source);

#endif
