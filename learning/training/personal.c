#include "learning/training/personal.h"

#include <stdlib.h>
#include <string.h>

#include "learning/fields.h"

#define SUFFIX ".safetensors"

static sheaf_status path_beside(const char *model_path, char **out) {
    size_t length = strlen(model_path), suffix = strlen(SUFFIX);
    if (length > suffix && !strcmp(model_path + length - suffix, SUFFIX))
        length -= suffix;
    sheaf_text text = {0};
    sheaf_text_printf(&text, "%.*s.personal" SUFFIX, (int)length, model_path);
    return sheaf_text_finish(&text, out);
}

static sheaf_status name_for(size_t id, const char *tensor, char **out) {
    sheaf_text text = {0};
    sheaf_text_printf(&text, "%zu/%s", id, tensor);
    return sheaf_text_finish(&text, out);
}

static sheaf_status add_client(sheaf_fields *tensors, const sheaf_value *entry) {
    int64_t id = *(const int64_t *)sheaf_value_elements(sheaf_value_item(entry, 0));
    const sheaf_value *personal = sheaf_value_field(sheaf_value_item(entry, 1), "personal");
    for (size_t p = 0; personal && p < sheaf_value_count(personal); p++) {
        const sheaf_value *part = sheaf_value_item(personal, p);
        for (size_t i = 0; i < sheaf_value_count(part); i++) {
            char *name;
            SHEAF_TRY(name_for((size_t)id, sheaf_value_name(part, i), &name));
            SHEAF_TRY(sheaf_arena_hold(&tensors->held, name));
            SHEAF_TRY(sheaf_fields_take(tensors, name, sheaf_retain(sheaf_value_item(part, i))));
        }
    }
    return SHEAF_OK;
}

sheaf_status sheaf_personal_save(const sheaf_roster *roster, const char *model_path) {
    sheaf_value *list, *all = NULL;
    sheaf_fields tensors = {0};
    char *path = NULL;
    SHEAF_TRY(sheaf_roster_list(roster, &list));
    sheaf_status status = path_beside(model_path, &path);
    for (size_t i = 0; i < sheaf_value_count(list) && !status; i++)
        status = add_client(&tensors, sheaf_value_item(list, i));
    status = sheaf_fields_finish(&tensors, status, &all);
    if (!status)
        status = sheaf_weights_save(all, NULL, path);
    sheaf_release(all);
    sheaf_release(list);
    sheaf_release(path);
    return status;
}

/* One client's tensors in a file, or without a file the server's. */
typedef struct source {
    sheaf_subset personal;
    const sheaf_value *stored;
    size_t id;
    bool with_shared;
} source;

static sheaf_status find_stored(const source *source, const char *tensor, const sheaf_value *like,
                                sheaf_value **out) {
    char *name;
    sheaf_type *type = NULL;
    SHEAF_TRY(name_for(source->id, tensor, &name));
    *out = sheaf_value_field(source->stored, name);
    sheaf_status status =
        *out ? sheaf_value_type(like, &type)
             : sheaf_fail(SHEAF_INVALID, "the job needs it, but the file lacks it");
    if (!status)
        status = sheaf_value_check(*out, type);
    status = sheaf_annotate(status, "%s", name);
    sheaf_release(type);
    sheaf_release(name);
    return status;
}

static sheaf_status choose_tensors(const source *source, const sheaf_value *part,
                                   sheaf_fields *chosen) {
    for (size_t i = 0; i < sheaf_value_count(part); i++) {
        const char *name = sheaf_value_name(part, i);
        sheaf_value *tensor = sheaf_value_item(part, i);
        bool is_personal = sheaf_subset_has(source->personal, name);
        if (is_personal && source->stored)
            SHEAF_TRY(find_stored(source, name, tensor, &tensor));
        if (is_personal || source->with_shared)
            SHEAF_TRY(sheaf_fields_take(chosen, name, sheaf_retain(tensor)));
    }
    return SHEAF_OK;
}

static sheaf_status choose_parts(const source *source, const sheaf_value *weights,
                                 sheaf_fields *parts) {
    for (size_t i = 0; i < sheaf_value_count(weights) - !source->with_shared; i++) {
        sheaf_fields chosen = {0};
        sheaf_value *part = NULL;
        SHEAF_TRY(sheaf_fields_finish(
            &chosen, choose_tensors(source, sheaf_value_item(weights, i), &chosen), &part));
        SHEAF_TRY(sheaf_fields_take(parts, sheaf_value_name(weights, i), part));
    }
    return SHEAF_OK;
}

static sheaf_status make_state(const source *source, const sheaf_value *weights,
                               sheaf_value **out) {
    sheaf_fields parts = {0};
    sheaf_value *personal = NULL;
    SHEAF_TRY(sheaf_fields_finish(&parts, choose_parts(source, weights, &parts), &personal));
    sheaf_status status = sheaf_value_struct(1, SHEAF_WORDS("personal"), &personal, out);
    sheaf_release(personal);
    return status;
}

static sheaf_status enrol(source source, const sheaf_value *weights, size_t clients,
                          sheaf_roster *roster) {
    const sheaf_value *newcomer = sheaf_roster_get(roster, clients);
    for (size_t i = 0; i < sheaf_value_count(source.stored); i++) {
        const char *name = sheaf_value_name(source.stored, i);
        char *end;
        sheaf_value *state = NULL;
        source.id = strtoull(name, &end, 10);
        if (*end != '/' || source.id >= clients || !sheaf_subset_has(source.personal, end + 1))
            return sheaf_fail(SHEAF_INVALID, "%s: the job has no such client and layer", name);
        if (sheaf_roster_get(roster, source.id) != newcomer)
            continue;
        SHEAF_TRY(make_state(&source, weights, &state));
        sheaf_roster_put(roster, source.id, state);
        sheaf_release(state);
    }
    return SHEAF_OK;
}

static sheaf_status start_roster(source source, const sheaf_value *weights, size_t clients,
                                 sheaf_roster **out) {
    sheaf_value *newcomer = NULL;
    sheaf_type *type = NULL;
    SHEAF_TRY(make_state(&source, weights, &newcomer));
    sheaf_status status = sheaf_value_type(newcomer, &type);
    if (!status)
        status = sheaf_roster_create(type, newcomer, clients, out);
    sheaf_release(type);
    sheaf_release(newcomer);
    return status;
}

/* The caller releases `path` even if this fails. */
static sheaf_status read_beside(const char *model_path, char **path, sheaf_value **out) {
    SHEAF_TRY(path_beside(model_path, path));
    return sheaf_annotate(sheaf_weights_read(*path, out), "the clients' personal layers");
}

sheaf_status sheaf_personal_load(const sheaf_job *job, const sheaf_value *weights,
                                 const char *model_path, size_t clients, sheaf_roster **out) {
    source source = {.personal = sheaf_personal_tensors(&job->recipe)};
    sheaf_roster *roster = NULL;
    sheaf_value *stored = NULL;
    char *path = NULL;
    SHEAF_TRY(start_roster(source, weights, clients, &roster));
    sheaf_status status = read_beside(model_path, &path, &stored);
    source.stored = stored;
    if (!status)
        status = sheaf_annotate(enrol(source, weights, clients, roster), "%s", path);
    sheaf_release(stored);
    sheaf_release(path);
    if (status)
        sheaf_release(roster);
    else
        *out = roster;
    return status;
}

sheaf_status sheaf_personal_weights(const sheaf_job *job, const sheaf_value *weights,
                                    const char *model_path, size_t id, sheaf_value **out) {
    sheaf_fields parts = {0};
    sheaf_value *stored = NULL;
    char *path = NULL;
    sheaf_status status = read_beside(model_path, &path, &stored);
    source source = {sheaf_personal_tensors(&job->recipe), stored, id, .with_shared = true};
    if (!status)
        status = sheaf_annotate(choose_parts(&source, weights, &parts), "%s", path);
    sheaf_release(stored);
    sheaf_release(path);
    return sheaf_fields_finish(&parts, status, out);
}
