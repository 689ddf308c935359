/* The sums, apart from the means `accuracy` and `log_perplexity`, are counts of labels:
 *
 *     outcomes   [columns, label, answer]                        for questions
 *     by_class   [3, columns]: the labels, the picks, the hits   for a pick
 *     pairs      [label, pick]                                   for a pick
 *     scores     [columns, label, bin of the log-odds]           for either */
#include "learning/models/classification.h"

#include <inttypes.h>

enum {
    BINS = 2048,
    MOST_BY_DEFAULT = 20, /* classes of a confusion matrix */
    MOST_COLUMNS = 1024,  /* for which sums of their square, or BINS for each, are kept */
    FROM_COUNTS = SHEAF_MAJORITY_SHARE | SHEAF_PRECISION | SHEAF_RECALL | SHEAF_F1
};

sheaf_classifier sheaf_classifier_of(const sheaf_loss *loss, const sheaf_shape *output) {
    if (!loss->decide)
        return (sheaf_classifier){0};
    int64_t last = sheaf_shape_last(output);
    bool is_pair = loss->labels->sparse && last == 2;
    return (sheaf_classifier){loss, is_pair ? 1 : last, loss->labels->sparse && !is_pair,
                              sheaf_shape_elements(output) > (size_t)last};
}

static bool has_two_classes(const sheaf_classifier *self) {
    return !self->picks_one && self->columns == 1;
}

unsigned sheaf_classifier_defaults(const sheaf_classifier *classifier) {
    if (!classifier->loss)
        return 0;
    unsigned chosen = FROM_COUNTS;
    if (has_two_classes(classifier))
        chosen |= SHEAF_AUC | SHEAF_CONFUSION_MATRIX;
    if (classifier->picks_one && classifier->columns <= MOST_BY_DEFAULT)
        chosen |= SHEAF_CONFUSION_MATRIX;
    if (classifier->loss->labels->sparse && classifier->has_positions)
        chosen |= SHEAF_PERPLEXITY;
    return chosen;
}

sheaf_status sheaf_classifier_choose(const sheaf_classifier *classifier, sheaf_json place,
                                     unsigned *chosen) {
    static const struct {
        const char *name;
        unsigned bit;
    } names[] = {{"accuracy", 0},
                 {"precision", SHEAF_PRECISION},
                 {"recall", SHEAF_RECALL},
                 {"f1", SHEAF_F1},
                 {"auc", SHEAF_AUC},
                 {"perplexity", SHEAF_PERPLEXITY},
                 {"confusion_matrix", SHEAF_CONFUSION_MATRIX}};
    size_t row = 0;
    SHEAF_TRY(SHEAF_JSON_CHOICE(place, names, &row));
    unsigned bit = names[row].bit;
    if (!classifier->loss)
        return sheaf_json_fail(place, "%s needs classes, but the loss takes numbers",
                               names[row].name);
    if (bit == SHEAF_PERPLEXITY && !classifier->loss->labels->sparse)
        return sheaf_json_fail(place, "perplexity needs labels that are indexes of classes, as "
                                      "those of sparse_categorical_crossentropy are");
    if (classifier->columns > MOST_COLUMNS &&
        (bit == SHEAF_AUC || (bit == SHEAF_CONFUSION_MATRIX && classifier->picks_one)))
        return sheaf_json_fail(place,
                               "%s keeps thousands of counts for each class, so it takes at most "
                               "%d, but the model has %" PRId64 "; f1 takes any number",
                               names[row].name, MOST_COLUMNS, classifier->columns);
    *chosen |= bit;
    return SHEAF_OK;
}

/* How often each of `cells` occurs where `mask` holds, which may be NULL. A cell is a place in a
 * tensor of this shape. The counts are float64, which adds them exactly, and across clients several
 * times faster than int64 with its check for overflow. */
static sheaf_node *count_cells(sheaf_builder *builder, sheaf_node *cells, sheaf_node *mask,
                               sheaf_shape shape) {
    int64_t count = (int64_t)sheaf_shape_elements(&shape);
    if (mask)
        cells = SHEAF_FORMULA(builder, "mask, cells, n: where(mask, cells, n)", mask, cells, count);
    sheaf_node *counts =
        SHEAF_FORMULA(builder, "cells, n: bincount(reshape(cells, -1), n)", cells, count + !!mask);
    if (mask)
        counts = SHEAF_FORMULA(builder, "counts, n: slice(counts, [0], n)", counts,
                               sheaf_build_sizes(builder, 1, &count));
    return SHEAF_FORMULA(builder, "counts, sizes: cast(reshape(counts, sizes), float64)", counts,
                         sheaf_build_sizes(builder, shape.rank, shape.sizes));
}

/* [columns, 2, count]: how often each of `values` goes with a false label and with a true one. */
static sheaf_node *count_by_label(sheaf_builder *builder, const sheaf_classifier *self,
                                  sheaf_node *labels, sheaf_node *values, int64_t count,
                                  sheaf_node *mask) {
    if (self->columns > 1)
        labels = SHEAF_FORMULA(builder, "labels, n: labels + 2 * arange(n)", labels, self->columns);
    return count_cells(builder, SHEAF_FORMULA(builder, "a, n, b: a * n + b", labels, count, values),
                       mask, (sheaf_shape){3, {self->columns, 2, count}});
}

/* Bins of equal probability would put all confident answers in two. Those of z / (2 + |z|) are
 * narrowest around 0, and still tell 20 from 21. The last clip is for NaN. */
static sheaf_node *bins_of(sheaf_builder *builder, sheaf_node *log_odds) {
    return SHEAF_FORMULA(builder,
                         "odds, half, last: let z = clip(odds, -1e6, 1e6)"
                         "  in clip(cast(half * (1 + z / (2 + abs(z))), int32), 0, last)",
                         log_odds, BINS / 2, BINS - 1);
}

static sheaf_node *count_scores(const sheaf_classifier *self, const sheaf_labelled_batch *batch,
                                sheaf_node *labels) {
    sheaf_builder *builder = batch->builder;
    sheaf_node *log_odds = batch->output, *mask = batch->mask;
    if (self->picks_one) {
        log_odds =
            SHEAF_FORMULA(builder, "z: log_softmax(z) - log1p(-exp(log_softmax(z)))", log_odds);
        labels = SHEAF_FORMULA(builder, "y, n: cast(one_hot(y, n), int32)", labels, self->columns);
        mask = mask ? SHEAF_FORMULA(builder, "mask: expand_dims(mask, -1)", mask) : NULL;
    } else if (self->loss->labels->sparse) {
        log_odds = SHEAF_FORMULA(builder, "z: gather(z, 1, -1) - gather(z, 0, -1)", log_odds);
    }
    return count_by_label(builder, self, labels, bins_of(builder, log_odds), BINS, mask);
}

static void declare_picks(const sheaf_classifier *self, unsigned chosen,
                          const sheaf_labelled_batch *batch, sheaf_node *picks, sheaf_node *hits) {
    sheaf_builder *builder = batch->builder;
    sheaf_node *y = batch->y, *mask = batch->mask;
    sheaf_shape row = {1, {self->columns}}, square = {2, {self->columns, self->columns}};
    if (mask)
        hits = SHEAF_APPLY(builder, "logical_and", hits, mask);
    sheaf_pass_sum(
        batch->pass, "by_class",
        SHEAF_FORMULA(builder, "a, b, c: stack(a, b, c, 0)", count_cells(builder, y, mask, row),
                      count_cells(builder, picks, mask, row), count_cells(builder, y, hits, row)));
    if (!(chosen & SHEAF_CONFUSION_MATRIX))
        return;
    sheaf_node *cells =
        SHEAF_FORMULA(builder, "y, n, picks: y * n + picks", y, self->columns, picks);
    sheaf_pass_sum(batch->pass, "pairs", count_cells(builder, cells, mask, square));
}

void sheaf_classifier_declare(const sheaf_classifier *classifier, unsigned chosen,
                              const sheaf_labelled_batch *batch) {
    sheaf_builder *builder = batch->builder;
    if (!classifier->loss)
        return;
    sheaf_node *answers = classifier->loss->decide(builder, batch->output);
    sheaf_node *labels = sheaf_build_classes(builder, classifier->loss, batch->y);
    sheaf_node *hits = SHEAF_APPLY(builder, "equal", answers, labels);
    sheaf_declare_label_mean(batch, "accuracy", hits);
    if (chosen && classifier->picks_one)
        declare_picks(classifier, chosen, batch, answers, hits);
    else if (chosen)
        sheaf_pass_sum(batch->pass, "outcomes",
                       count_by_label(builder, classifier, labels, answers, 2, batch->mask));
    if (chosen & SHEAF_AUC)
        sheaf_pass_sum(batch->pass, "scores", count_scores(classifier, batch, labels));
    if (chosen & SHEAF_PERPLEXITY)
        sheaf_declare_label_mean(
            batch, "log_perplexity",
            SHEAF_FORMULA(builder, "z, y: -pick(log_softmax(z), y)", batch->output, batch->y));
}

/* <majority_share, labels, answers, hits, counted>. The last four have a float64 for each column,
 * and `counted` is 1 for those that the means are over. */
static sheaf_node *tally(sheaf_builder *builder, const sheaf_classifier *self,
                         sheaf_node *declared) {
    if (self->picks_one)
        return SHEAF_FORMULA(
            builder,
            "m: let n = m.by_class, labels = gather(n, 0), picks = gather(n, 1)"
            "   in <majority_share=max(labels) / sum(labels), labels=labels, answers=picks,"
            "       hits=gather(n, 2), counted=sign(labels + picks)>",
            declared);
    return SHEAF_FORMULA(
        builder,
        "m: let n = m.outcomes, yes = gather(n, 1, 1), hits = gather(yes, 1, 1)"
        "   in <majority_share=sum(max(sum(n, 2), 1)) / sum(n), labels=sum(yes, 1),"
        "       answers=sum(gather(n, 1, 2), 1), hits=hits, counted=ones_like(hits)>",
        declared);
}

static sheaf_node *means_of_counts(sheaf_builder *builder, sheaf_node *tally) {
    return SHEAF_FORMULA(
        builder,
        "t: cast(<majority_share=t.majority_share,"
        "         precision=sum(divide_or_zero(t.hits, t.answers)) / sum(t.counted),"
        "         recall=sum(divide_or_zero(t.hits, t.labels)) / sum(t.counted),"
        "         f1=sum(divide_or_zero(2 * t.hits, t.labels + t.answers)) / sum(t.counted)>,"
        "        float32)",
        tally);
}

/* A true and a false label in one bin count as half a pair in order. They are all that binning can
 * get wrong, each by a half, which gives the bound on the error. */
static sheaf_node *area_under_curve(sheaf_builder *builder, sheaf_node *declared) {
    return SHEAF_FORMULA(
        builder,
        "m: let n = m.scores, no = gather(n, 0, 1), yes = gather(n, 1, 1),"
        "       pairs = sum(no, 1) * sum(yes, 1),"
        "       ordered = divide_or_zero(sum(yes * (cumsum(no, 1) - no / 2), 1), pairs),"
        "       tied = divide_or_zero(sum(yes * no, 1), pairs)"
        "   in cast(<auc=sum(ordered), auc_error=sum(tied) / 2> / sum(sign(pairs)), float32)",
        declared);
}

static sheaf_node *confusion_matrix(sheaf_builder *builder, const sheaf_classifier *self,
                                    sheaf_node *declared) {
    if (has_two_classes(self))
        return SHEAF_FORMULA(builder, "m: cast(squeeze(m.outcomes, 0), int64)", declared);
    return sheaf_build_cast(
        builder, sheaf_build_field(builder, declared, self->picks_one ? "pairs" : "outcomes"),
        SHEAF_INT64);
}

sheaf_node *sheaf_classifier_conclude(sheaf_builder *builder, const sheaf_classifier *classifier,
                                      unsigned chosen, sheaf_node *declared) {
    if (!classifier->loss)
        return sheaf_build_nothing(builder);
    sheaf_node *means = means_of_counts(builder, tally(builder, classifier, declared));
    sheaf_node *result = SHEAF_RECORD(
        builder, {"accuracy", sheaf_build_field(builder, declared, "accuracy")},
        {"majority_share", sheaf_build_field(builder, means, "majority_share")},
        {sheaf_name_if(chosen & SHEAF_PRECISION, "precision"),
         sheaf_build_field(builder, means, "precision")},
        {sheaf_name_if(chosen & SHEAF_RECALL, "recall"),
         sheaf_build_field(builder, means, "recall")},
        {sheaf_name_if(chosen & SHEAF_F1, "f1"), sheaf_build_field(builder, means, "f1")});
    if (chosen & SHEAF_AUC)
        result = sheaf_build_joined(builder, result, area_under_curve(builder, declared));
    if (chosen & SHEAF_PERPLEXITY)
        result = sheaf_build_joined(
            builder, result,
            SHEAF_FORMULA(builder, "m: <perplexity=exp(m.log_perplexity)>", declared));
    if (chosen & SHEAF_CONFUSION_MATRIX)
        result = sheaf_build_joined(
            builder, result,
            SHEAF_RECORD(builder,
                         {"confusion_matrix", confusion_matrix(builder, classifier, declared)}));
    return result;
}
