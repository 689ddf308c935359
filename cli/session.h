/* The runtime and the stack that a command runs on. */
#ifndef SHEAF_CLI_SESSION_H
#define SHEAF_CLI_SESSION_H

#include "cli/command.h"
#include "sheaf/plugin.h"

extern const sheaf_option sheaf_stack_option, sheaf_threads_option, sheaf_trace_option;

/* For the table of a command that opens a session. */
#define SHEAF_SESSION_OPTIONS &sheaf_stack_option, &sheaf_threads_option, &sheaf_trace_option

typedef struct sheaf_session {
    sheaf_runtime *runtime;
    sheaf_executor *stack;
    sheaf_library *ops;     /* its plug-ins'; or NULL */
    const char *trace_path; /* or NULL */
} sheaf_session;

/* Leaves nothing to close if it fails. */
SHEAF_MUST_USE sheaf_status sheaf_session_open(const sheaf_arguments *arguments,
                                               sheaf_session *out);

/* The same; if it `warns`, the runtime's warnings and errors are printed as they happen. */
SHEAF_MUST_USE sheaf_status sheaf_session_open_logging(const sheaf_arguments *arguments, bool warns,
                                                       sheaf_session *out);

/* Opens a session and closes it. Gives its `ops`. */
SHEAF_MUST_USE sheaf_status sheaf_session_check(const sheaf_arguments *arguments,
                                                sheaf_library **ops);

/* Takes and returns the command's `status`. Writes the trace, and after a success reports the
 * stack's traffic. */
SHEAF_MUST_USE sheaf_status sheaf_session_close(sheaf_session *session, sheaf_status status);

#endif
