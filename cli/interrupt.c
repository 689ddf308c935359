#include "cli/interrupt.h"

#include <pthread.h>
#include <signal.h>

#include "cli/files.h"
#include "cli/signals.h"

static pthread_t watcher;

static void *cancel_when_woken(void *context) {
    sheaf_signals_wait();
    sheaf_context_cancel(context);
    return NULL;
}

sheaf_status sheaf_interrupt_watch(sheaf_context **out) {
    sheaf_context *context;
    SHEAF_TRY(sheaf_context_create(&(sheaf_context_options){.size = sizeof(sheaf_context_options)},
                                   &context));
    sheaf_signals_catch((const int[]){SIGINT, SIGTERM, SIGHUP, 0});
    int error = pthread_create(&watcher, NULL, cancel_when_woken, context);
    if (error) {
        sheaf_release(context);
        return sheaf_system_error(SHEAF_FAILED, "cannot start a thread", error);
    }
    *out = context;
    return SHEAF_OK;
}

void sheaf_interrupt_finish(sheaf_context *context) {
    sheaf_signals_wake();
    pthread_join(watcher, NULL);
    sheaf_release(context);
}
