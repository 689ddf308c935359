#include "datasets/remote/clients_at_sites.h"

#include <inttypes.h>
#include <stdio.h>
#include <zlib.h>

#include "executors/data/references.h"
#include "sheaf/notation.h"

typedef struct member {
    const sheaf_site_answer *site;
    size_t index; /* among that site's clients */
} member;

typedef struct site_clients {
    sheaf_clients clients;
    sheaf_site_answers *answers;
    const char *part;
    SHEAF_VECTOR(member) members;
} site_clients;

static void destroy_clients(void *object) {
    site_clients *self = object;
    sheaf_clients_clear(&self->clients);
    sheaf_release(self->answers);
    sheaf_free(self->members.items);
}

static json_t *field_of(const sheaf_site_answer *site, const char *part, const char *key) {
    return json_object_get(json_object_get(site->description, part), key);
}

static json_t *field_of_member(const site_clients *self, size_t index, const char *key) {
    member member = self->members.items[index];
    return json_object_get(
        json_array_get(field_of(member.site, self->part, "members"), member.index), key);
}

static uint64_t digest_of(const sheaf_site_answer *site, const char *part) {
    return (uint64_t)json_integer_value(field_of(site, part, "digest"));
}

sheaf_status sheaf_refer_to_site(const sheaf_site_answer *site, const char *part,
                                 const sheaf_type *type, sheaf_value **out) {
    sheaf_text text = {0};
    SHEAF_SCOPED char *uri = NULL;
    sheaf_text_printf(&text, "%s#%s", site->request, part);
    SHEAF_TRY(sheaf_text_finish(&text, &uri));
    return site->is_child ? sheaf_refer_to_child(site->config->site, uri, type, out)
                          : sheaf_value_data(uri, type, out);
}

/* A site that restarts reads its files again, so the digest makes sure that they are the same. */
static sheaf_status refer_to_member(const sheaf_clients *clients, size_t index, sheaf_value **out) {
    const site_clients *self = (const site_clients *)clients;
    member member = self->members.items[index];
    uint64_t digest = digest_of(member.site, "train") << 32 ^ digest_of(member.site, "test");
    char part[80];
    snprintf(part, sizeof part, "%" PRIu64 ":%s/%zu=%zu", digest, self->part, member.index,
             clients->ids->numbers[index]);
    return sheaf_refer_to_site(member.site, part, clients->client_type, out);
}

static sheaf_status measure_as_described(const sheaf_clients *clients, size_t index,
                                         size_t *examples, size_t *labels) {
    const site_clients *self = (const site_clients *)clients;
    const json_t *pairs = field_of_member(self, index, "labels");
    if (!pairs)
        return sheaf_json_fail(self->members.items[index].site->config->place,
                               "under differential privacy a site keeps its counts of examples to "
                               "itself; inspect its files where they are");
    *examples = (size_t)json_integer_value(field_of_member(self, index, "examples"));
    for (size_t i = 0; labels && i < json_array_size(pairs); i++) {
        const json_t *pair = json_array_get(pairs, i);
        size_t label = (size_t)json_integer_value(json_array_get(pair, 0));
        if (label < clients->classes)
            labels[label] += (size_t)json_integer_value(json_array_get(pair, 1));
    }
    return SHEAF_OK;
}

static sheaf_status digest_as_described(const sheaf_clients *clients, uint64_t *out) {
    const site_clients *self = (const site_clients *)clients;
    *out = 0;
    for (size_t i = 0; i < self->answers->count; i++) {
        uint64_t own = digest_of(&self->answers->items[i], self->part);
        *out = crc32_z(*out, (const void *)&own, sizeof own);
    }
    return SHEAF_OK;
}

/* A site's only member has the site's name, and each of several has its own after that. */
static sheaf_status name_member(site_clients *self, size_t index, bool is_alone) {
    member member = self->members.items[index];
    const char *own = json_string_value(field_of_member(self, index, "name"));
    sheaf_text text = {0};
    SHEAF_SCOPED char *name = NULL;
    size_t number;
    sheaf_text_put(&text, member.site->config->site);
    if (own || !is_alone)
        sheaf_text_printf(&text, "/%s",
                          own ? own : sheaf_decimal_of_whole(false, member.index).text);
    SHEAF_TRY(sheaf_text_finish(&text, &name));
    SHEAF_TRY(sheaf_string_table_add(self->clients.names, sheaf_string_of(name), &number));
    if (number == index)
        return SHEAF_OK;
    return sheaf_json_fail(member.site->config->place, "two clients are called \"%s\"", name);
}

static sheaf_status agree_on_type(const sheaf_site_answer *site, const char *part,
                                  sheaf_type **batch) {
    const char *text = json_string_value(field_of(site, part, "batch"));
    SHEAF_SCOPED sheaf_type *own = NULL;
    SHEAF_TRY(sheaf_type_from_text(text ? text : "", &own));
    if (!*batch)
        *batch = sheaf_retain(own);
    if (sheaf_type_equal(own, *batch))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "its examples are %s, but those of the first site are %s",
                      sheaf_label(own).text, sheaf_label(*batch).text);
}

static sheaf_status list_members(site_clients *self, sheaf_type **batch) {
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
static sheaf_status number_members(site_clients *self) {
    const sheaf_site_answer *site = self->answers->items;
    size_t first = 0, next_untrained = 0;
    self->clients.ids = sheaf_rows_create(self->members.count);
    if (!self->clients.ids)
        return sheaf_no_memory();
    for (size_t i = 0; i < self->answers->count; i++)
        next_untrained += count_trained(&self->answers->items[i]);
    for (size_t i = 0; i < self->members.count; i++) {
        for (; site != self->members.items[i].site; site++)
            first += count_trained(site);
        size_t there = (size_t)json_integer_value(field_of_member(self, i, "id"));
        self->clients.ids->numbers[i] =
            there < count_trained(site) ? first + there : next_untrained++;
    }
    return SHEAF_OK;
}

sheaf_status sheaf_clients_at_sites(const sheaf_site_answers *answers, const char *part,
                                    const sheaf_encoding *encoding,
                                    const sheaf_input_spec *input_spec, sheaf_clients **out) {
    static const sheaf_clients_class methods = {
        .refer = refer_to_member, .measure = measure_as_described, .digest = digest_as_described};
    SHEAF_SCOPED site_clients *self = sheaf_object_create(sizeof *self, destroy_clients);
    if (!self)
        return sheaf_no_memory();
    *self = (site_clients){{.methods = &methods}, sheaf_retain(answers), .part = part};
    SHEAF_SCOPED sheaf_type *batch = NULL;
    SHEAF_TRY(list_members(self, &batch));
    SHEAF_TRY(number_members(self));
    SHEAF_TRY(sheaf_clients_init(&self->clients, batch, encoding, input_spec));
    *out = &SHEAF_TAKE(self)->clients;
    return SHEAF_OK;
}
