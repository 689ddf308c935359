/* Opens a data set whose files this process reads: loads each source, learns the encoding, encodes
 * the examples, divides them among clients and holds some out. */
#include <unistd.h>

#include "base/random.h"
#include "datasets/encoding/encode.h"
#include "datasets/encoding/moments.h"
#include "datasets/error_places.h"
#include "datasets/formats/tensor_rows.h"

/* The training or the test source, while it is being opened. */
typedef struct part {
    sheaf_reading reading;
    sheaf_client_index *client_index; /* NULL if the source is read whole */

    /* All of the source; or with a client index, only the `first` client that has examples. */
    size_t first;
    sheaf_raw_examples raw;
    sheaf_value *examples; /* once they are encoded */
    sheaf_shares shares;   /* of their rows, before any is held out */
} part;

typedef struct opener {
    const sheaf_data_config *config;
    const sheaf_dataset_options *options;
    sheaf_federated_dataset *dataset;
    part *train, *test;
} opener;

static void clear_part(part *part) {
    sheaf_release(part->client_index);
    sheaf_raw_examples_clear(&part->raw);
    sheaf_release(part->examples);
    sheaf_shares_clear(&part->shares);
}

static sheaf_status load(part *part) {
    return sheaf_source_load_first(&part->reading, &part->client_index, &part->first, &part->raw);
}

/* What the source calls its clients, or NULL. */
static sheaf_string_table *names_of(const part *part) {
    return part->client_index ? part->client_index->clients : part->raw.clients;
}

static sheaf_status add_words(const sheaf_raw_examples *raw, sheaf_encoding *encoding,
                              sheaf_word_counts *counts) {
    SHEAF_TRY(sheaf_encoding_unite(encoding, raw->found));
    return counts ? sheaf_count_words(counts, encoding, raw) : SHEAF_OK;
}

/* The whole encoding, whose open columns have every word of the source. That takes a pass over all
 * clients' files, but only if a column is open. `counts` may be NULL. The caller releases `out`
 * even if this fails. */
static sheaf_status survey(const part *part, sheaf_word_counts *counts, sheaf_encoding **out) {
    SHEAF_TRY(sheaf_encoding_fork(part->raw.found, out));
    SHEAF_TRY(add_words(&part->raw, *out, counts));
    if (!part->client_index || !sheaf_encoding_is_open(*out))
        return SHEAF_OK;
    sheaf_reading reading = part->reading;
    reading.known_encoding = *out;
    for (size_t client = part->first + 1; client < sheaf_string_table_count(names_of(part));
         client++) {
        SHEAF_SCOPED_WITH(sheaf_raw_examples_clear) sheaf_raw_examples raw = {0};
        SHEAF_TRY(sheaf_source_load_client(&reading, part->client_index, client, &raw));
        SHEAF_TRY(add_words(&raw, *out, counts));
    }
    return SHEAF_OK;
}

/* If `encoding` lacks moments, this is done again once it has them. */
static sheaf_status encode(part *part, const sheaf_encoding *encoding) {
    char room[PATH_MAX];
    const char *path = part->client_index
                           ? sheaf_client_index_file(part->client_index, part->first, room).path
                           : NULL;
    part->raw.is_alone = !part->client_index && !part->reading.root;
    sheaf_values_clear(&part->examples, 1);
    sheaf_status status =
        sheaf_examples_create(&part->raw, encoding, &part->reading, path, &part->examples);
    if (!sheaf_encoding_unmeasured_feature(encoding)) {
        sheaf_values_clear(&part->raw.x, 1);
        sheaf_values_clear(&part->raw.x_remainders, 1);
    }
    return sheaf_annotate_key(part->reading.source->place, status);
}

/* A private job renumbers the clients by name, because the order in which they first appear would
 * reveal something about single rows. */
static sheaf_status sort_clients(const opener *self, part *part) {
    sheaf_raw_examples *raw = &part->raw;
    sheaf_string_table *sorted;
    if (self->options->split == SHEAF_SPLIT_BY_POSITION || part->client_index || !raw->clients)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_string_table_sorted(raw->clients, &sorted));
    int32_t *owners = raw->owners->tensor.elements, previous = -1;
    for (size_t row = 0, id = 0; row < raw->owners->tensor.count; row++) {
        if (owners[row] != previous)
            sheaf_string_table_find(
                sorted, sheaf_string_table_word(raw->clients, (size_t)owners[row]), &id);
        previous = owners[row];
        owners[row] = (int32_t)id;
    }
    sheaf_release(raw->clients);
    raw->clients = sorted;
    return SHEAF_OK;
}

/* A site that names no clients and has no partition is one client. */
static sheaf_status divide(const opener *self, part *part, const sheaf_value *owners) {
    sheaf_partition partition = self->config->partition;
    if (self->options->location == SHEAF_AT_SITE && !partition.kind && !owners)
        partition = sheaf_partition_contiguous(1);
    partition.by_value = self->options->split == SHEAF_SPLIT_FOR_ROWS;
    partition.classes = sheaf_input_spec_classes(&self->options->input_spec);
    sheaf_table rows = sheaf_examples_table(part->examples);
    return sheaf_partition_split(&partition, &rows, owners, self->options->seed, &part->shares);
}

static sheaf_holdout side_of(const opener *self, bool is_test) {
    return (sheaf_holdout){.fraction = self->config->test_fraction,
                           .seed = sheaf_random(~self->options->seed, 0),
                           .is_test = is_test,
                           .by_value = self->options->split != SHEAF_SPLIT_BY_POSITION,
                           .names = names_of(self->train)};
}

/* The clients of a part, with only their rows on this side of the holdout. */
static sheaf_status make_clients(const opener *self, const part *part, sheaf_holdout side,
                                 sheaf_clients **out) {
    sheaf_reading reading = part->reading;
    reading.known_encoding = self->dataset->encoding;
    if (part->client_index)
        return sheaf_clients_in_files(part->client_index, &reading, self->config, part->examples,
                                      side, out);
    SHEAF_SCOPED_WITH(sheaf_shares_clear) sheaf_shares chosen = {0};
    SHEAF_TRY(sheaf_holdout_shares(side, part->examples, &part->shares, &chosen));
    return sheaf_clients_in_memory(part->examples, &chosen, &reading, out);
}

/* The training source's clients, on one side of the holdout. */
static sheaf_status open_side(const opener *self, bool is_test, sheaf_clients **out) {
    SHEAF_TRY(make_clients(self, self->train, side_of(self, is_test), out));
    (*out)->names = sheaf_retain(names_of(self->train));
    return SHEAF_OK;
}

static sheaf_status measure_moments(const opener *self) {
    SHEAF_SCOPED_WITH(sheaf_clients_close) sheaf_clients *clients = NULL;
    SHEAF_TRY(open_side(self, false, &clients));
    return sheaf_measure_moments(clients, self->options, self->dataset);
}

static sheaf_status open_train(const opener *self) {
    const sheaf_data_config *config = self->config;
    sheaf_federated_dataset *dataset = self->dataset;
    part *train = self->train;
    SHEAF_TRY(load(train));
    SHEAF_TRY(sheaf_check_privacy(config, self->options, train->raw.found));
    if (train->client_index && config->partition.kind)
        return sheaf_mark_safe(sheaf_json_fail(
            config->partition.place,
            "not allowed, for data.train keeps each client's examples apart; leave it out"));
    SHEAF_TRY(survey(train, NULL, &dataset->encoding));
    SHEAF_TRY(sheaf_encoding_close(dataset->encoding));
    SHEAF_TRY(encode(train, dataset->encoding));
    SHEAF_TRY(sort_clients(self, train));
    if (!train->client_index) {
        dataset->dropped += train->raw.dropped;
        SHEAF_TRY(divide(self, train, train->raw.owners));
    }
    if (self->options->location != SHEAF_AT_SITE &&
        sheaf_encoding_unmeasured_feature(dataset->encoding)) {
        SHEAF_TRY(measure_moments(self));
        SHEAF_TRY(encode(train, dataset->encoding));
    }
    return open_side(self, false, &dataset->train);
}

/* Cuts these rows of a part, or with NULL all, into shards. The shards depend only on the count of
 * rows, which fixes the order of every sum. */
static sheaf_status open_shards(const opener *self, part *part, const sheaf_rows *order) {
    size_t all = sheaf_examples_table(part->examples).count, count = order ? order->count : all;
    if (!count && self->options->location != SHEAF_AT_SITE)
        return sheaf_json_fail(sheaf_json_required(self->config->place, "test"),
                               "this fraction of the %zu examples is none; raise it", all);
    sheaf_partition shards = sheaf_partition_contiguous(
        count ? (count + SHEAF_TEST_SHARD_ROWS - 1) / SHEAF_TEST_SHARD_ROWS : 1);
    sheaf_shares_clear(&part->shares);
    part->shares.order = sheaf_retain(order);
    SHEAF_TRY(
        sheaf_partition_split(&shards, &(sheaf_table){.count = count}, NULL, 0, &part->shares));
    return make_clients(self, part, (sheaf_holdout){0}, &self->dataset->test);
}

static sheaf_status open_held_out(const opener *self) {
    part *train = self->train;
    if (train->client_index || self->options->test_by_client)
        return open_side(self, true, &self->dataset->test);
    SHEAF_SCOPED_WITH(sheaf_shares_clear) sheaf_shares held = {0};
    SHEAF_TRY(sheaf_holdout_shares(side_of(self, true), train->examples, &train->shares, &held));
    return open_shards(self, train, held.order);
}

/* A name that training lacks gets the next id that is free. */
static sheaf_status match_ids(const sheaf_clients *train, sheaf_clients *test) {
    size_t next = train->count;
    test->ids = sheaf_rows_create(sheaf_string_table_count(test->names));
    if (!test->ids)
        return sheaf_no_memory();
    for (size_t i = 0; i < test->ids->count; i++)
        if (!train->names ||
            !sheaf_string_table_find(train->names, sheaf_string_table_word(test->names, i),
                                     &test->ids->numbers[i]))
            test->ids->numbers[i] = next++;
    return SHEAF_OK;
}

/* Test clients are matched to the training ones by name, or else made by the same partition. */
static sheaf_status open_test_clients(const opener *self) {
    sheaf_federated_dataset *dataset = self->dataset;
    part *test = self->test;
    const sheaf_string_table *trained = names_of(self->train);
    const sheaf_string_table *names = trained || test->client_index ? names_of(test) : NULL;
    if (trained && !names)
        return sheaf_mark_safe(sheaf_json_fail(
            self->config->test.place,
            "it must name its clients, as data.train does, to be tested by client"));
    if (!test->client_index)
        SHEAF_TRY(divide(self, test, names ? test->raw.owners : NULL));
    SHEAF_TRY(make_clients(self, test, (sheaf_holdout){0}, &dataset->test));
    dataset->test->names = sheaf_retain(names);
    return names && self->options->test_by_client ? match_ids(dataset->train, dataset->test)
                                                  : SHEAF_OK;
}

static sheaf_status open_test(const opener *self) {
    sheaf_federated_dataset *dataset = self->dataset;
    part *test = self->test;
    if (dataset->train)
        test->reading.known_encoding = dataset->encoding;
    SHEAF_TRY(load(test));
    if (!dataset->train) {
        dataset->encoding = sheaf_retain(test->raw.found);
        SHEAF_TRY(sheaf_json_annotate(
            self->config->place,
            sheaf_encoding_expect_declared(dataset->encoding,
                                           "the model file does not say how the data is encoded")));
    }
    SHEAF_TRY(encode(test, dataset->encoding));
    SHEAF_TRY(sort_clients(self, test));
    if (test->client_index)
        return open_test_clients(self);
    dataset->dropped += test->raw.dropped;
    return self->options->test_by_client ? open_test_clients(self) : open_shards(self, test, NULL);
}

bool sheaf_may_learn(const sheaf_data_config *config, const sheaf_encoding *known) {
    return !known->is_whole && config->train.format &&
           (config->train.format->is_text || sheaf_encoding_uses_moments(known)) &&
           (config->train.references || access(config->train.x_path, F_OK) == 0);
}

sheaf_status sheaf_open_locally(const sheaf_data_config *config,
                                const sheaf_dataset_options *options,
                                sheaf_federated_dataset *dataset) {
    sheaf_input_spec train_spec = options->input_spec;
    train_spec.is_private = options->is_private;
    SHEAF_SCOPED_WITH(clear_part)
    part train = {
        .reading = {&config->train, options->root, options->encoding, .input_spec = &train_spec}};
    SHEAF_SCOPED_WITH(clear_part)
    part test = {.reading = {&config->test, options->root, options->encoding,
                             .input_spec = &options->input_spec}};
    /* A worker's job comes from its caller, who must not reach the worker's backends this way. */
    if (options->location == SHEAF_AT_COORDINATOR) {
        train.reading.stack = test.reading.stack = options->stack;
        train.reading.context = test.reading.context = options->context;
    }
    opener self = {config, options, dataset, &train, &test};
    if (options->purpose != SHEAF_ONLY_TEST || options->test_by_client || !config->test.format ||
        sheaf_may_learn(config, options->encoding)) {
        SHEAF_TRY(open_train(&self));
        SHEAF_TRY(sheaf_clients_publish(dataset->train, options->stack));
    }
    if (!config->has_test || options->purpose == SHEAF_ONLY_TRAIN)
        return SHEAF_OK;
    SHEAF_TRY(config->test.format ? open_test(&self) : open_held_out(&self));
    return sheaf_clients_publish(dataset->test, options->stack);
}

sheaf_status sheaf_survey_locally(const sheaf_data_config *config,
                                  const sheaf_dataset_options *options, sheaf_encoding **out) {
    SHEAF_SCOPED_WITH(clear_part)
    part train = {.reading = {&config->train, options->root, options->encoding,
                              .input_spec = &options->input_spec}};
    SHEAF_SCOPED_WITH(sheaf_word_counts_clear) sheaf_word_counts counts = {0};
    SHEAF_SCOPED sheaf_encoding *found = NULL;
    SHEAF_TRY(load(&train));
    if (train.raw.has_unsure_names)
        return sheaf_mark_safe(
            sheaf_json_fail(config->train.place,
                            "%s: its header may be a row of data, which stays at the site; list "
                            "the \"features\", or set \"header\" or \"skip\"",
                            config->train.x_path));
    SHEAF_TRY(sheaf_mark_safe(sheaf_check_privacy(config, options, train.raw.found)));
    SHEAF_TRY(survey(&train, &counts, &found));
    SHEAF_TRY(sheaf_drop_rare_words(&counts, found));
    *out = SHEAF_TAKE(found);
    return SHEAF_OK;
}
