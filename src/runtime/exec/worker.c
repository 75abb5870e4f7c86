#include "runtime/exec/worker.h"

#include "runtime/machine.h"

#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAILBOX_EMPTY, MAILBOX_POSTED, MAILBOX_TAKEN, MAILBOX_EXIT };

/* How long a thread waits in each way. */
enum {
    SPIN_NS = 50 * 1000,            /* before it starts to yield its core */
    FREE_WAIT_NS = 200 * 1000,      /* before a worker that no run holds sleeps */
    HELD_WAIT_NS = 5 * 1000 * 1000, /* before any worker sleeps */
    SPINS_PER_CLOCK_READ = 32,
};

typedef struct {
    unsigned spins;
    int64_t since, waited;
} Backoff;

static void back_off(Backoff *backoff) {
    if (backoff->waited < SPIN_NS && ++backoff->spins % SPINS_PER_CLOCK_READ) {
        spin_pause();
        return;
    }
    if (backoff->waited >= SPIN_NS)
        sched_yield();
    int64_t now = now_ns();
    backoff->since = backoff->since ? backoff->since : now;
    backoff->waited = now - backoff->since;
}

void worker_wake(PoolWorker *worker) {
    if (worker->asleep && atomic_exchange(&worker->asleep, 0))
        syscall(SYS_futex, &worker->asleep, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

static void sleep_until_woken(PoolWorker *worker) {
    worker->asleep = 1;
    if (worker->mailbox == MAILBOX_EMPTY)
        syscall(SYS_futex, &worker->asleep, FUTEX_WAIT_PRIVATE, 1, NULL, NULL, 0);
    worker->asleep = 0;
}

static void *worker_main(void *self) {
    PoolWorker *worker = self;
    for (Backoff backoff = {0};;) {
        int mail = worker->mailbox;
        if (mail == MAILBOX_EXIT)
            return NULL;
        if (mail == MAILBOX_POSTED) {
            if (atomic_compare_exchange_strong(&worker->mailbox, &mail, MAILBOX_TAKEN)) {
                worker->task(worker->state, worker->number);
                atomic_store_explicit(&worker->mailbox, MAILBOX_EMPTY, memory_order_release);
            }
            backoff = (Backoff){0};
        } else if (backoff.waited > (worker->held ? HELD_WAIT_NS : FREE_WAIT_NS)) {
            sleep_until_woken(worker);
            backoff = (Backoff){0};
        } else {
            back_off(&backoff);
        }
    }
}

/* Workers block signals, which belong to the application's own threads. */
PoolWorker *worker_create(void) {
    PoolWorker *worker = memory_alloc_aligned(sizeof *worker);
    if (!worker)
        return NULL;
    memset(worker, 0, sizeof *worker);
    sigset_t blocked, previous;
    sigfillset(&blocked);
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF};
    for (size_t i = 0; i < COUNT(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    bool started = pthread_create(&worker->thread, NULL, worker_main, worker) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (!started) {
        memory_free(worker);
        return NULL;
    }
    pthread_setname_np(worker->thread, "ingot");
    return worker;
}

/* Without a fence, the stores to many mailboxes overlap. A worker that is falling asleep at that
 * moment may then miss this one task, which others do instead. */
void worker_post(PoolWorker *worker) {
    atomic_store_explicit(&worker->mailbox, MAILBOX_POSTED, memory_order_release);
    worker_wake(worker);
}

void worker_collect(PoolWorker *worker) {
    int mail = worker->mailbox;
    if (mail == MAILBOX_POSTED)
        atomic_compare_exchange_strong(&worker->mailbox, &mail, MAILBOX_EMPTY);
    for (Backoff backoff = {0}; worker->mailbox != MAILBOX_EMPTY;)
        back_off(&backoff);
}

void worker_free(PoolWorker *worker) {
    worker->mailbox = MAILBOX_EXIT;
    worker_wake(worker);
    pthread_join(worker->thread, NULL);
    memory_free(worker);
}
