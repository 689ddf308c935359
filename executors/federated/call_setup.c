#include "executors/federated/call_setup.h"

#include "executors/composing/fanout.h"
#include "executors/federated/members.h"
#include "executors/items.h"

/* NULL unless instruction `index` is a source with a value of its own. */
static const sheaf_value *source_at(const sheaf_call_setup *self, size_t index) {
    const sheaf_instruction *instruction = &self->schedule->function->instructions[index];
    if (self->schedule->slots[index].role != SHEAF_ROLE_SOURCE ||
        instruction->form == SHEAF_FORM_PARAMETER)
        return NULL;
    return instruction->form == SHEAF_FORM_LITERAL
               ? instruction->detail.value
               : sheaf_value_item(self->leaves, instruction->detail.index);
}

/* All the argument's leaves, for one that nothing reads still says who the clients are; and the
 * literal sources. NULL if there is no memory. */
static sheaf_list *list_given(const sheaf_call_setup *self) {
    const sheaf_computation *function = self->schedule->function;
    size_t leaves = self->leaves ? self->leaves->fields.count : 0;
    sheaf_list *all = sheaf_list_create(leaves + function->count - 1);
    for (size_t i = 0; all && i < leaves; i++)
        all->items[i] = sheaf_retain(sheaf_value_item(self->leaves, i));
    for (size_t i = 0; all && i + 1 < function->count; i++)
        if (function->instructions[i].form == SHEAF_FORM_LITERAL)
            all->items[leaves + i] = sheaf_retain(source_at(self, i));
    return all;
}

static sheaf_status meet(sheaf_executor *executor, const sheaf_list *given,
                         const sheaf_context *context, sheaf_context **own, sheaf_fanout **fanout) {
    sheaf_value *const *values = (sheaf_value *const *)given->items;
    sheaf_cohort cohort = context->cohort;
    for (size_t i = 0; i < given->count; i++)
        SHEAF_TRY(sheaf_count_clients(values[i], &cohort));
    if (!((const sheaf_coordinator *)executor->state)->config)
        return sheaf_context_derive(context, cohort, own);
    SHEAF_TRY(sheaf_context_begin(context, cohort, own));
    return sheaf_fanout_create(executor, *own, given->count, values, fanout);
}

sheaf_status sheaf_call_setup_meet_clients(const sheaf_call_setup *setup,
                                           const sheaf_context *context, sheaf_context **own,
                                           sheaf_fanout **fanout) {
    sheaf_list *given = list_given(setup);
    sheaf_status status =
        given ? meet(setup->executor, given, context, own, fanout) : sheaf_no_memory();
    sheaf_release(given);
    return status;
}

static sheaf_future *copy_to_clients(void *state, void *all_equal) {
    const sheaf_context *context = state;
    sheaf_value *copies;
    SHEAF_TRY_ASYNC(sheaf_cohort_expect_known(context->cohort));
    SHEAF_TRY_ASYNC(sheaf_place_copies(sheaf_member_type(all_equal), SHEAF_AT_CLIENTS,
                                       sheaf_value_item(all_equal, 0), context->cohort.count,
                                       &copies));
    return sheaf_future_of(SHEAF_OK, copies);
}

/* A new reference to the value, or to the future value, of source `index`; or NULL. */
static void *admit(const sheaf_call_setup *self, const sheaf_context *context,
                   const sheaf_fanout *fanout, size_t index) {
    const sheaf_value *leaf = source_at(self, index);
    const sheaf_shards *shards = leaf ? sheaf_shards_of(leaf) : NULL;
    if (shards && !sheaf_client_assignments_equal(shards->assigned, fanout->assigned))
        return sheaf_compute(self->executor, context, leaf); /* state moves to its data */
    if (!leaf || leaf->kind != SHEAF_FEDERATED || leaf->federated.placement == SHEAF_AT_CLIENTS)
        return sheaf_retain(leaf);
    if (!self->schedule->slots[index].at_clients)
        return sheaf_retain(sheaf_value_item(leaf, 0));
    return sheaf_future_then(sheaf_compute(self->executor, context, leaf), NULL, copy_to_clients,
                             context);
}

sheaf_future *sheaf_call_setup_sources(const sheaf_call_setup *setup, const sheaf_context *context,
                                       const sheaf_fanout *fanout) {
    sheaf_list *sources = sheaf_list_create(setup->schedule->function->count - 1);
    for (size_t i = 0; sources && i < sources->count; i++)
        sources->items[i] = admit(setup, context, fanout, i);
    return sheaf_future_gather_list(sources);
}
