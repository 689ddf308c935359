/* Sorts the rows by key, and adds up each run of equal keys in the order of its rows. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/engine.h"
#include "compiler/steps.h"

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

/* A row for each key: the first of its run, plus the others if there is an `add`. */
static sheaf_status merge_rows(const grouping *groups, const sheaf_value *rows,
                               sheaf_elementwise_kernel add, sheaf_value **out) {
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
    char *end = merged->tensor.elements;
    for (size_t i = 0; i < groups->row_count; i++) {
        const char *row = (const char *)rows->tensor.elements + groups->entries[i].row * bytes;
        if (groups->entries[i].opens_run) {
            memcpy(end, row, bytes);
            end += bytes;
        } else if (add) {
            add(width, end - bytes, (const void *[]){end - bytes, row}, 0);
        }
    }
    return sheaf_value_finish(merged, sheaf_tensor_own_strings(merged), out);
}

sheaf_status sheaf_run_sum_by_key(sheaf_step *step) {
    enum {
        FUEL_PER_ROW = 100
    };
    const grouping *groups = step->progress = group_rows(step->inputs[0]);
    if (!groups)
        return sheaf_no_memory();
    step->machine->fuel -= (int64_t)groups->row_count * FUEL_PER_ROW;
    SHEAF_TRY(merge_rows(groups, step->inputs[0], NULL, &step->outputs[0]));
    for (size_t i = 1; i <= step->types[1]->leaf_count; i++) {
        const sheaf_value *rows = step->inputs[i];
        sheaf_elementwise_kernel add =
            sheaf_elementwise_find(step->machine->engine->kernels, SHEAF_ADD, rows->tensor.dtype);
        SHEAF_TRY(merge_rows(groups, rows, add, &step->outputs[i]));
    }
    return SHEAF_OK;
}
