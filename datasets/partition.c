#include "datasets/partition.h"

#include "base/limits.h"
#include "base/random.h"
#include "datasets/error_places.h"
#include "datasets/row_hashes.h"
#include <string.h>

/* A client costs memory even if it has no examples, so a stray digit must not make billions. */
enum {
    MOST_EMPTY_CLIENTS = 1000000
};

typedef struct sheaf_partition_kind {
    sheaf_entry entry;
    sheaf_status (*split)(const sheaf_partition *partition, const sheaf_examples *encoded,
                          uint64_t seed, sheaf_shares *out);
    sheaf_status (*read)(sheaf_json place, sheaf_partition *partition); /* or NULL */
} sheaf_partition_kind;

/* A counting sort. Filling from the back turns each client's end into its start. */
sheaf_status sheaf_group_rows(const int32_t *owners, size_t rows, size_t clients,
                              sheaf_shares *out) {
    bool is_sorted = true;
    for (size_t row = 1; is_sorted && row < rows; row++)
        is_sorted = owners[row - 1] <= owners[row];
    out->order = is_sorted ? NULL : sheaf_rows_create(rows);
    out->bounds = sheaf_rows_create(clients + 1);
    if (!out->bounds || (!out->order && !is_sorted))
        return sheaf_no_memory();
    size_t *bounds = out->bounds->numbers;
    memset(bounds, 0, (clients + 1) * sizeof *bounds);
    for (size_t row = 0; row < rows; row++)
        bounds[owners[row]]++;
    for (size_t i = 0; i < clients; i++)
        bounds[i + 1] += bounds[i];
    for (size_t row = rows; row--;) {
        size_t place = --bounds[owners[row]];
        if (out->order)
            out->order->numbers[place] = row;
    }
    return SHEAF_OK;
}

sheaf_status sheaf_split_by_owner(const sheaf_value *owners, sheaf_shares *out) {
    const int32_t *ids = owners->tensor.elements;
    size_t clients = 0;
    for (size_t row = 0; row < owners->tensor.count; row++)
        clients = (size_t)ids[row] < clients ? clients : (size_t)ids[row] + 1;
    return sheaf_group_rows(ids, owners->tensor.count, clients, out);
}

sheaf_status sheaf_sort_owners(sheaf_value **owners, sheaf_string_table **names) {
    sheaf_string_table *sorted;
    sheaf_value *renumbered = NULL;
    SHEAF_TRY(sheaf_string_table_sorted(*names, &sorted));
    sheaf_status status =
        sheaf_value_tensor(SHEAF_INT32, 1, (*owners)->tensor.sizes, NULL, &renumbered);
    if (status) {
        sheaf_release(sorted);
        return status;
    }
    const int32_t *before = (*owners)->tensor.elements;
    int32_t *after = (int32_t *)renumbered->tensor.elements;
    for (size_t row = 0, id = 0; row < renumbered->tensor.count; row++) {
        if (!row || before[row] != before[row - 1])
            sheaf_string_table_find(sorted, sheaf_string_table_word(*names, (size_t)before[row]),
                                    &id);
        after[row] = (int32_t)id;
    }
    sheaf_release(*owners);
    sheaf_release(*names);
    *owners = renumbered;
    *names = sorted;
    return SHEAF_OK;
}

static sheaf_status split_by_value(const sheaf_partition *partition, const sheaf_examples *encoded,
                                   uint64_t seed, sheaf_shares *out) {
    uint64_t *draws;
    SHEAF_TRY(
        sheaf_hash_rows(&(sheaf_table){encoded->columns, .count = encoded->count}, seed, &draws));
    int32_t *owners = sheaf_allocate(encoded->count, sizeof *owners);
    for (size_t row = 0; owners && row < encoded->count; row++)
        owners[row] = (int32_t)sheaf_scale_draw(draws[row], partition->clients);
    sheaf_status status = owners ? sheaf_group_rows(owners, encoded->count, partition->clients, out)
                                 : sheaf_no_memory();
    sheaf_free(owners);
    sheaf_free(draws);
    return status;
}

static sheaf_status split_contiguous(const sheaf_partition *partition,
                                     const sheaf_examples *encoded, uint64_t seed,
                                     sheaf_shares *out) {
    if (partition->by_value && partition->clients > 1)
        return split_by_value(partition, encoded, seed, out);
    out->bounds = sheaf_rows_create(partition->clients + 1);
    if (!out->bounds)
        return sheaf_no_memory();
    for (size_t i = 0; i <= partition->clients; i++)
        out->bounds->numbers[i] = (size_t)((__uint128_t)i * encoded->count / partition->clients);
    return SHEAF_OK;
}

static sheaf_status split_iid(const sheaf_partition *partition, const sheaf_examples *encoded,
                              uint64_t seed, sheaf_shares *out) {
    if (partition->by_value)
        return split_by_value(partition, encoded, seed, out);
    out->order = sheaf_rows_create(encoded->count);
    if (!out->order)
        return sheaf_no_memory();
    sheaf_shuffle(seed, out->order->numbers, encoded->count, encoded->count);
    return split_contiguous(partition, encoded, seed, out);
}

static sheaf_status read_dirichlet(sheaf_json place, sheaf_partition *partition) {
    SHEAF_TRY(sheaf_json_real(sheaf_json_required(place, "alpha"),
                              (sheaf_interval){.least = 1e-12, .most = 1e12}, &partition->alpha));
    return sheaf_json_boolean(sheaf_json_optional(place, "balanced"), &partition->balanced);
}

static sheaf_status read_shards(sheaf_json place, sheaf_partition *partition) {
    return sheaf_json_count(sheaf_json_required(place, "shards_per_client"), 1,
                            &partition->shards_per_client);
}

static const sheaf_partition_kind kinds[] = {
    {{"contiguous", SHEAF_WORDS("kind", "clients")}, split_contiguous, NULL},
    {{"iid", SHEAF_WORDS("kind", "clients")}, split_iid, NULL},
    {{"dirichlet", SHEAF_WORDS("kind", "clients", "alpha", "balanced")},
     sheaf_split_dirichlet,
     read_dirichlet},
    {{"shards", SHEAF_WORDS("kind", "clients", "shards_per_client")},
     sheaf_split_shards,
     read_shards},
};

sheaf_status sheaf_partition_read(sheaf_json place, sheaf_partition *out) {
    size_t row;
    int64_t clients = 0;
    SHEAF_TRY(sheaf_catalog_find(SHEAF_CATALOG("kind", kinds), place, &row));
    *out = (sheaf_partition){.place = place};
    if (!place.value)
        return SHEAF_OK;
    SHEAF_TRY(
        sheaf_json_integer(sheaf_json_required(place, "clients"), 1, SHEAF_MAX_CLIENTS, &clients));
    *out = (sheaf_partition){.kind = &kinds[row], .place = place, .clients = (size_t)clients};
    return out->kind->read ? out->kind->read(place, out) : SHEAF_OK;
}

sheaf_partition sheaf_partition_contiguous(size_t clients) {
    return (sheaf_partition){.kind = &kinds[0], .clients = clients};
}

bool sheaf_partition_needs_positions(const sheaf_partition *partition) {
    return partition->kind && partition->kind->split == split_contiguous && partition->clients > 1;
}

sheaf_status sheaf_partition_split(const sheaf_partition *partition, const sheaf_examples *encoded,
                                   uint64_t seed, sheaf_shares *out) {
    if (!partition->kind && encoded->owners)
        return sheaf_split_by_owner(encoded->owners, out);
    if (!partition->kind)
        return sheaf_mark_safe(sheaf_json_fail(
            partition->place, "missing, and data.train names no clients; add one such as "
                              "{\"kind\": \"iid\", \"clients\": 10}"));
    if (partition->place.value && encoded->owners)
        return sheaf_mark_safe(sheaf_json_fail(partition->place,
                                               "not allowed, for data.train names the client of "
                                               "each example; leave one of the two out"));
    if (partition->clients > encoded->count + MOST_EMPTY_CLIENTS)
        return sheaf_annotate_key(
            sheaf_json_required(partition->place, "clients"),
            sheaf_with_safe_message(
                sheaf_fail(SHEAF_INVALID,
                           "%zu clients share %zu examples, but at most %d may have none",
                           partition->clients, encoded->count, MOST_EMPTY_CLIENTS),
                "at most %d clients may have no examples", MOST_EMPTY_CLIENTS));
    return partition->kind->split(partition, encoded, seed, out);
}

void sheaf_shares_clear(sheaf_shares *shares) {
    sheaf_release(shares->order);
    sheaf_release(shares->bounds);
    *shares = (sheaf_shares){0};
}
