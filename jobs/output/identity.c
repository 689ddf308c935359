#include "jobs/output/identity.h"

#include <string.h>
#include <sys/stat.h>

#include "jobs/output/encoding.h"
#include "learning/models/model.h"
#include "serialization/file.h"
#include "serialization/json/catalog.h"
#include "serialization/json/text.h"

/* A pipe has been read already, and cannot be again. */
static sheaf_status checksum_file(const char *path, uint32_t *out) {
    struct stat facts;
    sheaf_bytes *bytes;
    if (!stat(path, &facts) && !S_ISREG(facts.st_mode))
        return SHEAF_OK;
    SHEAF_TRY(sheaf_file_read(path, &bytes));
    *out = sheaf_checksum(0, bytes->data, bytes->size);
    sheaf_release(bytes);
    return SHEAF_OK;
}

static sheaf_status add_program(sheaf_json place, json_t *programs) {
    char *path = NULL;
    uint32_t checksum = 0;
    SHEAF_TRY(sheaf_json_path(place, &path));
    sheaf_status status = checksum_file(path, &checksum);
    sheaf_release(path);
    SHEAF_TRY(sheaf_json_annotate(place, status));
    return json_object_set_new(programs, json_string_value(place.value), json_integer(checksum))
               ? sheaf_no_memory()
               : SHEAF_OK;
}

/* Under `data`, a key may be any name of the user's. The job has been checked, so the rest is only
 * a few levels deep. */
static sheaf_status add_programs(sheaf_json place, json_t *programs) {
    for (size_t i = 0; i < json_array_size(place.value); i++)
        SHEAF_TRY(add_programs(sheaf_json_item(place, i), programs));
    for (void *member = json_object_iter(place.value); member;
         member = json_object_iter_next(place.value, member)) {
        const char *key = json_object_iter_key(member);
        sheaf_json inner = sheaf_json_required(place, key);
        if (!strcmp(key, "program") && json_is_string(inner.value))
            SHEAF_TRY(add_program(inner, programs));
        else if (strcmp(key, SHEAF_OPTIONS_KEY) != 0 && strcmp(inner.path, "data") != 0)
            SHEAF_TRY(add_programs(inner, programs));
    }
    return SHEAF_OK;
}

static sheaf_status add_checksum(json_t *identity, const char *key, const sheaf_value *value) {
    sheaf_type *type;
    sheaf_encoder encoder = {.descriptor = -1};
    SHEAF_TRY(sheaf_value_type(value, &type));
    sheaf_encode_value(&encoder, value, type);
    sheaf_release(type);
    return json_object_set_new(identity, key, json_integer(encoder.checksum)) ? sheaf_no_memory()
                                                                              : SHEAF_OK;
}

static sheaf_status add_parts(const sheaf_training *training, json_t *identity) {
    const sheaf_job *job = training->job;
    if (json_object_set(identity, "job", job->document) ||
        json_object_set_new(identity, "programs", json_object()))
        return sheaf_no_memory();
    SHEAF_TRY(add_programs(sheaf_json_root(job->document, job->file),
                           json_object_get(identity, "programs")));
    if (!job->model.weights_path)
        return SHEAF_OK;
    SHEAF_TRY(add_checksum(identity, "weights", training->model->weights));
    return add_checksum(identity, "newcomer",
                        sheaf_client_states_get(training->client_states, SIZE_MAX));
}

sheaf_status sheaf_identity_of(const sheaf_training *training, char **out) {
    sheaf_text text = {0};
    json_t *identity = json_object();
    sheaf_status status = identity ? add_parts(training, identity) : sheaf_no_memory();
    if (!status) {
        sheaf_text_json(&text, identity, 0);
        status = sheaf_text_finish(&text, out);
    }
    json_decref(identity);
    return status;
}
