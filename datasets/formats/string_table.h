/* Distinct words, numbered in the order they were added: clients, classes, categories. */
#ifndef SHEAF_DATASETS_FORMATS_STRING_TABLE_H
#define SHEAF_DATASETS_FORMATS_STRING_TABLE_H

#include "base/status.h"
#include "values/type.h"

/* An object. Once nothing more is added, any thread may read it. */
typedef struct sheaf_string_table sheaf_string_table;

SHEAF_MUST_USE sheaf_status sheaf_string_table_create(sheaf_string_table **out);

/* Gives the word's number, which is the next one if it is new. */
SHEAF_MUST_USE sheaf_status sheaf_string_table_add(sheaf_string_table *strings, sheaf_string word,
                                                   size_t *out);
bool sheaf_string_table_find(const sheaf_string_table *strings, sheaf_string word, size_t *out);

size_t sheaf_string_table_count(const sheaf_string_table *strings); /* 0 for NULL */

/* A NUL follows its bytes. */
sheaf_string sheaf_string_table_word(const sheaf_string_table *strings, size_t number);

/* The word as a terminated string; NULL past the last one. `strings` may be NULL. */
const char *sheaf_string_table_at(const sheaf_string_table *strings, size_t number);

/* The same words in the order of their bytes, but with runs of digits compared as numbers. */
SHEAF_MUST_USE sheaf_status sheaf_string_table_sorted(const sheaf_string_table *strings,
                                                      sheaf_string_table **out);

/* The first few words in quotes, for a message. */
typedef struct sheaf_word_list {
    char text[400];
} sheaf_word_list;

sheaf_word_list sheaf_string_table_list(const sheaf_string_table *strings);

/* Describes the first two that differ only in case or spacing, such as Oslo and oslo, or that are
 * one number, such as 007 and 7. The text is empty if there are none. `words` may be NULL. */
SHEAF_MUST_USE sheaf_status sheaf_describe_near_duplicates(const sheaf_string_table *words,
                                                           sheaf_word_list *out);

#endif
