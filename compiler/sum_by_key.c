/* Sorts the rows by key, and adds up each run of equal keys in the order of its rows. */
#include <inttypes.h>
#include <string.h>

#include "compiler/engine.h"
#include "compiler/steps.h"
#include "computations/ops/sorting.h"
#include "kernels/totals.h"

enum {
    MOST_BRIEF_ELEMENTS = 2048, /* more are summed on a fiber */
    FUEL_PER_ELEMENT = 50
};

typedef sheaf_sort_entry entry;

/* It holds all that the sum allocates, since a fiber may be dropped at any point. */
typedef struct grouping {
    sheaf_fiber *fiber;
    sheaf_items batches;
    sheaf_value *joined[2]; /* the keys of all the batches, and one leaf of their values */
    size_t leaf_count, row_count, key_count;
    entry *entries;
    bool *opens_run; /* for each entry */
    sheaf_total *totals;
    sheaf_value *merged[]; /* for each leaf */
} grouping;

static void destroy_grouping(void *object) {
    grouping *groups = object;
    sheaf_release(groups->fiber);
    sheaf_values_clear(groups->joined, SHEAF_COUNT(groups->joined));
    sheaf_free(groups->entries);
    sheaf_free(groups->opens_run);
    sheaf_free(groups->totals);
    sheaf_values_clear(groups->merged, groups->leaf_count);
}

static sheaf_status check_rows(const sheaf_value *rows, const sheaf_value *keys,
                               const sheaf_value *first) {
    const int64_t *sizes = rows->tensor.sizes;
    size_t rank = rows->tensor.rank;
    if ((size_t)sizes[0] != keys->tensor.count)
        return sheaf_fail(SHEAF_FAILED,
                          "sum_by_key: there are %zu keys, but %" PRId64 " rows of values",
                          keys->tensor.count, sizes[0]);
    if (!memcmp(sizes + 1, first->tensor.sizes + 1, (rank - 1) * sizeof *sizes))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_FAILED, "sum_by_key: cannot add the rows of %s to those of %s",
                      sheaf_tensor_label(rows->tensor.dtype, rank, sizes).text,
                      sheaf_tensor_label(rows->tensor.dtype, rank, first->tensor.sizes).text);
}

/* The rows of one leaf of every batch. Strings still point into the batches. */
static sheaf_status join(const grouping *groups, size_t leaf, sheaf_value **out) {
    sheaf_items all = groups->batches;
    const sheaf_value *first = all.values[leaf];
    int64_t sizes[SHEAF_MAX_RANK] = {0};
    memcpy(sizes + 1, first->tensor.sizes + 1, (first->tensor.rank - 1) * sizeof *sizes);
    for (size_t i = 0; i < all.count; i += groups->leaf_count) {
        SHEAF_TRY(check_rows(all.values[i + leaf], all.values[i], first));
        sizes[0] += all.values[i]->tensor.sizes[0];
    }
    if (all.count == groups->leaf_count) {
        *out = sheaf_retain(first);
        return SHEAF_OK;
    }
    SHEAF_TRY(sheaf_tensor_create(first->tensor.dtype, first->tensor.rank, sizes, out));
    char *end = (*out)->tensor.elements;
    for (size_t i = leaf; i < all.count; i += groups->leaf_count) {
        sheaf_paced_copy(end, all.values[i]->tensor.elements, sheaf_tensor_bytes(all.values[i]));
        end += sheaf_tensor_bytes(all.values[i]);
    }
    return SHEAF_OK;
}

static sheaf_status group_rows(grouping *groups) {
    const sheaf_value *keys = groups->joined[0];
    size_t count = groups->row_count = keys->tensor.count;
    entry *entries = groups->entries =
        sheaf_allocate_scratch(sheaf_sort_room(count) + 1, sizeof *entries);
    groups->opens_run = sheaf_reallocate(NULL, count + 1, sizeof(bool));
    if (!entries || !groups->opens_run)
        return sheaf_no_memory();
    sheaf_operand operand = {.dtype = keys->tensor.dtype, .elements = keys->tensor.elements};
    sheaf_sort_keys(&operand, 0, 1, count, entries);
    SHEAF_EACH_PACED (i, count, 1) {
        groups->opens_run[i] =
            i == 0 || sheaf_sort_precedes(&entries[i - 1], &entries[i], operand.dtype == SHEAF_STR);
        groups->key_count += groups->opens_run[i];
    }
    return SHEAF_OK;
}

/* Fills `out` with the sum of the rows of entries [first, end). `totals` has room for a row. */
static sheaf_status sum_run(const entry *first, const entry *end, const sheaf_value *rows,
                            size_t width, sheaf_total *totals, void *out) {
    sheaf_dtype dtype = rows->tensor.dtype;
    for (const entry *each = first; each < end; sheaf_pace((size_t)(each++ - first), width))
        (each == first ? sheaf_totals_start
                       : sheaf_totals_add)(dtype, width, totals,
                                           (const char *)rows->tensor.elements +
                                               each->position * width * sheaf_dtypes[dtype].size);
    if (sheaf_totals_read(dtype, width, totals, out))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_FAILED, "sum_by_key: the sum overflows %s", sheaf_dtypes[dtype].name);
}

/* A row for each key: the sum of its run, or else the first. */
static sheaf_status merge_rows(grouping *groups, const sheaf_value *rows, bool adds,
                               sheaf_value **out) {
    int64_t sizes[SHEAF_MAX_RANK];
    memcpy(sizes, rows->tensor.sizes, rows->tensor.rank * sizeof *sizes);
    sizes[0] = (int64_t)groups->key_count;
    SHEAF_TRY(sheaf_tensor_create(rows->tensor.dtype, rows->tensor.rank, sizes, out));
    size_t width = groups->row_count ? rows->tensor.count / groups->row_count : 0;
    size_t bytes = width * sheaf_dtypes[rows->tensor.dtype].size;
    sheaf_free(groups->totals);
    groups->totals = sheaf_reallocate(NULL, width + 1, sizeof(sheaf_total));
    if (!groups->totals)
        return sheaf_no_memory();
    const entry *entries = groups->entries;
    size_t first = 0;
    SHEAF_EACH_PACED (key, groups->key_count, width) {
        char *row = (char *)(*out)->tensor.elements + key * bytes;
        size_t end = first + 1;
        for (; end < groups->row_count && !groups->opens_run[end]; end++)
            sheaf_pace(end, 1);
        if (adds && end > first + 1)
            SHEAF_TRY(sum_run(entries + first, entries + end, rows, width, groups->totals, row));
        else
            sheaf_paced_copy(
                row, (const char *)rows->tensor.elements + entries[first].position * bytes, bytes);
        first = end;
    }
    return sheaf_tensor_own_strings(*out);
}

static sheaf_status sum_groups(void *state) {
    grouping *groups = state;
    SHEAF_TRY(join(groups, 0, &groups->joined[0]));
    SHEAF_TRY(group_rows(groups));
    SHEAF_TRY(merge_rows(groups, groups->joined[0], false, &groups->merged[0]));
    for (size_t i = 1; i < groups->leaf_count; i++) {
        SHEAF_TRY(join(groups, i, &groups->joined[1]));
        SHEAF_TRY(merge_rows(groups, groups->joined[1], true, &groups->merged[i]));
        sheaf_values_clear(&groups->joined[1], 1);
    }
    return SHEAF_OK;
}

sheaf_status sheaf_sum_batches_by_key(sheaf_machine *machine, void **progress, size_t width,
                                      sheaf_items batches, sheaf_value **outputs) {
    if (!*progress)
        *progress =
            sheaf_object_create(sizeof(grouping) + width * sizeof(sheaf_value *), destroy_grouping);
    grouping *groups = *progress;
    if (!groups)
        return sheaf_no_memory();
    groups->batches = batches;
    groups->leaf_count = width;
    size_t elements = 0;
    for (size_t i = 0; i < batches.count && elements <= MOST_BRIEF_ELEMENTS; i++)
        elements += batches.values[i]->tensor.count;
    if (elements > MOST_BRIEF_ELEMENTS) {
        SHEAF_TRY(sheaf_fiber_run(&groups->fiber, machine, sum_groups, groups));
    } else {
        machine->fuel -= (int64_t)elements * FUEL_PER_ELEMENT;
        SHEAF_TRY(sum_groups(groups));
    }
    sheaf_values_move(outputs, groups->merged, width);
    return SHEAF_OK;
}

sheaf_status sheaf_run_sum_by_key(sheaf_step *step) {
    size_t width = 1 + step->types[1]->leaf_count;
    return sheaf_sum_batches_by_key(step->machine, &step->progress, width,
                                    (sheaf_items){step->inputs, width}, step->outputs);
}
