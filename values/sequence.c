/* Sequences in general, and lists. */
#include "values/sequence.h"

#include "values/path.h"

void sheaf_sequence_destroy(void *object) {
    sheaf_value *sequence = object;
    sheaf_release(sequence->sequence.element);
    sheaf_release(sequence->sequence.state);
}

/* What lies below a sequence, beyond what its element's type tells. */
typedef struct contents {
    unsigned holds;
    size_t depth;
} contents;

static sheaf_status create_sequence(const sheaf_type *element, const sheaf_sequence_class *methods,
                                    const void *state, contents below, size_t size,
                                    sheaf_destructor destroy, sheaf_value **out) {
    size_t depth = 1 + (below.depth > element->depth ? below.depth : element->depth);
    SHEAF_TRY(sheaf_type_expect_plain(element, "a sequence's element"));
    SHEAF_TRY(sheaf_check_extent("sequence", depth, 1));
    sheaf_value *sequence = sheaf_object_create_raw(size, destroy);
    if (!sequence)
        return sheaf_no_memory();
    unsigned holds = SHEAF_HOLDS(SHEAF_SEQUENCE) | element->holds | below.holds;
    *sequence = (sheaf_value){SHEAF_SEQUENCE, (unsigned short)holds, (unsigned short)depth,
                              .sequence = {sheaf_retain(element), methods, sheaf_retain(state)}};
    *out = sequence;
    return SHEAF_OK;
}

sheaf_status sheaf_sequence_create(const sheaf_type *element, const sheaf_sequence_class *methods,
                                   const void *state, size_t depth, sheaf_value **out) {
    return create_sequence(element, methods, state, (contents){SHEAF_HOLDS_LAZY, depth},
                           sizeof **out, sheaf_sequence_destroy, out);
}

sheaf_status sheaf_sequence_begin(const sheaf_type *element, const sheaf_sequence_class *methods,
                                  size_t size, sheaf_destructor destroy, sheaf_value **out) {
    return create_sequence(element, methods, NULL, (contents){SHEAF_HOLDS_LAZY, 0}, size, destroy,
                           out);
}

/* Its state is the sheaf_list that owns the items. */
typedef struct list_value {
    sheaf_value value;
    sheaf_items items;
} list_value;

sheaf_items sheaf_list_items(const sheaf_value *list) {
    return ((const list_value *)list)->items;
}

typedef struct list_cursor {
    sheaf_cursor cursor;
    sheaf_items unread;
    sheaf_list *owner;
} list_cursor;

static sheaf_status next_item(sheaf_cursor *cursor, sheaf_machine *machine, sheaf_value **leaves) {
    (void)machine;
    sheaf_items *unread = &((list_cursor *)cursor)->unread;
    cursor->ended = !unread->count;
    if (cursor->ended)
        return SHEAF_OK;
    const sheaf_value *item = *unread->values++;
    unread->count--;
    sheaf_value_share_leaves(item, leaves);
    return SHEAF_OK;
}

/* The rows of the next item; and the fields of the one after it, which tell where its rows are. */
static void prefetch_item(const sheaf_cursor *cursor, sheaf_prefetch *prefetch) {
    sheaf_items unread = ((const list_cursor *)cursor)->unread;
    if (unread.count)
        sheaf_tables_prefetch(unread.values[0], prefetch);
    if (unread.count < 2 || !(unread.values[1]->holds & SHEAF_HOLDS_LAZY))
        return;
    sheaf_items fields = sheaf_items_of(unread.values[1]);
    for (size_t i = 0; i < fields.count && i < SHEAF_PREFETCH_RANGES; i++) {
        sheaf_object_prefetch(fields.values[i]);
        __builtin_prefetch(fields.values[i] + 1);
    }
}

static void destroy_cursor(void *object) {
    sheaf_release(((list_cursor *)object)->owner);
}

static sheaf_status open_list(const sheaf_value *list, sheaf_cursor **out) {
    if (list->holds & SHEAF_HOLDS(SHEAF_DATA))
        return sheaf_fail(SHEAF_INVALID,
                          "a sequence holds a data reference that no data executor has fetched");
    list_cursor *cursor = sheaf_object_create_raw(sizeof *cursor, destroy_cursor);
    if (!cursor)
        return sheaf_no_memory();
    *cursor = (list_cursor){{.next = next_item, .prefetch = prefetch_item},
                            sheaf_list_items(list),
                            sheaf_retain(list->sequence.state)};
    *out = &cursor->cursor;
    return SHEAF_OK;
}

static const sheaf_sequence_class list_class = {open_list};

bool sheaf_sequence_is_list(const sheaf_value *sequence) {
    return sequence->kind == SHEAF_SEQUENCE && sequence->sequence.methods == &list_class;
}

static contents survey(sheaf_items items) {
    contents found = {0};
    for (size_t i = 0; i < items.count; i++) {
        found.holds |= items.values[i]->holds;
        found.depth = items.values[i]->depth > found.depth ? items.values[i]->depth : found.depth;
    }
    return found;
}

static sheaf_status create_list(const sheaf_type *element, const sheaf_list *owner,
                                sheaf_items items, contents below, sheaf_value **out) {
    SHEAF_TRY(create_sequence(element, &list_class, owner, below, sizeof(list_value),
                              sheaf_sequence_destroy, out));
    ((list_value *)*out)->items = items;
    return SHEAF_OK;
}

static sheaf_status check_range(size_t first, size_t count, size_t length) {
    if (first <= length && count <= length - first)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "cannot take %zu items from item %zu of a list of %zu", count,
                      first, length);
}

sheaf_status sheaf_sequence_list(const sheaf_type *element, const sheaf_list *items, size_t first,
                                 size_t count, sheaf_value **out) {
    SHEAF_TRY(check_range(first, count, items->count));
    sheaf_items chosen = {(sheaf_value *const *)items->items + first, count};
    return create_list(element, items, chosen, survey(chosen), out);
}

sheaf_status sheaf_list_slice(const sheaf_value *list, size_t first, size_t count,
                              sheaf_value **out) {
    sheaf_items all = sheaf_list_items(list);
    SHEAF_TRY(check_range(first, count, all.count));
    sheaf_items chosen = {all.values + first, count};
    /* Without data references and lazy sequences, the element's type tells everything. */
    bool varied = list->holds & (SHEAF_HOLDS(SHEAF_DATA) | SHEAF_HOLDS_LAZY);
    return create_list(list->sequence.element, list->sequence.state, chosen,
                       varied ? survey(chosen) : (contents){0}, out);
}

sheaf_status sheaf_value_sequence(const sheaf_type *element, size_t count,
                                  sheaf_value *const *elements, sheaf_value **out) {
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(sheaf_annotate_path(sheaf_value_check(elements[i], element),
                                      &(sheaf_path){.index = i}));
    SHEAF_SCOPED sheaf_list *items = sheaf_list_create(count);
    if (!items)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        items->items[i] = sheaf_retain(elements[i]);
    return sheaf_sequence_list(element, items, 0, count, out);
}
