#include "learning/data/population.h"

#include <stdio.h>
#include <zlib.h>

struct sheaf_population {
    sheaf_runtime *runtime; /* NULL until the clients are published */
    char name[48];
    sheaf_type *client_type;
    sheaf_list *references;
    sheaf_dataset *dataset;
    sheaf_shares shares;
};

static void destroy_population(void *object) {
    sheaf_population *population = object;
    if (population->runtime)
        sheaf_release(sheaf_runtime_publish(population->runtime, population->name, NULL));
    sheaf_release(population->client_type);
    sheaf_release(population->references);
    sheaf_release(population->dataset);
    sheaf_shares_clear(&population->shares);
}

static sheaf_status make_client(const sheaf_dataset *dataset, const sheaf_shares *shares,
                                size_t index, sheaf_value **out) {
    const size_t *bounds = shares->bounds->numbers + index;
    sheaf_table table = {.columns = dataset->columns,
                         .order = shares->order,
                         .first = bounds[0],
                         .count = bounds[1] - bounds[0]};
    int64_t id = (int64_t)index;
    sheaf_value *fields[2] = {0};
    sheaf_status status = sheaf_value_tensor(SHEAF_INT64, 0, NULL, &id, &fields[0]);
    if (!status)
        status = sheaf_sequence_table(dataset->row_type, &table, &fields[1]);
    if (!status)
        status = sheaf_value_struct_with(2, dataset->client_type->fields.names, fields, out);
    sheaf_values_clear(fields, 2);
    return status;
}

static sheaf_status make_clients(sheaf_population *population, const sheaf_dataset *dataset,
                                 const sheaf_shares *shares, sheaf_list *clients) {
    for (size_t i = 0; i < clients->count; i++) {
        sheaf_value *client, *reference;
        char uri[sizeof population->name + 32];
        snprintf(uri, sizeof uri, "memory:%s/%zu", population->name, i);
        SHEAF_TRY(make_client(dataset, shares, i, &client));
        clients->items[i] = client;
        SHEAF_TRY(sheaf_value_data(uri, population->client_type, &reference));
        population->references->items[i] = reference;
    }
    return SHEAF_OK;
}

static sheaf_status publish(sheaf_population *population, sheaf_runtime *runtime,
                            const sheaf_dataset *dataset, const sheaf_shares *shares) {
    size_t count = shares->bounds->count - 1;
    sheaf_value *published = NULL;
    sheaf_list *clients = sheaf_list_create(count);
    population->references = sheaf_list_create(count);
    sheaf_status status = clients && population->references
                              ? make_clients(population, dataset, shares, clients)
                              : sheaf_no_memory();
    if (!status)
        status = sheaf_sequence_list(population->client_type, clients, 0, count, &published);
    if (!status)
        status = sheaf_runtime_publish(runtime, population->name, published);
    if (!status)
        population->runtime = runtime;
    sheaf_release(published);
    sheaf_release(clients);
    return status;
}

sheaf_status sheaf_population_create(sheaf_runtime *runtime, const sheaf_dataset *dataset,
                                     const sheaf_partition *partition, uint64_t seed,
                                     sheaf_population **out) {
    sheaf_population *population = sheaf_object_create(sizeof *population, destroy_population);
    if (!population)
        return sheaf_no_memory();
    /* No other population has this address while the name is in use. */
    snprintf(population->name, sizeof population->name, "clients-%p", (void *)population);
    population->client_type = sheaf_retain(dataset->client_type);
    population->dataset = sheaf_retain(dataset);
    sheaf_status status = sheaf_partition_split(partition, dataset, seed, &population->shares);
    if (!status && runtime)
        status = publish(population, runtime, dataset, &population->shares);
    if (status)
        sheaf_release(population);
    else
        *out = population;
    return status;
}

size_t sheaf_population_count(const sheaf_population *population) {
    return population->shares.bounds->count - 1;
}

const sheaf_type *sheaf_population_batch_type(const sheaf_population *population) {
    return population->dataset->batch_type;
}

int64_t sheaf_population_id(const sheaf_population *population, size_t index) {
    (void)population;
    return (int64_t)index;
}

const char *sheaf_population_name(const sheaf_population *population, size_t index) {
    (void)population, (void)index;
    return NULL;
}

size_t sheaf_population_classes(const sheaf_population *population) {
    (void)population;
    return 0;
}

const char *sheaf_population_class_name(const sheaf_population *population, size_t index) {
    (void)population, (void)index;
    return NULL;
}

sheaf_status sheaf_population_measure(const sheaf_population *population, size_t index,
                                      size_t *examples, size_t *labels) {
    const size_t *bounds = population->shares.bounds->numbers;
    (void)labels;
    *examples = bounds[index + 1] - bounds[index];
    return SHEAF_OK;
}

sheaf_status sheaf_population_digest(const sheaf_population *population, uint64_t *out) {
    const sheaf_value *columns = population->dataset->columns;
    *out = 0;
    for (size_t i = 0; i < columns->fields.count; i++) {
        const sheaf_value *column = columns->fields.values[i];
        *out = crc32_z(*out, column->tensor.elements, sheaf_tensor_bytes(column));
    }
    return SHEAF_OK;
}

static sheaf_list *choose(const sheaf_list *references, const sheaf_rows *chosen) {
    sheaf_list *some = sheaf_list_create(chosen->count);
    for (size_t i = 0; some && i < chosen->count; i++)
        some->items[i] = sheaf_retain(references->items[chosen->numbers[i]]);
    return some;
}

sheaf_status sheaf_population_cohort(const sheaf_population *population, const sheaf_rows *chosen,
                                     sheaf_value **out) {
    sheaf_list *references =
        chosen ? choose(population->references, chosen) : sheaf_retain(population->references);
    if (!references)
        return sheaf_no_memory();
    sheaf_value *members = NULL;
    sheaf_status status =
        sheaf_sequence_list(population->client_type, references, 0, references->count, &members);
    if (!status)
        status = sheaf_federated_of(SHEAF_AT_CLIENTS, members, out);
    sheaf_release(members);
    sheaf_release(references);
    return status;
}
