/* Values as TensorFlow Federated wrote them up to 0.87: a tensor as a TensorProto, and a sequence
 * as the graph of a dataset. Such a graph is a program, so it must be run to be read. */
#ifndef SHEAF_IMPORTERS_TFF_OLDER_VALUES_H
#define SHEAF_IMPORTERS_TFF_OLDER_VALUES_H

#include "importers/tff/convert.h"

/* A bit for each form that a client has sent, and so can read. */
typedef enum sheaf_value_form {
    SHEAF_SENT_TENSOR_PROTO = 1,
    SHEAF_SENT_ARRAY = 2,
    SHEAF_SENT_GRAPH = 4,
    SHEAF_SENT_ELEMENTS = 8,
} sheaf_value_form;

/* Leaves `out` alone if the message's list is shorter than its shape. That may stand for any amount
 * of memory, so such a tensor has a maker. */
SHEAF_MUST_USE sheaf_status sheaf_older_tensor_read(const Sheaf__Any *message, sheaf_value **out);

/* A function of nothing for each part of the value that must be computed, in the order that
 * sheaf_value_from_parts takes their results. One error lists all that is not supported. Adds to
 * `forms` those that it meets. */
SHEAF_MUST_USE sheaf_status sheaf_value_makers(const Sheaf__Value *message, unsigned *forms,
                                               sheaf_list **out);

/* sheaf_value_from_proto, given what the makers gave. */
SHEAF_MUST_USE sheaf_status sheaf_value_from_parts(const sheaf_library *library,
                                                   const Sheaf__Value *message,
                                                   const sheaf_list *made, sheaf_value **out);

/* The most memory that the next function takes for `value`, up to about `most`. */
size_t sheaf_older_forms_size(const sheaf_value *value, unsigned forms, size_t most);

/* Rewrites `message`, which was written from `value`, for a client that has sent these forms. Where
 * they leave a doubt it gets both, since each release skips the field that it does not know. */
SHEAF_MUST_USE sheaf_status sheaf_older_forms_write(sheaf_arena *arena, const sheaf_value *value,
                                                    unsigned forms, Sheaf__Value *message);

#endif
