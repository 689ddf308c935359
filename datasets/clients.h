/* What lies behind a population: its members' examples, wherever they are. It needs no runtime. */
#ifndef SHEAF_DATASETS_CLIENTS_H
#define SHEAF_DATASETS_CLIENTS_H

#include "datasets/examples.h"
#include "datasets/holdout.h"

typedef struct sheaf_clients sheaf_clients;

typedef struct sheaf_clients_class {
    /* A member's rows. The caller releases the table's parts, even if this fails. */
    sheaf_status (*take)(const sheaf_clients *clients, size_t index, sheaf_table *out);
    bool blocks; /* in `take` */

    /* Members that are in another process have this instead: a data reference to one. */
    sheaf_status (*refer)(const sheaf_clients *clients, size_t index, sheaf_value **out);

    /* See population.h. */
    sheaf_status (*measure)(const sheaf_clients *clients, size_t index, size_t *examples,
                            size_t *labels);
    sheaf_status (*digest)(const sheaf_clients *clients, uint64_t *out);
} sheaf_clients_class;

/* An object. Each kind puts this first in a larger struct. */
struct sheaf_clients {
    const sheaf_clients_class *methods;
    size_t count;
    sheaf_string_table *names; /* or NULL */
    sheaf_rows *ids;           /* NULL if they are the indexes */
    sheaf_type *batch_type, *client_type;
    sheaf_encoding *encoding;
    size_t classes;
};

/* For the kinds: fills in what follows from the type of a batch; and releases all of the above. */
SHEAF_MUST_USE sheaf_status sheaf_clients_init(sheaf_clients *clients, const sheaf_type *batch_type,
                                               const sheaf_encoding *encoding,
                                               const sheaf_input_spec *input_spec);
void sheaf_clients_clear(sheaf_clients *clients);

/* A `measure` for the kinds that have `take`. */
SHEAF_MUST_USE sheaf_status sheaf_clients_measure_rows(const sheaf_clients *clients, size_t index,
                                                       size_t *examples, size_t *labels);

static inline int64_t sheaf_clients_id(const sheaf_clients *clients, size_t index) {
    return (int64_t)(clients->ids ? clients->ids->numbers[index] : index);
}

/* A member as the value <id, examples>, for the kinds that have `take`. */
SHEAF_MUST_USE sheaf_status sheaf_clients_value(const sheaf_clients *clients, size_t index,
                                                int64_t id, sheaf_value **out);

/* Shares of one data set in memory. */
SHEAF_MUST_USE sheaf_status sheaf_clients_of_shares(const sheaf_examples *encoded,
                                                    const sheaf_shares *shares,
                                                    const sheaf_encoding *encoding,
                                                    const sheaf_input_spec *input_spec,
                                                    sheaf_clients **out);

/* Clients that are read and encoded each time they are taken. The reading's known encoding is
 * closed, and the object `owner` keeps its source alive. */
SHEAF_MUST_USE sheaf_status sheaf_clients_of_files(const sheaf_client_index *client_index,
                                                   const sheaf_reading *reading, const void *owner,
                                                   const sheaf_type *batch_type, sheaf_holdout side,
                                                   sheaf_clients **out);

/* NULL unless sheaf_clients_of_files made them. */
const sheaf_client_index *sheaf_clients_client_index(const sheaf_clients *clients);

/* CLIENT = <id=int64, examples=ROW*>, where a ROW is a `batch` without the first axis of each
 * tensor. */
SHEAF_MUST_USE sheaf_status sheaf_client_type(const sheaf_type *batch, sheaf_type **out);

#endif
