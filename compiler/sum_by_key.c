/* Sorts the rows by key, and adds up each run of equal keys in the order of its rows. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/engine.h"
#include "compiler/steps.h"
#include "kernels/totals.h"

typedef struct entry {
    uint64_t number; /* an integer key, shifted so that unsigned order is its order */
    sheaf_string text;
    size_t row;
    bool opens_run;
} entry;

typedef struct grouping {
    size_t row_count, key_count;
    entry entries[];
} grouping;

static int order_of(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

static int compare_keys(const entry *a, const entry *b) {
    if (a->number != b->number)
        return order_of(a->number, b->number);
    size_t common = a->text.size < b->text.size ? a->text.size : b->text.size;
    int order = common ? memcmp(a->text.bytes, b->text.bytes, common) : 0;
    return order ? order : order_of(a->text.size, b->text.size);
}

static int compare_entries(const void *left, const void *right) {
    const entry *a = left, *b = right;
    int order = compare_keys(a, b);
    return order ? order : order_of(a->row, b->row);
}

static entry entry_at(const sheaf_value *keys, size_t row) {
    sheaf_dtype dtype = keys->tensor.dtype;
    if (dtype == SHEAF_STR)
        return (entry){.text = ((const sheaf_string *)keys->tensor.elements)[row], .row = row};
    uint64_t shift = sheaf_dtype_in(dtype, SHEAF_SIGNED) ? UINT64_C(1) << 63 : 0;
    return (entry){(uint64_t)sheaf_integer_at(dtype, keys->tensor.elements, row) + shift,
                   .row = row};
}

static grouping *group_rows(const sheaf_value *keys) {
    size_t count = keys->tensor.count;
    grouping *groups = sheaf_object_create(sizeof *groups + count * sizeof(entry), NULL);
    if (!groups)
        return NULL;
    entry *entries = groups->entries;
    groups->row_count = count;
    for (size_t row = 0; row < count; row++)
        entries[row] = entry_at(keys, row);
    qsort(entries, count, sizeof *entries, compare_entries);
    for (size_t i = 0; i < count; i++) {
        entries[i].opens_run = i == 0 || compare_keys(&entries[i - 1], &entries[i]);
        groups->key_count += entries[i].opens_run;
    }
    return groups;
}

/* Fills `out` with the sum of the rows of entries [first, end). `totals` has room for a row. */
static sheaf_status sum_run(const entry *first, const entry *end, const sheaf_value *rows,
                            size_t width, sheaf_total *totals, void *out) {
    sheaf_dtype dtype = rows->tensor.dtype;
    for (const entry *each = first; each < end; each++)
        (each == first ? sheaf_totals_start : sheaf_totals_add)(
            dtype, width, totals,
            (const char *)rows->tensor.elements + each->row * width * sheaf_dtypes[dtype].size);
    if (sheaf_totals_read(dtype, width, totals, out))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_FAILED, "sum_by_key: the sum overflows %s", sheaf_dtypes[dtype].name);
}

/* A row for each key: the sum of its run, or else the first. */
static sheaf_status merge_rows(const grouping *groups, const sheaf_value *rows, bool adds,
                               sheaf_value **out) {
    int64_t sizes[SHEAF_MAX_RANK];
    memcpy(sizes, rows->tensor.sizes, rows->tensor.rank * sizeof *sizes);
    if ((size_t)sizes[0] != groups->row_count)
        return sheaf_fail(SHEAF_FAILED,
                          "sum_by_key: there are %zu keys, but %" PRId64 " rows of values",
                          groups->row_count, sizes[0]);
    sizes[0] = (int64_t)groups->key_count;
    sheaf_value *merged;
    SHEAF_TRY(sheaf_tensor_create(rows->tensor.dtype, rows->tensor.rank, sizes, &merged));
    size_t width = groups->row_count ? rows->tensor.count / groups->row_count : 0;
    size_t bytes = width * sheaf_dtypes[rows->tensor.dtype].size;
    sheaf_total *totals = sheaf_allocate(width, sizeof *totals);
    sheaf_status status = totals ? SHEAF_OK : sheaf_no_memory();
    char *row = merged->tensor.elements;
    const entry *last = groups->entries + groups->row_count;
    for (const entry *first = groups->entries, *end; !status && first < last; first = end) {
        for (end = first + 1; end < last && !end->opens_run;)
            end++;
        if (adds && end > first + 1)
            status = sum_run(first, end, rows, width, totals, row);
        else
            memcpy(row, (const char *)rows->tensor.elements + first->row * bytes, bytes);
        row += bytes;
    }
    sheaf_free(totals);
    return sheaf_value_finish(merged, status ? status : sheaf_tensor_own_strings(merged), out);
}

sheaf_status sheaf_run_sum_by_key(sheaf_step *step) {
    enum {
        FUEL_PER_ROW = 100
    };
    const grouping *groups = step->progress = group_rows(step->inputs[0]);
    if (!groups)
        return sheaf_no_memory();
    step->machine->fuel -= (int64_t)groups->row_count * FUEL_PER_ROW;
    for (size_t i = 0; i <= step->types[1]->leaf_count; i++) {
        sheaf_status status = merge_rows(groups, step->inputs[i], i > 0, &step->outputs[i]);
        if (status) {
            sheaf_values_clear(step->outputs, i);
            return status;
        }
    }
    return SHEAF_OK;
}
