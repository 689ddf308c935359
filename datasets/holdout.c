/* Holds out a fraction of each client's examples, to test on. */
#include "datasets/partition.h"

#include "base/random.h"
#include "datasets/stable_random_draws.h"

static void append_row(const sheaf_table *table, size_t index, sheaf_rows *rows) {
    size_t place = table->first + index;
    rows->numbers[rows->count++] = table->order ? table->order->numbers[place] : place;
}

/* The share is rounded by chance, so that clients with a few examples each still give the fraction.
 * Each row is held with the chance that leaves exactly enough, so the rows stay in order. */
static void choose_by_position(sheaf_holdout side, size_t client, const sheaf_table *table,
                               sheaf_rows *rows) {
    uint64_t seed = sheaf_random(side.seed, 2 * client + 1);
    size_t wanted =
        (size_t)(side.fraction * (double)table->count + sheaf_draw_fraction(side.seed, 2 * client));
    for (size_t i = 0; i < table->count; i++) {
        bool is_held = sheaf_random_below(seed, i, table->count - i) < wanted;
        wanted -= is_held;
        if (is_held == side.is_test)
            append_row(table, i, rows);
    }
}

/* Appends a client's rows of this side, for which `rows` has room. */
static sheaf_status choose(sheaf_holdout side, size_t client, const sheaf_table *table,
                           sheaf_rows *rows) {
    if (!side.by_value) {
        choose_by_position(side, client, table, rows);
        return SHEAF_OK;
    }
    SHEAF_SCOPED_MEMORY uint64_t *draws = NULL;
    uint64_t seed = sheaf_random(side.seed, sheaf_hash_client(side.names, client));
    SHEAF_TRY(sheaf_hash_rows(table, seed, &draws));
    for (size_t i = 0; i < table->count; i++)
        if ((sheaf_fraction_of_draw(draws[i]) < side.fraction) == side.is_test)
            append_row(table, i, rows);
    return SHEAF_OK;
}

sheaf_status sheaf_holdout_table(sheaf_holdout side, size_t client, sheaf_table *table) {
    if (!side.fraction)
        return SHEAF_OK;
    sheaf_rows *order = sheaf_rows_create(table->count);
    if (!order)
        return sheaf_no_memory();
    order->count = 0;
    sheaf_status status = choose(side, client, table, order);
    sheaf_release(table->order);
    *table = (sheaf_table){table->columns, order, .count = order->count};
    return status;
}

sheaf_status sheaf_holdout_shares(sheaf_holdout side, sheaf_value *examples,
                                  const sheaf_shares *shares, sheaf_shares *out) {
    if (!side.fraction) {
        *out = (sheaf_shares){sheaf_retain(shares->order), sheaf_retain(shares->bounds)};
        return SHEAF_OK;
    }
    size_t clients = shares->bounds->count - 1;
    const size_t *whole = shares->bounds->numbers;
    *out = (sheaf_shares){sheaf_rows_create(whole[clients]), sheaf_rows_create(clients + 1)};
    if (!out->order || !out->bounds)
        return sheaf_no_memory();
    out->order->count = 0;
    for (size_t i = 0; i < clients; i++) {
        sheaf_table table = {examples, shares->order, whole[i], whole[i + 1] - whole[i], 0};
        SHEAF_TRY(choose(side, i, &table, out->order));
        out->bounds->numbers[i + 1] = out->order->count;
    }
    return SHEAF_OK;
}
