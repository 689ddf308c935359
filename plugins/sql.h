/* What the plug-ins for SQL databases share: their entry in a stack file, their URIs, and
 * collecting rows into batches. Like any plug-in, they use only the public API. */
#ifndef SHEAF_PLUGINS_SQL_H
#define SHEAF_PLUGINS_SQL_H

#include <stdatomic.h>

#include <jansson.h>
#include <sheaf/plugin.h>

enum {
    SQL_BATCH_ROWS = 1024,
    SQL_MOST_ARGUMENTS = 16
};

SHEAF_API sheaf_plugin_function sheaf_plugin_open;

sheaf_status sql_no_memory(void);

/* A plug-in's entry. It starts as {0}. */
typedef struct sql_config {
    json_t *entry;
    const char *scheme, *database;
    json_t *statements; /* the text of each, by the name of its table or query */
    bool is_folder;     /* of databases, so each URI names a file; the plug-in sets this */
    bool reads_nulls;   /* as missing values */
    size_t connections;
    atomic_size_t cursors; /* that are open; the plug-in counts them */
} sql_config;

/* The caller clears `out` even if this fails. */
sheaf_status sql_config_read(const char *entry, const char *scheme, sql_config *out);
void sql_config_clear(sql_config *config);

/* An object: what the URI `SCHEME:[FILE#]NAME[/ARGUMENT]...` and its type ask for. */
typedef struct sql_request {
    void *owner; /* the object that holds the config */
    sql_config *config;
    const char *statement; /* the operator's own text */
    const char *file;      /* or NULL */
    size_t argument_count;
    const char *arguments[SQL_MOST_ARGUMENTS];
    sheaf_type *batch; /* a struct of named columns */
    char text[];       /* that `file` and `arguments` point into */
} sql_request;

/* A backend's answer to `fetch`: the sequence that `stream` reads, whose source is the request. It
 * touches no database, so it can run on a lane. */
sheaf_future *sql_fetch(const void *owner, sql_config *config, const sheaf_fetch *fetch,
                        sheaf_stream_definition stream);

/* An object: up to SQL_BATCH_ROWS rows, which are filled in a cell at a time. */
typedef struct sql_batch sql_batch;

/* `names` are those of the result's columns, of which the request's type picks some. */
sheaf_status sql_batch_create(const sql_request *request, size_t count, const char *const *names,
                              sql_batch **out);

typedef struct sql_cell {
    enum {
        SQL_NULL,
        SQL_INTEGER,
        SQL_REAL,
        SQL_TEXT
    } kind;
    int64_t integer;
    double real;
    sheaf_string text; /* it is copied */
} sql_cell;

/* Adds a row. `read` gives its cell in one of the result's columns. */
typedef sheaf_status sql_cell_reader(void *row, size_t column, sql_cell *out);
sheaf_status sql_batch_add(sql_batch *batch, sql_cell_reader *read, void *row);

bool sql_batch_is_full(const sql_batch *batch);

/* Gives the rows, or NULL if there are none, and leaves the batch empty. */
sheaf_status sql_batch_take(sql_batch *batch, sheaf_value **out);

#endif
