#include "serialization/notation/scope.h"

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

static symbol *find_symbol(const sheaf_scope *scope, sheaf_string name) {
    return sheaf_index_find(&scope->symbols, sheaf_hash_bytes(0, name.bytes, name.size), is_called,
                            &name);
}

void *sheaf_scope_find(const sheaf_scope *scope, sheaf_string name) {
    const symbol *symbol = find_symbol(scope, name);
    return symbol ? symbol->meaning : NULL;
}

sheaf_status sheaf_scope_bind(sheaf_scope *scope, sheaf_string name, void *meaning) {
    symbol *symbol = find_symbol(scope, name);
    if (!symbol) {
        symbol = sheaf_arena_allocate(&scope->arena, 1, sizeof *symbol + name.size + 1);
        if (!symbol)
            return sheaf_no_memory();
        symbol->size = name.size;
        memcpy(symbol->name, name.bytes, name.size);
        SHEAF_TRY(
            sheaf_index_add(&scope->symbols, sheaf_hash_bytes(0, name.bytes, name.size), symbol));
    }
    SHEAF_TRY(SHEAF_PUSH(&scope->bindings, ((struct sheaf_binding){symbol, symbol->meaning})));
    symbol->meaning = meaning;
    return SHEAF_OK;
}

void sheaf_scope_unwind(sheaf_scope *scope, size_t count) {
    while (scope->bindings.count > count) {
        const struct sheaf_binding *binding = &scope->bindings.items[--scope->bindings.count];
        binding->symbol->meaning = binding->hidden;
    }
}

void sheaf_scope_suggest(const sheaf_scope *scope, sheaf_suggestion *suggestion) {
    for (size_t i = scope->bindings.count; i-- > 0;)
        sheaf_suggestion_consider(suggestion, scope->bindings.items[i].symbol->name);
}

void sheaf_scope_clear(sheaf_scope *scope) {
    sheaf_free(scope->bindings.items);
    sheaf_index_clear(&scope->symbols);
    sheaf_arena_clear(&scope->arena);
}
