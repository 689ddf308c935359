#include "datasets/owners.h"

#include <string.h>

/* A counting sort. Filling from the back turns each client's end into its start. */
sheaf_status sheaf_group_rows(const int32_t *owners, size_t rows, size_t clients,
                              sheaf_shares *out) {
    bool is_sorted = true;
    for (size_t row = 1; is_sorted && row < rows; row++)
        is_sorted = owners[row - 1] <= owners[row];
    out->order = is_sorted ? NULL : sheaf_rows_create(rows);
    out->bounds = sheaf_rows_create(clients + 1);
    if (!out->bounds || (!out->order && !is_sorted))
        return sheaf_no_memory();
    size_t *bounds = out->bounds->numbers;
    memset(bounds, 0, (clients + 1) * sizeof *bounds);
    for (size_t row = 0; row < rows; row++)
        bounds[owners[row]]++;
    for (size_t i = 0; i < clients; i++)
        bounds[i + 1] += bounds[i];
    for (size_t row = rows; row--;) {
        size_t place = --bounds[owners[row]];
        if (out->order)
            out->order->numbers[place] = row;
    }
    return SHEAF_OK;
}

sheaf_status sheaf_split_by_owner(const sheaf_value *owners, sheaf_shares *out) {
    const int32_t *ids = owners->tensor.elements;
    size_t clients = 0;
    for (size_t row = 0; row < owners->tensor.count; row++)
        clients = (size_t)ids[row] < clients ? clients : (size_t)ids[row] + 1;
    return sheaf_group_rows(ids, owners->tensor.count, clients, out);
}

sheaf_status sheaf_sort_owners(sheaf_value **owners, sheaf_string_table **names) {
    sheaf_string_table *sorted;
    sheaf_value *renumbered = NULL;
    SHEAF_TRY(sheaf_string_table_sorted(*names, &sorted));
    sheaf_status status =
        sheaf_value_tensor(SHEAF_INT32, 1, (*owners)->tensor.sizes, NULL, &renumbered);
    if (status) {
        sheaf_release(sorted);
        return status;
    }
    const int32_t *before = (*owners)->tensor.elements;
    int32_t *after = (int32_t *)renumbered->tensor.elements;
    for (size_t row = 0, id = 0; row < renumbered->tensor.count; row++) {
        if (!row || before[row] != before[row - 1])
            sheaf_string_table_find(sorted, sheaf_string_table_word(*names, (size_t)before[row]),
                                    &id);
        after[row] = (int32_t)id;
    }
    sheaf_release(*owners);
    sheaf_release(*names);
    *owners = renumbered;
    *names = sorted;
    return SHEAF_OK;
}
