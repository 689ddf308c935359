#include "jobs/training/personal_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "learning/models/model_file.h"
#include "values/fields.h"
#include "values/shorthand.h"

#define SUFFIX ".safetensors"
#define NAME_PREFIX "sheaf.client."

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

typedef struct name_key {
    char text[sizeof NAME_PREFIX "18446744073709551615"];
} name_key;

static name_key key_of(size_t id) {
    name_key key;
    snprintf(key.text, sizeof key.text, NAME_PREFIX "%zu", id);
    return key;
}

static sheaf_status add_tensors(sheaf_fields *tensors, size_t id, const sheaf_value *personal) {
    for (size_t p = 0; personal && p < sheaf_value_count(personal); p++) {
        const sheaf_value *part = sheaf_value_item(personal, p);
        for (size_t i = 0; i < sheaf_value_count(part); i++) {
            char *name;
            SHEAF_TRY(name_for(id, sheaf_value_name(part, i), &name));
            SHEAF_TRY(sheaf_arena_hold(&tensors->held, name));
            SHEAF_TRY(sheaf_fields_take(tensors, name, sheaf_retain(sheaf_value_item(part, i))));
        }
    }
    return SHEAF_OK;
}

static sheaf_status add_name(sheaf_fields *names, size_t id, const char *name) {
    if (!name)
        return SHEAF_OK;
    name_key spelled = key_of(id);
    char *key = sheaf_text_copy(spelled.text, strlen(spelled.text));
    SHEAF_TRY(key ? sheaf_arena_hold(&names->held, key) : sheaf_no_memory());
    return sheaf_fields_add_text(names, key, name);
}

static sheaf_status add_clients(const sheaf_value *list, const sheaf_population *population,
                                sheaf_fields *tensors, sheaf_fields *names) {
    for (size_t i = 0; i < sheaf_value_count(list); i++) {
        const sheaf_value *entry = sheaf_value_item(list, i);
        int64_t id = 0;
        sheaf_scalar_field(entry, "id", SHEAF_INT64, &id);
        SHEAF_TRY(add_tensors(tensors, (size_t)id,
                              sheaf_value_field(sheaf_value_field(entry, "state"), "personal")));
        SHEAF_TRY(add_name(names, (size_t)id, sheaf_population_name(population, (size_t)id)));
    }
    return SHEAF_OK;
}

static void clear_file(void *object) {
    sheaf_personal_file *file = object;
    sheaf_release(file->path);
    sheaf_release(file->tensors);
    sheaf_release(file->metadata);
}

sheaf_status sheaf_personal_file_write(sheaf_destination model,
                                       const sheaf_client_states *client_states,
                                       const sheaf_population *population) {
    sheaf_value *list;
    sheaf_fields tensors = {0}, names = {0};
    sheaf_personal_file file = {0};
    SHEAF_TRY(sheaf_client_states_list(client_states, &list));
    sheaf_status status = add_clients(list, population, &tensors, &names);
    status = sheaf_fields_finish(&tensors, status, &file.tensors);
    status = sheaf_fields_finish(&names, status, &file.metadata);
    if (!status)
        status = path_beside(model.path, &file.path);
    sheaf_destination beside = {file.path, model.folder, model.start, .is_private = true};
    if (!status)
        status = sheaf_model_file_write(beside, file.metadata, file.tensors);
    clear_file(&file);
    sheaf_release(list);
    return status;
}

sheaf_status sheaf_personal_file_read(const char *model_path, sheaf_personal_file **out) {
    sheaf_personal_file *file = sheaf_object_create(sizeof *file, clear_file);
    if (!file)
        return sheaf_no_memory();
    sheaf_status status = path_beside(model_path, &file->path);
    if (!status)
        status = sheaf_model_file_read(file->path, &file->metadata, &file->tensors);
    if (status)
        sheaf_release(file);
    else
        *out = file;
    return sheaf_advise(sheaf_annotate(status, "the clients' personal layers"),
                        "keep the file that training wrote beside the model's");
}

const char *sheaf_personal_file_entry(const sheaf_personal_file *file, size_t index, size_t *id) {
    const char *name = sheaf_value_name(file->tensors, index);
    char *end;
    *id = strtoull(name, &end, 10);
    return end > name && *end == '/' ? end + 1 : NULL;
}

sheaf_status sheaf_personal_file_tensor(const sheaf_personal_file *file, size_t id,
                                        const char *tensor, const sheaf_value *like,
                                        sheaf_value **out) {
    char *name;
    sheaf_type *type = NULL;
    SHEAF_TRY(name_for(id, tensor, &name));
    *out = sheaf_value_field(file->tensors, name);
    sheaf_status status =
        *out ? sheaf_value_type(like, &type)
             : sheaf_fail(SHEAF_INVALID, "the job needs it, but the file lacks it");
    if (!status)
        status = sheaf_value_check(*out, type);
    status = sheaf_annotate(status, "%s: %s", file->path, name);
    sheaf_release(type);
    sheaf_release(name);
    return sheaf_advise(status, "use the job, and the --set, that trained these weights");
}

bool sheaf_personal_file_name(const sheaf_personal_file *file, size_t id, sheaf_string *out) {
    return sheaf_scalar_field(file->metadata, key_of(id).text, SHEAF_STR, out);
}

/* `passed` collects the other clients, for the error. */
static sheaf_status search(const sheaf_personal_file *file, const char *client,
                           sheaf_string_table *passed, size_t *out) {
    for (size_t i = 0, number; i < sheaf_value_count(file->tensors); i++) {
        if (!sheaf_personal_file_entry(file, i, out))
            continue;
        sheaf_decimal id = sheaf_decimal_of_whole(false, *out);
        sheaf_string name = {id.text, id.length};
        sheaf_personal_file_name(file, *out, &name);
        if (name.size == strlen(client) && !memcmp(name.bytes, client, name.size))
            return SHEAF_OK;
        SHEAF_TRY(sheaf_string_table_add(passed, name, &number));
    }
    return sheaf_fail(
        SHEAF_INVALID, "%s: no client \"%s\" has taken part in training; those that have are %s",
        file->path, client,
        sheaf_string_table_count(passed) ? sheaf_string_table_list(passed).text : "none");
}

sheaf_status sheaf_personal_file_find(const sheaf_personal_file *file, const char *client,
                                      size_t *out) {
    sheaf_string_table *passed;
    SHEAF_TRY(sheaf_string_table_create(&passed));
    sheaf_status status = search(file, client, passed, out);
    sheaf_release(passed);
    return status;
}
