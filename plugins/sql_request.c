/* Reads a SQL plug-in's entry, and finds the statement that a URI names. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "sql.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

enum {
    DEFAULT_CONNECTIONS = 80, /* PostgreSQL allows 100 by default */
    MOST_CONNECTIONS = 1 << 20
};

sheaf_status sql_no_memory(void) {
    return sheaf_fail(SHEAF_NO_MEMORY, "out of memory");
}

/* Takes `statement`. */
static sheaf_status add_statement(sql_config *config, const char *key, const char *name,
                                  json_t *statement) {
    json_auto_t *own = statement;
    if (!*name || name[strspn(name, NAME_CHARACTERS)])
        return sheaf_fail(SHEAF_INVALID,
                          "%s: \"%s\": a name has only letters, digits, _, . and -; a query can "
                          "read a table of any name",
                          key, name);
    if (json_object_get(config->statements, name))
        return sheaf_fail(SHEAF_INVALID, "%s: \"%s\" is given twice", key, name);
    return json_object_set(config->statements, name, own) ? sql_no_memory() : SHEAF_OK;
}

/* A dot parts a schema from its table. A name with a quote is refused before this is used. */
static json_t *select_all(const char *table) {
    const char *dot = strchr(table, '.');
    if (dot)
        return json_sprintf("SELECT * FROM \"%.*s\".\"%s\"", (int)(dot - table), table, dot + 1);
    return json_sprintf("SELECT * FROM \"%s\"", table);
}

static sheaf_status read_statements(sql_config *config) {
    json_t *tables = json_object_get(config->entry, "tables"), *item;
    json_t *queries = json_object_get(config->entry, "queries");
    const char *name;
    size_t index;
    if (tables && !json_is_array(tables))
        return sheaf_fail(SHEAF_INVALID, "tables: expected an array of names");
    json_array_foreach(tables, index, item) {
        if (!(name = json_string_value(item)))
            return sheaf_fail(SHEAF_INVALID, "tables[%zu]: expected a name", index);
        SHEAF_TRY(add_statement(config, "tables", name, select_all(name)));
    }
    if (queries && !json_is_object(queries))
        return sheaf_fail(SHEAF_INVALID, "queries: expected an object of names and their SQL");
    json_object_foreach(queries, name, item) {
        if (!json_string_length(item))
            return sheaf_fail(SHEAF_INVALID, "queries.%s: expected SQL", name);
        SHEAF_TRY(add_statement(config, "queries", name, json_incref(item)));
    }
    if (json_object_size(config->statements))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "list what may be read, in \"tables\" or \"queries\"");
}

static sheaf_status check_keys(json_t *entry) {
    const char *const known[] = {"plugin",  "scheme", "database",    "tables",
                                 "queries", "nulls",  "connections", NULL};
    const char *key;
    json_t *value;
    json_object_foreach(entry, key, value) {
        const char *const *each = known;
        while (*each && strcmp(*each, key) != 0)
            each++;
        if (!*each)
            return sheaf_fail(SHEAF_INVALID,
                              "unknown key \"%s\"; the keys are scheme, database, tables, queries, "
                              "nulls and connections",
                              key);
    }
    return SHEAF_OK;
}

static sheaf_status read_options(sql_config *config) {
    const json_t *nulls = json_object_get(config->entry, "nulls");
    const json_t *connections = json_object_get(config->entry, "connections");
    const char *word = nulls ? json_string_value(nulls) : "error";
    config->reads_nulls = word && !strcmp(word, "missing");
    if (!config->reads_nulls && (!word || strcmp(word, "error") != 0))
        return sheaf_fail(SHEAF_INVALID, "nulls: expected \"error\" or \"missing\"");
    json_int_t most = connections ? json_integer_value(connections) : DEFAULT_CONNECTIONS;
    config->connections = (size_t)most;
    return most >= 1 && most <= MOST_CONNECTIONS
               ? SHEAF_OK
               : sheaf_fail(SHEAF_INVALID, "connections: expected a whole number from 1 to %d",
                            MOST_CONNECTIONS);
}

sheaf_status sql_config_read(const char *entry, const char *scheme, sql_config *out) {
    out->entry = json_loads(entry, 0, NULL);
    out->statements = json_object();
    if (!out->entry || !out->statements)
        return sql_no_memory();
    SHEAF_TRY(check_keys(out->entry));
    const json_t *named = json_object_get(out->entry, "scheme");
    out->scheme = named ? json_string_value(named) : scheme;
    out->database = json_string_value(json_object_get(out->entry, "database"));
    if (!out->scheme)
        return sheaf_fail(SHEAF_INVALID, "scheme: expected a string");
    if (!out->database || !*out->database)
        return sheaf_fail(SHEAF_INVALID, "database: expected a string that says where it is");
    SHEAF_TRY(read_options(out));
    return read_statements(out);
}

void sql_config_clear(sql_config *config) {
    json_decref(config->entry);
    json_decref(config->statements);
}

static sheaf_status decode_percents(char *text) {
    char *out = text;
    for (const char *next = text; *next; out++) {
        if (*next != '%') {
            *out = *next++;
            continue;
        }
        bool is_hex = isxdigit((unsigned char)next[1]) && isxdigit((unsigned char)next[2]);
        long byte = is_hex ? strtol((char[]){next[1], next[2], 0}, NULL, 16) : 0;
        if (!byte)
            return sheaf_fail(SHEAF_INVALID, "after %% come two hexadecimal digits, but not 00");
        *out = (char)byte;
        next += 3;
    }
    *out = 0;
    return SHEAF_OK;
}

static bool climbs(const char *path) {
    for (const char *dots = path; (dots = strstr(dots, "..")); dots += 2)
        if ((dots == path || dots[-1] == '/') && (!dots[2] || dots[2] == '/'))
            return true;
    return false;
}

static sheaf_status check_file(const sql_config *config, const char *file) {
    if (!config->is_folder)
        return file ? sheaf_fail(SHEAF_INVALID, "there is one database, so leave out \"FILE#\"")
                    : SHEAF_OK;
    if (file && *file && *file != '/' && !climbs(file))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "expected %s:FILE#NAME, with FILE beneath the folder of databases",
                      config->scheme);
}

static sheaf_status parse_path(sql_request *self, const sql_config *config) {
    char *rest = self->text;
    if (strchr(rest, '#'))
        self->file = strsep(&rest, "#");
    const char *name = strsep(&rest, "/");
    self->statement = json_string_value(json_object_get(config->statements, name));
    if (!*name)
        return sheaf_fail(SHEAF_INVALID, "expected %s:%sNAME, with no slash before the name",
                          config->scheme, config->is_folder ? "FILE#" : "");
    if (!self->statement)
        return sheaf_fail(SHEAF_INVALID, "the stack file lists no table or query \"%.64s\"", name);
    while (rest) {
        char *argument = strsep(&rest, "/");
        if (self->argument_count == SQL_MOST_ARGUMENTS)
            return sheaf_fail(SHEAF_INVALID, "a query has at most %d arguments",
                              SQL_MOST_ARGUMENTS);
        SHEAF_TRY(decode_percents(argument));
        self->arguments[self->argument_count++] = argument;
    }
    return check_file(config, self->file);
}

static bool is_column(const sheaf_type *type) {
    if (sheaf_type_kind(type) != SHEAF_TENSOR || sheaf_type_rank(type) != 1 ||
        sheaf_type_sizes(type)[0] != SHEAF_ANY_SIZE)
        return false;
    sheaf_dtype dtype = sheaf_type_dtype(type);
    return dtype == SHEAF_BOOL || dtype == SHEAF_INT32 || dtype == SHEAF_INT64 ||
           dtype == SHEAF_FLOAT32 || dtype == SHEAF_FLOAT64 || dtype == SHEAF_STR;
}

static sheaf_status check_type(const sheaf_type *batch) {
    size_t count = batch ? sheaf_type_count(batch) : 0, good = 0;
    while (good < count && sheaf_type_name(batch, good) && is_column(sheaf_type_item(batch, good)))
        good++;
    if (count && good == count)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "rows are read as batches of named columns, such as <city=str[?], "
                      "amount=float64[?]>*, of bool, int32, int64, float32, float64 or str");
}

static void destroy_request(void *object) {
    sql_request *self = object;
    sheaf_release(self->batch);
    sheaf_release(self->owner);
}

/* The caller releases `out` even if this fails. */
static sheaf_status create_request(const void *owner, sql_config *config, const sheaf_fetch *fetch,
                                   sql_request **out) {
    size_t size = strlen(fetch->path) + 1;
    SHEAF_TRY(check_type(sheaf_type_element(fetch->type)));
    sql_request *self = *out = sheaf_object_create(sizeof *self + size, destroy_request);
    if (!self)
        return sql_no_memory();
    self->owner = sheaf_retain(owner);
    self->config = config;
    self->batch = sheaf_retain(sheaf_type_element(fetch->type));
    memcpy(self->text, fetch->path, size);
    return parse_path(self, config);
}

/* The last eighth of the connections is for scans that a lane waits for. */
static bool has_room(void *request) {
    const sql_config *config = ((const sql_request *)request)->config;
    return config->cursors < config->connections * 7 / 8;
}

sheaf_future *sql_fetch(const void *owner, sql_config *config, const sheaf_fetch *fetch,
                        sheaf_stream_definition stream) {
    sql_request *request = NULL;
    sheaf_value *batches = NULL;
    sheaf_status status = create_request(owner, config, fetch, &request);
    stream.source = request;
    stream.has_room = has_room;
    if (!status)
        status = sheaf_fetch_stream(fetch, &stream, &batches);
    sheaf_release(request);
    return sheaf_future_of(status, batches);
}
