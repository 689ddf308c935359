#include "jobs/training/personal.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/training/value_bytes.h"
#include "learning/building.h"
#include "learning/models/model_file.h"
#include "serialization/tensors/safetensors.h"
#include "values/containers.h"
#include "values/fields.h"

#define SUFFIX ".safetensors"
#define NAME_PREFIX "sheaf.client."

/* An object. */
typedef struct personal_file {
    char *path;
    sheaf_value *tensors, *metadata;
} personal_file;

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

/* The file's tensors, except that each client has the initial ones, which have the same shapes. */
static sheaf_status add_clients(const sheaf_client_states *states, const sheaf_clients *population,
                                sheaf_fields *tensors, sheaf_fields *names) {
    for (size_t id = 0; id < states->records->count; id++) {
        if (!sheaf_client_states_record(states, id))
            continue;
        SHEAF_TRY(add_tensors(tensors, id, sheaf_value_field(states->initial, "personal")));
        SHEAF_TRY(add_name(names, id, sheaf_clients_name(population, id)));
    }
    return SHEAF_OK;
}

typedef struct content {
    const sheaf_bytes *header;
    const sheaf_client_states *states;
    sheaf_status *unread; /* why a state could not be read */
} content;

/* One client at a time is in memory. All tensors are float32, so they follow in their order. */
static int fill(const void *state, int descriptor) {
    const content *content = state;
    const sheaf_client_states *states = content->states;
    sheaf_encoder encoder = {.descriptor = descriptor};
    sheaf_encode_bytes(&encoder, content->header->data, content->header->size);
    for (size_t id = 0; id < states->records->count && !encoder.failure; id++) {
        SHEAF_SCOPED sheaf_value *personal = NULL;
        if (!sheaf_client_states_record(states, id))
            continue;
        *content->unread = sheaf_client_states_get(states, id, "personal", &personal);
        if (*content->unread)
            return EIO;
        if (personal)
            sheaf_encode_value(&encoder, personal, sheaf_field_type(states->type, "personal"));
    }
    return sheaf_encoder_flush(&encoder);
}

static sheaf_status write_file(sheaf_destination destination, const personal_file *file,
                               const sheaf_client_states *states) {
    SHEAF_SCOPED sheaf_bytes *header = NULL;
    sheaf_status unread = SHEAF_OK;
    SHEAF_TRY(sheaf_safetensors_header(file->tensors, file->metadata, &header));
    sheaf_status status =
        sheaf_file_write_with(destination, fill, &(content){header, states, &unread});
    if (unread)
        sheaf_release(status);
    return unread ? unread : status;
}

static void clear_file(void *object) {
    personal_file *file = object;
    sheaf_release(file->path);
    sheaf_release(file->tensors);
    sheaf_release(file->metadata);
}

sheaf_status sheaf_personal_file_write(sheaf_destination model,
                                       const sheaf_client_states *client_states,
                                       const sheaf_clients *population) {
    sheaf_fields tensors = {0}, names = {0};
    personal_file file = {0};
    sheaf_status status = add_clients(client_states, population, &tensors, &names);
    status = sheaf_fields_finish(&tensors, status, &file.tensors);
    status = sheaf_fields_finish(&names, status, &file.metadata);
    if (!status)
        status = path_beside(model.path, &file.path);
    sheaf_destination beside = {file.path, model.folder, model.start, .is_private = true};
    if (!status)
        status = write_file(beside, &file, client_states);
    clear_file(&file);
    return status;
}

/* The caller releases `out` even if this fails. */
static sheaf_status read_file(const char *model_path, personal_file **out) {
    personal_file *file = *out = sheaf_object_create(sizeof *file, clear_file);
    if (!file)
        return sheaf_no_memory();
    sheaf_status status = path_beside(model_path, &file->path);
    if (!status)
        status = sheaf_model_file_read(file->path, &file->metadata, &file->tensors);
    return sheaf_advise(sheaf_annotate(status, "the clients' personal layers"),
                        "keep the file that training wrote beside the model's");
}

/* The id in the name of the tensor at `index`, and the LAYER/TENSOR after it; NULL if the name has
 * another form. */
static const char *parse_name(const personal_file *file, size_t index, size_t *id) {
    const char *name = sheaf_value_name(file->tensors, index);
    char *end;
    *id = strtoull(name, &end, 10);
    return end > name && *end == '/' ? end + 1 : NULL;
}

/* A client's LAYER/TENSOR, borrowed, which must have the type of `like`. */
static sheaf_status find_tensor(const personal_file *file, size_t id, const char *tensor,
                                const sheaf_value *like, sheaf_value **out) {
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

/* What the client of this id was called in training. False if it had no name. */
static bool client_name(const personal_file *file, size_t id, sheaf_string *out) {
    return sheaf_scalar_field(file->metadata, key_of(id).text, SHEAF_STR, out);
}

/* `passed` collects the other clients, for the error. */
static sheaf_status search(const personal_file *file, const char *client,
                           sheaf_string_table *passed, size_t *out) {
    for (size_t i = 0, number; i < sheaf_value_count(file->tensors); i++) {
        if (!parse_name(file, i, out))
            continue;
        sheaf_decimal id = sheaf_decimal_of_whole(false, *out);
        sheaf_string name = {id.text, id.length};
        client_name(file, *out, &name);
        if (name.size == strlen(client) && !memcmp(name.bytes, client, name.size))
            return SHEAF_OK;
        SHEAF_TRY(sheaf_string_table_add(passed, name, &number));
    }
    return sheaf_fail(
        SHEAF_INVALID, "%s: no client \"%s\" has taken part in training; those that have are %s",
        file->path, client,
        sheaf_string_table_count(passed) ? sheaf_string_table_list(passed).text : "none");
}

/* The id of a client that the file has, by its name, or if it had none by that id as text. */
static sheaf_status find_client(const personal_file *file, const char *client, size_t *out) {
    SHEAF_SCOPED sheaf_string_table *passed = NULL;
    SHEAF_TRY(sheaf_string_table_create(&passed));
    return search(file, client, passed, out);
}

/* One client's tensors in a file, or without a file the server's. */
typedef struct source {
    sheaf_subset personal;
    const personal_file *file;
    size_t id; /* there */
    bool with_shared;
    const sheaf_value *own; /* in place of a file, that client's tensors by name */
} source;

static sheaf_status choose_tensors(const source *source, const sheaf_value *part,
                                   sheaf_fields *chosen) {
    for (size_t i = 0; i < sheaf_value_count(part); i++) {
        const char *name = sheaf_value_name(part, i);
        sheaf_value *tensor = sheaf_value_item(part, i);
        bool is_personal = sheaf_subset_has(source->personal, name);
        if (is_personal && source->file)
            SHEAF_TRY(find_tensor(source->file, source->id, name, tensor, &tensor));
        if (is_personal && source->own)
            tensor = sheaf_value_field(source->own, name);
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
    SHEAF_SCOPED sheaf_value *personal = NULL;
    SHEAF_TRY(sheaf_fields_finish(&parts, choose_parts(source, weights, &parts), &personal));
    return sheaf_value_struct(1, SHEAF_WORDS("personal"), &personal, out);
}

/* The id that the client of the file has now, or SIZE_MAX if it has left the data. */
static size_t present_id(const source *source, const sheaf_clients *clients) {
    sheaf_string name;
    size_t id = source->id;
    if (clients->names && client_name(source->file, id, &name))
        return sheaf_string_table_find(clients->names, name, &id) ? id : SIZE_MAX;
    return id;
}

static sheaf_status load_states(source source, const sheaf_value *weights,
                                const sheaf_clients *clients, sheaf_client_states *client_states) {
    for (size_t i = 0; i < sheaf_value_count(source.file->tensors); i++) {
        const char *tensor = parse_name(source.file, i, &source.id);
        size_t id = present_id(&source, clients);
        SHEAF_SCOPED sheaf_value *state = NULL;
        if (!tensor || !sheaf_subset_has(source.personal, tensor) ||
            (id >= clients->count && id != SIZE_MAX))
            return sheaf_fail(
                SHEAF_INVALID,
                "%s: %s: the job has no such client and layer; use the job that trained it",
                source.file->path, sheaf_value_name(source.file->tensors, i));
        if (id == SIZE_MAX || sheaf_client_states_record(client_states, id))
            continue;
        SHEAF_TRY(make_state(&source, weights, &state));
        SHEAF_TRY(sheaf_client_states_put(client_states, id, state));
    }
    return SHEAF_OK;
}

static sheaf_status start_client_states(source source, const sheaf_value *weights, size_t clients,
                                        sheaf_client_states **out) {
    SHEAF_SCOPED sheaf_value *initial = NULL;
    SHEAF_SCOPED sheaf_type *type = NULL;
    SHEAF_TRY(make_state(&source, weights, &initial));
    SHEAF_TRY(sheaf_value_type(initial, &type));
    return sheaf_client_states_create(type, initial, clients, out);
}

sheaf_status sheaf_personal_load(const sheaf_job *job, const sheaf_value *weights,
                                 const char *model_path, const sheaf_clients *population,
                                 sheaf_client_states **out) {
    source source = {.personal = sheaf_personal_tensors(&job->config)};
    SHEAF_SCOPED sheaf_client_states *client_states = NULL;
    SHEAF_SCOPED personal_file *file = NULL;
    SHEAF_TRY(start_client_states(source, weights, population->count, &client_states));
    SHEAF_TRY(read_file(model_path, &file));
    source.file = file;
    SHEAF_TRY(load_states(source, weights, population, client_states));
    *out = SHEAF_TAKE(client_states);
    return SHEAF_OK;
}

sheaf_status sheaf_personal_weights(const sheaf_job *job, const sheaf_value *weights,
                                    const char *model_path, const char *client, sheaf_value **out) {
    sheaf_fields parts = {0};
    SHEAF_SCOPED personal_file *file = NULL;
    SHEAF_TRY(read_file(model_path, &file));
    source source = {sheaf_personal_tensors(&job->config), file, .with_shared = true};
    sheaf_status status = find_client(file, client, &source.id);
    if (!status)
        status = choose_parts(&source, weights, &parts);
    return sheaf_fields_finish(&parts, status, out);
}

static bool is_called(const sheaf_clients *population, size_t id, const char *client) {
    const char *name = sheaf_clients_name(population, id);
    return !strcmp(client, name ? name : sheaf_decimal_of_whole(false, id).text);
}

sheaf_status sheaf_personal_weights_now(const sheaf_job *job, const sheaf_value *weights,
                                        const sheaf_client_states *client_states,
                                        const sheaf_clients *population, const char *client,
                                        sheaf_value **out) {
    size_t id = 0;
    while (id < population->count && !is_called(population, id, client))
        id++;
    if (!sheaf_client_states_record(client_states, id))
        return sheaf_fail(SHEAF_INVALID, "no client \"%s\" has taken part in training", client);
    SHEAF_SCOPED sheaf_value *personal = NULL, *own = NULL;
    SHEAF_TRY(sheaf_client_states_get(client_states, id, "personal", &personal));
    if (!personal)
        return sheaf_json_fail(job->config.personal, "the round keeps no personal layers");
    SHEAF_TRY(sheaf_weights_flatten(personal, &own));
    source source = {sheaf_personal_tensors(&job->config), .with_shared = true, .own = own};
    sheaf_fields parts = {0};
    return sheaf_fields_finish(&parts, choose_parts(&source, weights, &parts), out);
}
