#include "jobs/override.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/object.h"

/* A key or an index, within the path that starts at `path`. */
typedef struct step {
    const char *path, *word;
    size_t length;
    bool bracketed;
    const char *rest; /* at the next step's `.` or `[`, or at the `=` */
} step;

static sheaf_status read_step(const char *path, const char *start, step *out) {
    bool bracketed = *start == '[';
    const char *word = start + (bracketed || start > path);
    size_t length = strcspn(word, ".[]=");
    const char *rest = word + length;
    bool closed = *rest == ']';
    rest += closed;
    *out = (step){path, word, length, bracketed, rest};
    if (!length || closed != bracketed || !*rest || !strchr(".[=", *rest))
        return sheaf_fail(SHEAF_INVALID, "expected a path such as model.layers[0].units");
    return SHEAF_OK;
}

static sheaf_status read_index(const json_t *array, step step, size_t *out) {
    *out = strtoul(step.word, NULL, 10);
    if (strspn(step.word, "0123456789") == step.length && *out < json_array_size(array))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "%.*s: expected an index below %zu",
                      (int)(step.rest - step.path), step.path, json_array_size(array));
}

/* Stores `value`, unless that is NULL, and gives what the step then leads to. */
static sheaf_status take_step(json_t *parent, step step, json_t *value, json_t **out) {
    if (json_is_array(parent)) {
        size_t index;
        SHEAF_TRY(read_index(parent, step, &index));
        if (value && json_array_set(parent, index, value))
            return sheaf_no_memory();
        *out = json_array_get(parent, index);
        return SHEAF_OK;
    }
    if (!json_is_object(parent) || step.bracketed)
        return sheaf_fail(SHEAF_INVALID, "%.*s is not an %s",
                          (int)(step.word - step.path - (step.word > step.path)), step.path,
                          step.bracketed ? "array" : "object");
    bool stores = value || !json_object_getn(parent, step.word, step.length);
    if (stores && json_object_setn_new_nocheck(parent, step.word, step.length,
                                               value ? json_incref(value) : json_object()))
        return sheaf_no_memory();
    *out = json_object_getn(parent, step.word, step.length);
    return SHEAF_OK;
}

static sheaf_status store(json_t *place, const char *path, json_t *value) {
    step step = {.rest = path};
    do {
        SHEAF_TRY(read_step(path, step.rest, &step));
        SHEAF_TRY(take_step(place, step, *step.rest == '=' ? value : NULL, &place));
    } while (*step.rest != '=');
    return SHEAF_OK;
}

static sheaf_status parse_value(const char *text, json_t **out) {
    sheaf_status status = sheaf_json_parse(text, strlen(text), "the value", out);
    if (sheaf_status_code(status) != SHEAF_INVALID || strchr("\"[{", *text))
        return status;
    sheaf_release(status);
    static const char *const spellings[][2] = {
        {"true", "true"}, {"false", "false"}, {"null", "null"}, {"none", "null"}};
    for (size_t i = 0; i < SHEAF_COUNT(spellings); i++)
        if (!strcasecmp(text, spellings[i][0]))
            return sheaf_fail(SHEAF_INVALID, "the value is not JSON; write %s", spellings[i][1]);
    return sheaf_fail(SHEAF_INVALID, "the value is not JSON; for a string, write '\"%s\"'", text);
}

sheaf_status sheaf_override(json_t *document, const char *assignment) {
    const char *equals = strchr(assignment, '=');
    json_t *value = NULL;
    sheaf_status status =
        equals ? parse_value(equals + 1, &value) : sheaf_fail(SHEAF_INVALID, "expected PATH=JSON");
    if (!status)
        status = store(document, assignment, value);
    json_decref(value);
    return sheaf_annotate(status, "setting %s", assignment);
}
