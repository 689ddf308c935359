#include "datasets/population.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "executors/data/backend.h"
#include "executors/data/replicas.h"
#include "values/shorthand.h"

struct sheaf_population {
    sheaf_clients *clients;
    sheaf_runtime *runtime; /* NULL unless the clients are published */
    char name[48];

    /* Both are NULL unless the clients are in memory. */
    sheaf_list *references;
    sheaf_value *everyone; /* the cohort of them all, in order */
};

static void destroy_population(void *object) {
    sheaf_population *population = object;
    if (population->runtime) {
        sheaf_release(sheaf_runtime_publish_replica(population->runtime, population->name, NULL));
        sheaf_release(sheaf_runtime_publish(population->runtime, population->name, NULL));
    }
    sheaf_release(population->clients);
    sheaf_release(population->references);
    sheaf_release(population->everyone);
}

static sheaf_status refer(const sheaf_population *population, size_t index, sheaf_value **out) {
    const sheaf_clients *clients = population->clients;
    if (index >= clients->count)
        return sheaf_value_zeros(clients->client_type, out);
    if (population->references && population->references->items[index]) {
        *out = sheaf_retain(population->references->items[index]);
        return SHEAF_OK;
    }
    if (clients->methods->refer)
        return clients->methods->refer(clients, index, out);
    char uri[sizeof population->name + 32];
    snprintf(uri, sizeof uri, "memory:%s/%zu", population->name, index);
    return sheaf_value_data(uri, clients->client_type, out);
}

static sheaf_status make_members(sheaf_population *population, sheaf_list *members) {
    const sheaf_clients *clients = population->clients;
    for (size_t i = 0; i < members->count; i++) {
        sheaf_value *made;
        SHEAF_TRY(sheaf_clients_value(clients, i, sheaf_clients_id(clients, i), &made));
        members->items[i] = made;
        SHEAF_TRY(refer(population, i, &made));
        population->references->items[i] = made;
    }
    return SHEAF_OK;
}

/* Everything that a round needs of clients in memory is made once. */
static sheaf_status publish_members(sheaf_population *population, sheaf_runtime *runtime) {
    size_t count = population->clients->count;
    sheaf_value *published = NULL;
    sheaf_list *members = sheaf_list_create(count);
    population->references = sheaf_list_create(count);
    sheaf_status status =
        members && population->references ? make_members(population, members) : sheaf_no_memory();
    if (!status)
        status =
            sheaf_sequence_list(population->clients->client_type, members, 0, count, &published);
    if (!status)
        status = sheaf_runtime_publish(runtime, population->name, published);
    if (!status)
        status = sheaf_place_at_clients(population->clients->client_type, population->references,
                                        &population->everyone);
    sheaf_release(published);
    sheaf_release(members);
    return status;
}

/* An object, which outlives its population while a fetch is in progress. */
typedef struct loader {
    sheaf_backend_definition backend;
    sheaf_clients *clients;
} loader;

static void destroy_loader(void *object) {
    sheaf_release(((loader *)object)->clients);
}

static sheaf_future *load_member(void *host, const sheaf_fetch *fetch) {
    const sheaf_clients *clients = host;
    const char *step = strchr(fetch->path, '/');
    size_t index = step ? strtoull(step + 1, NULL, 10) : SIZE_MAX;
    if (index >= clients->count)
        return sheaf_future_failed(sheaf_fail(SHEAF_INVALID, "there is no such client"));
    sheaf_value *member = NULL;
    sheaf_status status =
        sheaf_clients_value(clients, index, sheaf_clients_id(clients, index), &member);
    return sheaf_future_of(status, member);
}

static sheaf_status publish_loader(sheaf_population *population, sheaf_runtime *runtime) {
    loader *self = sheaf_object_create(sizeof *self, destroy_loader);
    if (!self)
        return sheaf_no_memory();
    *self = (loader){{.user_data = population->clients, .fetch = load_member},
                     sheaf_retain(population->clients)};
    sheaf_status status = sheaf_runtime_publish_backend(runtime, population->name, &self->backend);
    sheaf_release(self);
    return status;
}

sheaf_status sheaf_population_create(sheaf_runtime *runtime, const sheaf_clients *clients,
                                     sheaf_population **out) {
    sheaf_population *population = sheaf_object_create(sizeof *population, destroy_population);
    if (!population)
        return sheaf_no_memory();
    /* No other population has this address while the name is in use. */
    snprintf(population->name, sizeof population->name, "clients-%p", (void *)population);
    population->clients = sheaf_retain(clients);
    population->runtime = clients->methods->take ? runtime : NULL;
    sheaf_status status = SHEAF_OK;
    if (population->runtime)
        status = (clients->methods->blocks ? publish_loader : publish_members)(population, runtime);
    if (status)
        sheaf_release(population);
    else
        *out = population;
    return status;
}

sheaf_status sheaf_population_set_replica(sheaf_population *population, const char *replica) {
    return sheaf_runtime_publish_replica(population->runtime, population->name, replica);
}

const sheaf_clients *sheaf_population_clients(const sheaf_population *population) {
    return population->clients;
}

size_t sheaf_population_count(const sheaf_population *population) {
    return population->clients->count;
}

const sheaf_type *sheaf_population_batch_type(const sheaf_population *population) {
    return population->clients->batch_type;
}

int64_t sheaf_population_id(const sheaf_population *population, size_t index) {
    return sheaf_clients_id(population->clients, index);
}

static const char *word_at(const sheaf_string_table *words, size_t index) {
    return index < sheaf_string_table_count(words) ? sheaf_string_table_word(words, index).bytes
                                                   : NULL;
}

const char *sheaf_population_name(const sheaf_population *population, size_t index) {
    return word_at(population->clients->names, index);
}

size_t sheaf_population_classes(const sheaf_population *population) {
    return population->clients->classes;
}

const char *sheaf_population_class_name(const sheaf_population *population, size_t index) {
    return word_at(population->clients->encoding->classes.known, index);
}

sheaf_status sheaf_population_measure(const sheaf_population *population, size_t index,
                                      size_t *examples, size_t *labels) {
    return population->clients->methods->measure(population->clients, index, examples, labels);
}

sheaf_status sheaf_population_digest(const sheaf_population *population, uint64_t *out) {
    return population->clients->methods->digest(population->clients, out);
}

static bool is_everyone(const sheaf_population *population, const sheaf_rows *chosen) {
    bool in_order = chosen->count == population->clients->count;
    for (size_t i = 0; in_order && i < chosen->count; i++)
        in_order = chosen->numbers[i] == i;
    return in_order;
}

sheaf_status sheaf_population_cohort(const sheaf_population *population, const sheaf_rows *chosen,
                                     sheaf_value **out) {
    if (population->everyone && (!chosen || is_everyone(population, chosen))) {
        *out = sheaf_retain(population->everyone);
        return SHEAF_OK;
    }
    size_t count = chosen ? chosen->count : population->clients->count;
    sheaf_list *references = sheaf_list_create(count);
    sheaf_status status = references ? SHEAF_OK : sheaf_no_memory();
    for (size_t i = 0; i < count && !status; i++) {
        sheaf_value *reference = NULL;
        status = refer(population, chosen ? chosen->numbers[i] : i, &reference);
        references->items[i] = reference;
    }
    if (!status)
        status = sheaf_place_at_clients(population->clients->client_type, references, out);
    sheaf_release(references);
    return status;
}
