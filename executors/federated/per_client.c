/* Counting, collecting and scattering the members of per-client values. */
#include "executors/federated/per_client.h"

#include "values/containers.h"

static const sheaf_function_class shards_class = {"shards"};

static void destroy_shards(void *object) {
    sheaf_shards *shards = object;
    sheaf_release(shards->assignment);
    sheaf_release(shards->contents);
    sheaf_release(shards->copy);
}

/* A function value is the one kind that is opaque to every other executor. */
sheaf_status sheaf_shards_create(const sheaf_type *type, sheaf_shards shards, sheaf_value **out) {
    SHEAF_SCOPED sheaf_shards *state = sheaf_object_create(sizeof *state, destroy_shards);
    if (!state)
        return sheaf_no_memory();
    *state = (sheaf_shards){shards.clients, sheaf_retain(shards.assignment),
                            sheaf_retain(shards.contents), sheaf_retain(shards.copy)};
    return sheaf_function_create(type, &shards_class, state, out);
}

const sheaf_shards *sheaf_shards_of(const sheaf_value *content) {
    return sheaf_function_state(content, &shards_class);
}

sheaf_status sheaf_count_clients(const sheaf_value *content, sheaf_cohort *cohort) {
    if (!content)
        return SHEAF_OK;
    for (size_t i = 0; content->kind == SHEAF_STRUCT && i < content->fields.count; i++)
        SHEAF_TRY(sheaf_count_clients(content->fields.values[i], cohort));
    const sheaf_shards *shards = sheaf_shards_of(content);
    if (!shards &&
        (content->kind != SHEAF_FEDERATED || content->federated.placement != SHEAF_AT_CLIENTS))
        return SHEAF_OK;
    size_t count = shards ? shards->clients : sheaf_value_count(content);
    if (cohort->known && cohort->count != count)
        return SHEAF_FAIL_SAFE(SHEAF_INVALID,
                               "the numbers of clients disagree: a value has %zu members, but %zu "
                               "clients were given before it, by --clients or an earlier value",
                               count, cohort->count);
    cohort->known = true;
    cohort->count = count;
    return SHEAF_OK;
}

static bool is_lost(const sheaf_context *context, size_t client) {
    return sheaf_client_failures_among(context->failures, context->cohort.first + client, 1);
}

sheaf_status sheaf_collect_members(const sheaf_context *context, const sheaf_value *federated,
                                   sheaf_value **out) {
    sheaf_items all = sheaf_items_of(federated);
    SHEAF_SCOPED sheaf_list *left = sheaf_list_create(all.count);
    if (!left)
        return sheaf_no_memory();
    size_t count = 0;
    for (size_t i = 0; i < all.count; i++)
        if (!is_lost(context, i))
            left->items[count++] = sheaf_retain(all.values[i]);
    return sheaf_sequence_list(sheaf_member_type(federated), left, 0, count, out);
}

sheaf_status sheaf_scatter_members(const sheaf_context *context, const sheaf_value *sequence,
                                   sheaf_value **out) {
    const sheaf_type *member = sequence->sequence.element;
    SHEAF_SCOPED sheaf_value *zeros = NULL;
    SHEAF_TRY(sheaf_value_zeros(member, &zeros));
    SHEAF_SCOPED sheaf_list *members = sheaf_list_create(context->cohort.count);
    for (size_t i = 0, next = 0; members && i < members->count; i++)
        members->items[i] =
            sheaf_retain(is_lost(context, i) ? zeros : sheaf_value_item(sequence, next++));
    if (!members)
        return sheaf_no_memory();
    return sheaf_place_at_clients(member, members, out);
}

static sheaf_status keep_survivors(void *context, sheaf_value *leaf, sheaf_value **out) {
    if (!context || leaf->kind != SHEAF_FEDERATED ||
        leaf->federated.placement != SHEAF_AT_CLIENTS) {
        *out = sheaf_retain(leaf);
        return SHEAF_OK;
    }
    sheaf_context whole = {.failures = ((const sheaf_context *)context)->record};
    SHEAF_SCOPED sheaf_value *left = NULL;
    SHEAF_TRY(sheaf_collect_members(&whole, leaf, &left));
    return sheaf_federated_of(SHEAF_AT_CLIENTS, left, out);
}

sheaf_status sheaf_context_survivors(const sheaf_context *context, const sheaf_value *result,
                                     sheaf_value **out) {
    return sheaf_value_map_leaves(result, keep_survivors, (sheaf_context *)context, out);
}
