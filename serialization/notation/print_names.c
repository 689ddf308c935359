/* Chooses the names in a printed program, so that none shadows another. */
#include <stdio.h>

#include "computations/library.h"
#include "serialization/notation/printer.h"

enum {
    LONGEST_STEM = 64,
    LONGEST_SUFFIX = 24
};

/* What a name means in the printer's scopes. */
typedef struct name_entry {
    bool global;
    size_t suffix; /* the last that was tried on it, so that no search starts over */
} name_entry;

static sheaf_status bind(sheaf_printer *printer, sheaf_symbols *scope, const char *name,
                         bool global) {
    name_entry *entry = sheaf_arena_allocate(&printer->arena, 1, sizeof *entry);
    if (!entry)
        return sheaf_no_memory();
    *entry = (name_entry){global, 1};
    return sheaf_symbols_bind(scope, sheaf_string_of(name), entry);
}

static sheaf_status reserve_library(sheaf_printer *printer, const sheaf_library *library) {
    const sheaf_op *op;
    for (size_t i = 0; (op = sheaf_library_op_at(library, i)); i++) {
        SHEAF_TRY(sheaf_symbols_bind(&printer->host_ops, sheaf_string_of(op->name), (void *)op));
        SHEAF_TRY(bind(printer, &printer->names, op->name, true));
    }
    return bind(printer, &printer->names, SHEAF_BUILTIN_QUALIFIER, true);
}

static sheaf_status reserve_libraries(sheaf_printer *printer, const sheaf_computation *body) {
    for (size_t i = 0; i < body->count; i++) {
        const sheaf_instruction *instruction = &body->instructions[i];
        const sheaf_op *op = instruction->form == SHEAF_FORM_OP ? instruction->detail.op : NULL;
        if (op && op->library && !sheaf_symbols_find(&printer->host_ops, sheaf_string_of(op->name)))
            SHEAF_TRY(reserve_library(printer, op->library));
    }
    return SHEAF_OK;
}

sheaf_status sheaf_printer_reserve_names(sheaf_printer *printer, const sheaf_computation *program) {
    SHEAF_TRY(reserve_libraries(printer, program));
    for (size_t i = 0; i < printer->bodies.entries.count; i++)
        SHEAF_TRY(reserve_libraries(printer, printer->bodies.entries.items[i]->body));
    const char *name;
    for (size_t i = 0; (name = sheaf_keyword_at(i)); i++)
        SHEAF_TRY(bind(printer, &printer->names, name, true));
    for (size_t i = 0; (name = sheaf_predefined_at(i)); i++)
        SHEAF_TRY(bind(printer, &printer->names, name, true));
    return SHEAF_OK;
}

/* Writes `hint` as a word, and returns its length. */
static size_t write_stem(const char *hint, char *stem) {
    size_t length = 0;
    if (!sheaf_word_length(sheaf_string_of(hint)))
        stem[length++] = '_';
    for (; *hint && length < LONGEST_STEM; hint++) {
        const char pair[] = {'_', *hint};
        stem[length++] = pair[sheaf_word_length((sheaf_string){pair, 2}) - 1];
    }
    return length;
}

sheaf_status sheaf_printer_new_name(sheaf_printer *printer, sheaf_symbols *scope, const char *hint,
                                    bool global, const char **out) {
    char *name =
        sheaf_arena_allocate(&printer->arena, strnlen(hint, LONGEST_STEM) + LONGEST_SUFFIX, 1);
    if (!name)
        return sheaf_no_memory();
    size_t length = write_stem(hint, name);
    name_entry *stem = sheaf_symbols_find(scope, sheaf_string_of(name));
    while (stem && sheaf_symbols_find(scope, sheaf_string_of(name)))
        snprintf(name + length, LONGEST_SUFFIX - 1, "_%zu", ++stem->suffix);
    *out = name;
    return bind(printer, scope, name, global);
}

bool sheaf_printer_may_shadow(const sheaf_printer *printer, const char *name) {
    const name_entry *entry = sheaf_symbols_find(&printer->names, sheaf_string_of(name));
    return sheaf_word_length(sheaf_string_of(name)) == strlen(name) && !(entry && entry->global);
}

sheaf_status sheaf_printer_shadow(sheaf_printer *printer, const char *name) {
    return bind(printer, &printer->names, name, false);
}
