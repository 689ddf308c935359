#include "datasets/encoding/encoding.h"

#include <string.h>

#include "serialization/utf8.h"

enum {
    MOST_WORDS = 1 << 24 /* a float32 holds each one's number */
};

void sheaf_encoding_clear_features(sheaf_encoding *encoding) {
    for (size_t i = 0; i < encoding->features.count; i++) {
        sheaf_release(encoding->features.items[i].name);
        sheaf_release(encoding->features.items[i].categories.known);
    }
    encoding->features.count = 0;
}

static void destroy_encoding(void *object) {
    sheaf_encoding *encoding = object;
    sheaf_encoding_clear_features(encoding);
    sheaf_free(encoding->features.items);
    sheaf_release(encoding->classes.known);
}

sheaf_status sheaf_encoding_create(sheaf_encoding **out) {
    *out = sheaf_object_create(sizeof **out, destroy_encoding);
    return *out ? SHEAF_OK : sheaf_no_memory();
}

sheaf_status sheaf_encoding_add(sheaf_encoding *encoding, const char *name) {
    SHEAF_TRY(SHEAF_RESERVE(&encoding->features, 1));
    sheaf_feature feature = {.name = sheaf_text_copy(name, strlen(name)), .deviation = 1};
    if (!feature.name)
        return sheaf_no_memory();
    encoding->features.items[encoding->features.count++] = feature;
    return SHEAF_OK;
}

static sheaf_status fork_words(const sheaf_words *words, sheaf_words *out) {
    *out = (sheaf_words){words->is_open ? NULL : sheaf_retain(words->known), words->is_open};
    return words->is_open ? sheaf_string_table_create(&out->known) : SHEAF_OK;
}

sheaf_status sheaf_encoding_fork(const sheaf_encoding *encoding, sheaf_encoding **out) {
    SHEAF_SCOPED sheaf_encoding *fork = NULL;
    SHEAF_TRY(sheaf_encoding_create(&fork));
    fork->policy = encoding->policy;
    fork->classes_are_numbers = encoding->classes_are_numbers;
    fork->is_whole = encoding->is_whole;
    SHEAF_TRY(SHEAF_RESERVE(&fork->features, encoding->features.count));
    for (size_t i = 0; i < encoding->features.count; i++) {
        sheaf_feature *feature = &fork->features.items[fork->features.count++];
        *feature = encoding->features.items[i];
        sheaf_retain(feature->name);
        SHEAF_TRY(fork_words(&encoding->features.items[i].categories, &feature->categories));
    }
    SHEAF_TRY(fork_words(&encoding->classes, &fork->classes));
    *out = SHEAF_TAKE(fork);
    return SHEAF_OK;
}

sheaf_status sheaf_words_add(sheaf_string_table *known, sheaf_string word, size_t *out) {
    SHEAF_TRY(sheaf_string_table_add(known, word, out));
    if (*out < MOST_WORDS)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "more different values than the limit of %d", MOST_WORDS);
}

static sheaf_status unite_words(sheaf_words *words, const sheaf_words *more) {
    if (!words->known != !more->known)
        return sheaf_fail(SHEAF_INVALID, "holds %s here, but %s elsewhere",
                          more->known ? "text" : "numbers", more->known ? "numbers" : "text");
    size_t number;
    for (size_t i = 0; words->is_open && i < sheaf_string_table_count(more->known); i++)
        SHEAF_TRY(sheaf_words_add(words->known, sheaf_string_table_word(more->known, i), &number));
    return SHEAF_OK;
}

/* The one at `guess` if it has the name, so that equal lists take no search. */
static const sheaf_feature *find_feature(const sheaf_encoding *encoding, const char *name,
                                         size_t guess) {
    for (size_t i = 0, count = encoding->features.count; i < count; i++) {
        const sheaf_feature *feature = &encoding->features.items[(guess + i) % count];
        if (sheaf_same_name(sheaf_string_of(feature->name), sheaf_string_of(name)))
            return feature;
    }
    return NULL;
}

sheaf_status sheaf_encoding_unite(sheaf_encoding *encoding, const sheaf_encoding *more) {
    for (size_t i = 0; i < encoding->features.count; i++) {
        sheaf_feature *feature = &encoding->features.items[i];
        const sheaf_feature *other = find_feature(more, feature->name, i);
        sheaf_status status = other ? unite_words(&feature->categories, &other->categories)
                                    : sheaf_fail(SHEAF_INVALID, "is missing here");
        if (status)
            return sheaf_annotate(status, "column \"%s\"",
                                  sheaf_excerpt_of(feature->name, strlen(feature->name)).text);
    }
    return sheaf_annotate(unite_words(&encoding->classes, &more->classes), "the label");
}

static sheaf_status close_words(sheaf_words *words) {
    sheaf_string_table *sorted = NULL;
    if (!words->is_open)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_string_table_sorted(words->known, &sorted));
    sheaf_release(words->known);
    *words = (sheaf_words){.known = sorted};
    return SHEAF_OK;
}

sheaf_status sheaf_encoding_close(sheaf_encoding *encoding) {
    for (size_t i = 0; i < encoding->features.count; i++)
        SHEAF_TRY(close_words(&encoding->features.items[i].categories));
    return close_words(&encoding->classes);
}

static const sheaf_feature *open_feature(const sheaf_encoding *encoding) {
    for (size_t i = 0; i < encoding->features.count; i++)
        if (encoding->features.items[i].categories.is_open)
            return &encoding->features.items[i];
    return NULL;
}

const sheaf_feature *sheaf_encoding_unmeasured_feature(const sheaf_encoding *encoding) {
    for (size_t i = 0; sheaf_encoding_uses_moments(encoding) && i < encoding->features.count; i++) {
        const sheaf_feature *feature = &encoding->features.items[i];
        if (!feature->categories.known && !feature->has_moments)
            return feature;
    }
    return NULL;
}

bool sheaf_encoding_is_open(const sheaf_encoding *encoding) {
    return encoding->classes.is_open || open_feature(encoding);
}

sheaf_status sheaf_encoding_expect_declared(const sheaf_encoding *encoding, const char *why) {
    const sheaf_feature *open = open_feature(encoding);
    const sheaf_feature *feature = open ? open : sheaf_encoding_unmeasured_feature(encoding);
    if (encoding->classes.is_open)
        return sheaf_fail(SHEAF_INVALID, "%s: declare the classes, as \"classes\": [...]", why);
    if (!feature)
        return SHEAF_OK;
    sheaf_excerpt name = sheaf_excerpt_of(feature->name, strlen(feature->name));
    if (open)
        return sheaf_fail(SHEAF_INVALID,
                          "%s: declare the categories, as \"categorical\": {\"%s\": [...]}", why,
                          name.text);
    return sheaf_fail(SHEAF_INVALID,
                      "%s: declare \"moments\": {\"%s\": {\"mean\": ..., \"deviation\": ...}}", why,
                      name.text);
}

size_t sheaf_encoding_width(const sheaf_encoding *encoding) {
    size_t width = 0;
    for (size_t i = 0; i < encoding->features.count; i++)
        width += sheaf_feature_width(&encoding->features.items[i]);
    return width;
}

sheaf_status sheaf_words_number(const sheaf_words *words, sheaf_string word,
                                sheaf_numerals numerals, size_t *out) {
    if (words->is_open)
        return sheaf_words_add(words->known, word, out);
    sheaf_number number;
    *out = SIZE_MAX;
    if (!sheaf_string_table_find(words->known, word, out) &&
        sheaf_cell_number(word, numerals, &number))
        sheaf_string_table_find(words->known, sheaf_string_of(sheaf_number_word(number).text), out);
    return SHEAF_OK;
}
