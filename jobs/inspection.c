/* A job's data as a text for people: its size, its clients, its columns and its labels. */
#include <stdlib.h>
#include <string.h>

#include "datasets/formats/string_table.h"
#include "jobs/job.h"
#include "serialization/utf8.h"
#include "sheaf/data.h"

enum {
    MOST_LINES = 40, /* of each table */
    CLASSES_IN_A_MIX = 4,
    NAME_WIDTH = 20
};

/* The counts of one population. */
typedef struct counts {
    const sheaf_clients *population;
    size_t members, classes, examples;
    size_t *sizes;  /* of each member */
    size_t *labels; /* of each class, in all */
    size_t *mix;    /* room for one member's */
} counts;

static sheaf_status count_examples(const sheaf_clients *population, counts *out) {
    *out = (counts){population, population->count, .classes = population->classes};
    out->sizes = sheaf_allocate(out->members + 2 * out->classes, sizeof(size_t));
    if (!out->sizes)
        return sheaf_no_memory();
    out->labels = out->sizes + out->members;
    out->mix = out->labels + out->classes;
    for (size_t i = 0; i < out->members; i++) {
        SHEAF_TRY(sheaf_clients_measure(population, i, &out->sizes[i], out->labels));
        out->examples += out->sizes[i];
    }
    return SHEAF_OK;
}

/* What the data calls a thing, or else its index. */
static sheaf_excerpt name_or_index(const char *name, size_t index) {
    sheaf_decimal number = sheaf_decimal_of_whole(false, index);
    return name ? sheaf_excerpt_of(name, strlen(name))
                : sheaf_excerpt_of(number.text, number.length);
}

static sheaf_excerpt class_name(const counts *self, size_t index) {
    return name_or_index(sheaf_clients_class_name(self->population, index), index);
}

static void start_line(sheaf_text *text, sheaf_excerpt name) {
    int padding = NAME_WIDTH;
    for (const char *byte = name.text; *byte; byte++)
        padding -= (*byte & 0xc0) != 0x80;
    sheaf_text_printf(text, "%s%*s ", name.text, padding > 0 ? padding : 0, "");
}

static void end_table(sheaf_text *text, size_t lines) {
    if (lines > MOST_LINES)
        sheaf_text_printf(text, "and %zu more\n", lines - MOST_LINES);
}

static size_t sum_of(const size_t *numbers, size_t count) {
    size_t sum = 0;
    while (count--)
        sum += numbers[count];
    return sum;
}

static size_t percent(size_t part, size_t whole) {
    return whole ? (200 * part + whole) / (2 * whole) : 0;
}

/* The commonest classes first. Uses up the counts. Labels that a site has withheld are "others". */
static void write_mix(sheaf_text *text, const counts *self, size_t examples) {
    size_t told = sum_of(self->mix, self->classes), all = told < examples ? examples : told;
    size_t left = all;
    for (size_t shown = 0; left > all - told && shown < CLASSES_IN_A_MIX; shown++) {
        size_t best = 0;
        for (size_t i = 0; i < self->classes; i++)
            best = self->mix[i] > self->mix[best] ? i : best;
        sheaf_text_printf(text, "%s%s %zu%%", shown ? ", " : "  ", class_name(self, best).text,
                          percent(self->mix[best], all));
        left -= self->mix[best];
        self->mix[best] = 0;
    }
    if (left && told)
        sheaf_text_printf(text, ", others %zu%%", percent(left, all));
}

static sheaf_status write_clients(sheaf_text *text, const counts *train) {
    sheaf_text_printf(text, "\n%-*s examples%s\n", NAME_WIDTH, "client",
                      train->classes ? "  labels" : "");
    for (size_t i = 0, size; i < train->members && i < MOST_LINES; i++) {
        memset(train->mix, 0, train->classes * sizeof *train->mix);
        SHEAF_TRY(sheaf_clients_measure(train->population, i, &size, train->mix));
        start_line(text, name_or_index(sheaf_clients_name(train->population, i), i));
        sheaf_text_printf(text, "%8zu", size);
        write_mix(text, train, size);
        sheaf_text_put(text, "\n");
    }
    end_table(text, train->members);
    return SHEAF_OK;
}

static void write_columns(sheaf_text *text, const sheaf_encoding *encoding) {
    sheaf_text_printf(text, "\n%-*s holds\n", NAME_WIDTH, "column");
    for (size_t i = 0; i < encoding->features.count && i < MOST_LINES; i++) {
        const sheaf_feature *feature = &encoding->features.items[i];
        start_line(text, name_or_index(feature->name, i));
        if (feature->categories.known)
            sheaf_text_printf(text, "%zu categories: %s\n", sheaf_feature_width(feature),
                              sheaf_string_table_list(feature->categories.known).text);
        else if (feature->has_moments)
            sheaf_text_printf(text, "numbers, mean %.5g, deviation %.5g\n", feature->mean,
                              feature->deviation);
        else
            sheaf_text_put(text, "numbers\n");
    }
    end_table(text, encoding->features.count);
}

static void write_classes(sheaf_text *text, const counts *train, const counts *test) {
    size_t trained = sum_of(train->labels, train->classes),
           tested = sum_of(test->labels, test->classes);
    sheaf_text_printf(text, "\n%-*s %8s%s\n", NAME_WIDTH, "class", "train",
                      test->classes ? "          test" : "");
    for (size_t i = 0; i < train->classes && i < MOST_LINES; i++) {
        start_line(text, class_name(train, i));
        sheaf_text_printf(text, "%8zu %3zu%%", train->labels[i],
                          percent(train->labels[i], trained));
        if (test->classes)
            sheaf_text_printf(text, " %8zu %3zu%%", test->labels[i],
                              percent(test->labels[i], tested));
        sheaf_text_put(text, "\n");
    }
    end_table(text, train->classes);
    if (trained < train->examples)
        sheaf_text_printf(text,
                          "%zu training examples are not counted here: a site withholds the counts "
                          "that would show a few rows' labels\n",
                          train->examples - trained);
}

static sheaf_status write_near_duplicates(sheaf_text *text, const char *what,
                                          const sheaf_string_table *words) {
    sheaf_word_list near_duplicates;
    SHEAF_TRY(sheaf_describe_near_duplicates(words, &near_duplicates));
    if (*near_duplicates.text)
        sheaf_text_printf(text, "note: %s: %s\n", name_or_index(what, 0).text,
                          near_duplicates.text);
    return SHEAF_OK;
}

static sheaf_status write_notes(sheaf_text *text, const sheaf_federated_dataset *dataset) {
    const sheaf_encoding *encoding = dataset->encoding;
    SHEAF_TRY(write_near_duplicates(text, "clients", dataset->train->names));
    for (size_t i = 0; i < encoding->features.count; i++)
        SHEAF_TRY(write_near_duplicates(text, encoding->features.items[i].name,
                                        encoding->features.items[i].categories.known));
    return write_near_duplicates(text, "classes", encoding->classes.known);
}

static int compare_sizes(const void *a, const void *b) {
    return (*(const size_t *)a > *(const size_t *)b) - (*(const size_t *)a < *(const size_t *)b);
}

static sheaf_status describe(const sheaf_federated_dataset *dataset, counts *train, counts *test,
                             sheaf_text *text) {
    SHEAF_TRY(count_examples(dataset->train, train));
    if (dataset->test)
        SHEAF_TRY(count_examples(dataset->test, test));
    qsort(train->sizes, train->members, sizeof *train->sizes, compare_sizes);
    sheaf_text_printf(
        text, "train: %zu examples at %zu client%s (least %zu, median %zu, most %zu)\n",
        train->examples, train->members, train->members == 1 ? "" : "s", train->sizes[0],
        train->sizes[train->members / 2], train->sizes[train->members - 1]);
    if (dataset->test)
        sheaf_text_printf(text, "test: %zu examples\n", test->examples);
    if (dataset->dropped)
        sheaf_text_printf(text, "dropped for an empty cell: %zu\n", dataset->dropped);
    sheaf_text_printf(text, "batch: %s\n", sheaf_label(dataset->train->batch_type).text);
    SHEAF_TRY(write_notes(text, dataset));
    SHEAF_TRY(write_clients(text, train));
    if (dataset->encoding->features.count)
        write_columns(text, dataset->encoding);
    if (train->classes)
        write_classes(text, train, test);
    return SHEAF_OK;
}

sheaf_status sheaf_job_inspect(const sheaf_job *job, sheaf_executor *stack,
                               const sheaf_context *context, char **out) {
    SHEAF_TRY(sheaf_job_expect_learnable(job, NULL));
    sheaf_dataset_options options = sheaf_job_dataset_options(job);
    options.stack = stack;
    options.context = context;
    sheaf_federated_dataset *dataset;
    SHEAF_TRY(sheaf_job_open_dataset(job, &options, &dataset));
    counts train = {0}, test = {0};
    sheaf_text text = {0};
    sheaf_status status = describe(dataset, &train, &test, &text);
    if (!status)
        status = sheaf_text_finish(&text, out);
    sheaf_text_discard(&text);
    sheaf_free(train.sizes);
    sheaf_free(test.sizes);
    sheaf_release(dataset);
    return status;
}
