#include "sqlite_backend.h"

#include <string.h>

#include <sqlite3.h>

#define BATCH_ROWS 256
#define MOST_COLUMNS 16
#define STEPS_BETWEEN_CHECKS 10000
#define LOCK_WAIT_MILLISECONDS 100

/* An object: what a URI and its type ask for. Each scan of it has a cursor of its own. */
typedef struct table {
    char *file, *select;
    sheaf_type *batch;
} table;

/* An object. Its cells are the batch being read: SQLite's own values last only for a row. */
typedef struct cursor {
    table *table;
    sheaf_context *context;
    sqlite3 *database;
    sqlite3_stmt *statement;
    bool ended;
    size_t rows;
    sqlite3_value *cells[BATCH_ROWS][MOST_COLUMNS];
} cursor;

static sheaf_status no_memory(void) {
    return sheaf_fail(SHEAF_NO_MEMORY, "out of memory");
}

static sheaf_dtype column_dtype(const sheaf_type *batch, size_t column) {
    return sheaf_type_dtype(sheaf_type_item(batch, column));
}

static void drop_cells(cursor *self) {
    for (size_t row = 0; row < self->rows; row++)
        for (size_t column = 0; column < sheaf_type_count(self->table->batch); column++) {
            sqlite3_value_free(self->cells[row][column]);
            self->cells[row][column] = NULL;
        }
    self->rows = 0;
}

static void destroy_cursor(void *object) {
    cursor *self = object;
    drop_cells(self);
    sqlite3_finalize(self->statement);
    sqlite3_close(self->database);
    sheaf_release(self->context);
    sheaf_release(self->table);
}

/* Lets a cancellation or a deadline interrupt SQLite, even in the middle of a slow row. */
static int should_stop(void *context) {
    sheaf_status status = sheaf_context_check(context);
    bool stop = status != SHEAF_OK;
    sheaf_release(status);
    return stop;
}

static sheaf_status database_error(const cursor *self, sheaf_code code) {
    SHEAF_TRY(sheaf_context_check(self->context));
    return sheaf_fail(code, "%s", sqlite3_errmsg(self->database));
}

static sheaf_status start_scan(cursor *self) {
    int flags = SQLITE_OPEN_READONLY | SQLITE_OPEN_NOFOLLOW | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(self->table->file, &self->database, flags, NULL))
        return database_error(self, SHEAF_INVALID);
    /* Otherwise a quoted name that is no column's would be read as a string. */
    sqlite3_db_config(self->database, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
    sqlite3_busy_timeout(self->database, LOCK_WAIT_MILLISECONDS);
    sqlite3_progress_handler(self->database, STEPS_BETWEEN_CHECKS, should_stop, self->context);
    int result =
        sqlite3_prepare_v2(self->database, self->table->select, -1, &self->statement, NULL);
    return result ? database_error(self, result == SQLITE_BUSY ? SHEAF_BUSY : SHEAF_INVALID)
                  : SHEAF_OK;
}

/* On an I/O thread, as next_batch is. */
static sheaf_status open_cursor(void *source, const sheaf_context *context, void **out) {
    cursor *self = sheaf_object_create(sizeof *self, destroy_cursor);
    if (!self)
        return no_memory();
    self->table = sheaf_retain(source);
    self->context = sheaf_retain(context);
    sheaf_status status = start_scan(self);
    if (status)
        sheaf_release(self);
    else
        *out = self;
    return status;
}

/* SQLite would turn a NULL or a word into 0. */
static bool fits(int stored, sheaf_dtype dtype) {
    if (dtype == SHEAF_STR)
        return stored == SQLITE_TEXT;
    return stored == SQLITE_INTEGER || (stored == SQLITE_FLOAT && dtype == SHEAF_FLOAT64);
}

static sheaf_status keep_row(cursor *self) {
    const sheaf_type *batch = self->table->batch;
    sqlite3_value **row = self->cells[self->rows++];
    for (size_t column = 0; column < sheaf_type_count(batch); column++) {
        row[column] = sqlite3_value_dup(sqlite3_column_value(self->statement, (int)column));
        if (!row[column])
            return no_memory();
        if (!fits(sqlite3_value_type(row[column]), column_dtype(batch, column)))
            return sheaf_fail(SHEAF_INVALID, "column %s holds a NULL, or a value of another type",
                              sheaf_type_name(batch, column));
    }
    return SHEAF_OK;
}

static sheaf_status read_rows(cursor *self) {
    drop_cells(self);
    while (!self->ended && self->rows < BATCH_ROWS) {
        int result = sqlite3_step(self->statement);
        if (result == SQLITE_ROW)
            SHEAF_TRY(keep_row(self));
        else if (result == SQLITE_DONE)
            self->ended = true;
        else
            return database_error(self, result == SQLITE_BUSY ? SHEAF_BUSY : SHEAF_FAILED);
    }
    return SHEAF_OK;
}

static sheaf_status make_column(const cursor *self, size_t column, sheaf_value **out) {
    union {
        int64_t integers[BATCH_ROWS];
        double reals[BATCH_ROWS];
        sheaf_string strings[BATCH_ROWS];
    } elements;
    sheaf_dtype dtype = column_dtype(self->table->batch, column);
    for (size_t row = 0; row < self->rows; row++) {
        sqlite3_value *cell = self->cells[row][column];
        if (dtype == SHEAF_INT64) {
            elements.integers[row] = sqlite3_value_int64(cell);
        } else if (dtype == SHEAF_FLOAT64) {
            elements.reals[row] = sqlite3_value_double(cell);
        } else {
            const char *text = (const char *)sqlite3_value_text(cell);
            if (!text)
                return no_memory();
            elements.strings[row] = (sheaf_string){text, (size_t)sqlite3_value_bytes(cell)};
        }
    }
    return sheaf_value_tensor(dtype, 1, (int64_t[]){(int64_t)self->rows}, &elements, out);
}

static sheaf_status next_batch(void *object, sheaf_value **batch) {
    cursor *self = object;
    SHEAF_TRY(read_rows(self));
    if (!self->rows)
        return SHEAF_OK;
    size_t count = sheaf_type_count(self->table->batch);
    sheaf_value *columns[MOST_COLUMNS] = {0};
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < count && !status; i++)
        status = make_column(self, i, &columns[i]);
    if (!status)
        status = sheaf_value_pack(self->table->batch, count, columns, batch);
    for (size_t i = 0; i < count; i++)
        sheaf_release(columns[i]);
    return status;
}

static bool is_batch(const sheaf_type *type) {
    size_t count = type ? sheaf_type_count(type) : 0;
    for (size_t i = 0; i < count; i++) {
        if (!sheaf_type_name(type, i) || sheaf_type_kind(sheaf_type_item(type, i)) != SHEAF_TENSOR)
            return false;
        sheaf_dtype dtype = column_dtype(type, i);
        if (dtype != SHEAF_INT64 && dtype != SHEAF_FLOAT64 && dtype != SHEAF_STR)
            return false;
    }
    return count > 0 && count <= MOST_COLUMNS;
}

/* A name cannot be bound as a parameter; "%w" quotes it, so that it is never read as SQL. */
static char *write_select(const sheaf_type *batch, const char *name) {
    sqlite3_str *sql = sqlite3_str_new(NULL);
    for (size_t i = 0; i < sheaf_type_count(batch); i++)
        sqlite3_str_appendf(sql, "%s \"%w\"", i ? "," : "SELECT", sheaf_type_name(batch, i));
    sqlite3_str_appendf(sql, " FROM \"%w\"", name);
    return sqlite3_str_finish(sql);
}

static void destroy_table(void *object) {
    table *self = object;
    sqlite3_free(self->file);
    sqlite3_free(self->select);
    sheaf_release(self->batch);
}

static sheaf_status describe_table(table *self, const sheaf_fetch *fetch) {
    const char *path = fetch->path, *mark = strchr(path, '#'), *dots = strstr(path, "..");
    if (!mark || *path == '/' || (dots && dots < mark))
        return sheaf_fail(SHEAF_INVALID, "expected sqlite:FILE#TABLE, with FILE beneath the root");
    self->batch = sheaf_retain(sheaf_type_element(fetch->type));
    if (!is_batch(self->batch))
        return sheaf_fail(SHEAF_INVALID,
                          "a table is a sequence of 1 to %d named columns, each "
                          "int64[?], float64[?] or str[?]",
                          MOST_COLUMNS);
    self->file = sqlite3_mprintf("%s/%.*s", fetch->root, (int)(mark - path), path);
    self->select = write_select(self->batch, mark + 1);
    return self->file && self->select ? SHEAF_OK : no_memory();
}

/* This touches no file, so it can run on a lane: reading starts when the sequence is read. */
static sheaf_future *fetch_table(void *user_data, const sheaf_fetch *fetch) {
    (void)user_data;
    table *self = sheaf_object_create(sizeof *self, destroy_table);
    sheaf_stream_definition stream = {
        .size = sizeof stream, .source = self, .open = open_cursor, .next = next_batch};
    sheaf_value *batches = NULL;
    sheaf_status status = self ? describe_table(self, fetch) : no_memory();
    if (!status)
        status = sheaf_fetch_stream(fetch, &stream, &batches);
    sheaf_release(self);
    return sheaf_future_of(status, batches);
}

const sheaf_backend_definition sqlite_backend = {
    .size = sizeof sqlite_backend, .scheme = "sqlite", .fetch = fetch_table};
