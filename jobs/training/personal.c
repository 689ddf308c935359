#include "jobs/training/personal.h"

#include "jobs/training/personal_file.h"
#include "values/fields.h"

/* One client's tensors in a file, or without a file the server's. */
typedef struct source {
    sheaf_subset personal;
    const sheaf_personal_file *file;
    size_t id; /* there */
    bool with_shared;
} source;

static sheaf_status choose_tensors(const source *source, const sheaf_value *part,
                                   sheaf_fields *chosen) {
    for (size_t i = 0; i < sheaf_value_count(part); i++) {
        const char *name = sheaf_value_name(part, i);
        sheaf_value *tensor = sheaf_value_item(part, i);
        bool is_personal = sheaf_subset_has(source->personal, name);
        if (is_personal && source->file)
            SHEAF_TRY(sheaf_personal_file_tensor(source->file, source->id, name, tensor, &tensor));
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

/* The id that the client of the file has now, or SIZE_MAX if it has left the data. */
static size_t present_id(const source *source, const sheaf_clients *clients) {
    sheaf_string name;
    size_t id = source->id;
    if (clients->names && sheaf_personal_file_name(source->file, id, &name))
        return sheaf_string_table_find(clients->names, name, &id) ? id : SIZE_MAX;
    return id;
}

static sheaf_status enrol(source source, const sheaf_value *weights, const sheaf_clients *clients,
                          sheaf_client_states *client_states) {
    const sheaf_value *newcomer = sheaf_client_states_get(client_states, SIZE_MAX);
    for (size_t i = 0; i < sheaf_value_count(source.file->tensors); i++) {
        const char *tensor = sheaf_personal_file_entry(source.file, i, &source.id);
        size_t id = present_id(&source, clients);
        sheaf_value *state = NULL;
        if (!tensor || !sheaf_subset_has(source.personal, tensor) ||
            (id >= clients->count && id != SIZE_MAX))
            return sheaf_fail(
                SHEAF_INVALID,
                "%s: %s: the job has no such client and layer; use the job that trained it",
                source.file->path, sheaf_value_name(source.file->tensors, i));
        if (id == SIZE_MAX || sheaf_client_states_get(client_states, id) != newcomer)
            continue;
        SHEAF_TRY(make_state(&source, weights, &state));
        sheaf_client_states_put(client_states, id, state);
        sheaf_release(state);
    }
    return SHEAF_OK;
}

static sheaf_status start_client_states(source source, const sheaf_value *weights, size_t clients,
                                        sheaf_client_states **out) {
    sheaf_value *newcomer = NULL;
    sheaf_type *type = NULL;
    SHEAF_TRY(make_state(&source, weights, &newcomer));
    sheaf_status status = sheaf_value_type(newcomer, &type);
    if (!status)
        status = sheaf_client_states_create(type, newcomer, clients, out);
    sheaf_release(type);
    sheaf_release(newcomer);
    return status;
}

sheaf_status sheaf_personal_load(const sheaf_job *job, const sheaf_value *weights,
                                 const char *model_path, const sheaf_population *population,
                                 sheaf_client_states **out) {
    source source = {.personal = sheaf_personal_tensors(&job->config)};
    sheaf_client_states *client_states = NULL;
    sheaf_personal_file *file = NULL;
    SHEAF_TRY(
        start_client_states(source, weights, sheaf_population_count(population), &client_states));
    sheaf_status status = sheaf_personal_file_read(model_path, &file);
    source.file = file;
    if (!status)
        status = enrol(source, weights, sheaf_population_clients(population), client_states);
    sheaf_release(file);
    if (status)
        sheaf_release(client_states);
    else
        *out = client_states;
    return status;
}

sheaf_status sheaf_personal_weights(const sheaf_job *job, const sheaf_value *weights,
                                    const char *model_path, const char *client, sheaf_value **out) {
    sheaf_fields parts = {0};
    sheaf_personal_file *file = NULL;
    SHEAF_TRY(sheaf_personal_file_read(model_path, &file));
    source source = {sheaf_personal_tensors(&job->config), file, .with_shared = true};
    sheaf_status status = sheaf_personal_file_find(file, client, &source.id);
    if (!status)
        status = choose_parts(&source, weights, &parts);
    sheaf_release(file);
    return sheaf_fields_finish(&parts, status, out);
}
