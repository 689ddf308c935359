/* Clients whose examples are rows of one data set, published for the data executor to find. */
#ifndef SHEAF_LEARNING_DATA_POPULATION_H
#define SHEAF_LEARNING_DATA_POPULATION_H

#include "learning/data/dataset.h"
#include "learning/data/partition.h"
#include "sheaf/runtime.h"

/* An object, whose end withdraws the clients from its runtime. */
typedef struct sheaf_population sheaf_population;

SHEAF_MUST_USE sheaf_status sheaf_population_create(sheaf_runtime *runtime,
                                                    const sheaf_dataset *dataset,
                                                    const sheaf_partition *partition, uint64_t seed,
                                                    sheaf_population **out);

size_t sheaf_population_count(const sheaf_population *population);

/* These clients, or with NULL all in order, as data references placed at CLIENTS. */
SHEAF_MUST_USE sheaf_status sheaf_population_cohort(const sheaf_population *population,
                                                    const sheaf_rows *chosen, sheaf_value **out);

#endif
