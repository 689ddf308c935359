/* Clients whose examples stay in their files, so that memory follows the cohort. */
#include <string.h>
#include <zlib.h>

#include "datasets/clients.h"

typedef struct shelved {
    sheaf_clients clients;
    sheaf_shelf *shelf;
    const sheaf_source *source;
    void *owner;
    sheaf_needs needs;
    sheaf_holdout side;
} shelved;

static void destroy_shelved(void *object) {
    shelved *self = object;
    sheaf_clients_clear(&self->clients);
    sheaf_release(self->shelf);
    sheaf_release(self->owner);
    sheaf_release(self->needs.dtypes);
}

static sheaf_status load_dataset(const shelved *self, size_t index, sheaf_dataset **out) {
    const sheaf_clients *clients = &self->clients;
    sheaf_reading reading = {self->source, self->shelf->root, clients->encoding, &self->needs};
    char path[PATH_MAX];
    sheaf_slot file = sheaf_shelf_slot(self->shelf, index, path);
    sheaf_sheet sheet = {0};
    sheaf_status status = sheaf_source_load_client(&reading, self->shelf, index, &sheet);
    if (!status)
        status = sheaf_dataset_create(&sheet, clients->encoding, &reading, path, out);
    sheaf_sheet_clear(&sheet);
    if (!status && (*out)->count && !sheaf_type_equal((*out)->batch_type, clients->batch_type))
        status = sheaf_with_safe_message(
            sheaf_fail(SHEAF_INVALID, "%s: client \"%s\" has %s, but the first has %s", path,
                       file.client, sheaf_label((*out)->batch_type).text,
                       sheaf_label(clients->batch_type).text),
            "%s: its files differ in dtype; save them all alike", self->source->x_path);
    return status;
}

static sheaf_status take_file(const sheaf_clients *clients, size_t index, sheaf_table *out) {
    const shelved *self = (const shelved *)clients;
    sheaf_dataset *dataset = NULL;
    sheaf_status status = load_dataset(self, index, &dataset);
    if (!status) {
        *out = (sheaf_table){sheaf_retain(dataset->columns), .count = dataset->count};
        status = sheaf_holdout_table(self->side, index, out);
    }
    sheaf_release(dataset);
    return status;
}

static uint64_t add_words(uint64_t digest, const sheaf_lexicon *words) {
    for (size_t i = 0; i < sheaf_lexicon_count(words); i++) {
        sheaf_string word = sheaf_lexicon_word(words, i);
        digest = crc32_z(digest, (const void *)word.bytes, word.size + 1);
    }
    return digest;
}

/* The same bytes give other words, in another order, if `encoding` or `features` changes. */
static sheaf_status digest_files(const sheaf_clients *clients, uint64_t *out) {
    const shelved *self = (const shelved *)clients;
    const sheaf_encoding *encoding = clients->encoding;
    SHEAF_TRY(sheaf_shelf_digest(self->shelf, out));
    *out = add_words(*out, encoding->classes.known);
    for (size_t i = 0; i < encoding->features.count; i++) {
        const sheaf_feature *feature = &encoding->features.items[i];
        *out = crc32_z(*out, (const void *)feature->name, strlen(feature->name) + 1);
        *out = add_words(*out, feature->categories.known);
    }
    return SHEAF_OK;
}

const sheaf_shelf *sheaf_clients_shelf(const sheaf_clients *clients) {
    return clients->methods->digest == digest_files ? ((const shelved *)clients)->shelf : NULL;
}

sheaf_status sheaf_clients_of_shelf(const sheaf_shelf *shelf, const sheaf_reading *reading,
                                    const void *owner, const sheaf_type *batch_type,
                                    sheaf_holdout side, sheaf_clients **out) {
    static const sheaf_clients_class methods = {
        take_file, .blocks = true, .measure = sheaf_clients_measure_rows, .digest = digest_files};
    shelved *self = sheaf_object_create(sizeof *self, destroy_shelved);
    if (!self)
        return sheaf_no_memory();
    *self = (shelved){{&methods, .count = sheaf_lexicon_count(shelf->clients)},
                      sheaf_retain(shelf),
                      reading->source,
                      sheaf_retain(owner),
                      *reading->needs,
                      side};
    sheaf_retain(self->needs.dtypes);
    sheaf_status status =
        sheaf_clients_init(&self->clients, batch_type, reading->guide, reading->needs);
    if (status)
        sheaf_release(self);
    else
        *out = &self->clients;
    return status;
}
