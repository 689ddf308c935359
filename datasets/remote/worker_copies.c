#include "datasets/remote/worker_copies.h"

#include <inttypes.h>

#include "datasets/local.h"
#include "datasets/remote/data_request.h"
#include "executors/data/replicas.h"

sheaf_status sheaf_corpus_digest(const sheaf_corpus *corpus, uint64_t *out) {
    uint64_t train = 0, test = 0;
    if (corpus->test)
        SHEAF_TRY(sheaf_population_digest(corpus->test, &test));
    if (corpus->train)
        SHEAF_TRY(sheaf_population_digest(corpus->train, &train));
    *out = train << 32 ^ test;
    return SHEAF_OK;
}

static sheaf_status set_origin(sheaf_population *population, const char *order, uint64_t digest,
                               const char *part) {
    sheaf_text text = {0};
    char *origin;
    if (!population)
        return SHEAF_OK;
    sheaf_text_printf(&text, "%s#%" PRIu64 ":%s/", order, digest, part);
    SHEAF_TRY(sheaf_text_finish(&text, &origin));
    sheaf_status status = sheaf_population_set_origin(population, origin);
    sheaf_release(origin);
    return status;
}

static sheaf_status announce(sheaf_executor *stack, const char *order) {
    sheaf_text text = {0};
    char *origin;
    sheaf_text_printf(&text, "%s#train/", order);
    SHEAF_TRY(sheaf_text_finish(&text, &origin));
    sheaf_stack_announce_origin(stack, origin);
    sheaf_release(origin);
    return SHEAF_OK;
}

/* The workers read their files while this process does, if they can come to the same encoding by
 * themselves. Moments take a stack, and what a test needs shows only as it is opened. The caller
 * releases `order` even if this fails. */
static sheaf_status open_and_order(const sheaf_data_spec *spec, const sheaf_corpus_options *options,
                                   const sheaf_encoding *guide, sheaf_corpus *corpus,
                                   char **order) {
    if (!options->only_test && !sheaf_encoding_uses_moments(guide)) {
        SHEAF_TRY(sheaf_order_write(spec, options, guide, order));
        SHEAF_TRY(announce(options->stack, *order));
        return sheaf_open_locally(spec, options, guide, corpus);
    }
    SHEAF_TRY(sheaf_open_locally(spec, options, guide, corpus));
    sheaf_corpus_options same = *options;
    same.only_test = !corpus->train;
    return sheaf_order_write(spec, &same, corpus->encoding, order);
}

static sheaf_status publish(sheaf_corpus *corpus, const char *order) {
    uint64_t digest;
    SHEAF_TRY(sheaf_corpus_digest(corpus, &digest));
    SHEAF_TRY(set_origin(corpus->train, order, digest, "train"));
    return set_origin(corpus->test, order, digest, "test");
}

sheaf_status sheaf_open_with_copies(const sheaf_data_spec *spec,
                                    const sheaf_corpus_options *options,
                                    const sheaf_encoding *guide, sheaf_corpus *corpus) {
    char *order = NULL;
    sheaf_status status = open_and_order(spec, options, guide, corpus, &order);
    if (!status)
        status = publish(corpus, order);
    sheaf_release(order);
    return status;
}
