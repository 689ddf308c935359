/* The PostgreSQL plug-in. One thread drives all its scans through libpq's asynchronous API, each on
 * a connection that it has to itself. A scan reads its socket only while a batch is wanted. */
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "postgres_pool.h"
#include "sql.h"

enum {
    CONNECT_MILLISECONDS = 10000,
    QUEUE_MILLISECONDS = 30000 /* scans that each wait for a second connection must not hang */
};

/* From the catalog pg_type, whose header is the server's. */
enum {
    BOOL_OID = 16,
    INT8_OID = 20,
    INT2_OID = 21,
    INT4_OID = 23,
    FLOAT4_OID = 700,
    FLOAT8_OID = 701,
    NUMERIC_OID = 1700
};

/* libpq's own way to cancel blocks. Instead the connection is closed, and a server that has this
 * setting, from version 14 on, then stops the query. */
#define SESSION                                                                                    \
    "BEGIN; SELECT set_config(name, '100', false) FROM pg_settings"                                \
    " WHERE name = 'client_connection_check_interval';"                                            \
    "SET extra_float_digits = 3; COMMIT;"

/* A scan's transaction is rolled back, so the next on its connection sees none of its settings. */
#define TRANSACTION "BEGIN READ ONLY"

/* An object. */
typedef struct plugin {
    sql_config config;
    event_thread *thread;
    postgres_pool *pool;
    locale_t numbers; /* "C", since the host's may have a decimal comma */

    /* These belong to the thread. */
    size_t admitted;          /* scans that may have a connection */
    TAILQ_HEAD(, scan) queue; /* the others */
} plugin;

/* All but its two messages belong to the thread, which frees it. */
typedef struct scan {
    event_message read, leave;
    sql_request *request;
    uv_loop_t *loop;
    enum {
        NEW,
        QUEUED,
        UNOPENED,
        CONNECTING,
        BEGINNING,
        READING,
        ROLLING_BACK,
        ENDED
    } step;
    PGconn *connection;
    bool is_admitted, was_idle;
    TAILQ_ENTRY(scan) link;
    uv_poll_t *poll;   /* while it waits */
    uv_timer_t *timer; /* in the queue, and then until its transaction has begun */
    sql_batch *batch;
    sheaf_promise *next_promise, *promise; /* in the message `read`; of the read in progress */
} scan;

static plugin *plugin_of(const scan *self) {
    return self->request->owner;
}

static void free_handle(uv_handle_t *handle) {
    free(handle);
}

static void stop_waiting(scan *self) {
    if (self->poll)
        uv_close((uv_handle_t *)self->poll, free_handle);
    self->poll = NULL;
}

static void stop_timer(scan *self) {
    if (self->timer)
        uv_close((uv_handle_t *)self->timer, free_handle);
    self->timer = NULL;
}

static void disconnect(scan *self) {
    if (self->step == QUEUED)
        TAILQ_REMOVE(&plugin_of(self)->queue, self, link);
    stop_waiting(self);
    stop_timer(self);
    PQfinish(self->connection);
    self->connection = NULL;
    self->step = ENDED;
}

static void on_turn(uv_timer_t *timer);

/* The next scan starts from its timer, so that a run of failures does not recurse. */
static void make_way(scan *self) {
    plugin *owner = plugin_of(self);
    scan *next = TAILQ_FIRST(&owner->queue);
    if (!self->is_admitted)
        return;
    self->is_admitted = false;
    if (!next) {
        owner->admitted--;
        return;
    }
    TAILQ_REMOVE(&owner->queue, next, link);
    next->is_admitted = true;
    next->step = UNOPENED;
    uv_timer_start(next->timer, on_turn, 0, 0);
}

/* Ends the read in progress with `status`, or else with the rows so far. */
static void answer(scan *self, sheaf_status status) {
    sheaf_promise *promise = self->promise;
    sheaf_value *rows = NULL;
    if (!status && self->batch)
        status = sql_batch_take(self->batch, &rows);
    if (status)
        disconnect(self);
    if (self->step == ENDED)
        make_way(self);
    self->promise = NULL;
    sheaf_promise_settle(promise, status, rows);
    sheaf_release(promise);
}

static sheaf_status fail_with_line(sheaf_code code, const char *message) {
    return sheaf_fail(code, "%.*s", (int)strcspn(message, "\n"), message);
}

/* libpq quotes parts of the connection string, and a password with a stray / or @ ends up in any of
 * them. So this leaves out where it connected to, and all that is quoted in the cause. */
static sheaf_status connection_error(const scan *self) {
    const char *cause = PQerrorMessage(self->connection), *place_end = strstr(cause, " failed: ");
    cause = place_end ? place_end + strlen(" failed: ") : cause;
    size_t length = strcspn(cause, "\n");
    const char *first = memchr(cause, '"', length), *last = memrchr(cause, '"', length);
    const char *what = self->step == CONNECTING ? "cannot connect to the database" : "the database";
    if (!first || !last)
        return sheaf_fail(SHEAF_UNAVAILABLE, "%s: %.*s", what, (int)length, cause);
    return sheaf_fail(SHEAF_UNAVAILABLE, "%s: %.*s\"...%.*s", what, (int)(first - cause), cause,
                      (int)(cause + length - last), last);
}

/* By the class of its SQLSTATE. Without one, the error is libpq's own, about the connection. */
static sheaf_status result_error(const PGresult *result) {
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    if (!state || !message)
        return fail_with_line(SHEAF_UNAVAILABLE, PQresultErrorMessage(result));
    if (!strncmp(state, "57P", 3))
        return fail_with_line(SHEAF_UNAVAILABLE, message);
    if (!strcmp(state, "08P01"))
        return sheaf_fail(SHEAF_INVALID,
                          "the URI needs one /ARGUMENT for each of the query's "
                          "parameters: %s",
                          message);
    bool is_input = !strncmp(state, "22", 2) || !strncmp(state, "42", 2);
    return fail_with_line(is_input ? SHEAF_INVALID : SHEAF_FAILED, message);
}

static void advance(scan *self);

/* If the socket has an error, libpq finds it and says more. */
static void on_ready(uv_poll_t *poll, int error, int events) {
    (void)error, (void)events;
    scan *self = poll->data;
    stop_waiting(self);
    advance(self);
}

/* Each wait has a new handle, since any call to libpq may close or replace the socket. */
static sheaf_status wait_for(scan *self, int events) {
    uv_poll_t *poll = malloc(sizeof *poll);
    int error = poll ? uv_poll_init(self->loop, poll, PQsocket(self->connection)) : UV_ENOMEM;
    if (error) {
        free(poll);
    } else {
        (self->poll = poll)->data = self;
        error = uv_poll_start(poll, events, on_ready);
    }
    return error ? sheaf_fail(SHEAF_FAILED, "%s", uv_strerror(error)) : SHEAF_OK;
}

static void on_timeout(uv_timer_t *timer) {
    answer(timer->data, sheaf_fail(SHEAF_UNAVAILABLE, "the database has not answered in %d seconds",
                                   CONNECT_MILLISECONDS / 1000));
}

/* libpq would print them. */
static void ignore_notice(void *state, const char *message) {
    (void)state, (void)message;
}

static sheaf_status start_timer(scan *self, uv_timer_cb expire, uint64_t milliseconds) {
    if (!(self->timer = malloc(sizeof *self->timer)))
        return sql_no_memory();
    uv_timer_init(self->loop, self->timer);
    self->timer->data = self;
    uv_timer_start(self->timer, expire, milliseconds, 0);
    return SHEAF_OK;
}

static sheaf_status send_text(scan *self, int step, const char *text) {
    self->step = step;
    return PQsendQuery(self->connection, text) ? SHEAF_OK : connection_error(self);
}

/* A later keyword overrides an earlier, so the operator's string decides all but the encoding. */
static sheaf_status start_connecting(scan *self) {
    const char *const keywords[] = {"fallback_application_name", "keepalives_idle",
                                    "keepalives_interval",       "dbname",
                                    "client_encoding",           NULL};
    const char *const values[] = {"sheaf", "30", "5", plugin_of(self)->config.database,
                                  "UTF8",  NULL};
    SHEAF_TRY(start_timer(self, on_timeout, CONNECT_MILLISECONDS));
    self->was_idle = (self->connection = postgres_pool_take(plugin_of(self)->pool));
    if (self->was_idle)
        return send_text(self, BEGINNING, TRANSACTION);
    self->step = CONNECTING;
    if (!(self->connection = PQconnectStartParams(keywords, values, true)))
        return sql_no_memory();
    PQsetNoticeProcessor(self->connection, ignore_notice, NULL);
    if (PQstatus(self->connection) == CONNECTION_BAD)
        return connection_error(self);
    return wait_for(self, UV_WRITABLE);
}

static sheaf_status continue_connecting(scan *self) {
    PostgresPollingStatusType wanted = PQconnectPoll(self->connection);
    if (wanted == PGRES_POLLING_FAILED)
        return connection_error(self);
    if (wanted != PGRES_POLLING_OK)
        return wait_for(self, wanted == PGRES_POLLING_READING ? UV_READABLE : UV_WRITABLE);
    if (PQsetnonblocking(self->connection, true))
        return connection_error(self);
    return send_text(self, BEGINNING, SESSION TRANSACTION);
}

static sheaf_status send_query(scan *self) {
    const sql_request *request = self->request;
    stop_timer(self);
    self->step = READING;
    if (!PQsendQueryParams(self->connection, request->statement, (int)request->argument_count, NULL,
                           request->arguments, NULL, NULL, 0) ||
        !PQsetSingleRowMode(self->connection))
        return connection_error(self);
    return SHEAF_OK;
}

typedef struct row {
    const PGresult *result;
    locale_t numbers;
} row;

static sheaf_status read_cell(void *state, size_t index, sql_cell *out) {
    const row *self = state;
    int column = (int)index;
    if (PQgetisnull(self->result, 0, column))
        return SHEAF_OK;
    char *text = PQgetvalue(self->result, 0, column), *end;
    Oid type = PQftype(self->result, column);
    errno = 0;
    if (type == INT2_OID || type == INT4_OID || type == INT8_OID || type == NUMERIC_OID) {
        *out = (sql_cell){SQL_INTEGER, .integer = strtoll(text, &end, 10)};
        if (!errno && !end[*end == '.' ? 1 + strspn(end + 1, "0") : 0])
            return SHEAF_OK;
        errno = 0;
    }
    if (type == BOOL_OID)
        *out = (sql_cell){SQL_INTEGER, .integer = *text == 't'};
    else if (type == FLOAT4_OID)
        *out = (sql_cell){SQL_REAL, .real = strtof_l(text, NULL, self->numbers)};
    else if (type == FLOAT8_OID || type == NUMERIC_OID)
        *out = (sql_cell){SQL_REAL, .real = strtod_l(text, NULL, self->numbers)};
    else
        *out = (sql_cell){SQL_TEXT, .text = {text, (size_t)PQgetlength(self->result, 0, column)}};
    if (errno == ERANGE && isinf(out->real))
        return sheaf_fail(SHEAF_INVALID, "column \"%s\" has a number that float64 cannot hold",
                          PQfname(self->result, column));
    return SHEAF_OK;
}

static sheaf_status find_columns(scan *self, const PGresult *result) {
    int count = PQnfields(result);
    const char **names = calloc((size_t)count + 1, sizeof(char *));
    if (!names)
        return sql_no_memory();
    for (int i = 0; i < count; i++)
        names[i] = PQfname(result, i);
    sheaf_status status = sql_batch_create(self->request, (size_t)count, names, &self->batch);
    free(names);
    return status;
}

static sheaf_status give_back(scan *self) {
    postgres_pool_put(plugin_of(self)->pool, self->loop, self->connection);
    self->connection = NULL;
    self->step = ENDED;
    return SHEAF_OK;
}

/* A NULL `result` ends those of one query. */
static sheaf_status take_result(scan *self, const PGresult *result) {
    if (result && PQresultStatus(result) == PGRES_FATAL_ERROR)
        return result_error(result);
    if (self->step != READING)
        return result ? SHEAF_OK : self->step == BEGINNING ? send_query(self) : give_back(self);
    if (!result)
        return send_text(self, ROLLING_BACK, "ROLLBACK");
    if (PQresultStatus(result) != PGRES_SINGLE_TUPLE && PQresultStatus(result) != PGRES_TUPLES_OK)
        return sheaf_fail(SHEAF_INVALID, "a query is one statement, which gives rows");
    if (!self->batch)
        SHEAF_TRY(find_columns(self, result));
    if (PQntuples(result))
        return sql_batch_add(self->batch, read_cell, &(row){result, plugin_of(self)->numbers});
    return SHEAF_OK;
}

static sheaf_status receive(scan *self) {
    if (PQisBusy(self->connection)) {
        int unsent = PQconsumeInput(self->connection) ? PQflush(self->connection) : -1;
        if (unsent < 0)
            return connection_error(self);
        if (PQisBusy(self->connection))
            return wait_for(self, unsent ? UV_READABLE | UV_WRITABLE : UV_READABLE);
    }
    PGresult *result = PQgetResult(self->connection);
    sheaf_status status = take_result(self, result);
    PQclear(result);
    return status;
}

/* A connection that the server closed while it was idle is no fault of the scan's. */
static sheaf_status take_step(scan *self) {
    sheaf_status status = self->step == UNOPENED     ? start_connecting(self)
                          : self->step == CONNECTING ? continue_connecting(self)
                                                     : receive(self);
    if (!status || self->step != BEGINNING || !self->was_idle)
        return status;
    sheaf_release(status);
    disconnect(self);
    self->step = UNOPENED;
    self->was_idle = false;
    return SHEAF_OK;
}

/* Works on the read in progress until it is answered, or must wait for the socket. */
static void advance(scan *self) {
    sheaf_status status = SHEAF_OK;
    while (!status && !self->poll && self->step != ENDED &&
           !(self->batch && sql_batch_is_full(self->batch)))
        status = take_step(self);
    if (status || !self->poll)
        answer(self, status);
}

static void on_turn(uv_timer_t *timer) {
    scan *self = timer->data;
    stop_timer(self);
    advance(self);
}

static void on_queue_timeout(uv_timer_t *timer) {
    scan *self = timer->data;
    answer(self, sheaf_fail(SHEAF_BUSY,
                            "none of the plug-in's %zu \"connections\" was free for %d seconds",
                            self->request->config->connections, QUEUE_MILLISECONDS / 1000));
}

static void on_read(void *state, uv_loop_t *loop) {
    scan *self = state;
    plugin *owner = plugin_of(self);
    self->loop = loop;
    self->promise = self->next_promise;
    if (self->step == NEW && owner->admitted < owner->config.connections) {
        owner->admitted++;
        self->is_admitted = true;
        self->step = UNOPENED;
    }
    if (self->step != NEW) {
        advance(self);
        return;
    }
    self->step = QUEUED;
    TAILQ_INSERT_TAIL(&owner->queue, self, link);
    sheaf_status status = start_timer(self, on_queue_timeout, QUEUE_MILLISECONDS);
    if (status)
        answer(self, status);
}

static void on_leave(void *state, uv_loop_t *loop) {
    (void)loop;
    scan *self = state;
    if (self->promise)
        answer(self, sheaf_fail(SHEAF_CANCELLED, "the reader has left"));
    disconnect(self);
    make_way(self);
    self->request->config->cursors--;
    sheaf_release(self->batch);
    sheaf_release(self->request);
    free(self);
}

/* An object: Sheaf's end of a scan. Releasing it ends the scan, so it needs no `cancel`. */
typedef struct cursor {
    scan *scan;
} cursor;

static void destroy_cursor(void *object) {
    scan *own = ((cursor *)object)->scan;
    /* Once the message is sent, the scan may go, and with it the last reference to the plug-in. */
    const plugin *owner = sheaf_retain(plugin_of(own));
    event_thread_send(owner->thread, &own->leave);
    sheaf_release(owner);
}

static sheaf_status open_cursor(void *request, const sheaf_context *context, void **out) {
    (void)context;
    scan *own = malloc(sizeof *own);
    cursor *self = own ? sheaf_object_create(sizeof *self, destroy_cursor) : NULL;
    if (!self) {
        free(own);
        return sql_no_memory();
    }
    *own = (scan){.read = {.deliver = on_read, .state = own},
                  .leave = {.deliver = on_leave, .state = own},
                  .request = sheaf_retain(request)};
    own->request->config->cursors++;
    self->scan = own;
    *out = self;
    return SHEAF_OK;
}

static sheaf_future *read_batch(void *object) {
    scan *own = ((cursor *)object)->scan;
    sheaf_status status = sheaf_promise_create(&own->next_promise);
    if (status)
        return sheaf_future_of(status, NULL);
    sheaf_future *rows = sheaf_promise_future(own->next_promise);
    event_thread_send(plugin_of(own)->thread, &own->read);
    return rows;
}

static sheaf_future *fetch_rows(void *user_data, const sheaf_fetch *fetch) {
    plugin *self = user_data;
    sheaf_stream_definition stream = {
        .size = sizeof stream, .open = open_cursor, .read = read_batch};
    return sql_fetch(self, &self->config, fetch, stream);
}

static void destroy_plugin(void *object) {
    plugin *self = object;
    if (self->pool)
        postgres_pool_destroy(self->pool, self->thread);
    event_thread_stop(self->thread);
    sql_config_clear(&self->config);
    if (self->numbers)
        freelocale(self->numbers);
}

/* The runtime's reference to the plug-in. Scans that are leaving give theirs up first, so that this
 * one joins the thread. Else it could still be in libpq as the process exits. */
static void destroy_state(void *object) {
    plugin *self = *(plugin **)object;
    if (self && self->thread)
        event_thread_flush(self->thread);
    sheaf_release(self);
}

/* libpq's own message would quote the string, and so any password. */
static sheaf_status check_database(const char *database) {
    PQconninfoOption *options = PQconninfoParse(database, NULL);
    PQconninfoFree(options);
    return options
               ? SHEAF_OK
               : sheaf_fail(SHEAF_INVALID, "database: expected a connection string, such as "
                                           "\"host=db dbname=shop\" or \"postgresql://db/shop\"");
}

sheaf_status sheaf_plugin_open(sheaf_plugin_setup *setup) {
    plugin **state = setup->state = sheaf_object_create(sizeof(plugin *), destroy_state);
    if (!state)
        return sql_no_memory();
    plugin *self = *state = sheaf_object_create(sizeof *self, destroy_plugin);
    if (!self || !(self->numbers = newlocale(LC_ALL_MASK, "C", NULL)))
        return sql_no_memory();
    TAILQ_INIT(&self->queue);
    SHEAF_TRY(sql_config_read(setup->entry, "postgres", &self->config));
    SHEAF_TRY(check_database(self->config.database));
    SHEAF_TRY(event_thread_start(&self->thread));
    if (!(self->pool = postgres_pool_create()))
        return sql_no_memory();
    sheaf_backend_definition backend = {.size = sizeof backend,
                                        .scheme = self->config.scheme,
                                        .user_data = self,
                                        .fetch = fetch_rows};
    return sheaf_runtime_add_backend(setup->runtime, &backend);
}
