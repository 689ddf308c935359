/* A symbol table with nested scopes. */
#include "serialization/notation/symbols.h"

#include <string.h>

typedef struct symbol {
    void *meaning;
    size_t size;
    char name[]; /* terminated */
} symbol;

struct sheaf_binding {
    symbol *symbol;
    void *hidden; /* what the symbol meant before */
};

static bool is_called(const void *item, const void *key) {
    const symbol *symbol = item;
    const sheaf_string *name = key;
    return symbol->size == name->size && !memcmp(symbol->name, name->bytes, name->size);
}

static symbol *find_symbol(const sheaf_symbols *table, sheaf_string name) {
    return sheaf_index_find(&table->symbols, sheaf_hash_bytes(0, name.bytes, name.size), is_called,
                            &name);
}

void *sheaf_symbols_find(const sheaf_symbols *table, sheaf_string name) {
    const symbol *symbol = find_symbol(table, name);
    return symbol ? symbol->meaning : NULL;
}

sheaf_status sheaf_symbols_bind(sheaf_symbols *table, sheaf_string name, void *meaning) {
    symbol *symbol = find_symbol(table, name);
    if (!symbol) {
        symbol = sheaf_arena_allocate(&table->arena, 1, sizeof *symbol + name.size + 1);
        if (!symbol)
            return sheaf_no_memory();
        symbol->size = name.size;
        memcpy(symbol->name, name.bytes, name.size);
        SHEAF_TRY(
            sheaf_index_add(&table->symbols, sheaf_hash_bytes(0, name.bytes, name.size), symbol));
    }
    SHEAF_TRY(SHEAF_PUSH(&table->bindings, ((struct sheaf_binding){symbol, symbol->meaning})));
    symbol->meaning = meaning;
    return SHEAF_OK;
}

void sheaf_symbols_unwind(sheaf_symbols *table, size_t count) {
    while (table->bindings.count > count) {
        const struct sheaf_binding *binding = &table->bindings.items[--table->bindings.count];
        binding->symbol->meaning = binding->hidden;
    }
}

void sheaf_symbols_suggest(const sheaf_symbols *table, sheaf_suggestion *suggestion) {
    for (size_t i = table->bindings.count; i-- > 0;)
        sheaf_suggestion_consider(suggestion, table->bindings.items[i].symbol->name);
}

void sheaf_symbols_clear(sheaf_symbols *table) {
    sheaf_free(table->bindings.items);
    sheaf_index_clear(&table->symbols);
    sheaf_arena_clear(&table->arena);
}
