#include "executors/federated/members.h"

static const sheaf_function_class shards_class = {"shards"};

static void destroy_shards(void *object) {
    sheaf_shards *shards = object;
    sheaf_release(shards->contents);
}

/* A function value is the one kind that is opaque to every other executor. */
sheaf_status sheaf_shards_create(const sheaf_type *type, sheaf_shards shards, sheaf_value **out) {
    sheaf_shards *state = sheaf_object_create(sizeof *state, destroy_shards);
    if (!state)
        return sheaf_no_memory();
    *state = (sheaf_shards){shards.clients, sheaf_retain(shards.contents)};
    sheaf_status status = sheaf_function_create(type, &shards_class, state, out);
    sheaf_release(state);
    return status;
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
        return sheaf_fail(SHEAF_INVALID,
                          "the numbers of clients disagree: a value has %zu members, but %zu "
                          "clients were given before it",
                          count, cohort->count);
    cohort->known = true;
    cohort->count = count;
    return SHEAF_OK;
}
