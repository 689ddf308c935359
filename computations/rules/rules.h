/* The type rules of the intrinsics, and the checks that they share. An error names the operand,
 * counted from 1; the caller puts the intrinsic's name before it. */
#ifndef SHEAF_COMPUTATIONS_RULES_RULES_H
#define SHEAF_COMPUTATIONS_RULES_RULES_H

#include "computations/intrinsic.h"

typedef sheaf_status sheaf_rule(sheaf_node *const *operands, sheaf_type **out);

/* federated.c */
sheaf_rule sheaf_infer_apply, sheaf_infer_map, sheaf_infer_map_all_equal;
sheaf_rule sheaf_infer_broadcast, sheaf_infer_collect, sheaf_infer_select;
sheaf_rule sheaf_infer_eval_at_clients, sheaf_infer_eval_at_server;
sheaf_rule sheaf_infer_value_at_clients, sheaf_infer_value_at_server;
sheaf_rule sheaf_infer_zip_at_clients, sheaf_infer_zip_at_server;

/* aggregation.c */
sheaf_rule sheaf_infer_aggregate, sheaf_infer_sum, sheaf_infer_secure_sum;
sheaf_rule sheaf_infer_mean, sheaf_infer_weighted_mean;
sheaf_rule sheaf_infer_sum_by_key, sheaf_infer_sequence_sum_by_key,
    sheaf_infer_federated_sum_by_key;
sheaf_rule sheaf_infer_fold_clients, sheaf_infer_federated_fold;

/* sequence.c */
sheaf_rule sheaf_infer_sequence_batch, sheaf_infer_sequence_filter, sheaf_infer_sequence_map;
sheaf_rule sheaf_infer_sequence_range, sheaf_infer_sequence_reduce, sheaf_infer_sequence_rows;
sheaf_rule sheaf_infer_sequence_reverse, sheaf_infer_sequence_scan;
sheaf_rule sheaf_infer_sequence_flatten, sheaf_infer_sequence_next;
sheaf_rule sheaf_infer_sequence_sum, sheaf_infer_sequence_zip, sheaf_infer_sequence_with_number;
sheaf_rule sheaf_infer_sequence_shuffle_buffer;

/* control.c */
sheaf_rule sheaf_infer_grad, sheaf_infer_cond, sheaf_infer_iterate, sheaf_infer_while_loop,
    sheaf_infer_scan, sheaf_infer_blank;

/* "operand N: expected EXPECTED, found ITS TYPE". */
SHEAF_MUST_USE sheaf_status sheaf_operand_mismatch(sheaf_node *const *operands, size_t index,
                                                   const char *expected)
    __attribute__((returns_nonnull));

/* SHEAF_OK if `target` accepts `source`, and else an error about this `part` of an operand. */
SHEAF_MUST_USE sheaf_status sheaf_expect_part(size_t index, const char *part,
                                              const sheaf_type *target, const sheaf_type *source);

SHEAF_MUST_USE sheaf_status sheaf_expect_integer(sheaf_node *const *operands, size_t index);

/* These give a part of an operand's type, borrowed. A placement accepts as a type does. */
SHEAF_MUST_USE sheaf_status sheaf_expect_member(sheaf_node *const *operands, size_t index,
                                                sheaf_placement placement, sheaf_type **out);
SHEAF_MUST_USE sheaf_status sheaf_expect_element(sheaf_node *const *operands, size_t index,
                                                 sheaf_type **out);

/* The result of a function that takes `argument`, which may be NULL; or the pair of two. */
SHEAF_MUST_USE sheaf_status sheaf_expect_function(sheaf_node *const *operands, size_t index,
                                                  const sheaf_type *argument, sheaf_type **out);
SHEAF_MUST_USE sheaf_status sheaf_expect_pair_function(sheaf_node *const *operands, size_t index,
                                                       const sheaf_type *first,
                                                       const sheaf_type *second, sheaf_type **out);

/* A function that takes `argument` and gives a bool. */
SHEAF_MUST_USE sheaf_status sheaf_expect_predicate(sheaf_node *const *operands, size_t index,
                                                   const sheaf_type *argument);

/* The state S of a function (<S,item> -> S) that can start from `initial`. */
SHEAF_MUST_USE sheaf_status sheaf_expect_step(sheaf_node *const *operands, size_t index,
                                              const sheaf_type *initial, const sheaf_type *item,
                                              sheaf_type **out);

/* What a loop gives, as a new reference: the step's result, as in TFF, unless the initial value
 * does not fit that, since a loop may take no steps. */
sheaf_type *sheaf_loop_type(const sheaf_type *initial, const sheaf_type *state,
                            const sheaf_type *step);

bool sheaf_is_scalar(const sheaf_type *type, unsigned families);
bool sheaf_is_pair(const sheaf_type *type);
bool sheaf_is_tensors(const sheaf_type *type, unsigned families); /* in structs or not */

/* Whether all the leaves are tensors with a leading size that could be `*rows`, which starts as a
 * size or SHEAF_ANY_SIZE and takes the first that is known. */
bool sheaf_has_rows(const sheaf_type *type, int64_t *rows);

/* The same struct, without the first axis of each tensor. */
SHEAF_MUST_USE sheaf_status sheaf_type_of_row(const sheaf_type *columns, sheaf_type **out);

/* The struct with what `map` makes of each field, which is given `state`. */
SHEAF_MUST_USE sheaf_status sheaf_map_fields(const sheaf_type *type, sheaf_type_map map,
                                             void *state, sheaf_type **out);

/* For sheaf_map_fields: a sequence's element, and the member of a value at `*placement`. */
sheaf_status sheaf_field_element(void *unused, sheaf_type *field, sheaf_type **out);
sheaf_status sheaf_field_member(void *placement, sheaf_type *field, sheaf_type **out);

#endif
