#include "datasets/local.h"

#include <unistd.h>

#include "base/random.h"
#include "datasets/holding.h"
#include "datasets/owners.h"
#include "datasets/tables/moments.h"

typedef struct opening {
    const sheaf_data_spec *spec;
    const sheaf_corpus_options *options;
    sheaf_corpus *corpus;
    sheaf_needs train_needs;
    sheaf_holding train, test;
    sheaf_shares shares; /* of the training data, before any is held out */
} opening;

bool sheaf_may_learn(const sheaf_data_spec *spec, const sheaf_encoding *guide) {
    return !guide->is_whole && spec->train.format &&
           (spec->train.format->is_text || sheaf_encoding_uses_moments(guide)) &&
           access(spec->train.x_path, F_OK) == 0;
}

static sheaf_holdout side_of(const opening *self, bool is_test) {
    return (sheaf_holdout){self->spec->test_fraction, sheaf_random(~self->options->seed, 0),
                           is_test, self->options->split != SHEAF_SPLIT_BY_POSITION,
                           sheaf_holding_names(&self->train)};
}

/* The order in which clients first appear would tell of single rows. */
static sheaf_status encode(const opening *self, sheaf_holding *holding) {
    SHEAF_TRY(sheaf_holding_encode(holding, self->corpus->encoding));
    if (self->options->split == SHEAF_SPLIT_BY_POSITION || holding->shelf ||
        !holding->sheet.clients)
        return SHEAF_OK;
    return sheaf_sort_owners(&holding->dataset->owners, &holding->sheet.clients);
}

/* One side of a holding: the clients of its shelf, or else these shares of its rows. */
static sheaf_status make_clients(const opening *self, const sheaf_holding *holding,
                                 const sheaf_shares *shares, sheaf_holdout side,
                                 sheaf_clients **out) {
    sheaf_reading reading = holding->reading;
    reading.guide = self->corpus->encoding;
    if (holding->shelf)
        return sheaf_clients_of_shelf(holding->shelf, &reading, self->spec,
                                      holding->dataset->batch_type, side, out);
    sheaf_shares chosen = {0};
    sheaf_status status = sheaf_holdout_shares(side, holding->dataset, shares, &chosen);
    if (!status)
        status =
            sheaf_clients_of_shares(holding->dataset, &chosen, reading.guide, reading.needs, out);
    sheaf_shares_clear(&chosen);
    return status;
}

/* Takes `clients`, and the `status` of making them. */
static sheaf_status populate(const opening *self, sheaf_clients *clients, sheaf_status status,
                             const sheaf_lexicon *names, sheaf_population **out) {
    if (!status) {
        clients->names = sheaf_retain(names);
        status = sheaf_population_create(self->options->runtime, clients, out);
    }
    sheaf_release(clients);
    return status;
}

/* A site that says nothing of clients is one. */
static sheaf_status share_out(const opening *self, const sheaf_dataset *dataset,
                              sheaf_shares *out) {
    sheaf_partition partition = self->spec->partition;
    if (self->options->is_site && !partition.kind && !dataset->owners)
        partition = sheaf_partition_contiguous(1);
    partition.by_value = self->options->split == SHEAF_SPLIT_FOR_ROWS;
    partition.classes = sheaf_needs_classes(&self->options->needs);
    return sheaf_partition_split(&partition, dataset, self->options->seed, out);
}

static sheaf_status standardize(opening *self) {
    sheaf_clients *clients = NULL;
    sheaf_encoding *measured = NULL;
    sheaf_status status =
        make_clients(self, &self->train, &self->shares, side_of(self, false), &clients);
    if (!status)
        status = sheaf_measure_moments(clients, self->options, &measured);
    sheaf_release(clients);
    SHEAF_TRY(status);
    sheaf_release(self->corpus->encoding);
    self->corpus->encoding = measured;
    return sheaf_holding_encode(&self->train, measured);
}

static sheaf_status open_train(opening *self, const sheaf_encoding *guide) {
    const sheaf_data_spec *spec = self->spec;
    const sheaf_corpus_options *options = self->options;
    sheaf_corpus *corpus = self->corpus;
    SHEAF_TRY(sheaf_holding_open(
        &(sheaf_reading){&spec->train, options->root, guide, &self->train_needs}, &self->train));
    SHEAF_TRY(sheaf_check_privacy(spec, options, self->train.sheet.found));
    if (self->train.shelf && spec->partition.kind)
        return sheaf_mark_safe(sheaf_json_fail(
            spec->partition.place,
            "not allowed, for data.train keeps each client's examples apart; leave it out"));
    SHEAF_TRY(sheaf_holding_survey(&self->train, 0, &corpus->encoding));
    SHEAF_TRY(sheaf_encoding_close(corpus->encoding));
    SHEAF_TRY(encode(self, &self->train));
    if (!self->train.shelf) {
        corpus->dropped += self->train.sheet.dropped;
        SHEAF_TRY(share_out(self, self->train.dataset, &self->shares));
    }
    if (!options->is_site && sheaf_encoding_unmeasured_feature(corpus->encoding))
        SHEAF_TRY(standardize(self));
    sheaf_clients *clients = NULL;
    sheaf_status status =
        make_clients(self, &self->train, &self->shares, side_of(self, false), &clients);
    return populate(self, clients, status, sheaf_holding_names(&self->train), &corpus->train);
}

/* The shards depend on the count of examples alone, and so the order of every sum does. */
static sheaf_status open_shards(opening *self, const sheaf_holding *holding,
                                const sheaf_rows *order) {
    sheaf_dataset rows = {.count = order ? order->count : holding->dataset->count};
    if (!rows.count && !self->options->is_site)
        return sheaf_json_fail(sheaf_json_required(self->spec->place, "test"),
                               "this fraction of the %zu examples is none; raise it",
                               holding->dataset->count);
    sheaf_partition shards = sheaf_partition_contiguous(
        rows.count ? (rows.count + SHEAF_TEST_SHARD_ROWS - 1) / SHEAF_TEST_SHARD_ROWS : 1);
    sheaf_shares shares = {sheaf_retain(order), NULL};
    sheaf_clients *clients = NULL;
    sheaf_status status = sheaf_partition_split(&shards, &rows, 0, &shares);
    if (!status)
        status = make_clients(self, holding, &shares, (sheaf_holdout){0}, &clients);
    sheaf_shares_clear(&shares);
    return populate(self, clients, status, NULL, &self->corpus->test);
}

static sheaf_status open_held_out(opening *self) {
    sheaf_holding *train = &self->train;
    if (train->shelf || self->options->test_by_client) {
        sheaf_clients *clients = NULL;
        sheaf_status status =
            make_clients(self, train, &self->shares, side_of(self, true), &clients);
        return populate(self, clients, status, sheaf_holding_names(train), &self->corpus->test);
    }
    sheaf_shares held = {0};
    sheaf_status status =
        sheaf_holdout_shares(side_of(self, true), train->dataset, &self->shares, &held);
    if (!status)
        status = open_shards(self, train, held.order);
    sheaf_shares_clear(&held);
    return status;
}

/* A name that training lacks gets the next id that is free. */
static sheaf_status match_ids(const opening *self, const sheaf_lexicon *names, sheaf_rows **out) {
    const sheaf_lexicon *trained = sheaf_holding_names(&self->train);
    size_t next = sheaf_population_count(self->corpus->train);
    *out = sheaf_rows_create(sheaf_lexicon_count(names));
    if (!*out)
        return sheaf_no_memory();
    for (size_t i = 0; i < (*out)->count; i++)
        if (!trained ||
            !sheaf_lexicon_find(trained, sheaf_lexicon_word(names, i), &(*out)->numbers[i]))
            (*out)->numbers[i] = next++;
    return SHEAF_OK;
}

/* Test clients are matched to the training ones by name, or else made by the same partition. */
static sheaf_status open_test_clients(opening *self) {
    const sheaf_lexicon *trained = sheaf_holding_names(&self->train);
    const sheaf_lexicon *names =
        trained || self->test.shelf ? sheaf_holding_names(&self->test) : NULL;
    if (trained && !names)
        return sheaf_mark_safe(sheaf_json_fail(
            self->spec->test.place,
            "it must name its clients, as data.train does, to be tested by client"));
    sheaf_dataset rows = *self->test.dataset;
    rows.owners = names ? rows.owners : NULL;
    sheaf_shares shares = {0};
    sheaf_clients *clients = NULL;
    sheaf_status status = self->test.shelf ? SHEAF_OK : share_out(self, &rows, &shares);
    if (!status)
        status = make_clients(self, &self->test, &shares, (sheaf_holdout){0}, &clients);
    if (!status && names && self->options->test_by_client)
        status = match_ids(self, names, &clients->ids);
    sheaf_shares_clear(&shares);
    return populate(self, clients, status, names, &self->corpus->test);
}

static sheaf_status open_test(opening *self, const sheaf_encoding *guide) {
    const sheaf_corpus_options *options = self->options;
    sheaf_corpus *corpus = self->corpus;
    sheaf_reading reading = {&self->spec->test, options->root,
                             corpus->train ? corpus->encoding : guide, &options->needs};
    SHEAF_TRY(sheaf_holding_open(&reading, &self->test));
    if (!corpus->train) {
        corpus->encoding = sheaf_retain(self->test.sheet.found);
        SHEAF_TRY(sheaf_json_annotate(
            self->spec->place,
            sheaf_encoding_expect_declared(corpus->encoding,
                                           "the model file does not say how the data is encoded")));
    }
    SHEAF_TRY(encode(self, &self->test));
    if (self->test.shelf)
        return open_test_clients(self);
    corpus->dropped += self->test.sheet.dropped;
    return options->test_by_client ? open_test_clients(self) : open_shards(self, &self->test, NULL);
}

sheaf_status sheaf_open_locally(const sheaf_data_spec *spec, const sheaf_corpus_options *options,
                                const sheaf_encoding *guide, sheaf_corpus *corpus) {
    opening self = {
        .spec = spec, .options = options, .corpus = corpus, .train_needs = options->needs};
    self.train_needs.is_private = options->is_private;
    bool needs_train = !options->only_test || options->test_by_client || !spec->test.format ||
                       sheaf_may_learn(spec, guide);
    sheaf_status status = needs_train ? open_train(&self, guide) : SHEAF_OK;
    if (!status && spec->has_test && !options->only_train)
        status = spec->test.format ? open_test(&self, guide) : open_held_out(&self);
    sheaf_holding_clear(&self.train);
    sheaf_holding_clear(&self.test);
    sheaf_shares_clear(&self.shares);
    return status;
}

sheaf_status sheaf_survey_locally(const sheaf_data_spec *spec, const sheaf_corpus_options *options,
                                  const sheaf_encoding *guide, sheaf_encoding **out) {
    sheaf_holding train = {0};
    sheaf_status status = sheaf_holding_open(
        &(sheaf_reading){&spec->train, options->root, guide, &options->needs}, &train);
    if (!status && train.sheet.has_unsure_names)
        status = sheaf_mark_safe(
            sheaf_json_fail(spec->train.place,
                            "%s: its header may be a row of data, which stays at the site; list "
                            "the \"features\", or set \"header\" or \"skip\"",
                            spec->train.x_path));
    if (!status)
        status = sheaf_mark_safe(sheaf_check_privacy(spec, options, train.sheet.found));
    if (!status)
        status = sheaf_holding_survey(&train, SHEAF_LEAST_ROWS_TOLD, out);
    sheaf_holding_clear(&train);
    return status;
}
