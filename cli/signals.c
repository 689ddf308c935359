#include "cli/signals.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

#include "cli/files.h"

/* A handler may do little more than post a semaphore. */
static sem_t wakeup;
static atomic_bool has_arrived;

static void handle(int number) {
    (void)number;
    int saved = errno;
    atomic_store(&has_arrived, true);
    sem_post(&wakeup);
    errno = saved;
}

void sheaf_signals_catch(const int *numbers) {
    struct sigaction before, action = {.sa_handler = handle, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    sem_init(&wakeup, 0, 0);
    for (; *numbers; numbers++)
        if (sigaction(*numbers, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(*numbers, &action, NULL);
}

void sheaf_signals_wait(void) {
    while (sem_wait(&wakeup) != 0)
        continue;
}

void sheaf_signals_wake(void) {
    sem_post(&wakeup);
}

bool sheaf_signals_arrived(void) {
    return atomic_load(&has_arrived);
}

static pthread_t watcher;

static void *cancel_when_woken(void *context) {
    sheaf_signals_wait();
    sheaf_context_cancel(context);
    return NULL;
}

sheaf_status sheaf_interrupt_watch(sheaf_context *context) {
    sheaf_signals_catch((const int[]){SIGINT, SIGTERM, SIGHUP, 0});
    int error = pthread_create(&watcher, NULL, cancel_when_woken, context);
    return error ? sheaf_system_error(SHEAF_FAILED, "cannot start a thread", error) : SHEAF_OK;
}

void sheaf_interrupt_finish(void) {
    sheaf_signals_wake();
    pthread_join(watcher, NULL);
}
