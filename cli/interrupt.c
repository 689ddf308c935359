#include "cli/interrupt.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

/* A handler may do little more than post a semaphore, so a thread does the cancelling. */
static sem_t wakeup;
static pthread_t watcher;
static atomic_bool interrupted;

static void handle(int number) {
    (void)number;
    int saved = errno;
    atomic_store(&interrupted, true);
    sem_post(&wakeup);
    errno = saved;
}

static void *cancel_when_woken(void *context) {
    while (sem_wait(&wakeup) != 0)
        continue;
    sheaf_context_cancel(context);
    return NULL;
}

/* One that is ignored stays so, as `nohup` intends. */
static void catch_signal(int number) {
    struct sigaction before, action = {.sa_handler = handle, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    if (sigaction(number, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
        sigaction(number, &action, NULL);
}

sheaf_status sheaf_interrupt_watch(sheaf_context **out) {
    sheaf_context *context;
    SHEAF_TRY(sheaf_context_create(&(sheaf_context_options){.size = sizeof(sheaf_context_options)},
                                   &context));
    sem_init(&wakeup, 0, 0);
    int error = pthread_create(&watcher, NULL, cancel_when_woken, context);
    if (error) {
        sheaf_release(context);
        return sheaf_fail(SHEAF_FAILED, "cannot start a thread: %s", strerror(error));
    }
    catch_signal(SIGINT);
    catch_signal(SIGTERM);
    catch_signal(SIGHUP);
    *out = context;
    return SHEAF_OK;
}

bool sheaf_interrupted(void) {
    return atomic_load(&interrupted);
}

void sheaf_interrupt_finish(sheaf_context *context) {
    sem_post(&wakeup);
    pthread_join(watcher, NULL);
    sheaf_release(context);
}
