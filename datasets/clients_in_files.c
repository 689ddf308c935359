/* Clients whose examples stay in their files, so that memory follows the cohort. */
#include <string.h>
#include <zlib.h>

#include "datasets/clients.h"

typedef struct file_clients {
    sheaf_clients clients;
    sheaf_client_index *client_index;
    const sheaf_source *source;
    void *owner;
    sheaf_input_spec input_spec;
    sheaf_holdout side;
} file_clients;

static void destroy_clients(void *object) {
    file_clients *self = object;
    sheaf_clients_clear(&self->clients);
    sheaf_release(self->client_index);
    sheaf_release(self->owner);
    sheaf_release(self->input_spec.dtypes);
}

static sheaf_status take_file(const sheaf_clients *clients, size_t index, sheaf_table *out) {
    const file_clients *self = (const file_clients *)clients;
    sheaf_reading reading = {self->source, self->client_index->root, clients->encoding,
                             .input_spec = &self->input_spec};
    char path[PATH_MAX];
    sheaf_client_file file = sheaf_client_index_file(self->client_index, index, path);
    SHEAF_SCOPED_WITH(sheaf_raw_examples_clear) sheaf_raw_examples raw = {0};
    SHEAF_SCOPED sheaf_value *examples = NULL;
    SHEAF_SCOPED sheaf_type *batch_type = NULL;
    SHEAF_TRY(sheaf_source_load_client(&reading, self->client_index, index, &raw));
    SHEAF_TRY(sheaf_examples_create(&raw, clients->encoding, &reading, path, &examples));
    SHEAF_TRY(sheaf_examples_batch_type(examples, &self->input_spec, &batch_type));
    *out = sheaf_examples_table(SHEAF_TAKE(examples));
    if (out->count && !sheaf_type_equal(batch_type, clients->batch_type))
        return sheaf_with_safe_message(
            sheaf_fail(SHEAF_INVALID, "%s: client \"%s\" has %s, but the first has %s", path,
                       file.client, sheaf_label(batch_type).text,
                       sheaf_label(clients->batch_type).text),
            "%s: its files differ in dtype; save them all alike", self->source->x_path);
    return sheaf_holdout_table(self->side, index, out);
}

static uint64_t add_words(uint64_t digest, const sheaf_string_table *words) {
    for (size_t i = 0; i < sheaf_string_table_count(words); i++) {
        sheaf_string word = sheaf_string_table_word(words, i);
        digest = crc32_z(digest, (const void *)word.bytes, word.size + 1);
    }
    return digest;
}

/* The same bytes give other words, in another order, if `encoding` or `features` changes. */
static sheaf_status digest_files(const sheaf_clients *clients, uint64_t *out) {
    const file_clients *self = (const file_clients *)clients;
    const sheaf_encoding *encoding = clients->encoding;
    SHEAF_TRY(sheaf_client_index_digest(self->client_index, out));
    *out = add_words(*out, encoding->classes.known);
    for (size_t i = 0; i < encoding->features.count; i++) {
        const sheaf_feature *feature = &encoding->features.items[i];
        *out = crc32_z(*out, (const void *)feature->name, strlen(feature->name) + 1);
        *out = add_words(*out, feature->categories.known);
    }
    return SHEAF_OK;
}

const sheaf_client_index *sheaf_clients_client_index(const sheaf_clients *clients) {
    return clients->methods->digest == digest_files ? ((const file_clients *)clients)->client_index
                                                    : NULL;
}

sheaf_status sheaf_clients_in_files(const sheaf_client_index *client_index,
                                    const sheaf_reading *reading, const void *owner,
                                    const sheaf_value *sample, sheaf_holdout side,
                                    sheaf_clients **out) {
    static const sheaf_clients_class methods = {
        .take = take_file, .blocks = true, .digest = digest_files};
    SHEAF_SCOPED sheaf_type *batch_type = NULL;
    SHEAF_SCOPED file_clients *self = sheaf_object_create(sizeof *self, destroy_clients);
    if (!self)
        return sheaf_no_memory();
    *self = (file_clients){
        .clients = {&methods, .count = sheaf_string_table_count(client_index->clients)},
        .client_index = sheaf_retain(client_index),
        .source = reading->source,
        .owner = sheaf_retain(owner),
        .input_spec = *reading->input_spec,
        .side = side};
    sheaf_retain(self->input_spec.dtypes);
    SHEAF_TRY(sheaf_examples_batch_type(sample, reading->input_spec, &batch_type));
    SHEAF_TRY(sheaf_clients_init(&self->clients, batch_type, reading->known_encoding,
                                 reading->input_spec));
    *out = &SHEAF_TAKE(self)->clients;
    return SHEAF_OK;
}
