#include "jobs/report/settings.h"

#include <float.h>

#include "jobs/report/html.h"

enum {
    FLAGS = JSON_ENCODE_ANY | JSON_REAL_PRECISION(DBL_DIG),
    LONGEST_ON_ONE_LINE = 56,
    DEEPEST_UNFOLDED = 5
};

static int put_escaped(const char *bytes, size_t size, void *page) {
    sheaf_html_write(page, bytes, size);
    return 0;
}

static bool stays_on_one_line(const json_t *value, int depth) {
    const json_t *first = json_array_get(value, 0);
    bool unfolds = json_is_object(value) || json_is_object(first) || json_is_array(first);
    return !unfolds || depth > DEEPEST_UNFOLDED ||
           json_dumpb(value, NULL, 0, FLAGS) <= LONGEST_ON_ONE_LINE;
}

static void start_line(sheaf_text *page, const char *after, int depth) {
    sheaf_text_printf(page, "%s\n%*s", after, 2 * depth, "");
}

static void write_value(sheaf_text *page, json_t *value, int depth) {
    if (stays_on_one_line(value, depth)) {
        page->exhausted |= json_dump_callback(value, put_escaped, page, FLAGS) != 0;
        return;
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        start_line(page, i ? "," : "[", depth + 1);
        write_value(page, json_array_get(value, i), depth + 1);
    }
    for (void *member = json_object_iter(value); member;
         member = json_object_iter_next(value, member)) {
        json_t *key = json_string(json_object_iter_key(member));
        start_line(page, member == json_object_iter(value) ? "{" : ",", depth + 1);
        write_value(page, key, depth + 1);
        json_decref(key);
        sheaf_text_put(page, ": ");
        write_value(page, json_object_iter_value(member), depth + 1);
    }
    start_line(page, "", depth);
    sheaf_text_put(page, json_is_array(value) ? "]" : "}");
}

void sheaf_settings_write(sheaf_text *page, json_t *document) {
    write_value(page, document, 0);
}
