/* The `log` executor writes a line of JSON for each call, to a file or to the runtime's log. Error
 * messages and URIs can hold data or secrets, so a line has only the error's code. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "executors/policies/policies.h"
#include "sheaf/actor.h"

enum {
    LABEL_SIZE = 64,
    LINE_SIZE = 256
};

/* An object: the state of the actor that writes. */
typedef struct log_file {
    sheaf_runtime *runtime;
    int descriptor;
    bool is_failing;
} log_file;

typedef struct logger {
    sheaf_runtime *runtime;
    char *label;         /* or NULL */
    sheaf_actor *writer; /* NULL for the runtime's log */
} logger;

/* An object: one call. */
typedef struct record {
    logger *logger;
    sheaf_future *answer;
    double started;
    char line[LINE_SIZE];
} record;

static void destroy_file(void *object) {
    const log_file *file = object;
    if (file->descriptor >= 0)
        close(file->descriptor);
}

static void destroy_logger(void *object) {
    logger *self = object;
    sheaf_release(self->label);
    sheaf_release(self->writer);
}

static void destroy_record(void *object) {
    record *call = object;
    sheaf_release(call->logger);
    sheaf_release(call->answer);
}

/* One write a line, so lines stay whole when processes share a file. */
static sheaf_status write_line(void *state, void *message, void **reply) {
    (void)reply;
    log_file *file = state;
    char line[LINE_SIZE + 1];
    int size = snprintf(line, sizeof line, "%s\n", ((const record *)message)->line);
    bool fails = write(file->descriptor, line, (size_t)size) != size;
    if (fails && !file->is_failing)
        sheaf_runtime_log(file->runtime, SHEAF_LOG_WARNING,
                          "the `log` executor cannot write to its file, and drops lines");
    file->is_failing = fails;
    return SHEAF_OK;
}

static void describe(record *call, sheaf_code code) {
    static const char *const outcomes[] = {"ok",          "invalid",   "failed",
                                           "no_memory",   "cancelled", "deadline_exceeded",
                                           "over_budget", "busy",      "unavailable"};
    struct timespec now;
    struct tm parts;
    char date[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &parts));
    /* Whole numbers, since the host's locale may write a fraction with a comma. */
    long long micros = (long long)((sheaf_policy_seconds() - call->started) * 1e6);
    const char *label = call->logger->label;
    snprintf(call->line, sizeof call->line,
             "{\"time\": \"%s.%03ldZ\", \"label\": \"%s\", \"outcome\": \"%s\", "
             "\"seconds\": %lld.%06lld}",
             date, now.tv_nsec / 1000000, label ? label : "",
             outcomes[code <= SHEAF_UNAVAILABLE ? code : SHEAF_FAILED], micros / 1000000,
             micros % 1000000);
}

static sheaf_future *ignore(void *unused, sheaf_status error) {
    (void)unused, (void)error;
    return sheaf_future_of(SHEAF_OK, NULL);
}

/* The call ends after its line is written, so lines neither pile up nor are lost at exit. */
static sheaf_future *report(void *state, sheaf_status error) {
    record *call = state;
    describe(call, sheaf_status_code(error));
    if (call->logger->writer)
        return sheaf_future_catch(sheaf_actor_ask(call->logger->writer, call), ignore, NULL);
    sheaf_runtime_log(call->logger->runtime, SHEAF_LOG_INFO, call->line);
    return sheaf_future_of(SHEAF_OK, NULL);
}

static sheaf_future *report_success(void *call, void *result) {
    (void)result;
    return report(call, SHEAF_OK);
}

static sheaf_future *give_answer(void *call, void *unused) {
    (void)unused;
    return sheaf_retain(((record *)call)->answer);
}

static sheaf_future *forward(void *state, const sheaf_request *request) {
    record *call = sheaf_object_create(sizeof *call, destroy_record);
    if (!call)
        return sheaf_future_of(sheaf_policy_no_memory(), NULL);
    *call = (record){sheaf_retain(state), .started = sheaf_policy_seconds()};
    call->answer = sheaf_request_attempt(request, 0);
    sheaf_future *logged =
        sheaf_future_then(sheaf_retain(call->answer), NULL, report_success, call);
    logged = sheaf_future_then(sheaf_future_catch(logged, report, call), NULL, give_answer, call);
    sheaf_release(call);
    return logged;
}

static sheaf_status start_writer(logger *self, const sheaf_entry *entry, const char *path) {
    log_file *file = sheaf_object_create(sizeof *file, destroy_file);
    if (!file)
        return sheaf_policy_no_memory();
    /* A pipe that nobody reads must not hold a thread. */
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    *file = (log_file){self->runtime, .descriptor = open(path, flags, 0666)};
    sheaf_actor_options options = {.size = sizeof options, .blocks = true};
    char cause[128];
    sheaf_status status =
        file->descriptor < 0
            ? sheaf_entry_fail(entry, "path", strerror_r(errno, cause, sizeof cause))
            : sheaf_actor_spawn(self->runtime, write_line, file, &options, &self->writer);
    sheaf_release(file);
    return status;
}

static bool is_plain(const char *label) {
    for (const char *next = label; *next; next++)
        if ((unsigned char)*next < ' ' || *next == '"' || *next == '\\')
            return false;
    return strlen(label) <= LABEL_SIZE;
}

static sheaf_status configure(void *runtime, const sheaf_entry *entry, void **state) {
    logger *self = *state = sheaf_object_create(sizeof *self, destroy_logger);
    if (!self)
        return sheaf_policy_no_memory();
    self->runtime = runtime;
    SHEAF_TRY(sheaf_entry_text(entry, "label", &self->label));
    if (self->label && !is_plain(self->label))
        return sheaf_entry_fail(entry, "label",
                                "expected at most 64 bytes, without quotes, backslashes or "
                                "control characters");
    char *path = NULL;
    SHEAF_TRY(sheaf_entry_path(entry, "path", &path));
    sheaf_status status = path ? start_writer(self, entry, path) : SHEAF_OK;
    sheaf_release(path);
    return status;
}

const sheaf_executor_definition sheaf_log_executor = {
    .size = sizeof(sheaf_executor_definition),
    .name = "log",
    .keys = (const char *const[]){"executor", "path", "label", NULL},
    .configure = configure,
    .call = forward,
};
