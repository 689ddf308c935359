#include "learning/data/holdout.h"

#include "learning/draws.h"

/* Rounding goes by chance, so that clients with a few examples each still give the fraction. */
static size_t count_held(sheaf_holdout side, size_t client, size_t count) {
    double chance = sheaf_draw_fraction(side.seed, 2 * client);
    size_t held = (size_t)(side.fraction * (double)count + chance);
    return held < count ? held : count;
}

static size_t count_side(sheaf_holdout side, size_t client, size_t count) {
    size_t held = count_held(side, client, count);
    return side.is_test ? held : count - held;
}

/* Each row is held with the chance that leaves exactly enough, so the rows stay in order. */
static void choose_rows(sheaf_holdout side, size_t client, const sheaf_table *table, size_t *out) {
    uint64_t seed = sheaf_random(side.seed, 2 * client + 1);
    size_t wanted = count_held(side, client, table->count);
    for (size_t i = 0; i < table->count; i++) {
        bool is_held = sheaf_random_below(seed, i, table->count - i) < wanted;
        wanted -= is_held;
        if (is_held == side.is_test)
            *out++ = table->order ? table->order->numbers[table->first + i] : table->first + i;
    }
}

sheaf_status sheaf_holdout_table(sheaf_holdout side, size_t client, sheaf_table *table) {
    if (!side.fraction)
        return SHEAF_OK;
    sheaf_rows *order = sheaf_rows_create(count_side(side, client, table->count));
    if (!order)
        return sheaf_no_memory();
    choose_rows(side, client, table, order->numbers);
    sheaf_release(table->order);
    *table = (sheaf_table){table->columns, order, .count = order->count};
    return SHEAF_OK;
}

sheaf_status sheaf_holdout_shares(sheaf_holdout side, const sheaf_shares *shares,
                                  sheaf_shares *out) {
    if (!side.fraction) {
        *out = (sheaf_shares){sheaf_retain(shares->order), sheaf_retain(shares->bounds)};
        return SHEAF_OK;
    }
    size_t clients = shares->bounds->count - 1;
    const size_t *whole = shares->bounds->numbers;
    out->bounds = sheaf_rows_create(clients + 1);
    if (!out->bounds)
        return sheaf_no_memory();
    size_t *bounds = out->bounds->numbers;
    for (size_t i = 0; i < clients; i++)
        bounds[i + 1] = bounds[i] + count_side(side, i, whole[i + 1] - whole[i]);
    out->order = sheaf_rows_create(bounds[clients]);
    if (!out->order)
        return sheaf_no_memory();
    for (size_t i = 0; i < clients; i++) {
        sheaf_table table = {NULL, shares->order, whole[i], whole[i + 1] - whole[i], 0};
        choose_rows(side, i, &table, out->order->numbers + bounds[i]);
    }
    return SHEAF_OK;
}
