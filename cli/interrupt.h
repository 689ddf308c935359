/* Turning Ctrl-C, and the requests to end that other programs send, into a cancellation. */
#ifndef SHEAF_CLI_INTERRUPT_H
#define SHEAF_CLI_INTERRUPT_H

#include "sheaf/executor.h"

/* Gives a context that those signals cancel. A process watches at most once. */
SHEAF_MUST_USE sheaf_status sheaf_interrupt_watch(sheaf_context **out);

/* Takes the context. Signals are ignored from here on, for the process is about to end. */
void sheaf_interrupt_finish(sheaf_context *context);

#endif
