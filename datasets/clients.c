#include "datasets/clients.h"

#include <stdio.h>
#include <stdlib.h>

#include "datasets/formats/tensor_rows.h"
#include "executors/data/backend.h"
#include "executors/data/replicas.h"
#include "executors/executor.h"
#include "values/containers.h"
#include "values/reference.h"

static sheaf_status without_rows(void *unused, sheaf_type *column, sheaf_type **out) {
    (void)unused;
    if (column->kind != SHEAF_TENSOR || !column->tensor.rank ||
        column->tensor.sizes[0] != SHEAF_ANY_SIZE)
        return sheaf_fail(SHEAF_INVALID, "a batch must hold tensors whose first size is ?, not %s",
                          sheaf_label(column).text);
    return sheaf_type_tensor(column->tensor.dtype, column->tensor.rank - 1,
                             column->tensor.sizes + 1, out);
}

sheaf_status sheaf_client_type(const sheaf_type *batch, sheaf_type **out) {
    SHEAF_SCOPED sheaf_type *row = NULL;
    SHEAF_SCOPED sheaf_type *id = NULL;
    SHEAF_SCOPED sheaf_type *examples = NULL;
    SHEAF_TRY(sheaf_type_map_leaves(batch, without_rows, NULL, &row));
    SHEAF_TRY(sheaf_type_tensor(SHEAF_INT64, 0, NULL, &id));
    SHEAF_TRY(sheaf_type_sequence(row, &examples));
    return sheaf_type_struct(2, SHEAF_WORDS("id", "examples"), (sheaf_type *[]){id, examples}, out);
}

sheaf_status sheaf_clients_init(sheaf_clients *clients, const sheaf_type *batch_type,
                                const sheaf_encoding *encoding,
                                const sheaf_input_spec *input_spec) {
    clients->batch_type = sheaf_retain(batch_type);
    clients->encoding = sheaf_retain(encoding);
    clients->ignored = input_spec->ignored;
    clients->classes = input_spec->labels ? sheaf_input_spec_classes(input_spec)
                                          : sheaf_string_table_count(encoding->classes.known);
    return sheaf_client_type(batch_type, &clients->client_type);
}

void sheaf_clients_clear(sheaf_clients *clients) {
    sheaf_release(clients->names);
    sheaf_release(clients->ids);
    sheaf_release(clients->batch_type);
    sheaf_release(clients->client_type);
    sheaf_release(clients->encoding);
    sheaf_release(clients->everyone);
    sheaf_release(clients->references);
}

static void clear_table(sheaf_table *table) {
    sheaf_release(table->columns);
    sheaf_release(table->order);
}

/* A label between 0 and 1 counts for the class that it is nearer to. */
static void count_labels(const sheaf_table *table, const sheaf_clients *clients, size_t *counts) {
    const sheaf_value *y = sheaf_value_field(table->columns, "y");
    size_t each = sheaf_tensor_row_size(y);
    for (size_t i = table->first; i < table->first + table->count; i++)
        for (size_t j = 0, row = table->order ? table->order->numbers[i] : i; j < each; j++) {
            double stored = sheaf_real_at(y->tensor.dtype, y->tensor.elements, row * each + j);
            double label = ceil(stored - 0.5);
            if (label >= 0 && label < (double)clients->classes &&
                !sheaf_is_ignored(clients->ignored, stored))
                counts[(size_t)label]++;
        }
}

sheaf_status sheaf_clients_measure(const sheaf_clients *clients, size_t index, size_t *examples,
                                   size_t *labels) {
    if (clients->methods->measure)
        return clients->methods->measure(clients, index, examples, labels);
    SHEAF_SCOPED_WITH(clear_table) sheaf_table table = {0};
    SHEAF_TRY(clients->methods->take(clients, index, &table));
    *examples = table.count;
    if (labels)
        count_labels(&table, clients, labels);
    return SHEAF_OK;
}

sheaf_status sheaf_clients_value(const sheaf_clients *clients, size_t index, int64_t id,
                                 sheaf_value **out) {
    const sheaf_type *type = clients->client_type;
    SHEAF_SCOPED_WITH(clear_table) sheaf_table table = {0};
    SHEAF_SCOPED sheaf_value *number = NULL;
    SHEAF_SCOPED sheaf_value *examples = NULL;
    SHEAF_TRY(clients->methods->take(clients, index, &table));
    SHEAF_TRY(sheaf_value_tensor(SHEAF_INT64, 0, NULL, &id, &number));
    SHEAF_TRY(sheaf_sequence_table(type->fields.types[1]->element, &table, &examples));
    return sheaf_value_struct_with(2, type->fields.names, (sheaf_value *[]){number, examples}, out);
}

static sheaf_status refer(const sheaf_clients *clients, size_t index, sheaf_value **out) {
    if (index >= clients->count)
        return sheaf_value_zeros(clients->client_type, out);
    if (clients->everyone) {
        *out = sheaf_retain(clients->references->items[index]);
        return SHEAF_OK;
    }
    if (clients->methods->refer)
        return clients->methods->refer(clients, index, out);
    char uri[sizeof clients->published_name + 32];
    snprintf(uri, sizeof uri, "memory:%s/%zu", clients->published_name, index);
    return sheaf_data_own(uri, clients->client_type, out);
}

/* Clients in memory get their values and references once, so that a round makes none. */
static sheaf_status publish_values(sheaf_clients *clients) {
    SHEAF_SCOPED sheaf_value *published = NULL;
    SHEAF_SCOPED sheaf_list *values = sheaf_list_create(clients->count);
    clients->references = sheaf_list_create(clients->count);
    if (!values || !clients->references)
        return sheaf_no_memory();
    for (size_t i = 0; i < clients->count; i++) {
        sheaf_value *made;
        SHEAF_TRY(sheaf_clients_value(clients, i, sheaf_clients_id(clients, i), &made));
        values->items[i] = made;
        SHEAF_TRY(refer(clients, i, &made));
        clients->references->items[i] = made;
    }
    SHEAF_TRY(sheaf_sequence_list(clients->client_type, values, 0, clients->count, &published));
    SHEAF_TRY(sheaf_runtime_publish(clients->runtime, clients->published_name, published));
    return sheaf_place_at_clients(clients->client_type, clients->references, &clients->everyone);
}

static sheaf_future *fetch_client(void *user_data, const sheaf_fetch *fetch) {
    const sheaf_clients *clients = user_data;
    const char *step = strchr(fetch->path, '/');
    size_t index = step ? strtoull(step + 1, NULL, 10) : SIZE_MAX;
    if (index >= clients->count)
        return sheaf_future_failed(sheaf_fail(SHEAF_INVALID, "there is no such client"));
    sheaf_value *value = NULL;
    sheaf_status status =
        sheaf_clients_value(clients, index, sheaf_clients_id(clients, index), &value);
    return sheaf_future_of(status, value);
}

static void destroy_backend(void *object) {
    sheaf_release(((sheaf_backend_definition *)object)->user_data);
}

/* The backend retains the clients, since a fetch may still be running when they are withdrawn. */
static sheaf_status publish_backend(sheaf_clients *clients) {
    SHEAF_SCOPED sheaf_backend_definition *backend =
        sheaf_object_create(sizeof *backend, destroy_backend);
    if (!backend)
        return sheaf_no_memory();
    *backend =
        (sheaf_backend_definition){.user_data = sheaf_retain(clients), .fetch = fetch_client};
    return sheaf_runtime_publish_backend(clients->runtime, clients->published_name, backend);
}

sheaf_status sheaf_clients_publish(sheaf_clients *clients, const sheaf_executor *stack) {
    /* No other clients have this address while the name is in use. */
    snprintf(clients->published_name, sizeof clients->published_name, "clients-%p",
             (void *)clients);
    if (!stack || !clients->methods->take)
        return SHEAF_OK;
    clients->runtime = stack->runtime;
    return clients->methods->blocks ? publish_backend(clients) : publish_values(clients);
}

void sheaf_clients_close(sheaf_clients **clients) {
    SHEAF_SCOPED sheaf_clients *self = SHEAF_TAKE(*clients);
    if (!self || !self->runtime)
        return;
    sheaf_release(sheaf_runtime_publish_replica(self->runtime, self->published_name, NULL));
    sheaf_release(sheaf_runtime_publish(self->runtime, self->published_name, NULL));
}

static bool is_everyone(const sheaf_clients *clients, const sheaf_rows *chosen) {
    bool in_order = chosen->count == clients->count;
    for (size_t i = 0; in_order && i < chosen->count; i++)
        in_order = chosen->numbers[i] == i;
    return in_order;
}

sheaf_status sheaf_clients_cohort(const sheaf_clients *clients, const sheaf_rows *chosen,
                                  sheaf_value **out) {
    if (clients->everyone && (!chosen || is_everyone(clients, chosen))) {
        *out = sheaf_retain(clients->everyone);
        return SHEAF_OK;
    }
    SHEAF_SCOPED sheaf_list *references =
        sheaf_list_create(chosen ? chosen->count : clients->count);
    if (!references)
        return sheaf_no_memory();
    for (size_t i = 0; i < references->count; i++) {
        sheaf_value *reference;
        SHEAF_TRY(refer(clients, chosen ? chosen->numbers[i] : i, &reference));
        references->items[i] = reference;
    }
    return sheaf_place_at_clients(clients->client_type, references, out);
}
