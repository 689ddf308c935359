/* Partitions that give each client its own mix of labels. Their draws go by the seed and the
 * labels' values, so a test set that is split alike gives each client the mix that it trains on. */
#include "datasets/partition.h"

#include <stdlib.h>

#include "base/random.h"
#include "datasets/error_places.h"
#include "datasets/stable_random_draws.h"

/* A label's proportions take a draw for each client, so the product of the two is bounded. */
#define MOST_DRAWS 1e9

typedef struct example {
    double label;
    uint64_t draw; /* orders the examples of one label */
    size_t row, client;
} example;

static int by_label(const void *first, const void *second) {
    const example *a = first, *b = second;
    if (a->label != b->label)
        return a->label < b->label ? -1 : 1;
    return (a->draw > b->draw) - (a->draw < b->draw);
}

/* Takes `status`. Its message quotes the data, so a site sends only `safe`. */
static sheaf_status refuse(const sheaf_partition *partition, sheaf_status status,
                           const char *safe) {
    return sheaf_annotate_key(partition->place, sheaf_with_safe_message(status, "%s", safe));
}

/* `draws` has a hash of each row if the partition goes by value, and is otherwise NULL. */
static sheaf_status list_examples(const sheaf_partition *partition, const sheaf_value *labels,
                                  uint64_t seed, const uint64_t *draws, example *examples,
                                  size_t count) {
    if (!labels || labels->tensor.count != count)
        return sheaf_mark_safe(sheaf_json_fail(
            partition->place, "needs exactly one label for each example; \"iid\" takes any"));
    for (size_t row = 0; row < count; row++) {
        double label = sheaf_real_at(labels->tensor.dtype, labels->tensor.elements, row);
        if (isnan(label))
            return refuse(partition,
                          sheaf_fail(SHEAF_INVALID, "the label of row %zu is not a number", row),
                          "a label is not a number");
        examples[row] = (example){label, draws ? draws[row] : sheaf_random(seed, row), row, 0};
    }
    qsort(examples, count, sizeof *examples, by_label);
    return SHEAF_OK;
}

/* Gives a client to each of the examples, which are sorted by label. */
typedef sheaf_status (*assigner)(const sheaf_partition *partition, uint64_t seed, example *examples,
                                 size_t count);

static sheaf_status split(const sheaf_partition *partition, const sheaf_table *rows, uint64_t seed,
                          assigner assign, sheaf_shares *out) {
    SHEAF_SCOPED_MEMORY example *examples = sheaf_allocate(rows->count, sizeof *examples);
    SHEAF_SCOPED_MEMORY uint64_t *draws = NULL;
    if (!examples)
        return sheaf_no_memory();
    if (partition->by_value)
        SHEAF_TRY(sheaf_hash_rows(rows, seed, &draws));
    SHEAF_TRY(list_examples(partition, sheaf_value_field(rows->columns, "y"), sheaf_random(seed, 0),
                            draws, examples, rows->count));
    sheaf_free(SHEAF_TAKE(draws));
    SHEAF_TRY(assign(partition, sheaf_random(seed, 1), examples, rows->count));
    SHEAF_SCOPED_MEMORY int32_t *owners = sheaf_allocate(rows->count, sizeof *owners);
    if (!owners)
        return sheaf_no_memory();
    for (size_t i = 0; i < rows->count; i++)
        owners[examples[i].row] = (int32_t)examples[i].client;
    return sheaf_group_rows(owners, rows->count, partition->clients, out);
}

/* The shard that sorting by label would put an example in, if the classes were equally common. */
static size_t shard_by_value(const sheaf_partition *partition, const example *example,
                             size_t total) {
    size_t classes = partition->classes ? partition->classes : 1;
    size_t class = (size_t)fmin(fmax(0, round(example->label)), (double)(classes - 1));
    return (class * total + sheaf_scale_draw(example->draw, total)) / classes;
}

static sheaf_status assign_shards(const sheaf_partition *partition, uint64_t seed,
                                  example *examples, size_t count) {
    size_t total = partition->clients * partition->shards_per_client;
    if (total > count)
        return refuse(
            partition,
            sheaf_fail(
                SHEAF_INVALID,
                "%zu examples are too few for %zu shards; lower clients or shards_per_client",
                count, total),
            "the examples are fewer than the shards; lower clients or shards_per_client");
    SHEAF_SCOPED sheaf_rows *places = sheaf_rows_create(total);
    if (!places)
        return sheaf_no_memory();
    sheaf_shuffle(seed, places->numbers, total, total);
    for (size_t i = 0; i < count; i++) {
        size_t shard = partition->by_value ? shard_by_value(partition, &examples[i], total)
                                           : (size_t)(((__uint128_t)(i + 1) * total - 1) / count);
        examples[i].client = places->numbers[shard] / partition->shards_per_client;
    }
    return SHEAF_OK;
}

/* The logarithm of a draw from Gamma(shape), by the method of Marsaglia and Tsang for shape + 1.
 * The draw itself would underflow when the shape is small. */
static double log_of_gamma_draw(uint64_t seed, double shape) {
    double d = shape + 2.0 / 3, c = 1 / sqrt(9 * d);
    for (uint64_t next = 1;; next += 3) {
        double normal = sqrt(-2 * log(sheaf_draw_positive(seed, next))) *
                        cos(2 * M_PI * sheaf_draw_positive(seed, next + 1));
        double v = pow(1 + c * normal, 3);
        if (v > 0 &&
            log(sheaf_draw_positive(seed, next + 2)) < normal * normal / 2 + d * (1 - v + log(v)))
            return log(d * v) + log(sheaf_draw_positive(seed, 0)) / shape;
    }
}

/* One client: its weight for the current label, and how many examples it holds so far. */
typedef struct client_share {
    double weight, held;
} client_share;

/* Returns the sum of the weights. A client that holds `enough` examples gets none. */
static double draw_weights(const sheaf_partition *partition, uint64_t seed, double enough,
                           client_share *shares) {
    double largest = -INFINITY, total = 0;
    for (size_t i = 0; i < partition->clients; i++) {
        shares[i].weight = shares[i].held >= enough
                               ? -INFINITY
                               : log_of_gamma_draw(sheaf_random(seed, i), partition->alpha);
        largest = fmax(largest, shares[i].weight);
    }
    for (size_t i = 0; i < partition->clients; i++)
        total += shares[i].weight = exp(shares[i].weight - largest);
    return total;
}

/* The examples lie evenly along the clients' weights, from a random `offset` in (0, 1]. With a
 * fixed one, every small class would go to the same few clients. By value, each lies where its own
 * draw puts it, and what a client holds is what it expects. */
static void share_out(const sheaf_partition *partition, example *examples, size_t count,
                      client_share *shares, double total, double offset) {
    size_t client = 0;
    double reach = shares[0].weight;
    for (size_t i = 0; i < count; i++) {
        double place = partition->by_value ? sheaf_fraction_of_draw(examples[i].draw)
                                           : ((double)i + offset) / (double)count;
        while (client + 1 < partition->clients && reach < total * place)
            reach += shares[++client].weight;
        examples[i].client = client;
        shares[client].held += !partition->by_value;
    }
    for (size_t i = 0; partition->by_value && i < partition->clients; i++)
        shares[i].held += shares[i].weight / total;
}

static size_t end_of_label(const example *examples, size_t first, size_t count) {
    size_t end = first;
    while (end < count && examples[end].label == examples[first].label)
        end++;
    return end;
}

static sheaf_status check_classes(const sheaf_partition *partition, const example *examples,
                                  size_t count) {
    size_t classes = 0;
    for (size_t first = 0; first < count; first = end_of_label(examples, first, count), classes++)
        if (examples[first].label != floor(examples[first].label) ||
            fabs(examples[first].label) > 0x1p53)
            return refuse(
                partition,
                sheaf_fail(SHEAF_INVALID,
                           "needs classes, but row %zu has the label %g; \"shards\" takes "
                           "any numbers",
                           examples[first].row, examples[first].label),
                "needs classes, but a label is no whole number; \"shards\" takes any numbers");
    if ((double)classes * (double)partition->clients > MOST_DRAWS)
        return refuse(partition,
                      sheaf_fail(SHEAF_INVALID,
                                 "%zu classes times %zu clients is above the limit of %.0f",
                                 classes, partition->clients, MOST_DRAWS),
                      "there are too many classes for so many clients");
    return SHEAF_OK;
}

static sheaf_status assign_dirichlet(const sheaf_partition *partition, uint64_t seed,
                                     example *examples, size_t count) {
    SHEAF_TRY(check_classes(partition, examples, count));
    SHEAF_SCOPED_MEMORY client_share *shares = sheaf_allocate(partition->clients, sizeof *shares);
    if (!shares)
        return sheaf_no_memory();
    /* To balance by value, every class has its turn, whether or not any row has it. */
    size_t classes = partition->by_value && partition->balanced ? partition->classes : 0;
    double all = (double)(partition->by_value ? classes : count);
    double enough = partition->balanced && all ? all / (double)partition->clients : INFINITY;
    for (size_t first = 0, class = 0; first < count; class ++) {
        double label =
            class < classes ? fmin((double)class, examples[first].label) : examples[first].label;
        size_t end = label == examples[first].label ? end_of_label(examples, first, count) : first;
        uint64_t own_seed = sheaf_random(seed, (uint64_t)(int64_t)label);
        double total = draw_weights(partition, own_seed, enough, shares);
        share_out(partition, examples + first, end - first, shares, total,
                  sheaf_draw_positive(own_seed, partition->clients));
        first = end;
    }
    return SHEAF_OK;
}

sheaf_status sheaf_split_dirichlet(const sheaf_partition *partition, const sheaf_table *rows,
                                   uint64_t seed, sheaf_shares *out) {
    return split(partition, rows, seed, assign_dirichlet, out);
}

sheaf_status sheaf_split_shards(const sheaf_partition *partition, const sheaf_table *rows,
                                uint64_t seed, sheaf_shares *out) {
    return split(partition, rows, seed, assign_shards, out);
}
