#include "learning/data/owners.h"

#include <string.h>

/* A counting sort. Filling from the back turns each client's end into its start. */
sheaf_status sheaf_split_by_owner(const sheaf_value *owners, sheaf_shares *out) {
    const int32_t *clients = owners->tensor.elements;
    size_t rows = owners->tensor.count, count = 0;
    bool is_sorted = true;
    for (size_t row = 0; row < rows; row++) {
        is_sorted = is_sorted && (size_t)clients[row] + 1 >= count;
        count = (size_t)clients[row] < count ? count : (size_t)clients[row] + 1;
    }
    out->order = is_sorted ? NULL : sheaf_rows_create(rows);
    out->bounds = sheaf_rows_create(count + 1);
    if (!out->bounds || (!out->order && !is_sorted))
        return sheaf_no_memory();
    size_t *bounds = out->bounds->numbers;
    memset(bounds, 0, (count + 1) * sizeof *bounds);
    for (size_t row = 0; row < rows; row++)
        bounds[clients[row]]++;
    for (size_t i = 0; i < count; i++)
        bounds[i + 1] += bounds[i];
    for (size_t row = rows; row--;) {
        size_t place = --bounds[clients[row]];
        if (out->order)
            out->order->numbers[place] = row;
    }
    return SHEAF_OK;
}
