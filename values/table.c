/* Tables: sequences of the rows of tensors. */
#include <string.h>

#include "base/least.h"
#include "values/sequence.h"

/* From this size on, consecutive rows are a view and not a copy. Below it, a copy costs less than
 * retaining a column whose reference count other threads are changing too. */
enum {
    VIEW_BYTES = 256
};

sheaf_rows *sheaf_rows_create(size_t count) {
    if (count > PTRDIFF_MAX / sizeof(size_t))
        return NULL;
    sheaf_rows *rows = sheaf_object_create_raw(sizeof *rows + count * sizeof(size_t), NULL);
    if (!rows)
        return NULL;
    rows->count = count;
    for (size_t i = 0; i < count; i++)
        rows->numbers[i] = i;
    return rows;
}

/* Its state keeps the columns alive: it is they, or the table that this one was made from. */
typedef struct table_value {
    sheaf_value value;
    sheaf_table table;
    sheaf_rows *own_order; /* NULL if the state keeps that too */
} table_value;

typedef struct table_cursor {
    sheaf_cursor cursor;
    sheaf_value *sequence;
    sheaf_table unread; /* its parts are borrowed from that */
    size_t column_count;
    sheaf_value *columns[];
} table_cursor;

static size_t row_number(const sheaf_table *table, size_t index) {
    return table->order ? table->order->numbers[table->first + index] : table->first + index;
}

static size_t row_bytes_of(const sheaf_value *column) {
    size_t bytes = sheaf_dtypes[column->tensor.dtype].size;
    for (size_t i = 1; i < column->tensor.rank; i++)
        bytes *= (size_t)column->tensor.sizes[i];
    return bytes;
}

/* Scattered rows that are shorter than a cache line cost less to wait for than to list. */
static void prefetch_column(const sheaf_table *table, size_t count, const sheaf_value *column,
                            sheaf_prefetch *prefetch) {
    size_t row_bytes = row_bytes_of(column);
    const char *rows = column->tensor.elements;
    if (!table->order)
        sheaf_prefetch_add(prefetch, rows + table->first * row_bytes, count * row_bytes);
    else if (row_bytes >= SHEAF_CACHE_LINE)
        for (size_t i = 0; i < count && !sheaf_prefetch_is_full(prefetch); i++)
            sheaf_prefetch_add(prefetch, rows + row_number(table, i) * row_bytes, row_bytes);
}

/* The first `count` of the table's rows. */
static void prefetch_rows(const sheaf_table *table, size_t count, const sheaf_value *columns,
                          sheaf_prefetch *prefetch) {
    if (columns->kind != SHEAF_STRUCT)
        prefetch_column(table, count, columns, prefetch);
    for (size_t i = 0; columns->kind == SHEAF_STRUCT && i < columns->fields.count; i++)
        prefetch_rows(table, count, columns->fields.values[i], prefetch);
}

static inline void gather(const size_t *numbers, size_t count, const char *rows, size_t row_bytes,
                          char *target) {
    for (size_t i = 0; i < count; i++)
        memcpy(target + i * row_bytes, rows + numbers[i] * row_bytes, row_bytes);
}

static void copy_rows(const sheaf_table *table, size_t count, const char *rows, size_t row_bytes,
                      char *target) {
    if (!row_bytes)
        return;
    if (!table->order) {
        memcpy(target, rows + table->first * row_bytes, count * row_bytes);
        return;
    }
    const size_t *numbers = table->order->numbers + table->first;
    /* A constant size lets the compiler inline the copy, which matters for labels. */
    if (row_bytes == sizeof(uint8_t))
        gather(numbers, count, rows, sizeof(uint8_t), target);
    else if (row_bytes == sizeof(int32_t))
        gather(numbers, count, rows, sizeof(int32_t), target);
    else
        gather(numbers, count, rows, row_bytes, target);
}

/* The first `count` of the table's rows in one column: stacked, if the table has batches. */
static sheaf_status take_rows(const sheaf_table *table, size_t count, const sheaf_value *column,
                              sheaf_tensor_pool *tensor_pool, sheaf_value **out) {
    sheaf_dtype dtype = column->tensor.dtype;
    int64_t stacked[SHEAF_MAX_RANK] = {(int64_t)count};
    size_t row_bytes = row_bytes_of(column), elements = count;
    for (size_t i = 1; i < column->tensor.rank; i++) {
        stacked[i] = column->tensor.sizes[i];
        elements *= (size_t)stacked[i];
    }
    size_t rank = column->tensor.rank - !table->batch;
    const int64_t *sizes = stacked + !table->batch;
    const char *rows = column->tensor.elements;
    if ((!table->order || count == 1) && count * row_bytes >= VIEW_BYTES)
        return sheaf_tensor_view(dtype, rank, sizes, rows + row_number(table, 0) * row_bytes,
                                 column, out);
    SHEAF_TRY(sheaf_tensor_pool_take(tensor_pool, dtype, rank, sizes, elements, out));
    copy_rows(table, count, rows, row_bytes, (*out)->tensor.elements);
    if (dtype == SHEAF_STR)
        (*out)->tensor.owner = sheaf_retain(column);
    return SHEAF_OK;
}

static sheaf_status next_rows(sheaf_cursor *cursor, sheaf_machine *machine, sheaf_value **leaves) {
    (void)machine;
    table_cursor *reader = (table_cursor *)cursor;
    sheaf_table *unread = &reader->unread;
    cursor->ended = !unread->count;
    if (cursor->ended)
        return SHEAF_OK;
    size_t wanted = unread->batch ? unread->batch : 1;
    size_t count = wanted < unread->count ? wanted : unread->count;
    for (size_t i = 0; i < reader->column_count; i++) {
        sheaf_status status =
            take_rows(unread, count, reader->columns[i], cursor->tensor_pool, &leaves[i]);
        if (status) {
            sheaf_values_clear(leaves, i);
            return status;
        }
    }
    unread->first += count;
    unread->count -= count;
    return SHEAF_OK;
}

static void prefetch_batch(const sheaf_cursor *cursor, sheaf_prefetch *prefetch) {
    const sheaf_table *unread = &((const table_cursor *)cursor)->unread;
    if (unread->batch && unread->count)
        prefetch_rows(unread, least(unread->batch, unread->count), unread->columns, prefetch);
}

static void destroy_cursor(void *object) {
    sheaf_release(((table_cursor *)object)->sequence);
}

static sheaf_status open_table(const sheaf_value *sequence, sheaf_cursor **out) {
    const sheaf_table *table = &((const table_value *)sequence)->table;
    size_t count = sheaf_value_leaf_count(table->columns);
    table_cursor *cursor =
        sheaf_object_create_raw(sizeof *cursor + count * sizeof(sheaf_value *), destroy_cursor);
    if (!cursor)
        return sheaf_no_memory();
    *cursor = (table_cursor){
        {.next = next_rows, .prefetch = prefetch_batch}, sheaf_retain(sequence), *table, count};
    sheaf_value_leaves(table->columns, cursor->columns);
    *out = &cursor->cursor;
    return SHEAF_OK;
}

static const sheaf_sequence_class table_class = {open_table};

/* Whether each of `columns` is a tensor with at least `rows` rows. */
static bool has_rows(const sheaf_value *columns, size_t rows) {
    if (columns->kind != SHEAF_STRUCT)
        return columns->kind == SHEAF_TENSOR && columns->tensor.rank &&
               (size_t)columns->tensor.sizes[0] >= rows;
    for (size_t i = 0; i < columns->fields.count; i++)
        if (!has_rows(columns->fields.values[i], rows))
            return false;
    return true;
}

static sheaf_status check_table(const sheaf_type *element, const sheaf_table *table) {
    size_t end = table->first + table->count;
    if (end < table->first || (table->order && end > table->order->count) ||
        !has_rows(table->columns, table->order ? 0 : end))
        return sheaf_fail(SHEAF_INVALID, "a table needs tensors that have rows %zu up to %zu",
                          table->first, end);
    if (element->leaf_count != sheaf_value_leaf_count(table->columns))
        return sheaf_fail(SHEAF_INVALID, "a table of %zu columns cannot give elements of %s",
                          sheaf_value_leaf_count(table->columns), sheaf_label(element).text);
    return SHEAF_OK;
}

static void destroy_table(void *object) {
    sheaf_release(((table_value *)object)->own_order);
    sheaf_sequence_destroy(object);
}

/* The caller gives it its state. */
static sheaf_status create_table(const sheaf_type *element, sheaf_table table, sheaf_value **out) {
    SHEAF_TRY(sheaf_sequence_begin(element, &table_class, sizeof(table_value), destroy_table, out));
    table_value *made = (table_value *)*out;
    made->table = table;
    made->own_order = NULL;
    return SHEAF_OK;
}

sheaf_status sheaf_sequence_table(const sheaf_type *element, const sheaf_table *table,
                                  sheaf_value **out) {
    SHEAF_TRY(check_table(element, table));
    SHEAF_TRY(create_table(element, *table, out));
    (*out)->sequence.state = sheaf_retain(table->columns);
    ((table_value *)*out)->own_order = sheaf_retain(table->order);
    return SHEAF_OK;
}

/* It holds the client's table and not the columns, whose reference count all lanes would contend
 * for. It holds no table that was itself reordered, so a loop of shuffles makes no chain. */
sheaf_status sheaf_table_reorder(sheaf_value **source, const sheaf_type *element,
                                 sheaf_rows **order, sheaf_value **out) {
    sheaf_value *columns = sheaf_table_of(*source)->columns;
    SHEAF_TRY(create_table(element, (sheaf_table){columns, *order, .count = (*order)->count}, out));
    SHEAF_SCOPED sheaf_value *taken = SHEAF_TAKE(*source);
    void *keeper = taken->sequence.state;
    (*out)->sequence.state = keeper == columns ? SHEAF_TAKE(taken) : sheaf_retain(keeper);
    ((table_value *)*out)->own_order = SHEAF_TAKE(*order);
    return SHEAF_OK;
}

sheaf_status sheaf_table_batch(sheaf_value **source, const sheaf_type *element, size_t batch,
                               sheaf_value **out) {
    sheaf_table batches = *sheaf_table_of(*source);
    batches.batch = batch;
    SHEAF_TRY(create_table(element, batches, out));
    (*out)->sequence.state = SHEAF_TAKE(*source);
    return SHEAF_OK;
}

void sheaf_tables_prefetch(const sheaf_value *value, sheaf_prefetch *prefetch) {
    if (!(value->holds & SHEAF_HOLDS_LAZY))
        return;
    const sheaf_table *table = sheaf_table_of(value);
    if (table)
        prefetch_rows(table, table->count, table->columns, prefetch);
    for (size_t i = 0; value->kind == SHEAF_STRUCT && i < value->fields.count; i++)
        sheaf_tables_prefetch(value->fields.values[i], prefetch);
}

const sheaf_table *sheaf_table_of(const sheaf_value *sequence) {
    bool is_table = sequence->kind == SHEAF_SEQUENCE && sequence->sequence.methods == &table_class;
    return is_table ? &((const table_value *)sequence)->table : NULL;
}
