#include "datasets/encoding/moments.h"

#include <string.h>

#include "datasets/encoding/encode.h"
#include "serialization/utf8.h"
#include "sheaf/notation.h"
#include "values/value.h"

/* Summaries merge by the formula of Chan, Golub and LeVeque, which unlike a plain sum of squares
 * loses nothing to a large mean. Missing values, which are NaN, count for nothing. */
static const char program[] =
    "let\n"
    "  type Batch = %s,\n"
    "  type Client = %s,\n"
    "  type Row = float64[%zu],\n"
    "  type Summary = <count=Row, mean=Row, squares=Row>,\n"
    "  summarize = (batch: Batch -> let\n"
    "    x = reshape(cast(batch.x, float64), [-1, %zu]),\n"
    "    known = isfinite(x),\n"
    "    count = sum(cast(known, float64), 0),\n"
    "    centre = divide_or_zero(sum(where(known, x, 0), 0), count)\n"
    "  in <count=count, mean=centre, squares=sum(square(where(known, x - centre, 0)), 0)>),\n"
    "  merge = (a: Summary, b: Summary -> let\n"
    "    share = divide_or_zero(b.count, a.count + b.count),\n"
    "    gap = b.mean - a.mean\n"
    "  in <count=a.count + b.count, mean=a.mean + gap * share,\n"
    "      squares=a.squares + b.squares + square(gap) * a.count * share>),\n"
    "  add_batch = (so_far: Summary, batch: Batch -> merge(so_far, summarize(batch))),\n"
    "  add_client = (so_far: Summary, client: Client ->\n"
    "    sequence_reduce(sequence_batch(client.examples, 128), so_far, add_batch)),\n"
    "  report = (all: Summary ->\n"
    "    <mean=all.mean, deviation=sqrt(divide_or_zero(all.squares, all.count))>)\n"
    "in (clients: {Client}@CLIENTS ->\n"
    "  federated_aggregate(clients, zeros(Summary), add_client, merge, report))\n";

static sheaf_status compute(sheaf_clients *clients, const sheaf_dataset_options *options,
                            sheaf_value **out) {
    size_t width = clients->encoding->features.count;
    SHEAF_SCOPED char *batch = NULL;
    SHEAF_SCOPED char *client = NULL;
    SHEAF_SCOPED char *text = NULL;
    SHEAF_SCOPED sheaf_computation *computation = NULL;
    SHEAF_SCOPED sheaf_value *everyone = NULL;
    SHEAF_TRY(sheaf_type_to_text(clients->batch_type, &batch));
    SHEAF_TRY(sheaf_type_to_text(clients->client_type, &client));
    sheaf_text written = {0};
    sheaf_text_printf(&written, program, batch, client, width, width);
    SHEAF_TRY(sheaf_text_finish(&written, &text));
    SHEAF_TRY(sheaf_computation_from_text(text, &computation));
    SHEAF_TRY(sheaf_clients_publish(clients, options->stack));
    SHEAF_TRY(sheaf_clients_cohort(clients, NULL, &everyone));
    return sheaf_future_wait(
        sheaf_executor_run(options->stack, options->context, computation, everyone), out);
}

/* A feature that never changes, but for the rounding of its sums, is only centred. */
static sheaf_status record(const sheaf_value *moments, size_t index, bool is_rounded,
                           sheaf_feature *feature) {
    const double *means = sheaf_value_elements(sheaf_value_field(moments, "mean"));
    const double *deviations = sheaf_value_elements(sheaf_value_field(moments, "deviation"));
    double least = (is_rounded ? 1e-12 : 1e-14) * fabs(means[index]);
    feature->mean = means[index];
    feature->deviation = deviations[index] > least ? deviations[index] : 1;
    if (isfinite(means[index]) && isfinite(deviations[index]))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "the numbers of the feature \"%s\" are too large to measure; scale them down",
                      sheaf_excerpt_of(feature->name, strlen(feature->name)).text);
}

sheaf_status sheaf_measure_moments(sheaf_clients *clients, const sheaf_dataset_options *options,
                                   sheaf_federated_dataset *dataset) {
    SHEAF_SCOPED sheaf_value *result = NULL;
    sheaf_encoding *encoding;
    if (options->stack)
        SHEAF_TRY(sheaf_annotate(compute(clients, options, &result), "measuring the features"));
    SHEAF_TRY(sheaf_encoding_fork(dataset->encoding, &encoding));
    sheaf_release(dataset->encoding);
    dataset->encoding = encoding;
    sheaf_exempt_integers(encoding, &options->input_spec);
    for (size_t i = 0; i < encoding->features.count; i++) {
        sheaf_feature *feature = &encoding->features.items[i];
        if (feature->categories.known || feature->has_moments)
            continue;
        feature->has_moments = true;
        if (result)
            SHEAF_TRY(
                record(sheaf_value_item(result, 0), i, options->input_spec.is_rounded, feature));
    }
    return SHEAF_OK;
}
