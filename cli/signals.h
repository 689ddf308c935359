/* Waiting on a thread for Ctrl-C, or for a request to end that another program sends. */
#ifndef SHEAF_CLI_SIGNALS_H
#define SHEAF_CLI_SIGNALS_H

#include <stdbool.h>

#include "sheaf/executor.h"

/* From now on these signals end a wait, and not the process. The list ends with 0. Call it once,
 * before the others. A signal that is ignored stays so, as `nohup` intends. */
void sheaf_signals_catch(const int *numbers);

/* Each signal, and each call of sheaf_signals_wake, ends one wait, even a later one. */
void sheaf_signals_wait(void);
void sheaf_signals_wake(void);

bool sheaf_signals_arrived(void);

/* Has SIGINT, SIGTERM and SIGHUP cancel `context`. A process watches at most once. */
SHEAF_MUST_USE sheaf_status sheaf_interrupt_watch(sheaf_context *context);

/* Call it before releasing the context. Signals are ignored from here on: the process is ending. */
void sheaf_interrupt_finish(void);

#endif
