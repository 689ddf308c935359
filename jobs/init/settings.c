/* A model and settings that are a fair start for the data that was seen. */
#include <float.h>
#include <stdlib.h>

#include "datasets/json_builder.h"
#include "jobs/init/draft.h"

enum {
    MOST_NUMBERED_CLASSES = 20,
    MOST_IN_A_COHORT = 100,
    SIMULATED_CLIENTS = 10,
    BATCH_SIZE = 32
};

static int compare_integers(const void *a, const void *b) {
    json_int_t first = *(const json_int_t *)a, second = *(const json_int_t *)b;
    return (first > second) - (first < second);
}

/* The label's whole numbers in order, and their count. */
static size_t sort_numbers(const sheaf_column_profile *label, json_int_t *numbers) {
    size_t count = sheaf_string_table_count(label->wholes);
    for (size_t i = 0; i < count; i++)
        numbers[i] = strtoll(sheaf_string_table_word(label->wholes, i).bytes, NULL, 10);
    qsort(numbers, count, sizeof *numbers, compare_integers);
    return count;
}

/* 0 for a quantity. Whole numbers are classes if they are few, or are all of 0, 1, 2 and so on. */
static size_t count_numbered_classes(sheaf_draft *draft) {
    json_int_t numbers[SHEAF_MANY_VALUES];
    size_t count = draft->label->has_fractions ? 0 : sort_numbers(draft->label, numbers);
    if (count < 2 || count == SHEAF_MANY_VALUES || (count > 2 && count > draft->profile.rows / 2))
        return 0;
    if (!numbers[0] && numbers[count - 1] == (json_int_t)count - 1)
        return count;
    if (count > MOST_NUMBERED_CLASSES)
        return 0;
    /* A job's integers are int64, so a larger one goes as the text that spells it. */
    json_t *classes = numbers[0] == INT64_MIN || numbers[count - 1] == INT64_MAX
                          ? sheaf_json_of_words(draft->label->wholes)
                          : json_array();
    for (size_t i = json_array_size(classes); i < count; i++)
        classes = sheaf_json_append(classes, json_integer(numbers[i]));
    draft->data = sheaf_json_put(draft->data, "classes", classes);
    return count;
}

/* R writes NA for a label that is missing. None, though, is a class as often as not. */
static bool is_gap(sheaf_string label) {
    return sheaf_cell_is_missing(label) && !sheaf_same_name(label, sheaf_string_of("none"));
}

static void drop_gaps(sheaf_draft *draft, json_t *classes) {
    for (size_t i = json_array_size(classes); i-- && json_array_size(classes) > 2;) {
        const char *name = json_string_value(json_array_get(classes, i));
        if (!is_gap(sheaf_string_of(name)))
            continue;
        sheaf_draft_note(draft, "rows with the label \"%s\" are dropped: it is taken for a gap",
                         name);
        json_array_remove(classes, i);
        if (!json_object_get(draft->data, "missing"))
            draft->data = sheaf_json_put(draft->data, "missing", json_string("drop"));
    }
}

static sheaf_status count_named_classes(sheaf_draft *draft, size_t *out) {
    const sheaf_column_profile *label = draft->label;
    sheaf_string_table *sorted;
    *out = sheaf_string_table_count(label->values);
    if (*out < 2 || *out == SHEAF_MANY_VALUES)
        return sheaf_fail(SHEAF_INVALID,
                          "%s: \"%s\" has too %s different texts to be a label; name another",
                          draft->options.data, label->name, *out < 2 ? "few" : "many");
    SHEAF_TRY(sheaf_string_table_sorted(label->values, &sorted));
    json_t *classes = sheaf_json_of_words(sorted);
    sheaf_release(sorted);
    if (label->gaps)
        drop_gaps(draft, classes);
    *out = json_array_size(classes);
    draft->data = sheaf_json_put(draft->data, "classes", classes);
    return SHEAF_OK;
}

/* A regression starts at its label's mean and scale, which may be far from 0 and 1. */
static json_t *last_layer(const sheaf_draft *draft, size_t classes, json_int_t hidden) {
    const sheaf_column_profile *label = draft->label;
    json_int_t units = (json_int_t)(classes > 2 ? classes : draft->labels);
    if (classes)
        return json_pack("{sssI}", "type", "dense", "units", units);
    double deviation = sqrt(label->squares / (double)label->numbers / (double)hidden);
    /* A real is written with four digits, too few for a mean such as a Unix time. */
    json_t *mean = fabs(label->mean) >= 1e3 && fabs(label->mean) < 0x1p62
                       ? json_integer(llround(label->mean))
                       : json_real(label->mean);
    return json_pack("{sssIs{sssf}s{ssso}}", "type", "dense", "units", units, "kernel_initializer",
                     "name", "normal", "stddev", deviation > 0 ? deviation : 1, "bias_initializer",
                     "name", "constant", "value", mean);
}

static json_t *draft_model(const sheaf_draft *draft, size_t classes) {
    json_int_t hidden = sheaf_shape_elements(&draft->input) > 100 ? 128 : 32;
    json_t *input = json_array(), *layers = json_array();
    for (size_t i = 0; i < draft->input.rank; i++)
        input = sheaf_json_append(input, json_integer(draft->input.sizes[i]));
    if (draft->input.rank > 1)
        layers = sheaf_json_append(layers, json_pack("{ss}", "type", "flatten"));
    layers = sheaf_json_append(
        layers, json_pack("{sssIss}", "type", "dense", "units", hidden, "activation", "relu"));
    layers = sheaf_json_append(layers, last_layer(draft, classes, hidden));
    json_t *model = sheaf_json_put(sheaf_json_put(json_object(), "input", input), "layers", layers);
    return sheaf_json_put(model, "loss",
                          json_string(!classes       ? "mean_squared_error"
                                      : classes == 2 ? "binary_crossentropy"
                                                     : "sparse_categorical_crossentropy"));
}

/* A client takes about ten steps a round, and more inputs want smaller ones. */
static json_t *draft_client(const sheaf_draft *draft) {
    size_t steps = 1 + draft->profile.rows / draft->clients / BATCH_SIZE;
    return json_pack("{s{sssf}sisi}", "optimizer", "name", "adam", "learning_rate",
                     sheaf_shape_elements(&draft->input) > 100 ? 0.001 : 0.005, "batch_size",
                     BATCH_SIZE, "epochs",
                     steps > 5   ? 1
                     : steps > 2 ? 2
                                 : 5);
}

static void simulate_clients(sheaf_draft *draft) {
    size_t count = 1 + draft->profile.rows / BATCH_SIZE;
    draft->clients = count < SIMULATED_CLIENTS ? count : SIMULATED_CLIENTS;
    draft->data =
        sheaf_json_put(draft->data, "partition",
                       json_pack("{sssi}", "kind", "iid", "clients", (int)draft->clients));
    sheaf_draft_note(draft, "the data names no clients, so its rows are dealt at random to %zu",
                     draft->clients);
}

static sheaf_status count_classes(sheaf_draft *draft, size_t *out) {
    const sheaf_column_profile *label = draft->label;
    *out = 0;
    if (sheaf_column_words(label) > label->numbers)
        SHEAF_TRY(count_named_classes(draft, out));
    else if (!label->numbers)
        return sheaf_fail(SHEAF_INVALID, "%s: \"%s\" is empty; name another label",
                          draft->options.data, label->name);
    else if (!(fabs(label->mean) <= FLT_MAX && sqrt(label->squares) <= FLT_MAX))
        return sheaf_fail(SHEAF_INVALID,
                          "%s: the numbers of \"%s\" are too large for float32; scale them down",
                          draft->options.data, label->name);
    else if (draft->labels == 1)
        *out = count_numbered_classes(draft);
    if (*out)
        sheaf_draft_note(draft, "the label has %zu classes", *out);
    else
        sheaf_draft_note(draft, "the label is taken as a quantity, so the model is a regression");
    return SHEAF_OK;
}

sheaf_status sheaf_draft_job(sheaf_draft *draft, json_t **out) {
    size_t classes;
    SHEAF_TRY(count_classes(draft, &classes));
    if (!draft->clients)
        simulate_clients(draft);
    json_t *data = sheaf_json_put(json_object(), "train", json_incref(draft->train));
    if (draft->profile.rows >= 50)
        data = sheaf_json_put(data, "test", json_pack("{sf}", "fraction", 0.2));
    bool is_short = !data || json_object_update(data, draft->data);
    json_t *job = sheaf_json_put(json_pack("{sisi}", "seed", 0, "rounds", 30), "data", data);
    job = sheaf_json_put(job, "model", is_short ? NULL : draft_model(draft, classes));
    if (draft->clients > MOST_IN_A_COHORT)
        job = sheaf_json_put(job, "cohort", json_pack("{si}", "size", MOST_IN_A_COHORT));
    *out = sheaf_json_put(job, "client", draft_client(draft));
    return *out ? SHEAF_OK : sheaf_no_memory();
}
