/* A job's lists of patterns, which choose tensors by name: see docs/training.md. */
#ifndef SHEAF_LEARNING_MODELS_PATTERNS_H
#define SHEAF_LEARNING_MODELS_PATTERNS_H

#include "serialization/json/document.h"

/* Checks that an optional place is a list of at least `least` patterns. */
SHEAF_MUST_USE sheaf_status sheaf_patterns_read(sheaf_json list, size_t least);

/* Whether one pattern, with or without its "!", matches `name` or a part before a slash. */
bool sheaf_pattern_matches(const char *pattern, const char *name);

/* Whether the list chooses `name`. Either may be NULL. */
bool sheaf_patterns_choose(const json_t *list, const char *name);

/* The error for the pattern at `place`, which matches nothing. `example` is a tensor's name. */
SHEAF_MUST_USE sheaf_status sheaf_pattern_refuse(sheaf_json place, const char *example);

/* The error for a list whose patterns all match, but which chooses nothing. */
SHEAF_MUST_USE sheaf_status sheaf_pattern_refuse_list(sheaf_json list);

#endif
