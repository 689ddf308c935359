#include "datasets/partition.h"

#include "base/limits.h"
#include "base/random.h"
#include "datasets/error_places.h"
#include "datasets/stable_random_draws.h"
#include <string.h>

/* A client costs memory even if it has no examples, so a stray digit must not make billions. */
enum {
    MOST_EMPTY_CLIENTS = 1000000
};

typedef struct sheaf_partition_kind {
    const char *name;
    sheaf_status (*split)(const sheaf_partition *partition, const sheaf_table *rows, uint64_t seed,
                          sheaf_shares *out);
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

static sheaf_status split_by_value(const sheaf_partition *partition, const sheaf_table *rows,
                                   uint64_t seed, sheaf_shares *out) {
    SHEAF_SCOPED_MEMORY uint64_t *draws = NULL;
    SHEAF_TRY(sheaf_hash_rows(rows, seed, &draws));
    SHEAF_SCOPED_MEMORY int32_t *owners = sheaf_allocate(rows->count, sizeof *owners);
    if (!owners)
        return sheaf_no_memory();
    for (size_t row = 0; row < rows->count; row++)
        owners[row] = (int32_t)sheaf_scale_draw(draws[row], partition->clients);
    return sheaf_group_rows(owners, rows->count, partition->clients, out);
}

static sheaf_status split_contiguous(const sheaf_partition *partition, const sheaf_table *rows,
                                     uint64_t seed, sheaf_shares *out) {
    if (partition->by_value && partition->clients > 1)
        return split_by_value(partition, rows, seed, out);
    out->bounds = sheaf_rows_create(partition->clients + 1);
    if (!out->bounds)
        return sheaf_no_memory();
    for (size_t i = 0; i <= partition->clients; i++)
        out->bounds->numbers[i] = (size_t)((__uint128_t)i * rows->count / partition->clients);
    return SHEAF_OK;
}

static sheaf_status split_iid(const sheaf_partition *partition, const sheaf_table *rows,
                              uint64_t seed, sheaf_shares *out) {
    if (partition->by_value)
        return split_by_value(partition, rows, seed, out);
    out->order = sheaf_rows_create(rows->count);
    if (!out->order)
        return sheaf_no_memory();
    sheaf_shuffle(seed, out->order->numbers, rows->count, rows->count);
    return split_contiguous(partition, rows, seed, out);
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
    {"contiguous", split_contiguous, NULL},
    {"iid", split_iid, NULL},
    {"dirichlet", sheaf_split_dirichlet, read_dirichlet},
    {"shards", sheaf_split_shards, read_shards},
};

sheaf_status sheaf_partition_read(sheaf_json place, sheaf_partition *out) {
    size_t row;
    int64_t clients = 0;
    SHEAF_TRY(SHEAF_JSON_JOB_KIND(place, "partition", kinds, &row));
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

sheaf_status sheaf_partition_split(const sheaf_partition *partition, const sheaf_table *rows,
                                   const sheaf_value *owners, uint64_t seed, sheaf_shares *out) {
    if (!partition->kind && owners)
        return sheaf_split_by_owner(owners, out);
    if (!partition->kind)
        return sheaf_mark_safe(sheaf_json_fail(
            partition->place, "missing, and data.train names no clients; add one such as "
                              "{\"kind\": \"iid\", \"clients\": 10}"));
    if (partition->place.value && owners)
        return sheaf_mark_safe(sheaf_json_fail(partition->place,
                                               "not allowed, for data.train names the client of "
                                               "each example; leave one of the two out"));
    if (partition->clients > rows->count + MOST_EMPTY_CLIENTS)
        return sheaf_annotate_key(
            sheaf_json_required(partition->place, "clients"),
            sheaf_with_safe_message(
                sheaf_fail(SHEAF_INVALID,
                           "%zu clients share %zu examples, but at most %d may have none",
                           partition->clients, rows->count, MOST_EMPTY_CLIENTS),
                "at most %d clients may have no examples", MOST_EMPTY_CLIENTS));
    return partition->kind->split(partition, rows, seed, out);
}

void sheaf_shares_clear(sheaf_shares *shares) {
    sheaf_release(shares->order);
    sheaf_release(shares->bounds);
    *shares = (sheaf_shares){0};
}
