#include "cli/signals.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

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
