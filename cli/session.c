#include "cli/session.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/files.h"
#include "cli/launch.h"
#include "cli/print.h"
#include "sheaf/data.h"
#include "sheaf/remote.h"

enum {
    MOST_THREADS = 1024
};

const sheaf_option sheaf_stack_option = {.name = "--stack",
                                         .value = "STACK.json",
                                         .help = "the stack of executors in this file",
                                         .reads = true};

const sheaf_option sheaf_threads_option = {
    .name = "--threads", .value = "N", .help = "run on N threads (default: one for each core)"};

const sheaf_option sheaf_trace_option = {
    .name = "--trace", .value = "FILE", .help = "write a trace of the run, for Perfetto to open"};

/* A line of a `log` executor that has no file is the only message that is a JSON object. */
static void print_calls(void *unused, sheaf_log_level level, const char *message) {
    (void)unused;
    if (level == SHEAF_LOG_INFO && *message == '{')
        fprintf(stderr, "%s\n", message);
}

static void print_log(void *unused, sheaf_log_level level, const char *message) {
    print_calls(unused, level, message);
    if (level != SHEAF_LOG_INFO)
        sheaf_print_message("sheaf: ", message);
}

static sheaf_status open_on(const sheaf_arguments *arguments, const sheaf_stack_config *config,
                            bool warns, sheaf_session *session) {
    const char *instruction_set = getenv("SHEAF_INSTRUCTION_SET");
    sheaf_runtime_options options = {
        .size = sizeof options,
        .threads = sheaf_stack_config_threads(config),
        .use_blas = true,
        .trace = session->trace_path != NULL,
        .instruction_set = instruction_set && *instruction_set ? instruction_set : NULL,
        .log = warns ? print_log : print_calls,
    };
    SHEAF_TRY(
        sheaf_argument_count(arguments, &sheaf_threads_option, 1, MOST_THREADS, &options.threads));
    options.threads = sheaf_launch_threads(options.threads);
    SHEAF_TRY(sheaf_runtime_create(&options, &session->runtime));
    SHEAF_TRY(sheaf_runtime_add_remote(session->runtime));
    SHEAF_TRY(sheaf_runtime_add_data_files(session->runtime));
    SHEAF_TRY(sheaf_runtime_load_plugins(session->runtime, config, &session->ops));
    return sheaf_launch_stack(session->runtime, config, &session->stack);
}

sheaf_status sheaf_session_open(const sheaf_arguments *arguments, sheaf_session *out) {
    return sheaf_session_open_logging(arguments, false, out);
}

sheaf_status sheaf_session_open_logging(const sheaf_arguments *arguments, bool warns,
                                        sheaf_session *out) {
    const char *path = sheaf_argument(arguments, &sheaf_stack_option);
    sheaf_stack_config *config = NULL;
    *out = (sheaf_session){.trace_path = sheaf_argument(arguments, &sheaf_trace_option)};
    if (out->trace_path)
        SHEAF_TRY(sheaf_check_destination(out->trace_path));
    if (path)
        SHEAF_TRY(sheaf_stack_config_load(path, &config));
    sheaf_status status = open_on(arguments, config, warns, out);
    sheaf_release(config);
    return status ? sheaf_session_close(out, status) : SHEAF_OK;
}

/* Takes the command's `status`, whose error comes before the trace's own. */
static sheaf_status write_trace(const sheaf_session *session, sheaf_status status) {
    if (!session->runtime || !session->trace_path)
        return status;
    sheaf_status written = sheaf_runtime_write_trace(session->runtime, session->trace_path);
    if (!status)
        return written;
    sheaf_release(written);
    return status;
}

sheaf_status sheaf_session_check(const sheaf_arguments *arguments, sheaf_library **ops) {
    sheaf_session session;
    SHEAF_TRY(sheaf_session_open(arguments, &session));
    *ops = sheaf_retain(session.ops);
    sheaf_release(session.stack);
    session.stack = NULL; /* nothing ran, so there is no traffic to report */
    return sheaf_session_close(&session, SHEAF_OK);
}

sheaf_status sheaf_session_close(sheaf_session *session, sheaf_status status) {
    uint64_t broadcast, aggregated;
    if (!status && session->stack && sheaf_stack_traffic(session->stack, &broadcast, &aggregated))
        fprintf(stderr, "broadcast %" PRIu64 " bytes, aggregated %" PRIu64 " bytes\n", broadcast,
                aggregated);
    status = write_trace(session, status);
    sheaf_release(session->stack);
    sheaf_release(session->ops);
    if (session->runtime)
        sheaf_runtime_destroy(session->runtime);
    *session = (sheaf_session){0};
    return status;
}
