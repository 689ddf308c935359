/* Decides which child of a composing executor runs each client of a call. */
#include "executors/composing/fanout.h"

#include <string.h>

#include "base/random.h"
#include "executors/data/references.h"
#include "executors/federated/per_client.h"
#include "values/containers.h"

#define ANYWHERE SIZE_MAX

/* Finds the child of each client. */
typedef struct assigner {
    const sheaf_children_config *config;
    size_t clients;
    sheaf_rows *child_of; /* NULL while every client may run anywhere */
    size_t last_named;    /* neighbours mostly share a child */
} assigner;

static sheaf_status create_table(assigner *self) {
    if (self->child_of)
        return SHEAF_OK;
    if (!(self->child_of = sheaf_rows_create(self->clients)))
        return sheaf_no_memory();
    for (size_t i = 0; i < self->clients; i++)
        self->child_of->numbers[i] = ANYWHERE;
    return SHEAF_OK;
}

static sheaf_status find_child(assigner *self, sheaf_string name) {
    const sheaf_list *names = self->config->names;
    for (size_t i = 0; i < names->count; i++) {
        size_t child = (self->last_named + i) % names->count;
        if (sheaf_string_is(name, names->items[child])) {
            self->last_named = child;
            return SHEAF_OK;
        }
    }
    sheaf_text text = {0};
    sheaf_text_printf(&text, "`composing` has no child named \"%.*s\"; it has", (int)name.size,
                      name.bytes);
    for (size_t i = 0; i < names->count; i++)
        sheaf_text_printf(&text, "%s \"%s\"", i ? "," : "", (const char *)names->items[i]);
    return sheaf_mark_safe(sheaf_text_fail(&text, SHEAF_INVALID));
}

static sheaf_status assign_by_data(assigner *self, size_t client, const sheaf_value *value) {
    if (!(value->holds & SHEAF_HOLDS(SHEAF_DATA)))
        return SHEAF_OK;
    sheaf_items items = sheaf_items_of(value);
    for (size_t i = 0; i < items.count; i++)
        SHEAF_TRY(assign_by_data(self, client, items.values[i]));
    sheaf_string name;
    if (value->kind != SHEAF_DATA || !sheaf_child_of_uri(value->data.uri, &name))
        return SHEAF_OK;
    SHEAF_TRY(find_child(self, name));
    SHEAF_TRY(create_table(self));
    size_t *child_slot = &self->child_of->numbers[client];
    if (*child_slot != ANYWHERE && *child_slot != self->last_named)
        return SHEAF_FAIL_SAFE(
            SHEAF_INVALID,
            "client %zu has data at two children, \"%s\" and \"%.*s\", but can run "
            "at only one",
            client, (const char *)self->config->names->items[*child_slot], (int)name.size,
            name.bytes);
    *child_slot = self->last_named;
    return SHEAF_OK;
}

static sheaf_status assign_members(assigner *self, const sheaf_value *value) {
    if (!value || value->kind != SHEAF_FEDERATED || !(value->holds & SHEAF_HOLDS(SHEAF_DATA)) ||
        value->federated.placement != SHEAF_AT_CLIENTS)
        return SHEAF_OK;
    sheaf_items members = sheaf_items_of(value);
    for (size_t i = 0; i < members.count; i++)
        SHEAF_TRY(assign_by_data(self, i, members.values[i]));
    return SHEAF_OK;
}

static sheaf_status assign_by_state(assigner *self, const sheaf_value *value) {
    const sheaf_shards *shards = value ? sheaf_shards_of(value) : NULL;
    if (!shards)
        return SHEAF_OK;
    SHEAF_TRY(create_table(self));
    for (size_t child = 0; child < self->config->count; child++)
        for (size_t i = sheaf_client_assignment_count(shards->assignment, child); i--;) {
            size_t *child_slot =
                &self->child_of
                     ->numbers[sheaf_client_assignment_client(shards->assignment, child, i)];
            *child_slot = *child_slot == ANYWHERE ? child : *child_slot;
        }
    return SHEAF_OK;
}

static uint64_t sum_shares(const sheaf_children_config *config) {
    uint64_t total = 0;
    for (size_t i = 0; i < config->count; i++)
        total += config->shares->numbers[i];
    return total;
}

static sheaf_status assign_by_keys(assigner *self, const sheaf_rows *keys) {
    const size_t *shares = self->config->shares->numbers;
    uint64_t total = sum_shares(self->config);
    SHEAF_TRY(create_table(self));
    for (size_t i = 0; i < self->clients; i++) {
        size_t child = 0, *child_slot = &self->child_of->numbers[i];
        for (uint64_t place = sheaf_scale_draw(keys->numbers[i], total); place >= shares[child];)
            place -= shares[child++];
        *child_slot = *child_slot == ANYWHERE ? child : *child_slot;
    }
    return SHEAF_OK;
}

/* Each unassigned client goes to the child that it leaves with the least load for its share. */
static void assign_the_rest(const assigner *self, size_t *loads) {
    size_t *child_of = self->child_of->numbers;
    const size_t *shares = self->config->shares->numbers;
    for (size_t i = 0; i < self->clients; i++)
        if (child_of[i] != ANYWHERE)
            loads[child_of[i]]++;
    for (size_t i = 0; i < self->clients; i++) {
        if (child_of[i] != ANYWHERE)
            continue;
        size_t best = 0;
        for (size_t child = 1; child < self->config->count; child++)
            if ((uint64_t)(loads[child] + 1) * shares[best] <
                (uint64_t)(loads[best] + 1) * shares[child])
                best = child;
        loads[child_of[i] = best]++;
    }
}

static sheaf_status list_positions(const assigner *self, sheaf_client_assignment *assigned) {
    if (!(assigned->positions = sheaf_list_create(self->config->count)))
        return sheaf_no_memory();
    for (size_t child = 0; child < self->config->count; child++) {
        sheaf_rows *positions = sheaf_rows_create(sheaf_client_assignment_count(assigned, child));
        if (!(assigned->positions->items[child] = positions))
            return sheaf_no_memory();
        positions->count = 0;
    }
    for (size_t i = 0; i < self->clients; i++) {
        sheaf_rows *positions = assigned->positions->items[self->child_of->numbers[i]];
        positions->numbers[positions->count++] = i;
    }
    return SHEAF_OK;
}

static sheaf_status bounds_from_table(const assigner *self, sheaf_client_assignment *assigned) {
    size_t *bounds = assigned->bounds->numbers;
    memset(bounds, 0, assigned->bounds->count * sizeof *bounds);
    assign_the_rest(self, bounds + 1);
    for (size_t child = 0; child < self->config->count; child++)
        bounds[child + 1] += bounds[child];
    for (size_t i = 1; i < self->clients; i++)
        if (self->child_of->numbers[i] < self->child_of->numbers[i - 1])
            return list_positions(self, assigned);
    return SHEAF_OK;
}

static void bounds_from_shares(const sheaf_children_config *config,
                               sheaf_client_assignment *assigned) {
    uint64_t total = sum_shares(config), before = 0;
    for (size_t i = 0; total && i < config->count; i++) {
        before += config->shares->numbers[i];
        assigned->bounds->numbers[i + 1] = (size_t)(before * assigned->clients / total);
    }
}

static sheaf_status arrange(assigner *self, const sheaf_rows *keys, size_t count,
                            sheaf_value *const *values, sheaf_client_assignment *assigned) {
    if (!(assigned->bounds = sheaf_rows_create(self->config->count + 1)))
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(assign_members(self, values[i]));
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(assign_by_state(self, values[i]));
    if (keys)
        SHEAF_TRY(assign_by_keys(self, keys));
    for (size_t i = 0; i < self->clients && !assigned->is_balanced; i++)
        assigned->is_balanced = !self->child_of || self->child_of->numbers[i] == ANYWHERE;
    if (self->child_of)
        return bounds_from_table(self, assigned);
    bounds_from_shares(self->config, assigned);
    return SHEAF_OK;
}

static void destroy_client_assignment(void *object) {
    sheaf_client_assignment *assigned = object;
    sheaf_release(assigned->bounds);
    sheaf_release(assigned->positions);
}

sheaf_status sheaf_client_assignment_create(const sheaf_children_config *config, size_t clients,
                                            const sheaf_rows *keys, size_t count,
                                            sheaf_value *const *values,
                                            sheaf_client_assignment **out) {
    SHEAF_SCOPED sheaf_client_assignment *assigned =
        sheaf_object_create(sizeof *assigned, destroy_client_assignment);
    if (!assigned)
        return sheaf_no_memory();
    assigned->clients = clients;
    assigner self = {.config = config, .clients = clients};
    sheaf_status status = arrange(&self, keys, count, values, assigned);
    sheaf_release(self.child_of);
    SHEAF_TRY(status);
    *out = SHEAF_TAKE(assigned);
    return SHEAF_OK;
}

static bool same_rows(const sheaf_rows *a, const sheaf_rows *b) {
    return a->count == b->count && !memcmp(a->numbers, b->numbers, a->count * sizeof(size_t));
}

bool sheaf_client_assignments_equal(const sheaf_client_assignment *a,
                                    const sheaf_client_assignment *b) {
    if (!same_rows(a->bounds, b->bounds) || !a->positions != !b->positions)
        return false;
    for (size_t i = 0; a->positions && b->positions && i < a->positions->count; i++)
        if (!same_rows(a->positions->items[i], b->positions->items[i]))
            return false;
    return true;
}

sheaf_status sheaf_client_assignment_cut(const sheaf_client_assignment *assigned, size_t child,
                                         const sheaf_value *federated, sheaf_value **out) {
    sheaf_items all = sheaf_items_of(federated);
    SHEAF_SCOPED sheaf_list *own =
        sheaf_list_create(sheaf_client_assignment_count(assigned, child));
    if (!own)
        return sheaf_no_memory();
    for (size_t i = 0; i < own->count; i++)
        SHEAF_TRY(
            sheaf_strip_child_uris(all.values[sheaf_client_assignment_client(assigned, child, i)],
                                   (sheaf_value **)&own->items[i]));
    return sheaf_place_at_clients(sheaf_member_type(federated), own, out);
}
