/* Reduces a data request to the record that a site's operator approves. It is the same in every run
 * of a job, for every client, and on any data that has the job's columns. */
#include <stdlib.h>
#include <string.h>

#include "datasets/remote/data_request.h"

/* Takes the words or the moments out of `found`, unless the job has `declared` them. Anything of
 * another shape stays, such as a request to go on listing words. */
static void blank(json_t *found, json_type learned, const json_t *declared) {
    if (!found || json_typeof(found) != learned || (declared && json_typeof(declared) == learned))
        return;
    if (learned == JSON_ARRAY)
        json_array_clear(found);
    else
        json_object_clear(found);
}

static void blank_columns(json_t *encoding, const json_t *data, const char *key,
                          json_type learned) {
    json_t *columns = json_object_get(encoding, key);
    for (void *entry = json_object_iter(columns); entry;
         entry = json_object_iter_next(columns, entry))
        blank(json_object_iter_value(entry), learned,
              json_object_get(json_object_get(data, key), json_object_iter_key(entry)));
}

/* What was learned depends on the other sites' rows, so nobody can approve it ahead. */
static void blank_what_was_learned(json_t *request) {
    json_t *encoding = json_object_get(request, "encoding"),
           *data = json_object_get(request, "data");
    blank(json_object_get(encoding, "classes"), JSON_ARRAY, json_object_get(data, "classes"));
    blank_columns(encoding, data, "categorical", JSON_ARRAY);
    blank_columns(encoding, data, "moments", JSON_OBJECT);
}

sheaf_string sheaf_data_request_split(const char *path, const char **part) {
    const char *mark = strrchr(path, '#');
    *part = mark ? mark + 1 : "";
    return (sheaf_string){path, mark ? (size_t)(mark - path) : strlen(path)};
}

const char *sheaf_data_request_past_digest(const char *part, uint64_t *digest) {
    char *end;
    uint64_t number = strtoull(part, &end, 10);
    if (end == part || *end != ':')
        return part;
    *digest = number;
    return end + 1;
}

sheaf_status sheaf_approval_record(const char *path, json_t **out) {
    const char *part;
    sheaf_string text = sheaf_data_request_split(path, &part);
    part = sheaf_data_request_past_digest(part, &(uint64_t){0});
    json_t *request;
    SHEAF_TRY(sheaf_json_parse(text.bytes, text.size, "an order", &request));
    json_object_del(request, "time");
    if (!json_is_true(json_object_get(request, "private")))
        blank_what_was_learned(request);
    *out = json_pack("{s:s%, s:o}", "part", part, strcspn(part, "/"), "order", request);
    return *out ? SHEAF_OK : sheaf_no_memory();
}
