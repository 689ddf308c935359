/* Writes content as the items of a request, at the caller. */
#include "importers/tff/convert.h"
#include "transports/service/peer.h"
#include "transports/service/protocol.h"
#include "values/containers.h"

typedef struct writer {
    sheaf_peer *peer;
    sheaf_arena *arena;
    bool inlines_refs, is_one_of_many;
} writer;

static sheaf_status write_item(writer self, const sheaf_value *value, Sheaf__Item *item);

static sheaf_status write_plain(writer self, const sheaf_value *value, Sheaf__Item *item) {
    item->kind_case = SHEAF__ITEM__KIND_VALUE;
    return sheaf_value_to_proto(self.arena, value, &item->value);
}

static sheaf_status write_parts(writer self, sheaf_items parts,
                                sheaf_status (*write)(writer, const sheaf_value *, Sheaf__Item *),
                                Sheaf__Item *item) {
    SHEAF_TRY(SHEAF_NEW_LIST(self.arena, item, items, parts.count));
    for (size_t i = 0; i < parts.count; i++) {
        SHEAF_TRY(SHEAF_NEW_MESSAGE(self.arena, item->items[i], item));
        SHEAF_TRY(write(self, parts.values[i], item->items[i]));
    }
    return SHEAF_OK;
}

static sheaf_status write_struct(writer self, const sheaf_value *value, Sheaf__Item *item) {
    size_t count = value->fields.names ? value->fields.count : 0;
    item->kind_case = SHEAF__ITEM__KIND_STRUCT;
    SHEAF_TRY(SHEAF_NEW_MESSAGE(self.arena, item->struct_, item__struct));
    SHEAF_TRY(SHEAF_NEW_LIST(self.arena, item->struct_, names, count));
    for (size_t i = 0; i < count; i++) {
        const char *name = sheaf_value_name(value, i);
        item->struct_->names[i] = (char *)(name ? name : "");
    }
    return write_parts(self, sheaf_items_of(value), write_item, item);
}

static bool are_references(sheaf_items members, const sheaf_type *type) {
    for (size_t i = 0; i < members.count; i++)
        if (members.values[i]->kind != SHEAF_DATA ||
            !sheaf_type_equal(members.values[i]->data.type, type))
            return false;
    return members.count;
}

/* The bytes of the whole characters that all their URIs start with. */
static size_t measure_start(sheaf_items references) {
    const char *first = references.values[0]->data.uri;
    size_t size = strlen(first);
    for (size_t i = 1; i < references.count; i++) {
        const char *uri = references.values[i]->data.uri;
        if (!strncmp(uri, first, size))
            continue;
        for (size = 0; uri[size] == first[size];)
            size++;
    }
    while (size && (first[size] & 0xc0) == 0x80)
        size--;
    return size;
}

/* For a small client, an item with its data's type and URI would cost as much as its training. */
static sheaf_status write_members(writer self, sheaf_items members, const sheaf_type *type,
                                  Sheaf__Item *item) {
    if (!are_references(members, type))
        return write_parts(self, members, write_item, item);
    size_t size = measure_start(members);
    item->uri_start = sheaf_text_copy(members.values[0]->data.uri, size);
    SHEAF_TRY(item->uri_start ? sheaf_arena_hold(self.arena, item->uri_start) : sheaf_no_memory());
    SHEAF_TRY(SHEAF_NEW_LIST(self.arena, item, uri_ends, members.count));
    for (size_t i = 0; i < members.count; i++)
        item->uri_ends[i] = (char *)members.values[i]->data.uri + size;
    return SHEAF_OK;
}

static sheaf_status write_list(writer self, const sheaf_value *value, Sheaf__Item *item) {
    item->kind_case = SHEAF__ITEM__KIND_SEQUENCE;
    SHEAF_TRY(sheaf_type_to_proto(self.arena, value->sequence.element, &item->sequence));
    self.is_one_of_many = true;
    return write_members(self, sheaf_items_of(value), value->sequence.element, item);
}

static sheaf_status write_federated(writer self, const sheaf_value *value, Sheaf__Item *item) {
    sheaf_type *type;
    SHEAF_TRY(sheaf_value_type(value, &type));
    SHEAF_TRY(sheaf_arena_hold(self.arena, type));
    item->kind_case = SHEAF__ITEM__KIND_FEDERATED;
    SHEAF_TRY(sheaf_type_to_proto(self.arena, type, &item->federated));
    self.is_one_of_many = value->federated.placement == SHEAF_AT_CLIENTS;
    return write_members(self, sheaf_items_of(value), sheaf_member_type(value), item);
}

/* The table's own rows of each column, in its order: they are its one batch, if that is large. */
static sheaf_status gather_rows(const sheaf_value *value, sheaf_list *columns) {
    sheaf_table whole = *sheaf_table_of(value);
    whole.batch = whole.count;
    SHEAF_SCOPED sheaf_value *batches = NULL;
    SHEAF_SCOPED sheaf_cursor *cursor = NULL;
    SHEAF_TRY(sheaf_sequence_table(value->sequence.element, &whole, &batches));
    SHEAF_TRY(sheaf_sequence_open(batches, &cursor));
    return cursor->next(cursor, NULL, (sheaf_value **)columns->items);
}

static sheaf_status write_table(writer self, const sheaf_value *value, Sheaf__Item *item) {
    const sheaf_table *table = sheaf_table_of(value);
    if (!table->count)
        return write_list(self, value, item);
    sheaf_list *columns = sheaf_list_create(value->sequence.element->leaf_count);
    SHEAF_TRY(columns ? sheaf_arena_hold(self.arena, columns) : sheaf_no_memory());
    SHEAF_TRY(gather_rows(value, columns));
    item->kind_case = SHEAF__ITEM__KIND_TABLE;
    SHEAF_TRY(SHEAF_NEW_MESSAGE(self.arena, item->table, item__table));
    item->table->rows = table->count;
    item->table->batch = table->batch;
    SHEAF_TRY(sheaf_type_to_proto(self.arena, value->sequence.element, &item->table->element));
    return write_parts(self, (sheaf_items){(sheaf_value *const *)columns->items, columns->count},
                       write_plain, item);
}

static sheaf_status write_remote_ref(writer self, const sheaf_value *value, Sheaf__Item *item) {
    const sheaf_remote_ref *ref = sheaf_remote_ref_of(value);
    const sheaf_future *answer = ref->remote_call->answer;
    if (ref->remote_call->peer != self.peer)
        return sheaf_fail(SHEAF_INVALID, "the value is held by %s: compute it there first",
                          ref->remote_call->peer->link->name);
    if (sheaf_future_is_settled(answer)) {
        SHEAF_TRY(sheaf_retain(answer->error));
        if (self.inlines_refs && !sheaf_stays_at_worker(value->function.type))
            return write_item(self, sheaf_value_item(answer->result, ref->index), item);
    }
    item->kind_case = SHEAF__ITEM__KIND_LEAF;
    SHEAF_TRY(SHEAF_NEW_MESSAGE(self.arena, item->leaf, item__leaf));
    item->leaf->call = ref->remote_call->number;
    item->leaf->index = ref->index;
    return SHEAF_OK;
}

static sheaf_status write_leaf(writer self, const sheaf_value *value, Sheaf__Item *item) {
    sheaf_sent_cache *sent = &self.peer->sent;
    if ((item->kept = sheaf_sent_cache_find(sent, value))) {
        item->kind_case = SHEAF__ITEM__KIND_KEPT;
        return SHEAF_OK;
    }
    SHEAF_TRY((sheaf_table_of(value) ? write_table : write_plain)(self, value, item));
    uint64_t number = sheaf_peer_number(self.peer);
    if (sheaf_sent_cache_add(sent, value, protobuf_c_message_get_packed_size(&item->base),
                             self.is_one_of_many, number))
        item->keep_as = number;
    return SHEAF_OK;
}

static sheaf_status write_item(writer self, const sheaf_value *value, Sheaf__Item *item) {
    if (value->kind == SHEAF_DATA)
        return write_plain(self, value, item);
    if (value->kind == SHEAF_STRUCT)
        return write_struct(self, value, item);
    if (value->kind == SHEAF_FEDERATED)
        return write_federated(self, value, item);
    if (sheaf_sequence_is_list(value))
        return write_list(self, value, item);
    return (sheaf_remote_ref_of(value) ? write_remote_ref : write_leaf)(self, value, item);
}

sheaf_status sheaf_item_write(sheaf_peer *peer, sheaf_arena *arena, const sheaf_value *content,
                              bool inlines_refs, Sheaf__Item **out) {
    SHEAF_ASSERT(sheaf_is_on_actor(peer->actor));
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, *out, item));
    return write_item((writer){peer, arena, inlines_refs, .is_one_of_many = false}, content, *out);
}
