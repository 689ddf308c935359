/* Clients with examples, which reach a stack as references for its data executor to fetch. */
#ifndef SHEAF_DATASETS_POPULATION_H
#define SHEAF_DATASETS_POPULATION_H

#include "datasets/clients.h"
#include "sheaf/runtime.h"

/* An object, whose end withdraws the clients from its runtime. */
typedef struct sheaf_population sheaf_population;

/* Without a runtime, its references lead nowhere. */
SHEAF_MUST_USE sheaf_status sheaf_population_create(sheaf_runtime *runtime,
                                                    const sheaf_clients *clients,
                                                    sheaf_population **out);

/* See sheaf_runtime_publish_replica. */
SHEAF_MUST_USE sheaf_status sheaf_population_set_replica(sheaf_population *population,
                                                         const char *replica);

const sheaf_clients *sheaf_population_clients(const sheaf_population *population);

size_t sheaf_population_count(const sheaf_population *population);

/* <x, y> in the dtypes that they are stored in. A member is a sheaf_client_type of it. */
const sheaf_type *sheaf_population_batch_type(const sheaf_population *population);

/* The `id` of a member, which among the training clients is its index. */
int64_t sheaf_population_id(const sheaf_population *population, size_t index);

/* What the data calls a client, or NULL if it names none. */
const char *sheaf_population_name(const sheaf_population *population, size_t index);

/* How many classes the labels have: 0 for a regression, and without labels. */
size_t sheaf_population_classes(const sheaf_population *population);

/* What the data calls a class, or NULL if it goes by its index. */
const char *sheaf_population_class_name(const sheaf_population *population, size_t index);

/* The next two block, for they may read clients' files. Any thread may call them.
 *
 * Gives a client's count of examples. If `labels` is not NULL it has a counter for each class, and
 * the client's labels are added to them. */
SHEAF_MUST_USE sheaf_status sheaf_population_measure(const sheaf_population *population,
                                                     size_t index, size_t *examples,
                                                     size_t *labels);

/* A checksum of the examples and of whose they are, or of the files of a folder. Checkpoints keep
 * it. */
SHEAF_MUST_USE sheaf_status sheaf_population_digest(const sheaf_population *population,
                                                    uint64_t *out);

/* These clients, or with NULL all in order, as data references placed at CLIENTS. An index past the
 * last gives a client without examples, which no place holds. */
SHEAF_MUST_USE sheaf_status sheaf_population_cohort(const sheaf_population *population,
                                                    const sheaf_rows *chosen, sheaf_value **out);

#endif
