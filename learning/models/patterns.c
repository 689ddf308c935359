#include "learning/models/patterns.h"

#include <fnmatch.h>
#include <string.h>

/* Each pattern is compared with each tensor's name, so a list is bounded. */
enum {
    MOST_PATTERNS = 1024
};

sheaf_status sheaf_patterns_read(sheaf_json list, size_t least) {
    size_t count = 0;
    const char *pattern = NULL;
    if (list.value)
        SHEAF_TRY(sheaf_json_array(list, least, MOST_PATTERNS, &count));
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(sheaf_json_string(sheaf_json_item(list, i), &pattern));
    return SHEAF_OK;
}

/* A name may itself hold characters that are special in a pattern. */
static bool is_spelled_out(const char *pattern, const char *name) {
    size_t length = strlen(pattern);
    return !strncmp(name, pattern, length) && (!name[length] || name[length] == '/');
}

bool sheaf_pattern_matches(const char *pattern, const char *name) {
    return name && (is_spelled_out(pattern, name) ||
                    !fnmatch(pattern + (*pattern == '!'), name, FNM_LEADING_DIR));
}

bool sheaf_patterns_choose(const json_t *list, const char *name) {
    for (size_t i = json_array_size(list); i--;) {
        const char *pattern = json_string_value(json_array_get(list, i));
        if (pattern && sheaf_pattern_matches(pattern, name)) /* the list may be unchecked yet */
            return *pattern != '!' || is_spelled_out(pattern, name);
    }
    return false;
}

sheaf_status sheaf_pattern_refuse(sheaf_json place, const char *example) {
    if (!example)
        return sheaf_json_fail(place, "the model's weights have no names");
    return sheaf_json_fail(place,
                           "\"%s\" is neither a layer with weights nor a tensor, nor a pattern "
                           "that matches one; write a name such as \"%.*s\"",
                           json_string_value(place.value), (int)strcspn(example, "/"), example);
}

sheaf_status sheaf_pattern_refuse_list(sheaf_json list) {
    return sheaf_json_fail(list, "these choose no tensor; \"!\" only takes back what an earlier "
                                 "pattern chose, as in [\"*\", \"!head\"]");
}
