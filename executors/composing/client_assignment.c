#include "executors/composing/client_assignment.h"

#include <string.h>

#include "base/random.h"
#include "executors/composing/child_uri.h"
#include "executors/federated/members.h"
#include "executors/items.h"

#define ANYWHERE SIZE_MAX

/* Finds the child of each client. */
typedef struct seating {
    const sheaf_brood *brood;
    size_t clients;
    sheaf_rows *seats; /* NULL while every client may run anywhere */
    size_t last_named; /* neighbours mostly share a child */
} seating;

static sheaf_status create_seats(seating *self) {
    if (self->seats)
        return SHEAF_OK;
    if (!(self->seats = sheaf_rows_create(self->clients)))
        return sheaf_no_memory();
    for (size_t i = 0; i < self->clients; i++)
        self->seats->numbers[i] = ANYWHERE;
    return SHEAF_OK;
}

static sheaf_status find_child(seating *self, sheaf_string name) {
    const sheaf_list *names = self->brood->names;
    for (size_t i = 0; i < names->count; i++) {
        size_t child = (self->last_named + i) % names->count;
        const char *candidate = names->items[child];
        if (!strncmp(candidate, name.bytes, name.size) && !candidate[name.size]) {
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

static sheaf_status seat_by_data(seating *self, size_t client, const sheaf_value *value) {
    if (!(value->holds & SHEAF_HOLDS(SHEAF_DATA)))
        return SHEAF_OK;
    sheaf_items items = sheaf_items_of(value);
    for (size_t i = 0; i < items.count; i++)
        SHEAF_TRY(seat_by_data(self, client, items.values[i]));
    sheaf_string name;
    if (value->kind != SHEAF_DATA || !sheaf_home_of(value->data.uri, &name))
        return SHEAF_OK;
    SHEAF_TRY(find_child(self, name));
    SHEAF_TRY(create_seats(self));
    size_t *seat = &self->seats->numbers[client];
    if (*seat != ANYWHERE && *seat != self->last_named)
        return SHEAF_FAIL_SAFE(
            SHEAF_INVALID,
            "client %zu has data at two children, \"%s\" and \"%.*s\", but can run "
            "at only one",
            client, (const char *)self->brood->names->items[*seat], (int)name.size, name.bytes);
    *seat = self->last_named;
    return SHEAF_OK;
}

static sheaf_status seat_members(seating *self, const sheaf_value *value) {
    if (!value || value->kind != SHEAF_FEDERATED || !(value->holds & SHEAF_HOLDS(SHEAF_DATA)) ||
        value->federated.placement != SHEAF_AT_CLIENTS)
        return SHEAF_OK;
    sheaf_items members = sheaf_items_of(value);
    for (size_t i = 0; i < members.count; i++)
        SHEAF_TRY(seat_by_data(self, i, members.values[i]));
    return SHEAF_OK;
}

static sheaf_status seat_by_state(seating *self, const sheaf_value *value) {
    const sheaf_shards *shards = value ? sheaf_shards_of(value) : NULL;
    if (!shards)
        return SHEAF_OK;
    SHEAF_TRY(create_seats(self));
    for (size_t child = 0; child < self->brood->count; child++)
        for (size_t i = sheaf_layout_count(shards->layout, child); i--;) {
            size_t *seat = &self->seats->numbers[sheaf_layout_client(shards->layout, child, i)];
            *seat = *seat == ANYWHERE ? child : *seat;
        }
    return SHEAF_OK;
}

static uint64_t sum_shares(const sheaf_brood *brood) {
    uint64_t total = 0;
    for (size_t i = 0; i < brood->count; i++)
        total += brood->shares->numbers[i];
    return total;
}

static sheaf_status seat_by_keys(seating *self, const sheaf_rows *keys) {
    const size_t *shares = self->brood->shares->numbers;
    uint64_t total = sum_shares(self->brood);
    SHEAF_TRY(create_seats(self));
    for (size_t i = 0; i < self->clients; i++) {
        size_t child = 0, *seat = &self->seats->numbers[i];
        for (uint64_t place = sheaf_scale_draw(keys->numbers[i], total); place >= shares[child];)
            place -= shares[child++];
        *seat = *seat == ANYWHERE ? child : *seat;
    }
    return SHEAF_OK;
}

/* Each client that has no seat goes where it leaves the least load for the share. */
static void seat_the_rest(const seating *self, size_t *loads) {
    size_t *seats = self->seats->numbers;
    const size_t *shares = self->brood->shares->numbers;
    for (size_t i = 0; i < self->clients; i++)
        if (seats[i] != ANYWHERE)
            loads[seats[i]]++;
    for (size_t i = 0; i < self->clients; i++) {
        if (seats[i] != ANYWHERE)
            continue;
        size_t best = 0;
        for (size_t child = 1; child < self->brood->count; child++)
            if ((uint64_t)(loads[child] + 1) * shares[best] <
                (uint64_t)(loads[best] + 1) * shares[child])
                best = child;
        loads[seats[i] = best]++;
    }
}

static sheaf_status list_positions(const seating *self, sheaf_layout *layout) {
    if (!(layout->positions = sheaf_list_create(self->brood->count)))
        return sheaf_no_memory();
    for (size_t child = 0; child < self->brood->count; child++) {
        sheaf_rows *positions = sheaf_rows_create(sheaf_layout_count(layout, child));
        if (!(layout->positions->items[child] = positions))
            return sheaf_no_memory();
        positions->count = 0;
    }
    for (size_t i = 0; i < self->clients; i++) {
        sheaf_rows *positions = layout->positions->items[self->seats->numbers[i]];
        positions->numbers[positions->count++] = i;
    }
    return SHEAF_OK;
}

static sheaf_status follow_seats(const seating *self, sheaf_layout *layout) {
    size_t *bounds = layout->bounds->numbers;
    memset(bounds, 0, layout->bounds->count * sizeof *bounds);
    seat_the_rest(self, bounds + 1);
    for (size_t child = 0; child < self->brood->count; child++)
        bounds[child + 1] += bounds[child];
    for (size_t i = 1; i < self->clients; i++)
        if (self->seats->numbers[i] < self->seats->numbers[i - 1])
            return list_positions(self, layout);
    return SHEAF_OK;
}

static void follow_shares(const sheaf_brood *brood, sheaf_layout *layout) {
    uint64_t total = sum_shares(brood), before = 0;
    for (size_t i = 0; total && i < brood->count; i++) {
        before += brood->shares->numbers[i];
        layout->bounds->numbers[i + 1] = (size_t)(before * layout->clients / total);
    }
}

static sheaf_status arrange(seating *self, const sheaf_rows *keys, size_t count,
                            sheaf_value *const *values, sheaf_layout *layout) {
    if (!(layout->bounds = sheaf_rows_create(self->brood->count + 1)))
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(seat_members(self, values[i]));
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(seat_by_state(self, values[i]));
    if (keys)
        SHEAF_TRY(seat_by_keys(self, keys));
    for (size_t i = 0; i < self->clients && !layout->is_balanced; i++)
        layout->is_balanced = !self->seats || self->seats->numbers[i] == ANYWHERE;
    if (self->seats)
        return follow_seats(self, layout);
    follow_shares(self->brood, layout);
    return SHEAF_OK;
}

static void destroy_layout(void *object) {
    sheaf_layout *layout = object;
    sheaf_release(layout->bounds);
    sheaf_release(layout->positions);
}

sheaf_status sheaf_layout_create(const sheaf_brood *brood, size_t clients, const sheaf_rows *keys,
                                 size_t count, sheaf_value *const *values, sheaf_layout **out) {
    sheaf_layout *layout = sheaf_object_create(sizeof *layout, destroy_layout);
    if (!layout)
        return sheaf_no_memory();
    layout->clients = clients;
    seating self = {.brood = brood, .clients = clients};
    sheaf_status status = arrange(&self, keys, count, values, layout);
    sheaf_release(self.seats);
    if (status)
        sheaf_release(layout);
    else
        *out = layout;
    return status;
}

static bool same_rows(const sheaf_rows *a, const sheaf_rows *b) {
    return a->count == b->count && !memcmp(a->numbers, b->numbers, a->count * sizeof(size_t));
}

bool sheaf_layouts_equal(const sheaf_layout *a, const sheaf_layout *b) {
    if (!same_rows(a->bounds, b->bounds) || !a->positions != !b->positions)
        return false;
    for (size_t i = 0; a->positions && b->positions && i < a->positions->count; i++)
        if (!same_rows(a->positions->items[i], b->positions->items[i]))
            return false;
    return true;
}

sheaf_status sheaf_layout_cut(const sheaf_layout *layout, size_t child,
                              const sheaf_value *federated, sheaf_value **out) {
    sheaf_items all = sheaf_items_of(federated);
    sheaf_list *own = sheaf_list_create(sheaf_layout_count(layout, child));
    if (!own)
        return sheaf_no_memory();
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < own->count && !status; i++)
        status = sheaf_arrive_home(all.values[sheaf_layout_client(layout, child, i)],
                                   (sheaf_value **)&own->items[i]);
    if (!status)
        status = sheaf_place(sheaf_member_type(federated), SHEAF_AT_CLIENTS, own, out);
    sheaf_release(own);
    return status;
}
