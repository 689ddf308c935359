/* Clients that are at sites, and known only by the descriptions of description.c. */
#include <inttypes.h>
#include <zlib.h>

#include "datasets/json_builder.h"
#include "datasets/remote/sites.h"
#include "sheaf/notation.h"

typedef struct member {
    const sheaf_site_answer *site;
    size_t index; /* there */
} member;

typedef struct sited {
    sheaf_clients clients;
    sheaf_site_answers *answers;
    const char *part;
    SHEAF_VECTOR(member) members;
} sited;

static void destroy_sited(void *object) {
    sited *self = object;
    sheaf_clients_clear(&self->clients);
    sheaf_release(self->answers);
    sheaf_free(self->members.items);
}

static json_t *field_of(const sheaf_site_answer *site, const char *part, const char *key) {
    return json_object_get(json_object_get(site->description, part), key);
}

static json_t *fact_of(const sited *self, size_t index, const char *key) {
    member member = self->members.items[index];
    return json_object_get(
        json_array_get(field_of(member.site, self->part, "members"), member.index), key);
}

static uint64_t digest_of(const sheaf_site_answer *site, const char *part) {
    return (uint64_t)json_integer_value(field_of(site, part, "digest"));
}

/* A site that restarts reads its files again, so the digest makes sure that they are the same. */
static sheaf_status refer_to_site(const sheaf_clients *clients, size_t index, sheaf_value **out) {
    const sited *self = (const sited *)clients;
    const sheaf_sites *sites = self->answers->sites;
    member member = self->members.items[index];
    sheaf_text text = {0};
    char *uri;
    uint64_t digest = digest_of(member.site, "train") << 32 ^ digest_of(member.site, "test");
    sheaf_text_printf(&text, "%s#%" PRIu64 ":%s/%zu=%zu", member.site->request, digest, self->part,
                      member.index, clients->ids->numbers[index]);
    SHEAF_TRY(sheaf_text_finish(&text, &uri));
    sheaf_status status =
        sheaf_sites_refer(sites, member.site->config->site, uri, clients->client_type, out);
    sheaf_release(uri);
    return status;
}

static sheaf_status measure_as_described(const sheaf_clients *clients, size_t index,
                                         size_t *examples, size_t *labels) {
    const sited *self = (const sited *)clients;
    const json_t *pairs = fact_of(self, index, "labels");
    if (!pairs)
        return sheaf_json_fail(self->members.items[index].site->config->place,
                               "under differential privacy a site keeps its counts of examples to "
                               "itself; inspect its files where they are");
    *examples = (size_t)json_integer_value(fact_of(self, index, "examples"));
    for (size_t i = 0; labels && i < json_array_size(pairs); i++) {
        const json_t *pair = json_array_get(pairs, i);
        size_t label = (size_t)json_integer_value(json_array_get(pair, 0));
        if (label < clients->classes)
            labels[label] += (size_t)json_integer_value(json_array_get(pair, 1));
    }
    return SHEAF_OK;
}

static sheaf_status digest_as_described(const sheaf_clients *clients, uint64_t *out) {
    const sited *self = (const sited *)clients;
    *out = 0;
    for (size_t i = 0; i < self->answers->count; i++) {
        uint64_t own = digest_of(&self->answers->items[i], self->part);
        *out = crc32_z(*out, (const void *)&own, sizeof own);
    }
    return SHEAF_OK;
}

/* A site's only member has the site's name, and each of several has its own after that. */
static sheaf_status name_member(sited *self, size_t index, bool is_alone) {
    member member = self->members.items[index];
    const char *own = json_string_value(fact_of(self, index, "name"));
    sheaf_text text = {0};
    char *name;
    size_t number;
    sheaf_text_put(&text, member.site->config->site);
    if (own || !is_alone)
        sheaf_text_printf(&text, "/%s",
                          own ? own : sheaf_decimal_of_whole(false, member.index).text);
    SHEAF_TRY(sheaf_text_finish(&text, &name));
    sheaf_status status =
        sheaf_string_table_add(self->clients.names, sheaf_string_of(name), &number);
    if (!status && number != index)
        status = sheaf_json_fail(member.site->config->place, "two clients are called \"%s\"", name);
    sheaf_release(name);
    return status;
}

static sheaf_status agree_on_type(const sheaf_site_answer *site, const char *part,
                                  sheaf_type **batch) {
    const char *text = json_string_value(field_of(site, part, "batch"));
    sheaf_type *own = NULL;
    SHEAF_TRY(sheaf_type_from_text(text ? text : "", &own));
    if (!*batch)
        *batch = sheaf_retain(own);
    sheaf_status status = SHEAF_OK;
    if (!sheaf_type_equal(own, *batch))
        status =
            sheaf_fail(SHEAF_INVALID, "its examples are %s, but those of the first site are %s",
                       sheaf_label(own).text, sheaf_label(*batch).text);
    sheaf_release(own);
    return status;
}

static sheaf_status list_members(sited *self, sheaf_type **batch) {
    SHEAF_TRY(sheaf_string_table_create(&self->clients.names));
    for (size_t i = 0; i < self->answers->count; i++) {
        const sheaf_site_answer *site = &self->answers->items[i];
        size_t count = json_array_size(field_of(site, self->part, "members"));
        if (count)
            SHEAF_TRY(
                sheaf_json_annotate(site->config->place, agree_on_type(site, self->part, batch)));
        for (size_t index = 0; index < count; index++) {
            SHEAF_TRY(SHEAF_PUSH(&self->members, ((member){site, index})));
            SHEAF_TRY(name_member(self, self->members.count - 1, count == 1));
        }
    }
    self->clients.count = self->members.count;
    return *batch ? SHEAF_OK : sheaf_fail(SHEAF_INVALID, "no site has any \"%s\" data", self->part);
}

static size_t count_trained(const sheaf_site_answer *site) {
    return json_array_size(field_of(site, "train", "members"));
}

/* Training clients are numbered one site after another, and those only tested follow them all. */
static sheaf_status number_members(sited *self) {
    const sheaf_site_answer *site = self->answers->items;
    size_t first = 0, stranger = 0;
    self->clients.ids = sheaf_rows_create(self->members.count);
    if (!self->clients.ids)
        return sheaf_no_memory();
    for (size_t i = 0; i < self->answers->count; i++)
        stranger += count_trained(&self->answers->items[i]);
    for (size_t i = 0; i < self->members.count; i++) {
        for (; site != self->members.items[i].site; site++)
            first += count_trained(site);
        size_t there = (size_t)json_integer_value(fact_of(self, i, "id"));
        self->clients.ids->numbers[i] = there < count_trained(site) ? first + there : stranger++;
    }
    return SHEAF_OK;
}

sheaf_status sheaf_clients_of_sites(const sheaf_site_answers *answers, const char *part,
                                    const sheaf_encoding *encoding,
                                    const sheaf_input_spec *input_spec, sheaf_clients **out) {
    static const sheaf_clients_class methods = {
        .refer = refer_to_site, .measure = measure_as_described, .digest = digest_as_described};
    sited *self = sheaf_object_create(sizeof *self, destroy_sited);
    if (!self)
        return sheaf_no_memory();
    *self = (sited){{.methods = &methods}, sheaf_retain(answers), .part = part};
    sheaf_type *batch = NULL;
    sheaf_status status = list_members(self, &batch);
    if (!status)
        status = number_members(self);
    if (!status)
        status = sheaf_clients_init(&self->clients, batch, encoding, input_spec);
    sheaf_release(batch);
    if (status)
        sheaf_release(self);
    else
        *out = &self->clients;
    return status;
}
