#include "executors/conform.h"

#include "executors/items.h"

typedef struct target {
    const sheaf_type *type;
    sheaf_cohort cohort;
} target;

static const sheaf_type *item_type(const sheaf_type *container, size_t index) {
    if (container->kind == SHEAF_STRUCT)
        return container->fields.types[index];
    return container->kind == SHEAF_SEQUENCE ? container->element : container->federated.member;
}

static sheaf_status conform_item(void *state, size_t index, sheaf_value *item, sheaf_value **out) {
    const target *container = state;
    return sheaf_conform(item, item_type(container->type, index), container->cohort, out);
}

static sheaf_status spell_out(const sheaf_value *all_equal, const sheaf_type *type,
                              sheaf_cohort cohort, sheaf_value **out) {
    SHEAF_TRY(sheaf_cohort_expect_known(cohort));
    sheaf_value *member;
    SHEAF_TRY(sheaf_conform(sheaf_value_item(all_equal, 0), item_type(type, 0), cohort, &member));
    sheaf_status status =
        sheaf_place_copies(item_type(type, 0), SHEAF_AT_CLIENTS, member, cohort.count, out);
    sheaf_release(member);
    return status;
}

sheaf_status sheaf_conform(const sheaf_value *value, const sheaf_type *type, sheaf_cohort cohort,
                           sheaf_value **out) {
    if (value->kind == SHEAF_FEDERATED && value->federated.placement != type->federated.placement)
        return spell_out(value, type, cohort, out);
    if (value->kind == SHEAF_STRUCT || value->kind == SHEAF_FEDERATED ||
        sheaf_sequence_is_list(value))
        return sheaf_map_items(value, type, conform_item, &(target){type, cohort}, out);
    *out = sheaf_retain(value);
    return SHEAF_OK;
}
