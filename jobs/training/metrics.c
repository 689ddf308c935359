#include "jobs/training/metrics.h"

#include "values/shorthand.h"

sheaf_status sheaf_fields_add_metrics(sheaf_fields *fields, const sheaf_value *metrics) {
    int64_t examples;
    if (sheaf_scalar_field(metrics, "examples", SHEAF_INT64, &examples) && !examples)
        return sheaf_fields_add_count(fields, "examples", 0);
    return sheaf_fields_add_all(fields, metrics);
}

static sheaf_status add_entry(const sheaf_population *population, size_t member,
                              const sheaf_value *metrics, sheaf_fields *entry) {
    const char *name = sheaf_population_name(population, member);
    int64_t id = sheaf_population_id(population, member);
    SHEAF_TRY(sheaf_fields_add_scalar(entry, "id", SHEAF_INT64, &id));
    if (name)
        SHEAF_TRY(sheaf_fields_add_text(entry, "name", name));
    return sheaf_fields_add_all(entry, metrics);
}

static sheaf_status make_list(sheaf_list *entries, sheaf_value **out) {
    sheaf_type *type;
    SHEAF_TRY(entries->count ? sheaf_value_type(entries->items[0], &type)
                             : sheaf_type_struct(0, NULL, NULL, &type));
    sheaf_status status =
        sheaf_value_sequence(type, entries->count, (sheaf_value *const *)entries->items, out);
    sheaf_release(type);
    return status;
}

sheaf_status sheaf_list_clients(const sheaf_population *population, const sheaf_rows *members,
                                const sheaf_value *metrics, sheaf_value **out) {
    sheaf_list *entries = sheaf_list_create(members->count);
    sheaf_status status = entries ? SHEAF_OK : sheaf_no_memory();
    for (size_t i = 0; i < members->count && !status; i++) {
        sheaf_fields fields = {0};
        sheaf_value *entry = NULL;
        status = add_entry(population, members->numbers[i], sheaf_value_item(metrics, i), &fields);
        status = sheaf_fields_finish(&fields, status, &entry);
        entries->items[i] = entry;
    }
    if (!status)
        status = make_list(entries, out);
    sheaf_release(entries);
    return status;
}
