/* `sheaf serve`: serves a stack over gRPC until it is told to stop. */
#include <signal.h>
#include <stdio.h>

#include "cli/approval.h"
#include "cli/print.h"
#include "cli/session.h"
#include "cli/signals.h"
#include "sheaf/remote.h"

enum {
    DEFAULT_DRAIN_SECONDS = 30,
    MOST_SECONDS = 1000000000
};

#define OPTION(identifier, flag, metavariable, text)                                               \
    static const sheaf_option identifier = {.name = (flag), .value = (metavariable), .help = (text)}

static const sheaf_option listen_option = {.name = "--listen",
                                           .value = "HOST:PORT",
                                           .help = "where callers connect; port 0 picks a free one",
                                           .required = true};
OPTION(root_option, "--root", "DIR", "let callers read the files beneath DIR (default: none)");
OPTION(certificate_option, "--tls-certificate", "FILE", "speak TLS, with this certificate");
OPTION(key_option, "--tls-key", "FILE", "the certificate's private key");
OPTION(authority_option, "--tls-authority", "FILE", "admit only callers that this CA certified");
OPTION(insecure_option, "--insecure", NULL, "listen beyond loopback without mutual TLS");
OPTION(approved_option, "--approved", "FILE",
       "allow only the programs and uses of data with these hashes");
OPTION(record_option, "--record", "DIR", "write each program and use of data into DIR");
OPTION(message_option, "--max-message-bytes", "N", "the largest request (default: 1 GiB)");
OPTION(memory_option, "--max-memory-bytes", "N", "memory for all callers (default: half of all)");
OPTION(connections_option, "--max-connections", "N", "connections at once (default: 512)");
OPTION(values_option, "--max-values", "N", "values that one connection holds (default: 65536)");
OPTION(clients_option, "--max-clients", "N", "clients of one call (default: 1048576)");
OPTION(steps_option, "--max-loop-steps", "N", "steps of a nest of loops (default: 100000000)");
OPTION(call_option, "--max-call-seconds", "N", "time for one call (default: 3600)");
OPTION(keepalive_option, "--keepalive-seconds", "N", "drop a caller silent so long (default: 60)");
OPTION(drain_option, "--drain-seconds", "N", "time to finish calls after SIGTERM (default: 30)");

static sheaf_future *on_drained(void *state, void *result) {
    (void)state, (void)result;
    sheaf_signals_wake();
    return sheaf_future_of(SHEAF_OK, NULL);
}

static sheaf_future *on_overdue(void *state, sheaf_status error) {
    if (sheaf_status_code(error) == SHEAF_DEADLINE_EXCEEDED)
        fputs("sheaf: cancelling the calls that have not finished\n", stderr);
    return on_drained(state, NULL);
}

static sheaf_status read_seconds(const sheaf_arguments *arguments, const sheaf_option *option,
                                 size_t least, uint64_t *milliseconds) {
    size_t seconds = *milliseconds / 1000;
    SHEAF_TRY(sheaf_argument_count(arguments, option, least, MOST_SECONDS, &seconds));
    *milliseconds = 1000 * (uint64_t)seconds;
    return SHEAF_OK;
}

static sheaf_status read_limits(const sheaf_arguments *arguments, sheaf_server_options *options) {
    const struct {
        const sheaf_option *option;
        size_t most, *field;
    } limits[] = {
        {&message_option, INT32_MAX, &options->max_message_bytes},
        {&memory_option, PTRDIFF_MAX, &options->memory_budget},
        {&connections_option, INT32_MAX, &options->max_connections},
        {&values_option, INT32_MAX, &options->max_values},
        {&clients_option, INT32_MAX, &options->max_clients},
        {&steps_option, PTRDIFF_MAX, &options->max_loop_steps},
    };
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++)
        SHEAF_TRY(
            sheaf_argument_count(arguments, limits[i].option, 1, limits[i].most, limits[i].field));
    SHEAF_TRY(read_seconds(arguments, &call_option, 1, &options->max_call_milliseconds));
    return read_seconds(arguments, &keepalive_option, 1, &options->keepalive_milliseconds);
}

/* A second signal cuts the drain short. */
static sheaf_status serve(const sheaf_session *session, const sheaf_server_options *options,
                          uint64_t drain_milliseconds) {
    sheaf_signals_catch((const int[]){SIGINT, SIGTERM, 0});
    signal(SIGPIPE, SIG_IGN); /* it serves on when nobody reads its messages any more */
    sheaf_server *server;
    SHEAF_TRY(sheaf_server_start(session->stack, options, &server));
    if (options->tls_certificate && !options->tls_authority)
        fputs("sheaf: without --tls-authority, whoever can connect may call\n", stderr);
    printf("listening on %s\n", sheaf_server_address(server));
    fflush(stdout);
    clearerr(stdout); /* that nobody read the line is no failure of the worker */
    sheaf_signals_wait();
    sheaf_future *drained =
        sheaf_future_deadline(session->runtime, sheaf_server_drain(server), drain_milliseconds);
    drained = sheaf_future_then(drained, NULL, on_drained, NULL);
    sheaf_release(sheaf_future_catch(drained, on_overdue, NULL));
    sheaf_signals_wait();
    sheaf_release(server);
    return SHEAF_OK;
}

static sheaf_status run(const sheaf_arguments *arguments) {
    sheaf_approval approval = {.list = sheaf_argument(arguments, &approved_option),
                               .folder = sheaf_argument(arguments, &record_option)};
    sheaf_server_options options = {
        .size = sizeof options,
        .address = sheaf_argument(arguments, &listen_option),
        .tls_certificate = sheaf_argument(arguments, &certificate_option),
        .tls_key = sheaf_argument(arguments, &key_option),
        .tls_authority = sheaf_argument(arguments, &authority_option),
        .insecure = sheaf_argument(arguments, &insecure_option) != NULL,
        .approve = approval.list || approval.folder ? sheaf_approval_decide : NULL,
        .user_data = &approval,
        .root = sheaf_argument(arguments, &root_option),
    };
    uint64_t drain_milliseconds = (uint64_t)1000 * DEFAULT_DRAIN_SECONDS;
    SHEAF_TRY(read_limits(arguments, &options));
    SHEAF_TRY(read_seconds(arguments, &drain_option, 0, &drain_milliseconds));
    SHEAF_TRY(sheaf_approval_prepare(&approval));
    sheaf_session session;
    SHEAF_TRY(sheaf_session_open_logging(arguments, true, &session));
    options.library = session.ops;
    return sheaf_session_close(&session, serve(&session, &options, drain_milliseconds));
}

const sheaf_command sheaf_serve_command = {
    .name = "serve",
    .summary = "Serve a stack over gRPC, as a worker for `remote` executors.",
    .example = "--listen localhost:7000",
    .options =
        (const sheaf_option *const[]){
            &listen_option, &root_option, &certificate_option, &key_option, &authority_option,
            &insecure_option, &approved_option, &record_option, &message_option, &memory_option,
            &connections_option, &values_option, &clients_option, &steps_option, &call_option,
            &keepalive_option, &drain_option, SHEAF_SESSION_OPTIONS, NULL},
    .run = run,
};
