/* What a model requires of its examples: their shape, their dtypes and their labels. */
#ifndef SHEAF_DATASETS_INPUT_SPEC_H
#define SHEAF_DATASETS_INPUT_SPEC_H

#include "datasets/formats/number_buffer.h"
#include "datasets/shape.h"

/* The labels that a loss takes. A worker finds the rule by the loss's name in a data request. */
typedef struct sheaf_label_rule {
    const char *loss;
    bool sparse; /* a label is an index along the output's last axis */
    bool has_classes;

    /* Checks one label, given the size of that axis. NULL if any will do. */
    sheaf_status (*check)(double label, int64_t outputs);
} sheaf_label_rule;

enum {
    SHEAF_CLASS_LABELS,
    SHEAF_BINARY_LABELS,
    SHEAF_REAL_LABELS,
    SHEAF_LABEL_RULE_COUNT
};
extern const sheaf_label_rule sheaf_label_rules[SHEAF_LABEL_RULE_COUNT];

/* Reads the name of a loss. */
SHEAF_MUST_USE sheaf_status sheaf_label_rule_read(sheaf_json place, const sheaf_label_rule **out);

/* A label that marks padding. It need not be one that the loss takes. */
typedef struct sheaf_ignored_label {
    bool exists;
    int64_t label;
} sheaf_ignored_label;

static inline bool sheaf_is_ignored(sheaf_ignored_label ignored, double label) {
    return ignored.exists && label == (double)ignored.label;
}

/* Reads the key `ignore_label` of `object`, if it is there. */
SHEAF_MUST_USE sheaf_status sheaf_ignored_label_read(sheaf_json object, sheaf_ignored_label *out);

/* The shape of one example's labels. */
static inline sheaf_shape sheaf_label_shape(const sheaf_label_rule *rule,
                                            const sheaf_shape *output) {
    sheaf_shape target = *output;
    target.rank -= rule->sparse;
    return target;
}

/* An object: the dtypes of an example's numbers, as consecutive runs. NULL stands for a model that
 * takes only float32. */
typedef struct sheaf_input_dtypes {
    size_t count;
    struct {
        sheaf_dtype dtype;
        size_t length;
    } runs[];
} sheaf_input_dtypes;

/* With runs that the caller fills; or NULL if there is no memory. */
sheaf_input_dtypes *sheaf_input_dtypes_create(size_t count);

/* Whether any run has a dtype of these families. */
bool sheaf_input_dtypes_have(const sheaf_input_dtypes *dtypes, unsigned families);

/* The dtype of a batch that was read from text or encoded: float32 if that holds every input
 * exactly, or else the inputs' only dtype, or else float64. */
sheaf_dtype sheaf_stored_dtype(const sheaf_input_dtypes *dtypes);

/* A 64-bit integer that is stored as float64 leaves these low bits to a column of its own. Such
 * columns follow the example's others, in order. */
#define SHEAF_LOW_BITS 0x7ff

static inline bool sheaf_is_long_integer(sheaf_dtype dtype) {
    return dtype == SHEAF_INT64 || dtype == SHEAF_UINT64;
}

size_t sheaf_low_columns(const sheaf_input_dtypes *dtypes);

typedef struct sheaf_input_spec {
    sheaf_shape input, output;
    int64_t vocabulary; /* if x holds indexes, what they must stay below; else 0 */

    /* NULL if any labels will do, or none: y is then a scalar, or zero. */
    const sheaf_label_rule *labels;
    sheaf_ignored_label ignored;
    const char *advice; /* for labels that do not fit the output: a constant, or NULL */

    bool is_private;                  /* these are the training examples of a private job */
    const sheaf_input_dtypes *dtypes; /* borrowed */

    bool is_rounded; /* see sheaf_input_spec_round */
    bool keeps_gaps; /* NaNs stay in arrays, only to match a checksum that 1.0 saved */
} sheaf_input_spec;

/* Whether the model takes this label. */
SHEAF_MUST_USE sheaf_status sheaf_input_spec_check_label(const sheaf_input_spec *input_spec,
                                                         double label);

/* float32 holds every whole number up to this. */
#define SHEAF_EXACT_IN_FLOAT32 (1 << 24)

/* A model that 1.0 trained has learned from numbers that were rounded to float32 before they were
 * encoded, and that it cast to its own dtypes by itself. So it must always get them that way. */
static inline void sheaf_input_spec_round(sheaf_input_spec *input_spec) {
    input_spec->is_rounded = true;
    input_spec->dtypes = NULL;
}

/* The shape of one example's labels. */
static inline sheaf_shape sheaf_input_spec_target(const sheaf_input_spec *input_spec) {
    return input_spec->labels ? sheaf_label_shape(input_spec->labels, &input_spec->output)
                              : (sheaf_shape){0};
}

/* How many classes the model tells apart: 0 unless it is a classifier. */
static inline size_t sheaf_input_spec_classes(const sheaf_input_spec *input_spec) {
    if (!input_spec->labels || !input_spec->labels->has_classes)
        return 0;
    return input_spec->labels->sparse ? (size_t)sheaf_shape_last(&input_spec->output) : 2;
}

/* The dtype of x, once it has been read from text or encoded. */
static inline sheaf_dtype sheaf_input_spec_dtype(const sheaf_input_spec *input_spec) {
    return input_spec->vocabulary > SHEAF_EXACT_IN_FLOAT32 && !input_spec->is_rounded
               ? SHEAF_INT32
               : sheaf_stored_dtype(input_spec->dtypes);
}

#endif
