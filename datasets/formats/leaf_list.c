/* Lists the users of a LEAF file, and where each one's examples are, without parsing those. */
#include "datasets/formats/leaf.h"
#include "serialization/charset.h"
#include "serialization/utf8.h"

typedef struct lister {
    sheaf_scanner scanner;
    sheaf_text key;
    sheaf_string_table *listed, *stored; /* the names in "users", and those in "user_data" */
    SHEAF_VECTOR(sheaf_file_range) ranges;
} lister;

static void clear_lister(lister *self) {
    sheaf_text_discard(&self->key);
    sheaf_release(self->listed);
    sheaf_release(self->stored);
    sheaf_free(self->ranges.items);
}

static sheaf_string key_of(const sheaf_text *key) {
    return (sheaf_string){key->bytes.count ? key->bytes.items : "", key->bytes.count};
}

sheaf_status sheaf_leaf_next_key(sheaf_scanner *scanner, size_t index, sheaf_text *key,
                                 bool *more) {
    if (!index)
        SHEAF_TRY(sheaf_scanner_expect(scanner, '{'));
    SHEAF_TRY(sheaf_scanner_next_item(scanner, index, '}', more));
    key->bytes.count = 0;
    if (!*more)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_scanner_string(scanner, key));
    return key->exhausted ? sheaf_no_memory() : sheaf_scanner_expect(scanner, ':');
}

bool sheaf_leaf_key_is(const sheaf_text *key, const char *name) {
    return sheaf_string_is(key_of(key), name);
}

sheaf_status sheaf_leaf_skip_value(sheaf_scanner *scanner) {
    const char *text = scanner->text;
    size_t depth = 0, at = scanner->offset;
    for (bool in_string = false; at < scanner->size; at++) {
        char byte = text[at];
        if (in_string)
            at += byte == '\\';
        else if (byte == '[' || byte == '{')
            depth++;
        else if (!depth && (byte == ',' || byte == ']' || byte == '}'))
            break;
        else
            depth -= byte == ']' || byte == '}';
        in_string ^= byte == '"';
    }
    scanner->offset = at < scanner->size ? at : scanner->size;
    return depth ? SHEAF_FAIL_SAFE(SHEAF_INVALID, "cut off: a bracket is never closed") : SHEAF_OK;
}

static sheaf_status add_new(lister *self, sheaf_string_table *names) {
    size_t before = sheaf_string_table_count(names), number;
    sheaf_string name = key_of(&self->key);
    SHEAF_TRY(self->key.exhausted ? sheaf_no_memory()
                                  : sheaf_string_table_add(names, name, &number));
    if (number == before)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "user \"%s\" is there twice",
                      sheaf_excerpt_of(name.bytes, name.size).text);
}

/* Some generators list numbers, which JSON turns into strings only where they are keys. */
static sheaf_status scan_users(lister *self) {
    sheaf_scanner *scanner = &self->scanner;
    SHEAF_TRY(sheaf_scanner_expect(scanner, '['));
    for (size_t index = 0;; index++) {
        bool more;
        SHEAF_TRY(sheaf_scanner_next_item(scanner, index, ']', &more));
        if (!more)
            return SHEAF_OK;
        bool is_string = sheaf_scanner_peek(scanner) == '"';
        size_t start = scanner->offset;
        self->key.bytes.count = 0;
        SHEAF_TRY(is_string ? sheaf_scanner_string(scanner, &self->key)
                            : sheaf_scanner_number(scanner, &(sheaf_number){0}));
        if (!is_string)
            sheaf_text_write(&self->key, scanner->text + start, scanner->offset - start);
        SHEAF_TRY(add_new(self, self->listed));
    }
}

static sheaf_status scan_user_data(lister *self) {
    for (size_t index = 0;; index++) {
        bool more;
        SHEAF_TRY(sheaf_leaf_next_key(&self->scanner, index, &self->key, &more));
        if (!more)
            return SHEAF_OK;
        SHEAF_TRY(add_new(self, self->stored));
        sheaf_file_range range = {.offset = self->scanner.offset};
        SHEAF_TRY(sheaf_leaf_skip_value(&self->scanner));
        range.size = self->scanner.offset - range.offset;
        SHEAF_TRY(SHEAF_PUSH(&self->ranges, range));
    }
}

static sheaf_status scan_file(lister *self) {
    for (size_t index = 0;; index++) {
        bool more;
        SHEAF_TRY(sheaf_leaf_next_key(&self->scanner, index, &self->key, &more));
        if (!more)
            break;
        if (sheaf_leaf_key_is(&self->key, "users"))
            SHEAF_TRY(scan_users(self));
        else if (sheaf_leaf_key_is(&self->key, "user_data"))
            SHEAF_TRY(scan_user_data(self));
        else
            SHEAF_TRY(sheaf_leaf_skip_value(&self->scanner));
    }
    if (sheaf_scanner_peek(&self->scanner) != SHEAF_END_OF_TEXT)
        return sheaf_scanner_expected(&self->scanner, "nothing after the object");
    if (!self->ranges.count)
        return SHEAF_FAIL_SAFE(SHEAF_INVALID,
                               "not LEAF's JSON: there are no users in \"user_data\"");
    return SHEAF_OK;
}

/* `common` has what all of the file's ranges share, and the offset of the scanner's text. */
static sheaf_status add_users(const lister *self, sheaf_file_range common,
                              sheaf_client_index *client_index) {
    const sheaf_string_table *order =
        sheaf_string_table_count(self->listed) ? self->listed : self->stored;
    if (sheaf_string_table_count(order) != self->ranges.count)
        return sheaf_fail(SHEAF_INVALID, "\"users\" has %zu names, but \"user_data\" has %zu",
                          sheaf_string_table_count(order), self->ranges.count);
    for (size_t i = 0, stored; i < self->ranges.count; i++) {
        sheaf_string name = sheaf_string_table_word(order, i);
        if (!sheaf_string_table_find(self->stored, name, &stored))
            return sheaf_fail(SHEAF_INVALID, "user \"%s\" is not in \"user_data\"",
                              sheaf_excerpt_of(name.bytes, name.size).text);
        SHEAF_TRY(sheaf_client_index_add_client(client_index, name));
        SHEAF_TRY(SHEAF_RESERVE(&client_index->ranges, 1));
        sheaf_file_range found = self->ranges.items[stored];
        client_index->ranges.items[client_index->ranges.count++] = (sheaf_file_range){
            common.file, common.offset + found.offset, found.size, sheaf_retain(common.kept)};
    }
    return SHEAF_OK;
}

static sheaf_status list_file(sheaf_client_index *client_index, size_t index) {
    char path[PATH_MAX];
    sheaf_location file = {client_index->root, sheaf_client_index_path(client_index, index, path)};
    SHEAF_SCOPED sheaf_input *input = NULL;
    SHEAF_SCOPED sheaf_bytes *stored = NULL;
    SHEAF_SCOPED sheaf_bytes *text = NULL;
    SHEAF_TRY(sheaf_input_open(file, &input));
    SHEAF_TRY(sheaf_input_rest(input, SIZE_MAX, &stored));
    SHEAF_TRY(sheaf_text_decode(stored, NULL, &text));
    SHEAF_SCOPED_WITH(clear_lister)
    lister self = {.scanner = sheaf_scanner_start(text->data, text->size)};
    bool can_read_again = text == stored && sheaf_input_can_seek(input);
    sheaf_file_range common = {.file = index,
                               .offset = text->size - self.scanner.size,
                               .kept = can_read_again ? NULL : text};
    SHEAF_TRY(sheaf_string_table_create(&self.listed));
    SHEAF_TRY(sheaf_string_table_create(&self.stored));
    SHEAF_TRY(sheaf_scanner_locate(&self.scanner, NULL, scan_file(&self)));
    return add_users(&self, common, client_index);
}

sheaf_status sheaf_leaf_list(sheaf_location location, sheaf_client_index **out) {
    SHEAF_SCOPED sheaf_client_index *users = NULL;
    SHEAF_TRY(sheaf_client_index_create(location, ".json", &users));
    for (size_t i = 0; i < users->files.count; i++) {
        sheaf_status status = list_file(users, i);
        SHEAF_TRY(users->folder ? sheaf_annotate(status, "%s", users->files.items[i]) : status);
    }
    *out = SHEAF_TAKE(users);
    return SHEAF_OK;
}
