/* Clients whose examples are rows of one data set in memory. */
#include <zlib.h>

#include "datasets/clients.h"

typedef struct held {
    sheaf_clients clients;
    sheaf_value *columns;
    sheaf_shares shares;
} held;

static void destroy_held(void *object) {
    held *self = object;
    sheaf_clients_clear(&self->clients);
    sheaf_release(self->columns);
    sheaf_shares_clear(&self->shares);
}

static sheaf_status take_share(const sheaf_clients *clients, size_t index, sheaf_table *out) {
    const held *self = (const held *)clients;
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
    const held *self = (const held *)clients;
    *out = add_rows(add_rows(add_rows(0, self->shares.bounds), self->shares.order), clients->ids);
    for (size_t i = 0; i < self->columns->fields.count; i++) {
        const sheaf_value *column = self->columns->fields.values[i];
        *out = crc32_z(*out, column->tensor.elements, sheaf_tensor_bytes(column));
    }
    return SHEAF_OK;
}

sheaf_status sheaf_clients_of_shares(const sheaf_examples *encoded, const sheaf_shares *shares,
                                     const sheaf_encoding *encoding,
                                     const sheaf_input_spec *input_spec, sheaf_clients **out) {
    static const sheaf_clients_class methods = {take_share, .digest = digest_shares};
    held *self = sheaf_object_create(sizeof *self, destroy_held);
    if (!self)
        return sheaf_no_memory();
    *self = (held){{&methods, .count = shares->bounds->count - 1},
                   sheaf_retain(encoded->columns),
                   {sheaf_retain(shares->order), sheaf_retain(shares->bounds)}};
    sheaf_status status =
        sheaf_clients_init(&self->clients, encoded->batch_type, encoding, input_spec);
    if (status)
        sheaf_release(self);
    else
        *out = &self->clients;
    return status;
}
