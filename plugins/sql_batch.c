/* Collects a query's rows as columns. A cell that its dtype cannot hold is an error, where the
 * databases' own conversions would make a word or a NULL into 0. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "sql.h"

typedef struct column {
    size_t source; /* its place in the result */
    sheaf_dtype dtype;
    union {
        bool flags[SQL_BATCH_ROWS];
        int32_t int32s[SQL_BATCH_ROWS];
        int64_t int64s[SQL_BATCH_ROWS];
        float float32s[SQL_BATCH_ROWS];
        double float64s[SQL_BATCH_ROWS];
        sheaf_string strings[SQL_BATCH_ROWS]; /* their `bytes` are set when the batch is taken */
    } cells;
    char *text; /* of all the strings, one after another */
    size_t text_size, text_room;
} column;

struct sql_batch {
    sheaf_type *type;
    size_t count, rows, rows_before, text_size;
    bool reads_nulls;
    column columns[];
};

enum {
    ENOUGH_TEXT = 1 << 20 /* so that long cells do not make a batch large */
};

static void destroy_batch(void *object) {
    sql_batch *self = object;
    for (size_t i = 0; i < self->count; i++)
        free(self->columns[i].text);
    sheaf_release(self->type);
}

static sheaf_status find_column(const char *name, size_t count, const char *const *names,
                                size_t *out) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        if (!strcmp(names[i], name) && !found++)
            *out = i;
    if (found == 1)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "it has %s column \"%s\"", found ? "more than one" : "no",
                      name);
}

sheaf_status sql_batch_create(const sql_request *request, size_t count, const char *const *names,
                              sql_batch **out) {
    const sheaf_type *type = request->batch;
    size_t wanted = sheaf_type_count(type), source;
    /* A caller chooses the type, so it is checked before memory is taken for it. */
    for (size_t i = 0; i < wanted; i++)
        SHEAF_TRY(find_column(sheaf_type_name(type, i), count, names, &source));
    sql_batch *self = *out =
        sheaf_object_create(sizeof *self + wanted * sizeof(column), destroy_batch);
    if (!self)
        return sql_no_memory();
    self->type = sheaf_retain(type);
    self->count = wanted;
    self->reads_nulls = request->config->reads_nulls;
    for (size_t i = 0; i < wanted; i++) {
        sheaf_release(
            find_column(sheaf_type_name(type, i), count, names, &self->columns[i].source));
        self->columns[i].dtype = sheaf_type_dtype(sheaf_type_item(type, i));
    }
    return SHEAF_OK;
}

static sheaf_status put_text(column *self, size_t row, sheaf_string text) {
    if (self->text_size + text.size >= self->text_room) {
        size_t room = 2 * (self->text_size + text.size) + 1;
        char *larger = realloc(self->text, room);
        if (!larger)
            return sql_no_memory();
        self->text = larger;
        self->text_room = room;
    }
    if (text.size)
        memcpy(self->text + self->text_size, text.bytes, text.size);
    self->text_size += text.size;
    self->cells.strings[row].size = text.size;
    return SHEAF_OK;
}

/* False if the column's dtype cannot hold it. */
static bool put_number(column *self, size_t row, const sql_cell *cell) {
    bool is_whole = cell->kind == SQL_INTEGER;
    double real = is_whole ? (double)cell->integer : cell->real;
    switch (self->dtype) {
    case SHEAF_BOOL:
        self->cells.flags[row] = cell->integer;
        return is_whole && (cell->integer == 0 || cell->integer == 1);
    case SHEAF_INT32:
        self->cells.int32s[row] = (int32_t)cell->integer;
        return is_whole && self->cells.int32s[row] == cell->integer;
    case SHEAF_INT64:
        self->cells.int64s[row] = cell->integer;
        return is_whole;
    case SHEAF_FLOAT32:
        self->cells.float32s[row] = (float)real;
        return !isfinite(real) || isfinite(self->cells.float32s[row]);
    default:
        self->cells.float64s[row] = real;
        return self->dtype == SHEAF_FLOAT64;
    }
}

static sheaf_status put(sql_batch *batch, size_t index, const sql_cell *cell) {
    static const char *const causes[] = {
        [SQL_NULL] = ("it is NULL; give the plug-in \"nulls\": \"missing\" and declare the column "
                      "as a float or str, or have a query leave the row out"),
        [SQL_INTEGER] = "it is a whole number or a boolean that its declared dtype cannot hold",
        [SQL_REAL] = "it is a real number that its declared dtype cannot hold",
        [SQL_TEXT] = "it is text, but is not declared as str",
    };
    column *self = &batch->columns[index];
    static const sql_cell no_text = {.kind = SQL_TEXT}, no_number = {SQL_REAL, .real = NAN};
    bool is_float = self->dtype == SHEAF_FLOAT32 || self->dtype == SHEAF_FLOAT64;
    if (cell->kind == SQL_NULL && batch->reads_nulls)
        cell = self->dtype == SHEAF_STR ? &no_text : is_float ? &no_number : cell;
    if (cell->kind == SQL_TEXT && self->dtype == SHEAF_STR) {
        batch->text_size += cell->text.size;
        return put_text(self, batch->rows, cell->text);
    }
    if ((cell->kind == SQL_INTEGER || cell->kind == SQL_REAL) &&
        put_number(self, batch->rows, cell))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "row %zu, column \"%s\": %s",
                      batch->rows_before + batch->rows + 1, sheaf_type_name(batch->type, index),
                      causes[cell->kind]);
}

sheaf_status sql_batch_add(sql_batch *batch, sql_cell_reader *read, void *row) {
    for (size_t i = 0; i < batch->count; i++) {
        sql_cell cell = {.kind = SQL_NULL};
        SHEAF_TRY(read(row, batch->columns[i].source, &cell));
        SHEAF_TRY(put(batch, i, &cell));
    }
    batch->rows++;
    return SHEAF_OK;
}

bool sql_batch_is_full(const sql_batch *batch) {
    return batch->rows == SQL_BATCH_ROWS || batch->text_size >= ENOUGH_TEXT;
}

static sheaf_status take_column(column *self, size_t rows, sheaf_value **out) {
    const char *next = self->text;
    for (size_t row = 0; self->dtype == SHEAF_STR && row < rows; row++) {
        self->cells.strings[row].bytes = next;
        next += self->cells.strings[row].size;
    }
    self->text_size = 0;
    return sheaf_value_tensor(self->dtype, 1, (int64_t[]){(int64_t)rows}, &self->cells, out);
}

sheaf_status sql_batch_take(sql_batch *batch, sheaf_value **out) {
    *out = NULL;
    if (!batch->rows)
        return SHEAF_OK;
    sheaf_value **columns = calloc(batch->count, sizeof(sheaf_value *));
    if (!columns)
        return sql_no_memory();
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < batch->count && !status; i++)
        status = take_column(&batch->columns[i], batch->rows, &columns[i]);
    if (!status)
        status = sheaf_value_pack(batch->type, batch->count, columns, out);
    for (size_t i = 0; i < batch->count; i++)
        sheaf_release(columns[i]);
    free(columns);
    batch->rows_before += batch->rows;
    batch->rows = batch->text_size = 0;
    return status;
}
