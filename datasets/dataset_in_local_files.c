/* A corpus whose files this process reads. */
#include "datasets/federated_dataset.h"

#include <unistd.h>

#include "base/random.h"
#include "datasets/encoding/moments.h"
#include "datasets/holding.h"
#include "datasets/partition.h"

typedef struct opening {
    const sheaf_data_config *config;
    const sheaf_dataset_options *options;
    sheaf_federated_dataset *dataset;
    sheaf_input_spec train_needs;
    sheaf_holding train, test;
    sheaf_shares shares; /* of the training data, before any is held out */
} opening;

bool sheaf_may_learn(const sheaf_data_config *config, const sheaf_encoding *known) {
    return !known->is_whole && config->train.format &&
           (config->train.format->is_text || sheaf_encoding_uses_moments(known)) &&
           access(config->train.x_path, F_OK) == 0;
}

static sheaf_holdout side_of(const opening *self, bool is_test) {
    return (sheaf_holdout){self->config->test_fraction, sheaf_random(~self->options->seed, 0),
                           is_test, self->options->split != SHEAF_SPLIT_BY_POSITION,
                           sheaf_holding_names(&self->train)};
}

/* The order in which clients first appear would tell of single rows. */
static sheaf_status encode(const opening *self, sheaf_holding *holding) {
    SHEAF_TRY(sheaf_holding_encode(holding, self->dataset->encoding));
    if (self->options->split == SHEAF_SPLIT_BY_POSITION || holding->client_index ||
        !holding->raw.clients)
        return SHEAF_OK;
    return sheaf_sort_owners(&holding->encoded->owners, &holding->raw.clients);
}

/* One side of a holding: the clients of its client index, or else these shares of its rows. */
static sheaf_status make_clients(const opening *self, const sheaf_holding *holding,
                                 const sheaf_shares *shares, sheaf_holdout side,
                                 sheaf_clients **out) {
    sheaf_reading reading = holding->reading;
    reading.known_encoding = self->dataset->encoding;
    if (holding->client_index)
        return sheaf_clients_of_files(holding->client_index, &reading, self->config,
                                      holding->encoded->batch_type, side, out);
    sheaf_shares chosen = {0};
    sheaf_status status = sheaf_holdout_shares(side, holding->encoded, shares, &chosen);
    if (!status)
        status = sheaf_clients_of_shares(holding->encoded, &chosen, reading.known_encoding,
                                         reading.input_spec, out);
    sheaf_shares_clear(&chosen);
    return status;
}

/* Takes `clients`, and the `status` of making them. */
static sheaf_status populate(const opening *self, sheaf_clients *clients, sheaf_status status,
                             const sheaf_string_table *names, sheaf_clients **out) {
    *out = clients;
    SHEAF_TRY(status);
    clients->names = sheaf_retain(names);
    return sheaf_clients_publish(clients, self->options->stack);
}

/* A site that says nothing of clients is one. */
static sheaf_status share_out(const opening *self, const sheaf_examples *encoded,
                              sheaf_shares *out) {
    sheaf_partition partition = self->config->partition;
    if (self->options->location == SHEAF_AT_SITE && !partition.kind && !encoded->owners)
        partition = sheaf_partition_contiguous(1);
    partition.by_value = self->options->split == SHEAF_SPLIT_FOR_ROWS;
    partition.classes = sheaf_input_spec_classes(&self->options->input_spec);
    return sheaf_partition_split(&partition, encoded, self->options->seed, out);
}

static sheaf_status standardize(opening *self) {
    sheaf_clients *clients = NULL;
    sheaf_encoding *measured = NULL;
    sheaf_status status =
        make_clients(self, &self->train, &self->shares, side_of(self, false), &clients);
    if (!status)
        status = sheaf_measure_moments(clients, self->options, &measured);
    sheaf_clients_close(&clients);
    SHEAF_TRY(status);
    sheaf_release(self->dataset->encoding);
    self->dataset->encoding = measured;
    return sheaf_holding_encode(&self->train, measured);
}

static sheaf_status open_train(opening *self, const sheaf_encoding *known) {
    const sheaf_data_config *config = self->config;
    const sheaf_dataset_options *options = self->options;
    sheaf_federated_dataset *dataset = self->dataset;
    SHEAF_TRY(sheaf_holding_open(
        &(sheaf_reading){&config->train, options->root, known, &self->train_needs}, &self->train));
    SHEAF_TRY(sheaf_check_privacy(config, options, self->train.raw.found));
    if (self->train.client_index && config->partition.kind)
        return sheaf_mark_safe(sheaf_json_fail(
            config->partition.place,
            "not allowed, for data.train keeps each client's examples apart; leave it out"));
    SHEAF_TRY(sheaf_holding_survey(&self->train, 0, &dataset->encoding));
    SHEAF_TRY(sheaf_encoding_close(dataset->encoding));
    SHEAF_TRY(encode(self, &self->train));
    if (!self->train.client_index) {
        dataset->dropped += self->train.raw.dropped;
        SHEAF_TRY(share_out(self, self->train.encoded, &self->shares));
    }
    if (options->location != SHEAF_AT_SITE && sheaf_encoding_unmeasured_feature(dataset->encoding))
        SHEAF_TRY(standardize(self));
    sheaf_clients *clients = NULL;
    sheaf_status status =
        make_clients(self, &self->train, &self->shares, side_of(self, false), &clients);
    return populate(self, clients, status, sheaf_holding_names(&self->train), &dataset->train);
}

/* The shards depend on the count of examples alone, and so the order of every sum does. */
static sheaf_status open_shards(opening *self, const sheaf_holding *holding,
                                const sheaf_rows *order) {
    sheaf_examples rows = {.count = order ? order->count : holding->encoded->count};
    if (!rows.count && self->options->location != SHEAF_AT_SITE)
        return sheaf_json_fail(sheaf_json_required(self->config->place, "test"),
                               "this fraction of the %zu examples is none; raise it",
                               holding->encoded->count);
    sheaf_partition shards = sheaf_partition_contiguous(
        rows.count ? (rows.count + SHEAF_TEST_SHARD_ROWS - 1) / SHEAF_TEST_SHARD_ROWS : 1);
    sheaf_shares shares = {sheaf_retain(order), NULL};
    sheaf_clients *clients = NULL;
    sheaf_status status = sheaf_partition_split(&shards, &rows, 0, &shares);
    if (!status)
        status = make_clients(self, holding, &shares, (sheaf_holdout){0}, &clients);
    sheaf_shares_clear(&shares);
    return populate(self, clients, status, NULL, &self->dataset->test);
}

static sheaf_status open_held_out(opening *self) {
    sheaf_holding *train = &self->train;
    if (train->client_index || self->options->test_by_client) {
        sheaf_clients *clients = NULL;
        sheaf_status status =
            make_clients(self, train, &self->shares, side_of(self, true), &clients);
        return populate(self, clients, status, sheaf_holding_names(train), &self->dataset->test);
    }
    sheaf_shares held = {0};
    sheaf_status status =
        sheaf_holdout_shares(side_of(self, true), train->encoded, &self->shares, &held);
    if (!status)
        status = open_shards(self, train, held.order);
    sheaf_shares_clear(&held);
    return status;
}

/* A name that training lacks gets the next id that is free. */
static sheaf_status match_ids(const opening *self, const sheaf_string_table *names,
                              sheaf_rows **out) {
    const sheaf_string_table *trained = sheaf_holding_names(&self->train);
    size_t next = self->dataset->train->count;
    *out = sheaf_rows_create(sheaf_string_table_count(names));
    if (!*out)
        return sheaf_no_memory();
    for (size_t i = 0; i < (*out)->count; i++)
        if (!trained || !sheaf_string_table_find(trained, sheaf_string_table_word(names, i),
                                                 &(*out)->numbers[i]))
            (*out)->numbers[i] = next++;
    return SHEAF_OK;
}

/* Test clients are matched to the training ones by name, or else made by the same partition. */
static sheaf_status open_test_clients(opening *self) {
    const sheaf_string_table *trained = sheaf_holding_names(&self->train);
    const sheaf_string_table *names =
        trained || self->test.client_index ? sheaf_holding_names(&self->test) : NULL;
    if (trained && !names)
        return sheaf_mark_safe(sheaf_json_fail(
            self->config->test.place,
            "it must name its clients, as data.train does, to be tested by client"));
    sheaf_examples rows = *self->test.encoded;
    rows.owners = names ? rows.owners : NULL;
    sheaf_shares shares = {0};
    sheaf_clients *clients = NULL;
    sheaf_status status = self->test.client_index ? SHEAF_OK : share_out(self, &rows, &shares);
    if (!status)
        status = make_clients(self, &self->test, &shares, (sheaf_holdout){0}, &clients);
    if (!status && names && self->options->test_by_client)
        status = match_ids(self, names, &clients->ids);
    sheaf_shares_clear(&shares);
    return populate(self, clients, status, names, &self->dataset->test);
}

static sheaf_status open_test(opening *self, const sheaf_encoding *known) {
    const sheaf_dataset_options *options = self->options;
    sheaf_federated_dataset *dataset = self->dataset;
    sheaf_reading reading = {&self->config->test, options->root,
                             dataset->train ? dataset->encoding : known, &options->input_spec};
    SHEAF_TRY(sheaf_holding_open(&reading, &self->test));
    if (!dataset->train) {
        dataset->encoding = sheaf_retain(self->test.raw.found);
        SHEAF_TRY(sheaf_json_annotate(
            self->config->place,
            sheaf_encoding_expect_declared(dataset->encoding,
                                           "the model file does not say how the data is encoded")));
    }
    SHEAF_TRY(encode(self, &self->test));
    if (self->test.client_index)
        return open_test_clients(self);
    dataset->dropped += self->test.raw.dropped;
    return options->test_by_client ? open_test_clients(self) : open_shards(self, &self->test, NULL);
}

sheaf_status sheaf_open_locally(const sheaf_data_config *config,
                                const sheaf_dataset_options *options, const sheaf_encoding *known,
                                sheaf_federated_dataset *dataset) {
    opening self = {.config = config,
                    .options = options,
                    .dataset = dataset,
                    .train_needs = options->input_spec};
    self.train_needs.is_private = options->is_private;
    bool needs_train = options->purpose != SHEAF_ONLY_TEST || options->test_by_client ||
                       !config->test.format || sheaf_may_learn(config, known);
    sheaf_status status = needs_train ? open_train(&self, known) : SHEAF_OK;
    if (!status && config->has_test && options->purpose != SHEAF_ONLY_TRAIN)
        status = config->test.format ? open_test(&self, known) : open_held_out(&self);
    sheaf_holding_clear(&self.train);
    sheaf_holding_clear(&self.test);
    sheaf_shares_clear(&self.shares);
    return status;
}

sheaf_status sheaf_survey_locally(const sheaf_data_config *config,
                                  const sheaf_dataset_options *options, const sheaf_encoding *known,
                                  sheaf_encoding **out) {
    sheaf_holding train = {0};
    sheaf_status status = sheaf_holding_open(
        &(sheaf_reading){&config->train, options->root, known, &options->input_spec}, &train);
    if (!status && train.raw.has_unsure_names)
        status = sheaf_mark_safe(
            sheaf_json_fail(config->train.place,
                            "%s: its header may be a row of data, which stays at the site; list "
                            "the \"features\", or set \"header\" or \"skip\"",
                            config->train.x_path));
    if (!status)
        status = sheaf_mark_safe(sheaf_check_privacy(config, options, train.raw.found));
    if (!status)
        status = sheaf_holding_survey(&train, SHEAF_LEAST_ROWS_TOLD, out);
    sheaf_holding_clear(&train);
    return status;
}
