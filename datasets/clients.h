/* A set of clients with examples, which are in memory, in files or at sites. A stack gets them as
 * data references, and its data executor fetches each one where it is needed. */
#ifndef SHEAF_DATASETS_CLIENTS_H
#define SHEAF_DATASETS_CLIENTS_H

#include "datasets/model_examples.h"
#include "datasets/partition.h"
#include "sheaf/executor.h"
#include "sheaf/runtime.h"

typedef struct sheaf_clients sheaf_clients;

typedef struct sheaf_clients_class {
    /* A client's rows. The caller clears the table, even if this fails. */
    sheaf_status (*take)(const sheaf_clients *clients, size_t index, sheaf_table *out);
    bool blocks; /* in `take` */

    /* Clients in another process have these two in place of `take`. See sheaf_clients_cohort and
     * sheaf_clients_measure. */
    sheaf_status (*refer)(const sheaf_clients *clients, size_t index, sheaf_value **out);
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
    sheaf_type *batch_type;    /* <x, y>, in the dtypes that they are stored in */
    sheaf_type *client_type;
    sheaf_encoding *encoding;
    size_t classes; /* 0 for a regression, and without labels */
    sheaf_ignored_label ignored;

    sheaf_runtime *runtime; /* NULL unless they are published */
    char published_name[48];

    /* The cohort of all of them in order; NULL unless they are in memory and published. */
    sheaf_value *everyone;
    sheaf_list *references; /* its members */
};

/* Makes the clients' references resolve on the runtime of `stack`, which may be NULL. The runtime
 * may retain them, so the caller must call sheaf_clients_close, even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_clients_publish(sheaf_clients *clients,
                                                  const sheaf_executor *stack);

/* Withdraws `*clients` from their runtime, and releases them. They may be NULL. */
void sheaf_clients_close(sheaf_clients **clients);

/* These clients, or with NULL all in order, as data references placed at CLIENTS. An index past the
 * last gives a client without examples, as a plain value. */
SHEAF_MUST_USE sheaf_status sheaf_clients_cohort(const sheaf_clients *clients,
                                                 const sheaf_rows *chosen, sheaf_value **out);

/* What a reference resolves to: the value <id, examples>. Only for the kinds that have `take`. */
SHEAF_MUST_USE sheaf_status sheaf_clients_value(const sheaf_clients *clients, size_t index,
                                                int64_t id, sheaf_value **out);

/* A training client's id is its index. */
static inline int64_t sheaf_clients_id(const sheaf_clients *clients, size_t index) {
    return (int64_t)(clients->ids ? clients->ids->numbers[index] : index);
}

/* What the data calls a client or a class; NULL if it goes by its index. */
static inline const char *sheaf_clients_name(const sheaf_clients *clients, size_t index) {
    return sheaf_string_table_at(clients->names, index);
}

static inline const char *sheaf_clients_class_name(const sheaf_clients *clients, size_t index) {
    return sheaf_string_table_at(clients->encoding->classes.known, index);
}

/* The next two block, since they may read clients' files. Any thread may call them.
 *
 * Gives a client's count of examples. If `labels` is not NULL it has a counter for each class, and
 * the client's labels are added to them. */
SHEAF_MUST_USE sheaf_status sheaf_clients_measure(const sheaf_clients *clients, size_t index,
                                                  size_t *examples, size_t *labels);

/* A checksum of the examples and of whose they are, or of a folder's files. Checkpoints keep it. */
SHEAF_MUST_USE static inline sheaf_status sheaf_clients_digest(const sheaf_clients *clients,
                                                               uint64_t *out) {
    return clients->methods->digest(clients, out);
}

/* For each kind's constructor and destructor: these fill in and release the common fields. */
SHEAF_MUST_USE sheaf_status sheaf_clients_init(sheaf_clients *clients, const sheaf_type *batch_type,
                                               const sheaf_encoding *encoding,
                                               const sheaf_input_spec *input_spec);
void sheaf_clients_clear(sheaf_clients *clients);

/* Clients that each have a share of the rows of `examples`. */
SHEAF_MUST_USE sheaf_status sheaf_clients_in_memory(const sheaf_value *examples,
                                                    const sheaf_shares *shares,
                                                    const sheaf_reading *reading,
                                                    sheaf_clients **out);

/* Clients that are read and encoded each time they are taken. The reading's known encoding is
 * closed, and the object `owner` keeps its source alive. All must have the type of `sample`. */
SHEAF_MUST_USE sheaf_status sheaf_clients_in_files(const sheaf_client_index *client_index,
                                                   const sheaf_reading *reading, const void *owner,
                                                   const sheaf_value *sample, sheaf_holdout side,
                                                   sheaf_clients **out);

/* NULL unless sheaf_clients_in_files made them. */
const sheaf_client_index *sheaf_clients_client_index(const sheaf_clients *clients);

/* CLIENT = <id=int64, examples=ROW*>, where a ROW is a `batch` without the first axis of each
 * tensor. */
SHEAF_MUST_USE sheaf_status sheaf_client_type(const sheaf_type *batch, sheaf_type **out);

#endif
