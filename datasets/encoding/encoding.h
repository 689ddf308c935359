/* How the user's values become a model's numbers. A job declares some of it, the rest is learned
 * from the data, and the model file keeps the whole. */
#ifndef SHEAF_DATASETS_ENCODING_ENCODING_H
#define SHEAF_DATASETS_ENCODING_ENCODING_H

#include "base/vector.h"
#include "datasets/formats/cell.h"
#include "datasets/formats/string_table.h"
#include "serialization/json/document.h"
#include "sheaf/value.h"

/* The categories of a column, or the classes of a label. Each word stands for its index. */
typedef struct sheaf_words {
    sheaf_string_table *known; /* NULL for a column of numbers */
    bool is_open;              /* more words may still be found in the data */
} sheaf_words;

typedef struct sheaf_feature {
    char *name;
    sheaf_words categories;
    bool has_moments;
    double mean, deviation;
} sheaf_feature;

typedef enum sheaf_missing {
    SHEAF_MISSING_IS_ERROR,
    SHEAF_MISSING_DROPS_ROW,
    SHEAF_MISSING_IS_ZERO,
    SHEAF_MISSING_IS_MEAN,
} sheaf_missing;

typedef struct sheaf_encoding_policy {
    sheaf_missing missing;
    bool allows_unknown; /* categories, which then set none of their column's inputs */
    bool standardizes;
} sheaf_encoding_policy;

/* An object. It changes only before it is shared. */
typedef struct sheaf_encoding {
    sheaf_encoding_policy policy;
    sheaf_words classes;
    bool classes_are_numbers;

    /* A whole encoding has every feature in order, and knows which columns hold text. Otherwise
     * these are the ones that the job mentions. The features of an array are called "1", "2"...,
     * and are left out unless they need moments. */
    bool is_whole;
    SHEAF_VECTOR(sheaf_feature) features;
} sheaf_encoding;

/* A site reports no class or category that fewer of its rows hold, since it could be a name. Advice
 * about such a word starts with the sentence below, and goes on with a key. */
#define SHEAF_LEAST_ROWS_REPORTED 5
#define SHEAF_UNLISTED_WORD                                                                        \
    "A site lists only words that at least 5 of its rows hold, so declare them all in "

/* The key of a model file's metadata. */
#define SHEAF_ENCODING_METADATA "sheaf.encoding"

/* An empty one. */
SHEAF_MUST_USE sheaf_status sheaf_encoding_create(sheaf_encoding **out);
SHEAF_MUST_USE sheaf_status sheaf_encoding_add(sheaf_encoding *encoding, const char *name);
void sheaf_encoding_clear_features(sheaf_encoding *encoding);

/* Reads `classes`, `categorical` and the like from an object. With `features` too, it is whole. */
SHEAF_MUST_USE sheaf_status sheaf_encoding_read(sheaf_json place, sheaf_encoding **out);

/* The reverse, for a whole one. The words of an open column are written as {"seen": [...]}. */
SHEAF_MUST_USE sheaf_status sheaf_encoding_write(const sheaf_encoding *encoding, json_t **out);

/* As the metadata of a model file, and back. Each gives NULL if there is nothing to keep. */
SHEAF_MUST_USE sheaf_status sheaf_encoding_save(const sheaf_encoding *encoding, sheaf_value **out);
SHEAF_MUST_USE sheaf_status sheaf_encoding_load(const sheaf_value *metadata, sheaf_encoding **out);

/* A copy that shares the words of closed columns, and starts afresh on those of open ones. */
SHEAF_MUST_USE sheaf_status sheaf_encoding_fork(const sheaf_encoding *encoding,
                                                sheaf_encoding **out);

/* Adds the words of `more` to open columns. Fails, and names the column, unless the two are
 * otherwise alike. */
SHEAF_MUST_USE sheaf_status sheaf_encoding_unite(sheaf_encoding *encoding,
                                                 const sheaf_encoding *more);

/* Closes the open columns, with their words in an order that does not depend on the rows'. */
SHEAF_MUST_USE sheaf_status sheaf_encoding_close(sheaf_encoding *encoding);

bool sheaf_encoding_is_open(const sheaf_encoding *encoding);

/* The first feature that needs moments and lacks them, or NULL. */
const sheaf_feature *sheaf_encoding_unmeasured_feature(const sheaf_encoding *encoding);

/* Fails if anything is left to learn from data, and says `why` it must be declared. */
SHEAF_MUST_USE sheaf_status sheaf_encoding_expect_declared(const sheaf_encoding *encoding,
                                                           const char *why);

static inline bool sheaf_encoding_uses_moments(const sheaf_encoding *encoding) {
    return encoding->policy.standardizes || encoding->policy.missing == SHEAF_MISSING_IS_MEAN;
}

/* How many of the model's inputs it takes: one for each category, or else one. */
static inline size_t sheaf_feature_width(const sheaf_feature *feature) {
    return feature->categories.known ? sheaf_string_table_count(feature->categories.known) : 1;
}

size_t sheaf_encoding_width(const sheaf_encoding *encoding);

/* sheaf_string_table_add, up to the limit on different words. */
SHEAF_MUST_USE sheaf_status sheaf_words_add(sheaf_string_table *known, sheaf_string word,
                                            size_t *out);

/* Gives the number of a word, which is added if `words` are open; or else SIZE_MAX. A number such
 * as 1.0 also finds the word "1". */
SHEAF_MUST_USE sheaf_status sheaf_words_number(const sheaf_words *words, sheaf_string word,
                                               sheaf_numerals numerals, size_t *out);

/* An int32 class becomes its label, and probabilities become a struct with a field for each class.
 * What the encoding has no labels for stays as it is. */
SHEAF_MUST_USE sheaf_status sheaf_decode_prediction(const sheaf_encoding *encoding,
                                                    const sheaf_value *prediction,
                                                    sheaf_value **out);

#endif
