/* The SQLite plug-in. SQLite blocks, so each scan runs on the I/O threads, with a connection of its
 * own. */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <sqlite3.h>

#include "sql.h"

enum {
    STEPS_BETWEEN_CHECKS = 10000,
    LOCK_POLL_MILLISECONDS = 5,
    MOST_LOCK_POLLS = 1000
};

/* An object. */
typedef struct plugin {
    sql_config config;
    char *path; /* absolute and free of links */
} plugin;

/* An object. */
typedef struct cursor {
    sql_request *request;
    sheaf_context *context;
    sqlite3 *database;
    sqlite3_stmt *statement;
    sql_batch *batch;
    bool has_ended;
    atomic_bool is_cancelled;
} cursor;

static void destroy_cursor(void *object) {
    cursor *self = object;
    sqlite3_finalize(self->statement);
    sqlite3_close(self->database);
    sheaf_release(self->batch);
    sheaf_release(self->context);
    self->request->config->cursors--;
    sheaf_release(self->request);
}

/* Lets a cancellation or a deadline interrupt SQLite, even in the middle of a slow row. */
static int should_stop(void *object) {
    const cursor *self = object;
    sheaf_status status = sheaf_context_check(self->context);
    sheaf_release(status);
    return status || self->is_cancelled;
}

static void cancel_read(void *object) {
    ((cursor *)object)->is_cancelled = true;
}

/* SQLite's own timeout would not notice a cancellation. */
static int wait_for_writer(void *self, int polls) {
    return polls < MOST_LOCK_POLLS && !should_stop(self) && sqlite3_sleep(LOCK_POLL_MILLISECONDS);
}

static sheaf_status database_error(const cursor *self, sheaf_code code) {
    SHEAF_TRY(sheaf_context_check(self->context));
    int cause = sqlite3_errcode(self->database);
    code = cause == SQLITE_BUSY ? SHEAF_BUSY : cause == SQLITE_NOMEM ? SHEAF_NO_MEMORY : code;
    int error = cause == SQLITE_CANTOPEN ? sqlite3_system_errno(self->database) : 0;
    return sheaf_fail(error == EMFILE || error == ENFILE ? SHEAF_BUSY : code, "%s%s%s",
                      sqlite3_errmsg(self->database), error ? ": " : "",
                      error ? strerror(error) : "");
}

static sheaf_status connect(cursor *self) {
    const plugin *owner = self->request->owner;
    const char *file = self->request->file;
    char *path = sqlite3_mprintf("%s%s%s", owner->path, file ? "/" : "", file ? file : "");
    if (!path)
        return sql_no_memory();
    int flags = SQLITE_OPEN_READONLY | SQLITE_OPEN_NOFOLLOW | SQLITE_OPEN_NOMUTEX;
    int result = sqlite3_open_v2(path, &self->database, flags, NULL);
    sqlite3_free(path);
    if (result)
        return database_error(self, SHEAF_INVALID);
    /* Otherwise a quoted name that is no column's would be read as a string. */
    sqlite3_db_config(self->database, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
    sqlite3_busy_handler(self->database, wait_for_writer, self);
    sqlite3_progress_handler(self->database, STEPS_BETWEEN_CHECKS, should_stop, self);
    return SHEAF_OK;
}

static bool is_declared(const char *parameter, const char *type) {
    return parameter && !strncmp(parameter + 1, type, strlen(type));
}

/* SQLite finds 1 and '1' unequal unless a column says otherwise, so a guess at an argument's type
 * could silently give the wrong rows. */
static sheaf_status bind(cursor *self, int number, const char *argument) {
    const char *name = sqlite3_bind_parameter_name(self->statement, number);
    json_auto_t *value = json_loads(argument, JSON_DECODE_ANY, NULL);
    int result;
    if (is_declared(name, "integer") && json_is_integer(value))
        result = sqlite3_bind_int64(self->statement, number, json_integer_value(value));
    else if (is_declared(name, "real") && json_is_number(value))
        result = sqlite3_bind_double(self->statement, number, json_number_value(value));
    else if (is_declared(name, "integer") || is_declared(name, "real"))
        return sheaf_fail(SHEAF_INVALID, "argument %d is not a number that fits %s", number, name);
    else if (!is_declared(name, "text") && json_is_number(value))
        return sheaf_fail(SHEAF_INVALID,
                          "argument %d may be a number or text; in the query, write its parameter "
                          "as :integer, :real or :text",
                          number);
    else
        result = sqlite3_bind_text(self->statement, number, argument, -1, SQLITE_STATIC);
    return result ? database_error(self, SHEAF_INVALID) : SHEAF_OK;
}

static sheaf_status prepare(cursor *self) {
    const sql_request *request = self->request;
    const char *rest;
    if (sqlite3_prepare_v2(self->database, request->statement, -1, &self->statement, &rest))
        return database_error(self, SHEAF_INVALID);
    if (!sqlite3_column_count(self->statement) || rest[strspn(rest, " \t\r\n;")])
        return sheaf_fail(SHEAF_INVALID, "a query is one statement, which gives rows");
    int count = sqlite3_bind_parameter_count(self->statement);
    if ((size_t)count != request->argument_count)
        return sheaf_fail(SHEAF_INVALID, "it takes %d argument%s, but the URI has %zu", count,
                          count == 1 ? "" : "s", request->argument_count);
    for (int i = 0; i < count; i++)
        SHEAF_TRY(bind(self, i + 1, request->arguments[i]));
    return SHEAF_OK;
}

static sheaf_status find_columns(cursor *self) {
    int count = sqlite3_column_count(self->statement), named = 0;
    const char **names = calloc((size_t)count, sizeof(char *));
    while (names && named < count && (names[named] = sqlite3_column_name(self->statement, named)))
        named++;
    sheaf_status status = named < count
                              ? sql_no_memory()
                              : sql_batch_create(self->request, (size_t)count, names, &self->batch);
    free(names);
    return status;
}

static sheaf_status start_scan(cursor *self) {
    SHEAF_TRY(connect(self));
    SHEAF_TRY(prepare(self));
    return find_columns(self);
}

static sheaf_status open_cursor(void *request, const sheaf_context *context, void **out) {
    cursor *self = sheaf_object_create(sizeof *self, destroy_cursor);
    if (!self)
        return sql_no_memory();
    *self = (cursor){.request = sheaf_retain(request), .context = sheaf_retain(context)};
    self->request->config->cursors++;
    sheaf_status status = start_scan(self);
    if (status)
        sheaf_release(self);
    else
        *out = self;
    return status;
}

static sheaf_status read_cell(void *statement, size_t column, sql_cell *out) {
    sqlite3_value *cell = sqlite3_column_value(statement, (int)column);
    switch (sqlite3_value_type(cell)) {
    case SQLITE_NULL:
        return SHEAF_OK;
    case SQLITE_INTEGER:
        *out = (sql_cell){SQL_INTEGER, .integer = sqlite3_value_int64(cell)};
        return SHEAF_OK;
    case SQLITE_FLOAT:
        *out = (sql_cell){SQL_REAL, .real = sqlite3_value_double(cell)};
        return SHEAF_OK;
    case SQLITE_TEXT:
        out->text.bytes = (const char *)sqlite3_value_text(cell);
        break;
    default:
        out->text.bytes = sqlite3_value_blob(cell);
    }
    out->kind = SQL_TEXT;
    out->text.size = (size_t)sqlite3_value_bytes(cell);
    return out->text.bytes || !out->text.size ? SHEAF_OK : sql_no_memory();
}

static sheaf_status next_batch(void *object, sheaf_value **out) {
    cursor *self = object;
    while (!self->has_ended && !sql_batch_is_full(self->batch)) {
        int result = sqlite3_step(self->statement);
        if (result == SQLITE_ROW)
            SHEAF_TRY(sql_batch_add(self->batch, read_cell, self->statement));
        else if (result == SQLITE_DONE)
            self->has_ended = true;
        else
            return database_error(self, SHEAF_FAILED);
    }
    return sql_batch_take(self->batch, out);
}

static sheaf_future *fetch_rows(void *user_data, const sheaf_fetch *fetch) {
    plugin *self = user_data;
    sheaf_stream_definition stream = {
        .size = sizeof stream, .open = open_cursor, .next = next_batch, .cancel = cancel_read};
    return sql_fetch(self, &self->config, fetch, stream);
}

static void destroy_plugin(void *object) {
    plugin *self = object;
    sql_config_clear(&self->config);
    free(self->path);
}

static sheaf_status locate(plugin *self, const char *folder) {
    const char *given = self->config.database;
    char *joined = sqlite3_mprintf("%s/%s", *given == '/' ? "" : folder, given);
    if (!joined)
        return sql_no_memory();
    struct stat facts;
    self->path = realpath(joined, NULL);
    int error = self->path && !stat(self->path, &facts) ? 0 : errno;
    sqlite3_free(joined);
    if (error || !self->path)
        return sheaf_fail(SHEAF_INVALID, "database: %s", strerror(error));
    self->config.is_folder = S_ISDIR(facts.st_mode);
    return SHEAF_OK;
}

sheaf_status sheaf_plugin_open(sheaf_plugin_setup *setup) {
    plugin *self = setup->state = sheaf_object_create(sizeof *self, destroy_plugin);
    if (!self)
        return sql_no_memory();
    SHEAF_TRY(sql_config_read(setup->entry, "sqlite", &self->config));
    SHEAF_TRY(locate(self, setup->folder));
    struct rlimit files; /* a scan may have three open */
    if (!getrlimit(RLIMIT_NOFILE, &files) && files.rlim_cur / 8 < self->config.connections)
        self->config.connections = files.rlim_cur / 8;
    sheaf_backend_definition backend = {.size = sizeof backend,
                                        .scheme = self->config.scheme,
                                        .user_data = self,
                                        .fetch = fetch_rows};
    return sheaf_runtime_add_backend(setup->runtime, &backend);
}
