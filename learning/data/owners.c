#include "learning/data/owners.h"

#include <string.h>

#include "base/index.h"

/* A row's owner, as bytes that are equal for equal owners. */
static sheaf_string owner_at(const sheaf_value *owners, size_t row) {
    sheaf_dtype dtype = owners->tensor.dtype;
    const void *elements = owners->tensor.elements;
    if (dtype == SHEAF_STR)
        return ((const sheaf_string *)elements)[row];
    size_t size = sheaf_dtypes[dtype].size;
    bool zero = sheaf_real_at(dtype, elements, row) == 0; /* of either sign */
    return (sheaf_string){(const char *)elements + row * size, zero ? 0 : size};
}

typedef struct search {
    const sheaf_value *owners;
    const size_t *clients; /* the index holds the address of each client's first row in here */
    sheaf_string wanted;
} search;

static bool is_wanted(const void *first, const void *key) {
    const search *search = key;
    sheaf_string owner =
        owner_at(search->owners, (size_t)((const size_t *)first - search->clients));
    return owner.size == search->wanted.size &&
           (!owner.size || !memcmp(owner.bytes, search->wanted.bytes, owner.size));
}

/* Writes each row's client, and adds each client to `seen`. */
static sheaf_status number_clients(const sheaf_value *owners, size_t *clients, sheaf_index *seen) {
    for (size_t row = 0; row < owners->tensor.count; row++) {
        search search = {owners, clients, owner_at(owners, row)};
        uint64_t hash = sheaf_hash_bytes(0, search.wanted.bytes, search.wanted.size);
        const size_t *first = sheaf_index_find(seen, hash, is_wanted, &search);
        clients[row] = first ? *first : seen->count;
        if (!first)
            SHEAF_TRY(sheaf_index_add(seen, hash, &clients[row]));
    }
    return SHEAF_OK;
}

/* A counting sort. Filling from the back turns each client's end into its start. */
static sheaf_status sort_rows(const size_t *clients, size_t rows, size_t count, sheaf_shares *out) {
    out->order = sheaf_rows_create(rows);
    out->bounds = sheaf_rows_create(count + 1);
    if (!out->order || !out->bounds)
        return sheaf_no_memory();
    size_t *bounds = out->bounds->numbers;
    memset(bounds, 0, (count + 1) * sizeof *bounds);
    for (size_t row = 0; row < rows; row++)
        bounds[clients[row]]++;
    for (size_t i = 0; i < count; i++)
        bounds[i + 1] += bounds[i];
    for (size_t row = rows; row--;)
        out->order->numbers[--bounds[clients[row]]] = row;
    return SHEAF_OK;
}

sheaf_status sheaf_split_by_owner(const sheaf_value *owners, sheaf_shares *out) {
    size_t *clients = sheaf_allocate(owners->tensor.count, sizeof *clients);
    if (!clients)
        return sheaf_no_memory();
    sheaf_index seen = {0};
    sheaf_status status = number_clients(owners, clients, &seen);
    if (!status)
        status = sort_rows(clients, owners->tensor.count, seen.count, out);
    sheaf_index_clear(&seen);
    sheaf_free(clients);
    return status;
}
