/* Numbers the distinct function bodies of a computation. */
#include "serialization/json/body_table.h"

static bool has_body(const void *item, const void *body) {
    return sheaf_computation_equal(((const sheaf_body_entry *)item)->body, body);
}

sheaf_body_entry *sheaf_body_table_find(const sheaf_body_table *table,
                                        const sheaf_computation *body) {
    return sheaf_index_find(&table->by_content, body->hash, has_body, body);
}

static sheaf_status add_lambda(sheaf_body_table *table, const sheaf_instruction *lambda) {
    const sheaf_computation *body = lambda->detail.body;
    sheaf_body_entry *entry = sheaf_body_table_find(table, body);
    if (!entry) {
        SHEAF_TRY(sheaf_body_table_fill(table, body));
        entry = sheaf_arena_allocate(&table->arena, 1, sizeof *entry);
        if (!entry)
            return sheaf_no_memory();
        *entry = (sheaf_body_entry){.body = body, .number = table->entries.count};
        SHEAF_TRY(SHEAF_PUSH(&table->entries, entry));
        SHEAF_TRY(sheaf_index_add(&table->by_content, body->hash, entry));
    }
    entry->uses++;
    entry->name = entry->name ? entry->name : lambda->name;
    return SHEAF_OK;
}

sheaf_status sheaf_body_table_fill(sheaf_body_table *table, const sheaf_computation *computation) {
    for (size_t i = 0; i < computation->count; i++)
        if (computation->instructions[i].form == SHEAF_FORM_LAMBDA)
            SHEAF_TRY(add_lambda(table, &computation->instructions[i]));
    return SHEAF_OK;
}

void sheaf_body_table_clear(sheaf_body_table *table) {
    sheaf_free(table->entries.items);
    sheaf_index_clear(&table->by_content);
    sheaf_arena_clear(&table->arena);
}

sheaf_status sheaf_as_expression(const sheaf_computation *computation, sheaf_instruction *lambda,
                                 sheaf_computation *out) {
    if (computation->capture_count)
        return sheaf_fail(SHEAF_INVALID, "a function cannot be written without what it captures");
    *out = *computation;
    if (computation->is_expression)
        return SHEAF_OK;
    *lambda = (sheaf_instruction){.form = SHEAF_FORM_LAMBDA,
                                  .type = computation->type,
                                  .detail.body = (sheaf_computation *)computation};
    out->is_expression = true;
    out->count = 1;
    out->instructions = lambda;
    return SHEAF_OK;
}
