#include "learning/data/corpus.h"

static void destroy_corpus(void *object) {
    sheaf_corpus *corpus = object;
    sheaf_release(corpus->train);
    sheaf_release(corpus->test);
    sheaf_release(corpus->metadata);
}

/* The shards depend on the count of examples alone, and so the order of every sum does. */
static sheaf_status open_part(const sheaf_source *source, const sheaf_partition *partition,
                              const sheaf_corpus_options *options, sheaf_population **out) {
    sheaf_dataset *dataset;
    const sheaf_needs *needs = &options->needs;
    sheaf_network model = {.input = needs->input,
                           .output = needs->output,
                           .vocabulary = needs->vocabulary,
                           .loss = needs->loss};
    SHEAF_TRY(sheaf_dataset_load(source, &model, &dataset));
    sheaf_partition shards = sheaf_partition_contiguous(
        (dataset->count + SHEAF_TEST_SHARD_ROWS - 1) / SHEAF_TEST_SHARD_ROWS);
    sheaf_status status = sheaf_population_create(
        options->runtime, dataset, partition ? partition : &shards, options->seed, out);
    sheaf_release(dataset);
    return status;
}

sheaf_status sheaf_corpus_open(const sheaf_data_spec *spec, const sheaf_corpus_options *options,
                               sheaf_corpus **out) {
    sheaf_corpus *corpus = sheaf_object_create(sizeof *corpus, destroy_corpus);
    if (!corpus)
        return sheaf_no_memory();
    sheaf_status status = SHEAF_OK;
    if (!options->only_test)
        status = open_part(&spec->train, &spec->partition, options, &corpus->train);
    if (!status && spec->has_test)
        status = open_part(&spec->test, NULL, options, &corpus->test);
    if (status)
        sheaf_release(corpus);
    else
        *out = corpus;
    return status;
}
