/* Clients whose examples are rows of one data set in memory. */
#include <zlib.h>

#include "datasets/clients.h"

typedef struct memory_clients {
    sheaf_clients clients;
    sheaf_value *columns;
    sheaf_shares shares;
} memory_clients;

static void destroy_clients(void *object) {
    memory_clients *self = object;
    sheaf_clients_clear(&self->clients);
    sheaf_release(self->columns);
    sheaf_shares_clear(&self->shares);
}

static sheaf_status take_share(const sheaf_clients *clients, size_t index, sheaf_table *out) {
    const memory_clients *self = (const memory_clients *)clients;
    const size_t *bounds = self->shares.bounds->numbers + index;
    *out = (sheaf_table){sheaf_retain(self->columns), sheaf_retain(self->shares.order), bounds[0],
                         .count = bounds[1] - bounds[0]};
    return SHEAF_OK;
}

static uint64_t add_rows(uint64_t digest, const sheaf_rows *rows) {
    return rows ? crc32_z(digest, (const void *)rows->numbers, rows->count * sizeof(size_t))
                : digest;
}

static sheaf_status digest_shares(const sheaf_clients *clients, uint64_t *out) {
    const memory_clients *self = (const memory_clients *)clients;
    *out = add_rows(add_rows(add_rows(0, self->shares.bounds), self->shares.order), clients->ids);
    for (size_t i = 0; i < self->columns->fields.count; i++) {
        const sheaf_value *column = self->columns->fields.values[i];
        *out = crc32_z(*out, column->tensor.elements, sheaf_tensor_bytes(column));
    }
    return SHEAF_OK;
}

sheaf_status sheaf_clients_in_memory(const sheaf_value *examples, const sheaf_shares *shares,
                                     const sheaf_reading *reading, sheaf_clients **out) {
    static const sheaf_clients_class methods = {.take = take_share, .digest = digest_shares};
    SHEAF_SCOPED sheaf_type *batch_type = NULL;
    SHEAF_SCOPED memory_clients *self = sheaf_object_create(sizeof *self, destroy_clients);
    if (!self)
        return sheaf_no_memory();
    *self = (memory_clients){{&methods, .count = shares->bounds->count - 1},
                             sheaf_retain(examples),
                             {sheaf_retain(shares->order), sheaf_retain(shares->bounds)}};
    SHEAF_TRY(sheaf_examples_batch_type(examples, reading->input_spec, &batch_type));
    SHEAF_TRY(sheaf_clients_init(&self->clients, batch_type, reading->known_encoding,
                                 reading->input_spec));
    *out = &SHEAF_TAKE(self)->clients;
    return SHEAF_OK;
}
